/* A send: one message, or a batch of others, in the form that a broker takes; and what its reply
 * says. It belongs to one thread at a time: the caller's, the I/O thread, then whoever is told. */
#ifndef RJ_CLIENT_SEND_H
#define RJ_CLIENT_SEND_H

#include <semaphore.h>

#include "client/message_ids.h"
#include "client/outgoing.h"
#include "client/request.h"

/* All but the first are waited for, and borrow the body from their message. */
enum rj_send_form { RJ_SEND_QUEUED, RJ_SEND_ALONE, RJ_SEND_IN_BATCH, RJ_SEND_HALF };

struct rj_send {
    rj_task task; /* Its list member serves in each list that the send passes through. */
    const char *topic;
    rj_str properties, body;
    int32_t flag, sys_flag;
    int64_t born_ms, timeout_ms;
    struct rj_placement placement;
    bool may_join; /* An automatic batch. */

    rj_list members; /* Of a batch, which does not own them. */
    size_t member_count;
    rj_buf entries;

    /* Who is told: a thread that waits, or else the callback. */
    sem_t *waiter;
    rj_sent_fn *sent;
    void *context;
    struct rj_receipt receipt;
    rj_status status;

    /* For client/sender.h and what it leads to. */
    struct rj_sender *sender;
    struct rj_sender_topic *place;
    struct rj_lane *lane;   /* Or NULL. */
    struct rj_route *route; /* A reference, which holds `queue` and the address. */
    const rj_message_queue *queue;
    int64_t deadline_ms, attempt_began_ms;
    int attempts;
    ev_timer timer;
    struct rj_request request;

    rj_error why; /* Last, as it is not cleared. */
};

/* Checks the message, gives it an id if it has none, and compresses it. */
rj_status rj_send_new(const rj_client_conf *conf, struct rj_message_ids *ids, rj_outgoing *message,
                      enum rj_send_form form, struct rj_send **out, rj_error *err);
void rj_send_free(struct rj_send *send); /* Takes NULL. */

/* An empty batch that goes where `first` would, which must outlive it. NULL if memory runs out. */
struct rj_send *rj_send_new_batch(const struct rj_send *first);
size_t rj_send_entry_size(const struct rj_send *send); /* What it would add to a batch. */
void rj_send_join(struct rj_send *batch, struct rj_send *member);

static inline bool rj_send_is_pinned(const struct rj_send *send)
{
    return send->placement.by_hash || send->placement.select;
}

void rj_send_set_queue(struct rj_send *send, struct rj_route *route, const rj_message_queue *queue);

/* Fills in the request's code, fields and body, for `send->queue`. */
void rj_send_make_request(struct rj_send *send, const rj_client_conf *conf);

/* Gives the send, and each member, its receipt. On failure they are as they were, and `send->why`
 * has the cause. */
rj_status rj_send_read_reply(struct rj_send *send, const struct rj_command *reply);

#endif
