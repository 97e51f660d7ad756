/* The append workloads. Each case fills a new store, and then reads it all back, untimed. */
#include <stdlib.h>

#include "bench/engine_stream.h"

enum { WRITERS_MAX = 8 };

struct append_case {
    int64_t body_bytes; /* 0 for --body-bytes. */
    int64_t batch_size;
    int writers;
    const char *flush_mode; /* NULL for the store's setting. */
    bool keyed;
};

static void merge(rj_histogram *into, const rj_histogram *from)
{
    into->count += from->count;
    into->max = RJ_MAX(into->max, from->max);
    for (size_t i = 0; i < RJ_COUNT(into->buckets); i++)
        into->buckets[i] += from->buckets[i];
}

static void measure(const struct rj_bench *bench, rj_store *store, const struct rj_stream *streams,
                    struct append_case how, struct rj_row *row)
{
    struct rj_writer *writers = rj_bench_allocate(how.writers * sizeof *writers);
    pthread_t threads[WRITERS_MAX];
    int64_t start_cpu_ns = rj_process_cpu_ns(), start_ns = rj_monotonic_ns();
    for (int i = 0; i < how.writers; i++) {
        writers[i].stream = &streams[i];
        writers[i].store = store;
        writers[i].batch_size = how.batch_size;
        writers[i].end = rj_stream_data_count(&streams[i], bench) / how.writers;
        writers[i].deadline_ns = start_ns + bench->duration_ms * RJ_NS_PER_MS;
        threads[i] = rj_bench_thread(rj_writer_run, &writers[i]);
    }
    for (int i = 0; i < how.writers; i++)
        pthread_join(threads[i], NULL);
    int64_t appended_ns = rj_monotonic_ns() - start_ns;
    RJ_MUST(rj_store_sync, store);
    int64_t synced_ns = rj_monotonic_ns() - start_ns, cpu_ns = rj_process_cpu_ns() - start_cpu_ns;

    int64_t count = 0;
    rj_histogram latency_ns = {0};
    for (int i = 0; i < how.writers; i++) {
        rj_stream_read(&streams[i], store, 0, writers[i].next);
        count += writers[i].next;
        merge(&latency_ns, &writers[i].latency_ns);
    }
    free(writers);
    rj_row_int(row, "messages", count);
    rj_row_rate(row, "messages_per_s", (double)count, appended_ns);
    rj_row_rate(row, "synced_mib_per_s", rj_stream_mib(streams, count), synced_ns);
    rj_row_real(row, "cpu_us", (double)cpu_ns / 1e3 / (double)count);
    rj_row_int(row, "syncs", rj_bench_stat(store, "log_syncs"));
    RJ_ROW_LATENCY(row, "batch", &latency_ns);
}

/* Each writer has a stream of its own, so that its messages have known places. */
static void run_case(const struct rj_bench *bench, struct append_case how, struct rj_row *row)
{
    RJ_ASSERT(how.writers >= 1 && how.writers <= WRITERS_MAX);
    const char *settings[] = {"flushDiskType", how.flush_mode, NULL};
    rj_store *store = rj_bench_open(bench, how.flush_mode ? settings : NULL);
    struct rj_stream streams[WRITERS_MAX];
    for (int i = 0; i < how.writers; i++) {
        streams[i] =
            (struct rj_stream){.id = i,
                               .queues = RJ_STREAM_QUEUES,
                               .body_bytes = how.body_bytes ? how.body_bytes : bench->body_bytes,
                               .keyed = how.keyed};
        rj_stream_init(&streams[i], bench->seed);
        rj_stream_create_topics(&streams[i], store);
    }
    measure(bench, store, streams, how, row);
    for (int i = 0; i < how.writers; i++)
        rj_stream_free(&streams[i]);
    rj_bench_discard(bench, store);
}

void rj_bench_append_size(const struct rj_bench *bench, struct rj_results *results)
{
    static const int64_t sizes[] = {RJ_BENCH_SMALL_BODY_BYTES, 1 << 10, 8 << 10, 64 << 10};
    rj_row_int(&results->settings, "batch", RJ_STREAM_BATCH);
    rj_row_int(&results->settings, "queues", RJ_STREAM_QUEUES);
    for (size_t i = 0; i < RJ_COUNT(sizes); i++) {
        struct rj_row *row = rj_results_add_row(results);
        struct append_case how = {sizes[i], RJ_STREAM_BATCH, .writers = 1};
        rj_row_int(row, "body_bytes", sizes[i]);
        run_case(bench, how, row);
    }
}

void rj_bench_append_batch(const struct rj_bench *bench, struct rj_results *results)
{
    rj_row_int(&results->settings, "body_bytes", bench->body_bytes);
    rj_row_int(&results->settings, "queues", RJ_STREAM_QUEUES);
    for (int64_t size = 1; size <= 256; size *= 4) {
        struct rj_row *row = rj_results_add_row(results);
        rj_row_int(row, "batch", size);
        run_case(bench, (struct append_case){.batch_size = size, .writers = 1}, row);
    }
}

void rj_bench_append_flush(const struct rj_bench *bench, struct rj_results *results)
{
    static const char *const modes[] = {"ASYNC_FLUSH", "SYNC_FLUSH"};
    static const struct append_case shapes[] = {{.batch_size = 1, .writers = 1},
                                                {.batch_size = 1, .writers = WRITERS_MAX},
                                                {.batch_size = RJ_STREAM_BATCH, .writers = 1}};
    rj_row_int(&results->settings, "body_bytes", bench->body_bytes);
    rj_row_int(&results->settings, "queues_per_writer", RJ_STREAM_QUEUES);
    for (size_t mode = 0; mode < RJ_COUNT(modes); mode++) {
        for (size_t shape = 0; shape < RJ_COUNT(shapes); shape++) {
            struct append_case how = shapes[shape];
            how.flush_mode = modes[mode];
            struct rj_row *row = rj_results_add_row(results);
            rj_row_text(row, "flush", how.flush_mode);
            rj_row_int(row, "writers", how.writers);
            rj_row_int(row, "batch", how.batch_size);
            run_case(bench, how, row);
        }
    }
}

void rj_bench_append_keys(const struct rj_bench *bench, struct rj_results *results)
{
    rj_row_int(&results->settings, "body_bytes", bench->body_bytes);
    rj_row_int(&results->settings, "batch", RJ_STREAM_BATCH);
    rj_row_int(&results->settings, "queues", RJ_STREAM_QUEUES);
    for (int keys = 0; keys <= 1; keys++) {
        struct rj_row *row = rj_results_add_row(results);
        struct append_case how = {.batch_size = RJ_STREAM_BATCH, .writers = 1, .keyed = keys};
        rj_row_int(row, "keys", keys);
        run_case(bench, how, row);
    }
}
