#include "client/consumer/local_offsets.h"

#include <stdlib.h>

#include "client/consumer/queue_json.h"
#include "common/fs.h"
#include "common/worker.h"

enum { DIRECTORY_MAX_BYTES = PATH_MAX - 64 }; /* Room for the files' names. */

struct rj_local_offsets {
    const rj_client_conf *conf;
    rj_fs fs;
    rj_path path;
    rj_file *guard;
    rj_worker saver;
    rj_log_limit complaints;
    pthread_mutex_t saving; /* Taken before `lock`. */
    pthread_mutex_t lock;
    json_t *table; /* Offsets, by the JSON text of their queues. */
    uint64_t changes, saved_changes;
};

/* NULL if memory runs out. */
static const char *key_of(const rj_message_queue *queue, rj_buf *key)
{
    rj_json_put_queue(key, *queue);
    rj_buf_add(key, "", 1);
    return key->failed ? NULL : key->data;
}

bool rj_local_offsets_get(struct rj_local_offsets *offsets, const rj_message_queue *queue,
                          int64_t *offset)
{
    rj_buf key = {0};
    pthread_mutex_lock(&offsets->lock);
    const json_t *found = json_object_get(offsets->table, key_of(queue, &key));
    *offset = json_integer_value(found);
    pthread_mutex_unlock(&offsets->lock);
    rj_buf_free(&key);
    return found != NULL;
}

rj_status rj_local_offsets_set(struct rj_local_offsets *offsets, const rj_message_queue *queue,
                               int64_t offset, rj_error *err)
{
    rj_buf key = {0};
    pthread_mutex_lock(&offsets->lock);
    int failed = json_object_set_new(offsets->table, key_of(queue, &key), json_integer(offset));
    offsets->changes++;
    pthread_mutex_unlock(&offsets->lock);
    rj_buf_free(&key);
    return failed ? rj_error_nomem(err) : RJ_OK;
}

static void write_table(json_t *table, rj_buf *text)
{
    const char *key, *separator = "";
    const json_t *offset;
    rj_buf_add_text(text, "{\"offsetTable\":{");
    json_object_foreach (table, key, offset) {
        rj_buf_printf(text, "%s\n%s:%lld", separator, key, json_integer_value(offset));
        separator = ",";
    }
    rj_buf_add_text(text, "\n}}\n");
}

rj_status rj_local_offsets_save(struct rj_local_offsets *offsets, rj_error *err)
{
    rj_buf text = {0};
    pthread_mutex_lock(&offsets->saving);
    pthread_mutex_lock(&offsets->lock);
    uint64_t changes = offsets->changes;
    if (changes != offsets->saved_changes)
        write_table(offsets->table, &text);
    pthread_mutex_unlock(&offsets->lock);

    rj_status rc = text.failed ? rj_error_nomem(err) : RJ_OK;
    if (rc == RJ_OK && text.size > 0)
        rc = rj_fs_save(&offsets->fs, offsets->path.text, rj_buf_str(&text), err);
    if (rc == RJ_OK)
        offsets->saved_changes = changes;
    pthread_mutex_unlock(&offsets->saving);
    rj_buf_free(&text);
    return rc;
}

static void save_in_time(void *context)
{
    struct rj_local_offsets *offsets = context;
    rj_error err;
    if (rj_local_offsets_save(offsets, &err) != RJ_OK)
        rj_log_limited(&offsets->conf->logger, &offsets->complaints, RJ_LOG_WARN, "%s", err.text);
}

static rj_status load_entry(void *context, const rj_message_queue *queue, int64_t offset,
                            rj_error *err)
{
    return rj_local_offsets_set(context, queue, offset, err);
}

/* Java moves the file aside before it writes the next, so after a crash there may be only that. */
static rj_status load(struct rj_local_offsets *offsets, rj_error *err)
{
    rj_path backup;
    const char *paths[] = {offsets->path.text,
                           rj_path_format(&backup, "%s.bak", offsets->path.text)};
    rj_buf text = {0};
    rj_status rc = RJ_OK;
    for (size_t i = 0; i < RJ_COUNT(paths) && rc == RJ_OK && text.size == 0; i++) {
        rc = rj_fs_load(&offsets->fs, paths[i], RJ_LOCAL_OFFSETS_MAX_BYTES, &text, err);
        if (rc == RJ_ENOTFOUND)
            rc = RJ_OK;
        else if (rc == RJ_OK && text.size > 0)
            rc = rj_offset_table_read(rj_buf_str(&text), load_entry, offsets, err);
        if (rc == RJ_EINVAL)
            rc = rj_error_wrap(err, RJ_ECORRUPT, "%s is damaged; remove it to start afresh",
                               paths[i]);
    }
    rj_buf_free(&text);
    offsets->saved_changes = offsets->changes;
    return rc;
}

static rj_status find_directory(const rj_client_conf *conf, const char *client_id, rj_path *out,
                                rj_error *err)
{
    const char *root = conf->offsets_directory, *below = "";
    if (!*root) {
        root = secure_getenv("HOME");
        below = "/.rocketmq_offsets";
    }
    if (!root || !*root)
        return rj_error_set(err, RJ_EINVAL,
                            "broadcasting needs HOME or rocketmq.client.localOffsetStoreDir");
    if (strchr(client_id, '/'))
        return rj_error_set(
            err, RJ_EINVAL,
            "the client id %s names a directory of offsets, so it can have no slash", client_id);
    if (strlen(root) + strlen(client_id) + strlen(conf->consumer_group) > DIRECTORY_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "the path of the local offsets is too long");
    rj_path_format(out, "%s%s/%s/%s", root, below, client_id, conf->consumer_group);
    return RJ_OK;
}

static rj_status take_over(struct rj_local_offsets *offsets, const char *client_id, rj_error *err)
{
    rj_path directory, guard;
    RJ_TRY(find_directory(offsets->conf, client_id, &directory, err));
    RJ_TRY(rj_fs_make_directories(&offsets->fs, directory.text, true, err));
    rj_path_format(&offsets->path, "%s/offsets.json", directory.text);
    RJ_TRY(rj_file_open(&offsets->fs, rj_path_format(&guard, "%s/lock", directory.text),
                        RJ_OPEN_CREATE, &offsets->guard, err));
    rj_status rc = rj_file_lock(offsets->guard, err);
    if (rc == RJ_EBUSY)
        rj_error_format(err, "another consumer has %s; give each its own instanceName",
                        offsets->path.text);
    RJ_TRY(rc);
    RJ_TRY(load(offsets, err));
    return rj_worker_start(&offsets->saver, "rj-offsets", offsets->conf->commit_interval_ms,
                           save_in_time, offsets, err);
}

static void dispose(struct rj_local_offsets *offsets)
{
    rj_file_close(offsets->guard);
    json_decref(offsets->table);
    pthread_mutex_destroy(&offsets->saving);
    pthread_mutex_destroy(&offsets->lock);
    free(offsets);
}

rj_status rj_local_offsets_open(const rj_client_conf *conf, const char *client_id,
                                struct rj_local_offsets **out, rj_error *err)
{
    *out = NULL;
    struct rj_local_offsets *offsets = calloc(1, sizeof *offsets);
    if (!offsets)
        return rj_error_nomem(err);
    offsets->conf = conf;
    offsets->fs.ops = &rj_posix_fs_ops;
    pthread_mutex_init(&offsets->saving, NULL);
    pthread_mutex_init(&offsets->lock, NULL);
    offsets->table = json_object();
    rj_status rc = offsets->table ? take_over(offsets, client_id, err) : rj_error_nomem(err);
    if (rc == RJ_OK)
        *out = offsets;
    else
        dispose(offsets);
    return rc;
}

rj_status rj_local_offsets_close(struct rj_local_offsets *offsets, rj_error *err)
{
    if (!offsets)
        return RJ_OK;
    rj_worker_stop(&offsets->saver);
    rj_status rc = rj_local_offsets_save(offsets, err);
    dispose(offsets);
    return rc;
}
