/* Retention. A round raises the floors of topics with a short retention of their own, removes the
 * segments that have expired or must make room, lets queue and index files follow, and compresses
 * old segments. docs/retention.md has the rules.
 *
 * A segment goes only when no queue offers its messages and recovery no longer needs it. */
#ifndef RJ_STORAGE_CLEAN_H
#define RJ_STORAGE_CLEAN_H

#include <ramjet/store.h>
#include <stdbool.h>

/* Checks the settings of retention, against the store's geometry too. */
rj_status rj_clean_configure(rj_store *store, rj_error *err);

rj_status rj_clean(rj_store *store, rj_error *err);
void rj_clean_step(void *context);

/* Has a round begin now. With `all_expired` it heeds neither deleteWhen nor deleteFileBatchMax. Any
 * thread; never blocks. */
void rj_clean_soon(rj_store *store, bool all_expired);

#endif
