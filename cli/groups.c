#include "cli/groups.h"

#include "cli/report.h"

static bool is_built_in(const char *name)
{
    static const char *const prefixes[] = {"CID_RMQ_SYS_", "CID_ONS"};
    static const char *const names[] = {RJ_TOOLS_GROUP, "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP",
                                        "SCHEDULE_CONSUMER", "CID_DefaultHeartBeatSyncerTopic"};
    bool found = false;
    for (size_t i = 0; i < RJ_COUNT(prefixes); i++)
        found |= rj_has_prefix(name, prefixes[i]);
    for (size_t i = 0; i < RJ_COUNT(names); i++)
        found |= strcmp(name, names[i]) == 0;
    return found;
}

rj_status rj_find_groups(struct rj_admin *admin, bool all, json_t **out)
{
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    *out = rj_keep_json(admin, json_object());
    RJ_BROKERS_EACH(broker, brokers)
    {
        json_t *body = NULL, *config;
        struct rj_question question = {.to = rj_reading_address(broker),
                                       .code = RJ_REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG};
        RJ_TRY(rj_tolerate(admin, rj_ask_json(admin, question, &body)));
        const char *name;
        json_object_foreach (json_object_get(body, "subscriptionGroupTable"), name, config) {
            if (all || !is_built_in(name))
                json_object_set(*out, name, config);
        }
    }
    return RJ_OK;
}

/* Asking Apache 5.x for one group would create it. */
rj_status rj_find_group(struct rj_admin *admin, const char *group, json_t **config)
{
    RJ_TRY(rj_check_name(admin, "group", group));
    json_t *groups;
    RJ_TRY(rj_find_groups(admin, true, &groups));
    if (config)
        *config = json_object_get(groups, group);
    if (!json_object_get(groups, group) && json_object_size(admin->silent) > 0)
        return rj_error_set(admin->err, RJ_ENETWORK, "no broker that answers has group %s", group);
    return json_object_get(groups, group) ? RJ_OK : rj_fail_unknown(admin, "group", group, groups);
}

rj_status rj_find_connections(struct rj_admin *admin, const char *address, const char *group,
                              json_t **out)
{
    *out = NULL;
    struct rj_question question = {.to = address,
                                   .code = RJ_REQ_GET_CONSUMER_CONNECTION_LIST,
                                   .fields = RJ_FIELDS("consumerGroup", group)};
    rj_status rc = rj_ask_json(admin, question, out);
    if (json_array_size(json_object_get(*out, "connectionSet")) == 0)
        *out = NULL;
    return admin->reply_code == RJ_REPLY_CONSUMER_NOT_ONLINE ? RJ_OK : rc;
}

/* A client has a connection to each broker, but two to one broker are two clients. */
static void add_members(json_t *members, json_t *earlier_ids, const json_t *connections)
{
    size_t i;
    json_t *each;
    json_array_foreach (json_object_get(connections, "connectionSet"), i, each) {
        if (json_object_get(earlier_ids, rj_text_in(each, "clientId")))
            continue;
        json_array_append_new(members, json_pack("{ss,ss,ss,sO*,sO*}", "clientId",
                                                 rj_text_in(each, "clientId"), "address",
                                                 rj_text_in(each, "clientAddr"), "language",
                                                 rj_text_in(each, "language"), "conflict",
                                                 json_object_get(each, "conflict"), "refused",
                                                 json_object_get(each, "refused")));
    }
    json_array_foreach (members, i, each)
        json_object_set_new(earlier_ids, rj_text_in(each, "clientId"), json_null());
}

rj_status rj_find_members(struct rj_admin *admin, const char *group, json_t **out)
{
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    json_t *members = json_array(), *subscriptions = json_array(), *each;
    *out = rj_keep_json(admin,
                        json_pack("{so,so}", "members", members, "subscriptions", subscriptions));
    json_t *ids = rj_keep_json(admin, json_object()), *topics = rj_keep_json(admin, json_object());
    RJ_BROKERS_EACH(broker, brokers)
    {
        json_t *connections;
        RJ_TRY(rj_tolerate(
            admin, rj_find_connections(admin, rj_reading_address(broker), group, &connections)));
        if (!connections)
            continue;
        add_members(members, ids, connections);
        json_object_update(topics, json_object_get(connections, "subscriptionTable"));
        bool broadcasts = strcmp(rj_text_in(connections, "messageModel"), "BROADCASTING") == 0;
        json_object_set_new(*out, "model", json_string(broadcasts ? "broadcasting" : "clustering"));
    }
    const char *topic;
    json_object_foreach (topics, topic, each) {
        bool is_sql = strcmp(rj_text_in(each, "expressionType"), "SQL92") == 0;
        if (!rj_has_prefix(topic, RJ_RETRY_TOPIC))
            json_array_append_new(subscriptions, json_pack("{ss,ss,ss}", "topic", topic, "type",
                                                           is_sql ? "SQL92" : "TAG", "expression",
                                                           rj_text_in(each, "subString")));
    }
    rj_sort_rows(members, RJ_BY("clientId", "address"));
    rj_sort_rows(subscriptions, RJ_BY("topic"));
    return RJ_OK;
}

/* `floors` remembers each topic's queues, by their ids. */
static rj_status find_min_offset(struct rj_admin *admin, const struct rj_route_broker *broker,
                                 const json_t *queue, json_t *floors, int64_t *min)
{
    const char *topic = rj_text_in(queue, "topic");
    if (!json_object_get(floors, topic)) {
        json_t *rows = rj_keep_json(admin, json_array());
        RJ_TRY(rj_add_queues(admin, broker, topic, rows));
        rj_sort_rows(rows, RJ_BY("queueId"));
        json_object_set(floors, topic, rows);
    }
    size_t id = (size_t)rj_json_int(queue, "queueId", 0);
    *min = rj_json_int(json_array_get(json_object_get(floors, topic), id), "minOffset", 0);
    return RJ_OK;
}

rj_status rj_add_progress(struct rj_admin *admin, const struct rj_route_broker *broker,
                          const char *group, const char *topic, json_t *rows)
{
    json_t *body, *figures, *row, *floors = rj_keep_json(admin, json_object());
    struct rj_question question = {.to = rj_reading_address(broker),
                                   .code = RJ_REQ_GET_CONSUME_STATS,
                                   .fields = RJ_FIELDS("consumerGroup", group, "topic", topic)};
    RJ_TRY(rj_ask_json(admin, question, &body));
    const char *key;
    json_object_foreach (json_object_get(body, "offsetTable"), key, figures) {
        RJ_TRY(rj_parse_queue_key(admin, broker, key, &row));
        int64_t offset = RJ_MAX(rj_json_int(figures, "consumerOffset", 0), 0), min = 0;
        int64_t max = RJ_MAX(rj_json_int(figures, "brokerOffset", 0), 0);
        if (offset < max) /* What has been deleted is no lag. */
            RJ_TRY(find_min_offset(admin, broker, row, floors, &min));
        rj_json_set_int(row, "offset", offset);
        rj_json_set_int(row, "maxOffset", max);
        rj_json_set_int(row, "lag", RJ_MAX(max - RJ_MAX(offset, min), 0));
        if (rj_json_int(figures, "lastTimestamp", 0) > 0)
            rj_json_set_int(row, "consumedTimestamp", rj_json_int(figures, "lastTimestamp", 0));
        json_array_append(rows, row);
    }
    return RJ_OK;
}

/* A broker volunteers only the topics in which it has an offset of the group. */
static rj_status add_other_progress(struct rj_admin *admin, const struct rj_route_broker *broker,
                                    const char *group, json_t *topics, json_t *rows)
{
    json_t *missing = rj_keep_json(admin, json_copy(topics)), *each;
    size_t i;
    json_array_foreach (rows, i, each) {
        if (strcmp(rj_text_in(each, "broker"), broker->name) == 0)
            json_object_del(missing, rj_text_in(each, "topic"));
    }
    const char *topic;
    json_object_foreach (missing, topic, each)
        RJ_TRY(rj_add_progress(admin, broker, group, topic, rows));
    return RJ_OK;
}

static void add_topics(json_t *topics, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *topic = rj_text_in(json_array_get(rows, i), "topic");
        if (!rj_has_prefix(topic, RJ_RETRY_TOPIC))
            json_object_set_new(topics, topic, json_null());
    }
}

rj_status rj_find_progress(struct rj_admin *admin, const char *group, const json_t *members,
                           json_t **rows)
{
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    *rows = rj_keep_json(admin, json_array());
    if (strcmp(rj_text_in(members, "model"), "broadcasting") == 0)
        return RJ_OK; /* Each member keeps its own. */
    RJ_BROKERS_EACH(broker, brokers)
    RJ_TRY(rj_tolerate(admin, rj_add_progress(admin, broker, group, NULL, *rows)));
    json_t *topics = rj_keep_json(admin, json_object());
    add_topics(topics, json_object_get(members, "subscriptions"));
    add_topics(topics, *rows);
    RJ_BROKERS_EACH(broker, brokers)
    RJ_TRY(rj_tolerate(admin, add_other_progress(admin, broker, group, topics, *rows)));
    rj_sort_rows(*rows, RJ_BY("topic", "broker", "queueId"));
    return RJ_OK;
}

json_t *rj_own_topics(const json_t *rows)
{
    json_t *topics = rj_column_of(rows, "topic");
    for (size_t i = json_array_size(topics); i-- > 0;) {
        if (rj_has_prefix(json_string_value(json_array_get(topics, i)), RJ_RETRY_TOPIC))
            json_array_remove(topics, i);
    }
    return topics;
}

/* A resend leaves its mark as the tools' offset in the topic of dead letters. */
rj_status rj_find_dead_letters(struct rj_admin *admin, const char *group,
                               const struct rj_route **route, json_t **rows)
{
    const char *topic = rj_keep_text(admin, "%s%s", RJ_DEAD_LETTER_TOPIC, group);
    *rows = NULL;
    RJ_TRY(rj_look_for_topic(admin, topic, route));
    if (!*route)
        return RJ_OK;
    RJ_TRY(rj_find_queues(admin, *route, true, rows));
    size_t i;
    json_t *row;
    json_array_foreach (*rows, i, row) {
        int64_t offset = 0, max = rj_json_int(row, "maxOffset", 0);
        struct rj_text queue_id = rj_int_text(rj_json_int(row, "queueId", 0));
        struct rj_question question = {
            .to = rj_reading_address(rj_route_broker(*route, rj_text_in(row, "broker"))),
            .code = RJ_REQ_QUERY_CONSUMER_OFFSET,
            .fields = RJ_FIELDS("consumerGroup", RJ_TOOLS_GROUP, "topic", topic, "queueId",
                                queue_id.text)};
        rj_status rc = rj_ask_offset(admin, question, &offset);
        RJ_TRY(admin->reply_code == RJ_REPLY_QUERY_NOT_FOUND ? RJ_OK : rc);
        /* Past the end, it is from a topic of this name that Apache 4.x has deleted. */
        offset = RJ_MAX(offset > max ? 0 : offset, rj_json_int(row, "minOffset", 0));
        rj_json_set_int(row, "offset", offset);
        rj_json_set_int(row, "waiting", max - offset);
    }
    return RJ_OK;
}
