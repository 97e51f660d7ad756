/* libramjet-store: a log-structured message store in Apache RocketMQ's on-disk format.
 *
 * A store holds topics, a topic holds numbered queues, and a queue holds messages at consecutive
 * queue offsets. All messages share one log, in which each has a log offset.
 *
 * Unless a call says otherwise, it borrows its arguments only until it returns, it may block, any
 * number of threads may make it at once, and `err` may be NULL. */
#ifndef RAMJET_STORE_H
#define RAMJET_STORE_H

#include <stddef.h>
#include <stdint.h>

#include <ramjet/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rj_store_conf rj_store_conf; /* For one thread at a time. */
typedef struct rj_store rj_store;
typedef struct rj_batch rj_batch; /* For one thread at a time. */
typedef struct rj_record rj_message;

/* Settings, at their defaults. The keys and values are those of broker.conf. */
RJ_API rj_status rj_store_conf_new(rj_store_conf **out, rj_error *err);
RJ_API rj_status rj_store_conf_set(rj_store_conf *conf, const char *key, const char *value,
                                   rj_error *err);
/* Without this the store reports nothing. `context` must outlive the store. */
RJ_API void rj_store_conf_set_log(rj_store_conf *conf, rj_log_fn *log, void *context);
RJ_API void rj_store_conf_free(rj_store_conf *conf); /* Takes NULL. */

/* Opens and recovers the store in `directory`, or creates it. `conf` may be NULL.
 * Errors: RJ_EBUSY if it is open elsewhere; RJ_ECORRUPT names the damaged file and offset. */
RJ_API rj_status rj_store_open(const char *directory, const rj_store_conf *conf, rj_store **out,
                               rj_error *err);

/* Syncs, completes the files that Apache reads, and frees the store, even on failure. No other
 * call may be under way, and its batches must have been freed. Takes NULL. */
RJ_API rj_status rj_store_close(rj_store *store, rj_error *err);

/* Creates a topic with queues 0 to queue_count - 1, or changes its count. A name has up to 127
 * characters from A-Z a-z 0-9 _ - % |. On RJ_OK the change is on disk. */
RJ_API rj_status rj_store_create_topic(rj_store *store, const char *topic, int32_t queue_count,
                                       rj_error *err);

/* Durably empties the topic's queues. Their numbering goes on. */
RJ_API rj_status rj_store_purge_topic(rj_store *store, const char *topic, rj_error *err);

/* Messages are appended in batches: one lock and one write serve the whole batch. */
RJ_API rj_status rj_batch_new(rj_store *store, rj_batch **out, rj_error *err);
RJ_API void rj_batch_clear(rj_batch *batch);
RJ_API void rj_batch_free(rj_batch *batch); /* Takes NULL. */

/* Copies a message into the batch. `properties` is NULL, or names and values in turn with a NULL
 * after them; TAGS, KEYS and UNIQ_KEY mean what they mean in RocketMQ.
 * Errors: RJ_ENOTFOUND (topic or queue), RJ_ETOOBIG, RJ_EINVAL; the batch is then unchanged. */
RJ_API rj_status rj_batch_add(rj_batch *batch, const char *topic, int32_t queue_id,
                              const void *body, size_t body_size, const char *const *properties,
                              rj_error *err);

/* Appends the batch's messages in order. Clear the batch before using it again.
 * Durability: on RJ_OK they survive the death of the process, and under SYNC_FLUSH a power cut.
 *             Under ASYNC_FLUSH they survive a power cut after the next sync.
 * Errors:     the first messages may have been stored; the others have negative offsets. After a
 *             failed sync of the log, every append fails until the store is reopened. */
RJ_API rj_status rj_store_append(rj_store *store, rj_batch *batch, rj_error *err);

/* Where the batch's message number `index` was stored, or -1. */
RJ_API int64_t rj_batch_queue_offset(const rj_batch *batch, size_t index);
RJ_API int64_t rj_batch_log_offset(const rj_batch *batch, size_t index);

/* On RJ_OK, all that was appended before the call survives a power cut. */
RJ_API rj_status rj_store_sync(rj_store *store, rj_error *err);

/* The message dies when this returns. A result other than 0 ends the reading. It may call the
 * store. */
typedef int rj_message_fn(void *context, const rj_message *message);

/* Visits up to `max_count` messages of a queue from `queue_offset` on, each checked against its
 * checksum. Errors: RJ_ENOTFOUND if the topic is unknown or the offset is outside the queue's
 * range, RJ_ECORRUPT at a damaged message. */
RJ_API rj_status rj_store_read(rj_store *store, const char *topic, int32_t queue_id,
                               int64_t queue_offset, size_t max_count, rj_message_fn *visit,
                               void *context, rj_error *err);

/* Visits, newest first, up to `max_count` messages of a topic that have `key` as their UNIQ_KEY or
 * as a word of their KEYS, and a store time from `begin_ms` to `end_ms`. They are all read before
 * the first is visited. */
RJ_API rj_status rj_store_query(rj_store *store, const char *topic, const char *key,
                                int64_t begin_ms, int64_t end_ms, size_t max_count,
                                rj_message_fn *visit, void *context, rj_error *err);

/* The strings are not terminated. A property that is absent gives NULL. */
RJ_API const char *rj_message_topic(const rj_message *message, size_t *size);
RJ_API const void *rj_message_body(const rj_message *message, size_t *size);
RJ_API const char *rj_message_property(const rj_message *message, const char *name, size_t *size);
RJ_API int32_t rj_message_queue_id(const rj_message *message);
RJ_API int64_t rj_message_queue_offset(const rj_message *message);
RJ_API int64_t rj_message_log_offset(const rj_message *message);
RJ_API int64_t rj_message_store_ms(const rj_message *message); /* Since the epoch. */

/* A queue's readable messages are those from `*min_offset` up to, but not at, `*max_offset`. */
RJ_API rj_status rj_store_queue_offsets(rj_store *store, const char *topic, int32_t queue_id,
                                        int64_t *min_offset, int64_t *max_offset, rj_error *err);

/* The offset of the first message stored at or after a time, or else the maximum offset. */
RJ_API rj_status rj_store_offset_at_time(rj_store *store, const char *topic, int32_t queue_id,
                                         int64_t store_ms, int64_t *queue_offset, rj_error *err);

/* A consumer group's place in a queue. It is on disk within a second, and after rj_store_sync.
 * Getting one that was never set gives RJ_ENOTFOUND. */
RJ_API rj_status rj_store_set_group_offset(rj_store *store, const char *group, const char *topic,
                                           int32_t queue_id, int64_t queue_offset, rj_error *err);
RJ_API rj_status rj_store_get_group_offset(rj_store *store, const char *group, const char *topic,
                                           int32_t queue_id, int64_t *queue_offset, rj_error *err);

/* One figure by name; docs/library.md lists them. RJ_ENOTFOUND for another name. */
RJ_API rj_status rj_store_stat(rj_store *store, const char *name, int64_t *value, rj_error *err);

#ifdef __cplusplus
}
#endif

#endif
