/* The broker's last quarter of an hour, sampled every two seconds. Any thread; nothing blocks. */
#ifndef RJ_CORE_HISTORY_H
#define RJ_CORE_HISTORY_H

#include "frontends/core/core.h"

enum { RJ_SAMPLE_INTERVAL_MS = 2000, RJ_SAMPLES_MAX = 450 };

/* Rates are per second, and like latencies are of the time since the sample before. A negative
 * figure is unknown: a latency when nothing was sent or synced; and lag on a broker with so many
 * queues that it adds them up only while the history is being read. */
struct rj_sample {
    int64_t wall_ms;
    int64_t lag;
    float messages_in, messages_out, bytes_in, bytes_out;
    float send_p50_ms, send_p99_ms, flush_p50_ms;
    float disk_ratio; /* Of the log's disk, from 0 to 1. */
};

/* Copies the samples, oldest first, and tells how many there are. */
size_t rj_history_read(rj_core *core, struct rj_sample out[RJ_SAMPLES_MAX]);

/* Counts as Apache's runtime figures have them. */
struct rj_throughput {
    double appended; /* All records, a slave's copies among them. */
    double messages_out, pulls_found, pulls_empty, timers_set, timers_delivered;
};

/* Per second, over about so many seconds up to now, or since the start. */
struct rj_throughput rj_history_rates(rj_core *core, int seconds);

/* The running counts at the last two local midnights; zeros for one before the start. */
struct rj_mornings {
    struct rj_throughput yesterday, today;
};
struct rj_mornings rj_history_mornings(rj_core *core);

/* For the core. It is closed after the readers have stopped. */
rj_status rj_history_open(rj_core *core, rj_error *err);
void rj_history_tick(rj_core *core, int64_t now_ms);
void rj_history_close(rj_core *core);

#endif
