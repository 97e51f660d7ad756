/* A stream is a numbered series of messages, dealt to its queues in turn. A message's number alone
 * decides its queue, offset, body and key, so a reader can check all that it gets. */
#ifndef RJ_BENCH_ENGINE_STREAM_H
#define RJ_BENCH_ENGINE_STREAM_H

#include <stdatomic.h>

#include "bench/engine.h"
#include "bench/engine_bodies.h"

enum {
    RJ_STREAM_TOPIC_QUEUES = 1000, /* More queues are spread over several topics. */
    RJ_STREAM_QUEUES = 16,         /* Where a workload has no reason for another number. */
    RJ_STREAM_BATCH = 32,          /* The same, for appends and reads. */
};

struct rj_stream_name {
    char text[40];
};

struct rj_stream {
    int id; /* Tells the streams of one store apart. */
    int64_t queues;
    int64_t body_bytes;
    enum rj_body_kind kind;
    bool keyed;
    /* Made by rj_stream_init. */
    char *pool; /* Bodies are consecutive slices of this. */
    struct rj_stream_name *topics;
};

void rj_stream_init(struct rj_stream *stream, int64_t seed);
void rj_stream_free(struct rj_stream *stream);
void rj_stream_create_topics(const struct rj_stream *stream, rj_store *store);

/* How many of its messages hold the bodies of --data-mib. */
int64_t rj_stream_data_count(const struct rj_stream *stream, const struct rj_bench *bench);
double rj_stream_mib(const struct rj_stream *stream, int64_t count);
/* How many of its messages the store has. */
int64_t rj_stream_length(const struct rj_stream *stream, rj_store *store);

/* Appends the messages from `first` up to `end` as one batch. */
void rj_stream_append(const struct rj_stream *stream, rj_store *store, rj_batch *batch,
                      int64_t first, int64_t end);

/* Reads and checks the messages from `first` up to `end`, a batch from each queue in turn, as a
 * group of consumers would. */
void rj_stream_read(const struct rj_stream *stream, rj_store *store, int64_t first, int64_t end);

/* Looks up the key of a message, and checks that just that message is found, or none. */
void rj_stream_look_up(const struct rj_stream *stream, rj_store *store, int64_t number,
                       bool is_stored);

/* Appends batches until it reaches `end` or the deadline, or is stopped. */
struct rj_writer {
    const struct rj_stream *stream;
    rj_store *store;
    int64_t batch_size;
    int64_t next, end;
    int64_t deadline_ns;    /* 0 for none. */
    int64_t messages_per_s; /* 0 for as fast as it can. */
    int64_t *began_ns;      /* NULL, or gets the time at which each batch was begun. */
    atomic_bool stop;
    /* Results. */
    atomic_bool done;
    int64_t elapsed_ns;
    rj_histogram latency_ns; /* Of filling and appending a batch. */
};

/* Takes an rj_writer, and suits rj_bench_thread. */
void *rj_writer_run(void *context);

/* Creates the topics and appends `count` messages. */
void rj_stream_load(const struct rj_stream *stream, rj_store *store, int64_t count);

#endif
