/* The locks by which orderly consumers keep a queue to one member at a time. A lock is a lease in
 * memory: it outlives its owner's connection, and ends a minute after its last renewal. */
#ifndef RJ_CORE_QUEUE_LOCKS_H
#define RJ_CORE_QUEUE_LOCKS_H

#include "frontends/core/progress.h"

enum { RJ_QUEUE_LEASE_MS = 60000, RJ_QUEUE_LOCKS_MAX_BYTES = 128 << 20 };

/* Takes or renews a lock, and tells whether it is the client's now. Any thread. */
bool rj_queue_lock(rj_core *core, struct rj_place place, rj_str client_id, int64_t now_ms);
/* Only the owner can. */
void rj_queue_unlock(rj_core *core, struct rj_place place, rj_str client_id);

void rj_queue_locks_free(rj_core *core);

#endif
