#include "storage/batch.h"

#include <stdlib.h>

#include "storage/pending.h"

enum { RECENT_TOPICS = 4 };

rj_status rj_batch_new(rj_store *store, rj_batch **out, rj_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rj_error_nomem(err);
    (*out)->store = store;
    return RJ_OK;
}

void rj_batch_clear(rj_batch *batch)
{
    rj_batch_keep(batch, 0);
    for (size_t i = 0; i < RJ_BUF_COUNT(&batch->topics, struct rj_topic *); i++)
        rj_topic_release(RJ_BUF_ITEMS(&batch->topics, struct rj_topic *)[i]);
    rj_buf_clear(&batch->topics);
    rj_buf_clear(&batch->hashes);
}

void rj_batch_free(rj_batch *batch)
{
    if (!batch)
        return;
    rj_batch_clear(batch);
    rj_buf_free(&batch->topics);
    rj_buf_free(&batch->items);
    rj_buf_free(&batch->hashes);
    rj_buf_free(&batch->bytes);
    rj_buf_free(&batch->properties);
    free(batch);
}

rj_status rj_batch_topic(rj_batch *batch, rj_str name, struct rj_topic **out, rj_error *err)
{
    size_t count = RJ_BUF_COUNT(&batch->topics, struct rj_topic *);
    for (size_t back = 1; back <= RJ_MIN(count, RECENT_TOPICS); back++) {
        *out = RJ_BUF_ITEMS(&batch->topics, struct rj_topic *)[count - back];
        if (rj_str_equal((*out)->name, name) && !(*out)->deleted)
            return RJ_OK;
    }
    *out = rj_store_topic(batch->store, name);
    if (!*out)
        return rj_error_set(err, RJ_ENOTFOUND, "topic %.*s does not exist", RJ_SHOW(name));
    struct rj_topic **kept = RJ_BUF_PUSH(&batch->topics, struct rj_topic *);
    if (!kept) {
        batch->topics.failed = false;
        rj_topic_release(*out);
        return rj_error_nomem(err);
    }
    *kept = *out;
    return RJ_OK;
}

static rj_status check_sizes(const rj_store *store, const struct rj_topic *topic,
                             const struct rj_record *record, size_t joined_bytes, rj_error *err)
{
    int64_t body_max_bytes = store->conf->body_max_bytes;
    /* A message that was admitted once gets through, whatever the setting is by now. */
    bool settles = rj_str_starts_with(record->properties, RJ_PROPERTY_SETTLES);
    if (record->body.size > (size_t)body_max_bytes && !settles)
        return rj_error_set(err, RJ_ETOOBIG,
                            "a body of %zu bytes is over maxMessageSize, which is %" PRId64,
                            record->body.size, body_max_bytes);
    if (store->conf->apache_compatibility == RJ_APACHE_4_9 &&
        (topic->first_line >= 0 && !settles
             ? rj_properties_find(record->properties, RJ_STR("REAL_TOPIC"))
             : record->topic)
                .size > RJ_TOPIC_MAX_BYTES)
        return rj_error_set(
            err, RJ_ETOOBIG,
            "Apache 4.9 cannot read a topic of over %d characters (apacheCompatibility)",
            RJ_TOPIC_MAX_BYTES);
    size_t properties_max_bytes = RJ_PROPERTIES_MAX_BYTES - RJ_STAMP_BYTES - 1;
    if (record->properties.size > properties_max_bytes)
        return rj_error_set(err, RJ_ETOOBIG, "properties of %zu bytes are over the limit of %zu",
                            record->properties.size, properties_max_bytes);
    if (topic->first_line >= 0 && !settles)
        joined_bytes += RJ_PENDING_ROOM_BYTES;
    if ((int64_t)joined_bytes + RJ_RECORD_PREFIX_BYTES > store->log.segment_bytes)
        return rj_error_set(err, RJ_ETOOBIG,
                            "%zu bytes do not fit a segment of %" PRId64
                            " (mappedFileSizeCommitLog)",
                            joined_bytes, store->log.segment_bytes);
    return RJ_OK;
}

rj_status rj_batch_add_record(rj_batch *batch, struct rj_topic *topic,
                              const struct rj_record *record, bool joined, rj_error *err)
{
    RJ_ASSERT(record->queue_id >= 0 && record->queue_id < RJ_QUEUES_MAX);
    /* Only within a topic: the run would otherwise wait for ever on a part that was deleted. */
    size_t count = rj_batch_count(batch);
    joined = joined && count > 0 && rj_batch_items(batch)[count - 1].topic == topic;
    size_t size = rj_record_encoded_size(record);
    size_t joined_bytes = size + (joined ? batch->joined_bytes : 0);
    RJ_TRY(check_sizes(batch->store, topic, record, joined_bytes, err));
    struct rj_digest digest =
        rj_digest_of(batch->store, topic, record, (uint32_t)size, &batch->hashes);
    char *bytes = batch->hashes.failed ? NULL : rj_buf_reserve(&batch->bytes, size);
    struct rj_batch_item *item = bytes ? RJ_BUF_PUSH(&batch->items, struct rj_batch_item) : NULL;
    if (!item) {
        batch->bytes.failed = batch->items.failed = batch->hashes.failed = false;
        return rj_error_nomem(err);
    }
    rj_status rc = digest.settles ? rj_pending_claim(batch->store, digest.settled_id, err) : RJ_OK;
    if (rc != RJ_OK) {
        batch->items.size -= sizeof *item;
        batch->hashes.size = digest.first_key * sizeof(int32_t);
        return rc;
    }
    rj_record_encode(bytes, record);
    batch->bytes.size += size;
    batch->joined_bytes = joined_bytes;
    *item = (struct rj_batch_item){.topic = topic,
                                   .queue_id = record->queue_id,
                                   .status = RJ_EAGAIN,
                                   .joined = joined,
                                   .digest = digest};
    return RJ_OK;
}

rj_status rj_batch_add_addressed(rj_batch *batch, struct rj_record record, const rj_buf *properties,
                                 rj_error *err)
{
    struct rj_topic *topic;
    if (properties->failed)
        return rj_error_nomem(err);
    rj_status rc = rj_batch_topic(batch, record.topic, &topic, err);
    if (rc != RJ_OK) /* That must not pass for a waiter that has been settled. */
        return rc == RJ_ENOTFOUND ? RJ_EINVAL : rc;
    record.properties = rj_buf_str(properties);
    return rj_batch_add_record(batch, topic, &record, false, err);
}

void rj_batch_keep(rj_batch *batch, size_t count)
{
    if (count < rj_batch_count(batch))
        batch->hashes.size = rj_batch_items(batch)[count].digest.first_key * sizeof(int32_t);
    for (size_t i = count; i < rj_batch_count(batch); i++) {
        const struct rj_batch_item *item = &rj_batch_items(batch)[i];
        batch->bytes.size -= (size_t)item->digest.entry.size_bytes;
        if (item->digest.settles && item->status != RJ_OK)
            rj_pending_unclaim(batch->store, item->digest.settled_id);
    }
    batch->items.size = count * sizeof(struct rj_batch_item);
}
