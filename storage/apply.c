#include "storage/apply.h"

#include "storage/apache_pending.h"
#include "storage/meta.h"
#include "storage/pending_state.h"
#include "storage/watch.h"

/* Keeps a position in a queue's files within 64 bits. */
#define QUEUE_OFFSET_MAX (INT64_MAX / (2 * RJ_ENTRY_BYTES))

struct rj_digest rj_digest_of(const rj_store *store, const struct rj_topic *topic,
                              const struct rj_record *record, uint32_t size_bytes, rj_buf *hashes)
{
    rj_str tag;
    struct rj_keys keys;
    rj_properties_for_indexes(record->properties, &tag, &keys);
    struct rj_digest digest = {
        .entry = {record->log_offset, (int32_t)size_bytes, rj_java_hash(0, tag)},
        .first_key = (uint32_t)RJ_BUF_COUNT(hashes, int32_t)};
    for (rj_str key; store->conf->index_enabled && rj_keys_next(&keys, &key); digest.key_count++) {
        int32_t hash = rj_key_hash(topic->key_hash, key);
        rj_buf_add(hashes, &hash, sizeof hash);
    }
    rj_pending_digest(topic, record, &digest);
    return digest;
}

static bool reserve_keys(rj_store *store, struct rj_digest *digest)
{
    size_t count = store->reserved_keys + digest->key_count;
    digest->reserved =
        count == 0 || rj_buf_reserve(&store->new_keys, count * sizeof(struct rj_new_key));
    store->new_keys.failed = false;
    if (digest->reserved)
        store->reserved_keys = count;
    return digest->reserved;
}

int64_t rj_apply_reserve(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                         struct rj_digest *digest)
{
    struct rj_queue *queue = reserve_keys(store, digest) ? rj_queue_get(topic, queue_id) : NULL;
    int64_t queue_offset = queue ? rj_consume_queue_reserve(&queue->entries) : -1;
    if (queue_offset >= 0) {
        digest->queue = queue;
        __builtin_prefetch(&queue->unfiled_link);
    }
    if (queue_offset >= 0 && rj_pending_reserve(store, digest, queue_offset))
        return queue_offset;
    rj_apply_cancel(store, digest);
    return -1;
}

bool rj_belongs_in_a_queue(const struct rj_record *record)
{
    int transaction = record->sys_flag & RJ_SYS_TRANSACTION_MASK;
    return transaction != RJ_SYS_TRANSACTION_PREPARED &&
           transaction != RJ_SYS_TRANSACTION_ROLLBACK && record->queue_id >= 0 &&
           record->queue_id < RJ_QUEUES_MAX && record->queue_offset < QUEUE_OFFSET_MAX;
}

struct rj_topic *rj_apply_topic_of(rj_store *store, const struct rj_record *record)
{
    struct rj_topic *topic = rj_topic_find(store, record->topic);
    bool belongs =
        topic && record->log_offset >= topic->created_log_offset && rj_belongs_in_a_queue(record);
    return belongs ? topic : NULL;
}

rj_status rj_apply_admit(rj_store *store, const struct rj_record *record, struct rj_digest *digest,
                         rj_buf *hashes, rj_error *err)
{
    *digest = (struct rj_digest){.entry = {record->log_offset, (int32_t)record->size_bytes, 0}};
    struct rj_topic *topic = rj_apply_topic_of(store, record);
    if (topic)
        *digest = rj_digest_of(store, topic, record, record->size_bytes, hashes);
    else
        rj_pending_digest(NULL, record, digest); /* A delivery counts, though its topic is gone. */
    /* Apache lets a sender set the marker, and copies it into retries. */
    digest->settles = digest->settles && rj_stamps_cover_locked(store, record->log_offset);
    if (!topic)
        return RJ_OK;
    if (topic->first_line == RJ_LINE_FIRST_DELAY && !rj_tag_code_is_time(digest->entry.tag_code))
        digest->entry.tag_code = rj_apache_due_ms(record);
    if (record->log_offset < store->indexed_log_offset)
        digest->key_count = 0;
    struct rj_queue *queue = rj_queue_get(topic, record->queue_id);
    if (!queue || hashes->failed)
        return rj_error_nomem(err);
    struct rj_consume_queue *entries = &queue->entries;
    int64_t expected = entries->next + entries->reserved;
    /* Below the checkpoint only keys can be missing, whatever numbers Apache gave its records. */
    if (record->queue_offset < expected || record->log_offset < store->checkpoint_offset)
        return reserve_keys(store, digest) ? RJ_OK : rj_error_nomem(err);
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
    return rj_apply_reserve(store, topic, queue->id, digest) >= 0 ? RJ_OK : rj_error_nomem(err);
}

void rj_apply_cancel(rj_store *store, struct rj_digest *digest)
{
    if (digest->reserved)
        store->reserved_keys -= digest->key_count;
    digest->reserved = false;
    rj_pending_cancel(store, digest);
    if (digest->queue)
        digest->queue->entries.reserved--;
    digest->queue = NULL;
}

/* The counts change only under the state lock, so they need no locked instruction. */
static void add_to(_Atomic int64_t *count, int64_t more)
{
    atomic_store_explicit(count, *count + more, memory_order_relaxed);
}

void rj_apply(rj_store *store, const struct rj_digest *digest, const rj_buf *hashes,
              int64_t store_ms)
{
    for (uint32_t i = 0; i < digest->key_count; i++) {
        int32_t hash = RJ_BUF_ITEMS(hashes, int32_t)[digest->first_key + i];
        struct rj_new_key key = {digest->entry.log_offset, hash, (uint32_t)(store_ms / 1000)};
        rj_buf_add(&store->new_keys, &key, sizeof key);
    }
    store->reserved_keys -= digest->key_count;
    add_to(&store->new_key_count, digest->key_count);

    if (digest->pinned || digest->settles)
        rj_pending_apply(store, digest);

    struct rj_queue *queue = digest->queue;
    if (!queue)
        return;
    rj_consume_queue_push(&queue->entries, digest->entry);
    rj_queue_mark_unfiled(store, queue);
    add_to(&store->tail_count, 1);
    if (!rj_list_empty(&queue->watches))
        rj_watches_ripen_at(store, &queue->watches,
                            digest->entry.log_offset + digest->entry.size_bytes);
}
