/* Reading while a writer is at work: at the end of the log, and far behind it. */
#include <sched.h>
#include <stdlib.h>

#include "bench/engine_stream.h"

enum { LIVE_MESSAGES_PER_S = 20000 };

/* Polls, since the library has no call that waits. Returns how many messages it read. */
static int64_t follow(const struct rj_writer *writer, rj_histogram *delay_ns)
{
    for (int64_t next = 0;;) {
        bool done = writer->done;
        int64_t end = rj_stream_length(writer->stream, writer->store);
        if (next == end && done)
            return next;
        if (next == end)
            sched_yield();
        while (next < end) {
            int64_t batch = next / writer->batch_size;
            int64_t batch_end = RJ_MIN((batch + 1) * writer->batch_size, end);
            rj_stream_read(writer->stream, writer->store, next, batch_end);
            rj_histogram_add(delay_ns, rj_monotonic_ns() - writer->began_ns[batch]);
            next = batch_end;
        }
    }
}

static void tail_case(const struct rj_bench *bench, const struct rj_stream *stream,
                      int64_t messages_per_s, struct rj_row *row)
{
    rj_store *store = rj_bench_open(bench, NULL);
    rj_stream_create_topics(stream, store);
    int64_t limit = rj_stream_data_count(stream, bench), start_ns = rj_monotonic_ns();
    struct rj_writer writer = {
        .stream = stream,
        .store = store,
        .batch_size = RJ_STREAM_BATCH,
        .end = limit,
        .deadline_ns = start_ns + bench->duration_ms * RJ_NS_PER_MS,
        .messages_per_s = messages_per_s,
        .began_ns = rj_bench_allocate((size_t)(limit / RJ_STREAM_BATCH + 1) * sizeof(int64_t))};
    rj_histogram delay_ns = {0};
    pthread_t thread = rj_bench_thread(rj_writer_run, &writer);
    int64_t count = follow(&writer, &delay_ns), elapsed_ns = rj_monotonic_ns() - start_ns;
    pthread_join(thread, NULL);
    if (count != writer.next)
        rj_bench_fail("read %" PRId64 " messages of %" PRId64, count, writer.next);

    rj_row_int(row, "messages", count);
    rj_row_rate(row, "messages_per_s", (double)count, elapsed_ns);
    RJ_ROW_LATENCY(row, "delay", &delay_ns);
    free(writer.began_ns);
    rj_bench_discard(bench, store);
}

void rj_bench_tail_read(const struct rj_bench *bench, struct rj_results *results)
{
    static const struct {
        const char *name;
        int64_t messages_per_s;
    } paces[] = {{"20,000/s", 20000}, {"200,000/s", 200000}, {"unpaced", 0}};
    struct rj_stream stream = {.queues = 1, .body_bytes = bench->body_bytes};
    rj_stream_init(&stream, bench->seed);
    rj_row_int(&results->settings, "body_bytes", stream.body_bytes);
    rj_row_int(&results->settings, "batch", RJ_STREAM_BATCH);
    rj_row_int(&results->settings, "queues", stream.queues);
    for (size_t i = 0; i < RJ_COUNT(paces); i++) {
        struct rj_row *row = rj_results_add_row(results);
        rj_row_text(row, "writer", paces[i].name);
        tail_case(bench, &stream, paces[i].messages_per_s, row);
    }
    rj_stream_free(&stream);
}

/* With a count of 0 the writer runs alone. */
static void catch_up_case(const struct rj_bench *bench, rj_store *store,
                          const struct rj_stream *backlog, int64_t count,
                          const struct rj_stream *live, struct rj_row *row)
{
    int64_t first = rj_stream_length(live, store);
    struct rj_writer writer = {.stream = live,
                               .store = store,
                               .batch_size = RJ_STREAM_BATCH,
                               .next = first,
                               .end = INT64_MAX,
                               .messages_per_s = LIVE_MESSAGES_PER_S};
    pthread_t thread = rj_bench_thread(rj_writer_run, &writer);
    int64_t disk_bytes = rj_bench_disk_read_bytes(), start_ns = rj_monotonic_ns();
    if (count > 0)
        rj_stream_read(backlog, store, 0, count);
    else
        rj_bench_sleep_until(start_ns + bench->duration_ms * RJ_NS_PER_MS);
    int64_t elapsed_ns = rj_monotonic_ns() - start_ns;
    disk_bytes = rj_bench_disk_read_bytes() - disk_bytes;
    writer.stop = true;
    pthread_join(thread, NULL);
    rj_stream_read(live, store, first, writer.next);

    rj_row_int(row, "messages_read", count);
    rj_row_rate(row, "read_mib_per_s", rj_stream_mib(backlog, count), elapsed_ns);
    rj_row_real(row, "disk_read_mib", (double)disk_bytes / RJ_MIB);
    rj_row_rate(row, "written_per_s", (double)(writer.next - first), writer.elapsed_ns);
    RJ_ROW_LATENCY(row, "write", &writer.latency_ns);
}

void rj_bench_catch_up(const struct rj_bench *bench, struct rj_results *results)
{
    struct rj_stream backlog = {.queues = RJ_STREAM_QUEUES, .body_bytes = bench->body_bytes};
    struct rj_stream live = backlog;
    live.id = 1;
    rj_stream_init(&backlog, bench->seed);
    rj_stream_init(&live, bench->seed);
    rj_row_int(&results->settings, "backlog_mib", bench->data_mib);
    rj_row_int(&results->settings, "body_bytes", bench->body_bytes);
    rj_row_int(&results->settings, "batch", RJ_STREAM_BATCH);
    rj_row_int(&results->settings, "queues", RJ_STREAM_QUEUES);
    rj_row_int(&results->settings, "writer_messages_per_s", LIVE_MESSAGES_PER_S);

    int64_t count = rj_stream_data_count(&backlog, bench);
    rj_store *store = rj_bench_open(bench, NULL);
    rj_stream_load(&backlog, store, count);
    rj_stream_create_topics(&live, store);
    store = rj_bench_reopen_uncached(bench, store, NULL);
    /* The pass from disk fills the cache for the one after it. */
    static const char *const readers[] = {"none", "from disk", "from cache"};
    for (size_t i = 0; i < RJ_COUNT(readers); i++) {
        struct rj_row *row = rj_results_add_row(results);
        rj_row_text(row, "reader", readers[i]);
        catch_up_case(bench, store, &backlog, i == 0 ? 0 : count, &live, row);
    }
    RJ_MUST(rj_store_close, store);
    rj_stream_free(&backlog);
    rj_stream_free(&live);
}
