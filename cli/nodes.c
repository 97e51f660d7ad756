#include "cli/nodes.h"

#include <stdlib.h>

#include "cli/report.h"

enum { APACHE_FULL_PERCENT = 90 };

static void set_problem(json_t *row, const char *state, const char *problem)
{
    if (!rj_node_is(row, "ok"))
        return;
    json_object_set_new(row, "state", json_string(state));
    json_object_set_new(row, "problem", rj_json_text(problem));
}

/* V5_3_3 is 5.3.3. */
static const char *version_of(struct rj_admin *admin, const json_t *table)
{
    if (*rj_text_in(table, "ramjetVersion"))
        return rj_keep_text(admin, "Ramjet %s", rj_text_in(table, "ramjetVersion"));
    const char *name = rj_text_in(table, "brokerVersionDesc");
    char *version = (char *)rj_keep_text(admin, "Apache %s", name + (*name == 'V'));
    for (char *at = version; (at = strchr(at, '_'));)
        *at = '.';
    return version;
}

static void copy_number(json_t *row, const char *key, const json_t *from, const char *from_key)
{
    if (rj_json_int(from, from_key, -1) >= 0)
        rj_json_set_int(row, key, rj_json_int(from, from_key, -1));
}

/* Apache does not say that it refuses sends, so that is inferred as it decides it. */
static void judge_apache_disk(struct rj_admin *admin, json_t *row, double percent)
{
    json_t *settings = NULL;
    (void)rj_find_settings(admin, rj_text_in(row, "address"), &settings);
    int64_t limit = RJ_MIN(rj_json_int(settings, "diskSpaceWarningLevelRatio", APACHE_FULL_PERCENT),
                           APACHE_FULL_PERCENT);
    if (percent > (double)limit)
        set_problem(
            row, "full",
            rj_keep_text(admin,
                         "its disk is full: %.0f%% is used, over diskSpaceWarningLevelRatio=%d",
                         percent, (int)limit));
}

static void add_figures(struct rj_admin *admin, json_t *row, const json_t *table)
{
    json_object_set_new(row, "version", rj_json_text(version_of(admin, table)));
    double percent = 100 * RJ_MAX(strtod(rj_text_in(table, "commitLogDiskRatio"), NULL),
                                  strtod(rj_text_in(table, "consumeQueueDiskRatio"), NULL));
    if (percent > 0 && percent <= 100)
        rj_json_set_int(row, "diskUsedPercent", (int64_t)(percent + 0.5));
    copy_number(row, "diskFreeBytes", table, "commitLogDiskFreeBytes");
    copy_number(row, "maxLogOffset", table, "commitLogMaxOffset");
    const char *refusal = rj_text_in(table, "sendRefusal");
    if (*refusal)
        set_problem(row,
                    strstr(refusal, "is full") || strstr(refusal, "No space") ? "full" : "unwell",
                    refusal);
    else if (!*rj_text_in(table, "ramjetVersion"))
        judge_apache_disk(admin, row, percent);
}

static bool has_slave_in_sync(const json_t *status)
{
    size_t i;
    json_t *slave;
    json_array_foreach (json_object_get(status, "replicas"), i, slave) {
        if (rj_json_bool(slave, "inSync", false))
            return true;
    }
    return false;
}

static void add_replication(json_t *row, const json_t *status)
{
    const char *role = rj_text_in(status, "role"), *problem = rj_text_in(status, "problem");
    bool is_slave = strcmp(role, "SLAVE") == 0;
    json_object_set_new(row, "role",
                        json_string(is_slave                           ? "slave"
                                    : strcmp(role, "SYNC_MASTER") == 0 ? "sync master"
                                                                       : "master"));
    if (rj_json_int(status, "epoch", 0) > 0)
        copy_number(row, "epoch", status, "epoch");
    copy_number(row, "maxLogOffset", status, "maxLogOffset");
    json_object_set(row, "failover", json_boolean(rj_json_bool(status, "failover", false)));
    if (!is_slave)
        json_object_set(row, "replicas", json_object_get(status, "replicas"));
    else if (rj_json_bool(status, "connected", false))
        copy_number(row, "lagBytes", status, "lagBytes");
    else
        set_problem(row, "not copying", *problem ? problem : "it has no link to its master");
    if (*problem)
        set_problem(row, "unwell", problem);
    if (strcmp(role, "SYNC_MASTER") == 0 && !rj_json_bool(status, "failover", false) &&
        !has_slave_in_sync(status))
        set_problem(
            row, "alone",
            "no slave is in sync, so sends are stored here only, and get SLAVE_NOT_AVAILABLE");
}

/* False if it does not answer as a broker. One that lacks the request leaves `*body` NULL. */
static bool ask_node(struct rj_admin *admin, json_t *row, int code, json_t **body)
{
    *body = NULL;
    rj_status rc = rj_ask_json(
        admin, (struct rj_question){.to = rj_text_in(row, "address"), .code = code}, body);
    if (rc == RJ_OK || admin->reply_code == RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED)
        return true;
    /* Apache 4.x reports a failed check of credentials as an error of its own. */
    bool denied =
        admin->reply_code == RJ_REPLY_NO_PERMISSION || strstr(admin->err->text, "AclException");
    set_problem(row,
                rc == RJ_ETIMEDOUT      ? "silent"
                : admin->reply_code < 0 ? "unreachable"
                : denied                ? "denied"
                                        : "unwell",
                admin->err->text);
    return false;
}

void rj_survey_nodes(struct rj_admin *admin, const struct rj_route_broker *broker, json_t *rows)
{
    int64_t master_log_offset = -1;
    for (const struct rj_route_node *node = broker->nodes;
         node < broker->nodes + broker->node_count; node++) {
        json_t *row = json_pack("{ss,ss,sI,ss,ss,ss}", "cluster", broker->cluster, "broker",
                                broker->name, "id", (json_int_t)node->id, "address", node->address,
                                "role", node->id == 0 ? "master" : "slave", "state", "ok"),
               *info, *status;
        json_array_append_new(rows, row);
        if (!ask_node(admin, row, RJ_REQ_GET_BROKER_RUNTIME_INFO, &info))
            continue;
        const json_t *table = json_object_get(info, "table");
        if (table)
            add_figures(admin, row, table);
        int64_t log_offset = rj_json_int(row, "maxLogOffset", -1);
        if (node->id == 0)
            master_log_offset = log_offset;
        if (*rj_text_in(table, "ramjetVersion") &&
            ask_node(admin, row, RJ_REQ_GET_REPLICA_STATUS, &status) && status)
            add_replication(row, status);
        else if (node->id != 0 && master_log_offset >= 0 && log_offset >= 0)
            rj_json_set_int(row, "lagBytes", RJ_MAX(master_log_offset - log_offset, 0));
    }
}
