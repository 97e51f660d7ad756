#include "common/kv.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Address space only; the file grows as it is used. */
#define MAP_BYTES ((size_t)16 << 30)
enum { HEADROOM_BYTES = 512 << 10 };

struct rj_kv {
    rj_fs *fs;
    MDB_env *env;
    char *path;
    int64_t reserved_bytes; /* Under LMDB's lock for writers. */
    MDB_dbi tables[];
};

static MDB_val to_val(rj_str str)
{
    return (MDB_val){str.size, (void *)(str.data ? str.data : "")};
}

static rj_str to_str(MDB_val val)
{
    return (rj_str){val.mv_data, val.mv_size};
}

static rj_status describe(const rj_kv *kv, int failure, rj_error *err)
{
    if (failure > 0)
        return rj_error_errno(err, failure, "%s", kv->path);
    bool damaged = failure == MDB_CORRUPTED || failure == MDB_INVALID ||
                   failure == MDB_PAGE_NOTFOUND || failure == MDB_VERSION_MISMATCH;
    rj_status rc = damaged ? RJ_ECORRUPT : failure == MDB_MAP_FULL ? RJ_ENOSPC : RJ_EIO;
    return rj_error_set(err, rc, "%s: %s", kv->path, mdb_strerror(failure));
}

static rj_txn begin(rj_kv *kv, unsigned flags)
{
    rj_txn txn = {.kv = kv};
    txn.failure = mdb_txn_begin(kv->env, NULL, flags, &txn.mdb);
    return txn;
}

/* LMDB would die of SIGBUS. It may itself leave the last few pages unwritten. */
static rj_status check_length(const rj_kv *kv, rj_error *err)
{
    MDB_envinfo info;
    struct stat status;
    mdb_env_info(kv->env, &info);
    if (stat(kv->path, &status) == 0 &&
        (size_t)status.st_size < (info.me_last_pgno + 1) * (size_t)getpagesize() / 2)
        return rj_error_set(err, RJ_ECORRUPT,
                            "%s has been cut short; restore it, or remove it to go on from the "
                            "topics and offsets of the last clean stop",
                            kv->path);
    return RJ_OK;
}

static rj_status open_tables(rj_kv *kv, unsigned read_only, const char *const *tables, size_t count,
                             rj_error *err)
{
    int failure = mdb_env_create(&kv->env);
    if (failure == 0)
        failure = mdb_env_set_mapsize(kv->env, MAP_BYTES);
    if (failure == 0)
        failure = mdb_env_set_maxdbs(kv->env, (MDB_dbi)count);
    if (failure == 0)
        failure = mdb_env_open(kv->env, kv->path, MDB_NOSUBDIR | MDB_NOTLS | read_only, 0666);
    if (failure != 0)
        return describe(kv, failure, err);
    RJ_TRY(check_length(kv, err));
    rj_txn txn = begin(kv, read_only);
    for (size_t i = 0; i < count && txn.failure == 0; i++)
        txn.failure = mdb_dbi_open(txn.mdb, tables[i], read_only ? 0 : MDB_CREATE, &kv->tables[i]);
    return rj_txn_commit(&txn, err);
}

rj_status rj_kv_open(rj_fs *fs, const char *path, enum rj_open_mode mode, const char *const *tables,
                     size_t table_count, rj_kv **out, rj_error *err)
{
    *out = NULL;
    rj_kv *kv = calloc(1, sizeof *kv + table_count * sizeof(MDB_dbi));
    if (!kv)
        return rj_error_nomem(err);
    kv->fs = fs;
    kv->path = rj_str_copy(rj_str_of(path));
    unsigned read_only = mode == RJ_OPEN_READ ? MDB_RDONLY : 0;
    rj_status rc =
        kv->path ? open_tables(kv, read_only, tables, table_count, err) : rj_error_nomem(err);
    if (rc != RJ_OK) {
        rj_kv_close(kv);
        return rc;
    }
    *out = kv;
    return RJ_OK;
}

void rj_kv_close(rj_kv *kv)
{
    if (!kv)
        return;
    if (kv->env)
        mdb_env_close(kv->env);
    free(kv->path);
    free(kv);
}

rj_status rj_kv_copy(rj_kv *kv, const char *path, rj_error *err)
{
    int failure = mdb_env_copy2(kv->env, path, MDB_CP_COMPACT);
    if (failure == 0)
        return RJ_OK;
    rj_status rc = describe(kv, failure, err);
    return rj_error_wrap(err, rc, "make the copy %s", path);
}

rj_txn rj_txn_read(rj_kv *kv)
{
    return begin(kv, MDB_RDONLY);
}

/* Keeps blocks allocated past the file's end, so that on a full disk offsets are still saved and
 * topics deleted. */
static void keep_headroom(rj_kv *kv)
{
    MDB_envinfo info;
    int fd;
    mdb_env_info(kv->env, &info);
    mdb_env_get_fd(kv->env, &fd);
    int64_t used_bytes = (int64_t)(info.me_last_pgno + 1) * getpagesize();
    if (used_bytes + HEADROOM_BYTES > kv->reserved_bytes &&
        fallocate(fd, FALLOC_FL_KEEP_SIZE, used_bytes, 2 * HEADROOM_BYTES) == 0)
        kv->reserved_bytes = used_bytes + 2 * HEADROOM_BYTES;
}

rj_txn rj_txn_write(rj_kv *kv)
{
    mdb_reader_check(kv->env, NULL); /* A tool that was killed would keep old pages from reuse. */
    rj_txn txn = begin(kv, 0);
    if (txn.failure == 0)
        keep_headroom(kv);
    return txn;
}

rj_status rj_txn_status(const rj_txn *txn, rj_error *err)
{
    return txn->failure == 0 ? RJ_OK : describe(txn->kv, txn->failure, err);
}

void rj_txn_abort(rj_txn *txn)
{
    if (txn->mdb)
        mdb_txn_abort(txn->mdb);
    txn->mdb = NULL;
}

rj_status rj_txn_commit(rj_txn *txn, rj_error *err)
{
    rj_fs *fs = txn->kv->fs;
    if (txn->failure == 0)
        txn->failure = fs->ops->before_commit(fs);
    if (txn->failure == 0) {
        txn->failure = mdb_txn_commit(txn->mdb);
        txn->mdb = NULL;
    }
    rj_txn_abort(txn);
    return rj_txn_status(txn, err);
}

/* Records a result, and tells whether the call found what it looked for. */
static bool found(rj_txn *txn, int result)
{
    if (result != 0 && result != MDB_NOTFOUND)
        txn->failure = result;
    return result == 0;
}

rj_str rj_txn_get(rj_txn *txn, int table, rj_str key)
{
    MDB_val k = to_val(key), value;
    if (txn->failure == 0 && found(txn, mdb_get(txn->mdb, txn->kv->tables[table], &k, &value)))
        return to_str(value);
    return RJ_NO_STR;
}

void rj_txn_put(rj_txn *txn, int table, rj_str key, rj_str value)
{
    MDB_val k = to_val(key), v = to_val(value);
    if (txn->failure == 0)
        txn->failure = mdb_put(txn->mdb, txn->kv->tables[table], &k, &v, 0);
}

void rj_txn_put_buf(rj_txn *txn, int table, rj_str key, const rj_buf *value)
{
    if (value->failed && txn->failure == 0)
        txn->failure = ENOMEM;
    rj_txn_put(txn, table, key, rj_buf_str(value));
}

void rj_txn_delete(rj_txn *txn, int table, rj_str key)
{
    MDB_val k = to_val(key);
    if (txn->failure == 0)
        found(txn, mdb_del(txn->mdb, txn->kv->tables[table], &k, NULL));
}

static MDB_cursor *open_cursor(rj_txn *txn, int table)
{
    MDB_cursor *cursor = NULL;
    if (txn->failure == 0)
        txn->failure = mdb_cursor_open(txn->mdb, txn->kv->tables[table], &cursor);
    return txn->failure == 0 ? cursor : NULL;
}

void rj_txn_delete_up_to(rj_txn *txn, int table, rj_str last_key)
{
    MDB_cursor *cursor = open_cursor(txn, table);
    if (!cursor)
        return;
    MDB_val last = to_val(last_key), key, value;
    while (found(txn, mdb_cursor_get(cursor, &key, &value, MDB_FIRST)) &&
           mdb_cmp(txn->mdb, txn->kv->tables[table], &key, &last) <= 0 &&
           found(txn, mdb_cursor_del(cursor, 0)))
        continue;
    mdb_cursor_close(cursor);
}

void rj_txn_delete_prefix(rj_txn *txn, int table, rj_str prefix)
{
    if (prefix.size == 0) {
        if (txn->failure == 0)
            txn->failure = mdb_drop(txn->mdb, txn->kv->tables[table], 0);
        return;
    }
    MDB_cursor *cursor = open_cursor(txn, table);
    if (!cursor)
        return;
    for (;;) {
        MDB_val key = to_val(prefix), value;
        if (!found(txn, mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE)) ||
            !rj_str_starts_with(to_str(key), prefix) || !found(txn, mdb_cursor_del(cursor, 0)))
            break;
    }
    mdb_cursor_close(cursor);
}

rj_status rj_txn_each(rj_txn *txn, int table, rj_kv_visitor *visit, void *context, rj_error *err)
{
    rj_status rc = RJ_OK;
    MDB_cursor *cursor = open_cursor(txn, table);
    if (cursor) {
        MDB_val key, value;
        while (rc == RJ_OK && found(txn, mdb_cursor_get(cursor, &key, &value, MDB_NEXT)))
            rc = visit(context, to_str(key), to_str(value), err);
        mdb_cursor_close(cursor);
    }
    return txn->failure == 0 ? rc : describe(txn->kv, txn->failure, err);
}
