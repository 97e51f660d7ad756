/* A consumer's life, and its place on the I/O thread. */
#include "client/consumer/consumer.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "client/consumer/claim.h"
#include "client/consumer/listeners.h"
#include "client/consumer/local_offsets.h"
#include "client/consumer/membership.h"
#include "common/clock.h"

#define RETRY_PREFIX "%RETRY%"

enum {
    GROUP_MAX_BYTES = RJ_LONG_TOPIC_MAX_BYTES - (sizeof RETRY_PREFIX - 1),
    MS_PER_MINUTE = 60000,
    DEFAULT_LOOK_BACK_MS = 30 * MS_PER_MINUTE,
    CHECKS_PER_TIMEOUT = 8,
};

void rj_consumer_alert(rj_consumer *consumer)
{
    if (!consumer->attention_posted)
        rj_mailbox_post(&consumer->client->loop->mailbox, &consumer->attention);
    consumer->attention_posted = true;
}

void rj_consumer_report(rj_consumer *consumer, rj_status status, const rj_error *error)
{
    rj_consumer_warn(consumer, "%s", error->text);
    if (consumer->style != RJ_STYLE_POLLING)
        return;
    consumer->fault = (struct rj_fault){status, *error};
    pthread_cond_signal(&consumer->offered);
}

rj_status rj_consumer_check_commits(const rj_consumer *consumer, uint64_t failed_before,
                                    rj_error *err)
{
    if (consumer->failed_commits == failed_before)
        return RJ_OK;
    return rj_error_set(err, consumer->commit_fault.status, "%s",
                        consumer->commit_fault.error.text);
}

void rj_consumer_set_timer(rj_consumer *consumer, ev_timer *timer, int64_t after_ms)
{
    struct ev_loop *ev = consumer->client->loop->ev;
    ev_timer_stop(ev, timer);
    ev_timer_set(timer, (double)after_ms / 1000, 0);
    ev_timer_start(ev, timer);
}

static void attend(rj_task *task)
{
    rj_consumer *consumer = RJ_CONTAINER(task, rj_consumer, attention);
    pthread_mutex_lock(&consumer->lock);
    if (consumer->open_count <= (size_t)consumer->conf->all_ahead_max_count) {
        RJ_LIST_EACH (struct rj_claim, claim, &consumer->starved, starved_link) {
            rj_list_remove(&claim->starved_link);
            rj_claim_nudge(claim);
        }
    }
    consumer->attention_posted = false;
    rj_list nudged;
    rj_list_init(&nudged);
    rj_list_take_all(&nudged, &consumer->nudged);
    while (!rj_list_empty(&nudged)) {
        struct rj_claim *claim = RJ_CONTAINER(nudged.next, struct rj_claim, nudged_link);
        rj_list_remove(&claim->nudged_link);
        rj_claim_advance(claim);
    }
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link)
        rj_rebalance_advance(subscription);
    pthread_mutex_unlock(&consumer->lock);
}

/* One wake-up serves all that came in the turn. Only this thread touches the two flags. */
static void end_turn(void *owner)
{
    rj_consumer *consumer = owner;
    if (consumer->offered_count == 0 && !consumer->wants_locks)
        return;
    pthread_mutex_lock(&consumer->lock);
    if (consumer->wants_locks)
        rj_locks_flush(consumer);
    bool has_news = consumer->offered_count > 0 && !rj_list_empty(&consumer->ready);
    bool for_listener = has_news && consumer->listeners &&
                        rj_listeners_notice(consumer->listeners, consumer->offered_count);
    bool for_pollers = has_news && consumer->style == RJ_STYLE_POLLING;
    consumer->offered_count = 0;
    pthread_mutex_unlock(&consumer->lock);
    if (for_listener)
        pthread_cond_signal(&consumer->offered);
    if (for_pollers)
        pthread_cond_broadcast(&consumer->offered);
}

static void on_route(void *owner, struct rj_route *route)
{
    rj_consumer *consumer = owner;
    pthread_mutex_lock(&consumer->lock);
    struct rj_subscription *subscription = rj_subscription_find(consumer, rj_str_of(route->topic));
    if (subscription) {
        rj_route_release(subscription->route);
        subscription->route = rj_route_retain(route);
        rj_rebalance_soon(subscription);
    }
    pthread_mutex_unlock(&consumer->lock);
}

static void on_commit_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    rj_consumer *consumer = RJ_CONTAINER(timer, rj_consumer, commit_timer);
    pthread_mutex_lock(&consumer->lock);
    int64_t now_ms = rj_monotonic_ms();
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
            if (rj_claim_is_held(claim, now_ms))
                rj_offsets_catch_up(claim);
        }
    }
    rj_consumer_set_timer(consumer, timer, consumer->conf->commit_interval_ms);
    pthread_mutex_unlock(&consumer->lock);
}

static void on_timeout_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    rj_consumer *consumer = RJ_CONTAINER(timer, rj_consumer, timeout_timer);
    const rj_client_conf *conf = consumer->conf;
    int64_t timeout_ms = conf->consume_timeout_ms > 0
                             ? conf->consume_timeout_ms
                             : conf->consume_timeout_minutes * MS_PER_MINUTE;
    int64_t before_ms = rj_monotonic_ms() - timeout_ms;
    pthread_mutex_lock(&consumer->lock);
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        RJ_HASH_EACH (struct rj_claim, claim, subscription->claims)
            rj_retries_expire(claim, before_ms);
    }
    rj_consumer_set_timer(consumer, timer, timeout_ms / CHECKS_PER_TIMEOUT + 1);
    pthread_mutex_unlock(&consumer->lock);
}

static void start_timers(void *context)
{
    rj_consumer *consumer = context;
    if (consumer->has_group)
        rj_consumer_set_timer(consumer, &consumer->commit_timer, 0);
    if (consumer->style == RJ_STYLE_CONCURRENT && consumer->shares)
        rj_consumer_set_timer(consumer, &consumer->timeout_timer, 0);
}

static void stop_timers(void *context)
{
    rj_consumer *consumer = context;
    ev_timer_stop(consumer->client->loop->ev, &consumer->commit_timer);
    ev_timer_stop(consumer->client->loop->ev, &consumer->timeout_timer);
}

static rj_status parse_timestamp(const char *text, int64_t *time_ms, rj_error *err)
{
    if (!*text) {
        *time_ms = rj_wall_ms() - DEFAULT_LOOK_BACK_MS;
        return RJ_OK;
    }
    if (*text == '@' && rj_str_to_int(rj_str_of(text + 1), time_ms) && *time_ms >= 0)
        return RJ_OK;
    struct tm parts = {.tm_isdst = -1};
    const char *end = strptime(text, "%Y%m%d%H%M%S", &parts);
    int day = parts.tm_mday;
    *time_ms = (int64_t)mktime(&parts) * 1000;
    if (end && !*end && strlen(text) == strlen("yyyyMMddHHmmss") && parts.tm_mday == day)
        return RJ_OK;
    return rj_error_set(
        err, RJ_EINVAL,
        "consumeTimestamp \"%.*s\" is neither yyyyMMddHHmmss nor @ and milliseconds",
        RJ_SHOW(rj_str_of(text)));
}

static rj_status configure(rj_consumer *consumer, rj_error *err)
{
    const rj_client_conf *conf = consumer->conf;
    if (consumer->has_group)
        RJ_TRY(rj_name_check("group", rj_str_of(conf->consumer_group), GROUP_MAX_BYTES, err));
    if (conf->lock_interval_ms >= conf->lock_trust_ms)
        return rj_error_set(err, RJ_EINVAL,
                            "rocketmq.client.rebalance.lockInterval must be below lockMaxLiveTime");
    RJ_TRY(parse_timestamp(conf->consume_timestamp, &consumer->from_ms, err));
    consumer->group = consumer->has_group ? conf->consumer_group : RJ_NO_GROUP_NAME;
    consumer->shares = consumer->has_group && conf->message_model == RJ_CLUSTERING;
    (void)snprintf(consumer->retry_topic, sizeof consumer->retry_topic, "%s%s", RETRY_PREFIX,
                   consumer->group);
    return RJ_OK;
}

static void dispose(rj_consumer *consumer)
{
    rj_client_free(consumer->client);
    pthread_mutex_destroy(&consumer->changing);
    pthread_mutex_destroy(&consumer->lock);
    pthread_cond_destroy(&consumer->progressed);
    pthread_cond_destroy(&consumer->offered);
    free(consumer);
}

rj_status rj_consumer_new(const rj_client_conf *conf, rj_consumer **out, rj_error *err)
{
    *out = NULL;
    rj_consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return rj_error_nomem(err);
    pthread_mutex_init(&consumer->changing, NULL);
    pthread_mutex_init(&consumer->lock, NULL);
    rj_cond_init(&consumer->progressed);
    rj_cond_init(&consumer->offered);
    rj_list_init(&consumer->subscriptions);
    rj_list_init(&consumer->ready);
    rj_list_init(&consumer->nudged);
    rj_list_init(&consumer->starved);
    ev_timer_init(&consumer->commit_timer, on_commit_timer, 0, 0);
    ev_timer_init(&consumer->timeout_timer, on_timeout_timer, 0, 0);
    consumer->attention.run = attend;
    consumer->born_ms = rj_wall_ms();
    consumer->has_group = conf && *conf->consumer_group;

    struct rj_client_hooks hooks = {
        .describe = consumer->has_group ? rj_membership_describe : NULL,
        .on_request = rj_membership_serve,
        .on_route = on_route,
        .end_turn = end_turn,
        .consumes = true,
        .keeps_default_name = consumer->has_group && conf->message_model == RJ_BROADCASTING,
    };
    rj_status rc = rj_client_new(conf, &hooks, consumer, &consumer->client, err);
    if (rc == RJ_OK) {
        consumer->conf = consumer->client->conf;
        rc = configure(consumer, err);
    }
    if (rc == RJ_OK)
        *out = consumer;
    else
        dispose(consumer);
    return rc;
}

/* Needs `changing`. */
static rj_status begin(rj_consumer *consumer, enum rj_consumer_style style,
                       rj_listener_fn *listener, void *context, rj_error *err)
{
    if (consumer->style != RJ_STYLE_NONE)
        return rj_error_set(err, RJ_EINVAL, "a consumer can be started only once");
    pthread_mutex_lock(&consumer->lock);
    consumer->style = style;
    pthread_mutex_unlock(&consumer->lock);
    if (consumer->has_group && !consumer->shares)
        RJ_TRY(rj_local_offsets_open(consumer->conf, consumer->client->id, &consumer->local_offsets,
                                     err));
    if (listener && consumer->shares)
        RJ_TRY(rj_subscriptions_add_retries(consumer, err));
    if (listener)
        RJ_TRY(rj_listeners_start(consumer, listener, context, err));
    rj_loop_call(consumer->client->loop, start_timers, consumer);
    return rj_subscriptions_join(consumer, err);
}

static rj_status start(rj_consumer *consumer, enum rj_consumer_style style,
                       rj_listener_fn *listener, void *context, rj_error *err)
{
    if (style != RJ_STYLE_POLLING && !listener)
        return rj_error_set(err, RJ_EINVAL, "the listener is NULL");
    pthread_mutex_lock(&consumer->changing);
    rj_status rc = begin(consumer, style, listener, context, err);
    pthread_mutex_unlock(&consumer->changing);
    return rc;
}

rj_status rj_consumer_start_concurrent(rj_consumer *consumer, rj_listener_fn *listener,
                                       void *context, rj_error *err)
{
    return start(consumer, RJ_STYLE_CONCURRENT, listener, context, err);
}

rj_status rj_consumer_start_orderly(rj_consumer *consumer, rj_listener_fn *listener, void *context,
                                    rj_error *err)
{
    return start(consumer, RJ_STYLE_ORDERLY, listener, context, err);
}

rj_status rj_consumer_start_polling(rj_consumer *consumer, rj_error *err)
{
    return start(consumer, RJ_STYLE_POLLING, NULL, NULL, err);
}

/* Each step of a claim's leaving is a request, so this ends within a few of their timeouts. */
static rj_status give_up_queues(rj_consumer *consumer, rj_error *err)
{
    pthread_mutex_lock(&consumer->lock);
    uint64_t failed_before = consumer->failed_commits;
    consumer->parting = true;
    consumer->poll_number++;
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link)
        rj_subscription_end(subscription);
    while (!rj_list_empty(&consumer->subscriptions))
        pthread_cond_wait(&consumer->progressed, &consumer->lock);
    rj_status rc = rj_consumer_check_commits(consumer, failed_before, err);
    pthread_mutex_unlock(&consumer->lock);
    return rc;
}

rj_status rj_consumer_close(rj_consumer *consumer, rj_error *err)
{
    if (!consumer)
        return RJ_OK;
    if (consumer->listeners && rj_listeners_include_caller(consumer->listeners))
        return rj_error_set(err, RJ_EINVAL, "a listener cannot close its consumer");
    pthread_mutex_lock(&consumer->lock);
    consumer->closing = true;
    pthread_cond_broadcast(&consumer->progressed); /* A listener may be subscribing. */
    pthread_mutex_unlock(&consumer->lock);
    rj_listeners_stop(consumer);

    /* The commits come first: the others take the queues over as soon as this member has left. */
    rj_status rc = give_up_queues(consumer, err);
    if (consumer->has_group && consumer->style != RJ_STYLE_NONE)
        rj_client_unregister(consumer->client, "consumerGroup", consumer->group);
    rj_client_stop(consumer->client);
    rj_loop_call(consumer->client->loop, stop_timers, consumer);
    rj_status saved = rj_local_offsets_close(consumer->local_offsets, rc == RJ_OK ? err : NULL);
    dispose(consumer);
    return rc == RJ_OK ? saved : rc;
}
