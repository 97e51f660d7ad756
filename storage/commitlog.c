#include "storage/commitlog.h"

#include <stdlib.h>

enum {
    OPEN_SEGMENTS_MAX = 32,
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

static void release_written(struct rj_commitlog *log)
{
    pthread_mutex_lock(&log->unsynced_lock);
    while (log->unsynced_count > 0)
        rj_file_cache_release(&log->segments, log->unsynced[--log->unsynced_count]);
    pthread_mutex_unlock(&log->unsynced_lock);
    rj_file_cache_release(&log->segments, log->active);
    log->active = NULL;
}

void rj_commitlog_destroy(struct rj_commitlog *log)
{
    release_written(log);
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
                              rj_segment_path(log, log_offset, &path), RJ_OPEN_WRITE, out, err);
}

static int compare_offsets(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static rj_status list_segments(struct rj_commitlog *log, const rj_logger *logger, rj_buf *starts,
                               rj_error *err)
{
    rj_buf names = {0};
    rj_status rc = rj_fs_list(log->fs, log->directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        int64_t start;
        if (rj_position_of_name(name, &start))
            rj_buf_add(starts, &start, sizeof start);
        else if (strcmp(name, "lost+found") != 0)
            rj_log(logger, RJ_LOG_WARN, "ignoring %s/%s, which is not a segment", log->directory,
                   name);
    }
    rj_buf_free(&names);
    if (rc == RJ_OK && starts->failed)
        return rj_error_nomem(err);
    if (starts->size > 0)
        qsort(starts->data, RJ_BUF_COUNT(starts, int64_t), sizeof(int64_t), compare_offsets);
    return rc;
}

/* Whether a short last file is one whose creation was interrupted, rather than one cut short. */
static rj_status holds_nothing(rj_fs *fs, const char *path, int64_t size_bytes, bool *nothing,
                               rj_error *err)
{
    int64_t head = 0;
    rj_file *file;
    RJ_TRY(rj_file_open(fs, path, RJ_OPEN_READ, &file, err));
    rj_status rc = rj_file_read(file, (char *)&head, (size_t)RJ_MIN(size_bytes, 8), 0, err);
    rj_file_close(file);
    *nothing = head == 0;
    return rc;
}

static rj_status adopt_segment(struct rj_commitlog *log, int64_t start, bool is_last,
                               const rj_logger *logger, rj_error *err)
{
    rj_path path;
    struct rj_file_info info;
    rj_path_format(&path, "%s/" RJ_POSITION_NAME, log->directory, start);
    RJ_TRY(rj_fs_stat(log->fs, path.text, &info, err));
    bool unused = false;
    if (is_last && info.size_bytes < log->segment_bytes && !info.is_directory)
        RJ_TRY(holds_nothing(log->fs, path.text, info.size_bytes, &unused, err));
    if (unused) {
        rj_log(logger, RJ_LOG_WARN, "removing %s, a segment that was never finished", path.text);
        return rj_fs_remove(log->fs, path.text, err);
    }
    if (info.size_bytes != log->segment_bytes || start % log->segment_bytes != 0)
        return rj_error_set(err, RJ_ECORRUPT,
                            "%s has %" PRId64 " bytes, but this log's segments have %" PRId64
                            " (mappedFileSizeCommitLog)",
                            path.text, info.size_bytes, log->segment_bytes);
    if (log->allocated == log->start)
        log->start = start;
    else if (start != log->allocated)
        return rj_error_set(err, RJ_ECORRUPT, "the log has a hole: %s is missing",
                            rj_segment_path(log, log->allocated, &path));
    log->allocated = start + log->segment_bytes;
    return RJ_OK;
}

rj_status rj_commitlog_load(struct rj_commitlog *log, int64_t segment_bytes, int64_t start_if_empty,
                            const rj_logger *logger, rj_error *err)
{
    log->segment_bytes = segment_bytes;
    log->start = log->allocated = rj_segment_start(log, start_if_empty);
    rj_buf starts = {0};
    rj_status rc = list_segments(log, logger, &starts, err);
    size_t count = RJ_BUF_COUNT(&starts, int64_t);
    for (size_t i = 0; i < count && rc == RJ_OK; i++)
        rc = adopt_segment(log, RJ_BUF_ITEMS(&starts, int64_t)[i], i + 1 == count, logger, err);
    rj_buf_free(&starts);
    /* A killed process may have left a name that is not durable yet. */
    return rc == RJ_OK ? rj_fs_sync_directory(log->fs, log->directory, err) : rc;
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
        RJ_TRY(open_segment(log, start, may_wait, &segment, err));
        rj_status rc = rj_file_gather(segment->file, out, local, taken, may_wait, err);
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
        RJ_TRY(open_segment(log, at, true, &segment, err));
        int64_t start = start_of(segment), end = RJ_MIN(to, rj_segment_end(log, at));
        rj_status rc = rewrite(segment->file, at - start, end - start, err);
        if (rc == RJ_OK)
            rc = rj_file_sync(segment->file, err);
        rj_file_cache_release(&log->segments, segment);
        RJ_TRY(rc);
    }
    return RJ_OK;
}

/* Newest first, and each durably, so that a crash leaves no hole. The newest may be the leftover
 * of a segment that could not be made. */
static rj_status remove_segments_after(struct rj_commitlog *log, int64_t end, rj_error *err)
{
    int64_t first = rj_segment_end(log, end);
    if (log->allocated <= first)
        return RJ_OK;
    for (int64_t start = log->allocated; start >= first; start -= log->segment_bytes) {
        rj_path path;
        RJ_TRY(rj_fs_remove(log->fs, rj_segment_path(log, start, &path), err));
        rj_file_cache_forget(&log->segments, (uint64_t)start);
        log->allocated = start;
        RJ_TRY(rj_fs_sync_directory(log->fs, log->directory, err));
    }
    return RJ_OK;
}

static rj_status erase_after(struct rj_commitlog *log, int64_t end, rj_error *err)
{
    rj_cached_file *segment;
    RJ_TRY(open_segment(log, end, true, &segment, err));
    struct rj_extent rest = {end - start_of(segment), (size_t)(rj_segment_end(log, end) - end)};
    rj_status rc = rj_file_erase(segment->file, rest, err);
    if (rc == RJ_OK) {
        /* A store on a full disk must still open, for reading. */
        (void)rj_file_reserve(segment->file, log->segment_bytes, NULL);
        rc = rj_file_sync(segment->file, err);
    }
    rj_file_cache_release(&log->segments, segment);
    return rc;
}

rj_status rj_commitlog_cut(struct rj_commitlog *log, int64_t end, rj_error *err)
{
    release_written(log);
    pthread_mutex_lock(&log->prepare_lock);
    rj_status rc = remove_segments_after(log, end, err);
    if (rc == RJ_OK && end < log->allocated)
        rc = erase_after(log, end, err);
    if (rc == RJ_OK) {
        log->litter.size = 0;
        log->zeroed = end;
    }
    pthread_mutex_unlock(&log->prepare_lock);
    return rc;
}
