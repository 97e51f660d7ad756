/* `ramjet cluster status` and `ramjet cluster promote`. */
#include "cli/commands.h"
#include "cli/nodes.h"
#include "cli/report.h"

enum { PROMOTION_MS = 10000 };

static const struct rj_cli_flag id_flag = {"id", 0, "N", "The slave with this broker id"};
static const struct rj_cli_flag address_flag = {"address", 0, "HOST:PORT",
                                                "The slave at this address"};
static const struct rj_cli_flag force_flag = {"force", 0, NULL, "Even if that may lose messages"};

static rj_status show_status(struct rj_admin *admin)
{
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    RJ_TRY(rj_choose_brokers(admin, brokers, &brokers));
    json_t *rows = rj_keep_json(admin, json_array()), *row;
    if (rj_flag(admin, &rj_cli_names_flag)) {
        RJ_BROKERS_EACH(broker, brokers)
        json_array_append_new(rows, json_string(broker->name));
        rj_report_names(admin, rows);
        return RJ_OK;
    }
    RJ_BROKERS_EACH(broker, brokers)
    rj_survey_nodes(admin, broker, rows);
    rj_sort_rows(rows, RJ_BY("cluster", "broker", "id"));
    rj_report_rows(
        admin, rows,
        RJ_COLUMNS(RJ_COLUMN_IF(VARIED, "CLUSTER", "cluster", TEXT),
                   RJ_COLUMN("BROKER", "broker", TEXT), RJ_COLUMN("ID", "id", NUMBER),
                   RJ_COLUMN("ADDRESS", "address", TEXT), RJ_COLUMN("ROLE", "role", TEXT),
                   RJ_COLUMN_IF(ANY, "EPOCH", "epoch", NUMBER),
                   RJ_COLUMN_IF(ANY, "LAG", "lagBytes", SIZE),
                   RJ_COLUMN("DISK", "diskUsedPercent", PERCENT),
                   RJ_COLUMN("VERSION", "version", TEXT), RJ_COLUMN("STATE", "state", TEXT)),
        "");
    size_t i;
    json_array_foreach (rows, i, row) {
        if (!rj_node_is(row, "ok"))
            rj_warn(admin, "%s, id %s: %s", rj_text_in(row, "broker"),
                    rj_int_text(rj_json_int(row, "id", 0)).text, rj_text_in(row, "problem"));
    }
    RJ_BROKERS_EACH(broker, brokers)
    {
        if (!broker->master)
            rj_warn(admin, "%s has no master, so it takes no sends", broker->name);
    }
    return RJ_OK;
}

static bool is_slave(const json_t *row)
{
    return strcmp(rj_text_in(row, "role"), "slave") == 0;
}

static bool is_longer(const json_t *row, const json_t *other)
{
    return rj_json_int(row, "maxLogOffset", 0) > rj_json_int(other, "maxLogOffset", 0);
}

/* A log of an earlier epoch may end in records that no later master had. */
static bool is_ahead(const json_t *row, const json_t *other)
{
    int64_t epoch = rj_json_int(row, "epoch", 0), other_epoch = rj_json_int(other, "epoch", 0);
    return epoch == other_epoch ? is_longer(row, other) : epoch > other_epoch;
}

/* Of the slaves that the flags allow and that answer, the one with the most of the log. */
static rj_status choose_slave(struct rj_admin *admin, const char *name, const json_t *rows,
                              int64_t id, const json_t **chosen)
{
    const char *address = rj_flag(admin, &address_flag), *problem = NULL;
    *chosen = NULL;
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        if (!is_slave(row) || (id >= 0 && id != rj_json_int(row, "id", 0)) ||
            (address && strcmp(address, rj_text_in(row, "address")) != 0))
            continue;
        if (!json_object_get(row, "version"))
            problem = rj_text_in(row, "problem");
        else if (!*chosen || is_ahead(row, *chosen))
            *chosen = row;
    }
    if (*chosen)
        return RJ_OK;
    if (problem)
        return rj_fail(admin, "the slave of %s cannot be asked: %s", name, problem);
    return rj_fail(admin, "%s has no %sslave; \"ramjet cluster status\" shows what it has", name,
                   id >= 0 || address ? "such " : "");
}

/* Without failover, a slave cannot know what the others took after its own link broke. */
static rj_status compare_with_others(struct rj_admin *admin, const json_t *rows,
                                     const json_t *chosen)
{
    const json_t *rival = NULL;
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        if (!is_slave(row))
            continue;
        if (!json_object_get(row, "version"))
            rj_warn(admin, "the slave at %s cannot be asked, and may have more of the log: %s",
                    rj_text_in(row, "address"), rj_text_in(row, "problem"));
        else if ((is_longer(row, chosen) || is_ahead(row, chosen)) &&
                 (!rival || is_ahead(row, rival)))
            rival = row;
    }
    if (!rival || rj_flag(admin, &force_flag))
        return RJ_OK;
    return rj_fail(admin,
                   "the slave at %s is behind the one at %s, which has %s; --force promotes it "
                   "all the same, and loses what it lacks",
                   rj_text_in(chosen, "address"), rj_text_in(rival, "address"),
                   is_longer(rival, chosen) ? "a longer log" : "a later epoch");
}

static rj_status promote(struct rj_admin *admin)
{
    const char *name = admin->call->operands[0];
    int64_t id = -1;
    RJ_TRY(rj_flags_exclude(admin, &id_flag, &address_flag));
    RJ_TRY(rj_flag_number(admin, &id_flag, 1, INT64_MAX, &id));
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    const struct rj_route_broker *broker = rj_route_broker(brokers, name);
    if (!broker)
        return rj_fail(admin, "there is no broker %s; \"ramjet cluster status\" lists them", name);
    const json_t *slave;
    json_t *rows = rj_keep_json(admin, json_array());
    rj_survey_nodes(admin, broker, rows);
    RJ_TRY(choose_slave(admin, name, rows, id, &slave));
    const char *address = rj_text_in(slave, "address");
    if (!rj_str_starts_with(rj_json_str(slave, "version"), RJ_STR("Ramjet")))
        return rj_fail(admin, "the slave at %s runs %s, and only Ramjet's broker can be promoted",
                       address, rj_text_in(slave, "version"));
    if (!rj_json_bool(slave, "failover", false))
        RJ_TRY(compare_with_others(admin, rows, slave));
    bool force = rj_flag(admin, &force_flag);
    RJ_TRY(rj_confirm(admin, "Make the slave at %s the master of %s%s", address, name,
                      force ? ", and lose any messages that it lacks" : ""));
    struct rj_question question = {.to = address,
                                   .code = RJ_REQ_PROMOTE,
                                   .fields = RJ_FIELDS("force", force ? "true" : NULL),
                                   .extra_ms = PROMOTION_MS};
    RJ_TRY(rj_ask(admin, question, NULL));
    rj_report_done(admin, json_pack("{ss,ss}", "broker", broker->name, "address", address),
                   rj_keep_text(admin, "The master of %s is now %s.", name, address));
    return RJ_OK;
}

const struct rj_cli_command rj_cli_cluster_status = {
    .name = "status",
    .summary = "Show each broker's role, disk and replication",
    .ask = show_status,
    .flags = RJ_CLI_FLAGS(&rj_cli_broker_flag, &rj_cli_cluster_flag, &rj_cli_names_flag),
    .description =
        "LAG is how much of its master's log a slave lacks. Exits with 1 if a broker is\n"
        "not well, or has no master.\n",
    .examples = "  ramjet cluster status\n",
};

const struct rj_cli_command rj_cli_cluster_promote = {
    .name = "promote",
    .summary = "Make a slave the master",
    .ask = promote,
    .flags = RJ_CLI_FLAGS(&id_flag, &address_flag, &force_flag, &rj_cli_yes_flag),
    .operands = "BROKER",
    .operands_min = 1,
    .operands_max = 1,
    .description = "Unless you choose one, it is the slave with the most of the log. Without\n"
                   "--force it is refused if the slave is behind its master or another slave, if\n"
                   "it lacks history, or if its master is still up. Under failover, a master that\n"
                   "is up hands over. Apache's broker cannot be promoted.\n",
    .examples = "  ramjet cluster promote broker-a\n"
                "  ramjet cluster promote broker-a --id 2 --force\n",
};
