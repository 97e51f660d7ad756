#include "cli/command.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>

#include "cli/output.h"

enum { FIRST_FLAG_CODE = 256, HELP_COLUMN = 26 };

const struct rj_cli_flag rj_cli_json_flag = {"json", 0, NULL, "Print JSON"};
static const struct rj_cli_flag help_flag = {"help", 'h', NULL, "Show this help"};

enum rj_exit rj_cli_misuse(const struct rj_cli_call *call, const char *format, ...)
{
    char cause[256];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    rj_error why;
    rj_error_format(&why, "%s; see \"%s --help\"", cause, call->name);
    rj_print_line(stderr, call->name, why.text);
    return RJ_EXIT_USAGE;
}

enum rj_exit rj_cli_fail(const struct rj_cli_call *call, const rj_error *err)
{
    rj_print_line(stderr, call->name, err->text);
    return RJ_EXIT_FAILED;
}

const char *rj_cli_value(const struct rj_cli_call *call, const struct rj_cli_flag *flag)
{
    size_t i = 0;
    for (; call->command->flags[i] != flag; i++)
        RJ_ASSERT(call->command->flags[i]);
    return call->values[i];
}

rj_status rj_cli_number(const struct rj_cli_call *call, const struct rj_cli_flag *flag, int64_t max,
                        int64_t *out, rj_error *err)
{
    const char *text = rj_cli_value(call, flag);
    if (!text || (rj_str_to_int(rj_str_of(text), out) && *out >= 0 && *out <= max))
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL,
                        "--%s is \"%.80s\", but must be a whole number from 0 to %" PRId64,
                        flag->name, text, max);
}

static void print_flag(const struct rj_cli_flag *flag)
{
    int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
    printf("%*s%s\n", RJ_MAX(HELP_COLUMN - width, 1), "", flag->help);
}

static enum rj_exit print_help(const struct rj_cli_call *call)
{
    const struct rj_cli_command *command = call->command;
    printf("%s.\n\n", command->summary);
    if (command->children)
        printf("Usage: %s COMMAND\n", call->name);
    else
        printf("Usage: %s [FLAGS] %s\n", call->name, command->operands);
    if (command->description)
        printf("\n%s", command->description);
    if (command->children) {
        printf("\nCommands:\n");
        for (const struct rj_cli_command *const *child = command->children; *child; child++)
            printf("  %-10s%s\n", (*child)->name, (*child)->summary);
    } else {
        printf("\nFlags:\n");
        for (const struct rj_cli_flag *const *flag = command->flags; *flag; flag++)
            print_flag(*flag);
        print_flag(&help_flag);
    }
    if (command->examples)
        printf("\nExamples:\n%s", command->examples);
    if (command->children)
        printf("\n\"%s COMMAND --help\" tells more.\n", call->name);
    return RJ_EXIT_OK;
}

static enum rj_exit run_command(struct rj_cli_call *call, int argc, char **argv)
{
    const struct rj_cli_flag *const *flags = call->command->flags;
    struct option options[RJ_CLI_FLAGS_MAX + 2] = {{help_flag.name, no_argument, NULL, 'h'}};
    char letters[2 * RJ_CLI_FLAGS_MAX + 3] = ":h", *next_letter = letters + 2;
    for (int i = 0; flags[i]; i++) {
        RJ_ASSERT(i < RJ_CLI_FLAGS_MAX);
        options[i + 1] =
            (struct option){flags[i]->name, flags[i]->value ? required_argument : no_argument, NULL,
                            flags[i]->letter ? flags[i]->letter : FIRST_FLAG_CODE + i};
        if (flags[i]->letter)
            *next_letter++ = flags[i]->letter;
        if (flags[i]->letter && flags[i]->value)
            *next_letter++ = ':';
    }
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        if (code == 'h')
            return print_help(call);
        if (code == ':')
            return rj_cli_misuse(call, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_FLAG_CODE && !strchr(letters, optopt))
            return rj_cli_misuse(call, "there is no flag -%c", optopt);
        if (code == '?')
            return rj_cli_misuse(call, "there is no flag %s", argv[optind - 1]);
        for (int i = 0; flags[i]; i++) {
            if (options[i + 1].val == code)
                call->values[i] = flags[i]->value ? optarg : "";
        }
    }
    call->operands = argv + optind;
    call->operand_count = argc - optind;
    if (call->operand_count > call->command->operands_max)
        return rj_cli_misuse(call, "\"%s\" is one argument too many",
                             call->operands[call->command->operands_max]);
    return call->command->run(call);
}

static enum rj_exit descend(struct rj_cli_call *call, int argc, char **argv)
{
    const struct rj_cli_command *const *child = call->command->children;
    if (!child)
        return run_command(call, argc, argv);
    if (argc < 2) {
        print_help(call);
        return RJ_EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return print_help(call);
    if (strcmp(argv[1], "--version") == 0) {
        puts("ramjet " PACKAGE_VERSION);
        return RJ_EXIT_OK;
    }
    while (*child && strcmp((*child)->name, argv[1]) != 0)
        child++;
    if (!*child)
        return rj_cli_misuse(call, "there is no command \"%s\"", argv[1]);
    size_t used = strlen(call->name);
    snprintf(call->name + used, sizeof call->name - used, " %s", (*child)->name);
    call->command = *child;
    return descend(call, argc - 1, argv + 1);
}

enum rj_exit rj_cli_run(const struct rj_cli_command *root, int argc, char **argv)
{
    struct rj_cli_call call = {.command = root};
    snprintf(call.name, sizeof call.name, "%s", root->name);
    enum rj_exit status = descend(&call, argc, argv);
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status == RJ_EXIT_FAILED)
        return status;
    rj_error err;
    rj_error_format(&err, "the output could not be written");
    return rj_cli_fail(&call, &err);
}
