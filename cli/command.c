#include "cli/command.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "cli/admin.h"
#include "cli/help.h"
#include "cli/output.h"
#include "cli/spelling.h"

enum { FIRST_FLAG_CODE = 256, FLAGS_MAX = 32 };

const struct rj_cli_flag rj_cli_json_flag = {"json", 0, NULL, "Print JSON"};
const struct rj_cli_flag rj_cli_help_flag = {"help", 'h', NULL, "Show this help"};

enum rj_exit rj_cli_misuse(const struct rj_cli_call *call, const char *format, ...)
{
    char cause[400];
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

const char *rj_cli_next_value(const struct rj_cli_call *call, const struct rj_cli_flag *flag,
                              int *at)
{
    while (*at < call->given_count) {
        const struct rj_cli_given *given = &call->given[(*at)++];
        if (given->flag == flag)
            return given->value;
    }
    return NULL;
}

const char *rj_cli_value(const struct rj_cli_call *call, const struct rj_cli_flag *flag)
{
    for (int i = call->given_count; i-- > 0;) {
        if (call->given[i].flag == flag)
            return call->given[i].value;
    }
    return NULL;
}

rj_status rj_cli_number(const struct rj_cli_call *call, const struct rj_cli_flag *flag, int64_t min,
                        int64_t max, int64_t *out, rj_error *err)
{
    const char *text = rj_cli_value(call, flag);
    if (!text || (rj_str_to_int(rj_str_of(text), out) && *out >= min && *out <= max))
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL,
                        "--%s is \"%.80s\", but must be a whole number from %" PRId64
                        " to %" PRId64,
                        flag->name, text, min, max);
}

/* A command's flags, as getopt_long wants them. */
struct grammar {
    const struct rj_cli_flag *flags[FLAGS_MAX];
    struct option options[FLAGS_MAX + 1];
    char letters[2 * FLAGS_MAX + 2];
    int count;
};

static void add_flags(struct grammar *grammar, const struct rj_cli_flag *const *flags)
{
    for (; flags && *flags; flags++) {
        const struct rj_cli_flag *flag = *flags;
        int i = grammar->count++;
        RJ_ASSERT(i < FLAGS_MAX);
        grammar->flags[i] = flag;
        grammar->options[i] =
            (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                            flag->letter ? flag->letter : FIRST_FLAG_CODE + i};
        if (!flag->letter)
            continue;
        char *next = strchr(grammar->letters, '\0');
        next[0] = flag->letter;
        next[1] = flag->value ? ':' : '\0';
    }
}

static enum rj_exit refuse_flag(const struct rj_cli_call *call, const struct grammar *grammar,
                                const char *word)
{
    if (optopt > 0 && optopt < FIRST_FLAG_CODE && !strchr(grammar->letters, optopt))
        return rj_cli_misuse(call, "there is no flag -%c", optopt);
    struct rj_guess guess = {.typed = word + strspn(word, "-")};
    for (int i = 0; i < grammar->count; i++)
        rj_guess_consider(&guess, grammar->flags[i]->name);
    if (guess.best)
        return rj_cli_misuse(call, "there is no flag %.80s, but there is --%s", word, guess.best);
    return rj_cli_misuse(call, "there is no flag %.80s", word);
}

static enum rj_exit run_command(struct rj_cli_call *call, int argc, char **argv)
{
    const struct rj_cli_command *command = call->command;
    struct grammar grammar = {.letters = ":"};
    add_flags(&grammar, RJ_CLI_FLAGS(&rj_cli_help_flag));
    add_flags(&grammar, command->flags);
    add_flags(&grammar, command->ask ? rj_cli_cluster_flags : NULL);
    for (int code;
         (code = getopt_long(argc, argv, grammar.letters, grammar.options, NULL)) != -1;) {
        if (code == 'h')
            return rj_cli_print_help(call);
        if (code == ':')
            return rj_cli_misuse(call, "%s needs a value", argv[optind - 1]);
        if (code == '?')
            return refuse_flag(call, &grammar, argv[optind - 1]);
        const struct rj_cli_flag *flag = NULL;
        for (int i = 0; i < grammar.count; i++)
            flag = grammar.options[i].val == code ? grammar.flags[i] : flag;
        RJ_ASSERT(flag);
        call->given =
            rj_must(reallocarray(call->given, (size_t)call->given_count + 1, sizeof *call->given));
        call->given[call->given_count++] = (struct rj_cli_given){flag, flag->value ? optarg : ""};
    }
    call->operands = argv + optind;
    call->operand_count = argc - optind;
    if (call->operand_count < command->operands_min)
        return rj_cli_misuse(call, "it takes %s", command->operands);
    if (call->operand_count > command->operands_max)
        return rj_cli_misuse(call, "\"%.80s\" is one argument too many",
                             call->operands[command->operands_max]);
    return command->ask ? rj_admin_run(call) : command->run(call);
}

/* How many words a flag of rj_cli_cluster_flags takes up, or 0 if `word` is none. */
static int cluster_flag_words(const char *word)
{
    for (const struct rj_cli_flag *const *each = rj_cli_cluster_flags; *each; each++) {
        const struct rj_cli_flag *flag = *each;
        size_t size = strlen(flag->name);
        if (flag->letter && word[0] == '-' && word[1] == flag->letter)
            return flag->value && !word[2] ? 2 : 1;
        if (strncmp(word, "--", 2) == 0 && strncmp(word + 2, flag->name, size) == 0 &&
            (word[2 + size] == '=' || !word[2 + size]))
            return flag->value && !word[2 + size] ? 2 : 1;
    }
    return 0;
}

static enum rj_exit refuse_command(const struct rj_cli_call *call, const char *word)
{
    struct rj_guess guess = {.typed = word};
    for (const struct rj_cli_command *const *child = call->command->children; *child; child++)
        rj_guess_consider(&guess, (*child)->name);
    if (guess.best)
        return rj_cli_misuse(call, "there is no command \"%.80s\", but there is \"%s\"", word,
                             guess.best);
    return rj_cli_misuse(call, "there is no command \"%.80s\"", word);
}

static bool is_called(const struct rj_cli_command *command, const char *word)
{
    return strcmp(command->name, word) == 0 ||
           (command->alias && strcmp(command->alias, word) == 0);
}

/* Takes the commands' names out of `argv`. Flags for the cluster may stand before any of them. */
static enum rj_exit descend(struct rj_cli_call *call, int argc, char **argv, bool wants_help)
{
    const struct rj_cli_command *const *child = call->command->children;
    if (!child)
        return wants_help ? rj_cli_print_help(call) : run_command(call, argc, argv);
    int at = 1;
    for (int words; at < argc && (words = cluster_flag_words(argv[at])) > 0;)
        at += words;
    if (at >= argc) {
        rj_cli_print_help(call);
        return wants_help ? RJ_EXIT_OK : RJ_EXIT_USAGE;
    }
    const char *word = argv[at];
    memmove(argv + 2, argv + 1, (size_t)(at - 1) * sizeof *argv);
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        return descend(call, argc - 1, argv + 1, true);
    if (strcmp(word, "--version") == 0) {
        puts("ramjet " PACKAGE_VERSION);
        return RJ_EXIT_OK;
    }
    while (*child && !is_called(*child, word))
        child++;
    if (!*child)
        return refuse_command(call, word);
    size_t used = strlen(call->name);
    snprintf(call->name + used, sizeof call->name - used, " %s", (*child)->name);
    call->command = *child;
    return descend(call, argc - 1, argv + 1, wants_help);
}

enum rj_exit rj_cli_run(const struct rj_cli_command *root, int argc, char **argv)
{
    struct rj_cli_call call = {.command = root};
    snprintf(call.name, sizeof call.name, "%s", root->name);
    enum rj_exit status = descend(&call, argc, argv, false);
    free(call.given);
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status == RJ_EXIT_FAILED)
        return status;
    rj_error err;
    rj_error_format(&err, "the output could not be written");
    return rj_cli_fail(&call, &err);
}
