/* Announces each argument if, and only if, a local transaction about it commits. Here that is the
 * making of a directory named after the transaction.
 *
 *     cc send_transaction.c $(pkg-config --cflags --libs ramjet-client) -o send_transaction
 *     NAMESRV_ADDR=127.0.0.1:9876 ./send_transaction one two
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <ramjet/client.h>

/* The broker asks when it has heard no verdict, perhaps because an earlier process died. It waits
 * some seconds first, by when a local transaction must have ended. */
static rj_transaction_state check(void *context, const rj_received *message)
{
    (void)context;
    const char *id = rj_received_transaction_id(message);
    struct stat found;
    if (id && stat(id, &found) == 0)
        return RJ_TRANSACTION_COMMIT;
    return id && errno == ENOENT ? RJ_TRANSACTION_ROLLBACK : RJ_TRANSACTION_UNKNOWN;
}

static rj_status announce(rj_producer *producer, rj_outgoing *message, rj_error *err)
{
    rj_status status = rj_producer_begin_transaction(producer, message, err);
    if (status != RJ_OK)
        return status;
    int committed = mkdir(rj_receipt_id(rj_outgoing_receipt(message)), 0700) == 0;
    return rj_producer_end_transaction(
        producer, message, committed ? RJ_TRANSACTION_COMMIT : RJ_TRANSACTION_ROLLBACK, err);
}

static rj_status open_producer(rj_producer **producer, rj_error *err)
{
    rj_client_conf *conf;
    rj_status status = rj_client_conf_new(&conf, err);
    if (status != RJ_OK)
        return status;
    rj_client_conf_set_transaction_check(conf, check, NULL);
    status = rj_client_conf_set(conf, "producerGroup", "greeters", err);
    if (status == RJ_OK)
        status = rj_producer_new(conf, producer, err);
    rj_client_conf_free(conf);
    return status;
}

int main(int argc, char **argv)
{
    rj_error err;
    rj_producer *producer = NULL;
    rj_outgoing *message = NULL;
    rj_status status = open_producer(&producer, &err);
    if (status == RJ_OK)
        status = rj_outgoing_new(&message, &err);

    for (int i = 1; i < argc && status == RJ_OK; i++) {
        rj_outgoing_begin(message, "greetings", argv[i], strlen(argv[i]));
        status = announce(producer, message, &err);
    }

    rj_outgoing_free(message);
    rj_producer_close(producer);
    if (status != RJ_OK)
        fprintf(stderr, "send_transaction: %s\n", err.text);
    return status != RJ_OK;
}
