#include "cli/topics.h"

#include "cli/report.h"
#include "client/request.h"

static bool is_built_in(const struct rj_route *brokers, const char *name)
{
    static const char *const prefixes[] = {RJ_RETRY_TOPIC, RJ_DEAD_LETTER_TOPIC, "rmq_sys_",
                                           "RMQ_SYS_"};
    static const char *const names[] = {"TBW102",
                                        "BenchmarkTest",
                                        "SELF_TEST_TOPIC",
                                        "OFFSET_MOVED_EVENT",
                                        "SCHEDULE_TOPIC_XXXX",
                                        "TRANS_CHECK_MAX_TIME_TOPIC",
                                        "DefaultHeartBeatSyncerTopic"};
    bool found = false;
    for (size_t i = 0; i < RJ_COUNT(prefixes); i++)
        found |= rj_has_prefix(name, prefixes[i]);
    for (size_t i = 0; i < RJ_COUNT(names); i++)
        found |= strcmp(name, names[i]) == 0;
    RJ_BROKERS_EACH(broker, brokers)
    {
        const char *rest =
            rj_has_prefix(name, broker->cluster) ? name + strlen(broker->cluster) : NULL;
        found |= strcmp(name, broker->name) == 0 ||
                 (rest && (!*rest || strcmp(rest, "_REPLY_TOPIC") == 0));
    }
    return found;
}

rj_status rj_find_topic_names(struct rj_admin *admin, bool all, json_t **out)
{
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    json_t *body, *item;
    RJ_TRY(rj_ask_json(
        admin, (struct rj_question){.code = RJ_REQ_GET_ALL_TOPIC_LIST_FROM_NAMESERVER}, &body));
    *out = rj_keep_json(admin, json_object());
    size_t i;
    json_array_foreach (json_object_get(body, "topicList"), i, item) {
        const char *name = json_string_value(item);
        if (name && (all || !is_built_in(brokers, name)))
            json_object_set_new(*out, name, json_null());
    }
    return RJ_OK;
}

rj_status rj_look_for_topic(struct rj_admin *admin, const char *topic, const struct rj_route **out)
{
    *out = NULL;
    struct rj_command *reply;
    rj_status rc = rj_ask(admin,
                          (struct rj_question){.code = RJ_REQ_GET_ROUTEINFO_BY_TOPIC,
                                               .fields = RJ_FIELDS("topic", topic)},
                          &reply);
    if (rc != RJ_OK)
        return admin->reply_code == RJ_REPLY_TOPIC_NOT_EXIST ? RJ_OK : rc;
    struct rj_route *route;
    RJ_TRY(rj_route_parse(topic, reply->body, INT32_MAX, &route, admin->err));
    *out = rj_keep_route(admin, route);
    return RJ_OK;
}

rj_status rj_find_topic(struct rj_admin *admin, const char *topic, const struct rj_route **out)
{
    RJ_TRY(rj_check_name(admin, "topic", topic));
    RJ_TRY(rj_look_for_topic(admin, topic, out));
    if (*out)
        return RJ_OK;
    json_t *names;
    RJ_TRY(rj_find_topic_names(admin, true, &names));
    (void)rj_fail_unknown(admin, "topic", topic, names);
    return RJ_ENOTFOUND;
}

rj_status rj_find_topic_config(struct rj_admin *admin, const char *address, const char *topic,
                               json_t **out)
{
    *out = NULL;
    struct rj_question question = {
        .to = address, .code = RJ_REQ_GET_TOPIC_CONFIG, .fields = RJ_FIELDS("topic", topic)};
    rj_status rc = rj_ask_json(admin, question, out);
    if (admin->reply_code != RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED)
        return admin->reply_code == RJ_REPLY_TOPIC_NOT_EXIST ? RJ_OK : rc;
    json_t *all; /* Apache 4.x */
    RJ_TRY(rj_ask_json(
        admin, (struct rj_question){.to = address, .code = RJ_REQ_GET_ALL_TOPIC_CONFIG}, &all));
    *out = json_object_get(json_object_get(all, "topicConfigTable"), topic);
    return RJ_OK;
}

rj_status rj_parse_queue_key(struct rj_admin *admin, const struct rj_route_broker *broker,
                             const char *key, json_t **row)
{
    json_t *queue;
    if (rj_json_parse(rj_str_of(key), &queue, admin->err) != RJ_OK)
        return rj_error_wrap(admin->err, RJ_EPROTO, "a queue that %s names", broker->name);
    *row = rj_keep_json(admin, json_pack("{ss,ss,sI}", "topic", rj_text_in(queue, "topic"),
                                         "broker", broker->name, "queueId",
                                         (json_int_t)rj_json_int(queue, "queueId", 0)));
    json_decref(queue);
    return RJ_OK;
}

rj_status rj_add_queues(struct rj_admin *admin, const struct rj_route_broker *broker,
                        const char *topic, json_t *rows)
{
    json_t *body, *figures, *row;
    rj_status rc = rj_ask_json(admin,
                               (struct rj_question){.to = rj_reading_address(broker),
                                                    .code = RJ_REQ_GET_TOPIC_STATS_INFO,
                                                    .fields = RJ_FIELDS("topic", topic)},
                               &body);
    if (rc != RJ_OK) /* A route may outlive its topic. */
        return admin->reply_code == RJ_REPLY_TOPIC_NOT_EXIST ? RJ_OK : rc;
    const char *key;
    json_object_foreach (json_object_get(body, "offsetTable"), key, figures) {
        RJ_TRY(rj_parse_queue_key(admin, broker, key, &row));
        json_object_del(row, "topic");
        int64_t min = RJ_MAX(rj_json_int(figures, "minOffset", 0), 0);
        int64_t max = RJ_MAX(rj_json_int(figures, "maxOffset", 0), min);
        int64_t last_ms = rj_json_int(figures, "lastUpdateTimestamp", 0);
        rj_json_set_int(row, "minOffset", min);
        rj_json_set_int(row, "maxOffset", max);
        rj_json_set_int(row, "messages", max - min);
        if (last_ms > 0)
            rj_json_set_int(row, "lastTimestamp", last_ms);
        json_array_append(rows, row);
    }
    return RJ_OK;
}

rj_status rj_find_queues(struct rj_admin *admin, const struct rj_route *route, bool tolerant,
                         json_t **rows)
{
    *rows = rj_keep_json(admin, json_array());
    RJ_BROKERS_EACH(broker, route)
    {
        rj_status rc = rj_add_queues(admin, broker, route->topic, *rows);
        RJ_TRY(tolerant ? rj_tolerate(admin, rc) : rc);
    }
    rj_sort_rows(*rows, RJ_BY("broker", "queueId"));
    return RJ_OK;
}

const char *rj_permission_name(int64_t permission)
{
    static const char *const names[] = {"none", "write-only", "read-only", "read-write"};
    return names[(permission & (RJ_ROUTE_READABLE | RJ_ROUTE_WRITABLE)) / RJ_ROUTE_WRITABLE];
}

rj_status rj_delete_topic(struct rj_admin *admin, const struct rj_route *route)
{
    const char *const *fields = RJ_FIELDS("topic", route->topic);
    RJ_BROKERS_EACH(broker, route)
    {
        RJ_TRY(rj_ask(admin,
                      (struct rj_question){.to = broker->master,
                                           .code = RJ_REQ_DELETE_TOPIC_IN_BROKER,
                                           .fields = fields},
                      NULL));
    }
    const char *address;
    for (size_t i = 0; (address = rj_client_name_server(admin->client, i)); i++) {
        struct rj_question question = {
            .to = address, .code = RJ_REQ_DELETE_TOPIC_IN_NAMESRV, .fields = fields};
        if (rj_ask(admin, question, NULL) != RJ_OK)
            rj_warn(admin, "a name server may keep the route: %s", admin->err->text);
    }
    return RJ_OK;
}
