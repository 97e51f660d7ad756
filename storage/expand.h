/* Undoing cold compression, so that Apache's broker can read the log. */
#ifndef RJ_STORAGE_EXPAND_H
#define RJ_STORAGE_EXPAND_H

#include "storage/tool.h"

/* Takes the store's lock, makes every segment plain, and says how many were cold. It begins only
 * if the disk has room for all. If it is interrupted, another call finishes the work. */
rj_status rj_store_expand(const struct rj_tool *tool, int64_t *expanded_count, rj_error *err);

#endif
