#include "client/sender.h"

#include <stdlib.h>

#include "client/links.h"
#include "client/routes.h"
#include "common/clock.h"
#include "common/hash.h"

enum {
    /* After a broker could not be reached, without and with sendLatencyFaultEnable. */
    UNREACHABLE_MS = 3000,
    ISOLATED_MS = 10000,
};

struct rj_sender_topic {
    UT_hash_handle hh;
    struct rj_route *route; /* Or NULL. */
    size_t turn;
    rj_list parked; /* Sends that wait for a route with a writable queue. */
    /* The open batch of each writable queue, then of the messages that go in turn. Or NULL. */
    struct rj_send **batches;
    char name[];
};

static const rj_client_conf *conf_of(const struct rj_send *send)
{
    return send->sender->client->conf;
}

static bool is_pinned(const struct rj_send *send)
{
    return send->placement.by_hash || send->placement.select;
}

static bool is_writable(const struct rj_sender_topic *topic)
{
    return topic->route && topic->route->write_queue_count > 0;
}

static void set_queue(struct rj_send *send, struct rj_route *route, const rj_message_queue *queue)
{
    rj_route_retain(route);
    rj_route_release(send->route);
    send->route = route;
    send->queue = queue;
}

static void start_timer(struct rj_send *send, void (*expire)(struct ev_loop *, ev_timer *, int),
                        int64_t after_ms)
{
    ev_timer_init(&send->timer, expire, (double)after_ms / 1e3, 0);
    ev_timer_start(send->sender->client->loop->ev, &send->timer);
}

/* A send that an earlier attempt has stored has not failed. */
static void finish(struct rj_send *send, rj_status status)
{
    struct rj_sender *sender = send->sender;
    send->status = send->receipt.route ? RJ_OK : status;
    if (send->status != RJ_OK && send->attempts > 1)
        rj_error_prefix(&send->why, "send to topic %s, attempt %d", send->topic, send->attempts);
    else if (send->status != RJ_OK)
        rj_error_prefix(&send->why, "send to topic %s", send->topic);
    if (send->waiter) {
        sem_post(send->waiter);
    } else if (send->member_count == 0) {
        rj_list_append(&sender->finished, &send->task.link);
    } else {
        RJ_LIST_EACH (struct rj_send, member, &send->members, task.link) {
            member->status = send->status;
            if (send->status != RJ_OK)
                member->why = send->why;
        }
        rj_list_take_all(&sender->finished, &send->members);
        rj_send_free(send);
    }
}

/* ---- Attempts ---- */

static bool has_attempts_left(const struct rj_send *send)
{
    const rj_client_conf *conf = conf_of(send);
    return send->attempts <= (send->waiter ? conf->send_retries : conf->async_retries);
}

static bool has_other_broker(const struct rj_send *send)
{
    const struct rj_route *route = send->route;
    return !is_pinned(send) && route->write_queues[0].broker_name !=
                                   route->write_queues[route->write_queue_count - 1].broker_name;
}

/* A broker that has gone silent must not use up the time in which another could be tried. */
static int64_t attempt_timeout_ms(const struct rj_send *send, int64_t left_ms)
{
    int64_t limit_ms = conf_of(send)->attempt_timeout_ms;
    if (!has_attempts_left(send))
        return left_ms;
    if (limit_ms > 0)
        return RJ_MIN(left_ms, limit_ms);
    return has_other_broker(send) ? left_ms - left_ms / 3 : left_ms;
}

/* A pinned send stays with its queue, whose master may have changed. */
static void choose_queue(struct rj_send *send, int64_t now_ms)
{
    struct rj_sender_topic *topic = send->place;
    struct rj_route *route = is_writable(topic) ? topic->route : send->route;
    if (!is_pinned(send)) {
        const char *failed_broker = send->attempts > 0 ? send->queue->broker_name : NULL;
        set_queue(
            send, route,
            rj_next_queue(&send->sender->avoidance, route, &topic->turn, failed_broker, now_ms));
        return;
    }
    for (size_t i = 0; route != send->route && i < route->write_queue_count; i++) {
        const rj_message_queue *queue = &route->write_queues[i];
        if (queue->queue_id == send->queue->queue_id &&
            strcmp(queue->broker_name, send->queue->broker_name) == 0)
            set_queue(send, route, queue);
    }
}

static rj_request_done_fn end_attempt;

static void attempt(struct rj_send *send)
{
    int64_t now_ms = rj_monotonic_ms();
    if (now_ms >= send->deadline_ms) {
        finish(send, rj_error_set(&send->why, RJ_ETIMEDOUT, "its %lld ms passed before it was sent",
                                  (long long)send->timeout_ms));
        return;
    }
    choose_queue(send, now_ms);
    send->attempts++;
    send->attempt_began_ms = now_ms;
    const struct rj_route_broker *broker = rj_route_broker(send->route, send->queue->broker_name);
    if (!broker || !broker->master) {
        rj_error why;
        rj_error_format(&why, "broker %s has no master", send->queue->broker_name);
        end_attempt(&send->request, RJ_ENETWORK, NULL, &why);
        return;
    }
    rj_send_make_request(send, conf_of(send));
    send->request.address = broker->master;
    send->request.timeout_ms = attempt_timeout_ms(send, send->deadline_ms - now_ms);
    send->request.done = end_attempt;
    rj_links_dispatch(send->sender->client, &send->request);
}

/* Java's retryResponseCodes: what another broker, or a later moment, may not answer. */
static bool is_worth_retrying(int code)
{
    enum { SYSTEM_BUSY = 2, NO_BUYER_ID = 204, NOT_IN_CURRENT_UNIT = 205, GO_AWAY = 1500 };
    return code == RJ_REPLY_SYSTEM_ERROR || code == SYSTEM_BUSY ||
           code == RJ_REPLY_SERVICE_NOT_AVAILABLE || code == RJ_REPLY_NO_PERMISSION ||
           code == RJ_REPLY_TOPIC_NOT_EXIST || code == NO_BUYER_ID || code == NOT_IN_CURRENT_UNIT ||
           code == GO_AWAY;
}

static void judge_broker(struct rj_send *send, bool unreachable, int64_t now_ms)
{
    bool by_latency = conf_of(send)->avoid_slow_brokers;
    int64_t avoid_ms = by_latency ? rj_avoidance_for_latency(now_ms - send->attempt_began_ms) : 0;
    if (unreachable)
        avoid_ms = by_latency ? ISOLATED_MS : UNREACHABLE_MS;
    if (avoid_ms > 0)
        rj_avoid(&send->sender->avoidance, send->queue->broker_name, now_ms + avoid_ms);
}

static void end_attempt(struct rj_request *request, rj_status status,
                        const struct rj_command *reply, const rj_error *why)
{
    struct rj_send *send = RJ_CONTAINER(request, struct rj_send, request);
    if (reply)
        status = rj_send_read_reply(send, reply);
    else if (status != RJ_OK)
        send->why = *why;
    bool unreachable = status == RJ_ENETWORK || status == RJ_ETIMEDOUT || status == RJ_EPROTO;
    bool again = unreachable || (reply && is_worth_retrying(reply->head.code));
    if (again)
        (void)rj_client_refresh_route(send->sender->client, send->topic, NULL);
    if (reply && status == RJ_OK && send->receipt.status != RJ_SEND_OK)
        again = conf_of(send)->retry_unless_ok && has_other_broker(send);
    int64_t now_ms = rj_monotonic_ms();
    judge_broker(send, unreachable, now_ms);
    if (again && has_attempts_left(send) && now_ms < send->deadline_ms)
        attempt(send);
    else
        finish(send, status);
}

/* ---- Automatic batches ---- */

static struct rj_send **batch_slot(const struct rj_send *send)
{
    const struct rj_route *route = send->route;
    size_t index =
        is_pinned(send) ? (size_t)(send->queue - route->write_queues) : route->write_queue_count;
    return &send->place->batches[index];
}

static void release_batch(struct rj_send *batch)
{
    *batch_slot(batch) = NULL;
    rj_list_remove(&batch->task.link);
    ev_timer_stop(batch->sender->client->loop->ev, &batch->timer);
    batch->deadline_ms = rj_monotonic_ms() + batch->timeout_ms;
    attempt(batch);
}

/* Those of one topic, or if it is NULL of all. */
static void release_batches(struct rj_sender *sender, const struct rj_sender_topic *topic)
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
    set_queue(batch, first->route, first->queue);
    rj_list_append(&batch->sender->open_batches, &batch->task.link);
    start_timer(batch, on_batch_delay, conf_of(batch)->batch_delay_ms);
    return batch;
}

/* False if the send must go alone. It then follows the batch that it could not join. */
static bool join_batch(struct rj_send *send)
{
    const rj_client_conf *conf = conf_of(send);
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
        release_batches(sender, NULL);
    if (!rj_list_empty(&sender->finished))
        rj_send_queue_finish(sender->queue, &sender->finished);
}

/* ---- Topics and their routes ---- */

/* The topic has writable queues. */
static void place(struct rj_send *send)
{
    struct rj_route *route = send->place->route;
    const struct rj_placement *placement = &send->placement;
    size_t count = route->write_queue_count, index = 0;
    if (placement->by_hash)
        index = (size_t)abs(placement->hash % (int32_t)count);
    else if (placement->select)
        index = placement->select(placement->context, route->write_queues, count);
    if (index >= count) {
        finish(send, rj_error_set(&send->why, RJ_EINVAL,
                                  "the selector chose none of the %zu queues", count));
        return;
    }
    set_queue(send, route, &route->write_queues[index]);
    if (!conf_of(send)->auto_batch || !join_batch(send))
        attempt(send);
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
    finish(send, rj_error_set(&send->why, RJ_ETIMEDOUT, "no name server answered within %lld ms",
                              (long long)send->timeout_ms));
}

static struct rj_sender_topic *find_topic(struct rj_sender *sender, const char *name)
{
    rj_str key = rj_str_of(name);
    struct rj_sender_topic *topic;
    RJ_HASH_FIND(sender->topics, key, topic);
    return topic;
}

static struct rj_sender_topic *add_topic(struct rj_sender *sender, const char *name)
{
    size_t size = strlen(name);
    struct rj_sender_topic *topic = calloc(1, sizeof *topic + size + 1);
    if (!topic)
        return NULL;
    rj_str key = {memcpy(topic->name, name, size), size};
    if (!RJ_HASH_ADD(sender->topics, key, topic)) {
        free(topic);
        return NULL;
    }
    rj_list_init(&topic->parked);
    topic->route = rj_client_known_route(sender->client, name);
    /* Or producers that send once would all take the first queue. */
    topic->turn = (size_t)rj_monotonic_ns() / 1000;
    return topic;
}

static void remove_topic(struct rj_sender *sender, struct rj_sender_topic *topic)
{
    HASH_DELETE(hh, sender->topics, topic);
    rj_route_release(topic->route);
    free(topic->batches);
    free(topic);
}

static void run_send(rj_task *task)
{
    struct rj_send *send = RJ_CONTAINER(task, struct rj_send, task);
    struct rj_sender *sender = send->sender;
    send->place = find_topic(sender, send->topic);
    if (!send->place)
        send->place = add_topic(sender, send->topic);
    if (send->place && is_writable(send->place)) {
        place(send);
    } else if (!send->place ||
               rj_client_refresh_route(sender->client, send->topic, NULL) != RJ_OK) {
        finish(send, rj_error_nomem(&send->why));
    } else {
        rj_list_append(&send->place->parked, &send->task.link);
        start_timer(send, on_parked_too_long, send->deadline_ms - rj_monotonic_ms());
    }
}

void rj_sender_post(struct rj_sender *sender, struct rj_send *send)
{
    send->sender = sender;
    send->deadline_ms = rj_monotonic_ms() + send->timeout_ms;
    send->task.run = run_send;
    rj_mailbox_post(&sender->client->loop->mailbox, &send->task);
}

void rj_sender_on_route(struct rj_sender *sender, struct rj_route *route)
{
    struct rj_sender_topic *topic = find_topic(sender, route->topic);
    if (!topic)
        return;
    release_batches(sender, topic);
    free(topic->batches);
    topic->batches = NULL;
    rj_route_release(topic->route);
    topic->route = rj_route_retain(route);
}

void rj_sender_on_lookup(struct rj_sender *sender, const char *name, rj_status status,
                         const rj_error *why)
{
    struct rj_sender_topic *topic = find_topic(sender, name);
    if (!topic)
        return;
    RJ_LIST_EACH (struct rj_send, send, &topic->parked, task.link) {
        unpark(send);
        if (is_writable(topic))
            place(send);
        else if (status != RJ_OK)
            finish(send, rj_error_set(&send->why, status, "%s", why->text));
        else
            finish(send, rj_error_set(&send->why, RJ_ENOTFOUND,
                                      "it has no writable queue on a broker with a master"));
    }
    if (!topic->route) { /* A mistyped name is not asked about for ever. */
        rj_client_unwatch(sender->client, name);
        remove_topic(sender, topic);
    }
}

void rj_sender_init(struct rj_sender *sender)
{
    rj_list_init(&sender->open_batches);
    rj_list_init(&sender->finished);
}

void rj_sender_destroy(struct rj_sender *sender)
{
    RJ_HASH_EACH (struct rj_sender_topic, topic, sender->topics)
        remove_topic(sender, topic);
    rj_avoidance_free(&sender->avoidance);
}
