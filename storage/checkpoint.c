#include "storage/checkpoint.h"

#include "storage/flush.h"
#include "storage/journal.h"
#include "storage/keys.h"
#include "storage/meta.h"
#include "storage/pending_state.h"

enum {
    LONG_TAIL_ENTRIES = 2048,
    FILE_SYNCS_MAX = 64, /* In one checkpoint. */
    QUEUE_ROW_BYTES = 24,
    TAIL_ENTRIES_MAX = 8 << 20,
    NEW_KEYS_MAX = 4 << 20,
};

/* What a checkpoint will have done for one queue. */
struct step {
    struct rj_queue *queue;
    int64_t origin, floor, filed, journaled;
    bool writes_row;
};

struct plan {
    rj_store *store;
    int64_t log_offset;
    bool file_all;
    bool sync_each; /* Each file is synced, rather than the whole file system. */
    int files_synced;
    int64_t journal_start, journal_needed_from; /* Positions: of this plan's rows, and of any. */
    size_t journaled_queue_count;
    rj_buf steps;
    rj_buf journal;
    struct rj_pending_snapshot pending;
    rj_buf entries; /* A copy of one tail, which may move while we write. */
};

/* Called with the state lock, which it lets go of while it writes. */
static rj_status plan_queue(struct plan *plan, struct rj_queue *queue, rj_error *err)
{
    const struct rj_consume_queue *entries = &queue->entries;
    int64_t first = entries->filed, end = rj_consume_queue_end_below(entries, plan->log_offset);
    bool long_tail = end - first >= LONG_TAIL_ENTRIES &&
                     (plan->files_synced < FILE_SYNCS_MAX || !plan->sync_each);
    bool files =
        end > first && (plan->file_all || long_tail || rj_journal_is_due(plan->store, queue));
    if (!files && end > first) {
        if (entries->journaled == first)
            queue->journal_position = plan->journal_start;
        plan->journal_needed_from = RJ_MIN(plan->journal_needed_from, queue->journal_position);
        plan->journaled_queue_count++;
    }
    if (!files && end == entries->journaled && !queue->row_stale)
        return RJ_OK;
    struct step step = {
        .queue = queue,
        .origin = entries->origin,
        .floor = RJ_MIN(entries->floor, end), /* The entries past `end` may yet be lost. */
        .filed = files ? end : first,
        .journaled = end,
        .writes_row = files || queue->row_stale};
    rj_buf_add(&plan->steps, &step, sizeof step);
    if (!files) {
        rj_journal_add(&plan->journal, queue, end);
        return RJ_OK;
    }
    rj_buf_clear(&plan->entries);
    rj_buf_add(&plan->entries, rj_consume_queue_at(entries, first),
               (size_t)(end - first) * RJ_ENTRY_BYTES);
    if (plan->entries.failed)
        return rj_error_nomem(err);
    plan->sync_each &= ++plan->files_synced <= FILE_SYNCS_MAX;
    rj_state_unlock(plan->store);
    rj_status rc =
        rj_queue_files_write(&plan->store->queue_files, rj_queue_name_of(queue), step.origin, first,
                             rj_buf_str(&plan->entries), plan->sync_each, err);
    rj_state_lock(plan->store);
    return rc;
}

/* Lets appends and reads in between the steps of a long walk. */
static void breathe(rj_store *store, size_t step)
{
    if (step % 64 == 63) {
        rj_state_unlock(store);
        rj_state_lock(store);
    }
}

static bool few_unfiled(const rj_store *store)
{
    size_t count = 0;
    for (const rj_list *at = store->unfiled.next; at != &store->unfiled; at = at->next) {
        if (++count > FILE_SYNCS_MAX)
            return false;
    }
    return true;
}

static rj_status write_files(struct plan *plan, rj_error *err)
{
    rj_store *store = plan->store;
    rj_status rc = RJ_OK;
    size_t visited = 0;
    rj_state_lock(store);
    plan->sync_each = !plan->file_all || few_unfiled(store);
    /* Only holders of the checkpoint lock take queues off this list. */
    for (rj_list *at = store->unfiled.next; at != &store->unfiled && rc == RJ_OK; at = at->next) {
        rc = plan_queue(plan, RJ_CONTAINER(at, struct rj_queue, unfiled_link), err);
        breathe(store, visited++);
    }
    rj_state_unlock(store);
    if (rc == RJ_OK && (plan->steps.failed || plan->journal.failed))
        rc = rj_error_nomem(err);
    if (rc == RJ_OK && !plan->sync_each)
        rc = rj_fs_sync_all(store->fs, store->queue_directory, err);
    return rc;
}

static void put_queue_row(rj_txn *txn, const struct step *step)
{
    char key[RJ_QUEUE_KEY_BYTES], row[QUEUE_ROW_BYTES];
    rj_put_queue_key(key, step->queue);
    rj_put_64(rj_put_64(rj_put_64(row, step->origin), step->floor), step->filed);
    rj_txn_put(txn, RJ_TABLE_QUEUES, (rj_str){key, sizeof key}, (rj_str){row, sizeof row});
}

static struct step step_at_rest(struct rj_queue *queue)
{
    return (struct step){.queue = queue,
                         .origin = queue->entries.origin,
                         .floor = queue->entries.floor,
                         .filed = queue->entries.filed};
}

void rj_checkpoint_put_row(rj_txn *txn, struct rj_queue *queue)
{
    struct step step = step_at_rest(queue);
    put_queue_row(txn, &step);
}

static rj_status commit(rj_store *store, rj_txn *txn, struct rj_checkpoint checkpoint,
                        int64_t journal_needed_from, rj_error *err)
{
    rj_journal_trim(txn, journal_needed_from);
    rj_meta_put_checkpoint(txn, checkpoint);
    RJ_TRY(rj_txn_commit(txn, err));
    store->checkpoint = checkpoint;
    store->checkpoint_offset = checkpoint.applied;
    return RJ_OK;
}

static rj_status commit_plan(struct plan *plan, rj_error *err)
{
    rj_store *store = plan->store;
    const struct step *steps = RJ_BUF_ITEMS(&plan->steps, struct step);
    rj_txn txn = rj_txn_write(store->kv);
    for (size_t i = 0; i < RJ_BUF_COUNT(&plan->steps, struct step); i++) {
        if (steps[i].writes_row)
            put_queue_row(&txn, &steps[i]);
    }
    rj_journal_put(store, &txn, rj_buf_str(&plan->journal));
    rj_pending_snapshot_put(&plan->pending, &txn);
    struct rj_checkpoint checkpoint = {plan->log_offset,
                                       RJ_MAX(plan->log_offset, store->checkpoint.durable)};
    store->journaled_queue_count = plan->journaled_queue_count;
    return commit(store, &txn, checkpoint, plan->journal_needed_from, err);
}

static void settle(rj_store *store, const struct step *steps, size_t count)
{
    rj_state_lock(store);
    for (size_t i = 0; i < count; i++) {
        struct rj_queue *queue = steps[i].queue;
        struct rj_consume_queue *entries = &queue->entries;
        breathe(store, i);
        if (entries->origin != steps[i].origin) /* It was empty, and has been restarted since. */
            continue;
        if (steps[i].filed > entries->filed) {
            store->tail_count -= steps[i].filed - entries->filed;
            rj_consume_queue_set_filed(entries, steps[i].filed);
        }
        entries->journaled = steps[i].journaled;
        queue->row_stale = entries->floor != steps[i].floor;
        if (entries->filed == entries->next && !queue->row_stale)
            rj_list_remove(&queue->unfiled_link);
    }
    rj_state_unlock(store);
}

static rj_status carry_out(struct plan *plan, rj_error *err)
{
    rj_store *store = plan->store;
    RJ_TRY(rj_pending_snapshot_take(store, &plan->pending, err));
    RJ_TRY(rj_flush(store, err));
    int64_t synced = store->synced, confirmed = store->confirmed;
    plan->log_offset = RJ_MIN(RJ_MIN(synced, confirmed), plan->pending.log_offset);
    RJ_TRY(rj_keys_checkpoint(store, plan->log_offset, plan->file_all, err));
    RJ_TRY(write_files(plan, err));
    if (plan->steps.size == 0 && plan->log_offset == store->checkpoint.applied)
        return RJ_OK;
    RJ_TRY(commit_plan(plan, err));
    rj_pending_snapshot_saved(store, &plan->pending);
    settle(store, RJ_BUF_ITEMS(&plan->steps, struct step), RJ_BUF_COUNT(&plan->steps, struct step));
    return RJ_OK;
}

rj_status rj_checkpoint_locked(rj_store *store, enum rj_filing filing, rj_error *err)
{
    struct plan plan = {
        .store = store,
        .file_all = filing == RJ_FILE_ALL_TAILS,
        .journal_start = store->journal_end,
        .journal_needed_from = INT64_MAX,
    };
    store->checkpoint_may_lag |= plan.file_all;
    rj_status rc = carry_out(&plan, err);
    store->checkpoint_may_lag = rc != RJ_OK;
    rj_buf_free(&plan.pending.rows);
    rj_buf_free(&plan.steps);
    rj_buf_free(&plan.journal);
    rj_buf_free(&plan.entries);
    return rc == RJ_OK ? RJ_OK : rj_error_wrap(err, rc, "checkpoint");
}

rj_status rj_checkpoint(rj_store *store, enum rj_filing filing, rj_error *err)
{
    pthread_mutex_lock(&store->checkpoint_lock);
    rj_status rc = rj_checkpoint_locked(store, filing, err);
    pthread_mutex_unlock(&store->checkpoint_lock);
    return rc;
}

static bool is_overdue(const rj_store *store)
{
    return store->tail_count >= TAIL_ENTRIES_MAX || store->new_key_count >= NEW_KEYS_MAX;
}

rj_status rj_checkpoint_if_overdue(rj_store *store, rj_error *err)
{
    if (!is_overdue(store))
        return RJ_OK;
    pthread_mutex_lock(&store->checkpoint_lock);
    rj_status rc = RJ_OK;
    if (is_overdue(store))
        rc = rj_checkpoint_locked(store, RJ_FILE_ALL_TAILS, err);
    pthread_mutex_unlock(&store->checkpoint_lock);
    return rc;
}

bool rj_store_is_behind(const rj_store *store)
{
    /* No checkpoint can pass the limit. */
    int64_t written = store->written, limit = store->confirm_limit;
    return RJ_MIN(written, limit) - store->checkpoint_offset >= RJ_REPLAY_MAX_BYTES &&
           !store->checkpoint_may_lag && !store->failed;
}

void rj_checkpoint_if_behind(rj_store *store)
{
    if (!rj_store_is_behind(store))
        return;
    pthread_mutex_lock(&store->checkpoint_lock);
    if (rj_store_is_behind(store)) /* The checkpointer meets any failure too, and reports it. */
        (void)rj_checkpoint_locked(store, RJ_FILE_LONG_TAILS, NULL);
    pthread_mutex_unlock(&store->checkpoint_lock);
}

void rj_checkpoint_step(void *context)
{
    rj_store *store = context;
    rj_error why;
    if (!store->failed && rj_checkpoint(store, RJ_FILE_LONG_TAILS, &why) != RJ_OK)
        rj_log_limited(store->logger, &store->complaints, RJ_LOG_WARN, "will try again: %s",
                       why.text);
    if (rj_store_is_behind(store))
        rj_worker_kick(&store->checkpointer);
}

rj_status rj_checkpoint_reset(rj_store *store, struct rj_checkpoint checkpoint, rj_error *err)
{
    rj_txn txn = rj_txn_write(store->kv);
    rj_state_lock(store); /* A watch or an offset can add a queue. */
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        RJ_QUEUES_EACH (queue, topic) {
            RJ_ASSERT(queue->entries.filed == queue->entries.next);
            struct step step = step_at_rest(queue);
            rj_state_unlock(store);
            put_queue_row(&txn, &step);
            rj_state_lock(store);
        }
    }
    rj_state_unlock(store);
    /* The append lock keeps the set still. */
    const struct rj_pending *pending = &store->pending;
    rj_pending_put_all(&pending->set, pending->saved_log_offset, pending->bytes, &txn);
    return commit(store, &txn, checkpoint, INT64_MAX, err);
}

static rj_status load_queue_row(void *context, rj_str key, rj_str row, rj_error *err)
{
    struct rj_queue *queue;
    RJ_TRY(rj_queue_of_key(context, key, &queue, err));
    if (!queue)
        return RJ_OK;
    if (row.size < QUEUE_ROW_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "a queue's row is cut short");
    struct rj_consume_queue *entries = &queue->entries;
    entries->origin = rj_get_i64(row.data);
    entries->floor = rj_get_i64(row.data + 8);
    entries->filed = entries->journaled = entries->next = rj_get_i64(row.data + 16);
    if (entries->origin < 0 || entries->floor < entries->origin || entries->filed < entries->origin)
        return rj_error_set(err, RJ_ECORRUPT, "a queue's row has impossible offsets");
    return RJ_OK;
}

rj_status rj_checkpoint_load(rj_store *store, rj_txn *txn, const rj_buf *topics_by_id,
                             rj_error *err)
{
    int64_t offsets[2] = {0, 0};
    RJ_TRY(rj_meta_get(txn, RJ_META_CHECKPOINT, offsets, 2, err));
    store->checkpoint = (struct rj_checkpoint){offsets[0], offsets[1]};
    store->checkpoint_offset = offsets[0];
    RJ_TRY(rj_txn_each(txn, RJ_TABLE_QUEUES, load_queue_row, (void *)topics_by_id, err));
    return rj_journal_load(store, txn, topics_by_id, err);
}
