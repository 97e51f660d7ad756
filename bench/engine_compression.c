/* Cold segments: what compression saves, how fast it goes, and what reads then cost. */
#include "bench/engine_stream.h"

enum { SEGMENTS = 4, PATIENCE_S = 120 };

struct compression_case {
    const char *name;
    enum rj_body_kind kind;
    int64_t queues;
};

/* Fills the segments and just begins another, which stays plain. Returns how many it appended. */
static int64_t fill(const struct rj_stream *stream, rj_store *store, int64_t log_bytes)
{
    rj_stream_create_topics(stream, store);
    rj_batch *batch;
    RJ_MUST(rj_batch_new, store, &batch);
    int64_t count = 0;
    for (; rj_bench_stat(store, "log_written") <= log_bytes; count += RJ_STREAM_BATCH)
        rj_stream_append(stream, store, batch, count, count + RJ_STREAM_BATCH);
    rj_batch_free(batch);
    return count;
}

/* The cleaner goes in order, and gives a cold segment its name once it is on disk. */
static void await_cold(const struct rj_bench *bench, int64_t last_log_offset)
{
    rj_fs fs = {&rj_posix_fs_ops};
    rj_path path;
    rj_path_format(&path, "%s/commitlog/" RJ_POSITION_NAME ".lz4", bench->store.text,
                   last_log_offset);
    int64_t deadline_ns = rj_monotonic_ns() + (PATIENCE_S + last_log_offset / RJ_MIB) * RJ_NS_PER_S;
    for (struct rj_file_info info; rj_fs_stat(&fs, path.text, &info, NULL) != RJ_OK;) {
        if (rj_monotonic_ns() > deadline_ns)
            rj_bench_fail("%s was never made", path.text);
        rj_bench_sleep_until(rj_monotonic_ns() + RJ_NS_PER_MS);
    }
}

static void time_read(const struct rj_stream *stream, rj_store *store, int64_t count,
                      struct rj_row *row, const char *name)
{
    int64_t start_ns = rj_monotonic_ns();
    rj_stream_read(stream, store, 0, count);
    rj_row_rate(row, name, rj_stream_mib(stream, count), rj_monotonic_ns() - start_ns);
}

static void run_case(const struct rj_bench *bench, struct compression_case how, struct rj_row *row)
{
    static const char *const compressing[] = {"coldSegmentAgeSeconds", "0", "cleanResourceInterval",
                                              "1", NULL};
    static const char *const not_compressing[] = {"coldSegmentAgeSeconds", "-1", NULL};
    struct rj_stream stream = {
        .queues = how.queues, .body_bytes = bench->body_bytes, .kind = how.kind};
    rj_stream_init(&stream, bench->seed);
    int64_t segment_bytes = bench->segment_mib * RJ_MIB, log_bytes = SEGMENTS * segment_bytes;
    rj_store *store = rj_bench_open(bench, not_compressing);
    int64_t count = fill(&stream, store, log_bytes);
    rj_row_text(row, "bodies", how.name);
    rj_row_int(row, "queues", how.queues);
    rj_row_int(row, "messages", count);

    store = rj_bench_reopen_uncached(bench, store, not_compressing);
    time_read(&stream, store, count, row, "plain_disk_mib_per_s");
    time_read(&stream, store, count, row, "plain_cache_mib_per_s");
    RJ_MUST(rj_store_close, store);

    store = rj_bench_open(bench, compressing);
    int64_t start_ns = rj_monotonic_ns();
    await_cold(bench, log_bytes - segment_bytes);
    rj_row_rate(row, "compress_mib_per_s", (double)log_bytes / RJ_MIB,
                rj_monotonic_ns() - start_ns);

    store = rj_bench_reopen_uncached(bench, store, not_compressing);
    int64_t cold_bytes = log_bytes - rj_bench_stat(store, "cold_saved_bytes");
    rj_row_real(row, "ratio", (double)log_bytes / (double)cold_bytes);
    time_read(&stream, store, count, row, "lz4_disk_mib_per_s");
    time_read(&stream, store, count, row, "lz4_cache_mib_per_s");
    rj_bench_discard(bench, store);
    rj_stream_free(&stream);
}

void rj_bench_compression(const struct rj_bench *bench, struct rj_results *results)
{
    static const struct compression_case cases[] = {{"json", RJ_BODY_JSON, 1},
                                                    {"json", RJ_BODY_JSON, RJ_STREAM_QUEUES},
                                                    {"random", RJ_BODY_RANDOM, 1}};
    /* Only full segments are compressed, so they are cut to fit: half of --data-mib in all. */
    struct rj_bench fitted = *bench;
    fitted.segment_mib = RJ_MIN(RJ_MAX(bench->data_mib / 2 / SEGMENTS, 1), bench->segment_mib);
    rj_row_int(&results->settings, "body_bytes", bench->body_bytes);
    rj_row_int(&results->settings, "batch", RJ_STREAM_BATCH);
    rj_row_int(&results->settings, "segments", SEGMENTS);
    rj_row_int(&results->settings, "segment_mib", fitted.segment_mib);
    for (size_t i = 0; i < RJ_COUNT(cases); i++)
        run_case(&fitted, cases[i], rj_results_add_row(results));
}
