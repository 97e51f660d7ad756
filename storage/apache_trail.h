/* Following an Apache master through its lines of waiting records.
 *
 * Its deliveries name no original, so the log adds each waiter to the set and takes none out. The
 * trail is a row of LMDB that says so, and holds the master's progress. The next opening of the
 * store adopts what still waits (apache_adopt.h) and removes the row. */
#ifndef RJ_STORAGE_APACHE_TRAIL_H
#define RJ_STORAGE_APACHE_TRAIL_H

#include "storage/apache_pending.h"

/* Only i64, so that it is saved as a list of them. */
struct rj_apache_trail {
    int64_t log_offset; /* From here on the set may have records that Apache has settled. */
    struct rj_apache_progress progress;
};

/* Before the first of Apache's records is appended. A trail that exists stays. */
rj_status rj_apache_trail_begin(rj_store *store, rj_error *err);

/* Saves the master's progress, and lets go of the waiters at the front of each line that it has
 * passed, or that lie below the start of its log. This log must have all that the master's had when
 * it told of that progress, or a message would be settled here without its delivery. */
rj_status rj_apache_trail_advance(rj_store *store, const struct rj_apache_progress *progress,
                                  int64_t master_min_log_offset, rj_error *err);

/* RJ_ENOTFOUND if there is none. */
rj_status rj_apache_trail_get(rj_store *store, struct rj_apache_trail *trail, rj_error *err);

/* Also true if that cannot be told. */
bool rj_apache_trail_exists(rj_store *store);

/* Part of a commit that makes the set exact. */
void rj_apache_trail_forget(rj_txn *txn);

#endif
