/* Asking producers about half messages that have no verdict.
 *
 * As in Apache, each check moves the half message, with its count of checks and the time of the
 * next. While no producer can take a check, nothing is written and nothing is counted. */
#ifndef RJ_CORE_CHECKS_H
#define RJ_CORE_CHECKS_H

#include "frontends/core/core.h"
#include "storage/pending.h"

#define RJ_TOPIC_GIVEN_UP "TRANS_CHECK_MAX_TIME_TOPIC"

struct rj_checks {
    int64_t started_ms; /* Producers cannot have been absent since before this. */
    rj_buf items;       /* Positions in the batch. */
    rj_buf scratch;
};

/* Adds what is to become of a half message that is due. RJ_EAGAIN says to ask again at
 * `*again_ms`. Needs the move lock. */
rj_status rj_checks_add(rj_core *core, struct rj_checks *checks, rj_batch *batch, rj_pending_id id,
                        struct rj_record record, int64_t *again_ms, rj_error *err);

/* Once the batch has been written. */
void rj_checks_send(rj_core *core, struct rj_checks *checks, const rj_batch *batch);

void rj_checks_free(struct rj_checks *checks);

#endif
