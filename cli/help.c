/* --help. */
#include "cli/help.h"

#include <stdio.h>

#include "cli/admin.h"

enum { HELP_COLUMN = 26 };

static void print_flag(const struct rj_cli_flag *flag)
{
    int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    width += printf("--%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
}

static void print_flags(const char *heading, const struct rj_cli_flag *const *flags)
{
    printf("\n%s:\n", heading);
    for (; flags && *flags; flags++)
        print_flag(*flags);
}

static void print_group(const struct rj_cli_call *call)
{
    const struct rj_cli_command *group = call->command;
    printf("\nCommands:\n");
    for (const struct rj_cli_command *const *child = group->children; *child; child++)
        printf("  %-10s%s\n", (*child)->name, (*child)->summary);
    if (group == &rj_cli_root)
        print_flags("Flags for all commands but store", rj_cli_cluster_flags);
}

static void print_command(const struct rj_cli_command *command)
{
    print_flags("Flags", command->flags);
    if (command->ask) {
        print_flag(&rj_cli_namesrv_flag);
        print_flag(&rj_cli_json_flag);
    }
    print_flag(&rj_cli_help_flag);
}

enum rj_exit rj_cli_print_help(const struct rj_cli_call *call)
{
    const struct rj_cli_command *command = call->command;
    printf("%s.\n\n", command->summary);
    if (command->children)
        printf("Usage: %s COMMAND\n", call->name);
    else
        printf("Usage: %s [FLAGS]%s%s\n", call->name, command->operands ? " " : "",
               command->operands ? command->operands : "");
    if (command->description)
        printf("\n%s", command->description);
    if (command->children)
        print_group(call);
    else
        print_command(command);
    if (command->examples)
        printf("\nExamples:\n%s", command->examples);
    if (command->children)
        printf("\n\"%s COMMAND --help\" tells more.\n", call->name);
    else if (command->ask)
        printf("\n\"ramjet --help\" has the flags for timeouts, credentials and TLS.\n");
    return RJ_EXIT_OK;
}
