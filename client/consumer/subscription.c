#include "client/consumer/subscription.h"

#include <stdlib.h>

#include "client/consumer/claim.h"
#include "common/bytes.h"
#include "common/clock.h"
#include "common/json.h"

static void free_selection(struct rj_selection *selection)
{
    free(selection->expression);
    rj_buf_free(&selection->tags);
}

static rj_status split_tags(struct rj_selection *selection, rj_error *err)
{
    rj_buf *tags = &selection->tags;
    rj_str rest = rj_str_of(selection->expression), piece;
    while (rj_str_split(&rest, RJ_STR("||"), &piece)) {
        rj_str tag = rj_str_trim(piece);
        if (tag.size > 0)
            rj_buf_add(tags, &tag, sizeof tag);
    }
    if (tags->failed)
        return rj_error_nomem(err);
    if (tags->size == 0)
        return rj_error_set(err, RJ_EINVAL, "\"%.*s\" names no tag",
                            RJ_SHOW(rj_str_of(selection->expression)));
    qsort(tags->data, RJ_BUF_COUNT(tags, rj_str), sizeof(rj_str), rj_str_order);
    return RJ_OK;
}

/* Whatever it returns, `out` is for free_selection. */
static rj_status parse_selection(const char *text, bool is_sql, struct rj_selection *out,
                                 rj_error *err)
{
    *out = (struct rj_selection){.is_sql = is_sql, .version = rj_wall_ms()};
    rj_str expression = rj_str_of(text);
    if (expression.size > RJ_EXPRESSION_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "a subscription has at most %d bytes",
                            RJ_EXPRESSION_MAX_BYTES);
    rj_str trimmed = rj_str_trim(expression);
    if (is_sql && trimmed.size == 0)
        return rj_error_set(err, RJ_EINVAL, "the SQL condition is empty");
    bool wants_all = !is_sql && (trimmed.size == 0 || rj_str_equal(trimmed, RJ_STR("*")));
    out->expression = rj_str_copy(wants_all ? RJ_STR("*") : expression);
    if (!out->expression)
        return rj_error_nomem(err);
    return is_sql || wants_all ? RJ_OK : split_tags(out, err);
}

bool rj_subscription_wants(const struct rj_subscription *subscription, const rj_received *message)
{
    const rj_buf *tags = &subscription->selection.tags;
    if (tags->size == 0)
        return true;
    rj_str tag = rj_str_of(rj_received_tag(message));
    return bsearch(&tag, tags->data, RJ_BUF_COUNT(tags, rj_str), sizeof tag, rj_str_order);
}

/* The members of a SubscriptionData. */
static void describe(const char *topic, const struct rj_selection *selection, rj_buf *json)
{
    const rj_str *tags = RJ_BUF_ITEMS(&selection->tags, rj_str);
    size_t tag_count = RJ_BUF_COUNT(&selection->tags, rj_str);
    rj_json_put_bool(json, "classFilterMode", false);
    rj_json_open_array(json, "codeSet");
    for (size_t i = 0; i < tag_count; i++)
        rj_json_put_int(json, NULL, rj_java_hash(0, tags[i]));
    rj_json_close_array(json);
    rj_json_put_str(json, "expressionType", selection->is_sql ? RJ_STR("SQL92") : RJ_STR("TAG"));
    rj_json_put_str(json, "subString", rj_str_of(selection->expression));
    rj_json_put_int(json, "subVersion", selection->version);
    rj_json_open_array(json, "tagsSet");
    for (size_t i = 0; i < tag_count; i++)
        rj_json_put_str(json, NULL, tags[i]);
    rj_json_close_array(json);
    rj_json_put_str(json, "topic", rj_str_of(topic));
}

void rj_subscriptions_describe(rj_consumer *consumer, const char *key, rj_buf *json)
{
    rj_json_open_array(json, key);
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        if (subscription->ended)
            continue;
        rj_json_open_object(json, NULL);
        describe(subscription->topic, &subscription->selection, json);
        rj_json_close_object(json);
    }
    rj_json_close_array(json);
}

struct rj_subscription *rj_subscription_find(rj_consumer *consumer, rj_str topic)
{
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        if (rj_str_equal(rj_str_of(subscription->topic), topic))
            return subscription;
    }
    return NULL;
}

void rj_subscription_free(struct rj_subscription *subscription)
{
    rj_client *client = subscription->consumer->client;
    ev_timer_stop(client->loop->ev, &subscription->timer);
    rj_client_unwatch(client, subscription->topic);
    rj_errand_abandon(&subscription->census);
    rj_list_remove(&subscription->link);
    rj_route_release(subscription->route);
    rj_route_release(subscription->first_route);
    free_selection(&subscription->selection);
    free(subscription);
}

void rj_subscription_end(struct rj_subscription *subscription)
{
    subscription->active = false;
    subscription->ended = true;
    RJ_HASH_EACH (struct rj_claim, claim, subscription->claims)
        rj_claim_leave(claim);
    rj_consumer_alert(subscription->consumer);
}

/* Takes over what `selection` holds, and leaves there what it replaces. */
static rj_status install(rj_consumer *consumer, rj_str topic, struct rj_selection *selection,
                         rj_error *err)
{
    struct rj_subscription *subscription = rj_subscription_find(consumer, topic);
    if (!subscription) {
        subscription = calloc(1, sizeof *subscription + topic.size + 1);
        if (!subscription)
            return rj_error_nomem(err);
        subscription->consumer = consumer;
        rj_put_str(subscription->topic, topic);
        rj_rebalance_init(subscription);
        rj_list_append(&consumer->subscriptions, &subscription->link);
    }
    struct rj_selection replaced = subscription->selection;
    subscription->selection = *selection;
    subscription->selection.version = RJ_MAX(selection->version, replaced.version + 1);
    subscription->ended = false;
    *selection = replaced;
    RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
        rj_errand_abandon(&claim->fetch); /* A broker holds it under the old selection. */
        rj_claim_nudge(claim);
    }
    return RJ_OK;
}

static rj_status ask_about_sql(rj_consumer *consumer, const struct rj_route *route, rj_str body,
                               rj_error *err)
{
    for (size_t i = 0; i < route->broker_count; i++) {
        struct rj_request request = {.code = RJ_REQ_CHECK_CLIENT_CONFIG,
                                     .address = route->brokers[i].nodes[0].address,
                                     .body = body};
        struct rj_command *reply;
        if (rj_client_call(consumer->client, &request, &reply, err) != RJ_OK)
            continue;
        rj_status rc = rj_reply_status(reply, request.address, err);
        free(reply);
        return rc == RJ_OK ? rc : rj_error_wrap(err, rc, "SQL condition on %s", route->topic);
    }
    return RJ_OK;
}

/* If there is no broker to ask, a bad condition shows in the pulls. Needs no mutex. */
static rj_status check_sql(rj_consumer *consumer, const char *topic,
                           const struct rj_selection *selection, rj_error *err)
{
    if (!selection->is_sql)
        return RJ_OK;
    struct rj_route *route;
    rj_status rc = rj_client_fetch_route(consumer->client, topic, &route, err);
    if (rc != RJ_OK)
        return rc == RJ_ENOTFOUND ? RJ_OK : rc;
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_put_str(&body, "clientId", rj_str_of(consumer->client->id));
    rj_json_put_str(&body, "group", rj_str_of(consumer->group));
    rj_json_open_object(&body, "subscriptionData");
    describe(topic, selection, &body);
    rj_json_close_object(&body);
    rj_json_close_object(&body);
    rc = body.failed ? rj_error_nomem(err) : ask_about_sql(consumer, route, rj_buf_str(&body), err);
    rj_buf_free(&body);
    rj_route_release(route);
    return rc;
}

static bool is_joining(const struct rj_subscription *subscription)
{
    return !subscription->active && !subscription->ended;
}

/* Asks the servers what `ask` asks, for each subscription that is joining. Under `changing` such a
 * one stays as it is, while those around it may go. */
static rj_status ask_for_each(rj_consumer *consumer,
                              rj_status (*ask)(struct rj_subscription *, rj_error *), rj_error *err)
{
    rj_status rc = RJ_OK;
    rj_list *head = &consumer->subscriptions;
    pthread_mutex_lock(&consumer->lock);
    for (rj_list *at = head->next; rc == RJ_OK && at != head; at = at->next) {
        struct rj_subscription *subscription = RJ_CONTAINER(at, struct rj_subscription, link);
        if (!is_joining(subscription))
            continue;
        pthread_mutex_unlock(&consumer->lock);
        rc = ask(subscription, err);
        pthread_mutex_lock(&consumer->lock);
    }
    pthread_mutex_unlock(&consumer->lock);
    return rc;
}

static rj_status check(struct rj_subscription *subscription, rj_error *err)
{
    return check_sql(subscription->consumer, subscription->topic, &subscription->selection, err);
}

static rj_status watch(struct rj_subscription *subscription, rj_error *err)
{
    rj_consumer *consumer = subscription->consumer;
    struct rj_route *route = NULL;
    subscription->joined_ms = rj_wall_ms();
    rj_status rc = rj_client_route(consumer->client, subscription->topic, &route, err);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return rc;
    if (!route && strcmp(subscription->topic, consumer->retry_topic) != 0)
        rj_consumer_warn(consumer, "waiting for topic %s, which has no route", subscription->topic);
    pthread_mutex_lock(&consumer->lock);
    rj_route_release(subscription->first_route);
    subscription->first_route = route;
    if (route && !subscription->route)
        subscription->route = rj_route_retain(route);
    pthread_mutex_unlock(&consumer->lock);
    return RJ_OK;
}

static bool has_settled(rj_consumer *consumer)
{
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        if (subscription->active && !subscription->considered)
            return false;
        RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
            if (!claim->settled && !claim->leaving)
                return false;
        }
    }
    return true;
}

rj_status rj_subscriptions_join(rj_consumer *consumer, rj_error *err)
{
    RJ_TRY(ask_for_each(consumer, check, err));
    RJ_TRY(ask_for_each(consumer, watch, err));
    if (consumer->has_group)
        RJ_TRY(rj_client_heartbeat(consumer->client, err));

    /* The members, a lock, a stored offset and the end of a queue are asked for in turn. */
    int64_t deadline_ms = rj_monotonic_ms() + 4 * consumer->conf->request_timeout_ms;
    pthread_mutex_lock(&consumer->lock);
    consumer->running = true;
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        if (is_joining(subscription)) {
            subscription->active = true;
            subscription->considered = false;
            rj_rebalance_soon(subscription);
        }
    }
    while (!has_settled(consumer) && !consumer->closing &&
           rj_cond_wait_until(&consumer->progressed, &consumer->lock, deadline_ms))
        continue;
    pthread_mutex_unlock(&consumer->lock);
    return RJ_OK;
}

/* Needs `changing`. */
static rj_status change(rj_consumer *consumer, const char *topic, struct rj_selection *selection,
                        rj_error *err)
{
    if (consumer->running)
        RJ_TRY(check_sql(consumer, topic, selection, err));
    pthread_mutex_lock(&consumer->lock);
    rj_status rc = install(consumer, rj_str_of(topic), selection, err);
    bool is_new = rc == RJ_OK && is_joining(rj_subscription_find(consumer, rj_str_of(topic)));
    pthread_mutex_unlock(&consumer->lock);
    if (rc != RJ_OK || !consumer->running)
        return rc;
    if (!is_new) {
        rj_client_heartbeat_soon(consumer->client);
        return RJ_OK;
    }
    rc = rj_subscriptions_join(consumer, err);
    if (rc != RJ_OK) {
        pthread_mutex_lock(&consumer->lock);
        rj_subscription_end(rj_subscription_find(consumer, rj_str_of(topic)));
        pthread_mutex_unlock(&consumer->lock);
    }
    return rc;
}

rj_status rj_subscriptions_add_retries(rj_consumer *consumer, rj_error *err)
{
    struct rj_selection all;
    rj_status rc = parse_selection(NULL, false, &all, err);
    if (rc == RJ_OK)
        rc = change(consumer, consumer->retry_topic, &all, err);
    free_selection(&all);
    return rc;
}

static rj_status subscribe(rj_consumer *consumer, const char *topic, const char *expression,
                           bool is_sql, rj_error *err)
{
    RJ_TRY(rj_name_check("topic", rj_str_of(topic), RJ_LONG_TOPIC_MAX_BYTES, err));
    struct rj_selection selection;
    rj_status rc = parse_selection(expression, is_sql, &selection, err);
    if (rc == RJ_OK) {
        pthread_mutex_lock(&consumer->changing);
        rc = change(consumer, topic, &selection, err);
        pthread_mutex_unlock(&consumer->changing);
    }
    free_selection(&selection);
    return rc;
}

rj_status rj_consumer_subscribe(rj_consumer *consumer, const char *topic, const char *tags,
                                rj_error *err)
{
    return subscribe(consumer, topic, tags, false, err);
}

rj_status rj_consumer_subscribe_sql(rj_consumer *consumer, const char *topic, const char *condition,
                                    rj_error *err)
{
    return subscribe(consumer, topic, condition, true, err);
}

rj_status rj_consumer_unsubscribe(rj_consumer *consumer, const char *topic, rj_error *err)
{
    pthread_mutex_lock(&consumer->changing);
    pthread_mutex_lock(&consumer->lock);
    struct rj_subscription *subscription = rj_subscription_find(consumer, rj_str_of(topic));
    bool found = subscription && !subscription->ended;
    if (found) {
        rj_client_heartbeat_soon(consumer->client); /* While the topic's brokers are still known. */
        rj_subscription_end(subscription);
    }
    pthread_mutex_unlock(&consumer->lock);
    pthread_mutex_unlock(&consumer->changing);
    if (!found)
        return rj_error_set(err, RJ_ENOTFOUND, "there is no subscription to \"%.*s\"",
                            RJ_SHOW(rj_str_of(topic)));
    return RJ_OK;
}
