/* `ramjet store check` and `ramjet store repair`. */
#include "cli/output.h"
#include "cli/store.h"
#include "storage/check.h"

static const struct rj_cli_flag yes_flag = {"yes", 'y', NULL, "Make the changes"};

static void print_finding(void *unused, enum rj_finding kind, const char *text)
{
    static const char *const labels[] = {[RJ_FAULT] = "fault",
                                         [RJ_LASTING_FAULT] = "fault beyond repair",
                                         [RJ_LOSS] = "lost",
                                         [RJ_NOTICE] = "note"};
    (void)unused;
    rj_print_line(stdout, labels[kind], text);
}

static void print_summary(const struct rj_check *check)
{
    rj_progress_clear();
    printf("Checked %s of log; records: %" PRId64 ", queue entries: %" PRId64 ", keys: %" PRId64
           ".\n",
           rj_size_text(check->checked.to - check->checked.from).text, check->record_count,
           check->entry_count, check->key_count);
    if (check->void_count > 0)
        printf("Earlier repairs have dropped %" PRId64 " message%s.\n", check->void_count,
               rj_plural(check->void_count));
    if (check->fault_count == 0)
        puts("No faults.");
    else
        printf("Found %" PRId64 " fault%s.\n", check->fault_count, rj_plural(check->fault_count));
}

static bool is_repairable(const struct rj_check *check)
{
    return check->fault_count > check->lasting_count;
}

enum rj_exit rj_cli_check_store(const struct rj_cli_call *call, const struct rj_tool *tool)
{
    rj_error err;
    struct rj_check check = {.found = print_finding};
    if (rj_store_check(tool, &check, &err) != RJ_OK)
        return rj_cli_fail(call, &err);
    print_summary(&check);
    if (is_repairable(&check))
        puts("\"ramjet store repair\" says what a repair would do.");
    return check.fault_count > 0 ? RJ_EXIT_TROUBLE : RJ_EXIT_OK;
}

static void print_plan(const struct rj_check *check, bool done)
{
    puts(done ? "The repair:" : "A repair would:");
    if (check->damaged_bytes > 0)
        printf("  %s %" PRId64 " damaged bytes, known to hold %" PRId64 " message%s\n",
               done ? "dropped" : "drop", check->damaged_bytes, check->lost_count,
               rj_plural(check->lost_count));
    if (check->rewritten_segment_count > 0)
        printf("  %s %" PRId64 " segment%s\n", done ? "rewrote" : "rewrite",
               check->rewritten_segment_count, rj_plural(check->rewritten_segment_count));
    if (check->rebuilt_queue_count > 0)
        printf("  %s the files of %" PRId64 " queue%s, for the next start to rebuild\n",
               done ? "removed" : "remove", check->rebuilt_queue_count,
               rj_plural(check->rebuilt_queue_count));
    if (check->rebuilds_index)
        printf("  %s the key index, for the next start to rebuild\n", done ? "removed" : "remove");
    if (!done)
        puts("Nothing was changed. Add --yes to repair.");
    else if (*check->saved_in.text)
        rj_print_line(stdout, "The damaged bytes are kept in", check->saved_in.text);
}

static enum rj_exit repair_store(const struct rj_cli_call *call, const struct rj_tool *tool)
{
    rj_error err;
    bool act = rj_cli_value(call, &yes_flag);
    struct rj_check check = {.found = print_finding};
    if (rj_store_repair(tool, act, &check, &err) != RJ_OK)
        return rj_cli_fail(call, &err);
    print_summary(&check);
    if (is_repairable(&check))
        print_plan(&check, act);
    if (check.lasting_count > 0)
        puts("For the faults beyond repair, restore a backup.");
    return (act ? check.lasting_count : check.fault_count) > 0 ? RJ_EXIT_TROUBLE : RJ_EXIT_OK;
}

static enum rj_exit run_check(const struct rj_cli_call *call)
{
    return rj_cli_with_store(call, 0, rj_cli_check_store);
}

static enum rj_exit run_repair(const struct rj_cli_call *call)
{
    return rj_cli_with_store(call, 0, repair_store);
}

const struct rj_cli_command rj_cli_store_check = {
    .name = "check",
    .summary = "Verify every checksum, queue entry and key",
    .run = run_check,
    .flags = (const struct rj_cli_flag *const[]){&rj_cli_config_flag, NULL},
    .operands = "STORE",
    .operands_max = 1,
    .description = "Reads the whole store and changes nothing; its broker may be running. Each\n"
                   "fault is a line with its file and place. Exits with 1 if there is one.\n",
};

const struct rj_cli_command rj_cli_store_repair = {
    .name = "repair",
    .summary = "Drop what is damaged, and keep all else at its offsets",
    .run = run_repair,
    .flags = (const struct rj_cli_flag *const[]){&rj_cli_config_flag, &yes_flag, NULL},
    .operands = "STORE",
    .operands_max = 1,
    .description = "Without --yes it only says what it would drop. With it, the damaged bytes are\n"
                   "first saved in STORE/ramjet/damaged. Consumers skip the lost messages. The\n"
                   "broker must be stopped. Exits with 1 if a fault remains.\n",
    .examples = "  ramjet store repair ~/store\n"
                "  ramjet store repair --yes ~/store\n",
};
