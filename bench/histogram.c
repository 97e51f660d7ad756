#include "bench/histogram.h"

#include "common/error.h"

enum { STEP_BITS = RJ_HISTOGRAM_STEP_BITS, STEPS = 1 << STEP_BITS };

/* Values below 2 * STEPS have a bucket each. Larger ones keep their top STEP_BITS + 1 bits. */
static int bucket_of(uint64_t value)
{
    int shift = 63 - __builtin_clzll(value | STEPS) - STEP_BITS;
    return shift * STEPS + (int)(value >> shift);
}

static int64_t largest_in(int bucket)
{
    int shift = RJ_MAX(bucket / STEPS - 1, 0);
    return (int64_t)(((uint64_t)(bucket - shift * STEPS + 1) << shift) - 1);
}

void rj_histogram_add(rj_histogram *histogram, int64_t value)
{
    RJ_ASSERT(value >= 0);
    histogram->buckets[bucket_of(value)]++;
    histogram->count++;
    histogram->max = RJ_MAX(histogram->max, value);
}

int64_t rj_histogram_percentile(const rj_histogram *histogram, double percent)
{
    int64_t seen = 0;
    for (int bucket = 0; seen < histogram->count; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen > 0 && (double)seen * 100 >= percent * (double)histogram->count)
            return RJ_MIN(largest_in(bucket), histogram->max);
    }
    return histogram->max;
}
