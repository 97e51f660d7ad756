/* `ramjet store expand` and `ramjet store backup`. */
#include <sys/resource.h>

#include "cli/output.h"
#include "cli/store.h"
#include "storage/backup.h"
#include "storage/expand.h"

static enum rj_exit expand_store(const struct rj_cli_call *call, const struct rj_tool *tool)
{
    rj_error err;
    int64_t count;
    if (rj_store_expand(tool, &count, &err) != RJ_OK)
        return rj_cli_fail(call, &err);
    rj_progress_clear();
    if (rj_cli_value(call, &rj_cli_json_flag))
        printf("{\"expandedSegments\":%" PRId64 "}\n", count);
    else
        printf("Expanded %" PRId64 " segment%s; none is compressed now.\n", count,
               rj_plural(count));
    return RJ_EXIT_OK;
}

static enum rj_exit back_up_store(const struct rj_cli_call *call, const struct rj_tool *tool)
{
    struct rlimit descriptors; /* A backup takes one for each segment. */
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
    rj_error err;
    struct rj_log_range copied;
    const char *target = call->operands[call->operand_count - 1];
    rj_store_conf *defaults; /* The copy has its log inside, wherever the store's is. */
    if (rj_store_backup(tool, target, &copied, &err) != RJ_OK ||
        rj_store_conf_new(&defaults, &err) != RJ_OK)
        return rj_cli_fail(call, &err);
    rj_progress_clear();
    if (!rj_cli_value(call, &rj_cli_json_flag))
        printf("Copied the log from offset %" PRId64 " to %" PRId64 ". Checking the copy.\n",
               copied.from, copied.to);
    struct rj_tool copy = {.directory = target, .conf = defaults, .progress = tool->progress};
    enum rj_exit status = rj_cli_check_store(call, &copy);
    rj_store_conf_free(defaults);
    return status;
}

static enum rj_exit run_expand(const struct rj_cli_call *call)
{
    return rj_cli_with_store(call, 0, expand_store);
}

static enum rj_exit run_backup(const struct rj_cli_call *call)
{
    return rj_cli_with_store(call, 1, back_up_store);
}

const struct rj_cli_command rj_cli_store_expand = {
    .name = "expand",
    .summary = "Undo the compression of cold segments",
    .run = run_expand,
    .flags = RJ_CLI_FLAGS(&rj_cli_config_flag, &rj_cli_json_flag),
    .operands = "STORE",
    .operands_max = 1,
    .description = "Apache's broker reads only plain segments. The broker must be stopped, and\n"
                   "compresses them again unless coldSegmentAgeSeconds is -1.\n",
};

const struct rj_cli_command rj_cli_store_backup = {
    .name = "backup",
    .summary = "Make a consistent copy, even of a running store",
    .run = run_backup,
    .flags = RJ_CLI_FLAGS(&rj_cli_config_flag, &rj_cli_json_flag),
    .operands = "STORE TARGET",
    .operands_max = 2,
    .description =
        "TARGET is a new directory. It gets every message acknowledged so far, with the\n"
        "topics, groups and consumer offsets, and is then checked. To restore, start\n"
        "a broker on it, or on a copy of it; that start rebuilds queues and key index.\n",
    .examples = "  ramjet store backup ~/store /backups/monday\n"
                "  ramjet store backup -c broker.conf /backups/monday\n",
};
