/* Sends up to 100 arguments in one request. They are stored side by side in one queue.
 *
 *     cc send_batch.c $(pkg-config --cflags --libs ramjet-client) -o send_batch
 *     NAMESRV_ADDR=127.0.0.1:9876 ./send_batch one two
 */
#include <stdio.h>
#include <string.h>

#include <ramjet/client.h>

enum { BATCH_MAX = 100 };

int main(int argc, char **argv)
{
    rj_error err;
    rj_producer *producer = NULL;
    rj_outgoing *batch[BATCH_MAX] = {NULL};
    size_t count = 0;
    rj_status status = rj_producer_new(NULL, &producer, &err);

    for (int i = 1; i < argc && count < BATCH_MAX && status == RJ_OK; i++) {
        status = rj_outgoing_new(&batch[count], &err);
        if (status == RJ_OK)
            rj_outgoing_begin(batch[count++], "greetings", argv[i], strlen(argv[i]));
    }
    if (status == RJ_OK)
        status = rj_producer_send_batch(producer, batch, count, &err);

    for (size_t i = 0; i < count; i++) {
        if (status == RJ_OK)
            puts(rj_receipt_offset_id(rj_outgoing_receipt(batch[i])));
        rj_outgoing_free(batch[i]);
    }
    rj_producer_close(producer);
    if (status != RJ_OK)
        fprintf(stderr, "send_batch: %s\n", err.text);
    return status != RJ_OK;
}
