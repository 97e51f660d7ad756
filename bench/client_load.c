/* The C side of bench/clients. ClientLoad.java does the same with the Java client.
 *
 * Usage: client_load NAMESRV BODY_BYTES IN_FLIGHT BATCH_COUNT
 *
 * Each line of input is `sync|async|batch TOPIC COUNT`, `push|poll TOPIC GROUP` to start a
 * consumer, `consume - COUNT`, or `close - -`. The answer is the bytes of body stored or consumed.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ramjet/consumer.h>

#include "common/error.h"

enum { BATCH_MAX = 1024, POLL_MAX = 32 };

static struct {
    rj_client_conf *conf;
    rj_producer *producer;
    rj_consumer *consumer;
    bool polls;
    rj_outgoing *messages[BATCH_MAX];
    char *body;
    size_t body_size, batch_count;
    _Atomic long bytes;

    /* Listeners take numbered turns, and wait while their number is past `allowed`. */
    _Atomic long taken, allowed, consumed;
    pthread_mutex_t lock;
    pthread_cond_t more_allowed, all_consumed;
} load = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .more_allowed = PTHREAD_COND_INITIALIZER,
          .all_consumed = PTHREAD_COND_INITIALIZER};

static rj_error err;

static void must(rj_status status, const rj_error *why)
{
    if (status != RJ_OK) {
        fprintf(stderr, "client_load: %s\n", why->text);
        _Exit(EXIT_FAILURE);
    }
}

static rj_outgoing *next_message(size_t index, const char *topic)
{
    rj_outgoing_begin(load.messages[index], topic, load.body, load.body_size);
    rj_outgoing_set_tag(load.messages[index], "tag");
    return load.messages[index];
}

static void on_sent(void *context, rj_status status, const rj_receipt *receipt, const rj_error *why)
{
    (void)context;
    must(status, why);
    load.bytes += rj_receipt_status(receipt) == RJ_SEND_OK ? (long)load.body_size : 0;
}

static void send_all(const char *mode, const char *topic, long count)
{
    bool batches = strcmp(mode, "batch") == 0, waits = strcmp(mode, "async") != 0;
    size_t step = batches ? load.batch_count : 1;
    for (long sent = 0; sent < count; sent += (long)step) {
        for (size_t i = 0; i < step; i++)
            next_message(i, topic);
        if (batches)
            must(rj_producer_send_batch(load.producer, load.messages, step, &err), &err);
        else if (waits)
            must(rj_producer_send(load.producer, load.messages[0], &err), &err);
        else
            must(rj_producer_send_async(load.producer, load.messages[0], on_sent, NULL, &err),
                 &err);
        for (size_t i = 0; waits && i < step; i++)
            on_sent(NULL, RJ_OK, rj_outgoing_receipt(load.messages[i]), NULL);
    }
    must(rj_producer_flush(load.producer, -1, &err), &err);
}

static void count_body(const rj_received *message)
{
    size_t size;
    rj_received_body(message, &size);
    load.bytes += (long)size;
}

static rj_consume_result take_turn(void *context, const rj_received *const *messages, size_t count,
                                   rj_delivery *delivery)
{
    (void)context, (void)count, (void)delivery;
    long turn = ++load.taken;
    if (turn > load.allowed) {
        pthread_mutex_lock(&load.lock);
        while (turn > load.allowed)
            pthread_cond_wait(&load.more_allowed, &load.lock);
        pthread_mutex_unlock(&load.lock);
    }
    count_body(messages[0]);
    if (++load.consumed == load.allowed) {
        pthread_mutex_lock(&load.lock);
        pthread_cond_signal(&load.all_consumed);
        pthread_mutex_unlock(&load.lock);
    }
    return RJ_CONSUMED;
}

static void allow(long count, bool waits)
{
    pthread_mutex_lock(&load.lock);
    load.allowed += count;
    pthread_cond_broadcast(&load.more_allowed);
    while (waits && load.consumed < load.allowed)
        pthread_cond_wait(&load.all_consumed, &load.lock);
    pthread_mutex_unlock(&load.lock);
}

static void poll_all(long count)
{
    while (count > 0) {
        const rj_received *messages[POLL_MAX];
        size_t got;
        must(rj_consumer_poll(load.consumer, -1, messages, POLL_MAX, &got, &err), &err);
        for (size_t i = 0; i < got; i++) {
            if (count-- > 0)
                count_body(messages[i]);
            rj_received_release(messages[i]);
        }
    }
}

static void start_consumer(const char *topic, const char *group)
{
    load.taken = load.allowed = load.consumed = 0;
    must(rj_client_conf_set(load.conf, "consumerGroup", group, &err), &err);
    must(rj_consumer_new(load.conf, &load.consumer, &err), &err);
    must(rj_consumer_subscribe(load.consumer, topic, "*", &err), &err);
    must(load.polls ? rj_consumer_start_polling(load.consumer, &err)
                    : rj_consumer_start_concurrent(load.consumer, take_turn, NULL, &err),
         &err);
}

static void obey(const char *verb, const char *topic, const char *argument)
{
    long count = strtol(argument, NULL, 10);
    if (strcmp(verb, "push") == 0 || strcmp(verb, "poll") == 0) {
        load.polls = strcmp(verb, "poll") == 0;
        start_consumer(topic, argument);
    } else if (strcmp(verb, "consume") == 0) {
        load.polls ? poll_all(count) : allow(count, true);
    } else if (strcmp(verb, "close") == 0) {
        allow(INT32_MAX, false);
        must(rj_consumer_close(load.consumer, &err), &err);
    } else {
        send_all(verb, topic, count);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fprintf(stderr, "client_load is run by bench/clients\n");
        return EXIT_FAILURE;
    }
    load.body_size = strtoul(argv[2], NULL, 10);
    load.batch_count = RJ_MIN(strtoul(argv[4], NULL, 10), BATCH_MAX);
    load.body = calloc(1, load.body_size);
    const char *settings[][2] = {{"namesrvAddr", argv[1]},
                                 {"backPressureForAsyncSendNum", argv[3]},
                                 {"sendMsgTimeout", "60000"},
                                 {"consumeFromWhere", "CONSUME_FROM_FIRST_OFFSET"}};
    must(rj_client_conf_new(&load.conf, &err), &err);
    for (size_t i = 0; i < RJ_COUNT(settings); i++)
        must(rj_client_conf_set(load.conf, settings[i][0], settings[i][1], &err), &err);
    must(rj_producer_new(load.conf, &load.producer, &err), &err);
    for (size_t i = 0; i < load.batch_count; i++)
        must(rj_outgoing_new(&load.messages[i], &err), &err);

    for (char verb[16], topic[128], argument[128];
         scanf("%15s %127s %127s", verb, topic, argument) == 3;) {
        load.bytes = 0;
        obey(verb, topic, argument);
        printf("%ld\n", load.bytes);
        fflush(stdout);
    }
    rj_producer_close(load.producer);
    return EXIT_SUCCESS;
}
