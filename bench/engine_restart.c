/* Restart time against the size of the log.
 *
 * One store passes through a line of processes. Each opens it, serves one append and one read,
 * checks what its predecessor was promised, and then writes at full speed until it is killed. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "bench/engine_stream.h"

/* What a process leaves for its parent and its successor. */
struct progress {
    _Atomic int64_t acknowledged; /* Messages. */
    _Atomic int64_t log_written, log_checkpoint;
    _Atomic int64_t restart_ns; /* -1 until the process has served and checked. */
};

struct lineage {
    const struct rj_bench *bench;
    struct rj_stream stream;
    struct progress *progress;
    pid_t writer;
};

/* All that was past the checkpoint, and as many again before it. */
static void check_survivors(const struct lineage *lineage, rj_store *store, int64_t survived)
{
    const struct progress *last = lineage->progress;
    int64_t acknowledged = last->acknowledged;
    if (survived < acknowledged)
        rj_bench_fail("%" PRId64 " messages were acknowledged, but %" PRId64 " survived",
                      acknowledged, survived);
    int64_t replayed = (last->log_written - last->log_checkpoint) / lineage->stream.body_bytes;
    rj_stream_read(&lineage->stream, store, RJ_MAX(acknowledged - 2 * replayed, 0), survived);
    if (acknowledged > 0)
        rj_stream_look_up(&lineage->stream, store, acknowledged - 1, true);
}

static _Noreturn void restart_and_write(const struct lineage *lineage)
{
    const struct rj_stream *stream = &lineage->stream;
    struct progress *progress = lineage->progress;
    int64_t start_ns = rj_monotonic_ns();
    rj_store *store = rj_bench_open(lineage->bench, NULL);
    if (progress->acknowledged == 0)
        rj_stream_create_topics(stream, store);
    rj_batch *batch;
    RJ_MUST(rj_batch_new, store, &batch);
    int64_t survived = rj_stream_length(stream, store);
    rj_stream_append(stream, store, batch, survived, survived + 1);
    rj_stream_read(stream, store, survived, survived + 1);
    int64_t restart_ns = rj_monotonic_ns() - start_ns;

    check_survivors(lineage, store, survived);
    for (int64_t next = survived + 1;; next += RJ_STREAM_BATCH) {
        progress->log_checkpoint = rj_bench_stat(store, "log_checkpoint");
        progress->log_written = rj_bench_stat(store, "log_written");
        progress->acknowledged = next;
        progress->restart_ns = restart_ns;
        rj_stream_append(stream, store, batch, next, next + RJ_STREAM_BATCH);
    }
}

static void await(const struct lineage *lineage, const _Atomic int64_t *figure, int64_t least)
{
    while (*figure < least) {
        if (waitpid(lineage->writer, NULL, WNOHANG) != 0)
            rj_bench_fail("the writer ended before it was killed");
        rj_bench_sleep_until(rj_monotonic_ns() + RJ_NS_PER_MS);
    }
}

/* Returns the new process's restart time. */
static int64_t start_writer(struct lineage *lineage)
{
    lineage->progress->restart_ns = -1;
    lineage->writer = rj_bench_fork();
    if (lineage->writer == 0)
        restart_and_write(lineage);
    await(lineage, &lineage->progress->restart_ns, 0);
    return lineage->progress->restart_ns;
}

static void kill_writer(const struct lineage *lineage)
{
    int status;
    kill(lineage->writer, SIGKILL);
    if (waitpid(lineage->writer, &status, 0) < 0 || !WIFSIGNALED(status) ||
        WTERMSIG(status) != SIGKILL)
        rj_bench_fail("the writer ended before it was killed");
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct spread {
    double min, median, max;
};

static struct spread spread_of(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, compare);
    return (struct spread){values[0], (values[(count - 1) / 2] + values[count / 2]) / 2,
                           values[count - 1]};
}

/* The middle kill is at `log_bytes`, and all lie within 3/4 of the smaller size. The gaps are the
 * same at both sizes, and widen, so that kills do not keep step with the checkpoints. */
static int64_t kill_point(const struct rj_bench *bench, int64_t log_bytes, int64_t index)
{
    double place = bench->kills > 1 ? (double)index / (double)(bench->kills - 1) : 0.5;
    double from_middle = (place - 0.5) * (place + 1.5) / 2;
    return log_bytes + (int64_t)(from_middle * 0.75 * (double)(bench->restart_mib * RJ_MIB));
}

/* Returns the median restart time. */
static double run_case(struct lineage *lineage, int64_t log_bytes, struct rj_row *row)
{
    const struct progress *progress = lineage->progress;
    int64_t kills = lineage->bench->kills;
    double log_mib[RJ_BENCH_KILLS_MAX], replay_mib[RJ_BENCH_KILLS_MAX];
    double restart_ms[RJ_BENCH_KILLS_MAX];
    for (int64_t i = 0; i < kills; i++) {
        await(lineage, &progress->log_written, kill_point(lineage->bench, log_bytes, i));
        kill_writer(lineage);
        log_mib[i] = (double)progress->log_written / RJ_MIB;
        replay_mib[i] =
            (double)RJ_MAX(progress->log_written - progress->log_checkpoint, 0) / RJ_MIB;
        restart_ms[i] = (double)start_writer(lineage) / RJ_NS_PER_MS;
    }
    struct spread replay = spread_of(replay_mib, kills), restart = spread_of(restart_ms, kills);
    rj_row_real(row, "log_mib", spread_of(log_mib, kills).median);
    rj_row_int(row, "kills", kills);
    rj_row_real(row, "replay_p50_mib", replay.median);
    rj_row_real(row, "replay_max_mib", replay.max);
    rj_row_real(row, "restart_min_ms", restart.min);
    rj_row_real(row, "restart_p50_ms", restart.median);
    rj_row_real(row, "restart_max_ms", restart.max);
    return restart.median;
}

void rj_bench_restart(const struct rj_bench *bench, struct rj_results *results)
{
    struct lineage lineage = {
        .bench = bench,
        .stream = {.queues = RJ_STREAM_QUEUES, .body_bytes = bench->body_bytes, .keyed = true},
        .progress = rj_bench_shared(sizeof(struct progress))};
    rj_stream_init(&lineage.stream, bench->seed);
    rj_row_int(&results->settings, "body_bytes", bench->body_bytes);
    rj_row_int(&results->settings, "batch", RJ_STREAM_BATCH);
    rj_row_int(&results->settings, "queues", RJ_STREAM_QUEUES);
    rj_row_int(&results->settings, "keys", 1);

    start_writer(&lineage);
    struct rj_row *small = rj_results_add_row(results), *large = rj_results_add_row(results);
    int64_t small_bytes = bench->restart_mib * RJ_MIB;
    double small_ms = run_case(&lineage, small_bytes, small);
    double large_ms = run_case(&lineage, RJ_BENCH_RESTART_FACTOR * small_bytes, large);
    kill_writer(&lineage);
    rj_row_real(small, "p50_ratio", 1);
    rj_row_real(large, "p50_ratio", large_ms / small_ms);
    munmap(lineage.progress, sizeof(struct progress));
    rj_stream_free(&lineage.stream);
}
