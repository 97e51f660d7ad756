/* The engine benchmark: named workloads that drive the store through <ramjet/store.h> alone.
 *
 * Each workload has a process to itself, whose parent removes the scratch store however it ends.
 * So a workload meets an error by ending its process, and may change that process's limits. */
#ifndef RJ_BENCH_ENGINE_H
#define RJ_BENCH_ENGINE_H

#include <ramjet/store.h>
#include <sys/types.h>

#include "bench/engine_report.h"
#include "common/clock.h"
#include "common/fs.h"

#define RJ_MIB (INT64_C(1) << 20)
#define RJ_NS_PER_MS INT64_C(1000000)
#define RJ_NS_PER_S INT64_C(1000000000)

enum { RJ_BENCH_OVERRIDES_MAX = 32 };

/* clang-format off */
/*    field, flag, short set, full set, minimum, maximum, help */
#define RJ_BENCH_NUMBERS(X) \
    X(duration_ms, "duration-ms", 400, 2500, 1, 3600000, "how long a timed case runs") \
    X(data_mib, "data-mib", 256, 2048, 1, 1 << 20, "the most bodies that a case writes, in MiB") \
    X(messages, "messages", 200000, 5000000, 1, 1 << 30, "messages in queues and key-lookup") \
    X(body_bytes, "body-bytes", 1024, 1024, 16, 1 << 16, "a body's size, where no other is stated") \
    X(max_queues, "max-queues", 10000, 100000, 1, 1000000, "the last case of queues") \
    X(restart_mib, "restart-mib", 128, 2048, 1, 1 << 30, "the smaller log of restart, in MiB") \
    X(kills, "kills", 3, 7, 1, RJ_BENCH_KILLS_MAX, "kills at each size of log") \
    X(segment_mib, "segment-mib", 1024, 1024, 2, 2047, "a log segment's size, in MiB") \
    X(seed, "seed", 1, 1, 0, INT32_MAX, "decides the bodies and the keys looked up")
/* clang-format on */
enum { RJ_BENCH_KILLS_MAX = 99 };

struct rj_bench {
#define RJ_BENCH_FIELD(field, ...) int64_t field;
    RJ_BENCH_NUMBERS(RJ_BENCH_FIELD)
    const char *directory; /* The user's. */
    rj_path store;         /* The scratch store, somewhere inside it. */
    /* Store settings from the command line: keys and values in turn, then NULL. */
    const char *overrides[2 * RJ_BENCH_OVERRIDES_MAX + 1];
};

typedef void rj_bench_fn(const struct rj_bench *bench, struct rj_results *results);

struct rj_bench_workload {
    const char *name;
    const char *summary;
    rj_bench_fn *run;
    int64_t (*disk_bytes)(const struct rj_bench *bench); /* An upper estimate. */
};

rj_bench_fn rj_bench_append_size, rj_bench_append_batch, rj_bench_append_flush,
    rj_bench_append_keys, rj_bench_tail_read, rj_bench_catch_up, rj_bench_queues,
    rj_bench_key_lookup, rj_bench_restart, rj_bench_compression;

enum { RJ_BENCH_SMALL_BODY_BYTES = 128, RJ_BENCH_RESTART_FACTOR = 10 };

/* Runs a workload in a process and a scratch directory of its own. RJ_EAGAIN if a signal asked us
 * to stop. */
rj_status rj_bench_run(const struct rj_bench_workload *workload, struct rj_bench *bench,
                       struct rj_results *results, rj_error *err);
rj_status rj_bench_check_space(const struct rj_bench_workload *workload,
                               const struct rj_bench *bench, rj_error *err);

/* The rest is for a workload's process. */

_Noreturn void rj_bench_fail(const char *format, ...) RJ_PRINTF(1, 2);

/* Calls a function whose last parameter is an rj_error, and fails unless it gives RJ_OK. */
#define RJ_MUST(function, ...)                             \
    do {                                                   \
        rj_error err_;                                     \
        if (function(__VA_ARGS__, &err_) != RJ_OK)         \
            rj_bench_fail("%s: %s", #function, err_.text); \
    } while (0)

/* Like fork(), but the child cannot outlive the caller. */
pid_t rj_bench_fork(void);
/* Zeros, which later children share with the caller. */
void *rj_bench_shared(size_t size);
void *rj_bench_allocate(size_t size); /* Zeros. */
pthread_t rj_bench_thread(void *(*run)(void *), void *context);
void rj_bench_sleep_until(int64_t monotonic_ns);

/* Opens or creates the scratch store. `settings` is NULL, or keys and values in turn, then NULL. */
rj_store *rj_bench_open(const struct rj_bench *bench, const char *const *settings);
/* Closes the store and removes it. */
void rj_bench_discard(const struct rj_bench *bench, rj_store *store);
/* Closes the store and opens it again with its files out of the page cache. */
rj_store *rj_bench_reopen_uncached(const struct rj_bench *bench, rj_store *store,
                                   const char *const *settings);
int64_t rj_bench_stat(rj_store *store, const char *name);

/* By the process, so far. */
int64_t rj_bench_disk_read_bytes(void);

#endif
