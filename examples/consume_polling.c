/* Prints messages until none has come for a second, and commits only what it has printed.
 *
 *     cc consume_polling.c $(pkg-config --cflags --libs ramjet-client) -o consume_polling
 *     NAMESRV_ADDR=127.0.0.1:9876 ./consume_polling
 */
#include <stdio.h>

#include <ramjet/consumer.h>

enum { CAPACITY = 32, TIMEOUT_MS = 1000 };

static rj_status print_all(rj_consumer *consumer, rj_error *err)
{
    for (;;) {
        const rj_received *messages[CAPACITY];
        size_t count;
        rj_status status = rj_consumer_poll(consumer, TIMEOUT_MS, messages, CAPACITY, &count, err);
        if (status != RJ_OK || count == 0)
            return status; /* A service would log an error, and poll on. */
        for (size_t i = 0; i < count; i++) {
            const char *body = rj_received_body(messages[i], NULL);
            puts(body ? body : rj_received_fault(messages[i]));
            rj_received_release(messages[i]);
        }
        if (fflush(stdout) != 0 || ferror(stdout)) {
            snprintf(err->text, sizeof err->text, "cannot write the output");
            return RJ_EIO;
        }
        status = rj_consumer_commit(consumer, NULL, err);
        if (status != RJ_OK)
            return status;
    }
}

int main(void)
{
    rj_error err;
    rj_client_conf *conf = NULL;
    rj_consumer *consumer = NULL;
    rj_status status = rj_client_conf_new(&conf, &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "consumerGroup", "pollers", &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "consumeFromWhere", "CONSUME_FROM_FIRST_OFFSET", &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "autoCommit", "false", &err);
    if (status == RJ_OK)
        status = rj_consumer_new(conf, &consumer, &err);
    rj_client_conf_free(conf);
    if (status == RJ_OK)
        status = rj_consumer_subscribe(consumer, "greetings", "*", &err);
    if (status == RJ_OK)
        status = rj_consumer_start_polling(consumer, &err);
    if (status == RJ_OK)
        status = print_all(consumer, &err);

    rj_consumer_close(consumer, NULL);
    if (status != RJ_OK)
        fprintf(stderr, "consume_polling: %s\n", err.text);
    return status != RJ_OK;
}
