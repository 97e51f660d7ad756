/* The tree of commands. A new child of the root also needs its man page listed in module.am. */
#include "cli/commands.h"
#include "cli/store.h"

static const struct rj_cli_command topic = {
    .name = "topic",
    .summary = "Create, inspect, change and delete topics",
    .children = RJ_CLI_COMMANDS(&rj_cli_topic_create, &rj_cli_topic_list, &rj_cli_topic_describe,
                                &rj_cli_topic_update, &rj_cli_topic_purge, &rj_cli_topic_delete),
};

static const struct rj_cli_command group = {
    .name = "group",
    .summary = "See consumer groups' members and lag, and move their offsets",
    .children = RJ_CLI_COMMANDS(&rj_cli_group_list, &rj_cli_group_describe, &rj_cli_group_reset,
                                &rj_cli_group_delete),
};

static const struct rj_cli_command message = {
    .name = "message",
    .summary = "Look messages up by id, key or time",
    .children = RJ_CLI_COMMANDS(&rj_cli_message_get, &rj_cli_message_find),
};

static const struct rj_cli_command dlq = {
    .name = "dlq",
    .summary = "See dead letters, and give them another try",
    .children = RJ_CLI_COMMANDS(&rj_cli_dlq_list, &rj_cli_dlq_resend),
    .description = "A message that a group has failed too often goes to the topic %DLQ%GROUP.\n",
};

static const struct rj_cli_command cluster = {
    .name = "cluster",
    .summary = "See the brokers, and make a slave the master",
    .children = RJ_CLI_COMMANDS(&rj_cli_cluster_status, &rj_cli_cluster_promote),
};

static const struct rj_cli_command config = {
    .name = "config",
    .summary = "Show and change the settings of running brokers",
    .children = RJ_CLI_COMMANDS(&rj_cli_config_get, &rj_cli_config_set),
};

const struct rj_cli_command rj_cli_root = {
    .name = "ramjet",
    .summary = "The command line for Ramjet and Apache RocketMQ",
    .children = RJ_CLI_COMMANDS(&rj_cli_send, &rj_cli_consume, &topic, &group, &message, &dlq,
                                &cluster, &config, &rj_cli_doctor, &rj_cli_store),
    .description =
        "A DURATION is like 500ms, 30s, 1h30m or 7d. A TIME is like now, \"10m ago\",\n"
        "\"in 2h\", 14:30, \"yesterday 9:00\" or \"2026-03-01 14:30:05\". Times are local\n"
        "unless they end in Z or an offset.\n"
        "\n"
        "Exit status: 0 all is well, 1 the command found trouble, 2 wrong usage,\n"
        "3 the command could not do its work. --version prints the release.\n",
    .examples = "  ramjet send orders 'first order'\n"
                "  ramjet consume orders\n"
                "  ramjet -n ns1,ns2 group describe billing\n",
};
