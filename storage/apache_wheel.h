/* Keeping the timer wheel of an Apache slave true, from a master that has none.
 *
 * The slave puts each timer up to its master's queue offset into the wheel, and once it is master
 * itself fires the slots from its old master's on. For a running master's store. */
#ifndef RJ_STORAGE_APACHE_WHEEL_H
#define RJ_STORAGE_APACHE_WHEEL_H

#include "storage/apache_pending.h"

/* Appends cancels for some of the timers that the records of RJ_TOPIC_SETTLED from `*place` on have
 * recalled, and moves `*place` past those. */
rj_status rj_apache_wheel_cancel_recalled(rj_store *store, int64_t *place, rj_error *err);

/* Rolls the far timers that need it, and moves `*progress` as far as loses no timer. */
rj_status rj_apache_wheel_turn(rj_store *store, struct rj_timer_progress *progress, rj_error *err);

#endif
