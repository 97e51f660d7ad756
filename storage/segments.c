#include "storage/segments.h"

#include <unistd.h>

#include "common/clock.h"
#include "storage/cold.h"
#include "storage/set_aside.h"

static struct rj_segment_span span_of(const struct rj_commitlog *log, int64_t log_offset)
{
    return (struct rj_segment_span){rj_segment_start(log, log_offset), log->segment_bytes};
}

static const char *path_with(const struct rj_commitlog *log, int64_t start, const char *suffix,
                             rj_path *path)
{
    return rj_path_format(path, "%s/" RJ_POSITION_NAME "%s", log->directory, start, suffix);
}

static rj_status discard(const struct rj_commitlog *log, int64_t start, const char *suffix,
                         rj_error *err)
{
    rj_path path;
    return log->read_only ? RJ_OK
                          : rj_fs_remove(log->fs, path_with(log, start, suffix, &path), err);
}

static rj_status look_at(const struct rj_commitlog *log, int64_t start,
                         struct rj_segment_info *info, rj_error *err)
{
    rj_path path;
    struct rj_file_info file;
    rj_status rc = rj_fs_stat(log->fs, path_with(log, start, "", &path), &file, err);
    info->is_cold = rc == RJ_ENOTFOUND;
    if (info->is_cold)
        rc = rj_fs_stat(log->fs, path_with(log, start, RJ_COLD_SUFFIX, &path), &file, err);
    RJ_TRY(rc);
    info->disk_bytes = file.size_bytes;
    info->modified_ms = file.modified_ms;
    return RJ_OK;
}

rj_status rj_commitlog_segment_info(const struct rj_commitlog *log, int64_t log_offset,
                                    struct rj_segment_info *info, rj_error *err)
{
    return look_at(log, rj_segment_start(log, log_offset), info, err);
}

bool rj_commitlog_is_cold(const struct rj_commitlog *log, int64_t log_offset)
{
    struct rj_segment_info info;
    return rj_commitlog_segment_info(log, log_offset, &info, NULL) == RJ_OK && info.is_cold;
}

/* A segment in both forms is listed twice. */
static rj_status list_segments(struct rj_commitlog *log, const rj_logger *logger, rj_buf *starts,
                               rj_error *err)
{
    rj_buf names = {0};
    rj_status rc = rj_fs_list(log->fs, log->directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        char digits[21] = {0};
        int64_t start;
        memcpy(digits, name, strnlen(name, sizeof digits - 1));
        const char *suffix = rj_position_of_name(digits, &start) ? name + sizeof digits - 1 : "?";
        if (!*suffix || strcmp(suffix, RJ_COLD_SUFFIX) == 0)
            rj_buf_add(starts, &start, sizeof start);
        else if (strcmp(suffix, RJ_DRAFT_SUFFIX) == 0)
            rc = rc == RJ_OK ? discard(log, start, RJ_DRAFT_SUFFIX, err) : rc;
        else if (strcmp(name, "lost+found") != 0 &&
                 !rj_str_starts_with(rj_str_of(name), RJ_STR(RJ_ASIDE_PREFIX)))
            rj_log(logger, RJ_LOG_WARN, "ignoring %s/%s, which is not a segment", log->directory,
                   name);
    }
    rj_buf_free(&names);
    rj_buf_sort_i64(starts);
    return rc == RJ_OK && starts->failed ? rj_error_nomem(err) : rc;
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
    struct rj_segment_info info;
    rj_status rc = look_at(log, start, &info, err);
    if (rc != RJ_OK) /* Under a tool's eyes, a broker may have deleted it just now. */
        return rc == RJ_ENOTFOUND && log->read_only ? RJ_OK : rc;
    path_with(log, start, info.is_cold ? RJ_COLD_SUFFIX : "", &path);
    bool unused = false;
    if (is_last && !info.is_cold && info.disk_bytes < log->segment_bytes)
        RJ_TRY(holds_nothing(log->fs, path.text, info.disk_bytes, &unused, err));
    if (unused) {
        rj_log(logger, RJ_LOG_WARN, "discarding %s, a segment that was never finished", path.text);
        return discard(log, start, "", err);
    }
    bool wrong_size = !info.is_cold && info.disk_bytes != log->segment_bytes;
    if ((wrong_size && !log->read_only) || start % log->segment_bytes != 0)
        return rj_error_set(err, RJ_ECORRUPT,
                            "%s has %" PRId64 " bytes, but this log's segments have %" PRId64
                            " (mappedFileSizeCommitLog)",
                            path.text, info.disk_bytes, log->segment_bytes);
    if (log->allocated == log->start)
        log->start = start;
    else if (start != log->allocated && !log->read_only)
        return rj_error_set(err, RJ_ECORRUPT, "the log has a hole: %s is missing",
                            rj_segment_path(log, log->allocated, &path));
    log->allocated = start + log->segment_bytes;
    log->saved_bytes += log->segment_bytes - info.disk_bytes;
    return RJ_OK;
}

rj_status rj_commitlog_load(struct rj_commitlog *log, int64_t segment_bytes,
                            const rj_logger *logger, rj_error *err)
{
    log->segment_bytes = segment_bytes;
    /* A killed process may have left names that are not durable yet, and nothing may rest on those.
     */
    if (!log->read_only)
        RJ_TRY(rj_fs_sync_directory(log->fs, log->directory, err));
    rj_buf list = {0};
    rj_status rc = list_segments(log, logger, &list, err);
    const int64_t *starts = RJ_BUF_ITEMS(&list, int64_t);
    size_t count = RJ_BUF_COUNT(&list, int64_t);
    for (size_t i = 0; i < count && rc == RJ_OK; i++) {
        if (i > 0 && starts[i] == starts[i - 1])
            rc = discard(log, starts[i], RJ_COLD_SUFFIX, err);
        else
            rc = adopt_segment(log, starts[i], i + 1 == count, logger, err);
    }
    rj_buf_free(&list);
    return rc == RJ_OK && !log->read_only ? rj_fs_sync_directory(log->fs, log->directory, err) : rc;
}

static rj_status write_draft(struct rj_commitlog *log, int64_t start,
                             const struct rj_segment_info *info, const char *draft_path,
                             const atomic_bool *wanted, rj_error *err)
{
    rj_path path;
    rj_file *from, *to = NULL;
    RJ_TRY(rj_fs_remove(log->fs, draft_path, err));
    RJ_TRY(rj_file_open(log->fs, path_with(log, start, info->is_cold ? RJ_COLD_SUFFIX : "", &path),
                        RJ_OPEN_READ, &from, err));
    rj_status rc = rj_file_open(log->fs, draft_path, RJ_OPEN_CREATE, &to, err);
    if (rc == RJ_OK)
        rc = (info->is_cold ? rj_cold_expand : rj_cold_compress)(from, to, span_of(log, start),
                                                                 wanted, err);
    if (rc == RJ_OK)
        rc = rj_file_set_modified(to, info->modified_ms, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(to, err);
    rj_file_close(to);
    rj_file_close(from);
    return rc;
}

static rj_status change_form(struct rj_commitlog *log, int64_t start, bool to_cold,
                             const atomic_bool *wanted, rj_error *err)
{
    struct rj_segment_info info;
    RJ_TRY(look_at(log, start, &info, err));
    if (info.is_cold == to_cold)
        return RJ_OK;
    rj_path draft, target;
    struct rj_file_info made;
    rj_status rc =
        write_draft(log, start, &info, path_with(log, start, RJ_DRAFT_SUFFIX, &draft), wanted, err);
    if (rc == RJ_OK)
        rc = rj_fs_stat(log->fs, draft.text, &made, err);
    if (rc == RJ_OK)
        rc = rj_fs_rename(log->fs, draft.text,
                          path_with(log, start, to_cold ? RJ_COLD_SUFFIX : "", &target), err);
    if (rc != RJ_OK) {
        (void)discard(log, start, RJ_DRAFT_SUFFIX, NULL);
        return rc;
    }
    RJ_TRY(rj_fs_sync_directory(log->fs, log->directory, err));
    RJ_TRY(discard(log, start, to_cold ? "" : RJ_COLD_SUFFIX, err));
    rj_file_cache_forget(&log->segments, (uint64_t)start);
    log->saved_bytes += info.disk_bytes - made.size_bytes;
    return rj_fs_sync_directory(log->fs, log->directory, err);
}

rj_status rj_commitlog_compress(struct rj_commitlog *log, int64_t log_offset,
                                const atomic_bool *wanted, rj_error *err)
{
    return change_form(log, rj_segment_start(log, log_offset), true, wanted, err);
}

rj_status rj_commitlog_expand(struct rj_commitlog *log, int64_t log_offset, rj_error *err)
{
    return change_form(log, rj_segment_start(log, log_offset), false, NULL, err);
}

/* Both forms, since a failed change of form can leave both. Safe to repeat. */
static rj_status remove_segment(struct rj_commitlog *log, int64_t start, rj_error *err)
{
    struct rj_segment_info info;
    rj_status rc = look_at(log, start, &info, err);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return rc;
    RJ_TRY(discard(log, start, RJ_COLD_SUFFIX, err));
    RJ_TRY(discard(log, start, "", err));
    rj_file_cache_forget(&log->segments, (uint64_t)start);
    if (rc == RJ_OK && info.is_cold)
        log->saved_bytes -= log->segment_bytes - info.disk_bytes;
    /* Before the next one goes, so that a crash leaves no hole. */
    return rj_fs_sync_directory(log->fs, log->directory, err);
}

rj_status rj_commitlog_finish_drops(struct rj_commitlog *log, rj_error *err)
{
    for (; log->dropped_bytes > 0; log->dropped_bytes -= log->segment_bytes)
        RJ_TRY(remove_segment(log, log->start - log->dropped_bytes, err));
    return RJ_OK;
}

rj_status rj_commitlog_drop_first(struct rj_commitlog *log, int64_t patience_ms, rj_error *err)
{
    int64_t start = log->start, deadline_ms = rj_monotonic_ms() + patience_ms;
    RJ_ASSERT(start + log->segment_bytes < log->allocated);
    while (rj_file_cache_in_use(&log->segments, (uint64_t)start) && rj_monotonic_ms() < deadline_ms)
        usleep(1000);
    log->start = start + log->segment_bytes;
    log->dropped_bytes += log->segment_bytes;
    return rj_commitlog_finish_drops(log, err);
}

rj_status rj_commitlog_move(struct rj_commitlog *log, int64_t start, rj_error *err)
{
    rj_commitlog_forget_writes(log);
    /* What a failed deletion or creation has left would be taken for a part of the new log. */
    RJ_TRY(rj_commitlog_finish_drops(log, err));
    pthread_mutex_lock(&log->prepare_lock);
    rj_status rc = remove_segment(log, log->allocated, err);
    while (log->allocated > log->start && rc == RJ_OK) {
        log->allocated -= log->segment_bytes;
        rc = remove_segment(log, log->allocated, err);
    }
    if (rc == RJ_OK) {
        log->zeroed = start;
        log->allocated = start;
        log->start = start;
    }
    pthread_mutex_unlock(&log->prepare_lock);
    return rc == RJ_OK ? rj_commitlog_prepare(log, start, err) : rc;
}

static rj_status erase_after(struct rj_commitlog *log, int64_t end, rj_error *err)
{
    RJ_TRY(rj_commitlog_expand(log, end, err));
    rj_path path;
    rj_file *file;
    RJ_TRY(rj_file_open(log->fs, rj_segment_path(log, end, &path), RJ_OPEN_WRITE, &file, err));
    struct rj_extent rest = {end - rj_segment_start(log, end),
                             (size_t)(rj_segment_end(log, end) - end)};
    rj_status rc = rj_file_erase(file, rest, err);
    if (rc == RJ_OK) {
        /* A store on a full disk must still open, for reading. */
        (void)rj_file_reserve(file, log->segment_bytes, NULL);
        rc = rj_file_sync(file, err);
    }
    rj_file_close(file);
    return rc;
}

rj_status rj_commitlog_cut(struct rj_commitlog *log, int64_t end, rj_error *err)
{
    rj_commitlog_forget_writes(log);
    rj_status rc = RJ_OK;
    pthread_mutex_lock(&log->prepare_lock);
    /* Newest first, beginning with what a segment that could not be made may have left. */
    int64_t first = rj_segment_end(log, end);
    for (int64_t start = log->allocated > first ? log->allocated : 0; start >= first && rc == RJ_OK;
         start -= log->segment_bytes) {
        log->allocated = start;
        rc = remove_segment(log, start, err);
    }
    if (rc == RJ_OK && end < log->allocated)
        rc = erase_after(log, end, err);
    if (rc == RJ_OK) {
        log->litter.size = 0;
        log->zeroed = end;
    }
    pthread_mutex_unlock(&log->prepare_lock);
    return rc;
}
