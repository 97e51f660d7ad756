/* Bringing derived state in line with the log: at opening, and when the log is cut.
 *
 * A queue whose files have lost entries, or point past the cut, is rewound to its last good entry.
 * The log is replayed from the checkpoint, or from the earliest rewind. The first record that is
 * not sound ends it: at or above the checkpoint that is a torn tail, which is erased; below, it is
 * damage, which is reported and left as it is. */
#ifndef RJ_STORAGE_RECOVERY_H
#define RJ_STORAGE_RECOVERY_H

#include <ramjet/store.h>

/* After the state has been loaded, and before any other thread knows the store. */
rj_status rj_recover(rj_store *store, rj_error *err);

/* Durably drops the log from `log_offset` on, where a record must begin, for a replica that has
 * diverged. Queues and consumer offsets go back with it. A failure to find that record changes
 * nothing; after any other the store takes no writes until it is reopened. */
rj_status rj_store_truncate(rj_store *store, int64_t log_offset, rj_error *err);

/* Applies the log again from the record at `log_offset` on, for the sake of topics that a replica
 * has come to know late. After a failure the store takes no writes until it is reopened. */
rj_status rj_store_replay(rj_store *store, int64_t log_offset, rj_error *err);

#endif
