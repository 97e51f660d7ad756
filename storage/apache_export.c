#include "storage/apache_export.h"

#include "common/clock.h"
#include "common/json.h"
#include "storage/engine.h"
#include "storage/offsets.h"

enum { CHECKPOINT_FILE_BYTES = 4096 };

static void put_data_version(rj_buf *out)
{
    rj_json_open_object(out, "dataVersion");
    rj_json_put_int(out, "counter", 1);
    rj_json_put_int(out, "timestamp", rj_wall_ms());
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
    rj_json_open_object(out, "subscriptionGroupTable");
    RJ_TRY(rj_store_each_group(store, RJ_NO_STR, put_group, out, err));
    rj_json_close_object(out);
    return RJ_OK;
}

rj_status rj_apache_topics(rj_store *store, rj_buf *out, rj_error *err)
{
    (void)err;
    rj_json_open_object(out, "topicConfigTable");
    rj_store_each_topic(store, RJ_NO_STR, rj_topic_conf_put_entry, out);
    rj_json_close_object(out);
    return RJ_OK;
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
static void put_topic_offsets(const struct rj_topic *topic, rj_buf *cursors, rj_buf *out)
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
            rj_json_put_int(out, NULL, sorted[i]->queue_offset);
        }
        rj_json_close_object(out);
    }
}

static rj_status put_offset_table(rj_store *store, rj_buf *out, rj_error *err)
{
    rj_buf cursors = {0};
    rj_json_open_object(out, "offsetTable");
    RJ_HASH_EACH (struct rj_topic, topic, store->topics)
        put_topic_offsets(topic, &cursors, out);
    rj_json_close_object(out);
    rj_status rc = cursors.failed ? rj_error_nomem(err) : RJ_OK;
    rj_buf_free(&cursors);
    return rc;
}

rj_status rj_apache_table_json(rj_store *store, rj_apache_table *table, rj_buf *out, rj_error *err)
{
    rj_json_begin(out);
    put_data_version(out);
    RJ_TRY(table(store, out, err));
    rj_json_close_object(out);
    return out->failed ? rj_error_nomem(err) : RJ_OK;
}

static rj_status save_table(rj_store *store, const char *name, rj_apache_table *table,
                            rj_error *err)
{
    rj_buf json = {0};
    rj_status rc = rj_apache_table_json(store, table, &json, err);
    rj_path path;
    rj_path_format(&path, "%s/config/%s", store->directory, name);
    if (rc == RJ_OK)
        rc = rj_fs_save(store->fs, path.text, rj_buf_str(&json), err);
    rj_buf_free(&json);
    return rc;
}

/* The store times up to which the log, the queues and the index are on disk. */
static rj_status save_checkpoint(rj_store *store, rj_error *err)
{
    char content[CHECKPOINT_FILE_BYTES] = {0};
    int64_t now_ms = rj_wall_ms();
    rj_put_64(rj_put_64(rj_put_64(content, now_ms), now_ms), now_ms);
    rj_path path;
    return rj_fs_save(store->fs, rj_path_format(&path, "%s/checkpoint", store->directory),
                      (rj_str){content, sizeof content}, err);
}

rj_status rj_apache_export(rj_store *store, rj_error *err)
{
    rj_path path;
    rj_path_format(&path, "%s/config", store->directory);
    RJ_TRY(rj_fs_make_directories(store->fs, path.text, true, err));
    RJ_TRY(save_table(store, "topics.json", rj_apache_topics, err));
    RJ_TRY(save_table(store, "subscriptionGroup.json", rj_apache_groups, err));
    RJ_TRY(save_table(store, "consumerOffset.json", put_offset_table, err));
    return save_checkpoint(store, err);
}
