#include "storage/offsets.h"

#include <stdlib.h>

#include "storage/apache_pending.h"
#include "storage/engine.h"
#include "storage/feed.h"

enum { OFFSET_BYTES = 8 }; /* The row of a local one has a byte more. */

static rj_str group_of(const struct rj_cursor *cursor)
{
    return (rj_str){cursor->group, cursor->group_size};
}

/* The link that points at the group's cursor, or the list's last link. */
static struct rj_cursor **link_to(struct rj_queue *queue, rj_str group)
{
    struct rj_cursor **link = &queue->cursors;
    while (*link && !rj_str_equal(group_of(*link), group))
        link = &(*link)->next;
    return link;
}

static struct rj_cursor *get_cursor(struct rj_queue *queue, rj_str group)
{
    RJ_ASSERT(group.size <= RJ_GROUP_MAX_BYTES);
    struct rj_cursor **link = link_to(queue, group);
    if (!*link && (*link = malloc(sizeof **link + group.size))) {
        **link = (struct rj_cursor){.queue = queue, .queue_offset = -1, .group_size = group.size};
        rj_list_init(&(*link)->unsaved_link);
        memcpy((*link)->group, group.data, group.size);
    }
    return *link;
}

static void move_cursor(rj_store *store, struct rj_cursor *cursor, int64_t queue_offset)
{
    if (cursor->queue_offset == queue_offset)
        return;
    cursor->queue_offset = queue_offset;
    rj_list_move(&store->unsaved, &cursor->unsaved_link);
}

rj_status rj_store_commit_offset(rj_store *store, rj_str group, struct rj_topic *topic,
                                 int32_t queue_id, int64_t queue_offset, rj_error *err)
{
    RJ_ASSERT(queue_offset >= 0);
    rj_state_lock(store);
    bool deleted = topic->deleted;
    struct rj_queue *queue = deleted ? NULL : rj_queue_get(topic, queue_id);
    struct rj_cursor *cursor = queue ? get_cursor(queue, group) : NULL;
    if (cursor && cursor->queue_offset != queue_offset) {
        store->has_local_cursors |= cursor->is_local = store->is_replica;
        move_cursor(store, cursor, queue_offset);
    }
    rj_state_unlock(store);
    if (deleted)
        return rj_error_set(err, RJ_ENOTFOUND, "topic %s has been deleted", topic->name.data);
    return cursor ? RJ_OK : rj_error_nomem(err);
}

int64_t rj_store_committed_offset(rj_store *store, rj_str group, struct rj_topic *topic,
                                  int32_t queue_id)
{
    rj_state_lock(store);
    struct rj_queue *queue = rj_queue_find(topic, queue_id);
    const struct rj_cursor *cursor = queue ? *link_to(queue, group) : NULL;
    int64_t queue_offset = cursor ? cursor->queue_offset : -1;
    rj_state_unlock(store);
    return queue_offset;
}

void rj_store_each_offset(rj_store *store, rj_offset_visitor *visit, void *context)
{
    rj_state_lock(store);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        RJ_QUEUES_EACH (queue, topic) {
            for (const struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next)
                visit(context, group_of(cursor), topic->name, queue->id, cursor->queue_offset);
        }
    }
    rj_state_unlock(store);
}

struct rj_change rj_cursor_change(const struct rj_cursor *cursor)
{
    return rj_change_of_offset(cursor->queue->topic->name, group_of(cursor), cursor->queue->id,
                               cursor->queue_offset);
}

void rj_store_list_local_offsets(rj_store *store, rj_buf *changes)
{
    size_t size_before = changes->size;
    rj_state_lock(store);
    RJ_HASH_EACH (struct rj_topic, topic, store->has_local_cursors ? store->topics : NULL) {
        RJ_QUEUES_EACH (queue, topic) {
            for (const struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next) {
                struct rj_change change = rj_cursor_change(cursor);
                /* A stop leaves those of the other kind, for Apache. */
                if (cursor->is_local && !rj_str_equal(change.text, RJ_CHECKING_GROUP))
                    rj_change_put(changes, &change);
            }
        }
    }
    store->has_local_cursors = changes->size > size_before || changes->failed;
    rj_state_unlock(store);
}

rj_status rj_offsets_follow(rj_store *store, const struct rj_change *change, rj_error *err)
{
    int64_t theirs = change->numbers[1];
    rj_state_lock(store);
    struct rj_topic *topic = rj_topic_find(store, change->name);
    struct rj_queue *queue = topic ? rj_queue_get(topic, (int32_t)change->numbers[0]) : NULL;
    struct rj_cursor *cursor = queue ? get_cursor(queue, change->text) : NULL;
    bool is_taken = change->kind == RJ_CHANGE_OFFSET_TAKEN;
    if (cursor && (is_taken ? cursor->queue_offset == theirs || cursor->queue_offset < 0
                            : !cursor->is_local || cursor->queue_offset < theirs)) {
        if (cursor->is_local)
            rj_list_move(&store->unsaved, &cursor->unsaved_link);
        cursor->is_local = cursor->is_doubted = false;
        move_cursor(store, cursor, theirs);
    }
    rj_state_unlock(store);
    return topic && !cursor ? rj_error_nomem(err) : RJ_OK;
}

void rj_offsets_doubt(rj_store *store)
{
    rj_state_lock(store);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        RJ_QUEUES_EACH (queue, topic) {
            for (struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next)
                cursor->is_doubted = true;
        }
    }
    rj_state_unlock(store);
}

struct offset_key {
    char bytes[RJ_QUEUE_KEY_BYTES + RJ_GROUP_MAX_BYTES];
};

static rj_str key_of(const struct rj_cursor *cursor, struct offset_key *key)
{
    char *end = rj_put_str(rj_put_queue_key(key->bytes, cursor->queue), group_of(cursor));
    return (rj_str){key->bytes, (size_t)(end - key->bytes)};
}

static void put_row(rj_txn *txn, const struct rj_queue *queue, rj_str group, int64_t queue_offset,
                    bool is_local)
{
    char key[RJ_QUEUE_KEY_BYTES + RJ_GROUP_MAX_BYTES], value[OFFSET_BYTES + 1];
    char *end = rj_put_str(rj_put_queue_key(key, queue), group);
    *rj_put_64(value, queue_offset) = 1;
    rj_txn_put(txn, RJ_TABLE_OFFSETS, (rj_str){key, (size_t)(end - key)},
               (rj_str){value, OFFSET_BYTES + is_local});
}

void rj_offsets_put_row(rj_txn *txn, const struct rj_queue *queue, rj_str group,
                        int64_t queue_offset)
{
    put_row(txn, queue, group, queue_offset, false);
}

/* Under the catalog lock, which keeps the cursors alive. */
static rj_status save(rj_store *store, rj_error *err)
{
    rj_list waiting, saving;
    rj_list_init(&waiting);
    rj_list_init(&saving);
    rj_state_lock(store);
    bool any = !rj_list_empty(&store->unsaved);
    rj_state_unlock(store);
    if (!any)
        return RJ_OK;

    /* A cursor that moves meanwhile leaves these lists for `unsaved`. */
    rj_txn txn = rj_txn_write(store->kv);
    rj_state_lock(store);
    rj_list_take_all(&waiting, &store->unsaved);
    for (struct rj_cursor *cursor;
         (cursor = RJ_LIST_FIRST(struct rj_cursor, &waiting, unsaved_link));) {
        struct rj_change change = rj_cursor_change(cursor);
        bool is_local = cursor->is_local;
        rj_feeds_note(store, &change);
        rj_list_move(&saving, &cursor->unsaved_link);
        rj_state_unlock(store);
        put_row(&txn, cursor->queue, change.text, change.numbers[1], is_local);
        rj_state_lock(store);
    }
    rj_state_unlock(store);
    rj_status rc = rj_txn_commit(&txn, err);

    rj_state_lock(store);
    if (rc != RJ_OK)
        rj_list_take_all(&store->unsaved, &saving);
    while (!rj_list_empty(&saving))
        rj_list_remove(saving.next);
    rj_state_unlock(store);
    return rc == RJ_OK ? RJ_OK : rj_error_wrap(err, rc, "save consumer offsets");
}

rj_status rj_store_save_offsets(rj_store *store, rj_error *err)
{
    pthread_mutex_lock(&store->catalog_lock);
    rj_status rc = save(store, err);
    pthread_mutex_unlock(&store->catalog_lock);
    return rc;
}

void rj_offsets_step(void *context)
{
    rj_store *store = context;
    rj_error why;
    if (rj_store_save_offsets(store, &why) != RJ_OK)
        rj_log_limited(store->logger, &store->complaints, RJ_LOG_WARN, "will try again: %s",
                       why.text);
}

rj_status rj_offsets_clamp(rj_store *store, rj_error *err)
{
    rj_state_lock(store);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        RJ_QUEUES_EACH (queue, topic) {
            for (struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next)
                move_cursor(store, cursor, RJ_MIN(cursor->queue_offset, queue->entries.next));
        }
    }
    rj_state_unlock(store);
    return save(store, err);
}

static rj_status load_offset(void *topics_by_id, rj_str key, rj_str value, rj_error *err)
{
    struct rj_queue *queue;
    RJ_TRY(rj_queue_of_key(topics_by_id, key, &queue, err));
    rj_str group = {key.data + RJ_QUEUE_KEY_BYTES, key.size - RJ_QUEUE_KEY_BYTES};
    if (group.size > RJ_GROUP_MAX_BYTES || value.size < OFFSET_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "a consumer offset's row is malformed");
    if (!queue)
        return RJ_OK;
    struct rj_cursor *cursor = get_cursor(queue, group);
    if (!cursor)
        return rj_error_nomem(err);
    cursor->queue_offset = rj_get_i64(value.data);
    cursor->is_local = value.size > OFFSET_BYTES;
    return RJ_OK;
}

rj_status rj_offsets_load(rj_txn *txn, const rj_buf *topics_by_id, rj_error *err)
{
    return rj_txn_each(txn, RJ_TABLE_OFFSETS, load_offset, (void *)topics_by_id, err);
}

rj_status rj_store_put_group(rj_store *store, rj_str group, rj_str json, rj_error *err)
{
    RJ_TRY(rj_name_check("group", group, RJ_GROUP_MAX_BYTES, err));
    rj_txn txn = rj_txn_write(store->kv);
    rj_txn_put(&txn, RJ_TABLE_GROUPS, group, json);
    RJ_TRY(rj_txn_commit(&txn, err));
    rj_feeds_tell(store, &(struct rj_change){.kind = RJ_CHANGE_GROUP, .name = group, .text = json});
    return RJ_OK;
}

/* Those of a group or, if that is absent, those in doubt. */
static void collect_cursors(rj_store *store, rj_str group, rj_buf *cursors)
{
    rj_state_lock(store);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        RJ_QUEUES_EACH (queue, topic) {
            for (struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next) {
                if (group.data ? rj_str_equal(group, group_of(cursor))
                               : cursor->is_doubted && !cursor->is_local)
                    rj_buf_add(cursors, &cursor, sizeof(struct rj_cursor *));
            }
        }
    }
    rj_state_unlock(store);
}

/* Under the catalog lock. Deletes the group too, unless that is absent, and frees the list. */
static rj_status delete_cursors(rj_store *store, rj_str group, rj_buf *list, rj_error *err)
{
    struct rj_cursor **cursors = RJ_BUF_ITEMS(list, struct rj_cursor *);
    size_t count = RJ_BUF_COUNT(list, struct rj_cursor *);
    rj_status rc = list->failed ? rj_error_nomem(err) : RJ_OK;
    if (rc == RJ_OK) {
        rj_txn txn = rj_txn_write(store->kv);
        if (group.data)
            rj_txn_delete(&txn, RJ_TABLE_GROUPS, group);
        for (size_t i = 0; i < count; i++) {
            struct offset_key key;
            rj_txn_delete(&txn, RJ_TABLE_OFFSETS, key_of(cursors[i], &key));
        }
        rc = rj_txn_commit(&txn, err);
    }
    rj_state_lock(store);
    for (size_t i = 0; i < count && rc == RJ_OK; i++) {
        *link_to(cursors[i]->queue, group_of(cursors[i])) = cursors[i]->next;
        rj_list_remove(&cursors[i]->unsaved_link);
        free(cursors[i]);
    }
    rj_state_unlock(store);
    rj_buf_free(list);
    return rc;
}

rj_status rj_store_delete_group(rj_store *store, rj_str group, bool with_offsets, rj_error *err)
{
    RJ_TRY(rj_name_check("group", group, RJ_GROUP_MAX_BYTES, err));
    rj_buf cursors = {0};
    pthread_mutex_lock(&store->catalog_lock);
    if (with_offsets)
        collect_cursors(store, group, &cursors);
    rj_status rc = delete_cursors(store, group, &cursors, err);
    if (rc == RJ_OK)
        rj_feeds_tell(store,
                      &(struct rj_change){RJ_CHANGE_GROUP_GONE, group, RJ_NO_STR, {with_offsets}});
    pthread_mutex_unlock(&store->catalog_lock);
    return rc;
}

rj_status rj_offsets_drop_doubted(rj_store *store, rj_error *err)
{
    rj_buf cursors = {0};
    pthread_mutex_lock(&store->catalog_lock);
    collect_cursors(store, RJ_NO_STR, &cursors);
    rj_status rc = delete_cursors(store, RJ_NO_STR, &cursors, err);
    pthread_mutex_unlock(&store->catalog_lock);
    return rc;
}

rj_status rj_store_each_group(rj_store *store, rj_str only, rj_kv_visitor *visit, void *context,
                              rj_error *err)
{
    rj_txn txn = rj_txn_read(store->kv);
    rj_str json = only.data ? rj_txn_get(&txn, RJ_TABLE_GROUPS, only) : RJ_NO_STR;
    rj_status rc = json.data ? visit(context, only, json, err) : rj_txn_status(&txn, err);
    if (!only.data)
        rc = rj_txn_each(&txn, RJ_TABLE_GROUPS, visit, context, err);
    rj_txn_abort(&txn);
    return rc;
}
