#include "storage/apache_trail.h"

#include "storage/flush.h"
#include "storage/meta.h"
#include "storage/offsets.h"
#include "storage/pending_state.h"

#define META_TRAIL "apache_trail"

enum { TRAIL_WORDS = sizeof(struct rj_apache_trail) / sizeof(int64_t) };
enum { ABSENT = -1, DROPS_PER_LINE_MAX = 1 << 18 };

rj_status rj_apache_trail_get(rj_store *store, struct rj_apache_trail *trail, rj_error *err)
{
    int64_t words[TRAIL_WORDS] = {ABSENT};
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_meta_get(&txn, META_TRAIL, words, TRAIL_WORDS, err);
    rj_txn_abort(&txn);
    memcpy(trail, words, sizeof words);
    if (rc == RJ_OK && trail->log_offset == ABSENT)
        return rj_error_set(err, RJ_ENOTFOUND, "the store follows no Apache master");
    return rc;
}

bool rj_apache_trail_exists(rj_store *store)
{
    struct rj_apache_trail trail;
    return rj_apache_trail_get(store, &trail, NULL) != RJ_ENOTFOUND;
}

void rj_apache_trail_forget(rj_txn *txn)
{
    rj_txn_delete(txn, RJ_TABLE_META, RJ_STR(META_TRAIL));
}

static rj_status save(rj_store *store, const struct rj_apache_trail *trail, rj_error *err)
{
    int64_t words[TRAIL_WORDS];
    memcpy(words, trail, sizeof words);
    rj_txn txn = rj_txn_write(store->kv);
    rj_meta_put(&txn, META_TRAIL, words, TRAIL_WORDS);
    return rj_txn_commit(&txn, err);
}

rj_status rj_apache_trail_begin(rj_store *store, rj_error *err)
{
    struct rj_apache_trail trail;
    rj_status rc = rj_apache_trail_get(store, &trail, err);
    if (rc != RJ_ENOTFOUND)
        return rc;
    return save(store, &(struct rj_apache_trail){.log_offset = store->written}, err);
}

/* Apache's offsets are known to go wild. One past the end would pass over messages to come. */
static struct rj_apache_progress believable(rj_store *store, struct rj_apache_progress progress)
{
    rj_state_lock(store);
    for (int line = 0; line < RJ_LINE_COUNT; line++) {
        if (progress.passed[line] < 0 || progress.passed[line] > rj_line_range(store, line).max)
            progress.passed[line] = 0;
    }
    if (progress.passed_ops > rj_apache_range(store, RJ_STR(RJ_TOPIC_OPS), 0).max)
        progress.passed_ops = 0;
    rj_state_unlock(store);
    return progress;
}

static bool has_waiters(rj_store *store, int line)
{
    return rj_line_of(rj_pending_next(store, rj_pending_id_of(line, 0))) == line;
}

struct sweep {
    rj_store *store;
    const struct rj_apache_progress *progress;
    int64_t master_min_log_offset;
    rj_buf bytes;
};

static rj_status is_settled(struct sweep *sweep, struct rj_waiter waiter, bool *settled,
                            rj_error *err)
{
    int line = rj_line_of(waiter.id);
    bool is_gone = waiter.entry.log_offset < sweep->master_min_log_offset;
    *settled = is_gone || rj_place_of(waiter.id) < sweep->progress->passed[line];
    if (is_gone || !*settled || line != RJ_LINE_TIMERS)
        return RJ_OK;
    struct rj_record timer;
    RJ_TRY(rj_pending_read(sweep->store, waiter.id, true, &sweep->bytes, &timer, err));
    *settled = rj_timer_slot_of(&timer) < sweep->progress->timer_slot_ms;
    return RJ_OK;
}

static void drop(rj_store *store, struct rj_waiter waiter)
{
    rj_state_lock(store);
    rj_pending_apply(
        store, &(struct rj_digest){.entry.log_offset =
                                       RJ_MAX(store->written, store->pending.saved_log_offset),
                                   .settles = true,
                                   .settled_id = waiter.id,
                                   .settled_bytes = waiter.entry.size_bytes});
    rj_state_unlock(store);
}

/* Only the front keeps segments from being deleted. The rest is left to the adoption. */
static rj_status sweep_front(struct sweep *sweep, int line, rj_error *err)
{
    rj_pending_id from = rj_pending_id_of(line, 0);
    for (size_t count = 1, total = 0; count > 0 && total < DROPS_PER_LINE_MAX; total += count) {
        struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
        RJ_TRY(rj_pending_list(sweep->store, &from, waiters, &count, err));
        for (size_t i = 0; i < count; i++) {
            bool settled;
            RJ_TRY(is_settled(sweep, waiters[i], &settled, err));
            if (!settled)
                return RJ_OK;
            drop(sweep->store, waiters[i]);
        }
    }
    return RJ_OK;
}

static rj_status commit_checked(rj_store *store, rj_str name, int64_t queue_offset, rj_error *err)
{
    struct rj_change change = rj_change_of_offset(name, RJ_CHECKING_GROUP, 0, queue_offset);
    return queue_offset > 0 ? rj_offsets_follow(store, &change, err) : RJ_OK;
}

rj_status rj_apache_trail_advance(rj_store *store, const struct rj_apache_progress *progress,
                                  int64_t master_min_log_offset, rj_error *err)
{
    struct rj_apache_trail trail;
    RJ_TRY(rj_apache_trail_get(store, &trail, err));
    struct rj_apache_progress now = believable(store, *progress);
    if (!has_waiters(store, RJ_LINE_TIMERS)) /* The slot moves each second. */
        now.timer_slot_ms = trail.progress.timer_slot_ms;
    if (memcmp(&now, &trail.progress, sizeof now) != 0) {
        trail.progress = now;
        RJ_TRY(rj_flush(store, err)); /* The deliveries first. */
        RJ_TRY(save(store, &trail, err));
    }
    RJ_TRY(commit_checked(store, RJ_STR(RJ_TOPIC_HALVES), now.passed[RJ_LINE_HALVES], err));
    RJ_TRY(commit_checked(store, RJ_STR(RJ_TOPIC_OPS), now.passed_ops, err));
    struct sweep sweep = {store, &now, master_min_log_offset, {0}};
    rj_status rc = RJ_OK;
    for (int line = 0; line < RJ_LINE_COUNT && rc == RJ_OK; line++)
        rc = sweep_front(&sweep, line, err);
    rj_buf_free(&sweep.bytes);
    return rc;
}
