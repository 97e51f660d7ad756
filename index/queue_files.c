#include "index/queue_files.h"

enum { OPEN_FILES_MAX = 128, BLANKS_PER_WRITE = 1024 };

void rj_queue_files_init(struct rj_queue_files *files, rj_fs *fs, const char *directory)
{
    *files = (struct rj_queue_files){.fs = fs, .directory = directory};
    rj_file_cache_init(&files->readers, fs, OPEN_FILES_MAX);
}

void rj_queue_files_destroy(struct rj_queue_files *files)
{
    rj_file_cache_destroy(&files->readers);
}

static int64_t first_in_file(const struct rj_queue_files *files, int64_t queue_offset)
{
    return queue_offset - queue_offset % files->entries_per_file;
}

static const char *queue_directory(const struct rj_queue_files *files, struct rj_queue_name name,
                                   rj_path *path)
{
    return rj_path_format(path, "%s/%s/%d", files->directory, name.topic, name.queue_id);
}

const char *rj_queue_files_path(const struct rj_queue_files *files, struct rj_queue_name name,
                                int64_t queue_offset, rj_path *path)
{
    return rj_path_format(path, "%s/%s/%d/" RJ_POSITION_NAME, files->directory, name.topic,
                          name.queue_id, first_in_file(files, queue_offset) * RJ_ENTRY_BYTES);
}

rj_status rj_queue_files_read(struct rj_queue_files *files, struct rj_queue_name name,
                              int64_t first, size_t *count, bool may_wait, char *out, rj_error *err)
{
    int64_t base = first_in_file(files, first);
    struct rj_file_key key = {name.topic_id, name.queue_id, base};
    rj_cached_file *cached = rj_file_cache_find(&files->readers, key);
    if (!cached && !may_wait)
        return rj_error_set(err, RJ_EAGAIN, "the queue's file is not open");
    if (!cached) {
        rj_path path;
        RJ_TRY(rj_file_cache_open(&files->readers, key,
                                  rj_queue_files_path(files, name, first, &path), RJ_OPEN_READ,
                                  &cached, err));
    }
    *count = RJ_MIN(*count, (size_t)(base + files->entries_per_file - first));
    struct rj_extent extent = {(first - base) * RJ_ENTRY_BYTES, *count * RJ_ENTRY_BYTES};
    rj_status rc = rj_file_gather(cached->file, out, &extent, 1, may_wait, err);
    rj_file_cache_release(&files->readers, cached);
    return rc;
}

static rj_status write_blanks(rj_file *file, int64_t count, rj_error *err)
{
    char blanks[BLANKS_PER_WRITE * RJ_ENTRY_BYTES];
    for (int64_t i = 0; i < RJ_MIN(count, BLANKS_PER_WRITE); i++)
        rj_entry_put(blanks + i * RJ_ENTRY_BYTES, RJ_BLANK_ENTRY);
    for (int64_t done = 0; done < count; done += BLANKS_PER_WRITE) {
        size_t size = (size_t)RJ_MIN(count - done, BLANKS_PER_WRITE) * RJ_ENTRY_BYTES;
        RJ_TRY(rj_file_write(file, blanks, size, done * RJ_ENTRY_BYTES, err));
    }
    return RJ_OK;
}

/* Every directory on the way, since an earlier attempt may have made one and then failed. */
static rj_status sync_directories(struct rj_queue_files *files, struct rj_queue_name name,
                                  rj_error *err)
{
    rj_path path;
    RJ_TRY(rj_fs_sync_directory(files->fs, queue_directory(files, name, &path), err));
    rj_path_format(&path, "%s/%s", files->directory, name.topic);
    RJ_TRY(rj_fs_sync_directory(files->fs, path.text, err));
    return rj_fs_sync_directory(files->fs, files->directory, err);
}

static rj_status write_one_file(struct rj_queue_files *files, struct rj_queue_name name,
                                int64_t origin, int64_t first, rj_str entries, bool durable,
                                rj_error *err)
{
    int64_t index = first % files->entries_per_file;
    bool new_file = index == 0 || first == origin;
    rj_path path;
    if (new_file)
        RJ_TRY(rj_fs_make_directories(files->fs, queue_directory(files, name, &path), false, err));
    rj_file *file;
    RJ_TRY(rj_file_open(files->fs, rj_queue_files_path(files, name, first, &path),
                        new_file ? RJ_OPEN_CREATE : RJ_OPEN_WRITE, &file, err));
    rj_status rc = RJ_OK;
    if (new_file)
        rc = rj_file_resize(file, files->entries_per_file * RJ_ENTRY_BYTES, err);
    if (rc == RJ_OK && new_file)
        rc = write_blanks(file, index, err);
    if (rc == RJ_OK)
        rc = rj_file_write(file, entries.data, entries.size, index * RJ_ENTRY_BYTES, err);
    if (rc == RJ_OK && durable)
        rc = rj_file_sync(file, err);
    rj_file_close(file);
    return rc == RJ_OK && durable && new_file ? sync_directories(files, name, err) : rc;
}

rj_status rj_queue_files_write(struct rj_queue_files *files, struct rj_queue_name name,
                               int64_t origin, int64_t first, rj_str entries, bool durable,
                               rj_error *err)
{
    while (entries.size > 0) {
        int64_t room = files->entries_per_file - first % files->entries_per_file;
        rj_str part = {entries.data, RJ_MIN(entries.size, (size_t)room * RJ_ENTRY_BYTES)};
        RJ_TRY(write_one_file(files, name, origin, first, part, durable, err));
        entries = (rj_str){part.data + part.size, entries.size - part.size};
        first += room;
    }
    return RJ_OK;
}

/* Adds the first entry of each file that has some below `end`. */
static rj_status review_file(struct rj_queue_files *files, const char *directory, const char *name,
                             int64_t end, rj_buf *whole, const rj_logger *logger, rj_error *err)
{
    int64_t position, file_bytes = files->entries_per_file * RJ_ENTRY_BYTES;
    rj_path path;
    rj_path_format(&path, "%s/%s", directory, name);
    if (!rj_position_of_name(name, &position) || position % file_bytes != 0) {
        rj_log(logger, RJ_LOG_WARN, "ignoring %s, which is not a queue's file", path.text);
        return RJ_OK;
    }
    int64_t first = position / RJ_ENTRY_BYTES;
    struct rj_file_info info;
    RJ_TRY(rj_fs_stat(files->fs, path.text, &info, err));
    if (first < end && info.size_bytes == file_bytes)
        rj_buf_add(whole, &first, sizeof first);
    if (first < end || info.size_bytes > 0)
        return RJ_OK;
    rj_log(logger, RJ_LOG_WARN, "discarding %s, which is empty", path.text);
    return rj_fs_remove(files->fs, path.text, err);
}

rj_status rj_queue_files_review(struct rj_queue_files *files, struct rj_queue_name name,
                                int64_t first, int64_t *end, const rj_logger *logger, rj_error *err)
{
    rj_path directory;
    rj_buf names = {0}, whole = {0};
    rj_status rc = rj_fs_list(files->fs, queue_directory(files, name, &directory), &names, err);
    rc = rc == RJ_ENOTFOUND ? RJ_OK : rc;
    RJ_NAMES_EACH (file_name, &names) {
        if (rc == RJ_OK)
            rc = review_file(files, directory.text, file_name, *end, &whole, logger, err);
    }
    rj_buf_sort_i64(&whole);
    int64_t reach = first;
    for (size_t i = 0; i < RJ_BUF_COUNT(&whole, int64_t); i++) {
        if (RJ_BUF_ITEMS(&whole, int64_t)[i] == first_in_file(files, reach))
            reach = first_in_file(files, reach) + files->entries_per_file;
    }
    *end = RJ_MIN(*end, reach);
    if (rc == RJ_OK && whole.failed)
        rc = rj_error_nomem(err);
    rj_buf_free(&names);
    rj_buf_free(&whole);
    return rc;
}

static rj_status erase_from(struct rj_queue_files *files, const char *path, int64_t at,
                            rj_error *err)
{
    int64_t file_bytes = files->entries_per_file * RJ_ENTRY_BYTES;
    rj_file *file;
    RJ_TRY(rj_file_open(files->fs, path, RJ_OPEN_WRITE, &file, err));
    rj_status rc = rj_file_resize(file, file_bytes, err);
    if (rc == RJ_OK)
        rc = rj_file_erase(file, (struct rj_extent){at, (size_t)(file_bytes - at)}, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(file, err);
    rj_file_close(file);
    return rc;
}

rj_status rj_queue_files_cut(struct rj_queue_files *files, struct rj_queue_name name, int64_t end,
                             rj_error *err)
{
    rj_path directory, path;
    rj_buf names = {0};
    rj_status rc = rj_fs_list(files->fs, queue_directory(files, name, &directory), &names, err);
    RJ_NAMES_EACH (file_name, &names) {
        int64_t position, end_position = end * RJ_ENTRY_BYTES;
        if (rc != RJ_OK || !rj_position_of_name(file_name, &position))
            continue;
        rj_path_format(&path, "%s/%s", directory.text, file_name);
        if (position >= end_position)
            rc = rj_fs_remove(files->fs, path.text, err);
        else if (end_position - position < files->entries_per_file * RJ_ENTRY_BYTES)
            rc = erase_from(files, path.text, end_position - position, err);
    }
    rj_buf_free(&names);
    rj_file_cache_forget(&files->readers, name.topic_id);
    if (rc == RJ_OK)
        rc = rj_fs_sync_directory(files->fs, directory.text, err);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

rj_status rj_queue_files_remove_one(struct rj_queue_files *files, struct rj_queue_name name,
                                    int64_t queue_offset, rj_error *err)
{
    rj_path path;
    RJ_TRY(rj_fs_remove(files->fs, rj_queue_files_path(files, name, queue_offset, &path), err));
    rj_file_cache_forget(&files->readers, name.topic_id);
    return rj_fs_sync_directory(files->fs, queue_directory(files, name, &path), err);
}

rj_status rj_queue_files_remove_topic(struct rj_queue_files *files, const char *topic,
                                      rj_error *err)
{
    rj_path path;
    RJ_TRY(
        rj_fs_remove_tree(files->fs, rj_path_format(&path, "%s/%s", files->directory, topic), err));
    return rj_fs_sync_directory(files->fs, files->directory, err);
}
