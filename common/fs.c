#include "common/fs.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const char *rj_path_format(rj_path *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int size = vsnprintf(path->text, sizeof path->text, format, args);
    va_end(args);
    RJ_ASSERT(size >= 0 && (size_t)size < sizeof path->text);
    return path->text;
}

bool rj_position_of_name(const char *name, int64_t *position)
{
    return strspn(name, "0123456789") == 20 && name[20] == '\0' &&
           rj_str_to_int(rj_str_of(name), position);
}

const char *rj_path_parent(rj_path *path, const char *of)
{
    const char *slash = strrchr(of, '/');
    if (!slash)
        return rj_path_format(path, ".");
    return rj_path_format(path, "%.*s", slash == of ? 1 : (int)(slash - of), of);
}

static rj_status outcome(int errnum, const char *action, const char *path, rj_error *err)
{
    return errnum == 0 ? RJ_OK : rj_error_errno(err, errnum, "%s %s", action, path);
}

rj_status rj_file_open(rj_fs *fs, const char *path, enum rj_open_mode mode, rj_file **out,
                       rj_error *err)
{
    *out = NULL;
    size_t path_size = strlen(path) + 1;
    rj_file *file = malloc(sizeof *file + path_size);
    if (!file)
        return rj_error_nomem(err);
    file->fs = fs;
    memcpy(file->path, path, path_size);
    int errnum = fs->ops->open(fs, path, mode, &file->handle);
    if (errnum != 0) {
        free(file);
        return rj_error_errno(err, errnum, "open %s", path);
    }
    *out = file;
    return RJ_OK;
}

void rj_file_close(rj_file *file)
{
    if (!file)
        return;
    file->fs->ops->close(file->fs, file->handle);
    free(file);
}

rj_status rj_file_read(rj_file *file, char *out, size_t size, int64_t offset, rj_error *err)
{
    int errnum = file->fs->ops->read(file->fs, file->handle, out, size, offset);
    if (errnum == ENODATA)
        return rj_error_set(err, RJ_ECORRUPT, "%s ends before byte %" PRId64, file->path,
                            offset + (int64_t)size);
    return outcome(errnum, "read", file->path, err);
}

rj_status rj_file_gather(rj_file *file, char *out, const struct rj_extent *extents, size_t count,
                         bool may_wait, rj_error *err)
{
    if (!may_wait) {
        int errnum = file->fs->ops->read_cached(file->fs, file->handle, out, extents, count);
        return outcome(errnum, "read", file->path, err);
    }
    for (size_t i = 0; i < count;) {
        struct rj_extent run = extents[i++];
        while (i < count && extents[i].offset == run.offset + (int64_t)run.size)
            run.size += extents[i++].size;
        RJ_TRY(rj_file_read(file, out, run.size, run.offset, err));
        out += run.size;
    }
    return RJ_OK;
}

rj_status rj_file_write(rj_file *file, const char *data, size_t size, int64_t offset, rj_error *err)
{
    int errnum = file->fs->ops->write(file->fs, file->handle, data, size, offset);
    return outcome(errnum, "write", file->path, err);
}

rj_status rj_file_resize(rj_file *file, int64_t size_bytes, rj_error *err)
{
    int errnum = file->fs->ops->resize(file->fs, file->handle, size_bytes);
    return outcome(errnum, "resize", file->path, err);
}

rj_status rj_file_reserve(rj_file *file, int64_t size_bytes, rj_error *err)
{
    int errnum = file->fs->ops->reserve(file->fs, file->handle, size_bytes);
    return outcome(errnum, "allocate", file->path, err);
}

rj_status rj_file_erase(rj_file *file, struct rj_extent extent, rj_error *err)
{
    if (extent.size == 0)
        return RJ_OK;
    int errnum = file->fs->ops->erase(file->fs, file->handle, extent);
    return outcome(errnum, "punch a hole in", file->path, err);
}

rj_status rj_file_set_modified(rj_file *file, int64_t wall_ms, rj_error *err)
{
    int errnum = file->fs->ops->set_modified(file->fs, file->handle, wall_ms);
    return outcome(errnum, "set the time of", file->path, err);
}

rj_status rj_file_sync(rj_file *file, rj_error *err)
{
    return outcome(file->fs->ops->sync(file->fs, file->handle), "sync", file->path, err);
}

rj_status rj_file_lock(rj_file *file, rj_error *err)
{
    return outcome(file->fs->ops->lock(file->fs, file->handle), "lock", file->path, err);
}

rj_status rj_fs_stat(rj_fs *fs, const char *path, struct rj_file_info *info, rj_error *err)
{
    return outcome(fs->ops->stat(fs, path, info), "look at", path, err);
}

rj_status rj_fs_list(rj_fs *fs, const char *path, rj_buf *names, rj_error *err)
{
    rj_buf_clear(names);
    RJ_TRY(outcome(fs->ops->list(fs, path, names), "list", path, err));
    return names->failed ? rj_error_nomem(err) : RJ_OK;
}

rj_status rj_fs_make_directories(rj_fs *fs, const char *path, bool durable, rj_error *err)
{
    rj_path parent;
    rj_path_parent(&parent, path);
    int errnum = fs->ops->make_directory(fs, path);
    if (errnum == ENOENT && strcmp(parent.text, path) != 0) {
        RJ_TRY(rj_fs_make_directories(fs, parent.text, durable, err));
        errnum = fs->ops->make_directory(fs, path);
    }
    if (errnum == EEXIST)
        return RJ_OK;
    RJ_TRY(outcome(errnum, "create directory", path, err));
    return durable ? rj_fs_sync_directory(fs, parent.text, err) : RJ_OK;
}

rj_status rj_fs_remove(rj_fs *fs, const char *path, rj_error *err)
{
    int errnum = fs->ops->remove(fs, path);
    return outcome(errnum == ENOENT ? 0 : errnum, "remove", path, err);
}

rj_status rj_fs_remove_tree(rj_fs *fs, const char *path, rj_error *err)
{
    /* Trying first means that a symbolic link is removed, not followed. */
    int errnum = fs->ops->remove(fs, path);
    if (errnum != ENOTEMPTY)
        return outcome(errnum == ENOENT ? 0 : errnum, "remove", path, err);
    rj_buf names = {0};
    rj_status rc = rj_fs_list(fs, path, &names, err);
    RJ_NAMES_EACH (name, &names) {
        rj_path child;
        if (rc == RJ_OK && strlen(path) + strlen(name) + 2 > sizeof child.text)
            rc = outcome(ENAMETOOLONG, "remove", path, err);
        if (rc != RJ_OK)
            break;
        rc = rj_fs_remove_tree(fs, rj_path_format(&child, "%s/%s", path, name), err);
    }
    rj_buf_free(&names);
    return rc == RJ_OK ? rj_fs_remove(fs, path, err) : rc;
}

rj_status rj_fs_rename(rj_fs *fs, const char *from, const char *to, rj_error *err)
{
    int errnum = fs->ops->rename(fs, from, to);
    return errnum == 0 ? RJ_OK : rj_error_errno(err, errnum, "rename %s to %s", from, to);
}

rj_status rj_fs_sync_directory(rj_fs *fs, const char *path, rj_error *err)
{
    return outcome(fs->ops->sync_directory(fs, path), "sync directory", path, err);
}

rj_status rj_fs_sync_all(rj_fs *fs, const char *path, rj_error *err)
{
    return outcome(fs->ops->sync_all(fs, path), "sync the file system of", path, err);
}

rj_status rj_fs_space(rj_fs *fs, const char *path, struct rj_space *space, rj_error *err)
{
    return outcome(fs->ops->space(fs, path, space), "measure the file system of", path, err);
}

rj_status rj_fs_load(rj_fs *fs, const char *path, size_t max_bytes, rj_buf *out, rj_error *err)
{
    rj_buf_clear(out);
    struct rj_file_info info;
    RJ_TRY(outcome(fs->ops->stat(fs, path, &info), "open", path, err));
    if (info.is_directory)
        return outcome(EISDIR, "read", path, err);
    size_t size = (size_t)info.size_bytes;
    if (size > max_bytes)
        return rj_error_set(err, RJ_ETOOBIG, "%s has %zu bytes; the limit is %zu", path, size,
                            max_bytes);
    char *content = rj_buf_extend(out, size);
    if (!content)
        return rj_error_nomem(err);
    rj_file *file;
    RJ_TRY(rj_file_open(fs, path, RJ_OPEN_READ, &file, err));
    rj_status rc = rj_file_read(file, content, size, 0, err);
    rj_file_close(file);
    return rc;
}

rj_status rj_fs_save(rj_fs *fs, const char *path, rj_str content, rj_error *err)
{
    rj_path draft, directory;
    if (strlen(path) + sizeof ".tmp" > sizeof draft.text)
        return outcome(ENAMETOOLONG, "write", path, err);
    rj_file *file;
    RJ_TRY(rj_file_open(fs, rj_path_format(&draft, "%s.tmp", path), RJ_OPEN_CREATE, &file, err));
    rj_status rc = rj_file_write(file, content.data, content.size, 0, err);
    if (rc == RJ_OK)
        rc = rj_file_resize(file, (int64_t)content.size, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(file, err);
    rj_file_close(file);
    if (rc == RJ_OK)
        rc = rj_fs_rename(fs, draft.text, path, err);
    if (rc != RJ_OK) {
        (void)rj_fs_remove(fs, draft.text, NULL);
        return rc;
    }
    return rj_fs_sync_directory(fs, rj_path_parent(&directory, path), err);
}
