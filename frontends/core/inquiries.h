/* An operator's question to a group's consumers, put to each as an errand. What they say is passed
 * on unread. */
#ifndef RJ_CORE_INQUIRIES_H
#define RJ_CORE_INQUIRIES_H

#include "frontends/core/errands.h"

enum {
    RJ_INQUIRY_TIMEOUT_MS = 10000,
    /* Apache's tools wait 5 s, and should still get what the other members have said. */
    RJ_OFFSETS_INQUIRY_TIMEOUT_MS = 4000,
    RJ_ANSWERS_MAX_BYTES = 64 << 20, /* That wait for other answers to the same inquiry. */
};

struct rj_inquiry {
    enum rj_inquiry_kind {
        RJ_INQUIRE_STATE,   /* Its settings, subscriptions and queues. */
        RJ_INQUIRE_OFFSETS, /* Where it is in `topic`. */
        RJ_INQUIRE_CONSUME, /* Has it consume `record` now, and tell how that went. */
    } kind;
    rj_str group;
    rj_str client_id; /* Empty for every member. */
    rj_str topic;
    rj_str record;
    bool with_stacks; /* For the state: its threads' too. */
};

struct rj_answer {
    rj_str client_id;
    rj_refusal refusal;
    rj_str text; /* What the consumer said, or why it is refused. */
};

struct rj_answers {
    enum rj_inquiry_kind kind;
    rj_refusal refusal; /* If nobody could be asked. */
    const char *why;
    const struct rj_answer *items;
    size_t count;
};

/* Unless it refuses, on_answers follows. Any thread, as long as the asker is retained. */
rj_refusal rj_inquire(rj_client *asker, const struct rj_inquiry *inquiry, rj_ticket ticket,
                      rj_error *err);

#endif
