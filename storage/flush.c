#include "storage/flush.h"

#include "common/clock.h"
#include "storage/engine.h"
#include "storage/space.h"
#include "storage/watch.h"

int64_t rj_store_confirmed(const rj_store *store)
{
    return store->confirmed;
}

rj_status rj_store_health(rj_store *store, rj_error *err)
{
    if (!store->failed)
        return RJ_OK;
    return rj_error_set(err, RJ_EIO, "the store takes no more writes until it is restarted: %s",
                        store->failure.text);
}

void rj_store_fail(rj_store *store, const rj_error *cause)
{
    rj_state_lock(store);
    bool first = !store->failed;
    if (first)
        store->failure = *cause;
    store->failed = true;
    rj_watches_fire(&store->ripening);
    rj_state_unlock(store);
    if (first)
        rj_log(store->logger, RJ_LOG_ERROR, "refusing all writes until a restart: %s", cause->text);
}

int64_t rj_store_kept(const rj_store *store)
{
    return store->conf->flush_mode == RJ_FLUSH_SYNC ? store->synced : store->written;
}

void rj_advance_confirmed(rj_store *store)
{
    int64_t kept = rj_store_kept(store), limit = store->confirm_limit;
    store->confirmed = RJ_MIN(kept, limit);
    rj_watches_fire_ripe(store);
}

/* Not a plain mutex: those whom a sync has served must not queue behind the next one. */
bool rj_sync_turn_take(rj_store *store, int64_t wanted)
{
    pthread_mutex_lock(&store->sync_lock);
    while (store->syncing && store->synced < wanted)
        pthread_cond_wait(&store->sync_ended, &store->sync_lock);
    bool taken = store->synced < wanted;
    store->syncing |= taken;
    pthread_mutex_unlock(&store->sync_lock);
    return taken;
}

void rj_sync_turn_end(rj_store *store)
{
    pthread_mutex_lock(&store->sync_lock);
    store->syncing = false;
    pthread_mutex_unlock(&store->sync_lock);
    pthread_cond_broadcast(&store->sync_ended);
}

static void sync_log(rj_store *store)
{
    int64_t written = store->written, began_ns = rj_monotonic_ns();
    rj_error cause;
    store->sync_began_ms = began_ns / 1000000;
    rj_status rc = rj_commitlog_sync(&store->log, written, &cause);
    store->sync_began_ms = 0;
    if (rc != RJ_OK) {
        rj_store_fail(store, &cause);
        return;
    }
    store->sync_count++;
    rj_latencies_add(&store->sync_latency, rj_monotonic_ns() - began_ns, 1);
    rj_state_lock(store);
    store->synced = written;
    rj_advance_confirmed(store);
    rj_state_unlock(store);
}

rj_status rj_flush(rj_store *store, rj_error *err)
{
    if (rj_sync_turn_take(store, store->written)) {
        if (!store->failed)
            sync_log(store);
        rj_sync_turn_end(store);
    }
    return rj_store_health(store, err);
}

void rj_flush_step(void *context)
{
    (void)rj_flush(context, NULL);
}

static rj_status prepare(rj_store *store, int64_t log_offset, rj_error *err)
{
    rj_error cause;
    rj_status rc = rj_commitlog_prepare(&store->log, log_offset, &cause);
    if (rc == RJ_OK && store->prepare_status == RJ_OK)
        return RJ_OK;
    rj_state_lock(store);
    rj_status before = atomic_exchange(&store->prepare_status, rc);
    if (rc != RJ_OK)
        store->prepare_failure = cause;
    rj_state_unlock(store);
    if (rc == RJ_OK) {
        rj_log(store->logger, RJ_LOG_INFO, "the log can grow again");
        return RJ_OK;
    }
    if (before == RJ_OK)
        rj_log(store->logger, RJ_LOG_ERROR, "the log cannot grow: %s", cause.text);
    return rj_error_set(err, rc, "%s", cause.text);
}

rj_status rj_need_segment(rj_store *store, int64_t log_offset, rj_error *err)
{
    if (log_offset < store->log.allocated)
        return RJ_OK;
    rj_state_lock(store);
    rj_status rc = store->preparer.running ? store->prepare_status : RJ_OK;
    if (rc != RJ_OK && err)
        *err = store->prepare_failure;
    rj_state_unlock(store);
    return rc == RJ_OK ? prepare(store, log_offset, err) : rc;
}

void rj_prepare_step(void *context)
{
    rj_store *store = context;
    int64_t written = store->written;
    /* Once a segment is half full, or as soon as an append has found the next one missing. */
    int64_t ahead = store->log.segment_bytes / (store->prepare_status == RJ_OK ? 2 : 1);
    (void)prepare(store, written + ahead, NULL);
    if (store->conf->flush_mode == RJ_FLUSH_SYNC)
        rj_commitlog_zero_ahead(&store->log, written);
    /* Here rather than in the cleaner, whose rounds are long and far apart. */
    if (rj_space_measure(store).forcing && written - store->log.start >= store->log.segment_bytes)
        rj_worker_kick(&store->cleaner);
}
