/* Records that wait: delayed and timed messages, and half messages.
 *
 * A record in one of the waiting topics waits until a later record settles it, by naming it in its
 * first property. That is its delivery, a verdict, a recall, or a copy that waits in its place.
 * Delivering and settling are so one write, and a crash keeps both or neither.
 *
 * Only the holder of a claim may settle a record. A batch holds its claims until it is cleared. */
#ifndef RJ_STORAGE_PENDING_H
#define RJ_STORAGE_PENDING_H

#include "index/pending_set.h"
#include "storage/batch.h"

#define RJ_TOPIC_HALVES "RMQ_SYS_TRANS_HALF_TOPIC"
#define RJ_TOPIC_TIMERS "rmq_sys_wheel_timer"
#define RJ_TOPIC_DELAYS "SCHEDULE_TOPIC_XXXX"
#define RJ_TOPIC_SETTLED "rmq_sys_settled" /* For the records that do nothing but settle. */

#define RJ_PROPERTY_SETTLES RJ_STR("__SETTLES#") /* "LINE OFFSET BYTES" */
#define RJ_PROPERTY_DUE RJ_STR("__DUE#")         /* It is also the entry's tag code. */
#define RJ_PROPERTY_ORIGIN RJ_STR("__ORIGIN#")   /* Of a copy: the first record's log offset. */

/* Those, and the stamp: no sender may set them. */
bool rj_property_is_the_engines(rj_str name);

/* The most that waiting, retrying and settling add to a message. */
enum { RJ_PENDING_ROOM_BYTES = 1024 };

/* The line of a topic's queue 0, or negative if its records do not wait. */
int rj_first_line_of(rj_str topic);
rj_str rj_topic_of_line(int line);
int32_t rj_queue_of_line(int line);

struct rj_waiter {
    rj_pending_id id;
    struct rj_entry entry;
};

/* The least waiting id from `id` on, or RJ_PENDING_END. Never blocks. */
rj_pending_id rj_pending_next(rj_store *store, rj_pending_id id);

/* How many wait in the line of `id`, from it on. Never blocks. */
int64_t rj_pending_count_from(rj_store *store, rj_pending_id id);

/* Whether it waits, and no batch is about to settle it. Never blocks. */
bool rj_pending_is_untouched(rj_store *store, rj_pending_id id);

/* Lists some of the waiters from `*from` on in its line, and moves `*from` past them. It lists none
 * at the line's end, or where the log is not confirmed yet. */
enum { RJ_WAITERS_PER_LIST = 512 };
rj_status rj_pending_list(rj_store *store, rj_pending_id *from,
                          struct rj_waiter out[RJ_WAITERS_PER_LIST], size_t *count, rj_error *err);

/* Reads a record of a line into `bytes`, whether or not it still waits. RJ_ENOTFOUND if the line
 * has none there; without `may_wait`, RJ_EAGAIN stands for anything that needs the disk. */
rj_status rj_pending_read(rj_store *store, rj_pending_id id, bool may_wait, rj_buf *bytes,
                          struct rj_record *record, rj_error *err);

/* RJ_ENOSPC if what waits already has reached pendingMaxBytes. */
rj_status rj_pending_admit(rj_store *store, rj_error *err);

/* Begins the properties of a record that settles a waiter of `size_bytes`. When that record is
 * added to a batch, RJ_ENOTFOUND says that the waiter has been settled, and RJ_EBUSY that another
 * batch has claimed it. */
void rj_pending_name(rj_buf *properties, rj_pending_id id, uint32_t size_bytes);

/* Adds all of a stored record's properties but the engine's own, and those that `skipped` names.
 * That ends in NULL. */
void rj_pending_inherit(rj_buf *properties, const struct rj_record *record,
                        const char *const *skipped);

/* Adds a record that settles a waiter and does no more. */
rj_status rj_pending_drop(rj_batch *batch, rj_pending_id id, uint32_t size_bytes, rj_error *err);

/* Adds a copy that waits in place of `record`, with `changes` over its properties. Hold the move
 * lock from here until the batch is written. */
rj_status rj_pending_move(rj_batch *batch, rj_pending_id id, const struct rj_record *record,
                          rj_str changes, rj_error *err);

/* While it is held, no waiter changes its id. */
void rj_pending_lock_moves(rj_store *store);
void rj_pending_unlock_moves(rj_store *store);

/* The log offset that a waiter had before it was first moved. */
int64_t rj_pending_origin(const struct rj_record *record);

/* For batches. */
rj_status rj_pending_claim(rj_store *store, rj_pending_id id, rj_error *err);
void rj_pending_unclaim(rj_store *store, rj_pending_id id);

#endif
