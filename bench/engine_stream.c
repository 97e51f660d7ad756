#include "bench/engine_stream.h"

#include <stdio.h>
#include <stdlib.h>

/* A prime, so that no two nearby messages have the same body. It is far longer than a block of a
 * cold segment, so that compression gains nothing from the pool's reuse. */
enum { POOL_PERIOD_BYTES = 2097143 };

static int64_t topic_count(const struct rj_stream *stream)
{
    return (stream->queues + RJ_STREAM_TOPIC_QUEUES - 1) / RJ_STREAM_TOPIC_QUEUES;
}

void rj_stream_init(struct rj_stream *stream, int64_t seed)
{
    size_t pool_bytes = POOL_PERIOD_BYTES + (size_t)stream->body_bytes;
    stream->pool = rj_bench_allocate(pool_bytes);
    rj_bodies_fill(stream->pool, pool_bytes, stream->kind, (uint64_t)seed << 8 | stream->id);
    stream->topics = rj_bench_allocate((size_t)topic_count(stream) * sizeof *stream->topics);
    for (int i = 0; i < topic_count(stream); i++)
        snprintf(stream->topics[i].text, sizeof stream->topics[i].text, "bench-%d-%d", stream->id,
                 i);
}

void rj_stream_free(struct rj_stream *stream)
{
    free(stream->pool);
    free(stream->topics);
}

void rj_stream_create_topics(const struct rj_stream *stream, rj_store *store)
{
    for (int64_t i = 0; i < topic_count(stream); i++) {
        int64_t remaining = stream->queues - i * RJ_STREAM_TOPIC_QUEUES;
        RJ_MUST(rj_store_create_topic, store, stream->topics[i].text,
                (int32_t)RJ_MIN(remaining, RJ_STREAM_TOPIC_QUEUES));
    }
}

static const char *topic_of(const struct rj_stream *stream, int64_t number)
{
    return stream->topics[number % stream->queues / RJ_STREAM_TOPIC_QUEUES].text;
}

static int32_t queue_id_of(const struct rj_stream *stream, int64_t number)
{
    return (int32_t)(number % stream->queues % RJ_STREAM_TOPIC_QUEUES);
}

static const char *body_of(const struct rj_stream *stream, int64_t number)
{
    return stream->pool + number * stream->body_bytes % POOL_PERIOD_BYTES;
}

/* Scattered, so that the index sees no order in them. */
static const char *key_of(int64_t number, struct rj_stream_name *key)
{
    enum { DIGITS = 16 };
    uint64_t bits = rj_bench_random(&(uint64_t){(uint64_t)number});
    for (int i = 0; i < DIGITS; i++, bits >>= 4)
        key->text[i] = "0123456789ABCDEF"[bits & 15];
    key->text[DIGITS] = '\0';
    return key->text;
}

int64_t rj_stream_data_count(const struct rj_stream *stream, const struct rj_bench *bench)
{
    return bench->data_mib * RJ_MIB / stream->body_bytes;
}

double rj_stream_mib(const struct rj_stream *stream, int64_t count)
{
    return (double)(count * stream->body_bytes) / RJ_MIB;
}

int64_t rj_stream_length(const struct rj_stream *stream, rj_store *store)
{
    int64_t length = 0;
    for (int64_t queue = 0, min_offset, max_offset; queue < stream->queues; queue++) {
        RJ_MUST(rj_store_queue_offsets, store, topic_of(stream, queue), queue_id_of(stream, queue),
                &min_offset, &max_offset);
        length += max_offset;
    }
    return length;
}

void rj_stream_append(const struct rj_stream *stream, rj_store *store, rj_batch *batch,
                      int64_t first, int64_t end)
{
    rj_batch_clear(batch);
    for (int64_t number = first; number < end; number++) {
        struct rj_stream_name key;
        const char *properties[] = {"KEYS", stream->keyed ? key_of(number, &key) : NULL, NULL};
        RJ_MUST(rj_batch_add, batch, topic_of(stream, number), queue_id_of(stream, number),
                body_of(stream, number), (size_t)stream->body_bytes,
                stream->keyed ? properties : NULL);
    }
    RJ_MUST(rj_store_append, store, batch);
}

struct expectation {
    const struct rj_stream *stream;
    int64_t number; /* Of the message that should come next. */
    int64_t seen;
};

static int check_message(void *context, const rj_message *message)
{
    struct expectation *expected = context;
    const struct rj_stream *stream = expected->stream;
    int64_t number = expected->number;
    size_t size;
    const void *body = rj_message_body(message, &size);
    if (rj_message_queue_id(message) != queue_id_of(stream, number) ||
        rj_message_queue_offset(message) != number / stream->queues ||
        size != (size_t)stream->body_bytes || memcmp(body, body_of(stream, number), size) != 0)
        rj_bench_fail("the message at log offset %" PRId64 " is not the one written as %" PRId64,
                      rj_message_log_offset(message), number);
    expected->number += stream->queues;
    expected->seen++;
    return 0;
}

/* Message `first`, and those after it in its queue that are below `end`. */
static void read_queue(const struct rj_stream *stream, rj_store *store, int64_t first, int64_t end)
{
    struct expectation expected = {.stream = stream, .number = first};
    int64_t count = (end - first + stream->queues - 1) / stream->queues;
    RJ_MUST(rj_store_read, store, topic_of(stream, first), queue_id_of(stream, first),
            first / stream->queues, (size_t)count, check_message, &expected);
    if (expected.seen != count)
        rj_bench_fail("queue %d of %s gave %" PRId64 " messages, not %" PRId64,
                      queue_id_of(stream, first), topic_of(stream, first), expected.seen, count);
}

void rj_stream_read(const struct rj_stream *stream, rj_store *store, int64_t first, int64_t end)
{
    for (int64_t round = first, round_end; round < end; round = round_end) {
        round_end = RJ_MIN(round + stream->queues * RJ_STREAM_BATCH, end);
        for (int64_t number = round; number < RJ_MIN(round + stream->queues, end); number++)
            read_queue(stream, store, number, round_end);
    }
}

void rj_stream_look_up(const struct rj_stream *stream, rj_store *store, int64_t number,
                       bool is_stored)
{
    struct rj_stream_name key;
    struct expectation expected = {.stream = stream, .number = number};
    RJ_MUST(rj_store_query, store, topic_of(stream, number), key_of(number, &key), 0, INT64_MAX,
            RJ_STREAM_BATCH, check_message, &expected);
    if (expected.seen != is_stored)
        rj_bench_fail("key %s found %" PRId64 " messages, not %d", key.text, expected.seen,
                      is_stored);
}

void *rj_writer_run(void *context)
{
    struct rj_writer *writer = context;
    rj_batch *batch;
    RJ_MUST(rj_batch_new, writer->store, &batch);
    int64_t start_ns = rj_monotonic_ns(), now_ns = start_ns;
    for (int64_t batches = 0; writer->next < writer->end; batches++) {
        if (writer->messages_per_s > 0)
            rj_bench_sleep_until(
                start_ns + batches * (writer->batch_size * RJ_NS_PER_S / writer->messages_per_s));
        int64_t end = RJ_MIN(writer->next + writer->batch_size, writer->end);
        int64_t began_ns = rj_monotonic_ns();
        if (writer->began_ns)
            writer->began_ns[batches] = began_ns;
        rj_stream_append(writer->stream, writer->store, batch, writer->next, end);
        now_ns = rj_monotonic_ns();
        rj_histogram_add(&writer->latency_ns, now_ns - began_ns);
        writer->next = end;
        if (writer->stop || (writer->deadline_ns > 0 && now_ns >= writer->deadline_ns))
            break;
    }
    rj_batch_free(batch);
    writer->elapsed_ns = now_ns - start_ns;
    writer->done = true;
    return NULL;
}

void rj_stream_load(const struct rj_stream *stream, rj_store *store, int64_t count)
{
    rj_stream_create_topics(stream, store);
    rj_writer_run(&(struct rj_writer){
        .stream = stream, .store = store, .batch_size = RJ_STREAM_BATCH, .end = count});
}
