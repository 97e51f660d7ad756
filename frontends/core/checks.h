/* Asking producers about half messages that have no verdict.
 *
 * As in Apache, each check moves the half message, with its count of checks and the time of the
 * next. Only a check that has a producer to go to counts. */
#ifndef RJ_CORE_CHECKS_H
#define RJ_CORE_CHECKS_H

#include "common/worker.h"
#include "frontends/core/core.h"
#include "storage/pending.h"

#define RJ_TOPIC_GIVEN_UP "TRANS_CHECK_MAX_TIME_TOPIC"
#define RJ_PROPERTY_CHECK_COUNT "TRANSACTION_CHECK_TIMES"

struct rj_checks {
    rj_buf items; /* Positions in the batch. */
    rj_buf scratch;
};

/* Adds what is to become of a half message that is due. Needs the move lock. */
rj_status rj_checks_add(rj_core *core, struct rj_checks *checks, rj_batch *batch, rj_pending_id id,
                        struct rj_record record, rj_error *err);

/* Once the batch has been written. `worker` is the caller, and may be paused for slow producers. */
void rj_checks_send(rj_core *core, struct rj_checks *checks, const rj_batch *batch,
                    rj_worker *worker);

void rj_checks_free(struct rj_checks *checks);

#endif
