/* The replies that many handlers give. Those for a call return RJ_ACCEPTED, to end the handler. */
#ifndef RJ_NATIVE_REPLIES_H
#define RJ_NATIVE_REPLIES_H

#include "frontends/native/session.h"

void rj_reply_refusal(rj_buf *out, const struct rj_head *request, rj_refusal refusal,
                      const char *why);

/* Passes a refusal on, or else replies with a bare success. */
rj_refusal rj_reply_unless(struct rj_call *call, rj_refusal refusal);

/* Passes a refusal on, or else replies with `body`. Frees `body` either way. */
rj_refusal rj_reply_body_unless(struct rj_call *call, rj_refusal refusal, rj_buf *body);

rj_refusal rj_reply_number(struct rj_call *call, const char *key, int64_t value);

/* Apache's MessageQueue, as an array element or, with rj_json_object_is_key, as a key. */
void rj_put_message_queue(const rj_core *core, rj_buf *out, rj_str topic, int32_t queue_id);

#endif
