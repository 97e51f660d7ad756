/* The replication frontend: a master's port for its slaves, a slave's connection to its master, and
 * the changes from slave to master. A master becomes a slave only by starting again. */
#ifndef RJ_REPLICATION_REPLICATION_H
#define RJ_REPLICATION_REPLICATION_H

#include "acl/credentials.h"
#include "frontends/core/core.h"
#include "remoting/address.h"
#include "remoting/layer.h"

enum { RJ_REPLICATION_DESCRIPTORS = 16 }; /* With two slaves; each further one takes two. */

typedef struct rj_replication rj_replication;

/* All of it is borrowed until the stop. The calls come from any thread. */
struct rj_replication_setup {
    rj_core *core;
    struct rj_address address;                /* To listen on; with port 0, nothing does. */
    const char *ha_address;                   /* The same, as slaves dial it. */
    const struct rj_credentials *credentials; /* For requests to an Apache master. */
    /* The last two are NULL for plain text. Polls go to an Apache master's client port. */
    struct rj_layer_source *tls_for_slaves, *tls_to_master, *tls_for_polls;

    /* These three must not block. The first tells name servers of a topic, or of the role and all
     * topics for RJ_NO_STR; the second asks them for the master. */
    void (*announce)(void *context, rj_str topic);
    void (*seek_master)(void *context);
    /* Has the broker close and open again: with its store, or with an empty one. */
    void (*restart)(void *context, bool keeps_store);
    /* Makes a role the one in the settings. */
    void (*keep_role)(void *context, enum rj_role role);
    void *context;
};

/* Whatever it returns, stop it. A master that has had a slave waits a moment for it here, for the
 * offsets that were committed there in the meantime. */
rj_status rj_replication_start(const struct rj_replication_setup *setup, rj_replication **out,
                               rj_error *err);

/* What a name server has said. It counts unless haMasterAddress or etcd says. Any thread. */
void rj_replication_hear_of_master(rj_replication *replication, rj_str client_address,
                                   rj_str ha_address);

/* Makes this slave the master, or says why not. Any thread; may block. */
rj_refusal rj_replication_promote(rj_replication *replication, bool force, rj_error *err);

/* A master first gives its slaves a moment to copy the rest. Takes NULL. */
void rj_replication_stop(rj_replication *replication);

#endif
