/* A master's side of one connection from a slave, in either protocol. It has a thread of its own.
 */
#ifndef RJ_REPLICATION_SERVE_H
#define RJ_REPLICATION_SERVE_H

#include "frontends/core/core.h"
#include "frontends/replication/channel.h"
#include "ha/acks.h"

struct rj_serving {
    rj_core *core;
    rj_ha *ha;
    rj_store *store;
    const char *group; /* CLUSTER/BROKER */
    struct rj_layer_source *tls;
    struct rj_channel channel;
    struct rj_follower follower; /* Its address is at first the one that it has dialled from. */
    struct rj_host peer;
    bool compresses;
    int64_t sent; /* The log offset that goes next. */
};

/* Finds out who the slave is and where its copy goes on, or why it does not. */
rj_status rj_serving_admit(struct rj_serving *serving, rj_error *err);

/* Feeds it until the connection fails or is stopped, and gives the reason. */
rj_status rj_serving_stream(struct rj_serving *serving, rj_error *err);

#endif
