/* The store as a whole, for the layers above it. <ramjet/store.h> is the part that is public. */
#ifndef RJ_STORAGE_STORE_H
#define RJ_STORAGE_STORE_H

#include <ramjet/store.h>

#include "storage/conf.h"

enum { RJ_STORE_DESCRIPTORS_MAX = 224 }; /* The most that a store keeps open. */

/* rj_store_open with settings that are borrowed until the store closes, and may change. */
rj_status rj_store_open_live(const char *directory, const rj_store_conf *conf, rj_store **out,
                             rj_error *err);

/* Loads a store as of its last checkpoint, for tools that look at one. It takes no lock, runs no
 * recovery and changes nothing, so it works on a store that is damaged or in use. All three
 * positions stand at the checkpoint. Only scans, fetches and queries may follow. */
rj_status rj_store_inspect(const char *directory, const rj_store_conf *conf, rj_store **out,
                           rj_error *err);

/* While a store opens: a copy in memory of what its LMDB holds, with no log loaded. Close it after
 * a failure too. */
rj_status rj_store_open_twin(rj_store *store, rj_store **out, rj_error *err);
void rj_store_close_twin(rj_store *twin);

/* The clock that store times are taken from. */
int64_t rj_store_now_ms(const rj_store *store);

/* Frees the store and writes nothing more, as if the process had died. */
void rj_store_abandon(rj_store *store);

#endif
