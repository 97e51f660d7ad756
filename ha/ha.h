/* This broker's place in its group of replicas: its role, its history, and what it knows of the
 * others. acks.h has a master's rules, and election.h those of failover. Any thread. */
#ifndef RJ_HA_HA_H
#define RJ_HA_HA_H

#include <pthread.h>

#include "common/list.h"
#include "common/worker.h"
#include "ha/conf.h"
#include "ha/epochs.h"
#include "storage/store.h"

enum { RJ_ADDRESS_MAX_BYTES = 264 }; /* host:port, terminated. */

/* A replica, as the in-sync set names it. */
struct rj_replica {
    char address[RJ_ADDRESS_MAX_BYTES]; /* Where clients reach it. */
    int64_t token;                      /* See token.h. */
};

static inline bool rj_replica_equal(const struct rj_replica *a, const struct rj_replica *b)
{
    return a->token == b->token; /* Addresses change, as containers move. */
}

/* What a slave has last heard of its master. */
struct rj_upstream {
    char address[RJ_ADDRESS_MAX_BYTES];
    bool is_connected;
    bool is_known; /* Whether the rest has been heard since this broker started. */
    bool is_level; /* This slave has had all that the log does not say. */
    enum rj_role role;
    int64_t start, end; /* Of its log. */
};

/* All of it is borrowed until the close. */
struct rj_ha_setup {
    const struct rj_ha_conf *conf;
    const rj_store_conf *store_conf;
    const char *directory;
    rj_store *store;
    rj_logger logger;
    const char *address; /* For clients. */
};

struct rj_seat {
    struct rj_replica member;
    enum { RJ_SEAT_JOINING, RJ_SEAT_PROPOSED, RJ_SEAT_TAKEN } state;
};

typedef struct rj_ha {
    struct rj_ha_setup setup;
    const struct rj_ha_conf *conf;
    rj_store *store;
    bool fails_over;
    struct rj_replica self;
    bool was_repaired; /* Before this start. As a slave it starts over. */

    _Atomic int role;
    _Atomic int64_t term;
    atomic_bool has_quorum;          /* As many slaves keep up as the role needs. */
    atomic_bool has_slave;           /* One keeps up. */
    _Atomic int64_t distrusted_term; /* Its master has been found to lack confirmed messages. */
    _Atomic int64_t acked; /* How far a SYNC_MASTER's slaves have the log; otherwise INT64_MAX. */

    /* Saved in the store. */
    pthread_mutex_t history_lock; /* Held across I/O, and taken first. */
    struct rj_epochs epochs;
    bool was_slave;
    bool had_slave;    /* As master, it has had one that may hold offsets for it. */
    bool was_in_group; /* Under failover. */

    pthread_mutex_t lock; /* For all that follows. Taken before the store's. */
    pthread_cond_t acks_moved;
    rj_list followers;
    struct rj_seat seats[RJ_REPLICAS_MAX]; /* The in-sync set, less this broker. */
    size_t seat_count;
    int64_t epoch_start;
    rj_worker *elector; /* To be kicked when the set should change; or NULL. */
    struct rj_upstream upstream;
    rj_error problems[2];
} rj_ha;

/* Sets those of the store's settings that follow from the role. Before the store is opened. */
void rj_ha_configure_store(const struct rj_ha_conf *conf, rj_store_conf *store_conf);

/* Whether a store that is too damaged to open is a copy, which can be made again. */
bool rj_ha_may_start_over(const struct rj_ha_conf *conf, const char *directory);

/* A broker that starts as master has opened its epoch when this returns. Under failover each starts
 * as a slave. */
rj_status rj_ha_open(const struct rj_ha_setup *setup, rj_ha **out, rj_error *err);
/* Once nothing is acknowledged any more, and before the store closes. Takes NULL. */
void rj_ha_close(rj_ha *ha);

static inline bool rj_ha_is_master(const rj_ha *ha)
{
    return ha->role != RJ_SLAVE;
}

/* Its number in routes. */
int64_t rj_ha_broker_id(const rj_ha *ha);

/* RJ_EAGAIN, with the reason, unless it may take sends and changes now. Never blocks. */
rj_status rj_ha_admit(const rj_ha *ha, rj_error *err);

/* The calls on history may block. */

/* A slave that copies no more makes its store a master's. Then the layers above get ready, and then
 * it takes on the role. */
rj_status rj_ha_open_epoch(rj_ha *ha, int64_t term, rj_error *err);
void rj_ha_assume(rj_ha *ha, enum rj_role role);

void rj_ha_copy_epochs(rj_ha *ha, struct rj_epochs *out);
/* Once the slave's log is a prefix of its master's. Apache has none. The upstream's role is saved
 * too. */
rj_status rj_ha_adopt_epochs(rj_ha *ha, const struct rj_epochs *epochs, rj_error *err);
rj_status rj_ha_note_slave(rj_ha *ha, bool has_one, rj_error *err);

/* Has this slave take over from the master of that term, if it may. */
void rj_ha_distrust(rj_ha *ha, int64_t term);

struct rj_upstream rj_ha_upstream(rj_ha *ha);
void rj_ha_set_upstream(rj_ha *ha, const struct rj_upstream *upstream);

/* Keeps what is wrong for the status, and logs it if it is news. NULL says that it is over. */
enum rj_problem { RJ_PROBLEM_MASTER, RJ_PROBLEM_ETCD };
void rj_ha_report(rj_ha *ha, enum rj_problem problem, const char *text);

#endif
