/* Where Apache's broker keeps its progress through the lines of waiting records, for those who
 * read that (apache_adopt.h) and write it (apache_handback.h). */
#ifndef RJ_STORAGE_APACHE_PENDING_H
#define RJ_STORAGE_APACHE_PENDING_H

#include "storage/engine.h"
#include "storage/fetch.h"
#include "storage/pending.h"

/* An op names half messages that have had their verdict. The group's offsets on both queues say how
 * far Apache has checked. */
#define RJ_TOPIC_OPS "RMQ_SYS_TRANS_OP_HALF_TOPIC"
#define RJ_OP_TAG RJ_STR("d")
/* On the ops that Ramjet writes, which also name halves that it has only moved. */
#define RJ_PROPERTY_OWN_OP RJ_STR("__HANDBACK#")
#define RJ_CHECKING_GROUP RJ_STR("CID_RMQ_SYS_TRANS")

/* What Apache expects as the tag code of a delayed record, given its default delay levels. */
int64_t rj_apache_due_ms(const struct rj_record *record);

/* Warns of the messages that apacheCompatibility would have kept out. */
void rj_apache_warn_of_incompatible(rj_store *store);

/* The calls from here on are for a store that no other thread uses. */

/* Empty if there is no such queue. */
struct rj_range rj_apache_range(rj_store *store, rj_str topic, int32_t queue_id);

static inline struct rj_range rj_line_range(rj_store *store, int line)
{
    return rj_apache_range(store, rj_topic_of_line(line), rj_queue_of_line(line));
}

/* The checking group's offset on a topic, or -1. */
int64_t rj_apache_checked_offset(rj_store *store, rj_str topic);

/* Apache has fired the timers that lie below both. */
struct rj_timer_progress {
    int64_t queue_offset, slot_ms;
};

/* Zeros if Apache has none. */
rj_status rj_timer_progress_load(rj_store *store, struct rj_timer_progress *progress,
                                 rj_error *err);
/* Also empties Apache's timer wheel, which it then fills from that queue offset on. */
rj_status rj_timer_progress_save(rj_store *store, struct rj_timer_progress progress, rj_error *err);

/* Has each delay level go on at its first waiter. */
rj_status rj_delay_progress_save(rj_store *store, rj_error *err);

/* Apache's progress on halves and on timers stays true for as long as Ramjet settles none. So with
 * it goes a tally of the line's records that did not wait, or RJ_INEXACT if it was not true even
 * then. */
enum { RJ_TALLIED_LINES = RJ_LINE_FIRST_DELAY, RJ_INEXACT = -1 };
struct rj_tallies {
    int64_t of_line[RJ_TALLIED_LINES];
};

int64_t rj_line_tally(rj_store *store, int line);
rj_status rj_tallies_get(rj_store *store, struct rj_tallies *tallies, rj_error *err);
void rj_tallies_put(rj_txn *txn, const struct rj_tallies *tallies);

/* The place of a line's first waiter, or else the line's end. */
int64_t rj_line_front(rj_store *store, int line);
int64_t rj_line_waiter_count(const struct rj_pending_set *set, int line);

#endif
