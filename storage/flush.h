/* The log's three positions, and the syncs that move them.
 *
 *   written    the kernel has the bytes
 *   synced     the disk has them
 *   confirmed  what the flush mode promises, and the replicas allow; readers see nothing past it
 *
 * One sync covers all that was written before it began, which is group commit. After a failed
 * sync the kernel may have dropped the bytes, so the store acknowledges nothing more. */
#ifndef RJ_STORAGE_FLUSH_H
#define RJ_STORAGE_FLUSH_H

#include <ramjet/store.h>
#include <stdbool.h>

int64_t rj_store_confirmed(const rj_store *store);
int64_t rj_store_kept(const rj_store *store); /* By the flush mode alone. */

/* RJ_EIO with the first cause, once the store has failed. */
rj_status rj_store_health(rj_store *store, rj_error *err);

/* While this holds, writers have outrun the disk and should wait, or a restart would be slow. */
bool rj_store_is_behind(const rj_store *store);

/* Syncs the log up to where it is written now. */
rj_status rj_flush(rj_store *store, rj_error *err);

/* For the engine. */
void rj_store_fail(rj_store *store, const rj_error *cause);
void rj_advance_confirmed(rj_store *store); /* Under the state lock. */

/* Waits for the turn to sync, unless the log is synced up to `wanted` first; then false. */
bool rj_sync_turn_take(rj_store *store, int64_t wanted);
void rj_sync_turn_end(rj_store *store);

/* Makes sure that a segment holds `log_offset`. While the preparer is failing, gives its error
 * rather than trying again. */
rj_status rj_need_segment(rj_store *store, int64_t log_offset, rj_error *err);

/* The background steps; the context is the store. */
void rj_flush_step(void *context);
void rj_prepare_step(void *context);

#endif
