/* Sends the steps of one order. A key keeps them in one queue, and waiting for each keeps them
 * in sequence, so an orderly consumer sees them as they were sent.
 *
 *     cc send_ordered.c $(pkg-config --cflags --libs ramjet-client) -o send_ordered
 *     NAMESRV_ADDR=127.0.0.1:9876 ./send_ordered created paid shipped
 */
#include <stdio.h>
#include <string.h>

#include <ramjet/client.h>

int main(int argc, char **argv)
{
    rj_error err;
    rj_producer *producer = NULL;
    rj_outgoing *message = NULL;
    rj_status status = rj_producer_new(NULL, &producer, &err);
    if (status == RJ_OK)
        status = rj_outgoing_new(&message, &err);

    for (int i = 1; i < argc && status == RJ_OK; i++) {
        rj_outgoing_begin(message, "greetings", argv[i], strlen(argv[i]));
        rj_outgoing_set_order_key(message, "order-17");
        rj_outgoing_add_key(message, "order-17"); /* For `ramjet message find`. */
        status = rj_producer_send(producer, message, &err);
    }

    rj_outgoing_free(message);
    rj_producer_close(producer);
    if (status != RJ_OK)
        fprintf(stderr, "send_ordered: %s\n", err.text);
    return status != RJ_OK;
}
