/* Appends its arguments to a store as messages, then prints all that the queue holds.
 *
 *     cc append_and_read.c $(pkg-config --cflags --libs ramjet-store) -o append_and_read
 *     ./append_and_read /tmp/store one two three
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ramjet/store.h>

#define TOPIC "greetings"
enum { QUEUE_COUNT = 1, QUEUE_ID = 0 };

static rj_status append_all(rj_store *store, char **bodies, rj_error *err)
{
    static const char *const properties[] = {"TAGS", "example", NULL};

    rj_batch *batch = NULL;
    rj_status status = rj_batch_new(store, &batch, err);
    for (; status == RJ_OK && *bodies; bodies++)
        status = rj_batch_add(batch, TOPIC, QUEUE_ID, *bodies, strlen(*bodies), properties, err);
    if (status == RJ_OK)
        status = rj_store_append(store, batch, err);
    if (status == RJ_OK)
        status = rj_store_sync(store, err); /* Now they survive a power cut. */
    rj_batch_free(batch);
    return status;
}

static int print_message(void *stream, const rj_message *message)
{
    size_t size;
    const char *body = rj_message_body(message, &size);
    fprintf(stream, "%" PRId64 ": %.*s\n", rj_message_queue_offset(message), (int)size, body);
    return 0;
}

static rj_status print_all(rj_store *store, rj_error *err)
{
    int64_t first, end;
    rj_status status = rj_store_queue_offsets(store, TOPIC, QUEUE_ID, &first, &end, err);
    if (status != RJ_OK)
        return status;
    return rj_store_read(store, TOPIC, QUEUE_ID, first, (size_t)(end - first), print_message,
                         stdout, err);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "Usage: append_and_read DIRECTORY MESSAGE...\n");
        return EXIT_FAILURE;
    }

    rj_error err;
    rj_store *store = NULL;
    rj_status status = rj_store_open(argv[1], NULL, &store, &err);
    if (status == RJ_OK)
        status = rj_store_create_topic(store, TOPIC, QUEUE_COUNT, &err);
    if (status == RJ_OK)
        status = append_all(store, argv + 2, &err);
    if (status == RJ_OK)
        status = print_all(store, &err);

    /* Closing writes, so it can fail too; an earlier failure is the one to report. */
    rj_status closed = rj_store_close(store, status == RJ_OK ? &err : NULL);
    if (status != RJ_OK || closed != RJ_OK) {
        fprintf(stderr, "append_and_read: %s\n", err.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
