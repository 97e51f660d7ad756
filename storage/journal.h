/* The journal: rows in LMDB that hold the entries of short tails, until their files do. A row's key
 * is a position, which grows by each row's size, so it tells how much has been added since. Under
 * the checkpoint lock. */
#ifndef RJ_STORAGE_JOURNAL_H
#define RJ_STORAGE_JOURNAL_H

#include "storage/engine.h"

/* Adds to `items` the queue's entries that are not yet durable, up to `end`. Under the state lock.
 */
void rj_journal_add(rj_buf *items, const struct rj_queue *queue, int64_t end);

/* Whether the queue must be filed, so that the journal can lose its oldest rows. */
bool rj_journal_is_due(const rj_store *store, const struct rj_queue *queue);

void rj_journal_put(rj_store *store, rj_txn *txn, rj_str items);

/* Deletes the rows up to a position. */
void rj_journal_trim(rj_txn *txn, int64_t position);

/* Gives the queues their tails, once they have their rows. */
rj_status rj_journal_load(rj_store *store, rj_txn *txn, const rj_buf *topics_by_id, rj_error *err);

#endif
