/* Prints each queue's messages in their order, up to ten at a time, until it is interrupted.
 *
 *     cc consume_orderly.c $(pkg-config --cflags --libs ramjet-client) -o consume_orderly
 *     NAMESRV_ADDR=127.0.0.1:9876 ./consume_orderly
 */
#include <signal.h>
#include <stdio.h>

#include <ramjet/consumer.h>

static rj_consume_result on_messages(void *context, const rj_received *const *messages,
                                     size_t count, rj_delivery *delivery)
{
    (void)context;
    for (size_t i = 0; i < count; i++) {
        const char *body = rj_received_body(messages[i], NULL);
        if (puts(body ? body : rj_received_fault(messages[i])) < 0 || fflush(stdout) != 0) {
            rj_delivery_set_consumed(delivery, i);
            return RJ_CONSUME_LATER; /* This one comes again in a second, and its queue waits. */
        }
    }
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
        status = rj_client_conf_set(conf, "consumerGroup", "ordered-printers", &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "consumeFromWhere", "CONSUME_FROM_FIRST_OFFSET", &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "consumeMessageBatchMaxSize", "10", &err);
    if (status == RJ_OK)
        status = rj_consumer_new(conf, &consumer, &err);
    rj_client_conf_free(conf);
    if (status == RJ_OK)
        status = rj_consumer_subscribe(consumer, "greetings", "*", &err);
    if (status == RJ_OK)
        status = rj_consumer_start_orderly(consumer, on_messages, NULL, &err);

    int signal_number;
    if (status == RJ_OK && sigwait(&stop, &signal_number) == 0)
        status = rj_consumer_close(consumer, &err); /* Commits. */
    else
        rj_consumer_close(consumer, NULL);
    if (status != RJ_OK)
        fprintf(stderr, "consume_orderly: %s\n", err.text);
    return status != RJ_OK;
}
