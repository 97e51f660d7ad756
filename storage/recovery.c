#include "storage/recovery.h"

#include "storage/apache_adopt.h"
#include "storage/apply.h"
#include "storage/checkpoint.h"
#include "storage/floors.h"
#include "storage/flush.h"
#include "storage/keys.h"
#include "storage/meta.h"
#include "storage/offsets.h"
#include "storage/pending_state.h"
#include "storage/scan.h"
#include "storage/segments.h"

enum { REPLAY_ENTRIES_PER_CHECKPOINT = 1 << 20, PROGRESS_INTERVAL_MS = 2000 };
#define NO_LIMIT INT64_MAX

struct emptied_queue {
    struct rj_queue *queue;
    int64_t next; /* As it was. */
};

struct queue_cut {
    struct rj_queue *queue;
    int64_t end; /* As rj_queue_files_cut takes it. */
};

struct recovery {
    rj_store *store;
    int64_t limit; /* The log is cut here, at the latest. */
    int64_t replay_from;
    bool keeps_end; /* So the topics and offsets that a replica has ahead of its log stay. */
    rj_buf cuts;
    rj_buf emptied;
    rj_buf hashes;
};

/* A missing or short file gives an entry that is not set. */
static rj_status probe(struct rj_queue *queue, rj_store *store, int64_t queue_offset,
                       struct rj_entry *entry, rj_error *err)
{
    char bytes[RJ_ENTRY_BYTES];
    size_t count = 1;
    rj_status rc = rj_queue_files_read(&store->queue_files, rj_queue_name_of(queue), queue_offset,
                                       &count, true, bytes, err);
    *entry = rc == RJ_OK ? rj_entry_get(bytes) : (struct rj_entry){0};
    return rc == RJ_ENOTFOUND || rc == RJ_ECORRUPT ? RJ_OK : rc;
}

static bool is_good(const struct recovery *recovery, struct rj_entry entry)
{
    return rj_entry_is_set(entry) && entry.log_offset < recovery->limit;
}

/* Finds where a queue's good entries end, and the last of them. */
static rj_status find_good_end(const struct recovery *recovery, struct rj_queue *queue,
                               int64_t *end, struct rj_entry *last, rj_error *err)
{
    rj_store *store = recovery->store;
    int64_t reach = queue->entries.filed, low = RJ_MIN(queue->entries.floor, reach - 1);
    RJ_TRY(rj_queue_files_review(&store->queue_files, rj_queue_name_of(queue), low, &reach,
                                 store->logger, err));
    int64_t high = reach - 1;
    struct rj_entry entry;
    *end = low;
    *last = (struct rj_entry){0};
    if (low < reach)
        RJ_TRY(probe(queue, store, low, last, err));
    if (!is_good(recovery, *last))
        return RJ_OK;
    /* From here on `low` is good. The last entry is tried first, since it nearly always is. */
    for (int64_t middle = high; low < high; middle = high - (high - low) / 2) {
        RJ_TRY(probe(queue, store, middle, &entry, err));
        if (is_good(recovery, entry)) {
            low = middle;
            *last = entry;
        } else {
            high = middle - 1;
        }
    }
    *end = low + 1;
    return RJ_OK;
}

static void drop_tail(struct recovery *recovery, struct rj_queue *queue, int64_t filed)
{
    rj_store *store = recovery->store;
    rj_state_lock(store);
    struct rj_consume_queue *entries = &queue->entries;
    /* No replay brings back the entries of segments that are gone. */
    int64_t first_live = rj_consume_queue_end_below(entries, store->log.start);
    if (first_live > entries->filed)
        entries->floor = RJ_MAX(entries->floor, first_live);
    if (entries->next > entries->filed)
        recovery->replay_from =
            RJ_MIN(recovery->replay_from, rj_get_i64(rj_consume_queue_at(entries, entries->filed)));
    store->tail_count -= entries->next - entries->filed;
    if (filed < entries->floor && recovery->limit == NO_LIMIT)
        rj_consume_queue_restart(entries, entries->floor); /* A floor outlives its entries. */
    else
        rj_consume_queue_rewind(entries, filed);
    rj_list_remove(&queue->unfiled_link);
    queue->row_stale = false;
    rj_state_unlock(store);
}

static rj_status rewind_if_needed(struct recovery *recovery, struct rj_queue *queue, rj_error *err)
{
    rj_store *store = recovery->store;
    struct rj_consume_queue *entries = &queue->entries;
    if (entries->filed == entries->origin)
        return RJ_OK;
    int64_t end;
    struct rj_entry last;
    RJ_TRY(find_good_end(recovery, queue, &end, &last, err));
    if (end == entries->filed)
        return RJ_OK;

    bool emptied = !is_good(recovery, last);
    bool only_cut = emptied && rj_entry_is_set(last);
    /* If its good entries have all left the log, some of the lost ones may have too. */
    if (!emptied && recovery->limit == NO_LIMIT && last.log_offset < store->log.start) {
        entries->floor = RJ_MAX(entries->floor, end);
        emptied = true;
    }
    if (!only_cut)
        recovery->replay_from = RJ_MIN(recovery->replay_from, emptied ? 0 : last.log_offset);
    if (emptied && !only_cut)
        rj_buf_add(&recovery->emptied, &(struct emptied_queue){queue, entries->next},
                   sizeof(struct emptied_queue));
    rj_buf_add(&recovery->cuts, &(struct queue_cut){queue, emptied ? -1 : end},
               sizeof(struct queue_cut));
    drop_tail(recovery, queue, end);
    rj_state_lock(store);
    if (emptied)
        rj_consume_queue_restart(entries, entries->floor);
    rj_state_unlock(store);
    return recovery->emptied.failed || recovery->cuts.failed ? rj_error_nomem(err) : RJ_OK;
}

/* A truncation can go below a queue's floor, where only the records still know their numbers. */
static rj_status lower_floors(struct recovery *recovery, rj_error *err)
{
    rj_store *store = recovery->store;
    struct rj_scan scan = {.store = store, .log_offset = recovery->limit};
    struct rj_record record;
    rj_status rc;
    while ((rc = rj_scan_next(&scan, store->written, &record, err)) == RJ_OK) {
        rj_state_lock(store);
        struct rj_topic *topic = rj_apply_topic_of(store, &record);
        struct rj_queue *queue = topic ? rj_queue_find(topic, record.queue_id) : NULL;
        if (queue && record.queue_offset < queue->entries.floor) {
            store->tail_count -= queue->entries.next - queue->entries.filed;
            rj_consume_queue_restart(&queue->entries, record.queue_offset);
            rj_buf_add(&recovery->cuts, &(struct queue_cut){queue, -1}, sizeof(struct queue_cut));
        }
        rj_state_unlock(store);
    }
    rj_scan_free(&scan);
    return recovery->cuts.failed ? rj_error_nomem(err) : rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

/* Holders of the catalog lock may walk the topics, but a watch or an offset can add a queue. */
static struct rj_queue *queue_from(rj_store *store, struct rj_topic *topic, int32_t queue_id)
{
    rj_state_lock(store);
    struct rj_queue *queue = rj_queue_from(topic, queue_id);
    rj_state_unlock(store);
    return queue;
}

static rj_status rewind_queues(struct recovery *recovery, rj_error *err)
{
    rj_store *store = recovery->store;
    struct rj_queue *queue;
    if (recovery->limit != NO_LIMIT) {
        RJ_TRY(rj_pending_undo(store, recovery->limit, err));
        RJ_TRY(lower_floors(recovery, err));
    }
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        for (int32_t id = 0; (queue = queue_from(store, topic, id)); id = queue->id + 1)
            RJ_TRY(rewind_if_needed(recovery, queue, err));
    }
    const struct queue_cut *cuts = RJ_BUF_ITEMS(&recovery->cuts, struct queue_cut);
    size_t cut_count = RJ_BUF_COUNT(&recovery->cuts, struct queue_cut);
    if (cut_count == 0 && recovery->limit == NO_LIMIT)
        return RJ_OK;
    if (recovery->limit == NO_LIMIT)
        rj_log(store->logger, RJ_LOG_WARN,
               "the files of %zu queues lack entries; rebuilding them from the log", cut_count);

    /* The journal cannot lose one queue's entries alone, so every tail is replayed. */
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        for (int32_t id = 0; (queue = queue_from(store, topic, id)); id = queue->id + 1)
            drop_tail(recovery, queue, queue->entries.filed);
    }
    recovery->replay_from =
        RJ_MAX(RJ_MIN(recovery->replay_from, recovery->limit), store->log.start);
    struct rj_checkpoint checkpoint = {recovery->replay_from,
                                       RJ_MIN(store->checkpoint.durable, recovery->limit)};
    /* LMDB first, since a cut that is interrupted can leave holes anywhere in what it erases. The
     * log last, so that an entry which outlives a crash here still has its record. */
    RJ_TRY(rj_checkpoint_reset(store, checkpoint, err));
    for (size_t i = 0; i < cut_count; i++)
        RJ_TRY(rj_queue_files_cut(&store->queue_files, rj_queue_name_of(cuts[i].queue), cuts[i].end,
                                  err));
    return RJ_OK;
}

static void set_positions(rj_store *store, int64_t log_offset)
{
    rj_state_lock(store);
    store->written = store->synced = log_offset;
    rj_advance_confirmed(store);
    rj_state_unlock(store);
}

static void set_confirm_limit(rj_store *store, int64_t log_offset)
{
    rj_state_lock(store);
    store->confirm_limit = log_offset;
    rj_advance_confirmed(store);
    rj_state_unlock(store);
}

/* A killed process leaves bytes that are not synced; nothing may rest on them until they are. */
static rj_status secure(rj_store *store, int64_t log_offset, rj_error *err)
{
    int64_t from = RJ_MAX(store->checkpoint.durable, store->log.start);
    RJ_TRY(rj_commitlog_sync_range(&store->log, from, log_offset, err));
    set_positions(store, log_offset);
    return RJ_OK;
}

static rj_status apply_record(rj_store *store, const struct rj_record *record, rj_buf *hashes,
                              rj_error *err)
{
    rj_buf_clear(hashes);
    struct rj_digest digest;
    rj_state_lock(store);
    rj_status rc = rj_apply_admit(store, record, &digest, hashes, err);
    if (rc == RJ_OK)
        rj_apply(store, &digest, hashes, record->store_ms);
    rj_state_unlock(store);
    if (rc == RJ_ECORRUPT)
        rj_scan_locate(&store->log, record->log_offset, err);
    return rc;
}

/* Decides what it means that no record could be read at the scan's offset. */
static rj_status judge_end(const struct rj_scan *scan, rj_status rc, rj_error *why, rj_error *err)
{
    rj_store *store = scan->store;
    if (rc != RJ_ENOTFOUND && rc != RJ_ECORRUPT)
        return rj_error_set(err, rc, "%s", why->text);
    rj_scan_locate(&store->log, scan->log_offset, why);
    if (scan->log_offset < store->checkpoint.durable)
        return rj_error_set(err, RJ_ECORRUPT, "the log is damaged: %s", why->text);
    if (rc == RJ_ECORRUPT) {
        store->was_torn = true;
        rj_log(store->logger, RJ_LOG_WARN, "dropping a torn write at the end of the log: %s",
               why->text);
    }
    return RJ_OK;
}

/* Bounds the memory of a long replay, and spares doing it twice. */
static rj_status save_progress(rj_store *store, int64_t log_offset, rj_error *err)
{
    RJ_TRY(secure(store, log_offset, err));
    if (log_offset < store->checkpoint.applied) /* Only the key index is behind. */
        return rj_keys_checkpoint(store, log_offset, false, err);
    return rj_checkpoint_locked(store, RJ_FILE_LONG_TAILS, err);
}

static rj_status replay(struct recovery *recovery, struct rj_scan *scan, rj_error *err)
{
    rj_store *store = recovery->store;
    int64_t report_ms = rj_store_now_ms(store) + PROGRESS_INTERVAL_MS;
    for (int64_t count = 1;; count++) {
        struct rj_record record;
        rj_error why;
        rj_status rc = rj_scan_next(scan, recovery->limit, &record, &why);
        if (rc != RJ_OK)
            return judge_end(scan, rc, &why, err);
        RJ_TRY(apply_record(store, &record, &recovery->hashes, err));
        if (count % REPLAY_ENTRIES_PER_CHECKPOINT == 0 ||
            store->new_key_count >= 2 * REPLAY_ENTRIES_PER_CHECKPOINT)
            RJ_TRY(save_progress(store, scan->log_offset, err));
        if (count % 1024 == 0 && rj_store_now_ms(store) >= report_ms) {
            int64_t total = RJ_MIN(store->log.allocated, recovery->limit) - recovery->replay_from;
            rj_log(store->logger, RJ_LOG_INFO,
                   "replaying the log: %" PRId64 " of at most %" PRId64 " MiB",
                   (scan->log_offset - recovery->replay_from) >> 20, total >> 20);
            report_ms += PROGRESS_INTERVAL_MS;
        }
    }
}

/* A queue whose records have all left the log goes on numbering where it was. */
static void restore_numbering(struct recovery *recovery)
{
    rj_store *store = recovery->store;
    const struct emptied_queue *emptied = RJ_BUF_ITEMS(&recovery->emptied, struct emptied_queue);
    rj_state_lock(store);
    for (size_t i = 0; i < RJ_BUF_COUNT(&recovery->emptied, struct emptied_queue); i++) {
        struct rj_queue *queue = emptied[i].queue;
        if (queue->entries.next == queue->entries.origin && queue->entries.next < emptied[i].next) {
            rj_consume_queue_restart(&queue->entries, emptied[i].next);
            queue->row_stale = true;
            rj_queue_mark_unfiled(store, queue);
        }
    }
    rj_state_unlock(store);
}

static rj_status recover(struct recovery *recovery, rj_error *err)
{
    rj_store *store = recovery->store;
    /* Records that had no topic when they came gave no keys either. */
    int64_t unindexed = RJ_MIN(recovery->replay_from, recovery->limit);
    recovery->replay_from =
        RJ_MAX(RJ_MIN(recovery->replay_from, store->checkpoint.applied), store->log.start);
    RJ_TRY(rewind_queues(recovery, err));
    /* The keys in memory are dropped, since the replay brings them again. */
    RJ_TRY(rj_keys_rewind(store, RJ_MIN(store->indexed_log_offset, unindexed), err));
    if (store->conf->index_enabled)
        recovery->replay_from =
            RJ_MAX(RJ_MIN(recovery->replay_from, store->indexed_log_offset), store->log.start);
    struct rj_scan scan = {.store = store, .log_offset = recovery->replay_from};
    rj_status rc = replay(recovery, &scan, err);
    rj_scan_free(&scan);
    RJ_TRY(rc);
    restore_numbering(recovery);

    int64_t end = scan.log_offset;
    rj_sync_turn_take(store, INT64_MAX);
    rc = secure(store, end, err);
    if (rc == RJ_OK)
        rc = rj_commitlog_cut(&store->log, end, err);
    rj_sync_turn_end(store);
    RJ_TRY(rc);
    /* All that pointed past the end is pulled back before a new record can take that place. */
    RJ_TRY(rj_stamps_set_from(store, end, true, err));
    RJ_TRY(rj_keys_rewind(store, end, err));
    store->cold_log_offset = 0;
    if (!recovery->keeps_end) {
        RJ_TRY(rj_catalog_clamp(store, end, err));
        RJ_TRY(rj_offsets_clamp(store, err));
    }
    store->checkpoint_kick_offset = end + RJ_CHECKPOINT_LOG_BYTES;
    /* No later replay could find the numbering that was restored. */
    return recovery->emptied.size > 0 ? rj_checkpoint_locked(store, RJ_FILE_LONG_TAILS, err)
                                      : RJ_OK;
}

/* The replay begins at `from`, at the latest. */
static rj_status recover_to(rj_store *store, int64_t from, int64_t limit, rj_error *err)
{
    struct recovery recovery = {
        .store = store, .limit = limit, .replay_from = from, .keeps_end = limit == store->written};
    rj_status rc = recover(&recovery, err);
    rj_buf_free(&recovery.emptied);
    rj_buf_free(&recovery.hashes);
    rj_buf_free(&recovery.cuts);
    return rc;
}

/* The cleaner does not wait for floors to be saved, and operators delete segments by hand. */
static rj_status raise_floors(rj_store *store, rj_error *err)
{
    int64_t unconsumed = 0;
    RJ_HASH_EACH (struct rj_topic, topic, store->topics)
        RJ_TRY(rj_floors_raise_to_log(store, topic, store->log.start, &unconsumed, err));
    return RJ_OK;
}

rj_status rj_recover(rj_store *store, rj_error *err)
{
    rj_path path;
    if (store->checkpoint.durable > store->log.allocated)
        return rj_error_set(
            err, RJ_ECORRUPT,
            "%s is missing, though the log had reached %" PRId64
            "; check storePathCommitLog, or to do without the log, remove ramjet/ too",
            rj_segment_path(&store->log, store->log.allocated, &path), store->checkpoint.durable);
    int64_t confirm_limit = store->conf->awaits_replicas
                                ? RJ_MAX(store->checkpoint.applied, store->log.start)
                                : NO_LIMIT;
    set_confirm_limit(store, confirm_limit);
    RJ_TRY(recover_to(store, NO_LIMIT, NO_LIMIT, err));
    set_confirm_limit(store, NO_LIMIT); /* These two read all of the log, and file nothing. */
    if (store->log.start > 0)
        RJ_TRY(raise_floors(store, err));
    RJ_TRY(rj_apache_adopt(store, err));
    set_confirm_limit(store, confirm_limit);
    return rj_pending_clamp(store, err);
}

static rj_status check_cut(rj_store *store, int64_t log_offset, rj_error *err)
{
    if (log_offset < store->log.start || log_offset > store->written)
        return rj_error_set(err, RJ_EINVAL, "%" PRId64 " is outside the log", log_offset);
    struct rj_scan scan = {.store = store, .log_offset = log_offset};
    struct rj_record record;
    rj_status rc = rj_scan_next(&scan, store->written, &record, err);
    bool boundary = rc == RJ_OK || scan.log_offset > log_offset || log_offset == store->written;
    rj_scan_free(&scan);
    if (!boundary && (rc == RJ_EIO || rc == RJ_ENOMEM))
        return rc;
    return boundary ? RJ_OK
                    : rj_error_set(err, RJ_EINVAL, "no record begins at %" PRId64, log_offset);
}

/* Under all locks. */
static rj_status recover_in_use(rj_store *store, int64_t from, int64_t limit, rj_error *err)
{
    if (store->confirm_limit != NO_LIMIT && store->confirm_limit > limit)
        set_confirm_limit(store, limit);
    rj_error why;
    /* Filing first spares the replay of old tails. */
    rj_status rc = rj_checkpoint_locked(store, RJ_FILE_ALL_TAILS, &why);
    if (rc == RJ_OK)
        rc = recover_to(store, from, limit, &why);
    if (rc == RJ_OK)
        rc = rj_pending_clamp(store, &why);
    if (rc == RJ_OK)
        return RJ_OK;
    rj_store_fail(store, &why);
    return rj_error_set(err, rc, "%s", why.text);
}

rj_status rj_store_truncate(rj_store *store, int64_t log_offset, rj_error *err)
{
    rj_store_lock_all(store);
    rj_status rc = check_cut(store, log_offset, err);
    if (rc == RJ_OK && log_offset < store->written &&
        (rc = recover_in_use(store, NO_LIMIT, log_offset, err)) != RJ_OK)
        rj_error_prefix(err, "truncate the log");
    rj_store_unlock_all(store);
    return rc;
}

rj_status rj_store_replay(rj_store *store, int64_t log_offset, rj_error *err)
{
    rj_store_lock_all(store);
    rj_status rc = recover_in_use(store, log_offset, store->written, err);
    rj_store_unlock_all(store);
    return rc;
}
