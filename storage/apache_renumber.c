#include "storage/apache_renumber.h"

#include <stdlib.h>

#include "storage/checkpoint.h"
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/offsets.h"
#include "storage/pending.h"

enum { GONE = -1 };

/* Where in the log a queue's messages lie. Either end may be GONE. */
struct span {
    int64_t first, end;
    int32_t queue_id;
};

static rj_status entry_at(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                          int64_t queue_offset, struct rj_entry *entry, rj_error *err)
{
    char bytes[RJ_ENTRY_BYTES];
    size_t count = 1;
    RJ_TRY(rj_store_entries(store, topic, queue_id, queue_offset, bytes, &count, err));
    *entry = count > 0 ? rj_entry_get(bytes) : (struct rj_entry){.log_offset = GONE};
    return RJ_OK;
}

static int compare_spans(const void *a, const void *b)
{
    const struct span *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

/* Of the queues that have had messages, the earliest first. */
static rj_status list_spans(rj_store *store, struct rj_topic *topic, rj_buf *spans, rj_error *err)
{
    RJ_TRY(rj_flush(store, err)); /* What is not confirmed cannot be read. */
    for (int32_t id = 0, count = rj_store_queue_count(store, topic); id < count; id++) {
        int64_t end = rj_store_range(store, topic, id).max;
        struct rj_entry first, last;
        if (end == 0)
            continue;
        RJ_TRY(entry_at(store, topic, id, 0, &first, err));
        RJ_TRY(entry_at(store, topic, id, end - 1, &last, err));
        rj_buf_add(spans, &(struct span){first.log_offset, last.log_offset + last.size_bytes, id},
                   sizeof(struct span));
    }
    if (spans->failed)
        return rj_error_nomem(err);
    if (spans->size > 0)
        qsort(spans->data, RJ_BUF_COUNT(spans, struct span), sizeof(struct span), compare_spans);
    return RJ_OK;
}

static void forget_waiters(rj_store *store, int line)
{
    struct rj_pending *pending = &store->pending;
    for (rj_pending_id id = rj_pending_id_of(line, 0);
         rj_line_of(id = rj_pending_set_next(&pending->set, id)) == line;) {
        pending->bytes -= pending->bytes / pending->set.count;
        rj_pending_set_put(&pending->set, id, false, store->written);
    }
}

/* The files go before the row. After a crash in between they are rebuilt, and this is repeated. */
static rj_status empty_queue(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                             rj_error *err)
{
    rj_state_lock(store);
    struct rj_queue *queue = rj_queue_find(topic, queue_id);
    store->tail_count -= queue->entries.next - queue->entries.filed;
    rj_consume_queue_restart(&queue->entries, 0);
    queue->row_stale = true;
    rj_queue_mark_unfiled(store, queue);
    if (topic->first_line >= 0 && queue_id < RJ_DELAY_LEVELS_MAX &&
        (queue_id == 0 || topic->first_line == RJ_LINE_FIRST_DELAY))
        forget_waiters(store, topic->first_line + queue_id);
    rj_state_unlock(store);
    return rj_queue_files_cut(&store->queue_files, rj_queue_name_of(queue), -1, err);
}

/* With the checkpoint and catalog locks. */
static rj_status empty_queues(rj_store *store, struct rj_topic *topic, const struct span *spans,
                              size_t count, int64_t created_log_offset, rj_error *err)
{
    RJ_TRY(rj_checkpoint_locked(store, RJ_FILE_ALL_TAILS, err)); /* It empties the journal. */
    for (size_t i = 0; i < count; i++)
        RJ_TRY(empty_queue(store, topic, spans[i].queue_id, err));
    struct rj_topic_conf conf = rj_topic_conf_of(topic);
    rj_txn txn = rj_txn_write(store->kv);
    rj_catalog_put_row(&txn, topic, created_log_offset, &conf);
    RJ_TRY(rj_txn_commit(&txn, err));
    rj_state_lock(store);
    topic->created_log_offset = created_log_offset;
    rj_state_unlock(store);
    RJ_TRY(rj_checkpoint_locked(store, RJ_FILE_LONG_TAILS, err));
    return rj_offsets_clamp(store, err);
}

static rj_status renumber(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                          const rj_buf *all, int64_t master_min_log_offset, rj_error *err)
{
    const struct span *spans = RJ_BUF_ITEMS(all, struct span), *own = spans;
    while (own->queue_id != queue_id)
        own++;
    int64_t created = topic->created_log_offset;
    size_t count = 0;
    /* Apache also forgets a single queue, once all its messages have expired. */
    if (own->end <= RJ_MAX(master_min_log_offset, 0)) {
        spans = own;
        count = 1;
    } else { /* A queue that began before a message of the deleted topic is of that topic. */
        for (created = own->end;
             count < RJ_BUF_COUNT(all, struct span) && spans[count].first < created; count++)
            created = RJ_MAX(created, spans[count].end);
    }
    rj_log(store->logger, RJ_LOG_INFO, "the master has begun %s anew; emptying %zu of its queues",
           topic->name.data, count);
    pthread_mutex_lock(&store->checkpoint_lock);
    pthread_mutex_lock(&store->catalog_lock);
    rj_status rc = empty_queues(store, topic, spans, count, created, err);
    pthread_mutex_unlock(&store->catalog_lock);
    pthread_mutex_unlock(&store->checkpoint_lock);
    return rc;
}

rj_status rj_apache_renumber(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                             int64_t master_min_log_offset, rj_error *err)
{
    rj_state_lock(store);
    const struct rj_queue *queue = rj_queue_find(topic, queue_id);
    bool is_fresh = !queue || queue->entries.next == 0;
    rj_state_unlock(store);
    if (is_fresh)
        return RJ_OK;
    rj_buf spans = {0};
    rj_status rc = list_spans(store, topic, &spans, err);
    if (rc == RJ_OK)
        rc = renumber(store, topic, queue_id, &spans, master_min_log_offset, err);
    rj_buf_free(&spans);
    return rc;
}

/* Of its last record; 0 if it has none that the log may have. */
static rj_status find_end(rj_store *store, struct rj_topic *topic, int64_t *end, rj_error *err)
{
    rj_buf spans = {0};
    rj_status rc = list_spans(store, topic, &spans, err);
    *end = topic->created_log_offset;
    for (size_t i = 0; i < RJ_BUF_COUNT(&spans, struct span); i++) {
        int64_t own = RJ_BUF_ITEMS(&spans, struct span)[i].end;
        *end = RJ_MAX(*end, own == GONE ? store->log.start : own);
    }
    rj_buf_free(&spans);
    return rc;
}

rj_status rj_apache_retire(rj_store *store, rj_str name, int64_t log_offset, bool *is_deleted,
                           rj_error *err)
{
    *is_deleted = false;
    if (store->written < log_offset)
        return RJ_OK;
    struct rj_topic *topic = rj_store_topic(store, name);
    struct rj_topic_conf trace = {
        .name = name, .permission = RJ_PERM_UNLISTED, .has_created = true};
    rj_status rc = topic ? find_end(store, topic, &trace.created_log_offset, err) : RJ_OK;
    rj_topic_release(topic);
    *is_deleted = rc == RJ_OK && trace.created_log_offset <= log_offset;
    if (!*is_deleted)
        return rc;
    RJ_TRY(rj_store_delete_topic(store, name, err));
    return trace.created_log_offset > store->log.start ? rj_store_put_topics(store, &trace, 1, err)
                                                       : RJ_OK;
}

rj_status rj_apache_put_topics(rj_store *store, struct rj_topic_conf *confs, size_t count,
                               rj_error *err)
{
    rj_state_lock(store);
    for (size_t i = 0; i < count; i++) {
        confs[i].has_created = !rj_topic_find(store, confs[i].name);
        confs[i].created_log_offset = 0;
    }
    rj_state_unlock(store);
    return rj_store_put_topics(store, confs, count, err);
}
