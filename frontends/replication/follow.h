/* A slave's side of one connection to its master. It runs on a thread that may block. */
#ifndef RJ_REPLICATION_FOLLOW_H
#define RJ_REPLICATION_FOLLOW_H

#include "acl/credentials.h"
#include "frontends/core/core.h"
#include "frontends/replication/channel.h"
#include "storage/mirror.h"

struct rj_following {
    rj_core *core;
    rj_ha *ha;
    rj_store *store;
    const char *group; /* CLUSTER/BROKER */
    const struct rj_credentials *credentials;
    char ha_address[RJ_ADDRESS_MAX_BYTES];
    char client_address[RJ_ADDRESS_MAX_BYTES]; /* The master's; empty unless a name server gave it.
                                                */
    int64_t term;                              /* A master with a lower one has been replaced. */
    bool is_seated;                            /* In the in-sync set of that term. */
    struct rj_layer_source *tls, *tls_for_polls; /* NULL for plain text. */
    struct rj_channel channel;
    struct rj_mirror mirror; /* It tells the core and the name servers of what it changes. */

    /* To be kept up to date, and shown by rj_ha_set_upstream. The caller ends `is_connected`. */
    struct rj_upstream upstream;
    /* Set with a failure: the store is to be set aside, and the master's copied afresh. */
    bool must_start_over;
};

/* Each copies until the connection fails or is stopped, and gives the reason. The caller has sent
 * the probe, and has either seen a greeting or not. */
rj_status rj_follow_ramjet(struct rj_following *following, rj_error *err);
rj_status rj_follow_classic(struct rj_following *following, rj_error *err);

#endif
