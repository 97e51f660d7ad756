/* How long things took, counted in fixed buckets. All zeros is an empty one. Any thread. */
#ifndef RJ_COMMON_LATENCIES_H
#define RJ_COMMON_LATENCIES_H

#include <stdatomic.h>
#include <stdint.h>

enum { RJ_LATENCY_BOUNDS = 19 }; /* 10, 20 and 50 us, and so on up to 10 s. */

struct rj_latencies {
    _Atomic int64_t counts[RJ_LATENCY_BOUNDS + 1];
    _Atomic int64_t sum_us;
};

/* A histogram at one moment. Each count is of those above the bound before, up to its own. */
struct rj_durations_seen {
    int64_t counts[RJ_LATENCY_BOUNDS + 1];
    int64_t count, sum_us;
};

int64_t rj_latencies_bound_us(int bucket);
void rj_latencies_add(struct rj_latencies *histogram, int64_t duration_ns, int64_t count);
struct rj_durations_seen rj_latencies_read(const struct rj_latencies *histogram);

/* Estimates a quantile, from 0 to 1, of what was added between two readings; -1 if nothing was. */
double rj_latencies_quantile_ms(const struct rj_durations_seen *before,
                                const struct rj_durations_seen *after, double quantile);

#endif
