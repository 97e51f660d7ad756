/* Emptying a replica's store, so that it can copy its master afresh. What it held may be the last
 * copy of something, so its segments go to aside-TIME/ among the segments, and its state to
 * ramjet/aside-TIME/. No directory is renamed, since any may be a link or a mount point. */
#ifndef RJ_STORAGE_SET_ASIDE_H
#define RJ_STORAGE_SET_ASIDE_H

#include "storage/store.h"

#define RJ_ASIDE_PREFIX "aside-"

/* Stands for the time while the move is under way. A store that has it in ramjet/ does not open. */
#define RJ_ASIDE_UNFINISHED RJ_ASIDE_PREFIX "unfinished"

/* The store is closed. Goes on with a move that was interrupted. */
rj_status rj_store_set_aside(const char *directory, const rj_store_conf *conf, rj_error *err);

/* Deletes what was set aside, if the log is now the same one again and has reached its last
 * segment. RJ_EBUSY names one that stays. May block. */
rj_status rj_store_drop_aside(rj_store *store, rj_error *err);

#endif
