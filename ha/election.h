/* Failover: a thread that holds this broker to the role that etcd gives it.
 *
 * Safety rests on no clock. A master acknowledges only what its whole in-sync set has; only a
 * member of that set is elected, and it stops acknowledging to the old master as it takes over. The
 * old one could go on only by taking that member out of the set, and that write fails, since the
 * election has changed the revision. */
#ifndef RJ_HA_ELECTION_H
#define RJ_HA_ELECTION_H

#include "ha/ha.h"

typedef struct rj_election rj_election;

/* All of it is borrowed until the stop. The calls come one at a time, and may block. */
struct rj_election_setup {
    rj_ha *ha;
    const char *group;      /* CLUSTER/BROKER */
    const char *ha_address; /* For slaves. */
    /* Copy this master, or none if the address is empty. For NULL, etcd does not know. */
    void (*follow)(void *context, const char *ha_address, int64_t term, bool is_seated);
    /* Stop copying, and become master. */
    rj_status (*lead)(void *context, int64_t term, rj_error *err);
    /* It is master no more, or could not become it: start again as a slave. The last call. */
    void (*depose)(void *context);
    void *context;
};

/* Fails on bad settings, but not on an etcd that is down. Whatever it returns, stop it. */
rj_status rj_election_start(const struct rj_election_setup *setup, rj_election **out,
                            rj_error *err);

/* Takes over from the master, whether that is up or not. RJ_EINVAL unless this slave is in sync, or
 * `force`; then the set begins anew, and what only others have is lost. A master can be forced
 * too, if etcd has lost its state. May block. */
rj_status rj_election_take_over(rj_election *election, bool force, rj_error *err);

/* A master gives up its lease, so that another need not wait. Takes NULL. */
void rj_election_stop(rj_election *election);

#endif
