#include "storage/apply.h"

#include "storage/watch.h"

/* Keeps a position in a queue's files within 64 bits. */
#define QUEUE_OFFSET_MAX (INT64_MAX / (2 * RJ_ENTRY_BYTES))

struct rj_digest rj_digest_of(const struct rj_record *record, uint32_t size_bytes)
{
    rj_str tag = rj_properties_find(record->properties, RJ_PROPERTY_TAGS);
    return (struct rj_digest){
        .entry = {record->log_offset, (int32_t)size_bytes, rj_java_hash(0, tag)}};
}

int64_t rj_apply_reserve(struct rj_topic *topic, int32_t queue_id, struct rj_digest *digest)
{
    struct rj_queue *queue = rj_queue_get(topic, queue_id);
    int64_t queue_offset = queue ? rj_consume_queue_reserve(&queue->entries) : -1;
    digest->queue = queue_offset >= 0 ? queue : NULL;
    return queue_offset;
}

static bool belongs_in_a_queue(const struct rj_record *record)
{
    int transaction = record->sys_flag & RJ_SYS_TRANSACTION_MASK;
    return transaction != RJ_SYS_TRANSACTION_PREPARED &&
           transaction != RJ_SYS_TRANSACTION_ROLLBACK && record->queue_id >= 0 &&
           record->queue_id < RJ_QUEUES_MAX && record->queue_offset < QUEUE_OFFSET_MAX;
}

rj_status rj_apply_admit(rj_store *store, const struct rj_record *record, struct rj_digest *digest,
                         rj_error *err)
{
    *digest = rj_digest_of(record, record->size_bytes);
    struct rj_topic *topic = rj_topic_find(store, record->topic);
    if (!topic || record->log_offset < topic->created_log_offset || !belongs_in_a_queue(record))
        return RJ_OK;
    struct rj_queue *queue = rj_queue_get(topic, record->queue_id);
    if (!queue)
        return rj_error_nomem(err);
    struct rj_consume_queue *entries = &queue->entries;
    int64_t expected = entries->next + entries->reserved;
    if (record->queue_offset < expected)
        return RJ_OK;
    if (record->queue_offset > expected) {
        if (entries->floor < expected || entries->filed < expected)
            return rj_error_set(err, RJ_ECORRUPT,
                                "queue %d of %s lacks its messages %" PRId64 " to %" PRId64,
                                queue->id, topic->name.data, expected, record->queue_offset - 1);
        /* The queue's earlier records were gone before we saw this log. */
        rj_consume_queue_restart(entries, record->queue_offset);
        queue->row_stale = true;
        rj_queue_mark_unfiled(store, queue);
    }
    return rj_apply_reserve(topic, queue->id, digest) >= 0 ? RJ_OK : rj_error_nomem(err);
}

void rj_apply_cancel(struct rj_digest *digest)
{
    if (digest->queue)
        digest->queue->entries.reserved--;
    digest->queue = NULL;
}

void rj_apply(rj_store *store, const struct rj_digest *digest)
{
    struct rj_queue *queue = digest->queue;
    if (!queue)
        return;
    rj_consume_queue_push(&queue->entries, digest->entry);
    rj_queue_mark_unfiled(store, queue);
    /* Changed only under the state lock, so it needs no locked instruction. */
    atomic_store_explicit(&store->tail_count, store->tail_count + 1, memory_order_relaxed);
    if (!rj_list_empty(&queue->watches))
        rj_watches_ripen_at(store, &queue->watches,
                            digest->entry.log_offset + digest->entry.size_bytes);
}
