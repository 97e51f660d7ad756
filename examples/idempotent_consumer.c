/* Files each message once in ./filed, under its key, however often it is delivered or sent.
 *
 * Delivery is at least once, so the effect and the note that it has happened must be one atomic
 * step. Here that step is link(), which fails if the name is taken. In a database it is a
 * transaction that also inserts the key into a table where keys are unique.
 *
 *     cc idempotent_consumer.c $(pkg-config --cflags --libs ramjet-client) -o idempotent_consumer
 *     NAMESRV_ADDR=127.0.0.1:9876 ./idempotent_consumer
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ramjet/consumer.h>

enum { KEY_MAX_BYTES = 100 };

static bool sync_directory(const char *path)
{
    int fd = open(path, O_RDONLY);
    bool synced = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0)
        close(fd);
    return synced;
}

/* True if the file is there and on disk, from this call or an earlier one. */
static bool file_once(const char *path, const void *body, size_t size)
{
    char draft[] = "filed/.draft-XXXXXX";
    int fd = mkstemp(draft);
    if (fd < 0)
        return false;
    bool filed = write(fd, body, size) == (ssize_t)size && fsync(fd) == 0 &&
                 (link(draft, path) == 0 || errno == EEXIST);
    close(fd);
    unlink(draft);
    return filed && sync_directory("filed");
}

static rj_consume_result on_messages(void *context, const rj_received *const *messages,
                                     size_t count, rj_delivery *delivery)
{
    (void)context, (void)count, (void)delivery; /* By default a call gets one message. */
    /* An application's own key, such as an order number, also catches what it has sent twice. */
    const char *key = rj_received_keys(messages[0]);
    if (!key)
        key = rj_received_id(messages[0]);
    size_t size;
    const void *body = rj_received_body(messages[0], &size);
    if (!body || strlen(key) > KEY_MAX_BYTES)
        return RJ_CONSUME_NEVER;

    char path[sizeof "filed/" + 2 * KEY_MAX_BYTES] = "filed/"; /* In hex, any key is a safe name. */
    for (char *end = path + strlen(path); *key; key++)
        end += sprintf(end, "%02x", (unsigned char)*key);
    return file_once(path, body, size) ? RJ_CONSUMED : RJ_CONSUME_LATER;
}

int main(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    if ((mkdir("filed", 0777) != 0 && errno != EEXIST) || !sync_directory(".")) {
        perror("idempotent_consumer: filed");
        return 1;
    }

    rj_error err;
    rj_client_conf *conf = NULL;
    rj_consumer *consumer = NULL;
    rj_status status = rj_client_conf_new(&conf, &err);
    if (status == RJ_OK)
        status = rj_client_conf_set(conf, "consumerGroup", "filers", &err);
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
        fprintf(stderr, "idempotent_consumer: %s\n", err.text);
    return status != RJ_OK;
}
