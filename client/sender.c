#include "client/sender.h"

#include <stdlib.h>

#include "client/attempts.h"
#include "client/auto_batch.h"
#include "client/lanes.h"
#include "client/routes.h"
#include "common/clock.h"

static void wake_up(void *context)
{
    (void)context; /* The end of the turn does the work. */
}

void rj_sender_hurry(struct rj_sender *sender)
{
    sender->hurriers++;
    if (sender->client->conf->auto_batch)
        rj_loop_call(sender->client->loop, wake_up, NULL);
}

void rj_sender_relax(struct rj_sender *sender)
{
    sender->hurriers--;
}

void rj_sender_end_turn(struct rj_sender *sender)
{
    if (sender->hurriers > 0)
        rj_auto_batch_release(sender, NULL);
    if (!rj_list_empty(&sender->finished))
        rj_send_queue_finish(sender->queue, &sender->finished);
}

/* Gives the send a writable route, and its queue if it is pinned. False if it has finished. */
static bool take_queue(struct rj_send *send, struct rj_route *route)
{
    const struct rj_placement *placement = &send->placement;
    size_t count = route->write_queue_count, index = 0;
    if (placement->by_hash)
        index = (size_t)abs(placement->hash % (int32_t)count);
    else if (placement->select)
        index = placement->select(placement->context, route->write_queues, count);
    if (index < count)
        rj_send_set_queue(send, route, &route->write_queues[index]);
    else
        rj_send_finish(send, rj_error_set(&send->why, RJ_EINVAL,
                                          "the selector chose none of the %zu queues", count));
    return index < count;
}

static void place(struct rj_send *send)
{
    if (take_queue(send, send->place->route) &&
        !(rj_send_conf(send)->auto_batch && rj_auto_batch_join(send)))
        rj_lanes_enter(send);
}

static void unpark(struct rj_send *send)
{
    rj_list_remove(&send->task.link);
    ev_timer_stop(send->sender->client->loop->ev, &send->timer);
}

static void on_parked_too_long(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    struct rj_send *send = RJ_CONTAINER(timer, struct rj_send, timer);
    unpark(send);
    rj_send_finish(send,
                   rj_error_set(&send->why, RJ_ETIMEDOUT, "no name server answered within %lld ms",
                                (long long)send->timeout_ms));
}

static struct rj_sender_topic *find_topic(struct rj_sender *sender, const char *name)
{
    rj_str key = rj_str_of(name);
    struct rj_sender_topic *topic;
    RJ_HASH_FIND(sender->topics, key, topic);
    return topic;
}

static struct rj_sender_topic *need_topic(struct rj_sender *sender, const char *name)
{
    struct rj_sender_topic *topic = find_topic(sender, name);
    if (topic)
        return topic;
    size_t size = strlen(name);
    topic = calloc(1, sizeof *topic + size + 1);
    if (!topic)
        return NULL;
    rj_str key = {memcpy(topic->name, name, size), size};
    rj_list_init(&topic->parked);
    /* Or producers that send once would all take the first queue. */
    topic->turn = (size_t)rj_monotonic_ns() / 1000;
    pthread_mutex_lock(&sender->lock);
    bool added = RJ_HASH_ADD(sender->topics, key, topic);
    pthread_mutex_unlock(&sender->lock);
    if (added)
        return topic;
    free(topic);
    return NULL;
}

static void remove_topic(struct rj_sender *sender, struct rj_sender_topic *topic)
{
    pthread_mutex_lock(&sender->lock);
    HASH_DELETE(hh, sender->topics, topic);
    pthread_mutex_unlock(&sender->lock);
    rj_route_release(topic->route);
    free(topic->batches);
    free(topic);
}

static void run_send(rj_task *task)
{
    struct rj_send *send = RJ_CONTAINER(task, struct rj_send, task);
    struct rj_sender *sender = send->sender;
    send->place = need_topic(sender, send->topic);
    if (send->place && rj_sender_topic_is_writable(send->place)) {
        place(send);
    } else if (!send->place ||
               rj_client_refresh_route(sender->client, send->topic, NULL) != RJ_OK) {
        rj_send_finish(send, rj_error_nomem(&send->why));
    } else {
        rj_list_append(&send->place->parked, &send->task.link);
        rj_send_start_timer(send, on_parked_too_long, send->deadline_ms - rj_monotonic_ms());
    }
}

/* The topic's route if it is writable, with a reference. A topic that has one is never removed. */
static struct rj_route *direct_route(struct rj_send *send)
{
    struct rj_sender *sender = send->sender;
    /* On a connection of its own, the send would overtake those that are queued. */
    if (!send->waiter || !sender->lines || !rj_send_queue_is_empty(sender->queue))
        return NULL;
    pthread_mutex_lock(&sender->lock);
    struct rj_sender_topic *topic = send->place = find_topic(sender, send->topic);
    struct rj_route *route =
        topic && rj_sender_topic_is_writable(topic) ? rj_route_retain(topic->route) : NULL;
    pthread_mutex_unlock(&sender->lock);
    return route;
}

void rj_sender_send(struct rj_sender *sender, struct rj_send *send)
{
    send->sender = sender;
    send->deadline_ms = rj_monotonic_ms() + send->timeout_ms;
    struct rj_route *route = direct_route(send);
    if (!route) {
        send->task.run = run_send;
        rj_mailbox_post(&sender->client->loop->mailbox, &send->task);
    } else if (take_queue(send, route)) {
        rj_attempt_directly(send);
    }
    rj_route_release(route);
}

void rj_sender_on_route(struct rj_sender *sender, struct rj_route *route)
{
    struct rj_sender_topic *topic = need_topic(sender, route->topic);
    if (!topic) { /* So that the next send is told again. */
        rj_client_unwatch(sender->client, route->topic);
        return;
    }
    rj_auto_batch_release(sender, topic);
    free(topic->batches);
    topic->batches = NULL;
    pthread_mutex_lock(&sender->lock);
    rj_route_release(topic->route);
    topic->route = rj_route_retain(route);
    pthread_mutex_unlock(&sender->lock);
}

void rj_sender_on_lookup(struct rj_sender *sender, const char *name, rj_status status,
                         const rj_error *why)
{
    struct rj_sender_topic *topic = find_topic(sender, name);
    if (!topic)
        return;
    RJ_LIST_EACH (struct rj_send, send, &topic->parked, task.link) {
        unpark(send);
        if (rj_sender_topic_is_writable(topic))
            place(send);
        else if (status != RJ_OK)
            rj_send_finish(send, rj_error_set(&send->why, status, "%s", why->text));
        else
            rj_send_finish(send,
                           rj_error_set(&send->why, RJ_ENOTFOUND,
                                        "it has no writable queue on a broker with a master"));
    }
    if (!topic->route) { /* A mistyped name is not asked about for ever. */
        rj_client_unwatch(sender->client, name);
        remove_topic(sender, topic);
    }
}

void rj_sender_init(struct rj_sender *sender)
{
    pthread_mutex_init(&sender->lock, NULL);
    rj_list_init(&sender->open_batches);
    rj_list_init(&sender->finished);
}

void rj_sender_destroy(struct rj_sender *sender)
{
    RJ_HASH_EACH (struct rj_sender_topic, topic, sender->topics)
        remove_topic(sender, topic);
    rj_avoidance_free(&sender->avoidance);
    rj_lines_free(sender->lines);
    pthread_mutex_destroy(&sender->lock);
}
