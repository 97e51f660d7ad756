#include "storage/feed.h"

#include "storage/engine.h"
#include "storage/floors.h"
#include "storage/leases.h"
#include "storage/offsets.h"
#include "storage/pending_state.h"

static void wake(struct rj_feed *feed)
{
    if (feed->is_armed)
        feed->wake(feed);
    feed->is_armed = false;
}

void rj_feeds_wake(rj_store *store)
{
    RJ_LIST_EACH (struct rj_feed, feed, &store->feeds, link)
        wake(feed);
}

void rj_feeds_note(rj_store *store, const struct rj_change *change)
{
    RJ_LIST_EACH (struct rj_feed, feed, &store->feeds, link) {
        if (feed->is_log_only)
            continue;
        rj_buf *changes = change->kind == RJ_CHANGE_FLOOR ? &feed->late : &feed->early;
        changes->failed |= changes->size > RJ_FEED_MAX_BYTES;
        rj_change_put(changes, change);
        wake(feed);
    }
}

void rj_feeds_tell(rj_store *store, const struct rj_change *change)
{
    rj_state_lock(store);
    rj_feeds_note(store, change);
    rj_state_unlock(store);
}

static void list_queues(const struct rj_topic *topic, rj_buf *offsets, rj_buf *floors)
{
    RJ_QUEUES_EACH (queue, topic) {
        for (const struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next) {
            struct rj_change change = rj_cursor_change(cursor);
            rj_change_put(offsets, &change);
        }
        struct rj_change change = rj_floor_change(queue);
        if (queue->entries.next > 0)
            rj_change_put(floors, &change);
    }
}

/* Under the state lock. */
static void list_memory(rj_store *store, rj_buf *early, rj_buf *late)
{
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        struct rj_topic_conf conf = rj_topic_conf_of(topic);
        struct rj_change change = rj_change_of_topic(&conf);
        if (!topic->deleted)
            rj_change_put(early, &change);
    }
    RJ_HASH_EACH (struct rj_topic, topic, store->topics)
        list_queues(topic, early, late);
    rj_pending_describe(store, late);
    rj_change_put(late, &(struct rj_change){.kind = RJ_CHANGE_LEVEL,
                                            .numbers = {store->written, store->pending.bytes}});
}

static rj_status list_group(void *out, rj_str name, rj_str json, rj_error *err)
{
    (void)err;
    rj_change_put(out, &(struct rj_change){.kind = RJ_CHANGE_GROUP, .name = name, .text = json});
    return RJ_OK;
}

static void list_lease(void *out, const struct rj_lease *lease)
{
    struct rj_change change = rj_lease_change(lease);
    rj_change_put(out, &change);
}

rj_status rj_feed_open(rj_store *store, struct rj_feed *feed, rj_buf *early, rj_buf *late,
                       int64_t *written, rj_error *err)
{
    if (!feed->is_log_only)
        rj_change_put(early, &(struct rj_change){.kind = RJ_CHANGE_BEGIN});
    rj_state_lock(store);
    rj_list_append(&store->feeds, &feed->link);
    *written = store->written;
    if (!feed->is_log_only)
        list_memory(store, early, late);
    rj_state_unlock(store);
    if (feed->is_log_only)
        return RJ_OK;
    /* A row that changes meanwhile is told again afterwards. */
    RJ_TRY(rj_store_each_group(store, RJ_NO_STR, list_group, early, err));
    RJ_TRY(rj_store_each_lease(store, list_lease, early, err));
    rj_change_put(early, &(struct rj_change){.kind = RJ_CHANGE_END});
    return early->failed || late->failed ? rj_error_nomem(err) : RJ_OK;
}

static bool hand_over(rj_buf *from, rj_buf *to)
{
    if (!to || (from->size == 0 && !from->failed))
        return !from->failed;
    rj_buf_add_str(to, rj_buf_str(from));
    to->failed |= from->failed;
    rj_buf_free(from);
    return !to->failed;
}

rj_status rj_feed_take(rj_store *store, struct rj_feed *feed, rj_buf *early, rj_buf *late,
                       int64_t *written, rj_error *err)
{
    rj_state_lock(store);
    *written = store->written;
    bool is_whole = hand_over(&feed->early, early) && hand_over(&feed->late, late);
    rj_state_unlock(store);
    return is_whole ? RJ_OK
                    : rj_error_set(err, RJ_ETOOBIG, "it is behind by over %d MiB of changes",
                                   RJ_FEED_MAX_BYTES >> 20);
}

void rj_feed_arm(rj_store *store, struct rj_feed *feed, int64_t written)
{
    rj_state_lock(store);
    feed->is_armed = true;
    if (store->written > written || feed->early.size > 0)
        wake(feed);
    rj_state_unlock(store);
}

void rj_feed_close(rj_store *store, struct rj_feed *feed)
{
    rj_state_lock(store);
    rj_list_remove(&feed->link);
    rj_state_unlock(store);
    rj_buf_free(&feed->early);
    rj_buf_free(&feed->late);
}
