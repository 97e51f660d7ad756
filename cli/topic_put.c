/* `ramjet topic create` and `ramjet topic update`. */
#include <unistd.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "cli/topics.h"
#include "cli/units.h"
#include "client/conf.h"
#include "common/clock.h"

enum { DEFAULT_QUEUES = 8, QUEUES_MAX = 65536, UNCHANGED = -1, ROUTE_POLL_US = 20000 };
enum { READ_WRITE = RJ_ROUTE_READABLE | RJ_ROUTE_WRITABLE };
#define RETENTION "reserve.time"

static const struct rj_cli_flag queues_flag = {"queues", 'q', "N", "Queues on each broker"};
static const struct rj_cli_flag read_queues_flag = {"read-queues", 0, "N",
                                                    "Those that consumers read"};
static const struct rj_cli_flag write_queues_flag = {"write-queues", 0, "N",
                                                     "Those that producers write"};
static const struct rj_cli_flag permission_flag = {
    "permission", 0, "read-write|read-only|write-only|none", "What clients may do"};
static const struct rj_cli_flag retention_flag = {"retention", 0, "default|DURATION",
                                                  "How long messages are kept, in whole hours"};
static const struct rj_cli_flag type_flag = {"type", 0, "normal|fifo|delay|transaction|any",
                                             "The kind of message that it takes"};
static const struct rj_cli_flag idempotence_flag = {"idempotence", 0, "DURATION",
                                                    "Store a resend within this time only once"};
static const struct rj_cli_flag attribute_flag = {
    "attribute", 0, "KEY=VALUE", "Any attribute; KEY= removes one; may be repeated"};
static const struct rj_cli_flag if_absent_flag = {"if-not-exists", 0, NULL,
                                                  "Pass over brokers that have the topic"};

struct change {
    int64_t read_queues, write_queues, permission, retention_hours; /* Or UNCHANGED. */
    const char *attributes; /* As brokers take them: "+key=value,-key". */
};

static rj_status add_attribute(struct rj_admin *admin, struct change *change, const char *key,
                               const char *value)
{
    if (strchr(key, ',') || strchr(value, ','))
        return rj_misuse(admin, "an attribute cannot hold a comma");
    if (strcmp(key, RETENTION) == 0)
        rj_str_to_int(rj_str_of(value), &change->retention_hours);
    change->attributes =
        rj_keep_text(admin, "%s%s%c%s%s%s", change->attributes, *change->attributes ? "," : "",
                     *value ? '+' : '-', key, *value ? "=" : "", value);
    return RJ_OK;
}

static rj_status add_duration(struct rj_admin *admin, struct change *change,
                              const struct rj_cli_flag *flag, const char *key, int64_t unit_ms)
{
    int64_t ms = 0;
    if (!rj_flag(admin, flag))
        return RJ_OK;
    RJ_TRY(rj_flag_duration(admin, flag, &ms));
    if (ms % unit_ms != 0)
        return rj_misuse(admin, "--%s must be a multiple of %s", flag->name,
                         rj_duration_text(unit_ms).text);
    return add_attribute(admin, change, key, rj_int_text(ms / unit_ms).text);
}

static rj_status add_type(struct rj_admin *admin, struct change *change)
{
    static const char *const types[] = {"NORMAL", "FIFO", "DELAY", "TRANSACTION", "ANY"};
    const char *type = rj_flag(admin, &type_flag);
    for (size_t i = 0; type && i < RJ_COUNT(types); i++) {
        if (strcasecmp(type, types[i]) == 0)
            return add_attribute(admin, change, "message.type",
                                 i + 1 < RJ_COUNT(types) ? types[i] : "UNSPECIFIED");
    }
    return type ? rj_misuse(admin, "--type must be one of %s", type_flag.value) : RJ_OK;
}

static rj_status read_permission(struct rj_admin *admin, int64_t *permission)
{
    static const char *const short_names[] = {"0", "w", "r", "rw"};
    const char *text = rj_flag(admin, &permission_flag);
    for (int bits = 0; text && bits <= READ_WRITE; bits += RJ_ROUTE_WRITABLE) {
        if (strcasecmp(text, rj_permission_name(bits)) == 0 ||
            strcasecmp(text, short_names[bits / RJ_ROUTE_WRITABLE]) == 0 ||
            strcmp(text, rj_int_text(bits).text) == 0) {
            *permission = bits;
            return RJ_OK;
        }
    }
    return text ? rj_misuse(admin, "--permission must be one of %s", permission_flag.value) : RJ_OK;
}

static rj_status read_change(struct rj_admin *admin, struct change *change)
{
    *change = (struct change){UNCHANGED, UNCHANGED, UNCHANGED, UNCHANGED, ""};
    RJ_TRY(rj_flag_number(admin, &queues_flag, 1, QUEUES_MAX, &change->read_queues));
    change->write_queues = change->read_queues;
    RJ_TRY(rj_flag_number(admin, &read_queues_flag, 1, QUEUES_MAX, &change->read_queues));
    RJ_TRY(rj_flag_number(admin, &write_queues_flag, 1, QUEUES_MAX, &change->write_queues));
    RJ_TRY(read_permission(admin, &change->permission));
    const char *retention = rj_flag(admin, &retention_flag);
    if (retention && strcasecmp(retention, "default") == 0)
        RJ_TRY(add_attribute(admin, change, RETENTION, "-1"));
    else
        RJ_TRY(add_duration(admin, change, &retention_flag, RETENTION, RJ_HOUR_MS));
    RJ_TRY(add_duration(admin, change, &idempotence_flag, "idempotence.seconds", RJ_SECOND_MS));
    RJ_TRY(add_type(admin, change));
    int at = 0;
    for (const char *pair, *key, *value;
         (pair = rj_cli_next_value(admin->call, &attribute_flag, &at));) {
        RJ_TRY(rj_split_pair(admin, "--attribute", pair, &key, &value));
        RJ_TRY(add_attribute(admin, change, key, value));
    }
    return RJ_OK;
}

/* What the broker has now, or NULL. Apache 4.x would pass over attributes in silence. */
static rj_status look(struct rj_admin *admin, const struct rj_route_broker *broker,
                      const char *topic, const struct change *change, json_t **config)
{
    RJ_TRY(rj_find_topic_config(admin, broker->master, topic, config));
    if (*change->attributes && rj_answered_by_4(admin))
        return rj_fail(
            admin, "%s runs Apache 4.x, whose topics have no retention, type or other attribute",
            broker->name);
    return RJ_OK;
}

static json_t *changed(struct rj_admin *admin, json_t *config, const struct change *change)
{
    json_t *next =
        rj_keep_json(admin, json_pack("{si,si,si}", "readQueueNums", DEFAULT_QUEUES,
                                      "writeQueueNums", DEFAULT_QUEUES, "perm", READ_WRITE));
    json_object_update(next, config);
    if (change->read_queues != UNCHANGED)
        rj_json_set_int(next, "readQueueNums", change->read_queues);
    if (change->write_queues != UNCHANGED)
        rj_json_set_int(next, "writeQueueNums", change->write_queues);
    if (change->permission != UNCHANGED)
        rj_json_set_int(next, "perm",
                        (rj_json_int(next, "perm", 0) & ~READ_WRITE) | change->permission);
    return next;
}

static const char *number_in(struct rj_admin *admin, const json_t *config, const char *key)
{
    return rj_keep_text(admin, "%s", rj_int_text(rj_json_int(config, key, 0)).text);
}

static rj_status put(struct rj_admin *admin, const struct rj_route_broker *broker,
                     const char *topic, const json_t *config, const struct change *change)
{
    const char *filter_type = rj_text_in(config, "topicFilterType");
    struct rj_question question = {
        .to = broker->master,
        .code = RJ_REQ_UPDATE_AND_CREATE_TOPIC,
        .fields = RJ_FIELDS("topic", topic, "defaultTopic", "TBW102", "readQueueNums",
                            number_in(admin, config, "readQueueNums"), "writeQueueNums",
                            number_in(admin, config, "writeQueueNums"), "perm",
                            number_in(admin, config, "perm"), "topicFilterType",
                            *filter_type ? filter_type : "SINGLE_TAG", "topicSysFlag",
                            number_in(admin, config, "topicSysFlag"), "order",
                            rj_json_bool(config, "order", false) ? "true" : "false", "attributes",
                            change->attributes)};
    rj_status rc = rj_ask(admin, question, NULL);
    if (rc == RJ_EREFUSED && rj_flag(admin, &idempotence_flag) &&
        strstr(admin->err->text, "unsupported key"))
        rj_error_prefix(admin->err, "--idempotence needs Ramjet's broker");
    return rc;
}

/* Apache answers before its name server knows, and the next command in a script would not find it.
 */
static rj_status await_route(struct rj_admin *admin, const char *topic, const char *broker_name,
                             const json_t *config)
{
    int64_t deadline_ms = rj_monotonic_ms() + admin->conf->request_timeout_ms;
    for (size_t mark = rj_mark(admin); rj_monotonic_ms() < deadline_ms; rj_forget(admin, mark)) {
        const struct rj_route *route;
        RJ_TRY(rj_look_for_topic(admin, topic, &route));
        const struct rj_route_broker *broker = route ? rj_route_broker(route, broker_name) : NULL;
        if (broker && broker->read_queue_count == rj_json_int(config, "readQueueNums", 0) &&
            broker->write_queue_count == rj_json_int(config, "writeQueueNums", 0))
            return RJ_OK;
        usleep(ROUTE_POLL_US);
    }
    rj_warn(admin, "%s has made the change, but the name server does not show it yet", broker_name);
    return RJ_OK;
}

/* `plan` has the new TopicConfig for each broker that is to get one. */
static rj_status carry_out(struct rj_admin *admin, const struct rj_route *brokers,
                           const char *topic, json_t *plan, const struct change *change,
                           const char *verb)
{
    json_t *done = rj_keep_json(admin, json_array());
    RJ_BROKERS_EACH(broker, brokers)
    {
        const json_t *config = json_object_get(plan, broker->name);
        if (!config)
            continue;
        rj_status rc = put(admin, broker, topic, config, change);
        if (rc != RJ_OK && json_array_size(done) > 0)
            rj_error_prefix(admin->err, "done on %s, but not on %s", rj_listed(admin, done),
                            broker->name);
        RJ_TRY(rc);
        json_array_append_new(done, json_string(broker->name));
        RJ_TRY(await_route(admin, topic, broker->name, config));
    }
    const char *sentence =
        json_array_size(done) > 0
            ? rj_keep_text(admin, "%s topic %s on %s.", verb, topic, rj_listed(admin, done))
            : rj_keep_text(admin, "Topic %s exists already.", topic);
    rj_report_done(admin, json_pack("{ss,sO}", "topic", topic, "brokers", done), sentence);
    return RJ_OK;
}

static rj_status create_one(struct rj_admin *admin, const struct rj_route *brokers,
                            const char *topic, const struct change *change)
{
    json_t *plan = rj_keep_json(admin, json_object()), *config;
    RJ_BROKERS_EACH(broker, brokers)
    {
        RJ_TRY(look(admin, broker, topic, change, &config));
        if (config && !rj_flag(admin, &if_absent_flag))
            return rj_fail(admin,
                           "topic %s exists already on %s; \"ramjet topic update\" changes it",
                           topic, broker->name);
        if (!config)
            json_object_set(plan, broker->name, changed(admin, NULL, change));
    }
    return carry_out(admin, brokers, topic, plan, change, "Created");
}

static rj_status create(struct rj_admin *admin)
{
    const struct rj_cli_call *call = admin->call;
    struct change change;
    RJ_TRY(read_change(admin, &change));
    for (int i = 0; i < call->operand_count; i++)
        RJ_TRY(rj_check_name(admin, "topic", call->operands[i]));
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    RJ_TRY(rj_choose_brokers(admin, brokers, &brokers));
    RJ_BROKERS_EACH(broker, brokers)
    {
        if (strcmp(broker->cluster, brokers->brokers[0].cluster) != 0)
            return rj_misuse(admin,
                             "there are several clusters, such as %s and %s; choose with --cluster",
                             brokers->brokers[0].cluster, broker->cluster);
    }
    RJ_TRY(rj_need_masters(admin, brokers));
    size_t mark = rj_mark(admin);
    for (int i = 0; i < call->operand_count; i++, rj_forget(admin, mark))
        RJ_TRY(create_one(admin, brokers, call->operands[i], &change));
    return RJ_OK;
}

/* Sets `*harm` if the change takes messages from consumers. */
static rj_status foresee_harm(struct rj_admin *admin, const struct rj_route_broker *broker,
                              const char *topic, const json_t *config, const struct change *change,
                              const char **harm)
{
    if (change->read_queues != UNCHANGED &&
        change->read_queues < rj_json_int(config, "readQueueNums", 0))
        *harm = rj_keep_text(admin, "Hide the queues of %s from number %s on, with their messages",
                             topic, rj_int_text(change->read_queues).text);
    if (change->retention_hours < 0)
        return RJ_OK;
    int64_t hours = rj_json_int(json_object_get(config, "attributes"), RETENTION, UNCHANGED);
    if (hours < 0) {
        json_t *settings;
        RJ_TRY(rj_find_settings(admin, broker->master, &settings));
        hours = rj_json_int(settings, "fileReservedTime", INT64_MAX);
    }
    if (change->retention_hours < hours)
        *harm = rj_keep_text(admin, "Let the messages of %s go once they are %s old", topic,
                             rj_counted(admin, change->retention_hours, "hour"));
    return RJ_OK;
}

static rj_status update(struct rj_admin *admin)
{
    const char *topic = admin->call->operands[0], *harm = NULL;
    struct change change;
    RJ_TRY(read_change(admin, &change));
    if (change.read_queues == UNCHANGED && change.write_queues == UNCHANGED &&
        change.permission == UNCHANGED && !*change.attributes)
        return rj_misuse(admin, "say what to change, as with --queues");
    const struct rj_route *brokers;
    RJ_TRY(rj_find_topic(admin, topic, &brokers));
    RJ_TRY(rj_choose_brokers(admin, brokers, &brokers));
    RJ_TRY(rj_need_masters(admin, brokers));
    json_t *plan = rj_keep_json(admin, json_object()), *config;
    RJ_BROKERS_EACH(broker, brokers)
    {
        RJ_TRY(look(admin, broker, topic, &change, &config));
        if (!config)
            return rj_fail(admin, "topic %s has a route to %s, which lacks it", topic,
                           broker->name);
        RJ_TRY(foresee_harm(admin, broker, topic, config, &change, &harm));
        json_object_set(plan, broker->name, changed(admin, config, &change));
    }
    if (harm)
        RJ_TRY(rj_confirm(admin, "%s", harm));
    return carry_out(admin, brokers, topic, plan, &change, "Updated");
}

const struct rj_cli_command rj_cli_topic_create = {
    .name = "create",
    .summary = "Create topics on every broker",
    .ask = create,
    .flags =
        RJ_CLI_FLAGS(&queues_flag, &permission_flag, &retention_flag, &type_flag, &idempotence_flag,
                     &attribute_flag, &if_absent_flag, &rj_cli_broker_flag, &rj_cli_cluster_flag),
    .operands = "NAME...",
    .operands_min = 1,
    .operands_max = RJ_CLI_MANY,
    .description = "A topic has 8 queues on each broker unless you say otherwise. No more members\n"
                   "of a group can consume it than it has queues.\n",
    .examples = "  ramjet topic create orders\n"
                "  ramjet topic create audit --queues 2 --retention 30d\n",
};

const struct rj_cli_command rj_cli_topic_update = {
    .name = "update",
    .summary = "Change some of a topic's settings, and keep the rest",
    .ask = update,
    .flags = RJ_CLI_FLAGS(&queues_flag, &read_queues_flag, &write_queues_flag, &permission_flag,
                          &retention_flag, &type_flag, &idempotence_flag, &attribute_flag,
                          &rj_cli_broker_flag, &rj_cli_cluster_flag, &rj_cli_yes_flag),
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .description = "It asks before it hides queues or shortens the retention. To shrink a topic\n"
                   "with no loss, lower --write-queues, let consumers catch up, and then lower\n"
                   "--read-queues. Any change to the count moves order keys to other queues.\n",
    .examples = "  ramjet topic update orders --queues 16\n"
                "  ramjet topic update orders --permission read-only\n",
};
