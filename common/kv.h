/* LMDB with named tables, our errors, and the file seam's fault hook on every commit.
 *
 * A transaction's first failure is sticky: later calls do nothing and rj_txn_commit reports it,
 * so a writer checks once. Strings that a transaction hands out die with it, or with its next
 * change. A transaction stays on the thread that began it; one writes at a time. */
#ifndef RJ_COMMON_KV_H
#define RJ_COMMON_KV_H

#include "common/fs.h"

typedef struct rj_kv rj_kv;

typedef struct rj_txn {
    rj_kv *kv;
    struct MDB_txn *mdb;
    int failure;
} rj_txn;

/* Opens the file and its tables, creating them unless the mode is RJ_OPEN_READ. Later calls name a
 * table by its position. */
rj_status rj_kv_open(rj_fs *fs, const char *path, enum rj_open_mode mode, const char *const *tables,
                     size_t table_count, rj_kv **out, rj_error *err);
void rj_kv_close(rj_kv *kv); /* Takes NULL. */
/* Writes the state as of one moment to a new file, which the caller syncs. Writers go on. */
rj_status rj_kv_copy(rj_kv *kv, const char *path, rj_error *err);

rj_txn rj_txn_read(rj_kv *kv);
rj_txn rj_txn_write(rj_kv *kv);
/* Ends either kind. On RJ_OK the changes are on disk and every read was sound. */
rj_status rj_txn_commit(rj_txn *txn, rj_error *err);
void rj_txn_abort(rj_txn *txn);

/* Whether the transaction has failed so far. */
rj_status rj_txn_status(const rj_txn *txn, rj_error *err);

/* RJ_NO_STR if absent. */
rj_str rj_txn_get(rj_txn *txn, int table, rj_str key);
void rj_txn_put(rj_txn *txn, int table, rj_str key, rj_str value);
/* Also fails the transaction if `value` ran out of memory. */
void rj_txn_put_buf(rj_txn *txn, int table, rj_str key, const rj_buf *value);
void rj_txn_delete(rj_txn *txn, int table, rj_str key); /* Absent is fine. */
void rj_txn_delete_up_to(rj_txn *txn, int table, rj_str last_key);
/* An empty prefix empties the table. */
void rj_txn_delete_prefix(rj_txn *txn, int table, rj_str prefix);

/* Visits a table in key order, until `visit` fails. */
typedef rj_status rj_kv_visitor(void *context, rj_str key, rj_str value, rj_error *err);
rj_status rj_txn_each(rj_txn *txn, int table, rj_kv_visitor *visit, void *context, rj_error *err);

#endif
