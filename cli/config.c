/* `ramjet config get` and `ramjet config set`. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/question.h"
#include "cli/report.h"
#include "cli/units.h"
#include "common/properties.h"

static const struct rj_cli_flag address_flag = {"address", 0, "HOST:PORT",
                                                "Only the broker at this address"};

/* A row for each master and slave that the flags choose: broker, address and its settings. */
static rj_status find_nodes(struct rj_admin *admin, bool tolerant, json_t **nodes)
{
    const struct rj_route *brokers;
    RJ_TRY(rj_find_brokers(admin, &brokers));
    RJ_TRY(rj_choose_brokers(admin, brokers, &brokers));
    const char *only = rj_flag(admin, &address_flag);
    *nodes = rj_keep_json(admin, json_array());
    rj_status last = RJ_OK;
    RJ_BROKERS_EACH(broker, brokers)
    {
        for (size_t i = 0; i < broker->node_count; i++) {
            const char *address = broker->nodes[i].address;
            if (only && strcmp(only, address) != 0)
                continue;
            json_t *settings;
            last = rj_find_settings(admin, address, &settings);
            if (last == RJ_OK)
                json_array_append_new(*nodes, json_pack("{ss,ss,sO}", "broker", broker->name,
                                                        "address", address, "settings", settings));
            RJ_TRY(tolerant ? rj_tolerate(admin, last) : last);
        }
    }
    if (json_array_size(*nodes) > 0 || last != RJ_OK)
        return json_array_size(*nodes) > 0 ? RJ_OK : last;
    return rj_fail(admin, "there is no broker at %s; \"ramjet cluster status\" lists them", only);
}

static json_t *row_of(const json_t *node, const char *key, json_t *value)
{
    return json_pack("{ss,ss,ss,sO}", "broker", rj_text_in(node, "broker"), "address",
                     rj_text_in(node, "address"), "key", key, "value", value);
}

/* A word that is a key stands for it alone; any other for the keys that hold it. NULL is all. */
static size_t add_matches(json_t *rows, const json_t *nodes, const char *word)
{
    size_t i, before = json_array_size(rows);
    json_t *node, *value;
    json_array_foreach (nodes, i, node) {
        json_t *settings = json_object_get(node, "settings");
        bool exact = word && json_object_get(settings, word);
        const char *key;
        json_object_foreach (settings, key, value) {
            if (!word || (exact ? strcmp(key, word) == 0 : strcasestr(key, word) != NULL))
                json_array_append_new(rows, row_of(node, key, value));
        }
    }
    return json_array_size(rows) - before;
}

static rj_status get(struct rj_admin *admin)
{
    const struct rj_cli_call *call = admin->call;
    json_t *nodes, *rows = rj_keep_json(admin, json_array());
    RJ_TRY(find_nodes(admin, true, &nodes));
    if (call->operand_count == 0)
        add_matches(rows, nodes, NULL);
    for (int i = 0; i < call->operand_count; i++) {
        if (add_matches(rows, nodes, call->operands[i]) == 0)
            return rj_fail_unknown(admin, "setting", call->operands[i],
                                   json_object_get(json_array_get(nodes, 0), "settings"));
    }
    rj_sort_rows(rows, RJ_BY("key", "broker", "address"));
    if (rj_flag(admin, &rj_cli_names_flag))
        rj_report_names(admin, rj_keep_json(admin, rj_column_of(rows, "key")));
    else
        rj_report_rows(admin, rows,
                       RJ_COLUMNS(RJ_COLUMN("SETTING", "key", TEXT),
                                  RJ_COLUMN_IF(VARIED, "BROKER", "broker", TEXT),
                                  RJ_COLUMN_IF(VARIED, "ADDRESS", "address", TEXT),
                                  RJ_COLUMN("VALUE", "value", TEXT)),
                       "There are no settings.");
    return RJ_OK;
}

/* The milliseconds in a setting's unit, from its name; 0 if it is no time. */
static int64_t time_unit_of(const char *key)
{
    static const struct {
        const char *ending;
        int64_t ms;
    } units[] = {{"fileReservedTime", RJ_HOUR_MS},
                 {"Seconds", RJ_SECOND_MS},
                 {"Sec", RJ_SECOND_MS},
                 {"Ms", 1},
                 {"Mills", 1},
                 {"Millis", 1},
                 {"Timeout", 1},
                 {"TimeOut", 1},
                 {"Interval", 1},
                 {"IntervalForcibly", 1},
                 {"IntervalCommitLog", 1},
                 {"Period", 1},
                 {"LiveTime", 1}};
    size_t size = strlen(key);
    for (size_t i = 0; i < RJ_COUNT(units); i++) {
        size_t ending_size = strlen(units[i].ending);
        if (size >= ending_size && strcmp(key + size - ending_size, units[i].ending) == 0)
            return units[i].ms;
    }
    return 0;
}

static rj_status to_number(struct rj_admin *admin, const char *key, const char *text,
                           int64_t *number)
{
    int64_t unit_ms = time_unit_of(key);
    if (rj_str_to_int(rj_str_of(text), number))
        return RJ_OK;
    if (strstr(key, "Bytes") || strstr(key, "MessageSize"))
        return rj_parse_size(text, number, admin->err);
    if (strstr(key, "Ratio") && *text && text[strlen(text) - 1] == '%' &&
        rj_str_to_int((rj_str){text, strlen(text) - 1}, number))
        return RJ_OK;
    if (unit_ms == 0)
        return rj_fail(admin, "\"%.80s\" is no whole number", text);
    RJ_TRY(rj_parse_duration(text, number, admin->err));
    if (*number % unit_ms != 0)
        return rj_fail(admin, "it must be a multiple of %s", rj_duration_text(unit_ms).text);
    *number /= unit_ms;
    return RJ_OK;
}

/* The present value tells the type. Apache would take any text, and pass over one that is wrong. */
static rj_status spell_value(struct rj_admin *admin, const char *key, const char *present,
                             const char **value)
{
    int64_t number;
    if (strcmp(present, "true") == 0 || strcmp(present, "false") == 0) {
        if (strcasecmp(*value, "true") != 0 && strcasecmp(*value, "false") != 0)
            return rj_misuse(admin, "%s must be true or false", key);
        *value = rj_str_is_true(rj_str_of(*value)) ? "true" : "false";
    } else if (rj_str_to_int(rj_str_of(present), &number) &&
               strcmp(rj_int_text(number).text, present) == 0 && strcmp(key, "deleteWhen") != 0) {
        if (to_number(admin, key, *value, &number) != RJ_OK) {
            admin->misused = true;
            return rj_error_wrap(admin->err, RJ_EINVAL, "%s", key);
        }
        *value = rj_keep_text(admin, "%s", rj_int_text(number).text);
    }
    return RJ_OK;
}

static bool deletes_sooner(const json_t *change)
{
    const char *key = rj_text_in(change, "key");
    int64_t before = rj_json_int(change, "was", 0), after = rj_json_int(change, "value", 0);
    if (strcmp(key, "fileReservedTime") == 0 || strcmp(key, "diskSpaceCleanForciblyRatio") == 0)
        return after < before;
    if (strcmp(key, "cleanFileForciblyEnable") == 0)
        return rj_json_bool(change, "value", false) && !rj_json_bool(change, "was", false);
    return strcmp(key, "diskMinFreeBytes") == 0 && after > before;
}

/* Gives the node its `changes`. */
static rj_status plan(struct rj_admin *admin, json_t *node, const char **harmful)
{
    json_t *settings = json_object_get(node, "settings"), *changes = json_array();
    json_object_set_new(node, "changes", changes);
    for (int i = 0; i < admin->call->operand_count; i++) {
        const char *key, *value;
        RJ_TRY(rj_split_pair(admin, "an argument", admin->call->operands[i], &key, &value));
        if (!json_object_get(settings, key))
            return rj_fail_unknown(admin, "setting", key, settings);
        RJ_TRY(spell_value(admin, key, rj_text_in(settings, key), &value));
        json_t *change = row_of(node, key, rj_keep_json(admin, rj_json_text(value)));
        json_object_set(change, "was", json_object_get(settings, key));
        json_array_append_new(changes, change);
        if (deletes_sooner(change))
            *harmful =
                rj_keep_text(admin, "%s from %s to %s", key, rj_text_in(settings, key), value);
    }
    return RJ_OK;
}

/* Appends the changes to `done`, with the values that the broker then has. */
static rj_status apply(struct rj_admin *admin, const json_t *node, json_t *done)
{
    json_t *changes = json_object_get(node, "changes"), *change, *settings;
    const char *address = rj_text_in(node, "address");
    rj_buf lines = {0};
    size_t i;
    json_array_foreach (changes, i, change) {
        rj_buf_printf(&lines, "%s=", rj_text_in(change, "key"));
        rj_properties_add_value(&lines, rj_json_str(change, "value"));
        rj_buf_add_text(&lines, "\n");
    }
    rj_keep(admin, lines.failed ? NULL : lines.data, free);
    RJ_TRY(rj_ask(admin,
                  (struct rj_question){.to = address,
                                       .code = RJ_REQ_UPDATE_BROKER_CONFIG,
                                       .body = rj_buf_str(&lines)},
                  NULL));
    RJ_TRY(rj_find_settings(admin, address, &settings));
    json_array_foreach (changes, i, change) {
        const char *key = rj_text_in(change, "key");
        if (strcasecmp(rj_text_in(settings, key), rj_text_in(change, "value")) != 0)
            rj_warn(admin, "%s has %s=%s, not what was asked", address, key,
                    rj_text_in(settings, key));
        json_object_set(change, "value", json_object_get(settings, key));
    }
    json_array_extend(done, changes);
    return RJ_OK;
}

static rj_status set(struct rj_admin *admin)
{
    json_t *nodes, *node, *done = rj_keep_json(admin, json_array());
    const char *harmful = NULL;
    size_t i;
    RJ_TRY(find_nodes(admin, false, &nodes));
    json_array_foreach (nodes, i, node)
        RJ_TRY(plan(admin, node, &harmful));
    if (harmful)
        RJ_TRY(rj_confirm(admin, "Change %s, which may delete messages", harmful));
    rj_status rc = RJ_OK;
    for (i = 0; i < json_array_size(nodes) && rc == RJ_OK; i++)
        rc = apply(admin, json_array_get(nodes, i), done);
    if (json_array_size(done) > 0)
        rj_report_rows(admin, done,
                       RJ_COLUMNS(RJ_COLUMN("BROKER", "broker", TEXT),
                                  RJ_COLUMN_IF(VARIED, "ADDRESS", "address", TEXT),
                                  RJ_COLUMN("SETTING", "key", TEXT), RJ_COLUMN("WAS", "was", TEXT),
                                  RJ_COLUMN("NOW", "value", TEXT)),
                       "");
    return rc;
}

const struct rj_cli_command rj_cli_config_get = {
    .name = "get",
    .summary = "Show the settings in force",
    .ask = get,
    .flags =
        RJ_CLI_FLAGS(&rj_cli_broker_flag, &rj_cli_cluster_flag, &address_flag, &rj_cli_names_flag),
    .operands = "[SETTING...]",
    .operands_max = RJ_CLI_MANY,
    .description = "Part of a name shows all settings that have it.\n",
    .examples = "  ramjet config get fileReservedTime\n"
                "  ramjet config get disk --broker broker-a\n",
};

const struct rj_cli_command rj_cli_config_set = {
    .name = "set",
    .summary = "Change settings on every master and slave",
    .ask = set,
    .flags =
        RJ_CLI_FLAGS(&rj_cli_broker_flag, &rj_cli_cluster_flag, &address_flag, &rj_cli_yes_flag),
    .operands = "SETTING=VALUE...",
    .operands_min = 1,
    .operands_max = RJ_CLI_MANY,
    .description =
        "Durations and sizes may have units: 7d, 30s, 64K, 10GiB, 10GB. Each broker also\n"
        "writes the change to its broker.conf. It asks before a change that makes\n"
        "brokers delete messages sooner.\n",
    .examples = "  ramjet config set fileReservedTime=7d\n"
                "  ramjet config set diskMinFreeBytes=20GiB --broker broker-a\n",
};
