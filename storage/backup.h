/* A copy of a store as of one moment, whether or not a broker is running on it.
 *
 * It holds what cannot be derived: the log and LMDB. Queues and the key index change in place
 * under a broker, so they are left for the copy's first start to rebuild. */
#ifndef RJ_STORAGE_BACKUP_H
#define RJ_STORAGE_BACKUP_H

#include "storage/tool.h"

/* Makes the directory `target`, which must not exist, and says which part of the log it holds. It
 * appears whole and durable, or not at all. Keeps a descriptor open for each segment. */
rj_status rj_store_backup(const struct rj_tool *tool, const char *target,
                          struct rj_log_range *copied, rj_error *err);

#endif
