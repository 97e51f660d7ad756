#include "storage/tool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/apache_files.h"
#include "storage/cold.h"

enum { PATH_MAX_BYTES = 2048, RETRIES_MAX = 10 };

#define TAKE_OVER_REMEDY "start and stop ramjet-broker on it once, or on a copy"
#define MOVED_LOG_REMEDY \
    "if storePathCommitLog has moved the log, name the store with -c broker.conf"

/* Any other trouble is left for the opening to name. */
static bool has(rj_fs *fs, const char *directory, const char *name)
{
    rj_path path;
    struct rj_file_info info;
    return rj_fs_stat(fs, rj_path_format(&path, "%s/%s", directory, name), &info, NULL) !=
           RJ_ENOTFOUND;
}

static rj_status recognize(rj_fs *fs, const struct rj_tool *tool, rj_error *err)
{
    const char *directory = tool->directory;
    struct rj_file_info info;
    if (!*directory || strlen(directory) > PATH_MAX_BYTES)
        return rj_error_set(err, RJ_EINVAL, "a store's path must have 1 to %d bytes",
                            PATH_MAX_BYTES);
    RJ_TRY(rj_fs_stat(fs, directory, &info, err));
    if (!info.is_directory)
        return rj_error_set(err, RJ_EINVAL, "%s is not a directory; name a broker.conf with -c",
                            directory);
    bool has_state = has(fs, directory, "ramjet/state.mdb"),
         has_log = has(fs, directory, "commitlog");
    if (has_state && !has_log && !*tool->conf->log_directory)
        return rj_error_set(err, RJ_EINVAL, "%s has no commitlog; " MOVED_LOG_REMEDY, directory);
    if (has_state)
        return RJ_OK;
    if (has_log || has(fs, directory, "consumequeue"))
        return rj_error_set(
            err, RJ_EINVAL,
            "%s has no ramjet/state.mdb, so only Apache's broker has run on it; " TAKE_OVER_REMEDY,
            directory);
    return rj_error_set(err, RJ_EINVAL,
                        "%s is not a store; name the directory that storePathRootDir names",
                        directory);
}

static rj_status take_lock(rj_fs *fs, const char *directory, rj_file **lock, rj_error *err)
{
    rj_path path;
    struct stat state;
    if (stat(rj_path_format(&path, "%s/ramjet/state.mdb", directory), &state) == 0 &&
        state.st_uid != geteuid())
        return rj_error_set(err, RJ_EINVAL,
                            "%s belongs to user %u; run this as that user, or the broker may be "
                            "unable to open the new files",
                            directory, (unsigned)state.st_uid);
    RJ_TRY(
        rj_file_open(fs, rj_path_format(&path, "%s/lock", directory), RJ_OPEN_CREATE, lock, err));
    rj_status rc = rj_file_lock(*lock, err);
    if (rc == RJ_EBUSY)
        rj_error_format(err, "%s is in use; stop its broker first", directory);
    return rc;
}

/* Only asks: to take the lock, even for a moment, could keep a broker from starting. */
static bool is_locked(const char *directory)
{
    rj_path path;
    int fd = open(rj_path_format(&path, "%s/lock", directory), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    bool held = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return held;
}

bool rj_tool_is_running(rj_store *store)
{
    return !store->lock_file && is_locked(store->directory);
}

/* Either mistake would make sound records look damaged, or lost. */
static rj_status check_state_fits_log(rj_store *store, rj_error *err)
{
    struct rj_apache_mark mark;
    bool apache_has_run;
    RJ_TRY(rj_apache_mark_get(store, &mark, err));
    RJ_TRY(rj_apache_has_run(store, &mark, &apache_has_run, err));
    if (apache_has_run)
        return rj_error_set(err, RJ_EINVAL,
                            "Apache's broker has run on %s since Ramjet's did; " TAKE_OVER_REMEDY,
                            store->directory);
    if (store->log.allocated == store->log.start && store->checkpoint.durable > 0)
        return rj_error_set(err, RJ_EINVAL, "%s has no segments; " MOVED_LOG_REMEDY,
                            store->log_directory);
    return RJ_OK;
}

static rj_status inspect(const struct rj_tool *tool, rj_store **out, rj_error *err)
{
    RJ_TRY(rj_store_inspect(tool->directory, tool->conf, out, err));
    rj_status rc = check_state_fits_log(*out, err);
    if (rc != RJ_OK) {
        rj_store_abandon(*out);
        *out = NULL;
    }
    return rc;
}

rj_status rj_tool_open(const struct rj_tool *tool, enum rj_tool_access access, rj_store **out,
                       rj_error *err)
{
    static rj_fs real_fs = {&rj_posix_fs_ops}; /* Never changes; the lock outlives this call. */
    rj_fs *fs = tool->conf->fs ? tool->conf->fs : &real_fs;
    rj_file *lock = NULL;
    *out = NULL;
    RJ_TRY(recognize(fs, tool, err));
    rj_status rc = access == RJ_TOOL_CHANGE ? take_lock(fs, tool->directory, &lock, err) : RJ_OK;
    if (rc == RJ_OK)
        rc = inspect(tool, out, err);
    /* A broker can remove a file between its being listed and looked at. */
    for (int left = RETRIES_MAX;
         left > 0 && rc != RJ_OK && access == RJ_TOOL_LOOK && is_locked(tool->directory); left--)
        rc = inspect(tool, out, err);
    if (rc == RJ_OK)
        (*out)->lock_file = lock;
    else
        rj_file_close(lock);
    return rc;
}

bool rj_tool_has_expired(rj_store *store, int64_t log_offset)
{
    int64_t start = INT64_MAX, position;
    rj_buf names = {0};
    if (log_offset < store->log.start ||
        rj_fs_list(store->fs, store->log_directory, &names, NULL) != RJ_OK)
        names.size = 0;
    RJ_NAMES_EACH (name, &names) {
        rj_str digits = {name, strspn(name, "0123456789")};
        bool segment = !name[digits.size] || strcmp(name + digits.size, RJ_COLD_SUFFIX) == 0;
        if (segment && digits.size == 20 && rj_str_to_int(digits, &position))
            start = RJ_MIN(start, position);
    }
    rj_buf_free(&names);
    if (start != INT64_MAX && start > store->log.start)
        store->log.start = start;
    return log_offset < store->log.start;
}

int64_t rj_tool_floor(rj_store *store, const struct rj_queue *queue)
{
    char key[RJ_QUEUE_KEY_BYTES];
    rj_put_queue_key(key, queue);
    rj_txn txn = rj_txn_read(store->kv);
    rj_str topic = rj_txn_get(&txn, RJ_TABLE_TOPICS, queue->topic->name);
    rj_str row = rj_txn_get(&txn, RJ_TABLE_QUEUES, (rj_str){key, sizeof key});
    int64_t floor = row.size >= 16 ? rj_get_i64(row.data + 8) : queue->entries.floor;
    if (!txn.failure && (topic.size < 8 || rj_get_u64(topic.data) != queue->topic->id))
        floor = RJ_TOPIC_GONE;
    rj_txn_abort(&txn);
    return floor;
}

rj_status rj_tool_entries(rj_store *store, const struct rj_queue *queue, int64_t first,
                          size_t *count, char *out, rj_error *err)
{
    const struct rj_consume_queue *entries = &queue->entries;
    bool filed = first < entries->filed;
    *count = RJ_MIN(*count, (size_t)((filed ? entries->filed : entries->next) - first));
    if (filed)
        return rj_queue_files_read(&store->queue_files, rj_queue_name_of(queue), first, count, true,
                                   out, err);
    memcpy(out, rj_consume_queue_at(entries, first), *count * RJ_ENTRY_BYTES);
    return RJ_OK;
}

const char *rj_tool_queue_directory(const rj_store *store, const struct rj_queue *queue,
                                    rj_path *path)
{
    return rj_path_format(path, "%s/%s/%d", store->queue_directory, queue->topic->name.data,
                          queue->id);
}

rj_status rj_tool_need_space(rj_fs *fs, const char *path, int64_t bytes, rj_error *err)
{
    struct rj_space space;
    RJ_TRY(rj_fs_space(fs, path, &space, err));
    if (space.available_bytes >= bytes)
        return RJ_OK;
    return rj_error_set(err, RJ_ENOSPC,
                        "this needs %" PRId64 " MiB in %s, which has %" PRId64
                        " MiB free; make room first",
                        (bytes >> 20) + 1, path, space.available_bytes >> 20);
}
