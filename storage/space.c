#include "storage/space.h"

#include "storage/engine.h"

/* As in Apache, so that a slip in a setting cannot empty a store on a roomy disk. */
enum { CROWDED_PERCENT_MIN = 10, FORCING_PERCENT_MIN = 30, FULL_PERCENT_MIN = 35 };
/* Under diskMinFreeBytes, the lower watermarks are so many times that floor. */
enum { CROWDED_FLOORS = 3, FORCING_FLOORS = 2 };

int64_t rj_space_store_bytes(const rj_store *store)
{
    const struct rj_commitlog *log = &store->log;
    return log->allocated - log->start - log->saved_bytes + store->queue_bytes;
}

struct rj_disk_use rj_space_disk_use(const rj_store *store)
{
    const rj_store_conf *conf = store->conf;
    struct rj_disk_use use = {
        .used_bytes = store->disk_used_bytes,
        .total_bytes = RJ_MAX(store->disk_total_bytes, 1),
        .clean_percent = (double)RJ_MAX(conf->crowded_percent, CROWDED_PERCENT_MIN),
        .force_percent = (double)RJ_MAX(conf->forcing_percent, FORCING_PERCENT_MIN),
        .refuse_percent = (double)RJ_MAX(conf->full_percent, FULL_PERCENT_MIN)};
    use.used_percent = 100.0 * (double)use.used_bytes / (double)use.total_bytes;
    double floor_percent = 100.0 * (double)conf->min_free_bytes / (double)use.total_bytes;
    if (floor_percent > 0) {
        use.clean_percent = RJ_MAX(100 - CROWDED_FLOORS * floor_percent, 0);
        use.force_percent = RJ_MAX(100 - FORCING_FLOORS * floor_percent, 0);
        use.refuse_percent = RJ_MAX(100 - floor_percent, 0);
    }
    return use;
}

static bool above(int64_t percent, int64_t setting, int64_t least)
{
    return percent > RJ_MAX(setting, least);
}

/* Adds one disk's pressure, and tells whether it is full. */
static bool judge_disk(rj_store *store, const char *path, struct rj_pressure *pressure,
                       rj_error *why)
{
    const rj_store_conf *conf = store->conf;
    struct rj_space space;
    if (rj_fs_space(store->fs, path, &space, NULL) != RJ_OK) {
        pressure->crowded = true;
        return false;
    }
    int64_t floor_bytes = conf->min_free_bytes;
    int64_t total = RJ_MAX(space.used_bytes + space.available_bytes, 1);
    int64_t spared_bytes = floor_bytes > 0
                               ? floor_bytes
                               : total / 100 * (100 - RJ_MAX(conf->full_percent, FULL_PERCENT_MIN));
    if (path == store->log_directory) {
        store->disk_used_bytes = space.used_bytes;
        store->disk_total_bytes = total;
        store->room_bytes =
            rj_space_store_bytes(store) + RJ_MAX(space.available_bytes - spared_bytes, 0);
        /* A segment is reserved whole, so on a small disk this comes before any watermark. */
        pressure->forcing |= store->prepare_status == RJ_ENOSPC &&
                             space.available_bytes < store->log.segment_bytes &&
                             store->log.allocated <= rj_segment_end(&store->log, store->written);
    }
    if (floor_bytes > 0) {
        pressure->crowded |= space.available_bytes / CROWDED_FLOORS < floor_bytes;
        pressure->forcing |= space.available_bytes / FORCING_FLOORS < floor_bytes;
        rj_error_format(why,
                        "the disk of %s is full: %" PRId64
                        " bytes are free, under diskMinFreeBytes=%" PRId64,
                        path, space.available_bytes, floor_bytes);
        return space.available_bytes < floor_bytes;
    }
    int64_t percent = (int64_t)(((__int128)space.used_bytes * 100 + total - 1) / total);
    pressure->crowded |= above(percent, conf->crowded_percent, CROWDED_PERCENT_MIN);
    pressure->forcing |= above(percent, conf->forcing_percent, FORCING_PERCENT_MIN);
    rj_error_format(
        why, "the disk of %s is full: %" PRId64 "%% is used, over diskSpaceWarningLevelRatio=%d",
        path, percent, (int)conf->full_percent);
    return above(percent, conf->full_percent, FULL_PERCENT_MIN);
}

static void set_refusal(rj_store *store, const rj_error *why)
{
    rj_state_lock(store);
    if (why)
        store->full_cause = *why;
    bool was_full = atomic_exchange(&store->full, why != NULL);
    rj_state_unlock(store);
    if (why && !was_full)
        rj_log(store->logger, RJ_LOG_ERROR, "refusing sends: %s", why->text);
    else if (!why && was_full)
        rj_log(store->logger, RJ_LOG_INFO, "there is room again; taking sends");
}

struct rj_pressure rj_space_measure(rj_store *store)
{
    const rj_store_conf *conf = store->conf;
    struct rj_pressure pressure = {0};
    rj_error log_why, state_why, cap_why;
    bool log_full = judge_disk(store, store->log_directory, &pressure, &log_why);
    bool state_full = judge_disk(store, store->queue_directory, &pressure, &state_why);
    int64_t bytes = rj_space_store_bytes(store), cap = conf->max_bytes;
    bool over_cap = cap > 0 && bytes > cap;
    rj_error_format(&cap_why,
                    "the store is full: it has %" PRId64 " bytes, over storeMaxBytes=%" PRId64
                    ", and cleanFileForciblyEnable is off",
                    bytes, cap);
    pressure.crowded |= pressure.forcing || over_cap || log_full || state_full;
    pressure.forcing = (pressure.forcing || over_cap) && conf->may_force;
    set_refusal(store, log_full                       ? &log_why
                       : state_full                   ? &state_why
                       : over_cap && !conf->may_force ? &cap_why
                                                      : NULL);
    return pressure;
}

rj_status rj_space_admit(rj_store *store, rj_error *err)
{
    if (!store->full)
        return RJ_OK;
    rj_state_lock(store);
    rj_error_format(err, "%s", store->full_cause.text);
    rj_state_unlock(store);
    return RJ_ENOSPC;
}
