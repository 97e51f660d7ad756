/* The broker's rules, in no protocol. A frontend gives each of its event loops a lane and each of
 * its connections a client (lane.h), and translates requests into the calls of this directory.
 *
 * A call that "may block" belongs on a worker thread; all others are safe on an event loop. */
#ifndef RJ_CORE_CORE_H
#define RJ_CORE_CORE_H

#include "common/record.h"
#include "common/task.h"
#include "common/time_lists.h"
#include "frontends/core/conf.h"
#include "frontends/core/refusal.h"
#include "ha/ha.h"

/* All of it is borrowed until the core is closed. */
struct rj_core_setup {
    const struct rj_core_conf *conf;
    const rj_store_conf *store_conf;
    rj_store *store;
    rj_ha *ha;          /* Optional. */
    struct rj_acl *acl; /* NULL with access control off. */
    rj_logger logger;
    struct rj_host store_host; /* Where clients reach this broker; it is part of message ids. */
    /* Optional. Told of each change to a topic's route, or to all for RJ_NO_STR. May block. */
    void (*announce)(void *context, rj_str topic);
    void *announce_context;
};

typedef struct rj_core {
    struct rj_core_setup setup;
    rj_store *store;
    const struct rj_core_conf *conf;
    rj_buf added_properties; /* What every message gains. */
    int64_t memory_bytes;
    rj_pool *readers; /* For reads that need the disk. */
    struct rj_durations delay_levels;
    struct rj_courier *couriers[2];
    rj_log_limit complaints;
    struct rj_queue_locks *queue_locks;
    struct rj_fences *fences;
    struct rj_windows *windows;
    _Atomic size_t answer_bytes; /* Held by inquiries. */
    struct rj_meters *meters;
    struct rj_history *history;

    pthread_mutex_t change_lock; /* One change to a topic or group at a time; held across I/O. */
    pthread_mutex_t resend_lock; /* So that two operators do not resend the same dead letters. */

    pthread_mutex_t groups_lock; /* For all that follows; never held across I/O. */
    struct rj_group *groups;
    struct rj_roster *producer_groups, *producer_ids;
    size_t producer_count;
    size_t letter_bytes, errand_bytes;
} rj_core;

/* Loads the groups, and on a master does what follows. May block. */
rj_status rj_core_open(const struct rj_core_setup *setup, rj_core **out, rj_error *err);

/* Makes the built-in topics, and takes up the queue locks and the waiting messages. For a slave
 * whose store has become a master's, before its role does. May block. */
rj_status rj_core_lead(rj_core *core, rj_error *err);

/* After all lanes have been freed. Takes NULL. */
void rj_core_close(rj_core *core);

#endif
