/* Works out a subscription's share of the queues, and makes its claims agree with that. */
#include <stdlib.h>

#include "client/consumer/allocation.h"
#include "client/consumer/claim.h"
#include "common/json.h"

enum {
    RETRY_FIRST_MS = 100,
    RETRY_DOUBLINGS_MAX = 5,
    /* Time for the member that had a queue to commit, before the next reads the offset. */
    HANDOVER_MS = 2 * RJ_LEAVE_GRACE_MS,
};

static void on_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    struct rj_subscription *subscription = RJ_CONTAINER(timer, struct rj_subscription, timer);
    pthread_mutex_lock(&subscription->consumer->lock);
    rj_rebalance_soon(subscription);
    pthread_mutex_unlock(&subscription->consumer->lock);
}

void rj_rebalance_init(struct rj_subscription *subscription)
{
    ev_timer_init(&subscription->timer, on_timer, 0, 0);
}

void rj_rebalance_soon(struct rj_subscription *subscription)
{
    subscription->unbalanced = true;
    rj_consumer_alert(subscription->consumer);
}

static void conclude(struct rj_subscription *subscription, bool succeeded)
{
    rj_consumer *consumer = subscription->consumer;
    int64_t pause_ms = consumer->conf->rebalance_interval_ms;
    if (succeeded) {
        subscription->census_failures = 0;
    } else {
        size_t doublings = RJ_MIN(subscription->census_failures, RETRY_DOUBLINGS_MAX);
        pause_ms = RJ_MIN(pause_ms, RETRY_FIRST_MS << doublings);
        subscription->census_failures++;
    }
    rj_consumer_set_timer(consumer, &subscription->timer, pause_ms);
    subscription->considered = true;
    pthread_cond_broadcast(&consumer->progressed);
}

/* False if memory ran out. A claim that is on its way out asks for another round when it goes. */
static bool adopt(struct rj_subscription *subscription, const rj_message_queue *share, size_t count,
                  int64_t pause_ms)
{
    bool complete = true;
    RJ_HASH_EACH (struct rj_claim, claim, subscription->claims)
        claim->in_share = false;
    for (size_t i = 0; i < count; i++) {
        rj_str broker_name = rj_str_of(share[i].broker_name);
        struct rj_claim *claim = rj_claim_find(subscription, broker_name, share[i].queue_id);
        if (!claim)
            claim = rj_claim_new(subscription, broker_name, share[i].queue_id, pause_ms);
        if (claim)
            claim->in_share = true;
        else
            complete = false;
    }
    RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
        if (!claim->in_share)
            rj_claim_leave(claim);
    }
    return complete;
}

/* False if that should soon be done again. */
static bool share_among(struct rj_subscription *subscription, const json_t *ids)
{
    rj_consumer *consumer = subscription->consumer;
    const struct rj_route *route = subscription->route;
    rj_str self = rj_str_of(consumer->client->id);
    rj_buf members = {0}, queues = {0};
    size_t namesakes = 0;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        rj_str member = {json_string_value(id), json_string_length(id)};
        rj_buf_add(&members, &member, sizeof member);
        namesakes += rj_str_equal(member, self);
    }
    rj_buf_add(&queues, route->read_queues, route->read_queue_count * sizeof(rj_message_queue));

    bool done = !members.failed && !queues.failed;
    if (done) {
        rj_message_queue *share = RJ_BUF_ITEMS(&queues, rj_message_queue);
        size_t count = rj_allocate(consumer->conf->allocation, self, RJ_BUF_ITEMS(&members, rj_str),
                                   json_array_size(ids), share, route->read_queue_count);
        bool waits = json_array_size(ids) > 1 && !rj_consumer_locks_queues(consumer);
        done = adopt(subscription, share, count, waits ? HANDOVER_MS : 0);
    }
    rj_buf_free(&members);
    rj_buf_free(&queues);
    if (namesakes > 1)
        rj_consumer_warn(consumer,
                         "%zu members of %s have the id %s, so some queues are read twice and "
                         "others not at all; give each its own instanceName",
                         namesakes, consumer->group, consumer->client->id);
    if (namesakes == 0)
        rj_client_heartbeat_soon(consumer->client);
    return done && namesakes > 0;
}

static size_t count_nodes(const struct rj_route *route)
{
    size_t count = 0;
    for (size_t i = 0; i < route->broker_count; i++)
        count += route->brokers[i].node_count;
    return count;
}

/* Any node of the topic knows the members. Each failure moves on to the next. */
static const struct rj_route_node *choose_node(const struct rj_route *route, size_t failures)
{
    size_t index = failures % count_nodes(route);
    const struct rj_route_broker *broker = route->brokers;
    for (; index >= broker->node_count; broker++)
        index -= broker->node_count;
    return &broker->nodes[index];
}

/* After a failure the share stays as it is. */
static void on_census(struct rj_errand *errand, const struct rj_command *reply,
                      struct rj_fault *fault)
{
    struct rj_subscription *subscription = errand->owner;
    rj_consumer *consumer = subscription->consumer;
    subscription->census = NULL;
    json_t *ids = rj_errand_read_list(errand, reply, "consumerIdList", fault);
    if (subscription->active && ids) {
        conclude(subscription, share_among(subscription, ids));
    } else if (subscription->active) {
        if (reply)
            rj_client_heartbeat_soon(consumer->client); /* The broker may not know the group. */
        rj_error_prefix(&fault->error, "list the members of %s", consumer->group);
        if (subscription->census_failures >= count_nodes(subscription->route))
            rj_consumer_report(consumer, fault->status, &fault->error);
        conclude(subscription, false);
    }
    json_decref(ids);
    rj_rebalance_advance(subscription);
}

void rj_rebalance_advance(struct rj_subscription *subscription)
{
    rj_consumer *consumer = subscription->consumer;
    if (subscription->ended && !subscription->claims) {
        rj_subscription_free(subscription);
        pthread_cond_broadcast(&consumer->progressed);
        return;
    }
    if (!subscription->active || !subscription->unbalanced || subscription->census)
        return;
    subscription->unbalanced = false;

    const struct rj_route *route = subscription->route;
    if (!route || route->broker_count == 0) {
        (void)rj_client_refresh_route(consumer->client, subscription->topic, NULL);
        (void)adopt(subscription, NULL, 0, 0);
        conclude(subscription, false);
        return;
    }
    if (!consumer->shares) {
        conclude(subscription, adopt(subscription, route->read_queues, route->read_queue_count, 0));
        return;
    }
    subscription->census =
        rj_errand_new(consumer, RJ_REQ_GET_CONSUMER_LIST_BY_GROUP,
                      choose_node(route, subscription->census_failures), on_census, subscription);
    if (!subscription->census) {
        conclude(subscription, false);
        return;
    }
    rj_request_text(&subscription->census->request, "consumerGroup", consumer->group);
    rj_errand_send(subscription->census);
}
