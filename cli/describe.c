/* A program for the build: prints a man page, or the generated part of bash's completion. */
#include <stdio.h>

#include "cli/help.h"

static const struct rj_cli_command *subject_of(const char *page)
{
    if (strcmp(page, "ramjet") == 0)
        return &rj_cli_root;
    for (const struct rj_cli_command *const *child = rj_cli_root.children; *child; child++) {
        if (strncmp(page, "ramjet-", 7) == 0 && strcmp(page + 7, (*child)->name) == 0)
            return *child;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "completion") == 0) {
        rj_cli_print_completion(&rj_cli_root);
    } else if (argc == 2 && subject_of(argv[1])) {
        rj_cli_print_man_page(&rj_cli_root, subject_of(argv[1]));
    } else {
        fprintf(stderr, "Usage: %s completion|ramjet|ramjet-COMMAND\n", argv[0]);
        return RJ_EXIT_USAGE;
    }
    return fflush(stdout) == 0 && !ferror(stdout) ? RJ_EXIT_OK : RJ_EXIT_FAILED;
}
