#include "client/auto_batch.h"

#include <stdlib.h>

#include "client/lanes.h"
#include "common/clock.h"

static struct rj_send **batch_slot(const struct rj_send *send)
{
    const struct rj_route *route = send->route;
    size_t index = rj_send_is_pinned(send) ? (size_t)(send->queue - route->write_queues)
                                           : route->write_queue_count;
    return &send->place->batches[index];
}

static void release_batch(struct rj_send *batch)
{
    *batch_slot(batch) = NULL;
    rj_list_remove(&batch->task.link);
    ev_timer_stop(batch->sender->client->loop->ev, &batch->timer);
    batch->deadline_ms = rj_monotonic_ms() + batch->timeout_ms;
    rj_lanes_enter(batch);
}

void rj_auto_batch_release(struct rj_sender *sender, const struct rj_sender_topic *topic)
{
    RJ_LIST_EACH (struct rj_send, batch, &sender->open_batches, task.link) {
        if (!topic || batch->place == topic)
            release_batch(batch);
    }
}

static void on_batch_delay(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    release_batch(RJ_CONTAINER(timer, struct rj_send, timer));
}

static struct rj_send *open_batch(const struct rj_send *first)
{
    struct rj_send *batch = rj_send_new_batch(first);
    if (!batch)
        return NULL;
    batch->sender = first->sender;
    batch->place = first->place;
    rj_send_set_queue(batch, first->route, first->queue);
    rj_list_append(&batch->sender->open_batches, &batch->task.link);
    rj_send_start_timer(batch, on_batch_delay, rj_send_conf(batch)->batch_delay_ms);
    return batch;
}

bool rj_auto_batch_join(struct rj_send *send)
{
    const rj_client_conf *conf = rj_send_conf(send);
    struct rj_sender_topic *topic = send->place;
    if (!topic->batches)
        topic->batches = calloc(topic->route->write_queue_count + 1, sizeof(struct rj_send *));
    if (!topic->batches)
        return false;
    struct rj_send **slot = batch_slot(send);
    size_t max_bytes = (size_t)RJ_MIN(conf->batch_max_bytes, conf->message_max_bytes);
    size_t size = rj_send_entry_size(send);
    bool joins = send->may_join && !send->waiter && size <= max_bytes;
    if (*slot && (!joins || (*slot)->entries.size + size > max_bytes))
        release_batch(*slot);
    if (joins && !*slot)
        *slot = open_batch(send);
    if (!joins || !*slot)
        return false;
    rj_send_join(*slot, send);
    if ((*slot)->member_count >= (size_t)conf->batch_max_count)
        release_batch(*slot);
    return true;
}
