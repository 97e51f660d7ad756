/* The order is what makes the copy consistent:
 *
 *   1. Find the log's end. Every message that has been acknowledged lies below it.
 *   2. Copy LMDB. It knows the topic of each of those records, and its checkpoint may move the end
 *      on, but only over records that were written before it.
 *   3. Open the segments, which keeps their bytes whatever the cleaner does. If it has passed the
 *      copied checkpoint already, begin again.
 *   4. Copy them, at leisure. */
#include "storage/backup.h"

#include "storage/segment_reader.h"
#include "storage/store.h"
#include "storage/walk.h"

enum { ATTEMPTS_MAX = 20, TARGET_MAX_BYTES = 2000 };

struct backup {
    const struct rj_tool *tool;
    rj_store *store;
    rj_path draft;
    struct rj_log_range range;
    rj_buf readers; /* Newest first. */
};

static size_t reader_count(const struct backup *backup)
{
    return RJ_BUF_COUNT(&backup->readers, struct rj_segment_reader);
}

static struct rj_segment_reader *reader_at(const struct backup *backup, size_t position)
{
    return &RJ_BUF_ITEMS(&backup->readers, struct rj_segment_reader)[position];
}

static void close_readers(struct backup *backup)
{
    for (size_t i = 0; i < reader_count(backup); i++)
        rj_segment_reader_close(reader_at(backup, i));
    rj_buf_free(&backup->readers);
}

static const char *draft_path(const struct backup *backup, const char *name, rj_path *path)
{
    return rj_path_format(path, "%s/%s", backup->draft.text, name);
}

static rj_status copy_state(struct backup *backup, struct rj_checkpoint *checkpoint, rj_error *err)
{
    rj_fs *fs = backup->store->fs;
    rj_path path;
    rj_file *file;
    RJ_TRY(rj_fs_remove(fs, draft_path(backup, "ramjet/state.mdb", &path), err));
    RJ_TRY(rj_kv_copy(backup->store->kv, path.text, err));
    RJ_TRY(rj_file_open(fs, path.text, RJ_OPEN_WRITE, &file, err));
    rj_status rc = rj_file_sync(file, err);
    rj_file_close(file);
    RJ_TRY(rc);
    rj_store *copy;
    RJ_TRY(rj_store_inspect(backup->draft.text, NULL, &copy, err));
    *checkpoint = copy->checkpoint;
    rj_store_abandon(copy);
    return RJ_OK;
}

/* From the newest back, so that whatever the cleaner takes meanwhile leaves no hole. The newest may
 * hold nothing yet, but it tells where the log goes on. */
static rj_status open_segments(struct backup *backup, rj_error *err)
{
    rj_store *store = backup->store;
    backup->range.from = INT64_MAX;
    for (int64_t start = rj_segment_start(&store->log, backup->range.to); start >= store->log.start;
         start -= store->log.segment_bytes) {
        struct rj_segment_reader *reader = RJ_BUF_PUSH(&backup->readers, struct rj_segment_reader);
        if (!reader)
            return rj_error_nomem(err);
        RJ_TRY(rj_segment_reader_open(reader, store, start, err));
        if (!reader->file && (rj_tool_has_expired(store, start) || start == backup->range.to))
            backup->readers.size -= sizeof *reader;
        if (start >= store->log.start || reader->file)
            backup->range.from = start;
    }
    return RJ_OK;
}

static rj_status freeze(struct backup *backup, rj_error *err)
{
    RJ_TRY(rj_walk_find_range(backup->store, &backup->range, err));
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        struct rj_checkpoint checkpoint;
        close_readers(backup);
        RJ_TRY(copy_state(backup, &checkpoint, err));
        int64_t log_start = backup->store->log.start;
        backup->range.to = RJ_MAX(backup->range.to, checkpoint.durable);
        RJ_TRY(open_segments(backup, err));
        if (backup->range.from <= RJ_MAX(checkpoint.applied, log_start))
            return RJ_OK;
    }
    return rj_error_set(err, RJ_EAGAIN, "the broker deletes its log faster than it can be opened");
}

/* Always plain, and with zeros from the end on, whatever the broker has written since. */
static rj_status copy_up_to(struct rj_segment_reader *reader, int64_t end, const char *path,
                            rj_error *err)
{
    rj_file *copy;
    RJ_TRY(rj_file_open(reader->file->fs, path, RJ_OPEN_CREATE, &copy, err));
    rj_status rc = rj_file_resize(copy, reader->span.size_bytes, err);
    if (rc == RJ_OK)
        rc = rj_segment_copy_range(reader, (struct rj_log_range){reader->span.start, end}, copy, 0,
                                   err);
    if (rc == RJ_OK)
        rc = rj_file_set_modified(copy, reader->info.modified_ms, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(copy, err);
    rj_file_close(copy);
    return rc;
}

static rj_status copy_segment(struct backup *backup, struct rj_segment_reader *reader,
                              rj_error *err)
{
    bool whole = reader->span.start + reader->span.size_bytes <= backup->range.to;
    rj_path path;
    rj_path_format(&path, "%s/commitlog/" RJ_POSITION_NAME "%s", backup->draft.text,
                   reader->span.start, whole && reader->cold ? RJ_COLD_SUFFIX : "");
    if (reader->file)
        RJ_TRY(whole ? rj_segment_copy_file(reader, path.text, err)
                     : copy_up_to(reader, backup->range.to, path.text, err));
    rj_segment_reader_close(reader); /* If the cleaner has deleted it, this frees its space. */
    if (reader->flawed)
        return rj_error_set(err, RJ_ECORRUPT, "the store needs a repair first: %s",
                            reader->flaw.text);
    return RJ_OK;
}

static rj_status copy_log(struct backup *backup, rj_error *err)
{
    int64_t total = 0, done = 0;
    for (size_t i = 0; i < reader_count(backup); i++) {
        const struct rj_segment_reader *reader = reader_at(backup, i);
        total += RJ_MIN(reader->info.size_bytes, backup->range.to - reader->span.start);
    }
    rj_path parent;
    RJ_TRY(rj_tool_need_space(backup->store->fs, rj_path_parent(&parent, backup->draft.text), total,
                              err));
    for (size_t i = reader_count(backup); i-- > 0; done += reader_at(backup, i)->info.size_bytes) {
        rj_tool_progress(backup->tool, done, total);
        RJ_TRY(copy_segment(backup, reader_at(backup, i), err));
    }
    return RJ_OK;
}

static rj_status fill_draft(struct backup *backup, rj_error *err)
{
    rj_fs *fs = backup->store->fs;
    rj_path state, log;
    RJ_TRY(rj_fs_make_directories(fs, draft_path(backup, "ramjet", &state), true, err));
    RJ_TRY(rj_fs_make_directories(fs, draft_path(backup, "commitlog", &log), true, err));
    RJ_TRY(freeze(backup, err));
    RJ_TRY(copy_log(backup, err));
    RJ_TRY(rj_fs_sync_directory(fs, state.text, err));
    return rj_fs_sync_directory(fs, log.text, err);
}

static rj_status expect_absent(rj_fs *fs, const char *path, const char *remedy, rj_error *err)
{
    struct rj_file_info info;
    rj_status rc = rj_fs_stat(fs, path, &info, err);
    if (rc == RJ_OK)
        return rj_error_set(err, RJ_EINVAL, "%s exists; %s", path, remedy);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

static rj_status back_up(struct backup *backup, rj_str name, rj_error *err)
{
    rj_fs *fs = backup->store->fs;
    rj_path target, parent;
    rj_path_format(&target, "%.*s", (int)name.size, name.data);
    rj_path_format(&backup->draft, "%s.partial", target.text);
    RJ_TRY(expect_absent(fs, target.text, "name a new directory", err));
    RJ_TRY(expect_absent(fs, backup->draft.text, "remove it, unless a backup is under way", err));
    rj_status rc = fill_draft(backup, err);
    if (rc == RJ_OK)
        rc = rj_fs_rename(fs, backup->draft.text, target.text, err);
    if (rc == RJ_OK)
        return rj_fs_sync_directory(fs, rj_path_parent(&parent, target.text), err);
    (void)rj_fs_remove_tree(fs, backup->draft.text, NULL);
    return rc;
}

rj_status rj_store_backup(const struct rj_tool *tool, const char *target,
                          struct rj_log_range *copied, rj_error *err)
{
    rj_str name = rj_str_of(target);
    while (name.size > 1 && name.data[name.size - 1] == '/')
        name.size--;
    if (name.size == 0 || name.size > TARGET_MAX_BYTES)
        return rj_error_set(err, RJ_EINVAL, "a backup's path must have 1 to %d bytes",
                            TARGET_MAX_BYTES);
    struct backup backup = {.tool = tool};
    RJ_TRY(rj_tool_open(tool, RJ_TOOL_LOOK, &backup.store, err));
    rj_status rc = back_up(&backup, name, err);
    *copied = backup.range;
    close_readers(&backup);
    rj_store_abandon(backup.store);
    return rc;
}
