#include "storage/watch.h"

#include "storage/engine.h"

void rj_watch_init(struct rj_watch *watch, rj_mailbox *mailbox, void (*run)(rj_task *))
{
    *watch = (struct rj_watch){.task.run = run, .mailbox = mailbox};
    rj_list_init(&watch->link);
}

static void fire(struct rj_watch *watch)
{
    rj_list_remove(&watch->link);
    rj_mailbox_post(watch->mailbox, &watch->task);
}

void rj_watches_fire(rj_list *watches)
{
    RJ_LIST_EACH (struct rj_watch, watch, watches, link)
        fire(watch);
}

void rj_watches_ripen_at(rj_store *store, rj_list *watches, int64_t log_offset)
{
    RJ_LIST_EACH (struct rj_watch, watch, watches, link)
        watch->ripe_at = log_offset;
    rj_list_take_all(&store->ripening, watches);
}

void rj_watches_fire_ripe(rj_store *store)
{
    int64_t confirmed = store->confirmed;
    RJ_LIST_EACH (struct rj_watch, watch, &store->ripening, link) {
        if (watch->ripe_at <= confirmed)
            fire(watch);
    }
}

static void await_confirmation(rj_store *store, int64_t log_offset, struct rj_watch *watch)
{
    watch->ripe_at = log_offset;
    if (log_offset <= store->confirmed)
        fire(watch);
    else
        rj_list_append(&store->ripening, &watch->link);
}

bool rj_store_watch_queue(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                          int64_t queue_offset, struct rj_watch *watch)
{
    rj_state_lock(store);
    bool deleted = topic->deleted;
    struct rj_queue *queue = deleted ? NULL : rj_queue_get(topic, queue_id);
    if (deleted || (queue && queue_offset < queue->entries.filed)) {
        fire(watch);
    } else if (queue && queue_offset < queue->entries.next) {
        struct rj_entry entry = rj_entry_get(rj_consume_queue_at(&queue->entries, queue_offset));
        await_confirmation(store, entry.log_offset + entry.size_bytes, watch);
    } else if (queue) {
        rj_list_append(&queue->watches, &watch->link);
    }
    rj_state_unlock(store);
    return deleted || queue;
}

void rj_store_watch_log(rj_store *store, int64_t log_offset, struct rj_watch *watch)
{
    rj_state_lock(store);
    await_confirmation(store, store->failed ? 0 : log_offset, watch);
    rj_state_unlock(store);
}

bool rj_store_unwatch(rj_store *store, struct rj_watch *watch)
{
    rj_state_lock(store);
    bool waiting = !rj_list_empty(&watch->link);
    rj_list_remove(&watch->link);
    rj_state_unlock(store);
    return waiting;
}
