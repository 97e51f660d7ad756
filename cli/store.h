/* `ramjet store`: the commands that work on a store's files, with no broker. */
#ifndef RJ_CLI_STORE_H
#define RJ_CLI_STORE_H

#include "cli/command.h"
#include "storage/tool.h"

extern const struct rj_cli_command rj_cli_store, rj_cli_store_check, rj_cli_store_repair,
    rj_cli_store_dump, rj_cli_store_stat, rj_cli_store_expand, rj_cli_store_backup;

extern const struct rj_cli_flag rj_cli_config_flag;

typedef enum rj_exit rj_cli_store_work(const struct rj_cli_call *call, const struct rj_tool *tool);

/* Runs `work` on the store that -c or the first operand names. The last `own_operands` operands
 * are not the store's. */
enum rj_exit rj_cli_with_store(const struct rj_cli_call *call, int own_operands,
                               rj_cli_store_work *work);

/* What `check` does and prints. */
rj_cli_store_work rj_cli_check_store;

#endif
