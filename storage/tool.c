#include "storage/tool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/apply.h"
#include "storage/cold.h"

enum { PATH_MAX_BYTES = 2048 };

static rj_status recognize(rj_fs *fs, const char *directory, rj_error *err)
{
    rj_path path;
    struct rj_file_info info;
    if (!*directory || strlen(directory) > PATH_MAX_BYTES)
        return rj_error_set(err, RJ_EINVAL, "a store's path must have 1 to %d bytes",
                            PATH_MAX_BYTES);
    RJ_TRY(rj_fs_stat(fs, directory, &info, err));
    if (!info.is_directory)
        return rj_error_set(err, RJ_EINVAL, "%s is not a directory; name a broker.conf with -c",
                            directory);
    rj_status rc =
        rj_fs_stat(fs, rj_path_format(&path, "%s/ramjet/state.mdb", directory), &info, err);
    if (rc != RJ_ENOTFOUND)
        return rc;
    if (rj_fs_stat(fs, rj_path_format(&path, "%s/commitlog", directory), &info, NULL) == RJ_OK ||
        rj_fs_stat(fs, rj_path_format(&path, "%s/consumequeue", directory), &info, NULL) == RJ_OK)
        return rj_error_set(err, RJ_EINVAL,
                            "%s has no ramjet/state.mdb, so only Apache's broker has run on it; "
                            "start ramjet-broker on it once, or on a copy",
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

rj_status rj_tool_open(const struct rj_tool *tool, enum rj_tool_access access, rj_store **out,
                       rj_error *err)
{
    static rj_fs real_fs = {&rj_posix_fs_ops}; /* Never changes; the lock outlives this call. */
    rj_fs *fs = tool->conf->fs ? tool->conf->fs : &real_fs;
    rj_file *lock = NULL;
    *out = NULL;
    RJ_TRY(recognize(fs, tool->directory, err));
    rj_status rc = access == RJ_TOOL_CHANGE ? take_lock(fs, tool->directory, &lock, err) : RJ_OK;
    if (rc == RJ_OK)
        rc = rj_store_inspect(tool->directory, tool->conf, out, err);
    if (rc != RJ_OK) {
        rj_file_close(lock);
        return rc;
    }
    rj_store *store = *out;
    store->lock_file = lock;
    /* Looking in the wrong place must never pass for the loss of every message. */
    if (store->log.allocated > store->log.start || store->checkpoint.durable == 0)
        return RJ_OK;
    rj_error_format(err,
                    "%s has no segments; if storePathCommitLog has moved the log, name the store "
                    "with -c broker.conf",
                    store->log_directory);
    rj_store_abandon(store);
    *out = NULL;
    return RJ_EINVAL;
}

/* Only asks: to take the lock, even for a moment, could keep a broker from starting. */
bool rj_tool_is_running(rj_store *store)
{
    rj_path path;
    int fd =
        store->lock_file ? -1 : open(rj_store_path(store, "lock", &path), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    bool held = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return held;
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

struct rj_topic *rj_tool_topic_of(rj_store *store, const struct rj_record *record)
{
    struct rj_topic *topic = rj_topic_find(store, record->topic);
    bool listed =
        topic && record->log_offset >= topic->created_log_offset && rj_belongs_in_a_queue(record);
    return listed ? topic : NULL;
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
