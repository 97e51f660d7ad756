/* Emptying a replica's store, so that it can copy its master afresh. What it held may be the last
 * copy of something, so it is renamed, not deleted, until the replica has caught up. */
#ifndef RJ_STORAGE_SET_ASIDE_H
#define RJ_STORAGE_SET_ASIDE_H

#include "storage/store.h"

#define RJ_ASIDE_SUFFIX ".aside"

/* The store is closed. If an earlier one is still aside, that stays and this one is deleted. */
rj_status rj_store_set_aside(const char *directory, const rj_store_conf *conf, rj_error *err);

/* Deletes what was set aside, if anything. */
rj_status rj_store_drop_aside(const char *directory, const rj_store_conf *conf, rj_error *err);

#endif
