#include "storage/expand.h"

#include "storage/segments.h"

static rj_status expand_log(const struct rj_tool *tool, rj_store *store, struct rj_commitlog *log,
                            int64_t *expanded_count, rj_error *err)
{
    RJ_TRY(rj_commitlog_load(log, store->log.segment_bytes, store->logger, err));
    int64_t cold_count = 0;
    for (int64_t at = log->start; at < log->allocated; at += log->segment_bytes)
        cold_count += rj_commitlog_is_cold(log, at);
    if (cold_count > 0) /* One at a time is there in both forms. */
        RJ_TRY(rj_tool_need_space(log->fs, log->directory, log->saved_bytes + log->segment_bytes,
                                  err));
    for (int64_t at = log->start; at < log->allocated; at += log->segment_bytes) {
        if (!rj_commitlog_is_cold(log, at))
            continue;
        rj_tool_progress(tool, *expanded_count * log->segment_bytes,
                         cold_count * log->segment_bytes);
        RJ_TRY(rj_commitlog_expand(log, at, err));
        ++*expanded_count;
    }
    return RJ_OK;
}

rj_status rj_store_expand(const struct rj_tool *tool, int64_t *expanded_count, rj_error *err)
{
    *expanded_count = 0;
    rj_store *store;
    RJ_TRY(rj_tool_open(tool, RJ_TOOL_CHANGE, &store, err));
    /* The store's own is read-only. Loading this one clears what a crash left, which Apache would
     * refuse too. */
    struct rj_commitlog log;
    rj_commitlog_init(&log, store->fs, store->log_directory);
    rj_status rc = expand_log(tool, store, &log, expanded_count, err);
    if (rc == RJ_ECORRUPT)
        rj_error_prefix(err, "the store needs a repair first");
    rj_commitlog_destroy(&log);
    rj_store_abandon(store);
    return rc;
}
