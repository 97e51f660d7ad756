/* The tree of commands, told three ways. All print to stdout. */
#ifndef RJ_CLI_HELP_H
#define RJ_CLI_HELP_H

#include "cli/command.h"

enum rj_exit rj_cli_print_help(const struct rj_cli_call *call);

/* The page of `command`, which is the root or one of its children. */
void rj_cli_print_man_page(const struct rj_cli_command *root, const struct rj_cli_command *command);

void rj_cli_print_completion(const struct rj_cli_command *root);

#endif
