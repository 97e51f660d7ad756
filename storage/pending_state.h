/* Keeping the set of waiting records: from each record that is applied, and in LMDB.
 *
 * It is saved with each checkpoint, as of a log offset of its own that is synced and no lower than
 * the checkpoint. Records below that offset are not applied to it again. */
#ifndef RJ_STORAGE_PENDING_STATE_H
#define RJ_STORAGE_PENDING_STATE_H

#include "storage/apply.h"

/* Fills in what a record means for the set. `topic` may be NULL. Needs no lock. */
void rj_pending_digest(const struct rj_topic *topic, const struct rj_record *record,
                       struct rj_digest *digest);

/* These are part of the apply step. The first is false when memory runs out. */
bool rj_pending_reserve(rj_store *store, struct rj_digest *digest, int64_t queue_offset);
void rj_pending_cancel(rj_store *store, struct rj_digest *digest);
void rj_pending_apply(rj_store *store, const struct rj_digest *digest);

/* What has changed since the last one was saved. All under the checkpoint lock. */
struct rj_pending_snapshot {
    int64_t log_offset, bytes;
    rj_buf rows;
};
rj_status rj_pending_snapshot_take(rj_store *store, struct rj_pending_snapshot *snapshot,
                                   rj_error *err);
void rj_pending_snapshot_put(const struct rj_pending_snapshot *snapshot, rj_txn *txn);
void rj_pending_snapshot_saved(rj_store *store, const struct rj_pending_snapshot *snapshot);

/* Replaces all that is saved. */
void rj_pending_put_all(const struct rj_pending_set *set, int64_t log_offset, int64_t bytes,
                        rj_txn *txn);
rj_status rj_pending_load(rj_store *store, rj_txn *txn, rj_error *err);

/* A replica cannot tell from the log what Apache has settled, so it is given the whole set. The
 * first adds its rows as changes, under the state lock. The second is for the replica's writer,
 * once its log ends where the master's did; if it lacks one of the records, it counts as damaged.
 */
void rj_pending_describe(const rj_store *store, rj_buf *changes);
rj_status rj_pending_replace(rj_store *store, rj_str rows, int64_t bytes, rj_error *err);

/* For a truncation: takes back, in memory, what the records from `log_offset` on have done. */
rj_status rj_pending_undo(rj_store *store, int64_t log_offset, rj_error *err);

/* After recovery: forgets the waiters whose records are not in the log. */
rj_status rj_pending_clamp(rj_store *store, rj_error *err);

#endif
