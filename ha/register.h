/* What etcd holds for one group: its state, and a key that lives as long as its master's lease.
 *
 * The lease only says when to hold an election. Every write is conditional on the revision of the
 * state that it was decided from, and that is what keeps a master that has been replaced from
 * changing anything. One thread at a time; all calls block. */
#ifndef RJ_HA_REGISTER_H
#define RJ_HA_REGISTER_H

#include "ha/acks.h"
#include "ha/gateway.h"

struct rj_group_state {
    int64_t term;
    struct rj_replica master;
    char ha_address[RJ_ADDRESS_MAX_BYTES];
    int64_t run; /* Tells the run of the master that was elected from its later ones. */
    struct rj_set in_sync;
};

struct rj_group_view {
    int64_t revision; /* 0 if there is no state. */
    struct rj_group_state state;
    int64_t master_lease; /* 0 if the key has expired. */
};

struct rj_register {
    rj_gateway *gateway;
    rj_path prefix;
    int64_t lease_seconds;
    int64_t lease; /* Ours, or 0. */
};

/* Whatever it returns, close it. */
rj_status rj_register_open(struct rj_register *etcd, const struct rj_ha_conf *conf,
                           const char *group, rj_error *err);
void rj_register_close(struct rj_register *etcd);

rj_status rj_register_read(struct rj_register *etcd, struct rj_group_view *view, rj_error *err);

/* Writes the state, takes the master's key and updates the view, if the state is still the view's
 * and, with `needs_vacancy`, the key is free. Otherwise RJ_EBUSY. After any other failure the write
 * may have been made, or may yet be. */
rj_status rj_register_write(struct rj_register *etcd, struct rj_group_view *view,
                            const struct rj_group_state *state, bool needs_vacancy, rj_error *err);

/* Both do nothing without a lease, and leave none if it is gone. */
rj_status rj_register_renew(struct rj_register *etcd, rj_error *err);
void rj_register_release(struct rj_register *etcd);

#endif
