#include "storage/floors.h"

#include "storage/apache_pending.h"
#include "storage/feed.h"
#include "storage/fetch.h"

rj_status rj_topics_snapshot(rj_store *store, rj_buf *topics, rj_error *err)
{
    rj_state_lock(store);
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        struct rj_topic **slot = topic->deleted ? NULL : RJ_BUF_PUSH(topics, struct rj_topic *);
        if (slot)
            *slot = rj_topic_retain(topic);
    }
    rj_state_unlock(store);
    return topics->failed ? rj_error_nomem(err) : RJ_OK;
}

void rj_topics_release(rj_buf *topics)
{
    for (size_t i = 0; i < RJ_BUF_COUNT(topics, struct rj_topic *); i++)
        rj_topic_release(RJ_BUF_ITEMS(topics, struct rj_topic *)[i]);
    rj_buf_free(topics);
}

/* Moves `*queue_id` to the next queue that may have a message below `log_offset`. */
static bool find_queue_below(rj_store *store, const struct rj_topic *topic, int64_t log_offset,
                             int32_t *queue_id)
{
    rj_state_lock(store);
    const struct rj_queue *queue = rj_queue_from(topic, *queue_id);
    while (queue && (queue->entries.floor == queue->entries.next ||
                     queue->entries.floor_log_offset >= log_offset))
        queue = rj_queue_from(topic, queue->id + 1);
    if (queue)
        *queue_id = queue->id;
    rj_state_unlock(store);
    return queue != NULL;
}

static int64_t count_unconsumed(const struct rj_queue *queue, int64_t floor)
{
    /* The offsets on these are only kept for Apache. */
    if (queue->topic->first_line == RJ_LINE_HALVES ||
        rj_str_equal(queue->topic->name, RJ_STR(RJ_TOPIC_OPS)))
        return 0;
    int64_t slowest = queue->cursors ? floor : 0;
    for (const struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next)
        slowest = RJ_MIN(slowest, cursor->queue_offset);
    return floor - RJ_MAX(slowest, queue->entries.floor);
}

/* `log_offset` is at or below that of the message at the floor. */
static void raise_floor(rj_store *store, struct rj_topic *topic, int32_t queue_id, int64_t floor,
                        int64_t log_offset, int64_t *unconsumed)
{
    rj_state_lock(store);
    struct rj_queue *queue = rj_queue_find(topic, queue_id);
    if (queue && floor > queue->entries.floor) {
        *unconsumed += count_unconsumed(queue, floor);
        queue->entries.floor = floor;
        queue->row_stale = true;
        rj_queue_mark_unfiled(store, queue);
        struct rj_change change = rj_floor_change(queue);
        rj_feeds_note(store, &change);
    }
    if (queue)
        queue->entries.floor_log_offset = RJ_MAX(queue->entries.floor_log_offset, log_offset);
    rj_state_unlock(store);
}

rj_status rj_floors_follow(rj_store *store, const struct rj_change *change, rj_error *err)
{
    int64_t floor = change->numbers[1], end = change->numbers[3];
    rj_state_lock(store);
    struct rj_topic *topic = rj_topic_find(store, change->name);
    bool is_known = topic && topic->created_log_offset == change->numbers[2];
    struct rj_queue *queue = is_known ? rj_queue_get(topic, (int32_t)change->numbers[0]) : NULL;
    if (queue && (floor > queue->entries.floor || end > queue->entries.next)) {
        struct rj_consume_queue *entries = &queue->entries;
        /* This replica's log begins after all its records, and its numbering must go on. */
        if (end > entries->next && entries->filed == entries->next)
            rj_consume_queue_restart(entries, end);
        entries->floor = RJ_MAX(entries->floor, RJ_MIN(floor, entries->next));
        queue->row_stale = true;
        rj_queue_mark_unfiled(store, queue);
    }
    rj_state_unlock(store);
    return is_known && !queue ? rj_error_nomem(err) : RJ_OK;
}

/* The log offset of a queue's message, or 0 if it has none there. */
static rj_status locate(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                        int64_t queue_offset, int64_t *log_offset, rj_error *err)
{
    *log_offset = 0;
    rj_status rc = rj_store_log_offset_at(store, topic, queue_id, queue_offset, log_offset, err);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

rj_status rj_floors_raise_to_log(rj_store *store, struct rj_topic *topic, int64_t log_offset,
                                 int64_t *unconsumed, rj_error *err)
{
    for (int32_t id = 0; find_queue_below(store, topic, log_offset, &id); id++) {
        int64_t floor, at;
        rj_status rc = rj_store_search_log_offset(store, topic, id, log_offset, &floor, err);
        if (rc != RJ_OK)
            return topic->deleted ? RJ_OK : rc;
        RJ_TRY(locate(store, topic, id, floor, &at, err));
        raise_floor(store, topic, id, floor, at, unconsumed);
    }
    return RJ_OK;
}

rj_status rj_floors_raise_to_time(rj_store *store, struct rj_topic *topic, int64_t store_ms,
                                  int64_t *unconsumed, rj_error *err)
{
    for (int32_t id = 0; find_queue_below(store, topic, INT64_MAX, &id); id++) {
        int64_t floor;
        rj_status rc = rj_store_search_time(store, topic, id, store_ms, &floor, err);
        if (rc != RJ_OK)
            return topic->deleted ? RJ_OK : rc;
        raise_floor(store, topic, id, floor, 0, unconsumed);
    }
    return RJ_OK;
}

rj_status rj_floors_reach_below(rj_store *store, struct rj_topic *topic, int64_t log_offset,
                                bool *reach, rj_error *err)
{
    *reach = false;
    for (int32_t id = 0; !*reach && find_queue_below(store, topic, log_offset, &id); id++) {
        int64_t first = rj_store_range(store, topic, id).min, at;
        rj_status rc = rj_store_log_offset_at(store, topic, id, first, &at, err);
        if (rc != RJ_OK && rc != RJ_ENOTFOUND)
            return rc;
        *reach = rc == RJ_OK && at < log_offset;
    }
    return RJ_OK;
}

/* Called with the state lock, which it lets go of while it removes a file. */
static rj_status trim_queue(rj_store *store, struct rj_queue *queue, rj_error *err)
{
    struct rj_consume_queue *entries = &queue->entries;
    int64_t per_file = store->queue_files.entries_per_file;
    /* Recovery looks for the entry at the saved floor. */
    int64_t needed = queue->row_stale ? 0 : RJ_MIN(entries->floor, entries->filed - 1);
    for (int64_t next;
         (next = entries->origin - entries->origin % per_file + per_file) <= needed;) {
        rj_state_unlock(store);
        rj_status rc =
            rj_queue_files_remove_one(&store->queue_files, rj_queue_name_of(queue), next - 1, err);
        rj_state_lock(store);
        RJ_TRY(rc);
        if (entries->origin >= next) /* It was empty, and has been restarted since. */
            break;
        entries->origin = next;
        queue->row_stale = true;
        rj_queue_mark_unfiled(store, queue);
    }
    return RJ_OK;
}

rj_status rj_floors_trim_files(rj_store *store, struct rj_topic *topic, int64_t *bytes,
                               rj_error *err)
{
    rj_status rc = RJ_OK;
    pthread_mutex_lock(&store->checkpoint_lock);
    rj_state_lock(store);
    RJ_QUEUES_EACH (queue, topic) {
        if (rc == RJ_OK)
            rc = trim_queue(store, queue, err);
        *bytes += (queue->entries.next - queue->entries.floor) * RJ_ENTRY_BYTES;
    }
    rj_state_unlock(store);
    pthread_mutex_unlock(&store->checkpoint_lock);
    return rc;
}
