/* What a send becomes: the rules that check it, and choose its topic, its queue and its wait. */
#ifndef RJ_CORE_ADMISSION_H
#define RJ_CORE_ADMISSION_H

#include "frontends/core/intake.h"

/* What its sender is to be told, besides the offsets. */
struct rj_admitted {
    int32_t queue_id;
    bool waits;        /* For the flush mode's promise. */
    int64_t timer_ms;  /* When a timed message is due; otherwise 0. */
    rj_str unique_key; /* Of the first message. It borrows from the send, or from here. */
    char made_key[32 + 1];
};

/* Adds the send's messages to the batch, and those that may be resends to `suspects` too. After a
 * refusal the caller takes back what was added. */
rj_refusal rj_admit(rj_client *client, const struct rj_send *send, rj_batch *batch,
                    rj_buf *suspects, struct rj_admitted *out, rj_error *err);

/* After RJ_REFUSED_NO_TOPIC: makes the topic that the send needs, if that is allowed, or loads
 * its window. May block. */
rj_refusal rj_admit_topic(rj_core *core, const struct rj_send *send, rj_str template_name,
                          int32_t queue_count, rj_error *err);

#endif
