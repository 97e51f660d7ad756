/* `ramjet group delete`. */
#include "cli/commands.h"
#include "cli/groups.h"
#include "cli/report.h"

/* Appends the group's queues of dead letters to `letters`. */
static rj_status examine(struct rj_admin *admin, const char *group, json_t *letters)
{
    json_t *members, *queues;
    RJ_TRY(rj_find_group(admin, group, NULL));
    RJ_TRY(rj_find_members(admin, group, &members));
    size_t count = json_array_size(json_object_get(members, "members"));
    if (count > 0)
        return rj_fail(admin, "group %s has %s online, which would bring it back; stop them first",
                       group, rj_counted(admin, (int64_t)count, "member"));
    const struct rj_route *route;
    RJ_TRY(rj_find_dead_letters(admin, group, &route, &queues));
    json_array_extend(letters, queues);
    return RJ_OK;
}

static rj_status delete_one(struct rj_admin *admin, const struct rj_route *brokers,
                            const char *group)
{
    /* The group goes last, so that the command can be repeated after a failure. */
    static const char *const prefixes[] = {RJ_RETRY_TOPIC, RJ_DEAD_LETTER_TOPIC};
    for (size_t i = 0; i < RJ_COUNT(prefixes); i++) {
        const struct rj_route *route;
        RJ_TRY(rj_look_for_topic(admin, rj_keep_text(admin, "%s%s", prefixes[i], group), &route));
        if (route)
            RJ_TRY(rj_delete_topic(admin, route));
    }
    RJ_BROKERS_EACH(broker, brokers)
    {
        struct rj_question question = {
            .to = broker->master,
            .code = RJ_REQ_DELETE_SUBSCRIPTIONGROUP,
            .fields = RJ_FIELDS("groupName", group, "cleanOffset", "true", "removeOffset", "true")};
        RJ_TRY(rj_ask(admin, question, NULL));
    }
    rj_report_done(admin, json_pack("{ss}", "group", group),
                   rj_keep_text(admin, "Deleted group %s.", group));
    return RJ_OK;
}

static rj_status delete_groups(struct rj_admin *admin)
{
    const struct rj_cli_call *call = admin->call;
    json_t *names = rj_keep_json(admin, json_array()), *letters = rj_keep_json(admin, json_array());
    size_t mark = rj_mark(admin);
    for (int i = 0; i < call->operand_count; i++, rj_forget(admin, mark)) {
        RJ_TRY(examine(admin, call->operands[i], letters));
        json_array_append_new(names, json_string(call->operands[i]));
    }
    if (admin->troubled)
        return rj_fail(admin, "nothing is deleted unless every broker answers");
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    RJ_TRY(rj_need_masters(admin, brokers));
    RJ_TRY(rj_confirm(admin, "Delete group%s %s, with offsets, retries and %s",
                      rj_plural(call->operand_count), rj_listed(admin, names),
                      rj_counted(admin, rj_sum(letters, "waiting"), "dead letter")));
    for (int i = 0; i < call->operand_count; i++)
        RJ_TRY(delete_one(admin, brokers, call->operands[i]));
    return RJ_OK;
}

const struct rj_cli_command rj_cli_group_delete = {
    .name = "delete",
    .alias = "rm",
    .summary = "Delete groups, with their offsets, retries and dead letters",
    .ask = delete_groups,
    .flags = RJ_CLI_FLAGS(&rj_cli_yes_flag),
    .operands = "GROUP...",
    .operands_min = 1,
    .operands_max = RJ_CLI_MANY,
    .description = "A group must have no member online.\n",
    .examples = "  ramjet group delete old-billing\n",
};
