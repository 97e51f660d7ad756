#include "client/attempts.h"

#include "client/lanes.h"
#include "client/links.h"
#include "client/routes.h"
#include "common/clock.h"

/* How long a broker that could not be reached is avoided, without and with sendLatencyFaultEnable.
 */
enum { UNREACHABLE_MS = 3000, ISOLATED_MS = 10000 };
enum { FIRST_PAUSE_MS = 100, PAUSE_DOUBLINGS = 3 };

/* A send that an earlier attempt has stored has not failed. */
void rj_send_finish(struct rj_send *send, rj_status status)
{
    struct rj_sender *sender = send->sender;
    send->status = send->receipt.route ? RJ_OK : status;
    if (send->status != RJ_OK && send->attempts > 1)
        rj_error_prefix(&send->why, "send to topic %s, attempt %d", send->topic, send->attempts);
    else if (send->status != RJ_OK)
        rj_error_prefix(&send->why, "send to topic %s", send->topic);
    rj_lanes_leave(send);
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

static bool has_attempts_left(const struct rj_send *send)
{
    const rj_client_conf *conf = rj_send_conf(send);
    return send->attempts <= (send->waiter ? conf->send_retries : conf->async_retries);
}

static bool has_other_broker(const struct rj_send *send)
{
    const struct rj_route *route = send->route;
    return !rj_send_is_pinned(send) &&
           route->write_queues[0].broker_name !=
               route->write_queues[route->write_queue_count - 1].broker_name;
}

/* A broker that has gone silent must not use up the time in which another could be tried. */
static int64_t attempt_timeout_ms(const struct rj_send *send, int64_t left_ms)
{
    int64_t limit_ms = rj_send_conf(send)->attempt_timeout_ms;
    if (!has_attempts_left(send))
        return left_ms;
    if (limit_ms > 0)
        return RJ_MIN(left_ms, limit_ms);
    return has_other_broker(send) ? left_ms - left_ms / 3 : left_ms;
}

/* A pinned send stays with its queue, whose master may have changed. */
static void choose_queue(struct rj_send *send, int64_t now_ms)
{
    struct rj_sender *sender = send->sender;
    struct rj_sender_topic *topic = send->place;
    pthread_mutex_lock(&sender->lock);
    struct rj_route *route = rj_sender_topic_is_writable(topic) ? topic->route : send->route;
    if (!rj_send_is_pinned(send)) {
        const char *failed_broker = send->attempts > 0 ? send->queue->broker_name : NULL;
        rj_send_set_queue(
            send, route,
            rj_next_queue(&sender->avoidance, route, &topic->turn, failed_broker, now_ms));
    }
    for (size_t i = 0; route != send->route && i < route->write_queue_count; i++) {
        const rj_message_queue *queue = &route->write_queues[i];
        if (queue->queue_id == send->queue->queue_id &&
            strcmp(queue->broker_name, send->queue->broker_name) == 0)
            rj_send_set_queue(send, route, queue);
    }
    pthread_mutex_unlock(&sender->lock);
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
    bool by_latency = rj_send_conf(send)->avoid_slow_brokers;
    int64_t avoid_ms = by_latency ? rj_avoidance_for_latency(now_ms - send->attempt_began_ms) : 0;
    if (unreachable)
        avoid_ms = by_latency ? ISOLATED_MS : UNREACHABLE_MS;
    if (avoid_ms == 0)
        return;
    pthread_mutex_lock(&send->sender->lock);
    rj_avoid(&send->sender->avoidance, send->queue->broker_name, now_ms + avoid_ms);
    pthread_mutex_unlock(&send->sender->lock);
}

/* Finishes the send, or tells that it needs another attempt. */
static bool needs_another(struct rj_send *send, rj_status status, const struct rj_command *reply)
{
    if (reply)
        status = rj_send_read_reply(send, reply);
    bool unreachable = status == RJ_ENETWORK || status == RJ_ETIMEDOUT || status == RJ_EPROTO;
    bool again = unreachable || (reply && is_worth_retrying(reply->head.code));
    if (again)
        (void)rj_client_refresh_route(send->sender->client, send->topic, NULL);
    if (reply && status == RJ_OK && send->receipt.status != RJ_SEND_OK)
        again = rj_send_conf(send)->retry_unless_ok && has_other_broker(send);
    int64_t now_ms = rj_monotonic_ms();
    judge_broker(send, unreachable, now_ms);
    if (again && has_attempts_left(send) && now_ms < send->deadline_ms)
        return true;
    rj_send_finish(send, status);
    return false;
}

/* The first retry is for a connection that had gone bad. After that, a broker with no alternative
 * needs time to come back, and the route time to name another master. */
static int64_t pause_ms(const struct rj_send *send)
{
    if (send->attempts < 2 || has_other_broker(send))
        return 0;
    int64_t wanted_ms = (int64_t)FIRST_PAUSE_MS << RJ_MIN(send->attempts - 2, PAUSE_DOUBLINGS);
    return RJ_MIN(wanted_ms, (send->deadline_ms - rj_monotonic_ms()) / 2);
}

static void end_pause(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    rj_attempt(RJ_CONTAINER(timer, struct rj_send, timer));
}

static void end_attempt(struct rj_request *request, rj_status status,
                        const struct rj_command *reply, const rj_error *why)
{
    struct rj_send *send = RJ_CONTAINER(request, struct rj_send, request);
    if (status != RJ_OK)
        send->why = *why;
    if (!needs_another(send, status, reply))
        return;
    int64_t wait_ms = pause_ms(send);
    if (wait_ms > 0)
        rj_send_start_timer(send, end_pause, wait_ms);
    else
        rj_attempt(send);
}

/* Makes the request of the next attempt. False if the send has finished instead. */
static bool prepare(struct rj_send *send)
{
    const struct rj_route_broker *broker;
    for (;;) {
        int64_t now_ms = send->attempt_began_ms = rj_monotonic_ms();
        if (now_ms >= send->deadline_ms) {
            if (send->attempts == 0) /* Otherwise the last failure says more. */
                rj_error_format(&send->why, "its %lld ms have passed", (long long)send->timeout_ms);
            rj_send_finish(send, RJ_ETIMEDOUT);
            return false;
        }
        choose_queue(send, now_ms);
        send->attempts++;
        broker = rj_route_broker(send->route, send->queue->broker_name);
        if (broker && broker->master)
            break;
        rj_error_format(&send->why, "broker %s has no master", send->queue->broker_name);
        if (!needs_another(send, RJ_ENETWORK, NULL))
            return false;
    }
    rj_send_make_request(send, rj_send_conf(send));
    send->request.address = broker->master;
    send->request.timeout_ms = attempt_timeout_ms(send, send->deadline_ms - send->attempt_began_ms);
    send->request.done = end_attempt;
    return true;
}

void rj_attempt(struct rj_send *send)
{
    if (prepare(send))
        rj_links_dispatch(send->sender->client, &send->request);
}

void rj_attempt_directly(struct rj_send *send)
{
    struct rj_sender *sender = send->sender;
    if (!prepare(send))
        return;
    rj_line *line = rj_lines_take(sender->lines, send->request.address, send->attempt_began_ms);
    if (line) {
        struct rj_command reply;
        rj_status status = rj_line_call(line, &send->request, &reply, &send->why);
        bool again = needs_another(send, status, status == RJ_OK ? &reply : NULL);
        rj_lines_give_back(sender->lines, line);
        if (!again || !prepare(send))
            return;
    }
    rj_client_submit(sender->client, &send->request);
}
