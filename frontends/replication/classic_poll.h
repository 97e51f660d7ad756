/* Asking an Apache master, about once a second, for all that its stream lacks. */
#ifndef RJ_REPLICATION_CLASSIC_POLL_H
#define RJ_REPLICATION_CLASSIC_POLL_H

#include "frontends/replication/classic_link.h"
#include "frontends/replication/follow.h"
#include "storage/apache_pending.h"

struct rj_classic_poll {
    /* Shared with the stream's thread. */
    pthread_mutex_t lock;      /* Held to append, to use the mirror, and for the next two. */
    bool are_topics_unsettled; /* They may differ from the table that was last seen. */
    int64_t master_start;
    atomic_bool has_failed; /* The master cannot be followed, for this reason: */
    rj_error failure;

    struct rj_following *following;
    char address[RJ_ADDRESS_MAX_BYTES];
    struct rj_classic_link link;
    struct rj_bell bell;
    rj_worker worker;
    int64_t due_ms;
    int64_t topics_print, groups_print;

    /* Progress counts only once this log has the deliveries that it stands for. */
    bool is_awaited;
    int64_t awaited_log_offset;
    struct rj_apache_progress awaited;
};

/* Learns the master's role and extent, and changes nothing in the store. It fails unless this
 * slave can go on from its log's end. Whatever it returns, close the poll. */
rj_status rj_classic_poll_open(struct rj_classic_poll *poll, struct rj_following *following,
                               rj_error *err);

/* Polls once, and then goes on in a thread of its own, to which `following->upstream` belongs. */
rj_status rj_classic_poll_start(struct rj_classic_poll *poll, rj_error *err);

void rj_classic_poll_close(struct rj_classic_poll *poll);

#endif
