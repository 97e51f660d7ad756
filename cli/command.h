/* The tree of commands. A command declares its flags and its help here; parsing, --help and usage
 * errors all read that declaration. */
#ifndef RJ_CLI_COMMAND_H
#define RJ_CLI_COMMAND_H

#include "common/error.h"
#include "common/str.h"

enum rj_exit {
    RJ_EXIT_OK = 0,
    RJ_EXIT_TROUBLE = 1, /* The command ran, and what it looked at is not well. */
    RJ_EXIT_USAGE = 2,
    RJ_EXIT_FAILED = 3,
};

enum { RJ_CLI_FLAGS_MAX = 12 };

struct rj_cli_flag {
    const char *name;
    char letter;       /* Or 0. */
    const char *value; /* What --help calls its value; NULL for a switch. */
    const char *help;
};

struct rj_cli_call;

/* Either a group, which has `children`, or a command that runs. Lists end with NULL. */
struct rj_cli_command {
    const char *name;
    const char *summary;
    const struct rj_cli_command *const *children;
    enum rj_exit (*run)(const struct rj_cli_call *call);
    const struct rj_cli_flag *const *flags;
    const char *operands; /* As the usage line shows them. */
    int operands_max;
    const char *description;
    const char *examples;
};

/* A parsed command line. */
struct rj_cli_call {
    const struct rj_cli_command *command;
    char name[64]; /* "ramjet store check" */
    const char *values[RJ_CLI_FLAGS_MAX];
    char **operands;
    int operand_count;
};

/* It means the same in every command. */
extern const struct rj_cli_flag rj_cli_json_flag;

enum rj_exit rj_cli_run(const struct rj_cli_command *root, int argc, char **argv);

/* NULL if the flag was not given; empty for a switch that was. */
const char *rj_cli_value(const struct rj_cli_call *call, const struct rj_cli_flag *flag);
/* Reads a number from 0 to `max`, and leaves `*out` alone if the flag was not given. */
rj_status rj_cli_number(const struct rj_cli_call *call, const struct rj_cli_flag *flag, int64_t max,
                        int64_t *out, rj_error *err);

/* Each prints one line on stderr and gives the exit status. */
enum rj_exit rj_cli_misuse(const struct rj_cli_call *call, const char *format, ...) RJ_PRINTF(2, 3);
enum rj_exit rj_cli_fail(const struct rj_cli_call *call, const rj_error *err);

#endif
