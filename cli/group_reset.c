/* `ramjet group reset`: first a plan, with a row for each queue, and then the brokers follow it. */
#include "cli/commands.h"
#include "cli/groups.h"
#include "cli/reading.h"
#include "cli/report.h"

static const struct rj_cli_flag to_flag = {"to", 0, "first|last|TIME", "Where to go on from"};
static const struct rj_cli_flag offset_flag = {"to-offset", 0, "N",
                                               "In place of --to; needs --topic and --queue"};
static const struct rj_cli_flag topic_flag = {"topic", 't', "TOPIC",
                                              "Only this topic; may be repeated"};
static const struct rj_cli_flag queue_flag = {"queue", 'q', "N", "Only this queue; needs --topic"};
static const struct rj_cli_flag dry_run_flag = {"dry-run", 0, NULL,
                                                "Show the moves, and make none"};

struct reset {
    const char *group;
    int64_t time_ms;
    int64_t offset, queue_id; /* Or -1. */
    bool broadcasts;
    json_t *plan;
};

static rj_status read_flags(struct rj_admin *admin, struct reset *reset)
{
    RJ_TRY(rj_flags_exclude(admin, &to_flag, &offset_flag));
    RJ_TRY(rj_flag_time(admin, &to_flag, -1, &reset->time_ms));
    RJ_TRY(rj_flag_number(admin, &offset_flag, 0, INT64_MAX, &reset->offset));
    RJ_TRY(rj_flag_number(admin, &queue_flag, 0, INT32_MAX, &reset->queue_id));
    if (!rj_flag(admin, &to_flag) && reset->offset < 0)
        return rj_misuse(admin, "say where to, as with --to first, --to last or --to \"1h ago\"");
    if (reset->offset >= 0 && reset->queue_id < 0)
        return rj_misuse(admin, "--to-offset needs --queue");
    if (reset->queue_id >= 0 && !rj_flag(admin, &topic_flag))
        return rj_misuse(admin, "--queue needs --topic");
    return RJ_OK;
}

static rj_status choose_topics(struct rj_admin *admin, const char *group, const json_t *members,
                               json_t **topics)
{
    json_t *rows = rj_keep_json(admin, json_array());
    int at = 0;
    for (const char *topic; (topic = rj_cli_next_value(admin->call, &topic_flag, &at));) {
        RJ_TRY(rj_check_name(admin, "topic", topic));
        json_array_append_new(rows, json_pack("{ss}", "topic", topic));
    }
    if (json_array_size(rows) > 0) {
        *topics = rj_keep_json(admin, rj_column_of(rows, "topic"));
        return RJ_OK;
    }
    RJ_TRY(rj_find_progress(admin, group, members, &rows));
    json_array_extend(rows, json_object_get(members, "subscriptions"));
    *topics = rj_keep_json(admin, rj_own_topics(rows));
    if (json_array_size(*topics) == 0)
        return rj_fail(admin, "group %s has no offsets yet; name a topic with --topic", group);
    return RJ_OK;
}

static void set_target(json_t *move, int64_t offset)
{
    rj_json_set_int(move, "newOffset", offset);
    rj_json_set_int(move, "newLag", RJ_MAX(rj_json_int(move, "maxOffset", 0) - offset, 0));
}

static rj_status plan_queue(struct rj_admin *admin, const struct reset *reset,
                            const struct rj_route *route, const json_t *queue,
                            const json_t *progress)
{
    struct rj_stretch stretch = rj_stretch_of(route, queue);
    int64_t target = reset->offset;
    if (target < 0)
        RJ_TRY(rj_offset_at_time(admin, &stretch, reset->time_ms, &target));
    else if (target < stretch.next || target > stretch.end)
        return rj_fail(admin, "queue %d of %s on %s runs from offset %s to %s", stretch.queue_id,
                       route->topic, stretch.broker->name, rj_int_text(stretch.next).text,
                       rj_int_text(stretch.end).text);
    json_t *move =
        json_pack("{ss,ss,si,sI,sO*,sO*}", "topic", route->topic, "broker", stretch.broker->name,
                  "queueId", stretch.queue_id, "maxOffset", (json_int_t)stretch.end, "offset",
                  json_object_get(progress, "offset"), "lag", json_object_get(progress, "lag"));
    set_target(move, target);
    json_array_append_new(reset->plan, move);
    return RJ_OK;
}

static rj_status plan_broker(struct rj_admin *admin, const struct reset *reset,
                             const struct rj_route *route, const struct rj_route_broker *broker)
{
    json_t *queues = rj_keep_json(admin, json_array()),
           *progress = rj_keep_json(admin, json_array());
    json_t *connections, *queue;
    RJ_TRY(rj_find_connections(admin, broker->master, reset->group, &connections));
    if (connections && reset->queue_id >= 0 && rj_answered_by_4(admin))
        return rj_fail(
            admin,
            "%s runs Apache 4.x, which resets a single queue only while the group is offline",
            broker->name);
    RJ_TRY(rj_add_queues(admin, broker, route->topic, queues));
    if (!reset->broadcasts)
        RJ_TRY(rj_add_progress(admin, broker, reset->group, route->topic, progress));
    rj_sort_rows(queues, RJ_BY("queueId"));
    rj_sort_rows(progress, RJ_BY("queueId"));
    size_t i;
    json_array_foreach (queues, i, queue) {
        int64_t id = rj_json_int(queue, "queueId", 0);
        if (id < broker->read_queue_count && (reset->queue_id < 0 || id == reset->queue_id))
            RJ_TRY(plan_queue(admin, reset, route, queue, json_array_get(progress, i)));
    }
    return RJ_OK;
}

static rj_status plan_topic(struct rj_admin *admin, const struct reset *reset, const char *topic)
{
    const struct rj_route *route;
    RJ_TRY(rj_find_topic(admin, topic, &route));
    RJ_TRY(rj_choose_brokers(admin, route, &route));
    RJ_TRY(rj_need_masters(admin, route));
    if (reset->queue_id >= 0 && route->broker_count > 1)
        return rj_misuse(admin, "topic %s is on several brokers, so --queue needs --broker", topic);
    size_t before = json_array_size(reset->plan);
    RJ_BROKERS_EACH(broker, route)
    RJ_TRY(plan_broker(admin, reset, route, broker));
    if (json_array_size(reset->plan) == before)
        return rj_fail(admin, "topic %s has no such queue", topic);
    return RJ_OK;
}

/* The rows of the plan for one topic on one broker. */
struct part {
    const struct rj_route_broker *broker;
    const char *topic;
    json_t *moves;
};

static rj_status commit_each(struct rj_admin *admin, const struct reset *reset,
                             const struct part *part)
{
    size_t i;
    json_t *move;
    json_array_foreach (part->moves, i, move) {
        RJ_TRY(rj_commit_offset(admin, part->broker, reset->group, part->topic,
                                rj_json_int(move, "queueId", 0),
                                rj_json_int(move, "newOffset", 0)));
    }
    return RJ_OK;
}

/* Messages may have come since the plan was made, so the broker's answer is what counts. */
static rj_status take_answer(struct rj_admin *admin, const struct part *part, json_t *answer)
{
    const char *key;
    json_t *offset, *queue;
    json_object_foreach (json_object_get(answer, "offsetTable"), key, offset) {
        RJ_TRY(rj_parse_queue_key(admin, part->broker, key, &queue));
        json_t *move = json_array_get(part->moves, (size_t)rj_json_int(queue, "queueId", 0));
        if (json_equal(json_object_get(move, "queueId"), json_object_get(queue, "queueId")))
            set_target(move, RJ_MAX(json_integer_value(offset), 0));
    }
    return RJ_OK;
}

static rj_status carry_out(struct rj_admin *admin, const struct reset *reset,
                           const struct part *part)
{
    json_t *connections, *answer;
    RJ_TRY(rj_find_connections(admin, part->broker->master, reset->group, &connections));
    /* Apache 4.x only passes a reset on to the members, and for all queues. */
    if (rj_answered_by_4(admin) && (!connections || reset->queue_id >= 0))
        return commit_each(admin, reset, part);
    bool single = reset->queue_id >= 0;
    struct rj_text time = rj_int_text(reset->time_ms == RJ_TIME_LAST ? -1 : reset->time_ms);
    struct rj_text queue_id = rj_int_text(reset->queue_id);
    struct rj_text offset =
        rj_int_text(rj_json_int(json_array_get(part->moves, 0), "newOffset", 0));
    struct rj_question question = {.to = part->broker->master,
                                   .code = RJ_REQ_INVOKE_BROKER_TO_RESET_OFFSET,
                                   .fields = RJ_FIELDS("group", reset->group, "topic", part->topic,
                                                       "timestamp", time.text, "isForce", "true",
                                                       "queueId", queue_id.text, "offset",
                                                       single ? offset.text : NULL)};
    rj_status rc = rj_ask_json(admin, question, &answer);
    if (admin->reply_code ==
        RJ_REPLY_SUBSCRIPTION_GROUP_NOT_EXIST) /* It has yet to meet this broker. */
        return commit_each(admin, reset, part);
    return rc == RJ_OK ? take_answer(admin, part, answer) : rc;
}

static rj_status follow_plan(struct rj_admin *admin, const struct reset *reset)
{
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    for (size_t at = 0; at < json_array_size(reset->plan);) {
        const json_t *first = json_array_get(reset->plan, at);
        const char *name = rj_text_in(first, "broker");
        struct part part = {rj_route_broker(brokers, name), rj_text_in(first, "topic"),
                            rj_keep_json(admin, json_array())};
        for (json_t *move; (move = json_array_get(reset->plan, at)) &&
                           strcmp(rj_text_in(move, "broker"), name) == 0 &&
                           strcmp(rj_text_in(move, "topic"), part.topic) == 0;
             at++)
            json_array_append(part.moves, move);
        rj_status rc = part.broker && part.broker->master
                           ? carry_out(admin, reset, &part)
                           : rj_fail(admin, "its master has changed");
        if (rc != RJ_OK)
            return rj_error_wrap(
                admin->err, rc, "%s is not reset on %s%s", part.topic, name,
                first == json_array_get(reset->plan, 0) ? "" : ", though the rows before it are");
    }
    return RJ_OK;
}

static void print_plan(const json_t *plan)
{
    rj_print_rows(
        plan, RJ_COLUMNS(
                  RJ_COLUMN("TOPIC", "topic", TEXT), RJ_COLUMN_IF(VARIED, "BROKER", "broker", TEXT),
                  RJ_COLUMN("QUEUE", "queueId", NUMBER), RJ_COLUMN("OFFSET", "offset", NUMBER),
                  RJ_COLUMN("NEW OFFSET", "newOffset", NUMBER), RJ_COLUMN("LAG", "lag", NUMBER),
                  RJ_COLUMN("NEW LAG", "newLag", NUMBER)));
    putchar('\n');
}

/* "repeat 3 messages and skip 0" */
static const char *effect_of(struct rj_admin *admin, const struct reset *reset)
{
    if (reset->broadcasts)
        return "move each member's own offsets";
    json_t *effects = rj_keep_json(admin, json_array()), *move;
    size_t i;
    json_array_foreach (reset->plan, i, move) {
        json_int_t more = rj_json_int(move, "newLag", 0) - rj_json_int(move, "lag", 0);
        json_array_append_new(
            effects, json_pack("{sI}", more > 0 ? "repeated" : "skipped", more > 0 ? more : -more));
    }
    return rj_keep_text(admin, "repeat %s and skip %s",
                        rj_counted(admin, rj_sum(effects, "repeated"), "message"),
                        rj_int_text(rj_sum(effects, "skipped")).text);
}

static rj_status reset_group(struct rj_admin *admin)
{
    struct reset reset = {.group = admin->call->operands[0],
                          .offset = -1,
                          .queue_id = -1,
                          .plan = rj_keep_json(admin, json_array())};
    json_t *members, *topics, *topic;
    RJ_TRY(read_flags(admin, &reset));
    RJ_TRY(rj_find_group(admin, reset.group, NULL));
    RJ_TRY(rj_find_members(admin, reset.group, &members));
    reset.broadcasts = strcmp(rj_text_in(members, "model"), "broadcasting") == 0;
    RJ_TRY(choose_topics(admin, reset.group, members, &topics));
    size_t i, mark = rj_mark(admin);
    json_array_foreach (topics, i, topic) {
        RJ_TRY(plan_topic(admin, &reset, json_string_value(topic)));
        rj_forget(admin, mark);
    }
    bool dry = rj_flag(admin, &dry_run_flag);
    if (!admin->json)
        print_plan(reset.plan);
    if (!dry) {
        RJ_TRY(rj_confirm(admin, "Reset group %s, so that it will %s", reset.group,
                          effect_of(admin, &reset)));
        RJ_TRY(follow_plan(admin, &reset));
    }
    rj_report_done(
        admin, json_pack("{ss,sb,sO}", "group", reset.group, "dryRun", dry, "queues", reset.plan),
        rj_keep_text(admin,
                     dry ? "Nothing was changed. Group %s would %s."
                         : "Group %s is reset, and will %s.",
                     reset.group, effect_of(admin, &reset)));
    return RJ_OK;
}

const struct rj_cli_command rj_cli_group_reset = {
    .name = "reset",
    .summary = "Move a group back to repeat messages, or on to skip them",
    .ask = reset_group,
    .flags = RJ_CLI_FLAGS(&to_flag, &offset_flag, &topic_flag, &queue_flag, &rj_cli_broker_flag,
                          &dry_run_flag, &rj_cli_yes_flag),
    .operands = "GROUP",
    .operands_min = 1,
    .operands_max = 1,
    .description = "It shows each move, and asks. Without --topic it moves the group in all its\n"
                   "topics but the one for retries. The members may be online; some clients take\n"
                   "half a minute to follow.\n",
    .examples = "  ramjet group reset billing --to '2h ago' --dry-run\n"
                "  ramjet group reset billing --topic orders --to last\n"
                "  ramjet group reset billing --topic orders --queue 3 --to-offset 1200\n",
};
