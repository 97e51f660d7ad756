/* What cli/completion.bash needs to know of each command, as a function of bash's. */
#include <stdio.h>

#include "cli/admin.h"
#include "cli/help.h"

/* A switch stands alone; another flag is followed by '=' and the name of its value. */
static void put_flags(const struct rj_cli_flag *const *flags)
{
    for (; flags && *flags; flags++) {
        const struct rj_cli_flag *flag = *flags;
        const char *sign = flag->value ? "=" : "", *value = flag->value ? flag->value : "";
        printf(" '--%s%s%s'", flag->name, sign, value);
        if (flag->letter)
            printf(" '-%c%s%s'", flag->letter, sign, value);
    }
}

static void put_command(const char *path, const struct rj_cli_command *command)
{
    printf("    '%s')\n        children=(", path);
    for (const struct rj_cli_command *const *child = command->children; child && *child; child++)
        printf(" %s", (*child)->name);
    printf(" )\n        operands='%s'\n        flags=(",
           command->operands ? command->operands : "");
    put_flags(command->flags);
    put_flags(command->run ? NULL : rj_cli_cluster_flags);
    put_flags(RJ_CLI_FLAGS(&rj_cli_help_flag));
    puts(" ) ;;");
    for (const struct rj_cli_command *const *child = command->children; child && *child; child++) {
        const char *const names[] = {(*child)->name, (*child)->alias};
        for (size_t i = 0; i < RJ_COUNT(names) && names[i]; i++) {
            char longer[64];
            snprintf(longer, sizeof longer, "%.30s %s", path, names[i]);
            put_command(longer, *child);
        }
    }
}

void rj_cli_print_completion(const struct rj_cli_command *root)
{
    puts("\n_ramjet_describe() {\n    case $1 in");
    put_command(root->name, root);
    puts("    *) return 1 ;;\n    esac\n}");
}
