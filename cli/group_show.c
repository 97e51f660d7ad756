/* `ramjet group list` and `ramjet group describe`. */
#include "cli/commands.h"
#include "cli/groups.h"
#include "cli/report.h"

static const struct rj_cli_flag all_flag = {"all", 'a', NULL, "Also the system's groups"};

/* rj_find_members's object, and more. */
static rj_status survey(struct rj_admin *admin, const char *name, const json_t *config,
                        json_t **out)
{
    json_t *members, *queues;
    RJ_TRY(rj_find_members(admin, name, &members));
    RJ_TRY(rj_find_progress(admin, name, members, &queues));
    json_t *read = rj_keep_json(admin, json_copy(queues));
    json_array_extend(read, json_object_get(members, "subscriptions"));
    size_t count = json_array_size(json_object_get(members, "members"));
    const char *state = !rj_json_bool(config, "consumeEnable", true) ? "disabled"
                        : count > 0                                  ? "online"
                                                                     : "offline";
    *out =
        rj_keep_json(admin, json_pack("{ss,ss,sI,so}", "group", name, "state", state, "memberCount",
                                      (json_int_t)count, "topics", rj_own_topics(read)));
    if (json_array_size(queues) > 0)
        rj_json_set_int(*out, "lag", rj_sum(queues, "lag"));
    json_object_update(*out, members);
    json_object_set(*out, "queues", queues);
    return RJ_OK;
}

static rj_status list(struct rj_admin *admin)
{
    json_t *groups, *name, *row;
    RJ_TRY(rj_find_groups(admin, rj_flag(admin, &all_flag), &groups));
    json_t *names = rj_keep_json(admin, rj_keys_of(groups)),
           *rows = rj_keep_json(admin, json_array());
    if (rj_flag(admin, &rj_cli_names_flag)) {
        rj_report_names(admin, names);
        return RJ_OK;
    }
    size_t i, mark = rj_mark(admin);
    json_array_foreach (names, i, name) {
        const char *group = json_string_value(name);
        RJ_TRY(survey(admin, group, json_object_get(groups, group), &row));
        json_object_del(row, "members");
        json_object_del(row, "subscriptions");
        json_object_del(row, "queues");
        json_array_append(rows, row);
        rj_forget(admin, mark);
    }
    rj_report_rows(admin, rows,
                   RJ_COLUMNS(RJ_COLUMN("GROUP", "group", TEXT), RJ_COLUMN("STATE", "state", TEXT),
                              RJ_COLUMN("MEMBERS", "memberCount", NUMBER),
                              RJ_COLUMN("LAG", "lag", NUMBER), RJ_COLUMN("TOPICS", "topics", TEXT)),
                   "There are no consumer groups yet.");
    return RJ_OK;
}

static void print_description(const json_t *group)
{
    rj_print_fields(group,
                    RJ_COLUMNS(RJ_COLUMN("Group", "group", TEXT), RJ_COLUMN("State", "state", TEXT),
                               RJ_COLUMN("Model", "model", TEXT), RJ_COLUMN("Lag", "lag", NUMBER),
                               RJ_COLUMN("Dead letters", "deadLetters", NUMBER)));
    rj_print_section(json_object_get(group, "members"),
                     RJ_COLUMNS(RJ_COLUMN("MEMBER", "clientId", TEXT),
                                RJ_COLUMN("ADDRESS", "address", TEXT),
                                RJ_COLUMN("LANGUAGE", "language", TEXT)));
    rj_print_section(json_object_get(group, "subscriptions"),
                     RJ_COLUMNS(RJ_COLUMN("SUBSCRIPTION", "topic", TEXT),
                                RJ_COLUMN("BY", "type", TEXT),
                                RJ_COLUMN("EXPRESSION", "expression", TEXT)));
    rj_print_section(
        json_object_get(group, "queues"),
        RJ_COLUMNS(RJ_COLUMN("TOPIC", "topic", TEXT),
                   RJ_COLUMN_IF(VARIED, "BROKER", "broker", TEXT),
                   RJ_COLUMN("QUEUE", "queueId", NUMBER), RJ_COLUMN("OFFSET", "offset", NUMBER),
                   RJ_COLUMN("END", "maxOffset", NUMBER), RJ_COLUMN("LAG", "lag", NUMBER),
                   RJ_COLUMN("CONSUMED UP TO", "consumedTimestamp", TIME)));
}

static rj_status describe(struct rj_admin *admin)
{
    const char *name = admin->call->operands[0];
    const struct rj_route *route;
    json_t *config, *group, *dead, *member;
    RJ_TRY(rj_find_group(admin, name, &config));
    RJ_TRY(survey(admin, name, config, &group));
    RJ_TRY(rj_find_dead_letters(admin, name, &route, &dead));
    rj_json_set_int(group, "deadLetters", rj_sum(dead, "waiting"));
    (admin->json ? rj_print_json : print_description)(group);
    size_t i;
    json_array_foreach (json_object_get(group, "members"), i, member) {
        if (json_object_get(member, "conflict"))
            rj_warn(admin, "its members conflict; \"ramjet doctor --group %s\" tells how", name);
    }
    return RJ_OK;
}

const struct rj_cli_command rj_cli_group_list = {
    .name = "list",
    .alias = "ls",
    .summary = "List the consumer groups, with their members and lag",
    .ask = list,
    .flags = RJ_CLI_FLAGS(&all_flag, &rj_cli_names_flag),
    .examples = "  ramjet group list\n"
                "  ramjet group list --json | jq '.[] | select(.lag > 1000)'\n",
};

const struct rj_cli_command rj_cli_group_describe = {
    .name = "describe",
    .alias = "info",
    .summary = "Show a group's members, subscriptions and place in each queue",
    .ask = describe,
    .operands = "GROUP",
    .operands_min = 1,
    .operands_max = 1,
    .description =
        "Lag counts the messages past the committed offset that are still kept, whether\n"
        "or not the group's filter wants them. Consumers commit every few seconds.\n"
        "Those that broadcast keep their own offsets, so no lag is known.\n",
    .examples = "  ramjet group describe billing\n",
};
