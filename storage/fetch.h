/* Reading queues. A reader sees nothing past the confirmed position, and no record that fails its
 * checksum. Any thread; a deleted topic gives RJ_ENOTFOUND. */
#ifndef RJ_STORAGE_FETCH_H
#define RJ_STORAGE_FETCH_H

#include "common/record.h"
#include "storage/catalog.h"

/* A queue's readable offsets: from `min` up to, but not at, `max`. */
struct rj_range {
    int64_t min, max;
};

/* Never blocks. A queue that was never written to is empty at 0. */
struct rj_range rj_store_range(rj_store *store, struct rj_topic *topic, int32_t queue_id);

/* The same under the state lock. Takes NULL. */
struct rj_queue;
struct rj_range rj_queue_range(const rj_store *store, const struct rj_queue *queue);

/* The same range's end, were all that is written confirmed. */
int64_t rj_store_queue_end(rj_store *store, struct rj_topic *topic, int32_t queue_id);

/* No queue from this id on has been written to, whatever the topic's settings are or were. */
int32_t rj_store_queue_count(rj_store *store, struct rj_topic *topic);

/* A record is wanted if both tests pass. The first spares reading it. */
struct rj_sieve {
    bool (*wants_tag_code)(const struct rj_sieve *sieve, int64_t tag_code);
    bool (*wants_record)(const struct rj_sieve *sieve, const struct rj_record *record);
};

struct rj_fetch {
    struct rj_topic *topic;
    int32_t queue_id;
    int64_t queue_offset;
    size_t max_count;
    size_t max_bytes;             /* The first record always fits. */
    size_t max_examined;          /* Entries, wanted or not. */
    const struct rj_sieve *sieve; /* NULL wants all. */
    bool with_void;               /* Also the records that stand for lost ones. */
    bool may_wait;                /* Otherwise RJ_EAGAIN stands for anything that needs the disk. */

    /* Results. */
    struct rj_range range;
    int64_t next_offset; /* After the last entry examined. */
    size_t count;
};

/* Adds records to `out`, as they are stored. An offset outside the range reads nothing. Trouble
 * after some progress ends the fetch early, and is reported by the next one. */
rj_status rj_store_fetch(rj_store *store, struct rj_fetch *fetch, rj_buf *out, rj_error *err);

/* The calls below may block. */

/* Adds the record at a log offset to `out` and decodes it there. RJ_ENOTFOUND unless a queue's
 * entry points at that place, so bytes inside a body cannot pose as a record. */
rj_status rj_store_fetch_at(rj_store *store, int64_t log_offset, rj_buf *out,
                            struct rj_record *record, rj_error *err);

/* When the log's first record was stored; RJ_ENOTFOUND if there is none. */
rj_status rj_store_oldest_ms(rj_store *store, int64_t *store_ms, rj_error *err);

/* Copies up to `*count` entries, and says how many; none outside the queue's range. */
rj_status rj_store_entries(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                           int64_t queue_offset, char *out, size_t *count, rj_error *err);

/* Both give RJ_ENOTFOUND outside the queue's range. */
rj_status rj_store_log_offset_at(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                                 int64_t queue_offset, int64_t *log_offset, rj_error *err);
rj_status rj_store_time_at(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                           int64_t queue_offset, int64_t *store_ms, rj_error *err);

/* The first message stored at or after a time, or one that lies at or after a log offset. If there
 * is none, the queue's maximum offset. */
rj_status rj_store_search_time(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                               int64_t store_ms, int64_t *queue_offset, rj_error *err);
rj_status rj_store_search_log_offset(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                                     int64_t log_offset, int64_t *queue_offset, rj_error *err);

/* How many bytes of log have been written since a message. RJ_ENOTFOUND outside the range. */
rj_status rj_store_bytes_behind(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                                int64_t queue_offset, int64_t *bytes, rj_error *err);

#endif
