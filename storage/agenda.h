/* The waiters of some lines, in the order in which they fall due.
 *
 * There is no index by time. A waiter's queue entry has its due time, so a pass over the entries
 * finds the earliest, at 20 bytes for each. Only those are held. Before they run out, the next pass
 * begins, a slice at a time; new waiters join as they come.
 *
 * An agenda can name a waiter twice, or one that has been settled. One thread at a time. */
#ifndef RJ_STORAGE_AGENDA_H
#define RJ_STORAGE_AGENDA_H

#include "storage/pending.h"

/* One that Apache wrote may have the hash of its tag for a time, and so be due at once. */
struct rj_due {
    int64_t due_ms;
    rj_pending_id id;
};

/* All waiters in some span of time, which ends at `limit`. */
struct rj_due_span {
    rj_buf items;
    struct rj_due limit;
};

struct rj_agenda {
    rj_store *store;
    int first_line, end_line;
    size_t held_max;
    struct rj_due_span near;     /* A heap. */
    struct rj_due_span gathered; /* What follows, during a pass. */
    struct rj_due_span put_off;  /* A heap, with no limit. */
    rj_pending_id pass_at;       /* RJ_PENDING_END between passes. */
    int64_t seen[RJ_LINE_COUNT]; /* Where each line's new waiters begin. */
};

void rj_agenda_init(struct rj_agenda *agenda, rj_store *store, int first_line, int end_line,
                    size_t held_max);
void rj_agenda_free(struct rj_agenda *agenda);

enum rj_agenda_state {
    RJ_AGENDA_CURRENT,
    RJ_AGENDA_UNCONFIRMED, /* Some waiters cannot be read yet. */
    RJ_AGENDA_BEHIND,      /* Call again at once. */
};

/* Does a slice of the work. After a failure it starts afresh. */
rj_status rj_agenda_advance(struct rj_agenda *agenda, enum rj_agenda_state *state, rj_error *err);

/* INT64_MAX if none is known. */
int64_t rj_agenda_first_ms(const struct rj_agenda *agenda);
struct rj_due rj_agenda_take(struct rj_agenda *agenda);
/* For those taken since the last advance. */
void rj_agenda_put_back(struct rj_agenda *agenda, struct rj_due due);
/* Has one that was taken come again at a later time. It stays in memory until then. */
void rj_agenda_put_off(struct rj_agenda *agenda, struct rj_due due);

#endif
