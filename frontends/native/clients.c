/* The requests by which clients join groups, find each other and lock queues. */
#include "common/json.h"
#include "frontends/core/conflicts.h"
#include "frontends/core/members.h"
#include "frontends/core/producers.h"
#include "frontends/core/queue_locks.h"
#include "frontends/native/handlers.h"

enum { BODY_VALUES_MAX = 500000 };

static const char *const consume_types[] = {"CONSUME_ACTIVELY", "CONSUME_PASSIVELY", "CONSUME_POP"};
static const char *const message_models[] = {"BROADCASTING", "CLUSTERING"};
static const char *const starting_points[] = {
    "CONSUME_FROM_LAST_OFFSET",  "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST",
    "CONSUME_FROM_MIN_OFFSET",   "CONSUME_FROM_MAX_OFFSET",
    "CONSUME_FROM_FIRST_OFFSET", "CONSUME_FROM_TIMESTAMP"};

static rj_refusal with_json_body(struct rj_call *call,
                                 rj_refusal (*handle)(struct rj_call *, const json_t *))
{
    json_t *body;
    rj_status rc = rj_json_parse_within(call->command->body, BODY_VALUES_MAX, &body, call->err);
    if (rc != RJ_OK)
        return rj_refusal_of(rj_error_wrap(call->err, rc, "the request's body"));
    rj_refusal refusal = handle(call, body);
    json_decref(body);
    return refusal;
}

static struct rj_subscription_spec subscription_of(const json_t *json)
{
    bool by_class = rj_json_bool(json, "classFilterMode", false);
    /* The tags come from the text: each client library computes the hashes differently. */
    return (struct rj_subscription_spec){.topic = rj_json_str(json, "topic"),
                                         .type = by_class ? RJ_STR("CLASS")
                                                          : rj_json_str(json, "expressionType"),
                                         .expression = rj_json_str(json, "subString"),
                                         .version = rj_json_int(json, "subVersion", 0)};
}

/* The group, and the topic of each item of a list. */
static rj_refusal permit(const struct rj_call *call, const json_t *json, const char *group_key,
                         const char *list_key, rj_error *err)
{
    RJ_REQUIRE(rj_access_subscribe(call->caller, RJ_NO_STR, rj_json_str(json, group_key), err));
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(json, list_key), i, each)
        RJ_REQUIRE(rj_access_subscribe(call->caller, rj_json_str(each, "topic"), RJ_NO_STR, err));
    return RJ_ACCEPTED;
}

static rj_refusal join_consumers(struct rj_call *call, rj_str client_id, const json_t *consumer,
                                 rj_error *err)
{
    if (permit(call, consumer, "groupName", "subscriptionDataSet", err)) {
        rj_log_limited(&call->core->setup.logger, &call->core->complaints, RJ_LOG_WARN,
                       "client %.*s is denied: %s", RJ_SHOW(client_id), err->text);
        return RJ_REFUSED_PERMISSION;
    }
    rj_buf subscriptions = {0};
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(consumer, "subscriptionDataSet"), i, each) {
        struct rj_subscription_spec subscription = subscription_of(each);
        rj_buf_add(&subscriptions, &subscription, sizeof subscription);
    }
    struct rj_member_spec spec = {
        .group = rj_json_str(consumer, "groupName"),
        .client_id = client_id,
        .subscriptions = RJ_BUF_ITEMS(&subscriptions, struct rj_subscription_spec),
        .subscription_count = RJ_BUF_COUNT(&subscriptions, struct rj_subscription_spec),
        .message_model = rj_json_enum(consumer, "messageModel", message_models,
                                      RJ_COUNT(message_models), RJ_CLUSTERING),
        .consume_from = rj_json_enum(consumer, "consumeFromWhere", starting_points,
                                     RJ_COUNT(starting_points), 0),
        .consume_type =
            rj_json_enum(consumer, "consumeType", consume_types, RJ_COUNT(consume_types), 1),
        .language = call->command->head.language,
        .version = call->command->head.version,
    };
    rj_refusal refusal = subscriptions.failed ? rj_refuse_nomem(err)
                                              : rj_members_join(&call->session->client, &spec, err);
    rj_buf_free(&subscriptions);
    return refusal;
}

/* A Java client that has agreed on short heartbeats with an Apache broker at this address goes on
 * leaving its subscriptions out until it is told that they have changed. */
static rj_refusal ask_for_subscriptions(struct rj_call *call)
{
    struct rj_frame frame = rj_frame_reply(call->out, &call->command->head, RJ_REPLY_SUCCESS, NULL);
    rj_frame_str(&frame, "IS_SUB_CHANGE", RJ_STR("true"));
    rj_frame_end(&frame, RJ_NO_STR);
    return RJ_ACCEPTED;
}

static rj_refusal join_producers(struct rj_call *call, rj_str client_id, const json_t *producer,
                                 rj_error *err)
{
    struct rj_producer_info info = {.group = rj_json_str(producer, "groupName"),
                                    .client_id = client_id,
                                    .language = call->command->head.language,
                                    .version = call->command->head.version};
    return rj_producers_join(&call->session->client, &info, call->caller, err);
}

typedef rj_refusal joiner(struct rj_call *call, rj_str client_id, const json_t *json,
                          rj_error *err);

/* One heartbeat speaks for all groups of a process, so one group's fault stops no other. A group
 * that may not be created learns so from its pulls, as with Apache. */
static void join_each(struct rj_call *call, const json_t *body, const char *key, joiner *join_one,
                      rj_refusal *first)
{
    rj_str client_id = rj_json_str(body, "clientID");
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(body, key), i, each) {
        rj_error why;
        rj_refusal refusal = join_one(call, client_id, each, &why);
        /* A conflict or a denial has been logged. Clients learn the broker's version, which some
         * pulls need, only from a heartbeat that succeeds: so one with other groups does. */
        bool is_barred = refusal == RJ_REFUSED_PERMISSION;
        if (is_barred && json_array_size(json_object_get(body, key)) > 1)
            continue;
        if (refusal && !is_barred)
            rj_log_limited(&call->core->setup.logger, &call->core->complaints, RJ_LOG_WARN,
                           "client %.*s cannot join: %s", RJ_SHOW(client_id), why.text);
        if (refusal && refusal != RJ_REFUSED_NO_GROUP && !*first) {
            *first = refusal;
            *call->err = why;
        }
    }
}

static rj_refusal heartbeat(struct rj_call *call, const json_t *body)
{
    rj_refusal first = RJ_ACCEPTED;
    join_each(call, body, "producerDataSet", join_producers, &first);
    if (rj_json_bool(body, "withoutSub", false))
        return ask_for_subscriptions(call);
    join_each(call, body, "consumerDataSet", join_consumers, &first);
    return rj_reply_unless(call, first);
}

rj_refusal rj_handle_heartbeat(struct rj_call *call)
{
    return with_json_body(call, heartbeat);
}

rj_refusal rj_handle_unregister(struct rj_call *call)
{
    rj_members_leave(&call->session->client, rj_command_field(call->command, "consumerGroup"));
    rj_producers_leave(&call->session->client, rj_command_field(call->command, "producerGroup"));
    return rj_reply_unless(call, RJ_ACCEPTED);
}

void rj_on_rebalance(rj_client *client, rj_str group)
{
    struct rj_frame frame =
        rj_session_notify(rj_session_of(client), RJ_REQ_NOTIFY_CONSUMER_IDS_CHANGED);
    rj_frame_str(&frame, "consumerGroup", group);
    rj_frame_end(&frame, RJ_NO_STR);
}

static void put_member_id(void *out, rj_str client_id)
{
    rj_json_put_str(out, NULL, client_id);
}

rj_refusal rj_handle_member_ids(struct rj_call *call)
{
    rj_str group = rj_need_str(&call->in, "consumerGroup");
    RJ_REQUIRE_FIELDS(call);
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_array(&body, "consumerIdList");
    bool offline =
        rj_members_each_id(&call->session->client, group, put_member_id, &body, call->err);
    rj_json_close_array(&body);
    rj_json_close_object(&body);
    return rj_reply_body_unless(call, offline ? RJ_REFUSED_FAULT : RJ_ACCEPTED, &body);
}

static void put_subscription(rj_buf *out, const struct rj_subscription *subscription)
{
    const rj_filter *filter = subscription->filter;
    rj_json_key(out, subscription->topic);
    rj_json_open_object(out, NULL);
    rj_json_open_array(out, "codeSet");
    for (size_t i = 0; i < rj_filter_tag_count(filter); i++)
        rj_json_put_int(out, NULL, rj_java_hash(0, rj_filter_tag(filter, i)));
    rj_json_close_array(out);
    rj_json_put_str(out, "expressionType",
                    rj_filter_is_sql(filter) ? RJ_STR("SQL92") : RJ_STR("TAG"));
    rj_json_put_str(out, "subString", rj_filter_expression(filter));
    rj_json_put_int(out, "subVersion", subscription->version);
    rj_json_open_array(out, "tagsSet");
    for (size_t i = 0; i < rj_filter_tag_count(filter); i++)
        rj_json_put_str(out, NULL, rj_filter_tag(filter, i));
    rj_json_close_array(out);
    rj_json_put_str(out, "topic", subscription->topic);
    rj_json_close_object(out);
}

/* Fields of our own, which Apache's tools pass over. */
static void put_conflict(rj_buf *out, const struct rj_member *member)
{
    const struct rj_member *rival = rj_conflicts_rival(member);
    if (!rival)
        return;
    rj_error conflict;
    rj_conflicts_describe(member, rival, &conflict);
    rj_json_put_str(out, "conflict", rj_str_of(conflict.text));
    rj_json_put_bool(out, "refused", member->barred);
}

/* The last member is the one heard from last; its settings stand for the group's. */
static void put_connection(void *out, const struct rj_member *member)
{
    struct rj_address_text address;
    rj_json_open_object(out, NULL);
    rj_json_put_str(
        out, "clientAddr",
        rj_str_of(rj_address_format(&rj_session_of(member->client)->conn->peer, &address)));
    rj_json_put_str(out, "clientId", member->client_id);
    rj_json_put_str(out, "language", rj_str_of(rj_language_name(member->language)));
    rj_json_put_int(out, "version", member->version);
    put_conflict(out, member);
    rj_json_close_object(out);
    if (member->group_link.next != &member->group->members)
        return;
    rj_json_close_array(out);
    rj_json_put_str(out, "consumeFromWhere", rj_str_of(starting_points[member->consume_from]));
    rj_json_put_str(out, "consumeType", rj_str_of(consume_types[member->consume_type]));
    rj_json_put_str(out, "messageModel", rj_str_of(message_models[member->message_model]));
    rj_json_open_object(out, "subscriptionTable");
    for (size_t i = 0; i < member->subscription_count; i++) {
        if (!member->subscriptions[i].fault)
            put_subscription(out, &member->subscriptions[i]);
    }
    rj_json_close_object(out);
}

rj_refusal rj_handle_connections(struct rj_call *call)
{
    rj_str group = rj_need_str(&call->in, "consumerGroup");
    RJ_REQUIRE_FIELDS(call);
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_array(&body, "connectionSet");
    rj_refusal refusal =
        rj_members_each_with_barred(call->core, group, put_connection, &body, call->err);
    rj_json_close_object(&body);
    return rj_reply_body_unless(call, refusal, &body);
}

static rj_refusal check_filter(struct rj_call *call, const json_t *body)
{
    struct rj_subscription_spec subscription =
        subscription_of(json_object_get(body, "subscriptionData"));
    rj_filter *filter;
    rj_refusal refusal =
        rj_filter_compile(subscription.type, subscription.expression, &filter, call->err);
    if (!refusal)
        refusal = rj_filter_permit(filter, call->core->conf, call->err);
    rj_filter_release(filter);
    return rj_reply_unless(call, refusal);
}

rj_refusal rj_handle_check_filter(struct rj_call *call)
{
    return with_json_body(call, check_filter);
}

static struct rj_place place_of(const json_t *body, const json_t *queue)
{
    return (struct rj_place){rj_json_str(body, "consumerGroup"), rj_json_str(queue, "topic"),
                             (int32_t)rj_json_int(queue, "queueId", 0)};
}

static rj_refusal lock_queues(struct rj_call *call, const json_t *body)
{
    RJ_REQUIRE(permit(call, body, "consumerGroup", "mqSet", call->err));
    rj_buf reply = {0};
    rj_json_begin(&reply);
    rj_json_open_array(&reply, "lockOKMQSet");
    bool must_save = false;
    size_t i;
    const json_t *queue;
    json_array_foreach (json_object_get(body, "mqSet"), i, queue) {
        struct rj_place place = place_of(body, queue);
        if (rj_queue_lock(call->core, place, rj_json_str(body, "clientId"), &must_save))
            rj_put_message_queue(call->core, &reply, place.topic, place.queue_id);
    }
    if (must_save)
        rj_queue_locks_save(call->core);
    rj_json_close_array(&reply);
    rj_json_close_object(&reply);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &reply);
}

rj_refusal rj_handle_lock_queues(struct rj_call *call)
{
    return with_json_body(call, lock_queues);
}

static rj_refusal unlock_queues(struct rj_call *call, const json_t *body)
{
    RJ_REQUIRE(permit(call, body, "consumerGroup", "mqSet", call->err));
    size_t i;
    const json_t *queue;
    json_array_foreach (json_object_get(body, "mqSet"), i, queue)
        rj_queue_unlock(call->core, place_of(body, queue), rj_json_str(body, "clientId"));
    return rj_reply_unless(call, RJ_ACCEPTED);
}

rj_refusal rj_handle_unlock_queues(struct rj_call *call)
{
    return with_json_body(call, unlock_queues);
}
