/* The engine benchmark's table of workloads, and its command line. */
#include "bench/engine.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/json.h"

/* Generous figures for what a message and a queue take on disk, besides bodies. */
enum { MESSAGE_OVERHEAD_BYTES = 256, QUEUE_OVERHEAD_BYTES = 16 << 10 };

static int64_t data_on_disk(const struct rj_bench *bench)
{
    int64_t body_bytes = RJ_MIN(bench->body_bytes, RJ_BENCH_SMALL_BODY_BYTES);
    return bench->data_mib * RJ_MIB / body_bytes * (body_bytes + MESSAGE_OVERHEAD_BYTES);
}

static int64_t messages_on_disk(const struct rj_bench *bench)
{
    return RJ_MAX(bench->messages, bench->max_queues) *
               (RJ_BENCH_SMALL_BODY_BYTES + MESSAGE_OVERHEAD_BYTES) +
           bench->max_queues * QUEUE_OVERHEAD_BYTES;
}

/* The log goes on growing between kills, and has queue and index entries beside it. */
static int64_t restart_on_disk(const struct rj_bench *bench)
{
    int64_t log_bytes = (RJ_BENCH_RESTART_FACTOR + 1) * bench->restart_mib * RJ_MIB;
    return log_bytes + log_bytes / (bench->body_bytes + 128) * 40;
}

static const struct rj_bench_workload workloads[] = {
    {"append-size", "Appends by size of body", rj_bench_append_size, data_on_disk},
    {"append-batch", "Appends by messages in a batch", rj_bench_append_batch, data_on_disk},
    {"append-flush", "Appends by flush mode and writers", rj_bench_append_flush, data_on_disk},
    {"append-keys", "Appends without and with a key to index", rj_bench_append_keys, data_on_disk},
    {"tail-read", "A reader that follows a writer", rj_bench_tail_read, data_on_disk},
    {"catch-up", "Reading a backlog from disk during writes", rj_bench_catch_up, data_on_disk},
    {"queues", "Ever more queues, under a limit of 1,024 files", rj_bench_queues, messages_on_disk},
    {"key-lookup", "Finding a message by its key", rj_bench_key_lookup, messages_on_disk},
    {"restart", "Restart after SIGKILL, by size of log", rj_bench_restart, restart_on_disk},
    {"compression", "Cold segments: ratio and speed", rj_bench_compression, data_on_disk},
};

struct number_flag {
    size_t offset;
    const char *name, *flag;
    int64_t in_short_set, in_full_set, min, max;
    const char *help;
};

#define AS_ROW(field, ...) {offsetof(struct rj_bench, field), #field, __VA_ARGS__},
static const struct number_flag numbers[] = {RJ_BENCH_NUMBERS(AS_ROW)};

struct arguments {
    struct rj_bench bench;
    size_t override_count;
    bool number_given[RJ_COUNT(numbers)];
    bool chosen[RJ_COUNT(workloads)];
    const char *json_path;
    bool full, help;
};

static int64_t *number_of(struct arguments *args, size_t index)
{
    return (int64_t *)(void *)((char *)&args->bench + numbers[index].offset);
}

static void print_usage(void)
{
    puts("Usage: engine [OPTION]... [WORKLOAD]...\n\n"
         "Measures the store with no broker, and prints Markdown. Runs the workloads named, or "
         "all.\n");
    for (size_t i = 0; i < RJ_COUNT(workloads); i++)
        printf("  %-18s%s\n", workloads[i].name, workloads[i].summary);
    puts("\n"
         "  --full            the sizes of the full set, not of the short one\n"
         "  --directory=DIR   where to make the scratch store (.)\n"
         "  --json=FILE       also write the results there, for bench/plot\n"
         "  --set=KEY=VALUE   a setting of the store, as in broker.conf\n\n"
         "Each of these takes a number. The defaults are those of the short and the full set.\n");
    for (size_t i = 0; i < RJ_COUNT(numbers); i++)
        printf("  --%-16s%s (%" PRId64 ", %" PRId64 ")\n", numbers[i].flag, numbers[i].help,
               numbers[i].in_short_set, numbers[i].in_full_set);
    puts("\nThe exit status is 1 if a workload failed, and 2 for a bad command line.");
}

static rj_status parse_number(struct arguments *args, size_t index, rj_error *err)
{
    const struct number_flag *number = &numbers[index];
    int64_t *value = number_of(args, index);
    args->number_given[index] = true;
    if (rj_str_to_int(rj_str_of(optarg), value) && *value >= number->min && *value <= number->max)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL,
                        "--%s takes a number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                        number->flag, number->min, number->max, optarg);
}

static rj_status parse_override(struct arguments *args, rj_error *err)
{
    char *equals = strchr(optarg, '=');
    if (!equals || args->override_count == RJ_BENCH_OVERRIDES_MAX)
        return rj_error_set(err, RJ_EINVAL, "--set takes KEY=VALUE, up to %d times",
                            RJ_BENCH_OVERRIDES_MAX);
    *equals = '\0';
    if (strcmp(optarg, "storePathCommitLog") == 0)
        return rj_error_set(err, RJ_EINVAL, "the log stays in the scratch store; use --directory");
    if (strstr(optarg, "FileSizeCommitLog"))
        return rj_error_set(err, RJ_EINVAL, "use --segment-mib for the size of a segment");
    const char **pair = &args->bench.overrides[2 * args->override_count++];
    pair[0] = optarg;
    pair[1] = equals + 1;

    rj_store_conf *trial;
    RJ_TRY(rj_store_conf_new(&trial, err));
    rj_status rc = rj_store_conf_set(trial, pair[0], pair[1], err);
    rj_store_conf_free(trial);
    return rc;
}

static rj_status choose_workload(struct arguments *args, const char *name, rj_error *err)
{
    for (size_t i = 0; i < RJ_COUNT(workloads); i++) {
        if (strcmp(name, workloads[i].name) == 0) {
            args->chosen[i] = true;
            return RJ_OK;
        }
    }
    return rj_error_set(err, RJ_EINVAL, "there is no workload \"%s\"", name);
}

static rj_status parse_arguments(int argc, char **argv, struct arguments *args, rj_error *err)
{
#define AS_OPTION(field, flag, ...) {flag, required_argument, NULL, 'n'},
    static const struct option options[] = {
        RJ_BENCH_NUMBERS(AS_OPTION) /* First, so that they have the same positions. */
        {"directory", required_argument, NULL, 'd'},
        {"json", required_argument, NULL, 'j'},
        {"set", required_argument, NULL, 's'},
        {"full", no_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int found, which; (found = getopt_long(argc, argv, "", options, &which)) != -1;) {
        if (found == 'n')
            RJ_TRY(parse_number(args, (size_t)which, err));
        else if (found == 's')
            RJ_TRY(parse_override(args, err));
        else if (found == 'd')
            args->bench.directory = optarg;
        else if (found == 'j')
            args->json_path = optarg;
        else if (found == 'f')
            args->full = true;
        else if (found == 'h')
            args->help = true;
        else
            return rj_error_set(err, RJ_EINVAL, "bad option");
    }
    for (size_t i = 0; i < RJ_COUNT(numbers); i++) {
        if (!args->number_given[i])
            *number_of(args, i) = args->full ? numbers[i].in_full_set : numbers[i].in_short_set;
    }
    for (size_t i = 0; i < RJ_COUNT(workloads); i++)
        args->chosen[i] = optind == argc;
    for (int i = optind; i < argc; i++)
        RJ_TRY(choose_workload(args, argv[i], err));
    return RJ_OK;
}

static void describe_run(struct arguments *args, rj_buf *markdown, rj_buf *json)
{
    struct rj_row run = {0};
    struct utsname system;
    rj_row_text(&run, "ramjet", PACKAGE_VERSION);
    rj_row_text(&run, "kernel", uname(&system) == 0 ? system.release : "unknown");
    rj_row_int(&run, "cores", sysconf(_SC_NPROCESSORS_ONLN));
    rj_row_int(&run, "memory_mib", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / RJ_MIB);
    for (size_t i = 0; i < RJ_COUNT(numbers); i++)
        rj_row_int(&run, numbers[i].name, *number_of(args, i));
    rj_row_to_markdown(&run, markdown);
    rj_json_open_object(json, "run");
    rj_row_to_json(&run, json);
    rj_json_close_object(json);

    rj_json_open_object(json, "store_settings");
    for (const char **pair = args->bench.overrides; *pair; pair += 2) {
        rj_buf_printf(markdown, "`%s=%s`\n", pair[0], pair[1]);
        rj_json_key(json, rj_str_of(pair[0]));
        rj_json_put_str(json, NULL, rj_str_of(pair[1]));
    }
    rj_json_close_object(json);
}

static rj_status write_out(rj_buf *text, FILE *file, rj_error *err)
{
    if (text->failed)
        return rj_error_nomem(err);
    if (fwrite(text->data, 1, text->size, file) != text->size || fflush(file) != 0)
        return rj_error_errno(err, errno, "write the results");
    rj_buf_clear(text);
    return RJ_OK;
}

/* One workload's failure does not keep the others from running. */
static rj_status run_chosen(struct arguments *args, rj_buf *markdown, rj_buf *json, rj_error *err)
{
    int failures = 0;
    for (size_t i = 0; i < RJ_COUNT(workloads); i++) {
        if (!args->chosen[i])
            continue;
        const struct rj_bench_workload *workload = &workloads[i];
        rj_buf_printf(markdown, "\n### %s\n\n%s. ", workload->name, workload->summary);
        struct rj_results results;
        rj_status rc = rj_bench_run(workload, &args->bench, &results, err);
        if (rc == RJ_EAGAIN)
            return rc;
        rj_json_open_object(json, workload->name);
        if (rc == RJ_OK) {
            rj_results_to_markdown(&results, markdown);
            rj_results_to_json(&results, json);
        } else {
            failures++;
            rj_buf_printf(markdown, "Failed: %s.\n", err->text);
            rj_json_put_str(json, "error", rj_str_of(err->text));
        }
        rj_json_close_object(json);
        RJ_TRY(write_out(markdown, stdout, err));
    }
    return failures ? rj_error_set(err, RJ_EIO, "%d of the workloads failed", failures) : RJ_OK;
}

static rj_status run(struct arguments *args, rj_error *err)
{
    for (size_t i = 0; i < RJ_COUNT(workloads); i++) {
        if (args->chosen[i])
            RJ_TRY(rj_bench_check_space(&workloads[i], &args->bench, err));
    }
    FILE *json_file = args->json_path ? fopen(args->json_path, "w") : NULL;
    if (args->json_path && !json_file)
        return rj_error_errno(err, errno, "create %s", args->json_path);

    rj_buf markdown = {0}, json = {0};
    rj_json_begin(&json);
    describe_run(args, &markdown, &json);
    rj_json_open_object(&json, "workloads");
    rj_status rc = write_out(&markdown, stdout, err);
    if (rc == RJ_OK)
        rc = run_chosen(args, &markdown, &json, err);
    rj_buf_add_text(&json, "}}\n");
    if (json_file) {
        rj_status written = write_out(&json, json_file, rc == RJ_OK ? err : NULL);
        rc = rc == RJ_OK ? written : rc;
        fclose(json_file);
    }
    rj_buf_free(&markdown);
    rj_buf_free(&json);
    return rc;
}

int main(int argc, char **argv)
{
    struct arguments args = {.bench.directory = "."};
    rj_error err;
    if (parse_arguments(argc, argv, &args, &err) != RJ_OK) {
        fprintf(stderr, "engine: %s; see --help\n", err.text);
        return 2;
    }
    if (args.help) {
        print_usage();
    } else if (run(&args, &err) != RJ_OK) {
        fprintf(stderr, "engine: %s\n", err.text);
        return 1;
    }
    return 0;
}
