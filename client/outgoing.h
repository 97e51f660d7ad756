/* A message as the application builds it, and the receipt that it gets. */
#ifndef RJ_CLIENT_OUTGOING_H
#define RJ_CLIENT_OUTGOING_H

#include "client/route.h"
#include "common/record.h"

enum { RJ_ID_MAX_BYTES = 255 };

struct rj_receipt {
    struct rj_route *route; /* A reference, which holds the name. NULL until it is stored. */
    const char *broker_name;
    const char *id;
    rj_send_status status;
    int32_t queue_id;
    int64_t queue_offset;
    char offset_id[RJ_OFFSET_ID_MAX_BYTES + 1];
};

/* How a message finds its queue. All zeros is in turn. */
struct rj_placement {
    bool by_hash;
    int32_t hash;
    rj_select_queue_fn *select;
    void *context;
};

struct rj_outgoing {
    char topic[RJ_LONG_TOPIC_MAX_BYTES + 1];
    char id[RJ_ID_MAX_BYTES + 1];
    rj_buf body, keys, properties; /* The properties lack the id and the keys. */
    int32_t flag, timeout_ms;
    bool delayed;
    struct rj_placement placement;
    rj_status status; /* Of the first setter that failed. */
    rj_error why;

    rj_buf compressed; /* Room for a send to work in. */
    struct rj_receipt receipt;
    bool in_transaction;
};

/* Gives the error that a setter has left. */
rj_status rj_outgoing_check(const rj_outgoing *message, rj_error *err);

/* Forgets how the last send ended. */
void rj_outgoing_forget_receipt(rj_outgoing *message);

#endif
