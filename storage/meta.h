/* The facts about a store that stand once, in LMDB's meta table. Each is a list of i64. */
#ifndef RJ_STORAGE_META_H
#define RJ_STORAGE_META_H

#include "storage/engine.h"

enum { RJ_FORMAT_VERSION = 1 };

#define RJ_META_FORMAT "format"     /* The version. */
#define RJ_META_GEOMETRY "geometry" /* Bytes in a segment; entries in a queue file. */
#define RJ_META_CHECKPOINT "checkpoint"
#define RJ_META_STAMPED "stamped"
#define RJ_META_INDEX "index"
#define RJ_META_PENDING "pending"
#define RJ_META_HISTORY "history"
#define RJ_META_NEXT_TOPIC_ID "next_topic_id"

void rj_meta_put(rj_txn *txn, const char *key, const int64_t *values, size_t count);
/* Leaves `values` as they are if the key is absent. */
rj_status rj_meta_get(rj_txn *txn, const char *key, int64_t *values, size_t count, rj_error *err);

void rj_meta_put_checkpoint(rj_txn *txn, struct rj_checkpoint checkpoint);

/* The stamped ranges say where every record ends in a checksum that was right when written.
 * Elsewhere such a trailer proves nothing: Apache copies it into retries unchanged. */
rj_status rj_stamps_load(rj_store *store, rj_txn *txn, rj_error *err);

/* Durably says whether the records from `log_offset` on are stamped, and forgets what was known
 * about them. Needs the append lock. */
rj_status rj_stamps_set_from(rj_store *store, int64_t log_offset, bool stamped, rj_error *err);

/* Only the last of these is called under the state lock. */
int64_t rj_stamps_next_change(rj_store *store, int64_t log_offset); /* Or INT64_MAX. */
bool rj_stamps_cover(rj_store *store, int64_t log_offset);
bool rj_stamps_cover_locked(const rj_store *store, int64_t log_offset);

#endif
