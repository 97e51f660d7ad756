/* The same messages over ever more queues, within the limits that a stock system sets. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bench/engine_stream.h"
#include "common/worker.h"

enum {
    OPEN_FILES_LIMIT = 1024,
    DEFAULT_MAX_MAP_COUNT = 65530,
    SAMPLE_INTERVAL_MS = 100,
};

struct peaks {
    int64_t files, mappings, memory_kib;
};

static FILE *open_proc(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        rj_bench_fail("open %s: %s", path, strerror(errno));
    return file;
}

static int64_t count_mappings(void)
{
    FILE *maps = open_proc("/proc/self/maps");
    int64_t count = 0;
    for (int byte; (byte = getc_unlocked(maps)) != EOF;)
        count += byte == '\n';
    fclose(maps);
    return count;
}

static int64_t count_files(void)
{
    rj_fs fs = {&rj_posix_fs_ops};
    rj_buf names = {0};
    RJ_MUST(rj_fs_list, &fs, "/proc/self/fd", &names);
    int64_t count = 0;
    RJ_NAMES_EACH (name, &names)
        count++;
    rj_buf_free(&names);
    return count;
}

/* Resident memory that no file backs. */
static int64_t anonymous_kib(void)
{
    static const char label[] = "RssAnon:";
    FILE *status = open_proc("/proc/self/status");
    int64_t kib = 0;
    for (char line[256]; fgets(line, sizeof line, status);) {
        if (strncmp(line, label, strlen(label)) == 0)
            kib = strtoll(line + strlen(label), NULL, 10);
    }
    fclose(status);
    return kib;
}

static void sample(void *context)
{
    struct peaks *peaks = context;
    struct peaks now = {count_files(), count_mappings(), anonymous_kib()};
    peaks->files = RJ_MAX(peaks->files, now.files);
    peaks->mappings = RJ_MAX(peaks->mappings, now.mappings);
    peaks->memory_kib = RJ_MAX(peaks->memory_kib, now.memory_kib);
}

/* The time since the last call. */
static int64_t lap_ns(int64_t *last_ns)
{
    int64_t before_ns = *last_ns;
    *last_ns = rj_monotonic_ns();
    return *last_ns - before_ns;
}

static void run_case(const struct rj_bench *bench, int64_t queues, struct rj_row *row)
{
    struct rj_stream stream = {.queues = queues, .body_bytes = RJ_BENCH_SMALL_BODY_BYTES};
    rj_stream_init(&stream, bench->seed);
    int64_t count = RJ_MAX(bench->messages, queues);
    struct peaks peaks = {0};
    rj_worker sampler = {0};
    RJ_MUST(rj_worker_start, &sampler, "sampler", SAMPLE_INTERVAL_MS, sample, &peaks);

    rj_store *store = rj_bench_open(bench, NULL);
    rj_stream_create_topics(&stream, store);
    struct rj_writer writer = {
        .stream = &stream, .store = store, .batch_size = RJ_STREAM_BATCH, .end = count};
    rj_writer_run(&writer);
    rj_row_int(row, "queues", queues);
    rj_row_int(row, "messages", count);
    rj_row_rate(row, "written_per_s", (double)count, writer.elapsed_ns);
    rj_row_percentile_us(row, "batch_p99_us", &writer.latency_ns, 99);
    rj_row_percentile_us(row, "batch_max_us", &writer.latency_ns, 100);

    /* Each queue's newest entry, while it may be only in memory. Closing files them all. */
    rj_stream_read(&stream, store, count - queues, count);
    int64_t last_ns = rj_monotonic_ns();
    RJ_MUST(rj_store_close, store);
    rj_row_real(row, "close_ms", (double)lap_ns(&last_ns) / RJ_NS_PER_MS);
    store = rj_bench_open(bench, NULL);
    rj_row_real(row, "reopen_ms", (double)lap_ns(&last_ns) / RJ_NS_PER_MS);
    rj_stream_read(&stream, store, 0, count);
    rj_row_rate(row, "read_per_s", (double)count, lap_ns(&last_ns));

    rj_worker_stop(&sampler);
    sample(&peaks);
    /* That limit belongs to the whole system, which may have raised it. */
    if (peaks.mappings > DEFAULT_MAX_MAP_COUNT)
        rj_bench_fail("%" PRId64 " mappings exceed the default vm.max_map_count", peaks.mappings);
    rj_row_int(row, "files", peaks.files);
    rj_row_int(row, "mappings", peaks.mappings);
    rj_row_real(row, "memory_mib", (double)peaks.memory_kib / 1024);
    rj_bench_discard(bench, store);
    rj_stream_free(&stream);
    malloc_trim(0); /* Or the next case would be charged for this one's memory. */
}

void rj_bench_queues(const struct rj_bench *bench, struct rj_results *results)
{
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES_LIMIT, OPEN_FILES_LIMIT}) != 0)
        rj_bench_fail("limit open files to %d: %s", OPEN_FILES_LIMIT, strerror(errno));
    rj_row_int(&results->settings, "body_bytes", RJ_BENCH_SMALL_BODY_BYTES);
    rj_row_int(&results->settings, "batch", RJ_STREAM_BATCH);
    rj_row_int(&results->settings, "queues_per_topic", RJ_STREAM_TOPIC_QUEUES);
    rj_row_int(&results->settings, "files_limit", sysconf(_SC_OPEN_MAX));
    rj_row_int(&results->settings, "mappings_limit", DEFAULT_MAX_MAP_COUNT);
    for (int64_t queues = 1; queues < bench->max_queues; queues *= 10)
        run_case(bench, queues, rj_results_add_row(results));
    run_case(bench, bench->max_queues, rj_results_add_row(results));
}
