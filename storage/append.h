/* Growing the log. An append that fails is undone, and the next may succeed. */
#ifndef RJ_STORAGE_APPEND_H
#define RJ_STORAGE_APPEND_H

#include "storage/batch.h"

/* Writes a batch and applies it, without waiting for a sync. Each item gets its status and, if
 * that is RJ_OK, its offsets. An item that is omitted, or whose topic was deleted, gets
 * RJ_ENOTFOUND and is passed over; any other failure ends the batch and is returned. */
rj_status rj_store_write(rj_store *store, rj_batch *batch, rj_error *err);

/* Appends another log's bytes unchanged, for a replica. They begin at this log's end, and may stop
 * in the middle of a record: `*taken` tells how far the log grew, which after an end-of-segment
 * marker can be more than was given. `stamped` says that the source vouches for every record's
 * checksum. RJ_ECORRUPT stops at a record that is not sound. */
rj_status rj_store_write_raw(rj_store *store, int64_t log_offset, rj_str bytes, bool stamped,
                             int64_t *taken, rj_error *err);

#endif
