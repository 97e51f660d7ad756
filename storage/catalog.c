#include "storage/catalog.h"

#include <stdlib.h>

#include "storage/engine.h"
#include "storage/feed.h"
#include "storage/flush.h"
#include "storage/meta.h"
#include "storage/pending.h"
#include "storage/watch.h"

enum { ROW_FIXED_BYTES = 34 };

static void free_queue(struct rj_queue *queue)
{
    for (struct rj_cursor *cursor = queue->cursors, *next; cursor; cursor = next) {
        next = cursor->next;
        rj_list_remove(&cursor->unsaved_link);
        free(cursor);
    }
    rj_list_remove(&queue->unfiled_link);
    rj_buf_free(&queue->entries.tail);
    free(queue);
}

void rj_topic_release(struct rj_topic *topic)
{
    if (!topic || --topic->references > 0)
        return;
    struct rj_topic_annex *meter = topic->meter;
    if (meter)
        meter->free(meter);
    free(topic->attributes);
    free(topic);
}

void rj_topic_list_release(rj_buf *topics)
{
    for (size_t i = 0; i < RJ_BUF_COUNT(topics, struct rj_topic *); i++)
        rj_topic_release(RJ_BUF_ITEMS(topics, struct rj_topic *)[i]);
    rj_buf_free(topics);
}

rj_status rj_store_pick_topics(rj_store *store, rj_topic_test *passes, void *context, rj_buf *out,
                               rj_error *err)
{
    rj_state_lock(store);
    for (struct rj_topic *topic = store->topics; topic; topic = topic->hh.next) {
        struct rj_topic **slot =
            passes(context, topic) ? RJ_BUF_PUSH(out, struct rj_topic *) : NULL;
        if (slot)
            *slot = rj_topic_retain(topic);
    }
    rj_state_unlock(store);
    if (!out->failed)
        return RJ_OK;
    rj_topic_list_release(out);
    return rj_error_nomem(err);
}

/* Takes the topic out of the store. Holders of a reference see it deleted, with no queues. */
static void unlink_topic(rj_store *store, struct rj_topic *topic)
{
    topic->deleted = true;
    RJ_ASSERT(store->topics);
    HASH_DEL(store->topics, topic);
    for (size_t id = 0; id < RJ_BUF_COUNT(&topic->queues, struct rj_queue *); id++) {
        struct rj_queue *queue = rj_queue_find(topic, (int32_t)id);
        if (!queue)
            continue;
        rj_watches_fire(&queue->watches);
        store->tail_count -= queue->entries.next - queue->entries.filed;
        free_queue(queue);
    }
    rj_buf_free(&topic->queues);
    rj_topic_release(topic);
}

struct rj_topic *rj_topic_find(rj_store *store, rj_str name)
{
    struct rj_topic *topic;
    RJ_HASH_FIND(store->topics, name, topic);
    return topic && !topic->deleted ? topic : NULL;
}

struct rj_topic *rj_store_topic(rj_store *store, rj_str name)
{
    rj_state_lock(store);
    struct rj_topic *topic = rj_topic_find(store, name);
    topic = topic && topic->permission != RJ_PERM_UNLISTED ? rj_topic_retain(topic) : NULL;
    rj_state_unlock(store);
    return topic;
}

struct rj_queue *rj_queue_get(struct rj_topic *topic, int32_t queue_id)
{
    struct rj_queue *queue = rj_queue_find(topic, queue_id);
    if (queue)
        return queue;
    RJ_ASSERT(queue_id >= 0 && queue_id < RJ_QUEUES_MAX && !topic->deleted);
    size_t slots = RJ_BUF_COUNT(&topic->queues, struct rj_queue *);
    if ((size_t)queue_id >= slots) {
        size_t more = ((size_t)queue_id + 1 - slots) * sizeof(struct rj_queue *);
        char *added = rj_buf_extend(&topic->queues, more);
        topic->queues.failed = false;
        if (!added)
            return NULL;
        memset(added, 0, more);
    }
    queue = calloc(1, sizeof *queue);
    if (!queue)
        return NULL;
    queue->topic = topic;
    queue->id = queue_id;
    rj_list_init(&queue->watches);
    rj_list_init(&queue->unfiled_link);
    RJ_BUF_ITEMS(&topic->queues, struct rj_queue *)[queue_id] = queue;
    return queue;
}

struct rj_queue *rj_queue_from(const struct rj_topic *topic, int32_t queue_id)
{
    for (; (size_t)queue_id < RJ_BUF_COUNT(&topic->queues, struct rj_queue *); queue_id++) {
        struct rj_queue *queue = rj_queue_find(topic, queue_id);
        if (queue)
            return queue;
    }
    return NULL;
}

struct rj_topic_conf rj_topic_conf_of(const struct rj_topic *topic)
{
    return (struct rj_topic_conf){.name = topic->name,
                                  .read_queue_count = topic->read_queue_count,
                                  .write_queue_count = topic->write_queue_count,
                                  .permission = topic->permission,
                                  .sys_flag = topic->sys_flag,
                                  .ordered = topic->ordered,
                                  .multi_tag = topic->multi_tag,
                                  .attributes = rj_str_of(topic->attributes),
                                  .created_log_offset = topic->created_log_offset};
}

static void visit_topic(const struct rj_topic *topic, rj_topic_visitor *visit, void *context)
{
    if (!topic || topic->deleted || topic->permission == RJ_PERM_UNLISTED)
        return;
    struct rj_topic_conf conf = rj_topic_conf_of(topic);
    visit(context, &conf);
}

void rj_store_each_topic(rj_store *store, rj_str only, rj_topic_visitor *visit, void *context)
{
    rj_state_lock(store);
    if (only.data) {
        visit_topic(rj_topic_find(store, only), visit, context);
    } else {
        RJ_HASH_EACH (struct rj_topic, topic, store->topics)
            visit_topic(topic, visit, context);
    }
    rj_state_unlock(store);
}

size_t rj_store_topic_count(rj_store *store)
{
    rj_state_lock(store);
    size_t count = HASH_COUNT(store->topics);
    rj_state_unlock(store);
    return count;
}

/* A topic that counts as deleted until `configure` shows it. That holds its place in the table, so
 * that nothing can fail once LMDB has committed. */
static struct rj_topic *add_hidden_topic(rj_store *store, rj_str name, uint64_t id,
                                         int64_t created_log_offset)
{
    struct rj_topic *topic = calloc(1, sizeof *topic + name.size + 1);
    if (!topic)
        return NULL;
    topic->name = (rj_str){memcpy(topic + 1, name.data, name.size), name.size};
    topic->references = 1;
    topic->deleted = true;
    topic->id = id;
    topic->key_hash = rj_key_hash_of_topic(name);
    topic->first_line = rj_first_line_of(name);
    topic->created_log_offset = created_log_offset;
    if (RJ_HASH_ADD(store->topics, topic->name, topic))
        return topic;
    free(topic);
    return NULL;
}

/* Takes over `attributes`. */
static void configure(struct rj_topic *topic, const struct rj_topic_conf *conf, char *attributes)
{
    topic->read_queue_count = conf->read_queue_count;
    topic->write_queue_count = conf->write_queue_count;
    topic->permission = conf->permission;
    topic->sys_flag = conf->sys_flag;
    topic->ordered = conf->ordered;
    topic->multi_tag = conf->multi_tag;
    free(topic->attributes);
    topic->attributes = attributes;
    if (conf->has_created)
        topic->created_log_offset = conf->created_log_offset;
    topic->rules = 0;
    topic->deleted = false;
}

void rj_catalog_put_row(rj_txn *txn, const struct rj_topic *topic, int64_t created_log_offset,
                        const struct rj_topic_conf *conf)
{
    rj_buf row = {0};
    char *at = rj_buf_extend(&row, ROW_FIXED_BYTES + conf->attributes.size);
    if (at) {
        at = rj_put_64(rj_put_64(at, topic->id), created_log_offset);
        at = rj_put_32(rj_put_32(at, conf->read_queue_count), conf->write_queue_count);
        at = rj_put_32(rj_put_32(at, conf->permission), conf->sys_flag);
        *at++ = (char)conf->ordered;
        *at++ = (char)conf->multi_tag;
        rj_put_str(at, conf->attributes);
    }
    rj_txn_put_buf(txn, RJ_TABLE_TOPICS, topic->name, &row);
    rj_buf_free(&row);
}

static rj_status check_conf(const struct rj_topic_conf *conf, rj_error *err)
{
    RJ_TRY(rj_name_check("topic", conf->name, RJ_LONG_TOPIC_MAX_BYTES, err));
    if (conf->read_queue_count < 0 || conf->read_queue_count > RJ_QUEUES_MAX ||
        conf->write_queue_count < 0 || conf->write_queue_count > RJ_QUEUES_MAX)
        return rj_error_set(err, RJ_EINVAL, "topic %.*s: a queue count must be from 0 to %d",
                            RJ_SHOW(conf->name), RJ_QUEUES_MAX);
    return RJ_OK;
}

static rj_status load_topic(void *context, rj_str name, rj_str row, rj_error *err)
{
    rj_store *store = context;
    if (row.size < ROW_FIXED_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "the row of topic %.*s is cut short", RJ_SHOW(name));
    struct rj_topic_conf conf = {
        .name = name,
        .read_queue_count = rj_get_i32(row.data + 16),
        .write_queue_count = rj_get_i32(row.data + 20),
        .permission = rj_get_i32(row.data + 24),
        .sys_flag = rj_get_i32(row.data + 28),
        .ordered = row.data[32],
        .multi_tag = row.data[33],
        .attributes = {row.data + ROW_FIXED_BYTES, row.size - ROW_FIXED_BYTES},
    };
    if (check_conf(&conf, err) != RJ_OK)
        return RJ_ECORRUPT;
    struct rj_topic *topic =
        add_hidden_topic(store, name, rj_get_u64(row.data), rj_get_i64(row.data + 8));
    char *attributes = topic ? rj_str_copy(conf.attributes) : NULL;
    if (!attributes)
        return rj_error_nomem(err);
    configure(topic, &conf, attributes);
    return RJ_OK;
}

static rj_status note_name(void *names, rj_str name, rj_str value, rj_error *err)
{
    (void)value;
    if (rj_name_check("deleted topic", name, RJ_LONG_TOPIC_MAX_BYTES, err) != RJ_OK)
        return RJ_ECORRUPT;
    rj_buf_add_str(names, name);
    rj_buf_add(names, "", 1);
    return ((rj_buf *)names)->failed ? rj_error_nomem(err) : RJ_OK;
}

/* Removes the directories of deleted topics. Until that is done, their names stay listed. */
static rj_status bury_doomed(rj_store *store, rj_error *err)
{
    rj_buf names = {0};
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_txn_each(&txn, RJ_TABLE_DOOMED, note_name, &names, err);
    rj_txn_abort(&txn);
    RJ_NAMES_EACH (name, &names) {
        if (rc == RJ_OK)
            rc = rj_queue_files_remove_topic(&store->queue_files, name, err);
    }
    if (rc == RJ_OK && names.size > 0) {
        txn = rj_txn_write(store->kv);
        rj_txn_delete_prefix(&txn, RJ_TABLE_DOOMED, RJ_NO_STR);
        rc = rj_txn_commit(&txn, err);
    }
    rj_buf_free(&names);
    return rc;
}

/* A new topic owns every record of its name from the log's end on, so none may lie there already.
 * A write that could not be undone leaves some, and so does a truncation that failed. */
static rj_status clear_log_end(rj_store *store, rj_error *err)
{
    RJ_TRY(rj_store_health(store, err));
    pthread_mutex_lock(&store->append_lock);
    rj_status rc = rj_commitlog_erase_litter(&store->log, err);
    pthread_mutex_unlock(&store->append_lock);
    return rc;
}

struct change {
    struct rj_topic *topic;
    char *attributes;
};

static rj_status stage_changes(rj_store *store, const struct rj_topic_conf *confs, size_t count,
                               struct change *changes, rj_error *err)
{
    for (size_t i = 0; i < count; i++) {
        RJ_TRY(check_conf(&confs[i], err));
        struct rj_topic *topic = rj_topic_find(store, confs[i].name);
        if (!topic)
            RJ_TRY(clear_log_end(store, err));
        rj_state_lock(store);
        if (!topic)
            topic = add_hidden_topic(store, confs[i].name, store->next_topic_id++, store->written);
        rj_state_unlock(store);
        changes[i] = (struct change){topic, rj_str_copy(confs[i].attributes)};
        if (!changes[i].topic || !changes[i].attributes)
            return rj_error_nomem(err);
    }
    return RJ_OK;
}

static rj_status commit_changes(rj_store *store, const struct rj_topic_conf *confs, size_t count,
                                const struct change *changes, rj_error *err)
{
    rj_txn txn = rj_txn_write(store->kv);
    for (size_t i = 0; i < count; i++) {
        const struct rj_topic *topic = changes[i].topic;
        rj_catalog_put_row(&txn, topic,
                           confs[i].has_created ? confs[i].created_log_offset
                                                : topic->created_log_offset,
                           &confs[i]);
    }
    rj_meta_put(&txn, RJ_META_NEXT_TOPIC_ID, &(int64_t){(int64_t)store->next_topic_id}, 1);
    return rj_txn_commit(&txn, err);
}

rj_status rj_store_put_topics(rj_store *store, const struct rj_topic_conf *confs, size_t count,
                              rj_error *err)
{
    struct change *changes = calloc(count + 1, sizeof *changes);
    if (!changes)
        return rj_error_nomem(err);
    pthread_mutex_lock(&store->catalog_lock);
    rj_status rc = bury_doomed(store, err); /* A new topic must not inherit old files. */
    if (rc == RJ_OK)
        rc = stage_changes(store, confs, count, changes, err);
    if (rc == RJ_OK)
        rc = commit_changes(store, confs, count, changes, err);
    rj_state_lock(store);
    for (size_t i = 0; i < count; i++) {
        if (rc == RJ_OK) {
            configure(changes[i].topic, &confs[i], changes[i].attributes);
            struct rj_topic_conf conf = rj_topic_conf_of(changes[i].topic);
            struct rj_change change = rj_change_of_topic(&conf);
            rj_feeds_note(store, &change);
            continue;
        }
        free(changes[i].attributes);
        if (changes[i].topic && changes[i].topic->deleted)
            unlink_topic(store, changes[i].topic);
    }
    rj_state_unlock(store);
    pthread_mutex_unlock(&store->catalog_lock);
    free(changes);
    return rc;
}

static rj_status delete_topic(rj_store *store, struct rj_topic *topic, rj_error *err)
{
    char id[8];
    rj_put_64(id, topic->id);
    rj_txn txn = rj_txn_write(store->kv);
    rj_txn_delete(&txn, RJ_TABLE_TOPICS, topic->name);
    rj_txn_delete_prefix(&txn, RJ_TABLE_QUEUES, (rj_str){id, sizeof id});
    rj_txn_delete_prefix(&txn, RJ_TABLE_OFFSETS, (rj_str){id, sizeof id});
    rj_txn_put(&txn, RJ_TABLE_DOOMED, topic->name, RJ_NO_STR);
    RJ_TRY(rj_txn_commit(&txn, err));

    /* Under the append lock, so that every record of this topic lies below `written`, where a
     * successor of the same name will begin. */
    pthread_mutex_lock(&store->append_lock);
    rj_state_lock(store);
    rj_feeds_note(store, &(struct rj_change){.kind = RJ_CHANGE_TOPIC_GONE, .name = topic->name});
    unlink_topic(store, topic);
    rj_state_unlock(store);
    pthread_mutex_unlock(&store->append_lock);

    rj_file_cache_forget(&store->queue_files.readers, rj_get_u64(id));
    rj_error why;
    if (bury_doomed(store, &why) != RJ_OK)
        rj_log(store->logger, RJ_LOG_WARN, "a deleted topic's files stay for now: %s", why.text);
    return RJ_OK;
}

rj_status rj_store_delete_topic(rj_store *store, rj_str name, rj_error *err)
{
    pthread_mutex_lock(&store->checkpoint_lock);
    pthread_mutex_lock(&store->catalog_lock);
    struct rj_topic *topic = rj_topic_find(store, name);
    rj_status rc = topic ? delete_topic(store, topic, err) : RJ_OK;
    pthread_mutex_unlock(&store->catalog_lock);
    pthread_mutex_unlock(&store->checkpoint_lock);
    return rc;
}

rj_status rj_catalog_load(rj_store *store, rj_error *err)
{
    int64_t next_id = 1;
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_meta_get(&txn, RJ_META_NEXT_TOPIC_ID, &next_id, 1, err);
    if (rc == RJ_OK)
        rc = rj_txn_each(&txn, RJ_TABLE_TOPICS, load_topic, store, err);
    rj_txn_abort(&txn);
    store->next_topic_id = (uint64_t)next_id;
    return rc == RJ_OK && !store->read_only ? bury_doomed(store, err) : rc;
}

void rj_catalog_free(rj_store *store)
{
    RJ_HASH_EACH (struct rj_topic, topic, store->topics)
        unlink_topic(store, topic);
}

rj_status rj_catalog_clamp(rj_store *store, int64_t log_end, rj_error *err)
{
    rj_txn txn = rj_txn_write(store->kv);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        if (topic->created_log_offset <= log_end)
            continue;
        struct rj_topic_conf conf = rj_topic_conf_of(topic);
        rj_catalog_put_row(&txn, topic, log_end, &conf);
        rj_state_lock(store);
        topic->created_log_offset = log_end;
        rj_state_unlock(store);
    }
    return rj_txn_commit(&txn, err);
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t left = (*(struct rj_topic *const *)a)->id, right = (*(struct rj_topic *const *)b)->id;
    return (left > right) - (left < right);
}

rj_status rj_catalog_by_id(rj_store *store, rj_buf *topics, rj_error *err)
{
    size_t count = 0;
    struct rj_topic **all =
        (void *)rj_buf_extend(topics, HASH_COUNT(store->topics) * sizeof(void *));
    if (!all)
        return rj_error_nomem(err);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics)
        all[count++] = topic;
    qsort(all, count, sizeof(void *), compare_ids);
    return RJ_OK;
}

char *rj_put_queue_key(char *out, const struct rj_queue *queue)
{
    return rj_put_32(rj_put_64(out, queue->topic->id), queue->id);
}

rj_status rj_queue_of_key(const rj_buf *topics_by_id, rj_str key, struct rj_queue **out,
                          rj_error *err)
{
    *out = NULL;
    if (key.size < RJ_QUEUE_KEY_BYTES || rj_get_u32(key.data + 8) >= RJ_QUEUES_MAX)
        return rj_error_set(err, RJ_ECORRUPT, "a row names an impossible queue");
    const struct rj_topic probe = {.id = rj_get_u64(key.data)}, *wanted = &probe;
    struct rj_topic **found =
        bsearch(&wanted, topics_by_id->data, topics_by_id->size / sizeof(void *), sizeof(void *),
                compare_ids);
    if (!found)
        return RJ_OK;
    *out = rj_queue_get(*found, rj_get_i32(key.data + 8));
    return *out ? RJ_OK : rj_error_nomem(err);
}
