/* Idempotent sends: a message that its topic's window knows is not written again, and is answered
 * with the offsets of the first.
 *
 * A resend is encoded like any send. It is told from a new message only as its batch is written,
 * under a lock that covers the look, the write and the note of its outcome. So no lane ever meets
 * a message that another has yet to write, or has failed to. */
#ifndef RJ_CORE_IDEMPOTENCE_H
#define RJ_CORE_IDEMPOTENCE_H

#include "frontends/core/core.h"
#include "storage/batch.h"

/* An item of a batch that may be a resend. A batch's suspects are kept in a buffer, in order. */
struct rj_suspect {
    struct rj_topic *topic; /* The one it was sent to. The batch has the reference. */
    uint32_t item;
    uint32_t send_item; /* The first item of its send. */
    /* For its sender. The write replaces them if it is a resend. */
    int32_t queue_id;
    int64_t timer_ms;

    struct rj_memento *memento; /* Owned, until the window takes it. */
    struct rj_memento *kept;    /* During the write: the window's, for it or for the first. */
};

/* Whether sends to the topic are suspects. RJ_REFUSED_NO_TOPIC until its window has been loaded. */
rj_refusal rj_idempotence_applies(rj_core *core, struct rj_topic *topic, bool *applies,
                                  rj_error *err);

rj_refusal rj_suspects_add(rj_buf *suspects, struct rj_suspect suspect, rj_str key, rj_str body,
                           rj_error *err);

/* Takes back the suspects of all but the first `count` items. */
void rj_suspects_keep(rj_buf *suspects, size_t count);

/* After a recall: lets the message that was stored at `log_offset` be sent anew. */
void rj_idempotence_withdraw(rj_core *core, struct rj_topic *topic, struct rj_memento *message,
                             int64_t log_offset);

/* rj_store_write for a batch with suspects. A resend's item is marked as omitted, and gets the
 * status and the offsets of the first, which may not be confirmed yet. */
rj_status rj_idempotence_write(rj_core *core, rj_batch *batch, rj_buf *suspects, rj_error *err);

#endif
