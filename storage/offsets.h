/* Consumer groups as the store knows them: each one's settings, which are JSON that it does not
 * read, and its offset in each queue. Offsets live in memory and reach LMDB twice a second. */
#ifndef RJ_STORAGE_OFFSETS_H
#define RJ_STORAGE_OFFSETS_H

#include "common/kv.h"
#include "storage/catalog.h"
#include "storage/change.h"

enum { RJ_GROUP_MAX_BYTES = 255, RJ_OFFSET_SAVE_INTERVAL_MS = 500 };

/* These three never block. `group` is a checked name; the offset is not negative. */
rj_status rj_store_commit_offset(rj_store *store, rj_str group, struct rj_topic *topic,
                                 int32_t queue_id, int64_t queue_offset, rj_error *err);
/* -1 if there is none. */
int64_t rj_store_committed_offset(rj_store *store, rj_str group, struct rj_topic *topic,
                                  int32_t queue_id);
/* Visits all offsets by topic and then by queue, under the state lock. */
typedef void rj_offset_visitor(void *context, rj_str group, rj_str topic, int32_t queue_id,
                               int64_t queue_offset);
void rj_store_each_offset(rj_store *store, rj_offset_visitor *visit, void *context);

/* On a replica: adds its local offsets (mirror.h), as changes. Never blocks. */
void rj_store_list_local_offsets(rj_store *store, rj_buf *changes);

/* On RJ_OK these are on disk. */
rj_status rj_store_save_offsets(rj_store *store, rj_error *err);
rj_status rj_store_put_group(rj_store *store, rj_str group, rj_str json, rj_error *err);
rj_status rj_store_delete_group(rj_store *store, rj_str group, bool with_offsets, rj_error *err);

/* Visits each group's name and JSON, or just those of `only` unless that is absent. */
rj_status rj_store_each_group(rj_store *store, rj_str only, rj_kv_visitor *visit, void *context,
                              rj_error *err);

/* For the mirror: takes over an offset; and removes those that a listing has not named. */
rj_status rj_offsets_follow(rj_store *store, const struct rj_change *change, rj_error *err);
void rj_offsets_doubt(rj_store *store);
rj_status rj_offsets_drop_doubted(rj_store *store, rj_error *err);

/* For the engine. */
struct rj_cursor;
struct rj_change rj_cursor_change(const struct rj_cursor *cursor); /* Under the state lock. */
rj_status rj_offsets_load(rj_txn *txn, const rj_buf *topics_by_id, rj_error *err);
void rj_offsets_put_row(rj_txn *txn, const struct rj_queue *queue, rj_str group,
                        int64_t queue_offset);
/* Durably lowers each offset to its queue's end. Needs the catalog lock or an unopened store. */
rj_status rj_offsets_clamp(rj_store *store, rj_error *err);
void rj_offsets_step(void *context);

#endif
