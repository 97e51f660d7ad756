/* The threads that act on waiting messages as they fall due: one delivers delayed and timed
 * messages, and one asks producers about half messages. What fails is tried again, in order. */
#ifndef RJ_CORE_COURIER_H
#define RJ_CORE_COURIER_H

#include "frontends/core/core.h"
#include "storage/batch.h"

rj_status rj_couriers_start(rj_core *core, rj_error *err);
void rj_couriers_stop(rj_core *core);

/* After a batch has been written: wakes a courier that would sleep past one of its messages. */
void rj_couriers_notice(rj_core *core, const rj_batch *batch);

/* Writes a batch, which is not empty, and waits until it is confirmed. */
rj_refusal rj_couriers_append(rj_core *core, rj_batch *batch, rj_error *err);

/* How far deliveries are behind. Zeros on a slave, which makes none. Any thread. */
struct rj_lateness {
    int64_t overdue_ms;    /* Of the earliest message that is due. */
    int64_t unread_timers; /* Their due times have not been looked at yet. */
};
struct rj_lateness rj_couriers_lateness(rj_core *core);

/* For a store with no threads: one round of each courier. Tells whether they have more to do. */
bool rj_couriers_step(rj_core *core);

#endif
