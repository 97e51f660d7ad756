#include "storage/apache_export.h"

#include "common/clock.h"
#include "storage/apache_echo.h"
#include "storage/apache_files.h"
#include "storage/apache_handback.h"
#include "storage/floors.h"
#include "storage/offsets.h"

enum { CHECKPOINT_FILE_BYTES = 4096 };

static void put_data_version(rj_buf *out, int64_t counter, int64_t time_ms)
{
    rj_json_open_object(out, "dataVersion");
    rj_json_put_int(out, "counter", counter);
    rj_json_put_int(out, "timestamp", time_ms);
    rj_json_close_object(out);
}

static rj_status put_group(void *out, rj_str name, rj_str json, rj_error *err)
{
    (void)err;
    rj_json_key(out, name);
    rj_json_put_raw(out, NULL, json);
    return RJ_OK;
}

rj_status rj_apache_groups(rj_store *store, rj_buf *out, rj_error *err)
{
    rj_json_open_object(out, rj_apache_files[RJ_APACHE_GROUPS].member);
    RJ_TRY(rj_store_each_group(store, RJ_NO_STR, put_group, out, err));
    rj_json_close_object(out);
    return RJ_OK;
}

rj_status rj_apache_topics(rj_store *store, rj_buf *out, rj_error *err)
{
    (void)err;
    rj_json_open_object(out, rj_apache_files[RJ_APACHE_TOPICS].member);
    rj_store_each_topic(store, RJ_NO_STR, rj_topic_conf_put_entry, out);
    rj_json_close_object(out);
    return RJ_OK;
}

rj_status rj_apache_table_json(rj_store *store, rj_apache_table *table, rj_buf *out, rj_error *err)
{
    rj_json_begin(out);
    RJ_TRY(table(store, out, err));
    /* A slave of Apache's empties its table and fills it again whenever this differs. The Go
     * client takes 31 bits. */
    put_data_version(out, rj_crc31(out->data, out->size), 0);
    rj_json_close_object(out);
    return out->failed ? rj_error_nomem(err) : RJ_OK;
}

static int compare_cursors(const void *a, const void *b)
{
    const struct rj_cursor *left = *(struct rj_cursor *const *)a;
    const struct rj_cursor *right = *(struct rj_cursor *const *)b;
    if (left->group_size != right->group_size)
        return left->group_size - right->group_size;
    int order = memcmp(left->group, right->group, left->group_size);
    return order != 0 ? order : left->queue->id - right->queue->id;
}

/* Apache keys them by "topic@group", and then by queue. */
static void put_topic_offsets(const struct rj_topic *topic, bool is_for_file, rj_buf *cursors,
                              rj_buf *out)
{
    cursors->size = 0;
    RJ_QUEUES_EACH (queue, topic) {
        for (struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next)
            rj_buf_add(cursors, &cursor, sizeof(struct rj_cursor *));
    }
    struct rj_cursor **sorted = RJ_BUF_ITEMS(cursors, struct rj_cursor *);
    size_t count = RJ_BUF_COUNT(cursors, struct rj_cursor *);
    if (count > 0)
        qsort(sorted, count, sizeof(struct rj_cursor *), compare_cursors);
    for (size_t i = 0; i < count;) {
        rj_str group = {sorted[i]->group, sorted[i]->group_size};
        char key[RJ_LONG_TOPIC_MAX_BYTES + 1 + RJ_GROUP_MAX_BYTES];
        char *end = rj_put_str(rj_put_str(rj_put_str(key, topic->name), RJ_STR("@")), group);
        rj_json_key(out, (rj_str){key, (size_t)(end - key)});
        rj_json_open_object(out, NULL);
        for (; i < count && rj_str_equal(group, (rj_str){sorted[i]->group, sorted[i]->group_size});
             i++) {
            rj_json_bare_key(out, sorted[i]->queue->id);
            /* Apache numbers a queue that has no file from 0 again. */
            const struct rj_consume_queue *entries = &sorted[i]->queue->entries;
            bool is_unknown = is_for_file && entries->filed == entries->origin;
            rj_json_put_int(out, NULL, is_unknown ? 0 : sorted[i]->queue_offset);
        }
        rj_json_close_object(out);
    }
}

static void put_checked(rj_buf *out, rj_str key, int64_t queue_offset)
{
    rj_json_key(out, key);
    rj_json_open_object(out, NULL);
    rj_json_bare_key(out, 0);
    rj_json_put_int(out, NULL, queue_offset);
    rj_json_close_object(out);
}

rj_status rj_apache_offsets(rj_store *store, rj_buf *out, rj_error *err)
{
    rj_buf topics = {0}, cursors = {0};
    rj_status rc = rj_topics_snapshot(store, &topics, err);
    rj_json_open_object(out, rj_apache_files[RJ_APACHE_OFFSETS].member);
    for (size_t i = 0; i < RJ_BUF_COUNT(&topics, struct rj_topic *); i++) {
        const struct rj_topic *topic = RJ_BUF_ITEMS(&topics, struct rj_topic *)[i];
        rj_state_lock(store);
        if (!rj_apache_checks_topic(topic->name))
            put_topic_offsets(topic, false, &cursors, out);
        rj_state_unlock(store);
    }
    struct rj_apache_progress progress;
    if (rj_apache_echo_progress(store, &progress)) {
        put_checked(out, RJ_STR(RJ_TOPIC_HALVES "@" RJ_CHECKING_GROUP_NAME),
                    progress.passed[RJ_LINE_HALVES]);
        put_checked(out, RJ_STR(RJ_TOPIC_OPS "@" RJ_CHECKING_GROUP_NAME), progress.passed_ops);
    }
    rj_json_close_object(out);
    if (cursors.failed)
        rc = rj_error_nomem(err);
    rj_buf_free(&cursors);
    rj_topics_release(&topics);
    return rc;
}

struct table_file {
    rj_store *store;
    json_t *rest; /* Of the table, as the last import left it. May be NULL. */
    rj_buf text;
};

static void put_member(rj_buf *out, const char *key, const json_t *value)
{
    rj_json_key(out, rj_str_of(key));
    rj_apache_json_add(out, value);
}

static void put_topic(void *context, const struct rj_topic_conf *topic)
{
    struct table_file *file = context;
    rj_json_key(&file->text, topic->name);
    rj_json_open_object(&file->text, NULL);
    rj_topic_conf_put_members(&file->text, topic);
    const char *key;
    json_t *value, *unknown = json_object_getn(file->rest, topic->name.data, topic->name.size);
    json_object_foreach (unknown, key, value)
        put_member(&file->text, key, value);
    rj_json_close_object(&file->text);
}

static rj_status put_offsets(rj_store *store, rj_buf *out, rj_error *err)
{
    rj_buf cursors = {0};
    RJ_HASH_EACH (struct rj_topic, topic, store->topics)
        put_topic_offsets(topic, true, &cursors, out);
    rj_status rc = cursors.failed ? rj_error_nomem(err) : RJ_OK;
    rj_buf_free(&cursors);
    return rc;
}

static rj_status put_table(struct table_file *file, enum rj_apache_file which, rj_error *err)
{
    rj_json_open_object(&file->text, rj_apache_files[which].member);
    if (which == RJ_APACHE_TOPICS)
        rj_store_each_topic(file->store, RJ_NO_STR, put_topic, file);
    else if (which == RJ_APACHE_GROUPS)
        RJ_TRY(rj_store_each_group(file->store, RJ_NO_STR, put_group, &file->text, err));
    else
        RJ_TRY(put_offsets(file->store, &file->text, err));
    const char *key;
    json_t *value;
    json_object_foreach (file->rest, key, value) { /* The entries whose names Ramjet cannot hold. */
        if (!rj_apache_is_name(rj_str_of(key)))
            put_member(&file->text, key, value);
    }
    rj_json_close_object(&file->text);
    return RJ_OK;
}

static rj_status render(struct table_file *file, enum rj_apache_file which, rj_error *err)
{
    json_t *root, *value;
    RJ_TRY(rj_apache_rest_get(file->store, which, &root, err));
    file->rest = json_object_get(root, rj_apache_files[which].member);
    rj_json_begin(&file->text);
    put_data_version(&file->text, 1, rj_wall_ms());
    const char *key;
    json_object_foreach (root, key, value) {
        if (value != file->rest)
            put_member(&file->text, key, value);
    }
    rj_status rc = put_table(file, which, err);
    rj_json_close_object(&file->text);
    json_decref(root);
    return rc == RJ_OK && file->text.failed ? rj_error_nomem(err) : rc;
}

/* The .bak too, or Apache could one day fall back to its own from before all that Ramjet did. */
static rj_status save_table(rj_store *store, enum rj_apache_file which, int64_t *fingerprint,
                            rj_error *err)
{
    struct table_file file = {.store = store};
    rj_status rc = render(&file, which, err);
    const char *const suffixes[] = {".bak", ""};
    for (size_t i = 0; i < RJ_COUNT(suffixes) && rc == RJ_OK; i++) {
        rj_path path;
        rj_path_format(&path, "%s/%s%s", store->directory, rj_apache_files[which].path,
                       suffixes[i]);
        rc = rj_fs_save(store->fs, path.text, rj_buf_str(&file.text), err);
    }
    *fingerprint = rj_apache_fingerprint(rj_buf_str(&file.text));
    rj_buf_free(&file.text);
    return rc;
}

rj_status rj_apache_export(rj_store *store, const struct rj_handback *handback, rj_error *err)
{
    rj_path path;
    struct rj_apache_mark mark = {.is_stopped = true, .checkpoint_ms = rj_fs_now_ms(store->fs)};
    RJ_TRY(rj_fs_make_directories(store->fs, rj_store_path(store, "config", &path), true, err));
    for (enum rj_apache_file which = 0; which < RJ_APACHE_TABLES; which++)
        RJ_TRY(save_table(store, which, &mark.fingerprints[which], err));
    RJ_TRY(rj_handback_save_files(store, handback, err));
    /* Apache trusts every queue of a store that lacks this file. */
    RJ_TRY(rj_fs_remove(store->fs, rj_store_path(store, "abort", &path), err));
    RJ_TRY(rj_fs_sync_directory(store->fs, store->directory, err));

    /* The store times up to which the log, the queues and the index are on disk. The file comes
     * after its fingerprint, or it would pass for a sign of Apache. */
    char bytes[CHECKPOINT_FILE_BYTES] = {0};
    rj_put_64(rj_put_64(rj_put_64(bytes, mark.checkpoint_ms), mark.checkpoint_ms),
              mark.checkpoint_ms);
    rj_str checkpoint = {bytes, sizeof bytes};
    mark.fingerprints[RJ_APACHE_CHECKPOINT] = rj_apache_fingerprint(checkpoint);
    rj_txn txn = rj_txn_write(store->kv);
    rj_apache_mark_put(&txn, &mark);
    rj_tallies_put(&txn, &handback->tallies);
    RJ_TRY(rj_txn_commit(&txn, err));
    return rj_fs_save(store->fs, rj_store_path(store, "checkpoint", &path), checkpoint, err);
}
