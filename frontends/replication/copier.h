/* A slave's thread: it keeps a connection to whichever master it has been told of. */
#ifndef RJ_REPLICATION_COPIER_H
#define RJ_REPLICATION_COPIER_H

#include "frontends/replication/channel.h"
#include "frontends/replication/replication.h"

struct rj_master_at {
    char ha_address[RJ_ADDRESS_MAX_BYTES]; /* Empty for none. */
    char client_address[RJ_ADDRESS_MAX_BYTES];
    int64_t term;
    bool is_seated;
};

/* Set the first two fields, and zero the rest. */
struct rj_copier {
    const struct rj_replication_setup *setup;
    const char *group;

    atomic_bool seeks; /* The name servers are to be asked for the master. Any thread may set it. */
    atomic_bool has_given_up; /* It has asked for an empty store. */
    struct rj_bell bell;
    pthread_t thread;
    bool is_running;
    pthread_mutex_t lock; /* For the next two. */
    struct rj_master_at master;
    bool is_ending;
};

/* Whatever it returns, free it. */
rj_status rj_copier_start(struct rj_copier *copier, rj_error *err);

/* Any thread. A connection to another master is ended. */
void rj_copier_aim(struct rj_copier *copier, const struct rj_master_at *master);

/* Nothing is copied or acknowledged once it returns. It may still be aimed. */
void rj_copier_stop(struct rj_copier *copier);
void rj_copier_free(struct rj_copier *copier);

#endif
