/* The locks by which orderly consumers keep a queue to one member at a time. A lock is a lease: it
 * outlives its owner's connection, and ends lockMaxLiveTime after its last renewal.
 *
 * Only a master grants locks. They outlive it, and reach its slaves. An owner goes on consuming for
 * 30 seconds on the strength of one renewal, and after a restart the first member to return
 * believes that all queues are its own. */
#ifndef RJ_CORE_QUEUE_LOCKS_H
#define RJ_CORE_QUEUE_LOCKS_H

#include "frontends/core/progress.h"

enum { RJ_QUEUE_LOCKS_MAX_BYTES = 128 << 20 };

/* Loads the locks that the last run, or the last master, left. May block. */
rj_status rj_queue_locks_open(rj_core *core, rj_error *err);
/* After the core's threads have ended. */
void rj_queue_locks_close(rj_core *core);

/* Takes or renews a lock, and tells whether it is the client's now. If it sets `*must_save`, call
 * rj_queue_locks_save before the client hears so; a renewal does not wait. Any thread. */
bool rj_queue_lock(rj_core *core, struct rj_place place, rj_str client_id, bool *must_save);

/* May block. If the disk fails, that is logged and the locks hold until the broker stops. */
void rj_queue_locks_save(rj_core *core);

/* Only the owner can. It is saved in the background. Any thread. */
void rj_queue_unlock(rj_core *core, struct rj_place place, rj_str client_id);

#endif
