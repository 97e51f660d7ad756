/* Ending a wait on request: a transaction's verdict, or a timer's recall. The first stands. */
#ifndef RJ_CORE_VERDICTS_H
#define RJ_CORE_VERDICTS_H

#include "frontends/core/access.h"
#include "frontends/core/lane.h"

/* The offsets are those of the half message when it was sent, or at any check. */
struct rj_verdict {
    rj_str group, unique_key;
    int64_t log_offset, queue_offset;
    bool commits, answers_check;
    const struct rj_caller *caller; /* Must be one that may publish to the message's topic. */
};

/* Unless it refuses, on_stored follows. RJ_REFUSED_WOULD_BLOCK asks for the next call instead. */
rj_refusal rj_verdict_add(rj_client *client, const struct rj_verdict *verdict, rj_ticket ticket,
                          rj_error *err);

/* The calls below may block. */

/* RJ_REFUSED_IMPOSSIBLE if no such half message waits. */
rj_refusal rj_verdict_apply(rj_core *core, const struct rj_verdict *verdict, rj_error *err);

/* `slot_ms` is rj_timer_slot_ms of its time. Until then a recall may be repeated. */
rj_refusal rj_timer_recall(rj_core *core, rj_str topic, rj_str unique_key, int64_t slot_ms,
                           rj_error *err);

#endif
