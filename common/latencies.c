#include "common/latencies.h"

static const int32_t bounds_us[RJ_LATENCY_BOUNDS] = {
    10,    20,    50,     100,    200,    500,     1000,    2000,    5000,    10000,
    20000, 50000, 100000, 200000, 500000, 1000000, 2000000, 5000000, 10000000};

int64_t rj_latencies_bound_us(int bucket)
{
    return bounds_us[bucket];
}

void rj_latencies_add(struct rj_latencies *histogram, int64_t duration_ns, int64_t count)
{
    int64_t duration_us = (duration_ns + 999) / 1000;
    int bucket = 0;
    while (bucket < RJ_LATENCY_BOUNDS && duration_us > bounds_us[bucket])
        bucket++;
    atomic_fetch_add_explicit(&histogram->counts[bucket], count, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum_us, duration_us * count, memory_order_relaxed);
}

struct rj_durations_seen rj_latencies_read(const struct rj_latencies *histogram)
{
    struct rj_durations_seen seen = {.sum_us = histogram->sum_us};
    for (int bucket = 0; bucket <= RJ_LATENCY_BOUNDS; bucket++)
        seen.count += seen.counts[bucket] = histogram->counts[bucket];
    return seen;
}

double rj_latencies_quantile_ms(const struct rj_durations_seen *before,
                                const struct rj_durations_seen *after, double quantile)
{
    if (after->count <= before->count)
        return -1;
    double rank = quantile * (double)(after->count - before->count), lower_us = 0;
    for (int bucket = 0; bucket < RJ_LATENCY_BOUNDS; bucket++) {
        double count = (double)(after->counts[bucket] - before->counts[bucket]);
        if (count > 0 && rank <= count)
            return (lower_us + (bounds_us[bucket] - lower_us) * rank / count) / 1000;
        rank -= count;
        lower_us = bounds_us[bucket];
    }
    return lower_us / 1000;
}
