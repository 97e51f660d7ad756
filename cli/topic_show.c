/* `ramjet topic list` and `ramjet topic describe`. */
#include "cli/commands.h"
#include "cli/groups.h"
#include "cli/report.h"

static const struct rj_cli_flag all_flag = {"all", 'a', NULL,
                                            "Also the system's topics, retries and dead letters"};

static json_t *summarize(const char *topic, const json_t *queues)
{
    json_t *row = json_pack("{ss,sI,sI}", "topic", topic, "queueCount",
                            (json_int_t)json_array_size(queues), "messages",
                            (json_int_t)rj_sum(queues, "messages")),
           *queue;
    size_t i;
    json_array_foreach (queues, i, queue) {
        if (rj_json_int(queue, "lastTimestamp", 0) > rj_json_int(row, "lastTimestamp", 0))
            json_object_set(row, "lastTimestamp", json_object_get(queue, "lastTimestamp"));
    }
    return row;
}

static rj_status list(struct rj_admin *admin)
{
    json_t *topics, *name, *queues;
    RJ_TRY(rj_find_topic_names(admin, rj_flag(admin, &all_flag), &topics));
    json_t *names = rj_keep_json(admin, rj_keys_of(topics)),
           *rows = rj_keep_json(admin, json_array());
    if (rj_flag(admin, &rj_cli_names_flag)) {
        rj_report_names(admin, names);
        return RJ_OK;
    }
    size_t i, mark = rj_mark(admin);
    json_array_foreach (names, i, name) {
        const struct rj_route *route;
        RJ_TRY(rj_look_for_topic(admin, json_string_value(name), &route));
        if (route) {
            RJ_TRY(rj_find_queues(admin, route, true, &queues));
            json_array_append_new(rows, summarize(route->topic, queues));
        }
        rj_forget(admin, mark);
    }
    rj_report_rows(admin, rows,
                   RJ_COLUMNS(RJ_COLUMN("TOPIC", "topic", TEXT),
                              RJ_COLUMN("QUEUES", "queueCount", NUMBER),
                              RJ_COLUMN("MESSAGES", "messages", NUMBER),
                              RJ_COLUMN("LAST MESSAGE", "lastTimestamp", TIME)),
                   "There are no topics yet. \"ramjet topic create\" makes one.");
    return RJ_OK;
}

static rj_status add_settings(struct rj_admin *admin, const struct rj_route_broker *broker,
                              const char *topic, json_t *rows)
{
    json_t *config;
    RJ_TRY(rj_find_topic_config(admin, rj_reading_address(broker), topic, &config));
    json_t *attributes = json_object_get(config, "attributes");
    json_array_append_new(
        rows, json_pack("{ss,si,si,ss,so}", "broker", broker->name, "readQueues",
                        broker->read_queue_count, "writeQueues", broker->write_queue_count,
                        "permission", rj_permission_name(broker->permission), "attributes",
                        json_is_object(attributes) ? json_incref(attributes) : json_object()));
    return RJ_OK;
}

/* `lags` has a number for each group. */
static rj_status add_groups(struct rj_admin *admin, const struct rj_route_broker *broker,
                            const char *topic, json_t *lags)
{
    json_t *body, *name;
    struct rj_question question = {.to = rj_reading_address(broker),
                                   .code = RJ_REQ_QUERY_TOPIC_CONSUME_BY_WHO,
                                   .fields = RJ_FIELDS("topic", topic)};
    RJ_TRY(rj_ask_json(admin, question, &body));
    size_t i;
    json_array_foreach (json_object_get(body, "groupList"), i, name) {
        const char *group = json_string_value(name);
        if (group && strcmp(group, RJ_TOOLS_GROUP) != 0)
            rj_json_set_int(lags, group, 0);
    }
    return RJ_OK;
}

static rj_status add_lags(struct rj_admin *admin, const struct rj_route_broker *broker,
                          const char *topic, json_t *lags)
{
    size_t mark = rj_mark(admin);
    const char *group;
    json_t *lag;
    json_object_foreach (lags, group, lag) {
        json_t *rows = rj_keep_json(admin, json_array());
        RJ_TRY(rj_add_progress(admin, broker, group, topic, rows));
        json_integer_set(lag, json_integer_value(lag) + rj_sum(rows, "lag"));
        rj_forget(admin, mark);
    }
    return RJ_OK;
}

static void print_description(const json_t *topic)
{
    rj_print_fields(topic, RJ_COLUMNS(RJ_COLUMN("Topic", "topic", TEXT),
                                      RJ_COLUMN("Messages", "messages", NUMBER),
                                      RJ_COLUMN("Last message", "lastTimestamp", TIME)));
    rj_print_section(json_object_get(topic, "brokers"),
                     RJ_COLUMNS(RJ_COLUMN("BROKER", "broker", TEXT),
                                RJ_COLUMN("READ QUEUES", "readQueues", NUMBER),
                                RJ_COLUMN("WRITE QUEUES", "writeQueues", NUMBER),
                                RJ_COLUMN("PERMISSION", "permission", TEXT),
                                RJ_COLUMN_IF(ANY, "ATTRIBUTES", "attributes", TEXT)));
    rj_print_section(
        json_object_get(topic, "queues"),
        RJ_COLUMNS(RJ_COLUMN_IF(VARIED, "BROKER", "broker", TEXT),
                   RJ_COLUMN("QUEUE", "queueId", NUMBER), RJ_COLUMN("START", "minOffset", NUMBER),
                   RJ_COLUMN("END", "maxOffset", NUMBER), RJ_COLUMN("MESSAGES", "messages", NUMBER),
                   RJ_COLUMN("LAST MESSAGE", "lastTimestamp", TIME)));
    rj_print_section(json_object_get(topic, "groups"), RJ_COLUMNS(RJ_COLUMN("GROUP", "group", TEXT),
                                                                  RJ_COLUMN("LAG", "lag", NUMBER)));
}

static rj_status describe(struct rj_admin *admin)
{
    const struct rj_route *route;
    json_t *queues, *lag;
    RJ_TRY(rj_find_topic(admin, admin->call->operands[0], &route));
    RJ_TRY(rj_find_queues(admin, route, true, &queues));
    json_t *topic = rj_keep_json(admin, summarize(route->topic, queues));
    json_t *brokers = json_array(), *groups = json_array(),
           *lags = rj_keep_json(admin, json_object());
    json_object_set_new(topic, "brokers", brokers);
    json_object_set(topic, "queues", queues);
    json_object_set_new(topic, "groups", groups);
    RJ_BROKERS_EACH(broker, route)
    {
        RJ_TRY(rj_tolerate(admin, add_settings(admin, broker, route->topic, brokers)));
        RJ_TRY(rj_tolerate(admin, add_groups(admin, broker, route->topic, lags)));
    }
    RJ_BROKERS_EACH(broker, route)
    RJ_TRY(rj_tolerate(admin, add_lags(admin, broker, route->topic, lags)));
    const char *group;
    json_object_foreach (lags, group, lag)
        json_array_append_new(groups, json_pack("{ss,sO}", "group", group, "lag", lag));
    rj_sort_rows(groups, RJ_BY("group"));
    (admin->json ? rj_print_json : print_description)(topic);
    return RJ_OK;
}

const struct rj_cli_command rj_cli_topic_list = {
    .name = "list",
    .alias = "ls",
    .summary = "List the topics, with their queues and messages",
    .ask = list,
    .flags = RJ_CLI_FLAGS(&all_flag, &rj_cli_names_flag),
    .examples = "  ramjet topic list\n"
                "  ramjet topic list --json | jq '.[] | select(.messages > 0)'\n",
};

const struct rj_cli_command rj_cli_topic_describe = {
    .name = "describe",
    .alias = "info",
    .summary = "Show a topic's settings and queues, and who reads it",
    .ask = describe,
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .description = "A queue holds the offsets from START up to, but not at, END.\n",
    .examples = "  ramjet topic describe orders\n",
};
