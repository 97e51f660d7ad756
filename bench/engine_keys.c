/* Look-ups of random keys, in a store where each message has a key of its own. */
#include "bench/engine_stream.h"

/* For states that pass: a checkpoint files new keys, and look-ups bring pages into the cache. */
enum { FEW_LOOKUPS = 100 };

struct lookup_case {
    const char *name;
    bool is_stored;
    int64_t max_count;
};

static void run_case(const struct rj_bench *bench, const struct rj_stream *stream, rj_store *store,
                     struct lookup_case how, struct rj_row *row)
{
    uint64_t random = (uint64_t)bench->seed;
    rj_histogram latency_ns = {0};
    int64_t disk_bytes = rj_bench_disk_read_bytes();
    int64_t start_ns = rj_monotonic_ns(), now_ns = start_ns;
    do {
        int64_t number = (int64_t)(rj_bench_random(&random) % (uint64_t)bench->messages);
        int64_t began_ns = now_ns;
        rj_stream_look_up(stream, store, how.is_stored ? number : bench->messages + number,
                          how.is_stored);
        now_ns = rj_monotonic_ns();
        rj_histogram_add(&latency_ns, now_ns - began_ns);
    } while (latency_ns.count < how.max_count &&
             now_ns - start_ns < bench->duration_ms * RJ_NS_PER_MS);

    rj_row_text(row, "key", how.name);
    rj_row_int(row, "lookups", latency_ns.count);
    rj_row_rate(row, "lookups_per_s", (double)latency_ns.count, now_ns - start_ns);
    rj_row_real(row, "disk_read_mib", (double)(rj_bench_disk_read_bytes() - disk_bytes) / RJ_MIB);
    RJ_ROW_LATENCY(row, "lookup", &latency_ns);
}

void rj_bench_key_lookup(const struct rj_bench *bench, struct rj_results *results)
{
    struct rj_stream stream = {
        .queues = RJ_STREAM_QUEUES, .body_bytes = RJ_BENCH_SMALL_BODY_BYTES, .keyed = true};
    rj_stream_init(&stream, bench->seed);
    rj_row_int(&results->settings, "messages", bench->messages);
    rj_row_int(&results->settings, "body_bytes", stream.body_bytes);

    rj_store *store = rj_bench_open(bench, NULL);
    rj_stream_load(&stream, store, bench->messages);
    run_case(bench, &stream, store, (struct lookup_case){"after writing", true, FEW_LOOKUPS},
             rj_results_add_row(results));
    /* Closing puts every key in the index's files. */
    RJ_MUST(rj_store_close, store);
    store = rj_bench_open(bench, NULL);
    run_case(bench, &stream, store, (struct lookup_case){"in cache", true, INT64_MAX},
             rj_results_add_row(results));
    run_case(bench, &stream, store, (struct lookup_case){"absent", false, INT64_MAX},
             rj_results_add_row(results));
    store = rj_bench_reopen_uncached(bench, store, NULL);
    run_case(bench, &stream, store, (struct lookup_case){"on disk", true, FEW_LOOKUPS},
             rj_results_add_row(results));
    RJ_MUST(rj_store_close, store);
    rj_stream_free(&stream);
}
