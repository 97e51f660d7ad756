/* `ramjet topic purge` and `ramjet topic delete`. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "cli/topics.h"

enum { PURGE_EXTRA_MS = 60000 }; /* It waits for a round of cleaning, and makes a checkpoint. */

struct target {
    const struct rj_route *route;
    int64_t message_count;
};

typedef rj_status remover(struct rj_admin *admin, const struct target *target);

/* All topics are found before the question, and that is asked before any of them changes. */
static rj_status remove_each(struct rj_admin *admin, const char *verb, remover *remove_one)
{
    size_t count = (size_t)admin->call->operand_count;
    struct target *targets = rj_keep(admin, calloc(count, sizeof *targets), free);
    json_t *rows = rj_keep_json(admin, json_array()), *queues;
    for (size_t i = 0; i < count; i++) {
        RJ_TRY(rj_find_topic(admin, admin->call->operands[i], &targets[i].route));
        RJ_TRY(rj_need_masters(admin, targets[i].route));
        RJ_TRY(rj_find_queues(admin, targets[i].route, false, &queues));
        targets[i].message_count = rj_sum(queues, "messages");
        json_array_append_new(rows, json_pack("{ss,sI}", "topic", targets[i].route->topic,
                                              "messages", (json_int_t)targets[i].message_count));
    }
    RJ_TRY(rj_confirm(admin, "%s topic%s %s, with %s", verb, rj_plural((int64_t)count),
                      rj_listed(admin, rj_keep_json(admin, rj_column_of(rows, "topic"))),
                      rj_counted(admin, rj_sum(rows, "messages"), "message")));
    for (size_t i = 0; i < count; i++)
        RJ_TRY(remove_one(admin, &targets[i]));
    return RJ_OK;
}

static void report(struct rj_admin *admin, const char *verb, const struct target *target)
{
    const char *topic = target->route->topic;
    rj_report_done(
        admin, json_pack("{ss,sI}", "topic", topic, "messages", (json_int_t)target->message_count),
        rj_keep_text(admin, "%s topic %s, which had %s.", verb, topic,
                     rj_counted(admin, target->message_count, "message")));
}

static rj_status purge_one(struct rj_admin *admin, const struct target *target)
{
    RJ_BROKERS_EACH(broker, target->route)
    {
        struct rj_question question = {.to = broker->master,
                                       .code = RJ_REQ_PURGE_TOPIC,
                                       .fields = RJ_FIELDS("topic", target->route->topic),
                                       .extra_ms = PURGE_EXTRA_MS};
        rj_status rc =
            rj_needs_ramjet(admin, rj_ask(admin, question, NULL), broker->name, "purge a topic");
        if (rc != RJ_OK && broker != target->route->brokers)
            rj_error_prefix(admin->err, "purged only on the brokers before %s", broker->name);
        RJ_TRY(rc);
    }
    report(admin, "Purged", target);
    return RJ_OK;
}

static rj_status delete_one(struct rj_admin *admin, const struct target *target)
{
    RJ_TRY(rj_delete_topic(admin, target->route));
    report(admin, "Deleted", target);
    return RJ_OK;
}

static rj_status purge_topics(struct rj_admin *admin)
{
    return remove_each(admin, "Purge", purge_one);
}

static rj_status delete_topics(struct rj_admin *admin)
{
    return remove_each(admin, "Delete", delete_one);
}

const struct rj_cli_command rj_cli_topic_purge = {
    .name = "purge",
    .summary = "Drop all messages of topics, and keep the topics",
    .ask = purge_topics,
    .flags = RJ_CLI_FLAGS(&rj_cli_yes_flag),
    .operands = "TOPIC...",
    .operands_min = 1,
    .operands_max = RJ_CLI_MANY,
    .description =
        "Offsets go on from where they were. Delayed messages that still wait will come.\n"
        "Disk space is freed only as the log's segments expire. Apache's broker cannot\n"
        "purge.\n",
    .examples = "  ramjet topic purge orders\n",
};

const struct rj_cli_command rj_cli_topic_delete = {
    .name = "delete",
    .alias = "rm",
    .summary = "Delete topics, with their messages and offsets",
    .ask = delete_topics,
    .flags = RJ_CLI_FLAGS(&rj_cli_yes_flag),
    .operands = "TOPIC...",
    .operands_min = 1,
    .operands_max = RJ_CLI_MANY,
    .description =
        "Name all name servers with -n: one of Apache's that is left out keeps the route.\n",
    .examples = "  ramjet topic delete --yes test-1 test-2\n",
};
