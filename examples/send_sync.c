/* Sends each argument, waits until it is stored, and prints where.
 *
 *     cc send_sync.c $(pkg-config --cflags --libs ramjet-client) -o send_sync
 *     NAMESRV_ADDR=127.0.0.1:9876 ./send_sync one two
 */
#include <inttypes.h>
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
        rj_outgoing_set_tag(message, "example");
        rj_outgoing_set_property(message, "language", "en");
        status = rj_producer_send(producer, message, &err);
        const rj_receipt *receipt = rj_outgoing_receipt(message);
        if (receipt)
            printf("%s is in queue %" PRId32 " of %s, at offset %" PRId64 "\n", argv[i],
                   rj_receipt_queue_id(receipt), rj_receipt_broker_name(receipt),
                   rj_receipt_queue_offset(receipt));
    }

    rj_outgoing_free(message);
    rj_producer_close(producer);
    if (status != RJ_OK)
        fprintf(stderr, "send_sync: %s\n", err.text);
    return status != RJ_OK;
}
