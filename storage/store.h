/* The store as a whole, for the layers above it. <ramjet/store.h> is the part that is public. */
#ifndef RJ_STORAGE_STORE_H
#define RJ_STORAGE_STORE_H

#include <ramjet/store.h>

#include "storage/conf.h"

enum { RJ_STORE_DESCRIPTORS_MAX = 224 }; /* The most that a store keeps open. */

/* rj_store_open with settings that are borrowed until the store closes, and may change. */
rj_status rj_store_open_live(const char *directory, const rj_store_conf *conf, rj_store **out,
                             rj_error *err);

/* Frees the store and writes nothing more, as if the process had died. For tests. */
void rj_store_abandon(rj_store *store);

#endif
