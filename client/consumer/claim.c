#include "client/consumer/claim.h"

#include <stdlib.h>

#include "common/clock.h"

_Static_assert(offsetof(struct rj_claim, broker_name) ==
                   offsetof(struct rj_claim, queue_id) + sizeof(int32_t),
               "a claim's key has no gap");

static void on_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    struct rj_claim *claim = RJ_CONTAINER(timer, struct rj_claim, timer);
    rj_consumer *consumer = claim->consumer;
    pthread_mutex_lock(&consumer->lock);
    rj_claim_advance(claim);
    pthread_mutex_unlock(&consumer->lock);
}

struct rj_claim *rj_claim_new(struct rj_subscription *subscription, rj_str broker_name,
                              int32_t queue_id, int64_t pause_ms)
{
    struct rj_claim *claim = calloc(1, sizeof *claim + broker_name.size + 1);
    if (!claim)
        return NULL;
    claim->consumer = subscription->consumer;
    claim->subscription = subscription;
    claim->queue_id = queue_id;
    memcpy(claim->broker_name, broker_name.data, broker_name.size);
    rj_str key = {(char *)claim + offsetof(struct rj_claim, queue_id),
                  sizeof queue_id + broker_name.size};
    if (!RJ_HASH_ADD(subscription->claims, key, claim)) {
        free(claim);
        return NULL;
    }
    rj_list_init(&claim->ready_link);
    rj_list_init(&claim->nudged_link);
    rj_list_init(&claim->starved_link);
    ev_timer_init(&claim->timer, on_timer, 0, 0);
    claim->next_offset = claim->commit_offset = claim->stored_offset = RJ_NO_OFFSET;
    claim->polled_offset = RJ_NO_OFFSET;
    claim->pause_until_ms = rj_monotonic_ms() + pause_ms;
    rj_claim_nudge(claim);
    return claim;
}

struct rj_claim *rj_claim_find(struct rj_subscription *subscription, rj_str broker_name,
                               int32_t queue_id)
{
    char bytes[sizeof queue_id + RJ_BROKER_TEXT_MAX_BYTES];
    if (broker_name.size == 0 || broker_name.size > RJ_BROKER_TEXT_MAX_BYTES)
        return NULL;
    memcpy(bytes, &queue_id, sizeof queue_id);
    memcpy(bytes + sizeof queue_id, broker_name.data, broker_name.size);
    rj_str key = {bytes, sizeof queue_id + broker_name.size};
    struct rj_claim *claim;
    RJ_HASH_FIND(subscription->claims, key, claim);
    return claim;
}

rj_status rj_claim_find_held(rj_consumer *consumer, rj_str topic, rj_str broker_name,
                             int32_t queue_id, struct rj_claim **out, rj_error *err)
{
    struct rj_subscription *subscription = rj_subscription_find(consumer, topic);
    *out = subscription ? rj_claim_find(subscription, broker_name, queue_id) : NULL;
    if (*out && rj_claim_is_held(*out, rj_monotonic_ms()))
        return RJ_OK;
    return rj_error_set(err, RJ_ENOTFOUND, "queue %d of %.*s on %.*s is not this consumer's",
                        queue_id, RJ_SHOW(topic), RJ_SHOW(broker_name));
}

static void drop_backlog(struct rj_claim *claim)
{
    claim->consumer->open_count -= claim->backlog.open_count;
    rj_backlog_clear(&claim->backlog);
    rj_list_remove(&claim->ready_link);
    rj_consumer_alert(claim->consumer); /* Others may be starved. */
}

static void retire(struct rj_claim *claim)
{
    struct rj_subscription *subscription = claim->subscription;
    ev_timer_stop(claim->consumer->client->loop->ev, &claim->timer);
    drop_backlog(claim);
    rj_list_remove(&claim->nudged_link);
    rj_list_remove(&claim->starved_link);
    HASH_DEL(subscription->claims, claim);
    if (claim->in_share)
        rj_rebalance_soon(subscription);
    claim->subscription = NULL;
    if (claim->running == 0)
        free(claim);
}

/* True once nothing is left to do. An orderly listener keeps the lock for as long as it runs. */
static bool wind_up(struct rj_claim *claim)
{
    if (claim->running > 0 && (claim->consumer->style == RJ_STYLE_ORDERLY ||
                               !rj_claim_reached(claim, claim->leave_by_ms)))
        return false;
    if (claim->returning > 0)
        return false;
    if (!claim->committed_last) {
        claim->committed_last = true;
        claim->wants_lock = false;
        rj_offsets_catch_up(claim);
    }
    rj_offsets_advance(claim);
    if (claim->commit_pending || claim->locking)
        return false;
    rj_locks_release(claim);
    return !claim->locking;
}

bool rj_claim_reached(struct rj_claim *claim, int64_t when_ms)
{
    if (when_ms <= claim->now_ms)
        return true;
    claim->wake_ms = RJ_MIN(claim->wake_ms, when_ms);
    return false;
}

void rj_claim_advance(struct rj_claim *claim)
{
    rj_consumer *consumer = claim->consumer;
    claim->now_ms = rj_monotonic_ms();
    claim->wake_ms = INT64_MAX;
    if (claim->leaving && wind_up(claim)) {
        retire(claim);
        return;
    }
    rj_locks_advance(claim);
    if (rj_claim_is_held(claim, claim->now_ms) && !consumer->closing) {
        rj_retries_advance(claim);
        rj_pulling_advance(claim);
    }
    if (!claim->committed_last)
        rj_offsets_advance(claim);

    bool was_ready = !rj_list_empty(&claim->ready_link);
    if (!was_ready)
        rj_claim_offer(claim, claim->now_ms);
    if (!rj_list_empty(&claim->ready_link))
        consumer->offered_count += claim->backlog.fresh_count;

    if (claim->wake_ms < INT64_MAX)
        rj_consumer_set_timer(consumer, &claim->timer, claim->wake_ms - claim->now_ms);
    else
        ev_timer_stop(consumer->client->loop->ev, &claim->timer);
}

void rj_claim_nudge(struct rj_claim *claim)
{
    if (rj_list_empty(&claim->nudged_link))
        rj_list_append(&claim->consumer->nudged, &claim->nudged_link);
    rj_consumer_alert(claim->consumer);
}

void rj_claim_leave(struct rj_claim *claim)
{
    if (claim->leaving)
        return;
    claim->leaving = true;
    claim->in_share = false;
    claim->leave_by_ms = rj_monotonic_ms() + RJ_LEAVE_GRACE_MS;
    rj_errand_abandon(&claim->fetch);
    rj_list_remove(&claim->ready_link);
    rj_claim_nudge(claim);
}

bool rj_claim_is_held(const struct rj_claim *claim, int64_t now_ms)
{
    return !claim->leaving &&
           (!rj_consumer_locks_queues(claim->consumer) || now_ms < claim->locked_until_ms);
}

void rj_claim_move(struct rj_claim *claim, int64_t offset)
{
    drop_backlog(claim);
    rj_errand_abandon(&claim->fetch);
    claim->next_offset = offset;
    claim->pause_until_ms = claim->rest_until_ms = 0;
    claim->polled_offset = claim->stored_offset = RJ_NO_OFFSET;
    if (!claim->commit_pending)
        claim->commit_offset = RJ_NO_OFFSET;
    rj_claim_nudge(claim);
}

int64_t rj_claim_position(const struct rj_claim *claim)
{
    const struct rj_slot *first = rj_backlog_at(&claim->backlog, claim->backlog.head);
    return first ? first->queue_offset : claim->next_offset;
}

void rj_claim_offer(struct rj_claim *claim, int64_t now_ms)
{
    const struct rj_backlog *backlog = &claim->backlog;
    bool is_ready = backlog->fresh_count > 0 && rj_claim_is_held(claim, now_ms);
    if (is_ready && claim->consumer->style == RJ_STYLE_ORDERLY) {
        const struct rj_slot *first = rj_backlog_at(backlog, backlog->head);
        is_ready = claim->running == 0 && first && first->state == RJ_SLOT_FRESH;
    }
    rj_list_remove(&claim->ready_link);
    if (is_ready)
        rj_list_append(&claim->consumer->ready, &claim->ready_link);
}

void rj_claim_finish_slot(struct rj_claim *claim, uint64_t number)
{
    rj_backlog_finish(&claim->backlog, number);
    claim->consumer->open_count--;
    if (claim->throttled && rj_pulling_has_room(claim)) {
        claim->throttled = false;
        rj_claim_nudge(claim);
    }
}

void rj_claim_stop_running(struct rj_claim *claim, int64_t now_ms)
{
    claim->running--;
    if (!claim->subscription) {
        if (claim->running == 0)
            free(claim);
    } else if (claim->leaving) {
        rj_claim_nudge(claim);
    } else if (rj_list_empty(&claim->ready_link)) {
        rj_claim_offer(claim, now_ms);
    }
}

static const struct rj_route_broker *broker_of(const struct rj_claim *claim)
{
    return rj_route_broker(claim->subscription->route, claim->broker_name);
}

size_t rj_claim_node_count(const struct rj_claim *claim)
{
    const struct rj_route_broker *broker = broker_of(claim);
    return broker ? broker->node_count : 0;
}

bool rj_claim_has_master(const struct rj_claim *claim)
{
    const struct rj_route_broker *broker = broker_of(claim);
    return broker && broker->master;
}

struct rj_errand *rj_claim_errand(struct rj_claim *claim, int code, int64_t node_id, size_t detours,
                                  rj_errand_fn *handle, struct rj_fault *fault)
{
    const struct rj_route_broker *broker = broker_of(claim);
    if (!broker) {
        fault->status = rj_error_set(&fault->error, RJ_ENETWORK, "the broker has left the route");
        return NULL;
    }
    size_t index = (size_t)(rj_route_node(broker, node_id) - broker->nodes) + detours;
    struct rj_errand *errand = rj_errand_new(
        claim->consumer, code, &broker->nodes[index % broker->node_count], handle, claim);
    if (!errand)
        fault->status = rj_error_nomem(&fault->error);
    return errand;
}

void rj_claim_name_in(const struct rj_claim *claim, struct rj_request *request)
{
    rj_request_text(request, "consumerGroup", claim->consumer->group);
    rj_request_text(request, "topic", claim->subscription->topic);
    rj_request_int(request, "queueId", claim->queue_id);
    rj_request_text(request, "bname", claim->broker_name);
}

rj_message_queue rj_claim_queue(const struct rj_claim *claim)
{
    return (rj_message_queue){claim->subscription->topic, claim->broker_name, claim->queue_id};
}

void rj_claim_blame(const struct rj_claim *claim, const char *action, struct rj_fault *fault)
{
    rj_error_prefix(&fault->error, "%s queue %d of %s on %s", action, claim->queue_id,
                    claim->subscription->topic, claim->broker_name);
}
