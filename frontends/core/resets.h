/* Moving a group to another place in a topic, whether it is online or not.
 *
 * The new offsets are committed and fenced (fences.h), and consumers learn of them from their
 * pulls. A push consumer that does not pull, because its listener is stuck, is told by on_reset.
 * So is one that consumes by broadcast: it keeps its own offsets, and has no fence. */
#ifndef RJ_CORE_RESETS_H
#define RJ_CORE_RESETS_H

#include "frontends/core/fences.h"
#include "frontends/core/progress.h"

enum { RJ_RESET_NOTICES_MAX_BYTES = 64 << 20 }; /* On their way. Past this, none is sent. */

struct rj_reset {
    struct rj_place place; /* A negative queue id stands for all queues. */
    int64_t queue_offset;  /* For one queue. If negative, the time decides. */
    int64_t time_ms;       /* To the first message at or after it. If negative, to the end. */
    bool may_skip;         /* Whether a time may move an offset forwards. */
    bool is_dry_run;       /* Only the positions are wanted. */
};

struct rj_reset_notice {
    rj_str group, topic;
    int language; /* The member's. */
    const struct rj_position *positions;
    size_t count;
};

/* Adds to `positions` an rj_position for each queue concerned. Unless it refuses, they are on
 * disk. May block. */
rj_refusal rj_reset(rj_core *core, const struct rj_reset *reset, rj_buf *positions, rj_error *err);

/* Resets `group` to the offsets that `source` has in a topic, making the group if that is allowed.
 * A queue in which the source has none stays as it is. May block. */
rj_refusal rj_reset_like(rj_core *core, rj_str group, rj_str topic, rj_str source, rj_error *err);

/* For the lane. */
void rj_resets_follow_up(rj_core *core, int64_t now_ms);

#endif
