/* `ramjet store check` and `ramjet store repair`. */
#include "cli/report.h"
#include "cli/store.h"
#include "storage/check.h"

static const struct rj_cli_flag yes_flag = {"yes", 'y', NULL, "Make the changes"};

/* Prints it at once, unless there is an array to gather it in. */
static void take_finding(void *findings, enum rj_finding kind, const char *text)
{
    static const char *const labels[] = {[RJ_FAULT] = "fault",
                                         [RJ_LASTING_FAULT] = "fault beyond repair",
                                         [RJ_LOSS] = "lost",
                                         [RJ_NOTICE] = "note"};
    if (findings)
        json_array_append_new(findings, rj_must(json_pack("{ss,so}", "kind", labels[kind], "text",
                                                          rj_json_text(text))));
    else
        rj_print_line(stdout, labels[kind], text);
}

static struct rj_check begin_check(const struct rj_cli_call *call)
{
    bool as_json = rj_cli_value(call, &rj_cli_json_flag);
    return (struct rj_check){.found = take_finding,
                             .context = as_json ? rj_must(json_array()) : NULL};
}

static enum rj_exit give_up(const struct rj_cli_call *call, const struct rj_check *check,
                            const rj_error *err)
{
    json_decref(check->context);
    return rj_cli_fail(call, err);
}

/* Takes the findings, and `repair`, which may be NULL. */
static void print_json(const struct rj_check *check, json_t *repair)
{
    json_t *result = rj_must(json_object());
    rj_json_set_int(result, "logStart", check->checked.from);
    rj_json_set_int(result, "logEnd", check->checked.to);
    rj_json_set_int(result, "records", check->record_count);
    rj_json_set_int(result, "voidRecords", check->void_count);
    rj_json_set_int(result, "queueEntries", check->entry_count);
    rj_json_set_int(result, "keys", check->key_count);
    rj_json_set_int(result, "faults", check->fault_count);
    rj_json_set_int(result, "faultsBeyondRepair", check->lasting_count);
    json_object_set_new(result, "findings", check->context);
    if (repair)
        json_object_set_new(result, "repair", repair);
    rj_progress_clear();
    rj_print_json(result);
    json_decref(result);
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
    struct rj_check check = begin_check(call);
    if (rj_store_check(tool, &check, &err) != RJ_OK)
        return give_up(call, &check, &err);
    if (check.context) {
        print_json(&check, NULL);
    } else {
        print_summary(&check);
        if (is_repairable(&check))
            puts("\"ramjet store repair\" says what a repair would do.");
    }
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

static json_t *plan_json(const struct rj_check *check, bool done)
{
    json_t *plan =
        rj_must(json_pack("{sb,sb}", "dryRun", !done, "rebuildsIndex", check->rebuilds_index));
    rj_json_set_int(plan, "damagedBytes", check->damaged_bytes);
    rj_json_set_int(plan, "lostMessages", check->lost_count);
    rj_json_set_int(plan, "rewrittenSegments", check->rewritten_segment_count);
    rj_json_set_int(plan, "rebuiltQueues", check->rebuilt_queue_count);
    if (*check->saved_in.text)
        json_object_set_new(plan, "savedIn", rj_json_text(check->saved_in.text));
    return plan;
}

static enum rj_exit repair_store(const struct rj_cli_call *call, const struct rj_tool *tool)
{
    rj_error err;
    bool act = rj_cli_value(call, &yes_flag);
    struct rj_check check = begin_check(call);
    if (rj_store_repair(tool, act, &check, &err) != RJ_OK)
        return give_up(call, &check, &err);
    if (check.context) {
        print_json(&check, plan_json(&check, act));
    } else {
        print_summary(&check);
        if (is_repairable(&check))
            print_plan(&check, act);
        if (check.lasting_count > 0)
            puts("For the faults beyond repair, restore a backup.");
    }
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
    .flags = RJ_CLI_FLAGS(&rj_cli_config_flag, &rj_cli_json_flag),
    .operands = "STORE",
    .operands_max = 1,
    .description = "Reads the whole store and changes nothing; its broker may be running. Each\n"
                   "fault is a line with its file and place. Exits with 1 if there is one.\n",
};

const struct rj_cli_command rj_cli_store_repair = {
    .name = "repair",
    .summary = "Drop what is damaged, and keep all else at its offsets",
    .run = run_repair,
    .flags = RJ_CLI_FLAGS(&rj_cli_config_flag, &yes_flag, &rj_cli_json_flag),
    .operands = "STORE",
    .operands_max = 1,
    .description = "Without --yes it only says what it would drop. With it, the damaged bytes are\n"
                   "first saved in STORE/ramjet/damaged. Consumers skip the lost messages. The\n"
                   "broker must be stopped. Exits with 1 if a fault remains.\n",
    .examples = "  ramjet store repair ~/store\n"
                "  ramjet store repair --yes ~/store\n",
};
