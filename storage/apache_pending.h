/* Where Apache's broker keeps its progress through the lines of waiting records, for those who
 * read that (apache_adopt.h) and write it (apache_handback.h). */
#ifndef RJ_STORAGE_APACHE_PENDING_H
#define RJ_STORAGE_APACHE_PENDING_H

#include "common/json.h"
#include "storage/engine.h"
#include "storage/fetch.h"
#include "storage/pending.h"

/* An op names half messages that have had their verdict. The group's offsets on both queues say how
 * far Apache has checked. */
#define RJ_TOPIC_OPS "RMQ_SYS_TRANS_OP_HALF_TOPIC"
#define RJ_OP_TAG RJ_STR("d")
/* On the ops that Ramjet writes, which also name halves that it has only moved. */
#define RJ_PROPERTY_OWN_OP RJ_STR("__HANDBACK#")
#define RJ_CHECKING_GROUP_NAME "CID_RMQ_SYS_TRANS"
#define RJ_CHECKING_GROUP RJ_STR(RJ_CHECKING_GROUP_NAME)

static inline bool rj_apache_checks_topic(rj_str name)
{
    return rj_str_equal(name, RJ_STR(RJ_TOPIC_HALVES)) || rj_str_equal(name, RJ_STR(RJ_TOPIC_OPS));
}

#define RJ_PROPERTY_TIMER_CANCELS RJ_STR("TIMER_DEL_UNIQKEY")
#define RJ_NO_HOST RJ_STR("\0\0\0\0\0\0\0\0") /* For a record of the store's own. */

/* What a master tells its slaves. It has settled the records of each line below `passed`; of the
 * timers, only those whose slot lies below `timer_slot_ms`. Zeros say nothing. */
struct rj_apache_progress {
    int64_t passed[RJ_LINE_COUNT];
    int64_t passed_ops, timer_slot_ms;
};

static inline int64_t rj_timer_slot_of(const struct rj_record *timer)
{
    return rj_properties_int(timer->properties, RJ_STR("TIMER_OUT_MS"), 0);
}

/* What Apache expects as the tag code of a delayed record, given its default delay levels. */
int64_t rj_apache_due_ms(const struct rj_record *record);

/* Warns of the messages that apacheCompatibility would have kept out. */
void rj_apache_warn_of_incompatible(rj_store *store);

/* The calls from here on are for a store that no other thread uses. */

/* Empty if there is no such queue. The state lock will do for these two. */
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

/* The start of config/timercheck, which is also what a master sends its slaves. Too few bytes
 * decode to zeros. */
enum { RJ_TIMER_PROGRESS_BYTES = 56 };
void rj_timer_progress_encode(char out[RJ_TIMER_PROGRESS_BYTES], struct rj_timer_progress progress);
struct rj_timer_progress rj_timer_progress_decode(rj_str bytes);

/* Zeros if Apache has none. */
rj_status rj_timer_progress_load(rj_store *store, struct rj_timer_progress *progress,
                                 rj_error *err);
/* Also empties Apache's timer wheel, which it then fills from that queue offset on. */
rj_status rj_timer_progress_save(rj_store *store, struct rj_timer_progress progress, rj_error *err);

/* Adds the table of delayOffset.json to an open JSON object. */
void rj_delay_progress_put(rj_buf *out, const int64_t passed[RJ_LINE_COUNT]);
int64_t rj_delay_progress_of(const json_t *table, int line);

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
