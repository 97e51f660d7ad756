/* What a master's store tells one replica besides the log: a listing, and then each change.
 *
 * Most changes are *early*: a topic must be known before its records. Those that presuppose records
 * are *late*: they wait until the replica has the log as far as it went when they were taken. */
#ifndef RJ_STORAGE_FEED_H
#define RJ_STORAGE_FEED_H

#include <ramjet/store.h>

#include "common/list.h"
#include "storage/change.h"

enum { RJ_FEED_MAX_BYTES = 64 << 20 }; /* Of changes that have not been taken. */

struct rj_feed {
    void (*wake)(struct rj_feed *feed); /* Called under the state lock. */
    bool is_log_only;

    /* The store's own, under that lock. */
    rj_list link;
    rj_buf early, late;
    bool is_armed;
};

/* Both add to the caller's buffers, and tell where the log ends as of that moment. Opening may
 * block; whatever it returns, close the feed. */
rj_status rj_feed_open(rj_store *store, struct rj_feed *feed, rj_buf *early, rj_buf *late,
                       int64_t *written, rj_error *err);
/* With `late` NULL, those stay. RJ_ETOOBIG once changes have been lost for lack of room. */
rj_status rj_feed_take(rj_store *store, struct rj_feed *feed, rj_buf *early, rj_buf *late,
                       int64_t *written, rj_error *err);

/* Has `wake` called once, when the log passes `written` or a change comes; at once if need be. */
void rj_feed_arm(rj_store *store, struct rj_feed *feed, int64_t written);
void rj_feed_close(rj_store *store, struct rj_feed *feed);

/* For the engine, under the state lock. */
void rj_feeds_note(rj_store *store, const struct rj_change *change);
void rj_feeds_wake(rj_store *store);
/* The same as the first, and takes the lock. */
void rj_feeds_tell(rj_store *store, const struct rj_change *change);

#endif
