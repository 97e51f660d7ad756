/* The ramjet program. A new group of commands is one more line here. */
#include "cli/store.h"

static const struct rj_cli_command ramjet = {
    .name = "ramjet",
    .summary = "Ramjet's command line",
    .children = (const struct rj_cli_command *const[]){&rj_cli_store, NULL},
    .description = "Exit status: 0 all is well, 1 the command found trouble, 2 wrong usage,\n"
                   "3 the command could not do its work. --version prints the release.\n",
};

int main(int argc, char **argv)
{
    return (int)rj_cli_run(&ramjet, argc, argv);
}
