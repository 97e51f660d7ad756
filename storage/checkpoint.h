/* Checkpoints bound recovery. One makes all derived state durable for the log below an offset that
 * is both synced and confirmed, and nothing for the log above it.
 *
 * Long tails go to their queues' files, which are synced. Syncing a file for each of 100,000 short
 * tails would never end, so those are added to a journal in LMDB instead, in the commit that moves
 * the checkpoint, and stay in memory. Each checkpoint also files the tails that have been there
 * longest, with one sync of the file system if they are many, and deletes the rows that they held.
 *
 * A checkpoint that fails changes nothing in memory, so the next one writes the same again. */
#ifndef RJ_STORAGE_CHECKPOINT_H
#define RJ_STORAGE_CHECKPOINT_H

#include "storage/engine.h"

enum {
    RJ_CHECKPOINT_INTERVAL_MS = 2000,
    RJ_CHECKPOINT_LOG_BYTES = 128 << 20, /* This much new log starts one early. */
    RJ_REPLAY_MAX_BYTES = 192 << 20,
};

enum rj_filing { RJ_FILE_LONG_TAILS, RJ_FILE_ALL_TAILS };

rj_status rj_checkpoint(rj_store *store, enum rj_filing filing, rj_error *err);
/* For a caller that has the checkpoint lock. */
rj_status rj_checkpoint_locked(rj_store *store, enum rj_filing filing, rj_error *err);

/* The bound on the tails' memory: a writer that has outrun the checkpoints waits for one here. */
rj_status rj_checkpoint_if_overdue(rj_store *store, rj_error *err);

/* The bound on a restart's work, for a writer that may block. */
void rj_checkpoint_if_behind(rj_store *store);

void rj_checkpoint_step(void *context);

/* Brings back the queues and their tails as of the last checkpoint. */
rj_status rj_checkpoint_load(rj_store *store, rj_txn *txn, const rj_buf *topics_by_id,
                             rj_error *err);

/* For a queue that has no tail and that no other thread knows. */
void rj_checkpoint_put_row(rj_txn *txn, struct rj_queue *queue);

/* Durably moves the checkpoint back, after recovery has rewound queues and dropped all tails. */
rj_status rj_checkpoint_reset(rj_store *store, struct rj_checkpoint checkpoint, rj_error *err);

#endif
