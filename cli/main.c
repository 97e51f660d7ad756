/* The ramjet program. root.c has its commands. */
#include "cli/command.h"

int main(int argc, char **argv)
{
    return (int)rj_cli_run(&rj_cli_root, argc, argv);
}
