/* The tree of commands. A command declares its flags and its help here; parsing, --help, usage
 * errors, the man pages and bash's completion all read that declaration. */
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

struct rj_cli_flag {
    const char *name;
    char letter; /* Or 0. */
    /* What --help calls its value; NULL for a switch. Completion goes by this word, and offers
     * those in lower case of a list such as "first|last|TIME". */
    const char *value;
    const char *help;
};

struct rj_cli_call;
struct rj_admin;

/* Either a group, which has `children`, or a command that runs. Lists end with NULL. */
struct rj_cli_command {
    const char *name;
    const char *alias;
    const char *summary;
    const struct rj_cli_command *const *children;
    enum rj_exit (*run)(const struct rj_cli_call *call);
    /* In place of `run`, for a command that talks to servers. It has rj_cli_cluster_flags too. */
    rj_status (*ask)(struct rj_admin *admin);
    const struct rj_cli_flag *const *flags;
    const char *operands; /* As the usage line shows them. */
    int operands_min, operands_max;
    const char *description;
    const char *examples;
};

#define RJ_CLI_FLAGS(...) ((const struct rj_cli_flag *const[]){__VA_ARGS__, NULL})
#define RJ_CLI_COMMANDS(...) ((const struct rj_cli_command *const[]){__VA_ARGS__, NULL})
enum { RJ_CLI_MANY = INT32_MAX };

struct rj_cli_given {
    const struct rj_cli_flag *flag;
    const char *value;
};

/* A parsed command line. */
struct rj_cli_call {
    const struct rj_cli_command *command;
    char name[64]; /* "ramjet store check" */
    struct rj_cli_given *given;
    int given_count;
    char **operands;
    int operand_count;
};

extern const struct rj_cli_command rj_cli_root;

/* They mean the same in every command. */
extern const struct rj_cli_flag rj_cli_json_flag, rj_cli_help_flag;

enum rj_exit rj_cli_run(const struct rj_cli_command *root, int argc, char **argv);

/* The last value given, or NULL; empty for a switch. */
const char *rj_cli_value(const struct rj_cli_call *call, const struct rj_cli_flag *flag);
/* Each value of a flag that may be repeated, and then NULL. `*at` starts at 0. */
const char *rj_cli_next_value(const struct rj_cli_call *call, const struct rj_cli_flag *flag,
                              int *at);
/* Reads a number from `min` to `max`, and leaves `*out` alone if the flag was not given. */
rj_status rj_cli_number(const struct rj_cli_call *call, const struct rj_cli_flag *flag, int64_t min,
                        int64_t max, int64_t *out, rj_error *err);

/* Each prints one line on stderr and gives the exit status. */
enum rj_exit rj_cli_misuse(const struct rj_cli_call *call, const char *format, ...) RJ_PRINTF(2, 3);
enum rj_exit rj_cli_fail(const struct rj_cli_call *call, const rj_error *err);

#endif
