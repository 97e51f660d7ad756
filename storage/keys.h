/* The key index as part of the store: bringing it to disk, and queries.
 *
 * Its progress is a checkpoint of its own, which runs just ahead of the queues'. Recovery adds the
 * keys of the records from there on, so an index that is missing or behind is rebuilt. */
#ifndef RJ_STORAGE_KEYS_H
#define RJ_STORAGE_KEYS_H

#include "common/record.h"
#include "storage/catalog.h"

struct rj_key_query {
    rj_str topic, key;
    bool unique_only; /* The key must be the message's unique key, not just one of its KEYS. */
    int64_t begin_ms, end_ms; /* Of the store time, both included. */
    int64_t below_log_offset; /* Only records before this place; 0 for all. */
    size_t max_count;
    size_t max_bytes; /* The first record always fits. */

    /* Results. */
    size_t count;
    int64_t indexed_log_offset; /* The answer covers the log up to here. */
};

/* Adds to `out` the records that have the key, newest first, each once. Only those that their
 * queues still hold are found. May block. */
rj_status rj_store_query_keys(rj_store *store, struct rj_key_query *query, rj_buf *out,
                              rj_error *err);

/* For the engine. */

/* Loads the index. If LMDB's meta table has no row "index", the files that are there are taken at
 * their headers' word: they are Apache's. */
rj_status rj_keys_load(rj_store *store, rj_error *err);

/* These need the checkpoint lock. The first makes the keys below a synced offset durable; with
 * `complete`, it leaves the files as Apache reads them. */
rj_status rj_keys_checkpoint(rj_store *store, int64_t log_offset, bool complete, rj_error *err);
rj_status rj_keys_rewind(rj_store *store, int64_t log_offset, rj_error *err);
/* Removes the files that point only below the log's start. */
rj_status rj_keys_drop_expired(rj_store *store, rj_error *err);

#endif
