/* A histogram of latencies, of fixed size and good to 1% over the whole range of int64_t.
 * All zeros is an empty one. It belongs to one thread. */
#ifndef RJ_BENCH_HISTOGRAM_H
#define RJ_BENCH_HISTOGRAM_H

#include <stdint.h>

enum { RJ_HISTOGRAM_STEP_BITS = 7 }; /* Each doubling is cut into 128 equal steps. */

typedef struct rj_histogram {
    int64_t count;
    int64_t max;
    int64_t buckets[(64 - RJ_HISTOGRAM_STEP_BITS) << RJ_HISTOGRAM_STEP_BITS];
} rj_histogram;

/* `value` is not negative. */
void rj_histogram_add(rj_histogram *histogram, int64_t value);

/* A value that `percent` of those added do not exceed; it errs upwards. 0 if there are none. */
int64_t rj_histogram_percentile(const rj_histogram *histogram, double percent);

#endif
