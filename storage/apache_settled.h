/* Which timers and half messages Apache's broker has settled, by its own rules. Each call drops
 * them from the pending set, which has every record of the line that may still wait.
 *
 * For a store that no other thread uses. */
#ifndef RJ_STORAGE_APACHE_SETTLED_H
#define RJ_STORAGE_APACHE_SETTLED_H

#include "storage/apache_pending.h"

struct rj_apache_turn {
    rj_store *store;
    int64_t log_offset; /* What Apache wrote below this has been acted on before. */
    size_t notes_max;   /* Bounds the memory, at 32 bytes each. */
    struct rj_timer_progress fired;
    bool is_from_master; /* The records from `log_offset` on came by replication. */
};

/* Those that it has fired, cancelled, or rolled into a copy; and the cancels themselves. */
rj_status rj_apache_drop_settled_timers(struct rj_apache_turn turn, rj_error *err);

/* Those that have had a verdict, or were copied for a check. */
rj_status rj_apache_drop_settled_halves(struct rj_apache_turn turn, rj_error *err);

#endif
