/* The file seam. All of the store's file I/O passes one table of operations, so that a test can
 * fail any call, fill the disk, or lose what was not synced. */
#ifndef RJ_COMMON_FS_H
#define RJ_COMMON_FS_H

#include <inttypes.h>
#include <limits.h>

#include "common/buf.h"

typedef struct rj_fs rj_fs;

enum rj_open_mode {
    RJ_OPEN_READ,
    RJ_OPEN_WRITE,  /* The file must exist. */
    RJ_OPEN_CREATE, /* For writing; made if absent, kept as it is if present. */
};

struct rj_extent {
    int64_t offset;
    size_t size;
};

struct rj_file_info {
    int64_t size_bytes;
    int64_t modified_ms;
    bool is_directory;
};

struct rj_space {
    int64_t used_bytes;
    int64_t available_bytes; /* To a user who is not root. */
};

/* Each operation returns 0 or an errno value, and may be called from any thread. */
struct rj_fs_ops {
    int (*open)(rj_fs *fs, const char *path, enum rj_open_mode mode, void **file);
    void (*close)(rj_fs *fs, void *file);
    /* All or nothing: ENODATA if the file ends first. */
    int (*read)(rj_fs *fs, void *file, char *out, size_t size, int64_t offset);
    /* Copies ascending extents to `out`, back to back, without waiting for the disk: EAGAIN if
     * one is not in memory. Only for files that have reached their final size. */
    int (*read_cached)(rj_fs *fs, void *file, char *out, const struct rj_extent *extents,
                       size_t count);
    /* After a failure any part of the bytes may have been written. */
    int (*write)(rj_fs *fs, void *file, const char *data, size_t size, int64_t offset);
    int (*resize)(rj_fs *fs, void *file, int64_t size_bytes);     /* Growth is sparse. */
    int (*reserve)(rj_fs *fs, void *file, int64_t size_bytes);    /* Allocates the blocks too. */
    int (*erase)(rj_fs *fs, void *file, struct rj_extent extent); /* Reads as zeros afterwards. */
    int (*set_modified)(rj_fs *fs, void *file, int64_t wall_ms);
    int (*sync)(rj_fs *fs, void *file);
    /* Takes the lock that Java takes, on byte 0, until the file is closed. EBUSY if held. */
    int (*lock)(rj_fs *fs, void *file);

    int (*stat)(rj_fs *fs, const char *path, struct rj_file_info *info);
    /* Adds each name in the directory to `names`, with its terminator, in any order. */
    int (*list)(rj_fs *fs, const char *path, rj_buf *names);
    int (*make_directory)(rj_fs *fs, const char *path); /* EEXIST if the name is taken. */
    int (*remove)(rj_fs *fs, const char *path);         /* A file or an empty directory. */
    int (*rename)(rj_fs *fs, const char *from, const char *to);
    /* Until this, a power cut may undo any change to the directory's names. */
    int (*sync_directory)(rj_fs *fs, const char *path);
    /* Syncs every file and directory of the file system that holds `path`. */
    int (*sync_all)(rj_fs *fs, const char *path);
    int (*space)(rj_fs *fs, const char *path, struct rj_space *space);

    /* LMDB does its own I/O; it asks here before each commit, and a failure aborts the commit. */
    int (*before_commit)(rj_fs *fs);

    /* The wall clock that dates files and records, so that a test can age a store. */
    int64_t (*now_ms)(rj_fs *fs);
};

/* An implementation embeds this. */
struct rj_fs {
    const struct rj_fs_ops *ops;
};

/* The real file system. It has no state, so any number of rj_fs may share it. */
extern const struct rj_fs_ops rj_posix_fs_ops;

/* The calls below name the operation and the path in their errors. */

typedef struct rj_file {
    rj_fs *fs;
    void *handle;
    char path[];
} rj_file;

rj_status rj_file_open(rj_fs *fs, const char *path, enum rj_open_mode mode, rj_file **out,
                       rj_error *err);
void rj_file_close(rj_file *file); /* Takes NULL. */
rj_status rj_file_read(rj_file *file, char *out, size_t size, int64_t offset, rj_error *err);
/* Reads ascending extents into `out`, back to back. Unless `may_wait`, bytes that would have to
 * come from the disk give RJ_EAGAIN. */
rj_status rj_file_gather(rj_file *file, char *out, const struct rj_extent *extents, size_t count,
                         bool may_wait, rj_error *err);
rj_status rj_file_write(rj_file *file, const char *data, size_t size, int64_t offset,
                        rj_error *err);
rj_status rj_file_resize(rj_file *file, int64_t size_bytes, rj_error *err);
rj_status rj_file_reserve(rj_file *file, int64_t size_bytes, rj_error *err);
rj_status rj_file_erase(rj_file *file, struct rj_extent extent, rj_error *err);
rj_status rj_file_set_modified(rj_file *file, int64_t wall_ms, rj_error *err);
rj_status rj_file_sync(rj_file *file, rj_error *err);
rj_status rj_file_lock(rj_file *file, rj_error *err);

rj_status rj_fs_stat(rj_fs *fs, const char *path, struct rj_file_info *info, rj_error *err);
/* Replaces `names` with the directory's names; step through them with RJ_NAMES_EACH. */
rj_status rj_fs_list(rj_fs *fs, const char *path, rj_buf *names, rj_error *err);
/* Makes the missing parents too. With `durable`, the new names survive a power cut. */
rj_status rj_fs_make_directories(rj_fs *fs, const char *path, bool durable, rj_error *err);
/* Removing what is absent succeeds. */
rj_status rj_fs_remove(rj_fs *fs, const char *path, rj_error *err);
rj_status rj_fs_remove_tree(rj_fs *fs, const char *path, rj_error *err);
rj_status rj_fs_rename(rj_fs *fs, const char *from, const char *to, rj_error *err);
rj_status rj_fs_sync_directory(rj_fs *fs, const char *path, rj_error *err);
rj_status rj_fs_sync_all(rj_fs *fs, const char *path, rj_error *err);
rj_status rj_fs_space(rj_fs *fs, const char *path, struct rj_space *space, rj_error *err);

static inline int64_t rj_fs_now_ms(rj_fs *fs)
{
    return fs->ops->now_ms(fs);
}

/* Replaces `out` with a whole file. RJ_ETOOBIG beyond `max_bytes`. */
rj_status rj_fs_load(rj_fs *fs, const char *path, size_t max_bytes, rj_buf *out, rj_error *err);
/* Replaces a whole file, atomically and durably, by way of <path>.tmp. */
rj_status rj_fs_save(rj_fs *fs, const char *path, rj_str content, rj_error *err);

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is a name. */
#define RJ_NAMES_EACH(name, names)         \
    for (const char *name = (names)->data; \
         (names)->size > 0 && name < (names)->data + (names)->size; name += strlen(name) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Paths are built on the stack. The store limits its root, so that none can overflow. */
typedef struct rj_path {
    char text[PATH_MAX];
} rj_path;

const char *rj_path_format(rj_path *path, const char *format, ...) RJ_PRINTF(2, 3);
/* Segments and queue files are named by a byte position in twenty digits. */
#define RJ_POSITION_NAME "%020" PRId64
bool rj_position_of_name(const char *name, int64_t *position);
/* The directory that holds `of`. */
const char *rj_path_parent(rj_path *path, const char *of);

#endif
