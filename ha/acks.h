/* A master's rules: whose acknowledgements count, and how far they let the log be confirmed.
 *
 * A slave *keeps up* while it has all that was written a moment ago: slaveTimeout, or under
 * failover haMaxTimeSlaveNotCatchup.
 *
 *   ASYNC_MASTER  waits for nobody.
 *   SYNC_MASTER   waits for as many slaves as it needs, while so many keep up. Otherwise it goes on
 *                 alone, as Apache's does, and its senders are told so.
 *   failover      waits for every seat of the in-sync set, and never goes on alone.
 *
 * The seats here always include the set that etcd has, or may come to have: a slave is waited for
 * before it is proposed, and until etcd is known to be without it. Any thread. */
#ifndef RJ_HA_ACKS_H
#define RJ_HA_ACKS_H

#include "ha/ha.h"

/* A slave that is connected. Set the first fields, and zero the rest. */
struct rj_follower {
    struct rj_replica
        member; /* Of one that speaks Apache's protocol, the address that it has dialled from. */
    bool is_classic;
    void (*dismiss)(struct rj_follower *follower); /* The same slave has connected again. */

    /* Under the lock. */
    rj_list link;
    int64_t reported, acked;
    bool counts, keeps_up;
    int64_t goal, goal_ms; /* Where the log ended when the slave last reached its goal. */
    int64_t caught_up_ms;  /* It has all that was written then. */
};

struct rj_set {
    size_t count;
    struct rj_replica members[RJ_REPLICAS_MAX];
};

bool rj_set_has(const struct rj_set *set, const struct rj_replica *member);

void rj_acks_attach(rj_ha *ha, struct rj_follower *follower, int64_t reported);
void rj_acks_detach(rj_ha *ha, struct rj_follower *follower);

/* `acked` is a record's end at or below `reported`, or negative while the slave does not count. */
void rj_acks_note(rj_ha *ha, struct rj_follower *follower, int64_t reported, int64_t acked);

/* Time passes: call this several times a second while there are followers. */
void rj_acks_review(rj_ha *ha);

/* Waits, for at most slaveTimeout, until the replicas let the log be confirmed up to `log_offset`;
 * else RJ_EAGAIN. The log is as durable here as the flush mode wants. */
rj_status rj_acks_await(rj_ha *ha, int64_t log_offset, rj_error *err);

/* Whether each slave that keeps up has the whole log. */
bool rj_acks_is_drained(rj_ha *ha);
/* The least that a slave of Apache's has reported; INT64_MAX if there is none. */
int64_t rj_acks_least_classic(rj_ha *ha);

/* For failover. */

/* What etcd has, at a revision that is new: so no earlier proposal can still come true. */
void rj_acks_seat(rj_ha *ha, const struct rj_set *set);
/* The set as it should be, and whether to write that to etcd. */
bool rj_acks_propose(rj_ha *ha, struct rj_set *set);

struct rj_attendance {
    size_t seats, seats_connected, followers;
};
struct rj_attendance rj_acks_attendance(rj_ha *ha);

/* Whether its acknowledgements are waited for. Under the lock. */
bool rj_acks_is_in_sync(const rj_ha *ha, const struct rj_follower *follower);

#endif
