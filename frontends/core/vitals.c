#include "frontends/core/vitals.h"

#include "common/clock.h"
#include "storage/engine.h"
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/space.h"

static int64_t first_store_ms(rj_store *store)
{
    int64_t store_ms;
    return rj_store_oldest_ms(store, &store_ms, NULL) == RJ_OK ? store_ms : -1;
}

static struct rj_space space_at(rj_store *store, const char *path)
{
    struct rj_space space;
    return rj_fs_space(store->fs, path, &space, NULL) == RJ_OK ? space : (struct rj_space){0};
}

/* The preparer's failure matters once the log has reached the last segment that it made. */
static rj_status log_may_grow(rj_store *store, rj_error *err)
{
    rj_state_lock(store);
    bool in_last_segment = store->log.allocated <= rj_segment_end(&store->log, store->written);
    rj_status rc = in_last_segment ? store->prepare_status : RJ_OK;
    if (rc != RJ_OK)
        rj_error_format(err, "the log cannot grow: %s", store->prepare_failure.text);
    rj_state_unlock(store);
    return rc;
}

static int64_t time_since(int64_t began_ms)
{
    return began_ms > 0 ? rj_monotonic_ms() - began_ms : 0;
}

int64_t rj_vitals_stall_ms(const rj_core *core)
{
    int64_t writing_ms = time_since(core->store->write_began_ms),
            syncing_ms = time_since(core->store->sync_began_ms);
    return RJ_MAX(writing_ms, syncing_ms);
}

rj_status rj_vitals_admit(rj_core *core, rj_error *err)
{
    RJ_TRY(rj_store_health(core->store, err));
    RJ_TRY(rj_space_admit(core->store, err));
    return log_may_grow(core->store, err);
}

static void count_waiters(rj_store *store, struct rj_vitals *out)
{
    const struct rj_pending_set *set = &store->pending.set;
    rj_state_lock(store);
    out->halves = rj_pending_set_count_from(set, rj_pending_id_of(RJ_LINE_HALVES, 0));
    out->timers = rj_pending_set_count_from(set, rj_pending_id_of(RJ_LINE_TIMERS, 0));
    out->delays = set->count - out->halves - out->timers;
    rj_state_unlock(store);
}

void rj_vitals_take(rj_core *core, struct rj_vitals *out)
{
    rj_store *store = core->store;
    *out = (struct rj_vitals){.min_log_offset = store->log.start,
                              .max_log_offset = store->written,
                              .oldest_store_ms = first_store_ms(store),
                              .appended_count = store->appended_count,
                              .store_bytes = rj_space_store_bytes(store),
                              .unsynced_bytes = RJ_MAX(store->written - store->synced, 0),
                              .writing_ms = time_since(store->write_began_ms),
                              .lost_count = store->unconsumed_deleted_count,
                              .log_disk = space_at(store, store->log_directory),
                              .queue_disk = space_at(store, store->queue_directory)};
    count_waiters(store, out);
    rj_error why;
    if (rj_vitals_admit(core, &why) != RJ_OK)
        out->refusal = why;
}
