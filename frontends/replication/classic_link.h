/* Requests to an Apache master's client port, one at a time, by a thread that may block. */
#ifndef RJ_REPLICATION_CLASSIC_LINK_H
#define RJ_REPLICATION_CLASSIC_LINK_H

#include "common/json.h"
#include "frontends/replication/channel.h"
#include "remoting/signature.h"

struct rj_classic_link {
    struct rj_channel channel;
    const struct rj_credentials *credentials;
    int32_t opaque, code;    /* Of the last request. */
    struct rj_command reply; /* Good until the next one begins. */
};

/* Add the fields to the frame, and pass it on to the next call. */
struct rj_frame rj_classic_begin(struct rj_classic_link *link, int code);

/* Gets the reply, whatever its code. After a failure, close the channel. */
rj_status rj_classic_finish(struct rj_classic_link *link, struct rj_frame *frame, rj_error *err);

/* A request with no fields, which has to succeed. */
rj_status rj_classic_ask(struct rj_classic_link *link, int code, rj_error *err);

/* The object of that name in the reply's JSON body, for the caller to release. */
rj_status rj_classic_table(const struct rj_classic_link *link, const char *member, json_t **table,
                           rj_error *err);

#endif
