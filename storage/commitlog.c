#include "storage/commitlog.h"

#include <stdlib.h>

#include "storage/cold.h"

enum {
    OPEN_SEGMENTS_MAX = 32,
    COLD_PART = 1, /* In a file's key. */
    EXTENTS_PER_GATHER = 64,
    REWRITE_STEP_BYTES = 256 << 10,
    ZERO_STEP_BYTES = 1 << 20,
    ZERO_AHEAD_BYTES = 2 << 20,
};

void rj_commitlog_init(struct rj_commitlog *log, rj_fs *fs, const char *directory)
{
    *log = (struct rj_commitlog){.fs = fs, .directory = directory};
    rj_file_cache_init(&log->segments, fs, OPEN_SEGMENTS_MAX);
    pthread_mutex_init(&log->unsynced_lock, NULL);
    pthread_mutex_init(&log->prepare_lock, NULL);
}

void rj_commitlog_seal(struct rj_commitlog *log)
{
    rj_file_cache_release(&log->segments, log->active);
    log->active = NULL;
}

void rj_commitlog_forget_writes(struct rj_commitlog *log)
{
    pthread_mutex_lock(&log->unsynced_lock);
    while (log->unsynced_count > 0)
        rj_file_cache_release(&log->segments, log->unsynced[--log->unsynced_count]);
    pthread_mutex_unlock(&log->unsynced_lock);
    rj_commitlog_seal(log);
}

void rj_commitlog_destroy(struct rj_commitlog *log)
{
    rj_commitlog_forget_writes(log);
    rj_file_cache_destroy(&log->segments);
    pthread_mutex_destroy(&log->unsynced_lock);
    pthread_mutex_destroy(&log->prepare_lock);
}

const char *rj_segment_path(const struct rj_commitlog *log, int64_t log_offset, rj_path *path)
{
    return rj_path_format(path, "%s/" RJ_POSITION_NAME, log->directory,
                          rj_segment_start(log, log_offset));
}

static struct rj_file_key segment_key(const struct rj_commitlog *log, int64_t log_offset)
{
    return (struct rj_file_key){.owner = (uint64_t)rj_segment_start(log, log_offset)};
}

static int64_t start_of(const rj_cached_file *segment)
{
    return (int64_t)segment->key.owner;
}

static rj_status open_segment(struct rj_commitlog *log, int64_t log_offset, bool may_wait,
                              rj_cached_file **out, rj_error *err)
{
    *out = rj_file_cache_find(&log->segments, segment_key(log, log_offset));
    if (*out)
        return RJ_OK;
    if (!may_wait)
        return rj_error_set(err, RJ_EAGAIN, "the segment is not open");
    rj_path path;
    return rj_file_cache_open(&log->segments, segment_key(log, log_offset),
                              rj_segment_path(log, log_offset, &path),
                              log->read_only ? RJ_OPEN_READ : RJ_OPEN_WRITE, out, err);
}

static bool is_cold(const rj_cached_file *segment)
{
    return segment->key.part == COLD_PART;
}

static rj_status open_for_reading(struct rj_commitlog *log, int64_t start, bool may_wait,
                                  rj_cached_file **out, rj_error *err)
{
    struct rj_file_key cold_key = {.owner = (uint64_t)start, .part = COLD_PART};
    if (may_wait && (*out = rj_file_cache_find(&log->segments, cold_key)))
        return RJ_OK;
    rj_status rc = open_segment(log, start, may_wait, out, err);
    if (rc != RJ_ENOTFOUND)
        return rc;
    rj_path path;
    rj_error why;
    rj_path_format(&path, "%s/" RJ_POSITION_NAME RJ_COLD_SUFFIX, log->directory, start);
    rc = rj_file_cache_open(&log->segments, cold_key, path.text, RJ_OPEN_READ, out, &why);
    return rc == RJ_OK || rc == RJ_ENOTFOUND ? rc : rj_error_set(err, rc, "%s", why.text);
}

rj_status rj_commitlog_gather(struct rj_commitlog *log, char *out, const struct rj_extent *extents,
                              size_t count, bool may_wait, rj_error *err)
{
    for (size_t done = 0; done < count;) {
        int64_t start = rj_segment_start(log, extents[done].offset);
        struct rj_extent local[EXTENTS_PER_GATHER];
        size_t taken = 0, bytes = 0;
        for (; done < count && taken < EXTENTS_PER_GATHER; done++, taken++) {
            int64_t at = extents[done].offset - start;
            if (at < 0 || at >= log->segment_bytes)
                break;
            local[taken] = (struct rj_extent){at, extents[done].size};
            bytes += extents[done].size;
        }
        rj_cached_file *segment;
        RJ_TRY(open_for_reading(log, start, may_wait, &segment, err));
        struct rj_segment_span span = {start, log->segment_bytes};
        rj_status rc = is_cold(segment)
                           ? rj_cold_gather(segment->file, span, out, local, taken, err)
                           : rj_file_gather(segment->file, out, local, taken, may_wait, err);
        rj_file_cache_release(&log->segments, segment);
        RJ_TRY(rc);
        out += bytes;
    }
    return RJ_OK;
}

static rj_status create_segment(struct rj_commitlog *log, int64_t start, rj_error *err)
{
    rj_path path;
    rj_cached_file *segment;
    struct rj_file_key key = segment_key(log, start);
    rj_status rc = rj_file_cache_open(&log->segments, key, rj_segment_path(log, start, &path),
                                      RJ_OPEN_CREATE, &segment, err);
    if (rc == RJ_OK) /* Meet a full disk now, not in the middle of an append. */
        rc = rj_file_reserve(segment->file, log->segment_bytes, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(segment->file, err);
    if (rc == RJ_OK)
        rc = rj_fs_sync_directory(log->fs, log->directory, err);
    rj_file_cache_release(&log->segments, segment);
    if (rc != RJ_OK) {
        (void)rj_fs_remove(log->fs, path.text, NULL); /* Loading discards a leftover. */
        rj_file_cache_forget(&log->segments, key.owner);
    }
    return rc;
}

rj_status rj_commitlog_prepare(struct rj_commitlog *log, int64_t log_offset, rj_error *err)
{
    if (log_offset < log->allocated)
        return RJ_OK;
    rj_status rc = RJ_OK;
    pthread_mutex_lock(&log->prepare_lock);
    while (rc == RJ_OK && log_offset >= log->allocated) {
        rc = create_segment(log, log->allocated, err);
        if (rc == RJ_OK)
            log->allocated += log->segment_bytes;
    }
    pthread_mutex_unlock(&log->prepare_lock);
    return rc;
}

/* The range that this claims belongs to records from now on. */
static void claim(struct rj_commitlog *log, int64_t end)
{
    int64_t zeroed = log->zeroed;
    /* A negative value marks zeros being written from there on, which must land first. */
    while (end > llabs(zeroed)) {
        if (zeroed < 0) {
            pthread_mutex_lock(&log->prepare_lock);
            pthread_mutex_unlock(&log->prepare_lock);
            zeroed = log->zeroed;
        } else if (atomic_compare_exchange_weak(&log->zeroed, &zeroed, end)) {
            return;
        }
    }
}

void rj_commitlog_zero_ahead(struct rj_commitlog *log, int64_t written)
{
    char *zeros = NULL;
    rj_cached_file *segment = NULL;
    pthread_mutex_lock(&log->prepare_lock);
    int64_t from = log->zeroed;
    int64_t size = RJ_MIN(ZERO_STEP_BYTES, rj_segment_end(log, from) - from);
    bool wanted = from > 0 && from < log->allocated && from - written < ZERO_AHEAD_BYTES &&
                  (zeros = calloc(1, (size_t)size)) &&
                  open_segment(log, from, true, &segment, NULL) == RJ_OK &&
                  atomic_compare_exchange_strong(&log->zeroed, &from, -from);
    if (wanted) {
        /* A failure costs only speed: the bytes read as zeros either way. */
        (void)rj_file_write(segment->file, zeros, (size_t)size, from - start_of(segment), NULL);
        log->zeroed = from + size;
    }
    pthread_mutex_unlock(&log->prepare_lock);
    rj_file_cache_release(&log->segments, segment);
    free(zeros);
}

static bool is_active(const struct rj_commitlog *log, int64_t log_offset)
{
    return log->active &&
           (uint64_t)(log_offset - start_of(log->active)) < (uint64_t)log->segment_bytes;
}

bool rj_commitlog_needs_sync(struct rj_commitlog *log, int64_t log_offset)
{
    if (is_active(log, log_offset))
        return false;
    pthread_mutex_lock(&log->unsynced_lock);
    bool full = log->unsynced_count == RJ_UNSYNCED_SEGMENTS_MAX;
    pthread_mutex_unlock(&log->unsynced_lock);
    return full;
}

static rj_status activate(struct rj_commitlog *log, int64_t log_offset, rj_error *err)
{
    rj_cached_file *segment;
    RJ_TRY(open_segment(log, log_offset, true, &segment, err));
    rj_file_cache_release(&log->segments, log->active);
    log->active = segment;
    rj_cached_file *second_use = rj_file_cache_find(&log->segments, segment->key);
    pthread_mutex_lock(&log->unsynced_lock);
    RJ_ASSERT(second_use && log->unsynced_count < RJ_UNSYNCED_SEGMENTS_MAX);
    log->unsynced[log->unsynced_count++] = second_use;
    pthread_mutex_unlock(&log->unsynced_lock);
    return RJ_OK;
}

/* The erasure is synced: were a power cut to undo it, records that were reported as failed could
 * come back behind the ones that took their place. */
rj_status rj_commitlog_erase_litter(struct rj_commitlog *log, rj_error *err)
{
    if (log->litter.size == 0)
        return RJ_OK;
    /* A descriptor of its own, so that this sync cannot swallow an error that the next sync of
     * the log has to report. */
    rj_file *file;
    RJ_TRY(rj_file_open(log->fs, log->active->file->path, RJ_OPEN_WRITE, &file, err));
    rj_status rc = rj_file_erase(file, log->litter, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(file, err);
    rj_file_close(file);
    if (rc == RJ_OK)
        log->litter.size = 0;
    return rc;
}

rj_status rj_commitlog_write(struct rj_commitlog *log, int64_t log_offset, rj_str bytes,
                             rj_error *err)
{
    RJ_TRY(rj_commitlog_erase_litter(log, err));
    if (!is_active(log, log_offset))
        RJ_TRY(activate(log, log_offset, err));
    int64_t at = log_offset - start_of(log->active);
    RJ_ASSERT(at + (int64_t)bytes.size <= log->segment_bytes);
    claim(log, log_offset + (int64_t)bytes.size);
    rj_status rc = rj_file_write(log->active->file, bytes.data, bytes.size, at, err);
    if (rc != RJ_OK) {
        log->litter = (struct rj_extent){at, bytes.size};
        (void)rj_commitlog_erase_litter(log, NULL);
    }
    return rc;
}

rj_status rj_commitlog_sync(struct rj_commitlog *log, int64_t written, rj_error *err)
{
    for (;;) {
        pthread_mutex_lock(&log->unsynced_lock);
        rj_cached_file *segment = log->unsynced_count > 0 ? log->unsynced[0] : NULL;
        pthread_mutex_unlock(&log->unsynced_lock);
        if (!segment)
            return RJ_OK;
        RJ_TRY(rj_file_sync(segment->file, err));
        if (written < start_of(segment) + log->segment_bytes)
            return RJ_OK;
        pthread_mutex_lock(&log->unsynced_lock);
        log->unsynced_count--;
        for (size_t i = 0; i < log->unsynced_count; i++)
            log->unsynced[i] = log->unsynced[i + 1];
        pthread_mutex_unlock(&log->unsynced_lock);
        rj_file_cache_release(&log->segments, segment);
    }
}

static rj_status rewrite(rj_file *file, int64_t from, int64_t to, rj_error *err)
{
    char *bytes = malloc((size_t)RJ_MIN(to - from, REWRITE_STEP_BYTES));
    rj_status rc = bytes ? RJ_OK : rj_error_nomem(err);
    for (int64_t at = from; at < to && rc == RJ_OK; at += REWRITE_STEP_BYTES) {
        size_t size = (size_t)RJ_MIN(to - at, REWRITE_STEP_BYTES);
        rc = rj_file_read(file, bytes, size, at, err);
        if (rc == RJ_OK)
            rc = rj_file_write(file, bytes, size, at, err);
    }
    free(bytes);
    return rc;
}

rj_status rj_commitlog_sync_range(struct rj_commitlog *log, int64_t from, int64_t to, rj_error *err)
{
    for (int64_t at = from; at < to; at = rj_segment_end(log, at)) {
        rj_cached_file *segment;
        RJ_TRY(open_for_reading(log, rj_segment_start(log, at), true, &segment, err));
        int64_t start = start_of(segment), end = RJ_MIN(to, rj_segment_end(log, at));
        rj_status rc =
            is_cold(segment) ? RJ_OK : rewrite(segment->file, at - start, end - start, err);
        if (rc == RJ_OK)
            rc = rj_file_sync(segment->file, err);
        rj_file_cache_release(&log->segments, segment);
        RJ_TRY(rc);
    }
    return RJ_OK;
}
