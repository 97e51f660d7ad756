/* Messages on their way into the log, encoded back to back before any lock is taken. */
#ifndef RJ_STORAGE_BATCH_H
#define RJ_STORAGE_BATCH_H

#include "common/record.h"
#include "storage/apply.h"
#include "storage/catalog.h"

struct rj_batch_item {
    struct rj_topic *topic;
    int32_t queue_id;
    rj_status status; /* The outcome, once the batch has been written. */
    bool joined;      /* Stored next to the item before it, in one segment, or not at all. */
    bool omitted;     /* Its owner has found that it need not be written. */
    int64_t queue_offset;
    struct rj_digest digest; /* Has the size and, once written, the log offset. */
};

struct rj_batch {
    rj_store *store;
    rj_buf bytes;
    rj_buf items;
    rj_buf hashes;       /* Of the items' keys. */
    rj_buf topics;       /* References that the items rely on. */
    size_t joined_bytes; /* In the last item and those that it is joined to. */
    rj_buf properties;   /* Scratch. */
    bool ignores_watermarks;
};

static inline size_t rj_batch_count(const rj_batch *batch)
{
    return RJ_BUF_COUNT(&batch->items, struct rj_batch_item);
}

static inline struct rj_batch_item *rj_batch_items(const rj_batch *batch)
{
    return RJ_BUF_ITEMS(&batch->items, struct rj_batch_item);
}

/* Looks a topic up and keeps it until the batch is cleared. RJ_ENOTFOUND if there is none. */
rj_status rj_batch_topic(rj_batch *batch, rj_str name, struct rj_topic **out, rj_error *err);

/* Encodes a record for a topic from rj_batch_topic. The record's own size, checksum, offsets and
 * store time are ignored. Errors leave the batch as it was. */
rj_status rj_batch_add_record(rj_batch *batch, struct rj_topic *topic,
                              const struct rj_record *record, bool joined, rj_error *err);

/* Adds a record with these properties to the topic that it names; RJ_EINVAL if there is none. */
rj_status rj_batch_add_addressed(rj_batch *batch, struct rj_record record, const rj_buf *properties,
                                 rj_error *err);

/* Takes back all but the first `count` items. */
void rj_batch_keep(rj_batch *batch, size_t count);

#endif
