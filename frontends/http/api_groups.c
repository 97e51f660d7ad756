/* The routes that show consumer groups, and the one that moves them. */
#include "frontends/core/conflicts.h"
#include "frontends/core/dead_letters.h"
#include "frontends/core/lag.h"
#include "frontends/core/members.h"
#include "frontends/core/resets.h"
#include "frontends/core/topics.h"
#include "frontends/http/listing.h"
#include "frontends/http/routes.h"
#include "storage/offsets.h"

enum { QUEUES_MAX = 10000 };

/* One warning of each kind is enough to send an operator to the members. */
struct roll_call {
    int64_t member_count;
    rj_error conflict, fault;
    struct rj_group_conf conf;
};

static void note_member(void *context, const struct rj_member *member)
{
    struct roll_call *call = context;
    call->member_count++;
    const struct rj_member *rival = *call->conflict.text ? NULL : rj_conflicts_rival(member);
    if (rival)
        rj_conflicts_describe(member, rival, &call->conflict);
    for (size_t i = 0; i < member->subscription_count && !*call->fault.text; i++) {
        const struct rj_subscription *subscription = &member->subscriptions[i];
        if (subscription->fault)
            rj_error_format(&call->fault, "%.*s gets nothing of topic %.*s: %s",
                            RJ_SHOW(member->client_id), RJ_SHOW(subscription->topic),
                            subscription->fault);
    }
}

static struct roll_call call_roll(rj_core *core, rj_str name)
{
    struct roll_call call = {.conf.may_consume = true};
    (void)rj_members_each_with_barred(core, name, note_member, &call, NULL);
    (void)rj_groups_find(core, name, &call.conf, NULL);
    return call;
}

static void put_summary(struct rj_exchange *exchange, rj_str name, int64_t lag)
{
    rj_core *core = exchange->core;
    rj_buf *out = &exchange->out;
    struct roll_call call = call_roll(core, name);
    rj_json_put_bool(out, "system", rj_groups_is_built_in(name));
    rj_json_put_int(out, "memberCount", call.member_count);
    rj_json_put_int(out, "lag", lag);
    rj_json_put_int(out, "deadLetters", rj_dead_letters_count(core, name).waiting);
    rj_json_put_int(out, "retryMax", call.conf.retry_max);
    rj_json_open_array(out, "warnings");
    rj_json_put_given(out, NULL, rj_str_of(call.conflict.text));
    rj_json_put_given(out, NULL, rj_str_of(call.fault.text));
    if (!call.conf.may_consume)
        rj_json_put_str(out, NULL, RJ_STR("the group may not consume (consumeEnable=false)"));
    rj_json_close_array(out);
}

struct lags {
    struct rj_exchange *exchange;
    json_t *by_group;
};

static json_t *lag_of(const struct lags *lags, rj_str group)
{
    return json_object_getn(lags->by_group, group.data, group.size);
}

static void add_lag(void *context, const struct rj_lag *lag)
{
    struct lags *lags = context;
    json_t *sum = lag_of(lags, lag->group);
    if (sum)
        json_integer_set(sum, json_integer_value(sum) + lag->lag);
    else if (json_object_setn_new(lags->by_group, lag->group.data, lag->group.size,
                                  json_integer(lag->lag)) != 0)
        lags->exchange->out.failed = true;
}

static void put_row(void *context, rj_str name)
{
    struct lags *lags = context;
    put_summary(lags->exchange, name, json_integer_value(lag_of(lags, name)));
}

enum order { BY_LAG, BY_DEAD_LETTERS, BY_MEMBER_COUNT, BY_WARNINGS };
static const char *const orders[] = {"lag", "deadLetters", "memberCount", "warnings", NULL};

static double weigh(void *context, rj_str name, int order)
{
    const struct lags *lags = context;
    rj_core *core = lags->exchange->core;
    if (order == BY_LAG)
        return (double)json_integer_value(lag_of(lags, name));
    if (order == BY_DEAD_LETTERS)
        return (double)rj_dead_letters_count(core, name).waiting;
    struct roll_call call = call_roll(core, name);
    if (order == BY_MEMBER_COUNT)
        return (double)call.member_count;
    return (*call.conflict.text != 0) + (*call.fault.text != 0) + !call.conf.may_consume;
}

static void offer(void *context, rj_str name)
{
    struct rj_api_listing *listing = context;
    if (!rj_access_subscribe(&listing->exchange->caller, RJ_NO_STR, name, NULL))
        rj_api_listing_offer(listing, name, rj_groups_is_built_in(name));
}

rj_refusal rj_api_groups(struct rj_exchange *exchange)
{
    struct rj_api_listing listing;
    RJ_REQUIRE(rj_api_listing_begin(exchange, orders, &listing));
    struct lags lags = {exchange, json_object()};
    rj_status rc =
        rj_lag_each(exchange->core, RJ_NO_STR, RJ_NO_STR, add_lag, &lags, &exchange->err);
    if (rc == RJ_OK)
        rc = rj_groups_each(exchange->core, offer, &listing, &exchange->err);
    rj_api_listing_end(&listing, "groups", weigh, put_row, &lags);
    json_decref(lags.by_group);
    return rj_refusal_of(rc);
}

static void put_member(void *context, const struct rj_member *member)
{
    struct rj_exchange *exchange = context;
    rj_buf *out = &exchange->out;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "clientId", member->client_id);
    rj_json_put_host(out, "address", rj_host_str(&member->client->host));
    rj_json_put_str(out, "language", rj_str_of(exchange->setup->language_name(member->language)));
    rj_json_put_bool(out, "broadcast", member->message_model == RJ_BROADCASTING);
    rj_json_put_bool(out, "refused", member->barred);
    rj_json_open_array(out, "subscriptions");
    for (size_t i = 0; i < member->subscription_count; i++) {
        const struct rj_subscription *subscription = &member->subscriptions[i];
        rj_json_open_object(out, NULL);
        rj_json_put_str(out, "topic", subscription->topic);
        if (subscription->fault) {
            rj_json_put_str(out, "error", rj_str_of(subscription->fault));
        } else {
            rj_json_put_str(out, "type",
                            rj_str_of(rj_filter_is_sql(subscription->filter) ? "SQL92" : "TAG"));
            rj_json_put_str(out, "expression", rj_filter_expression(subscription->filter));
        }
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
}

struct progress {
    struct rj_exchange *exchange;
    int64_t lag, queue_count;
};

static void put_queue(void *context, const struct rj_lag *lag)
{
    struct progress *progress = context;
    rj_store *store = progress->exchange->core->store;
    rj_buf *out = &progress->exchange->out;
    progress->lag += lag->lag;
    if (++progress->queue_count > QUEUES_MAX)
        return;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "topic", lag->topic);
    rj_json_put_int(out, "queueId", lag->queue_id);
    rj_json_put_offset(out, "minOffset", lag->min_offset);
    rj_json_put_offset(out, "maxOffset", lag->max_offset);
    if (lag->committed_offset >= 0)
        rj_json_put_offset(out, "offset", lag->committed_offset);
    rj_json_put_int(out, "lag", lag->lag);
    struct rj_topic *topic = lag->lag > 0 ? rj_store_topic(store, lag->topic) : NULL;
    int64_t oldest_ms;
    if (topic && rj_store_time_at(store, topic, lag->queue_id, lag->max_offset - lag->lag,
                                  &oldest_ms, NULL) == RJ_OK)
        rj_json_put_int(out, "oldestMs", oldest_ms);
    rj_topic_release(topic);
    rj_json_close_object(out);
}

rj_refusal rj_api_group(struct rj_exchange *exchange)
{
    rj_core *core = exchange->core;
    rj_str name = rj_required_text(exchange, "name");
    RJ_REQUIRE_PARAMETERS(exchange);
    RJ_REQUIRE(rj_access_subscribe(&exchange->caller, RJ_NO_STR, name, &exchange->err));
    RJ_REQUIRE(rj_groups_find(core, name, NULL, &exchange->err));
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_put_str(out, "name", name);
    rj_json_open_array(out, "members");
    (void)rj_members_each_with_barred(core, name, put_member, exchange, NULL);
    rj_json_close_array(out);
    struct progress progress = {.exchange = exchange};
    rj_json_open_array(out, "queues");
    rj_status rc = rj_lag_each(core, name, RJ_NO_STR, put_queue, &progress, &exchange->err);
    rj_json_close_array(out);
    if (progress.queue_count > QUEUES_MAX)
        rj_json_put_bool(out, "queuesCut", true);
    put_summary(exchange, name, progress.lag);
    rj_json_close_object(out);
    return rj_refusal_of(rc);
}

static rj_refusal read_target(struct rj_exchange *exchange, int64_t *time_ms)
{
    rj_str word = rj_json_str(exchange->document, "to");
    *time_ms = rj_str_equal(word, RJ_STR("last")) ? -1 : 0;
    if (*time_ms < 0 || rj_str_equal(word, RJ_STR("first")))
        return RJ_ACCEPTED;
    *time_ms = rj_json_int(exchange->document, "to", -1);
    return *time_ms >= 0
               ? RJ_ACCEPTED
               : rj_refuse(&exchange->err, RJ_REFUSED_INVALID,
                           "to must be \"first\", \"last\" or a time in milliseconds since 1970");
}

static void put_moves(const rj_buf *before, const rj_buf *positions, rj_buf *out)
{
    out->failed |= before->failed;
    rj_json_begin(out);
    rj_json_open_array(out, "queues");
    for (size_t i = 0; i < RJ_BUF_COUNT(positions, struct rj_position); i++) {
        const struct rj_position *to = &RJ_BUF_ITEMS(positions, struct rj_position)[i];
        int64_t from = i < RJ_BUF_COUNT(before, int64_t) ? RJ_BUF_ITEMS(before, int64_t)[i] : -1;
        rj_json_open_object(out, NULL);
        rj_json_put_int(out, "queueId", to->queue_id);
        if (from >= 0)
            rj_json_put_offset(out, "from", from);
        rj_json_put_offset(out, "to", to->queue_offset);
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
}

rj_refusal rj_api_reset(struct rj_exchange *exchange)
{
    rj_core *core = exchange->core;
    RJ_REQUIRE(rj_access_admin(&exchange->caller, &exchange->err));
    struct rj_reset reset = {.place.queue_id = -1, .queue_offset = -1, .may_skip = true};
    reset.place.group = rj_required_text(exchange, "group");
    reset.place.topic = rj_required_text(exchange, "topic");
    reset.is_dry_run = rj_optional_switch(exchange, "dryRun");
    RJ_REQUIRE_PARAMETERS(exchange);
    RJ_REQUIRE(read_target(exchange, &reset.time_ms));
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(core, reset.place.topic, &topic, &exchange->err));
    rj_buf before = {0}, positions = {0};
    for (int32_t id = 0; id < topic->read_queue_count; id++)
        rj_buf_add(&before,
                   &(int64_t){rj_store_committed_offset(core->store, reset.place.group, topic, id)},
                   sizeof(int64_t));
    rj_topic_release(topic);
    rj_refusal refusal = rj_reset(core, &reset, &positions, &exchange->err);
    put_moves(&before, &positions, &exchange->out);
    rj_buf_free(&before);
    rj_buf_free(&positions);
    return refusal;
}
