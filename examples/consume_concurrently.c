/* Prints messages from many threads, until it is interrupted. Copies of it share the work.
 *
 *     cc consume_concurrently.c $(pkg-config --cflags --libs ramjet-client) -o consume_concurrently
 *     NAMESRV_ADDR=127.0.0.1:9876 ./consume_concurrently
 */
#include <signal.h>
#include <stdio.h>

#include <ramjet/consumer.h>

static rj_consume_result on_messages(void *context, const rj_received *const *messages,
                                     size_t count, rj_delivery *delivery)
{
    (void)context, (void)count, (void)delivery; /* By default a call gets one message. */
    const char *body = rj_received_body(messages[0], NULL);
    if (!body)
        return RJ_CONSUME_NEVER; /* It is damaged, and becomes a dead letter. */
    if (puts(body) < 0 || fflush(stdout) != 0)
        return RJ_CONSUME_LATER;
    return RJ_CONSUMED;
}

int main(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    rj_error err;
    rj_client_conf *conf = NULL;
    rj_consumer *consumer = NULL;
    rj_status status = rj_client_conf_new(&conf, &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "consumerGroup", "printers", &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "consumeFromWhere", "CONSUME_FROM_FIRST_OFFSET", &err);
    if (status == RJ_OK)
        status = rj_consumer_new(conf, &consumer, &err);
    rj_client_conf_free(conf);
    if (status == RJ_OK)
        status = rj_consumer_subscribe(consumer, "greetings", "*", &err);
    if (status == RJ_OK)
        status = rj_consumer_start_concurrent(consumer, on_messages, NULL, &err);

    int signal_number;
    if (status == RJ_OK && sigwait(&stop, &signal_number) == 0)
        status = rj_consumer_close(consumer, &err); /* Commits. */
    else
        rj_consumer_close(consumer, NULL);
    if (status != RJ_OK)
        fprintf(stderr, "consume_concurrently: %s\n", err.text);
    return status != RJ_OK;
}
