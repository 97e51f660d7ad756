/* How the store is doing, for operators. */
#ifndef RJ_CORE_VITALS_H
#define RJ_CORE_VITALS_H

#include "frontends/core/core.h"

struct rj_vitals {
    int64_t min_log_offset, max_log_offset;
    int64_t oldest_store_ms; /* Of the log's first record; -1 if there is none to read. */
    int64_t appended_count;  /* Since the start. */
    int64_t store_bytes;
    int64_t unsynced_bytes;
    int64_t writing_ms; /* How long the write to the log that is under way has taken. */
    int64_t lost_count; /* Messages that retention has deleted unconsumed, since the start. */
    int64_t halves, timers, delays;       /* Messages that wait. */
    struct rj_space log_disk, queue_disk; /* Zeros if the system does not tell. */
    rj_error refusal; /* Why sends are refused, or are about to be; else empty. */
};

/* May block. */
void rj_vitals_take(rj_core *core, struct rj_vitals *out);

/* These two never block. The first gives the `refusal`. */
rj_status rj_vitals_admit(rj_core *core, rj_error *err);
/* How long the log's write or sync that is under way has taken. */
int64_t rj_vitals_stall_ms(const rj_core *core);

#endif
