/* A topic's attributes: which exist, and how they are changed. */
#ifndef RJ_CORE_ATTRIBUTES_H
#define RJ_CORE_ATTRIBUTES_H

#include "common/buf.h"
#include "frontends/core/refusal.h"
#include "storage/catalog.h"

/* Applies `changes`, of the form "+key=value,-key", to the JSON object `current`, which may be
 * empty, and adds the result to `out`. */
rj_refusal rj_attributes_change(rj_str current, rj_str changes, rj_buf *out, rj_error *err);

enum rj_message_type {
    RJ_TYPE_ANY,
    RJ_TYPE_NORMAL,
    RJ_TYPE_FIFO,
    RJ_TYPE_DELAY,
    RJ_TYPE_TRANSACTION
};
const char *rj_message_type_name(enum rj_message_type type);

/* What a topic's attributes mean for its sends. */
struct rj_topic_rules {
    enum rj_message_type message_type;
    int64_t idempotence_ms; /* For how long a resend is not stored again; 0 if it always is. */
};

/* Quick, but for the first call after a change. */
struct rj_topic_rules rj_attributes_of(rj_store *store, struct rj_topic *topic);

#endif
