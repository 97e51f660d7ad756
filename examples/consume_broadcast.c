/* Prints every message, as does each other member of its group, until it is interrupted. It keeps
 * its place under ~/.rocketmq_offsets, so a second one on this machine needs an instanceName.
 *
 *     cc consume_broadcast.c $(pkg-config --cflags --libs ramjet-client) -o consume_broadcast
 *     NAMESRV_ADDR=127.0.0.1:9876 ./consume_broadcast
 */
#include <signal.h>
#include <stdio.h>

#include <ramjet/consumer.h>

static rj_consume_result on_messages(void *context, const rj_received *const *messages,
                                     size_t count, rj_delivery *delivery)
{
    (void)context, (void)count, (void)delivery; /* By default a call gets one message. */
    const char *body = rj_received_body(messages[0], NULL);
    puts(body ? body : rj_received_fault(messages[0]));
    fflush(stdout);
    return RJ_CONSUMED; /* A broadcast has no retries. */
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
        status = rj_client_conf_set(conf, "consumerGroup", "displays", &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "messageModel", "BROADCASTING", &err);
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
        fprintf(stderr, "consume_broadcast: %s\n", err.text);
    return status != RJ_OK;
}
