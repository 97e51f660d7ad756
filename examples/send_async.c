/* Queues each argument, lets the library gather them into batches, and hears how each fared.
 *
 *     cc send_async.c $(pkg-config --cflags --libs ramjet-client) -o send_async
 *     NAMESRV_ADDR=127.0.0.1:9876 ./send_async one two
 */
#include <stdio.h>
#include <string.h>

#include <ramjet/client.h>

static int failures; /* Callbacks run one at a time, and have all ended after the close. */

static void on_sent(void *body, rj_status status, const rj_receipt *receipt, const rj_error *error)
{
    if (status == RJ_OK) {
        printf("%s is stored as %s\n", (const char *)body, rj_receipt_id(receipt));
    } else {
        fprintf(stderr, "send_async: %s\n", error->text);
        failures++;
    }
}

int main(int argc, char **argv)
{
    rj_error err;
    rj_client_conf *conf = NULL;
    rj_producer *producer = NULL;
    rj_outgoing *message = NULL;
    rj_status status = rj_client_conf_new(&conf, &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "autoBatch", "true", &err);
    if (status == RJ_OK)
        status = rj_producer_new(conf, &producer, &err);
    rj_client_conf_free(conf);
    if (status == RJ_OK)
        status = rj_outgoing_new(&message, &err);

    for (int i = 1; i < argc && status == RJ_OK; i++) {
        rj_outgoing_begin(message, "greetings", argv[i], strlen(argv[i]));
        /* Waits if the queue is full, and gives RJ_EAGAIN if it stays so. */
        status = rj_producer_send_async(producer, message, on_sent, argv[i], &err);
    }

    rj_outgoing_free(message);
    rj_producer_close(producer);
    if (status != RJ_OK)
        fprintf(stderr, "send_async: %s\n", err.text);
    return status != RJ_OK || failures > 0;
}
