#include "storage/set_aside.h"

#include "storage/engine.h"
#include "storage/replica.h"

/* As far as the store time, which no other log's record shares. */
enum { HEAD_BYTES = 64 };

struct move {
    rj_fs *fs;
    const char *directory;
};

static bool is_aside(const char *name)
{
    return rj_str_starts_with(rj_str_of(name), RJ_STR(RJ_ASIDE_PREFIX));
}

/* Moves a directory's entries to `target`, or deletes them if that is NULL. */
static rj_status empty_directory(rj_fs *fs, const char *directory, const char *target,
                                 rj_error *err)
{
    rj_buf names = {0};
    rj_status rc = rj_fs_list(fs, directory, &names, err);
    if (rc == RJ_ENOTFOUND)
        return RJ_OK;
    if (rc == RJ_OK && target)
        rc = rj_fs_make_directories(fs, target, true, err);
    RJ_NAMES_EACH (name, &names) {
        rj_path from, to;
        if (rc != RJ_OK || is_aside(name) || strcmp(name, "lost+found") == 0)
            continue;
        rj_path_format(&from, "%s/%s", directory, name);
        if (target)
            rc = rj_fs_rename(fs, from.text, rj_path_format(&to, "%s/%s", target, name), err);
        if (rc == RJ_OK) /* Renaming does nothing to a file that a crash has left in both places. */
            rc = rj_fs_remove_tree(fs, from.text, err);
    }
    rj_buf_free(&names);
    if (rc == RJ_OK && target)
        rc = rj_fs_sync_directory(fs, target, err);
    return rc == RJ_OK ? rj_fs_sync_directory(fs, directory, err) : rc;
}

static const char *inside(const struct move *move, const char *name, rj_path *path)
{
    return rj_path_format(path, "%s/%s", move->directory, name);
}

static rj_status move_state(const struct move *move, rj_error *err)
{
    rj_path path, target;
    rj_path_format(&target, "%s/ramjet/" RJ_ASIDE_UNFINISHED "/config", move->directory);
    RJ_TRY(rj_fs_make_directories(move->fs, target.text, true, err));
    RJ_TRY(empty_directory(move->fs, inside(move, "config", &path), target.text, err));
    const char *const apaches[] = {"timerlog", "timerwheel", "checkpoint"};
    for (size_t i = 0; i < RJ_COUNT(apaches); i++)
        RJ_TRY(rj_fs_remove_tree(move->fs, inside(move, apaches[i], &path), err));
    RJ_TRY(rj_fs_sync_directory(move->fs, move->directory, err));
    inside(move, "ramjet/" RJ_ASIDE_UNFINISHED "/state.mdb", &target);
    rj_status rc =
        rj_fs_rename(move->fs, inside(move, "ramjet/state.mdb", &path), target.text, err);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return rc;
    RJ_TRY(rj_fs_sync_directory(move->fs, rj_path_parent(&path, target.text), err));
    RJ_TRY(rj_fs_remove(move->fs, inside(move, RJ_REPAIRED_FILE, &path), err));
    return rj_fs_sync_directory(move->fs, inside(move, "ramjet", &path), err);
}

/* A process that died may have made it and not synced that. */
static rj_status begin_in(rj_fs *fs, const char *directory, rj_path *aside, rj_error *err)
{
    rj_path_format(aside, "%s/" RJ_ASIDE_UNFINISHED, directory);
    RJ_TRY(rj_fs_make_directories(fs, aside->text, true, err));
    return rj_fs_sync_directory(fs, directory, err);
}

static rj_status finish(rj_fs *fs, const char *aside, int64_t now_ms, rj_error *err)
{
    rj_path parent, name;
    rj_path_format(&name, "%s/" RJ_ASIDE_PREFIX "%" PRId64, rj_path_parent(&parent, aside), now_ms);
    RJ_TRY(rj_fs_rename(fs, aside, name.text, err));
    return rj_fs_sync_directory(fs, parent.text, err);
}

/* What a crash leaves does not open, and so is set aside again. The token stays until then, since
 * it is what allows that; without the state it is void. */
rj_status rj_store_set_aside(const char *directory, const rj_store_conf *conf, rj_error *err)
{
    rj_fs real = {&rj_posix_fs_ops};
    struct move move = {.fs = conf->fs ? conf->fs : &real, .directory = directory};
    rj_path path, log_aside, state_aside;
    RJ_TRY(begin_in(move.fs, inside(&move, "ramjet", &path), &state_aside, err));
    const char *log =
        *conf->log_directory ? conf->log_directory : inside(&move, "commitlog", &path);
    RJ_TRY(begin_in(move.fs, log, &log_aside, err));
    RJ_TRY(empty_directory(move.fs, log, log_aside.text, err));
    RJ_TRY(empty_directory(move.fs, inside(&move, "consumequeue", &path), NULL, err));
    RJ_TRY(empty_directory(move.fs, inside(&move, "index", &path), NULL, err));
    RJ_TRY(move_state(&move, err));
    int64_t now_ms = rj_fs_now_ms(move.fs);
    RJ_TRY(finish(move.fs, log_aside.text, now_ms, err));
    return finish(move.fs, state_aside.text, now_ms, err);
}

/* Where the last segment in `directory` that has a record begins, and how; -1 if none has. */
static rj_status find_last_segment(rj_fs *fs, const char *directory, int64_t *start,
                                   char head[HEAD_BYTES], rj_error *err)
{
    rj_buf names = {0};
    *start = -1;
    rj_status rc = rj_fs_list(fs, directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        int64_t position;
        rj_path path;
        rj_file *file = NULL;
        char bytes[HEAD_BYTES] = {0};
        if (rc != RJ_OK || !rj_position_of_name(name, &position) || position < *start)
            continue;
        rc = rj_file_open(fs, rj_path_format(&path, "%s/%s", directory, name), RJ_OPEN_READ, &file,
                          err);
        if (rc == RJ_OK && rj_file_read(file, bytes, sizeof bytes, 0, NULL) == RJ_OK &&
            rj_get_u64(bytes) != 0) {
            *start = position;
            memcpy(head, bytes, sizeof bytes);
        }
        rj_file_close(file);
    }
    rj_buf_free(&names);
    return rc;
}

static rj_status drop_if_copied(rj_store *store, const char *name, rj_error *err)
{
    rj_path log, state;
    int64_t start;
    char theirs[HEAD_BYTES], ours[HEAD_BYTES] = {0};
    rj_path_format(&log, "%s/%s", store->log_directory, name);
    RJ_TRY(find_last_segment(store->fs, log.text, &start, theirs, err));
    if (start >= store->log.start) {
        if (start < store->written)
            RJ_TRY(rj_commitlog_gather(&store->log, ours, &(struct rj_extent){start, sizeof ours},
                                       1, true, err));
        if (memcmp(ours, theirs, sizeof ours) != 0)
            return rj_error_set(
                err, RJ_EBUSY,
                "%s may have messages that the master lacks, and stays until you delete it",
                log.text);
    }
    RJ_TRY(rj_fs_remove_tree(store->fs,
                             rj_path_format(&state, "%s/ramjet/%s", store->directory, name), err));
    return rj_fs_remove_tree(store->fs, log.text, err);
}

rj_status rj_store_drop_aside(rj_store *store, rj_error *err)
{
    rj_buf names = {0};
    rj_status rc = rj_fs_list(store->fs, store->log_directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        rj_error why;
        rj_status dropped = is_aside(name) ? drop_if_copied(store, name, &why) : RJ_OK;
        if (dropped != RJ_OK)
            rc = rj_error_set(err, dropped, "%s", why.text);
    }
    rj_buf_free(&names);
    return rc;
}
