/* Carrying waiting records forward: copying them to the log's end, so that they outlive their
 * segment. The copies may use the room that is left once sends are refused. */
#ifndef RJ_STORAGE_CARRY_H
#define RJ_STORAGE_CARRY_H

#include "storage/pending.h"

/* Until this is called the store writes no record of its own, and keeps a segment for as long as a
 * record in it waits. */
void rj_store_allow_carrying(rj_store *store);

/* Moves the waiters of a line that lie below both `end` and `log_offset`, in their order. */
rj_status rj_carry_line(rj_store *store, int line, int64_t end, int64_t log_offset, rj_error *err);

/* Tries to leave no waiter below `log_offset`, durably, and tells whether none is left. */
rj_status rj_carry_past(rj_store *store, int64_t log_offset, bool *is_clear, rj_error *err);

#endif
