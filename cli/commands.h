/* The commands that talk to servers. root.c puts them in their tree. */
#ifndef RJ_CLI_COMMANDS_H
#define RJ_CLI_COMMANDS_H

#include "cli/command.h"

extern const struct rj_cli_command rj_cli_send, rj_cli_consume, rj_cli_doctor;
extern const struct rj_cli_command rj_cli_topic_create, rj_cli_topic_list, rj_cli_topic_describe,
    rj_cli_topic_update, rj_cli_topic_purge, rj_cli_topic_delete;
extern const struct rj_cli_command rj_cli_group_list, rj_cli_group_describe, rj_cli_group_reset,
    rj_cli_group_delete;
extern const struct rj_cli_command rj_cli_message_get, rj_cli_message_find;
extern const struct rj_cli_command rj_cli_dlq_list, rj_cli_dlq_resend;
extern const struct rj_cli_command rj_cli_cluster_status, rj_cli_cluster_promote;
extern const struct rj_cli_command rj_cli_config_get, rj_cli_config_set;

#endif
