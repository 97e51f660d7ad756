/* What a consumer tells brokers about itself, and what they ask of it: two of rj_client_hooks. */
#ifndef RJ_CONSUMER_MEMBERSHIP_H
#define RJ_CONSUMER_MEMBERSHIP_H

#include "client/consumer/consumer.h"

/* These take the mutex. `owner` is the consumer. */
void rj_membership_describe(void *owner, rj_buf *json);
bool rj_membership_serve(void *owner, rj_conn *conn, const struct rj_command *request);

#endif
