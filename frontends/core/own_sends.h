/* Sends from a thread that has no event loop and may block. They pass the same rules as a client's,
 * through a lane of their own. */
#ifndef RJ_CORE_OWN_SENDS_H
#define RJ_CORE_OWN_SENDS_H

#include "frontends/core/intake.h"

enum { RJ_OWN_KEY_MAX_BYTES = 128 };

struct rj_own_receipt {
    enum rj_shortfall shortfall;
    int32_t queue_id;
    int64_t queue_offset, log_offset;
    bool waits_for_timer; /* The offsets are then of the place where it waits. */
    char unique_key[RJ_OWN_KEY_MAX_BYTES + 1];
};

/* Stores the send, creating its topic where a client's would, and waits for its confirmation.
 * `sender` becomes the born host. May block. */
rj_refusal rj_own_send(rj_core *core, struct rj_host sender, const struct rj_send *send,
                       struct rj_own_receipt *out, rj_error *err);

#endif
