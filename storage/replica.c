#include "storage/replica.h"

#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/flush.h"
#include "storage/meta.h"
#include "storage/offsets.h"
#include "storage/scan.h"
#include "storage/segments.h"

struct rj_log_state rj_store_log_state(const rj_store *store)
{
    /* In this order, so that none is past the one after it. */
    struct rj_log_state state = {.start = store->log.start,
                                 .segment_bytes = store->log.segment_bytes,
                                 .was_torn = store->was_torn,
                                 .is_damaged = store->damaged};
    state.confirmed = store->confirmed;
    state.kept = rj_store_kept(store);
    state.written = store->written;
    return state;
}

void rj_store_limit_confirmed(rj_store *store, int64_t log_offset)
{
    rj_state_lock(store);
    /* Past the end, another master's records may come, which it neither covers nor bounds. */
    if (log_offset != INT64_MAX)
        log_offset = RJ_MIN(log_offset, store->written);
    store->confirm_limit = RJ_MAX(log_offset, store->confirmed);
    rj_advance_confirmed(store);
    rj_state_unlock(store);
}

rj_status rj_store_lead(rj_store *store, rj_error *err)
{
    RJ_TRY(rj_flush(store, err));
    /* Offsets and topics come ahead of the log. Left past its end, the first would skip the
     * messages to come, and the second disown them. */
    pthread_mutex_lock(&store->catalog_lock);
    rj_status rc = rj_offsets_clamp(store, err);
    if (rc == RJ_OK)
        rc = rj_catalog_clamp(store, store->written, err);
    pthread_mutex_unlock(&store->catalog_lock);
    store->is_replica = rc != RJ_OK;
    return rc;
}

void rj_store_resign(rj_store *store)
{
    store->pending.may_carry = false;
}

rj_status rj_store_read_raw(rj_store *store, int64_t log_offset, int64_t end, rj_buf *out,
                            bool *stamped, rj_error *err)
{
    end = RJ_MIN(end, rj_segment_end(&store->log, log_offset));
    end = RJ_MIN(end, rj_stamps_next_change(store, log_offset));
    *stamped = rj_stamps_cover(store, log_offset);
    struct rj_extent extent = {log_offset, (size_t)(end - log_offset)};
    char *at = rj_buf_reserve(out, extent.size);
    if (!at)
        return rj_error_nomem(err);
    RJ_TRY(rj_commitlog_gather(&store->log, at, &extent, 1, true, err));
    out->size += extent.size;
    return RJ_OK;
}

rj_status rj_store_checksum(rj_store *store, int64_t from, int64_t to, uint32_t *crc, rj_error *err)
{
    rj_buf bytes = {0};
    rj_status rc = RJ_OK;
    for (bool stamped; from + (int64_t)bytes.size < to && rc == RJ_OK;)
        rc = rj_store_read_raw(store, from + (int64_t)bytes.size, to, &bytes, &stamped, err);
    *crc = rj_crc32(0, bytes.data, bytes.size);
    rj_buf_free(&bytes);
    return rc;
}

rj_status rj_store_verify(rj_store *store, int64_t from, int64_t to, rj_error *err)
{
    struct rj_scan scan = {.store = store, .log_offset = rj_segment_start(&store->log, from)};
    struct rj_record record;
    rj_status rc;
    while ((rc = rj_scan_next(&scan, to, &record, err)) == RJ_OK)
        continue;
    rj_scan_free(&scan);
    if (rc == RJ_ENOTFOUND && scan.log_offset >= to)
        return RJ_OK;
    rj_scan_locate(&store->log, scan.log_offset, err);
    if (rc != RJ_ENOTFOUND && rc != RJ_ECORRUPT)
        return rc;
    store->damaged = true;
    return RJ_ECORRUPT;
}

static rj_status copy_out(rj_store *store, int64_t from, rj_file *file, rj_error *err)
{
    enum { STEP_BYTES = 1 << 20 };
    rj_buf bytes = {0};
    rj_status rc = RJ_OK;
    for (int64_t at = from, end = store->written; at < end && rc == RJ_OK;
         at += (int64_t)bytes.size) {
        rj_buf_clear(&bytes);
        rc =
            rj_store_read_raw(store, at, RJ_MIN(end, at + STEP_BYTES), &bytes, &(bool){false}, err);
        if (rc == RJ_OK)
            rc = rj_file_write(file, bytes.data, bytes.size, at - from, err);
    }
    rj_buf_free(&bytes);
    return rc == RJ_OK ? rj_file_sync(file, err) : rc;
}

rj_status rj_store_copy_tail(rj_store *store, int64_t log_offset, rj_path *path, rj_error *err)
{
    rj_path_format(path, "%s/ramjet/cut-" RJ_POSITION_NAME "-%" PRId64, store->directory,
                   log_offset, rj_store_now_ms(store));
    rj_file *file;
    RJ_TRY(rj_file_open(store->fs, path->text, RJ_OPEN_CREATE, &file, err));
    rj_status rc = copy_out(store, log_offset, file, err);
    rj_file_close(file);
    if (rc != RJ_OK)
        (void)rj_fs_remove(store->fs, path->text, NULL);
    rj_path parent;
    return rc == RJ_OK ? rj_fs_sync_directory(store->fs, rj_path_parent(&parent, path->text), err)
                       : rc;
}

static rj_status move_empty_log(rj_store *store, int64_t log_offset, rj_error *err)
{
    /* With no segment left, a crash leaves a log that is empty at 0. */
    RJ_TRY(rj_checkpoint_locked(store, RJ_FILE_ALL_TAILS, err));
    RJ_TRY(rj_checkpoint_reset(store, (struct rj_checkpoint){0, 0}, err));
    RJ_TRY(rj_commitlog_move(&store->log, log_offset, err));
    rj_state_lock(store);
    store->written = store->synced = log_offset;
    if (store->confirm_limit != INT64_MAX)
        store->confirm_limit = log_offset;
    rj_advance_confirmed(store);
    rj_state_unlock(store);
    return rj_stamps_set_from(store, log_offset, true, err);
}

rj_status rj_store_begin_at(rj_store *store, int64_t log_offset, rj_error *err)
{
    if (store->written != store->log.start || log_offset < store->written ||
        log_offset % store->log.segment_bytes != 0)
        return rj_error_set(err, RJ_EINVAL, "this log cannot begin at %" PRId64, log_offset);
    if (log_offset == store->written)
        return RJ_OK;
    rj_store_lock_all(store);
    rj_error why;
    rj_status rc = move_empty_log(store, log_offset, &why);
    if (rc != RJ_OK)
        rj_store_fail(store, &why);
    rj_store_unlock_all(store);
    return rc == RJ_OK ? rc : rj_error_set(err, rc, "%s", why.text);
}

/* Tells how many of the bytes are done with. */
static rj_status append_whole(struct rj_inflow *inflow, rj_str bytes, bool stamped, size_t *done,
                              rj_error *err)
{
    rj_store *store = inflow->store;
    for (int64_t taken = 1; taken > 0 && *done < bytes.size;) {
        rj_str rest = {bytes.data + *done, bytes.size - *done};
        if (inflow->vet)
            RJ_TRY(inflow->vet(inflow->context, rest, &rest.size, err));
        RJ_TRY(rj_store_write_raw(store, store->written, rest, stamped, &taken, err));
        *done = RJ_MIN(bytes.size, *done + (size_t)taken);
        taken *= inflow->vet != NULL;
    }
    rj_checkpoint_if_behind(store);
    return RJ_OK;
}

rj_status rj_inflow_add(struct rj_inflow *inflow, int64_t log_offset, rj_str bytes, bool stamped,
                        rj_error *err)
{
    if (log_offset != inflow->received)
        return rj_error_set(err, RJ_ECORRUPT, "log offset %" PRId64 " came in place of %" PRId64,
                            log_offset, inflow->received);
    inflow->received += (int64_t)bytes.size;
    /* The log has passed over what fills the end of a segment. */
    size_t passed = (size_t)RJ_MAX(0, inflow->store->written - log_offset), done = 0;
    if (passed >= bytes.size)
        return RJ_OK;
    bytes = (rj_str){bytes.data + passed, bytes.size - passed};
    rj_buf *partial = &inflow->partial;
    if (partial->size == 0) {
        RJ_TRY(append_whole(inflow, bytes, stamped, &done, err));
        rj_buf_add(partial, bytes.data + done, bytes.size - done);
    } else if (rj_buf_add_str(partial, bytes), !partial->failed) {
        RJ_TRY(append_whole(inflow, rj_buf_str(partial), stamped, &done, err));
        rj_buf_drop(partial, done);
    }
    return partial->failed ? rj_error_nomem(err) : RJ_OK;
}

void rj_inflow_free(struct rj_inflow *inflow)
{
    rj_buf_free(&inflow->partial);
}

rj_status rj_store_load_history(rj_store *store, rj_buf *numbers, rj_error *err)
{
    rj_txn txn = rj_txn_read(store->kv);
    size_t count = rj_txn_get(&txn, RJ_TABLE_META, RJ_STR(RJ_META_HISTORY)).size / sizeof(int64_t);
    rj_buf_clear(numbers);
    rj_status rc =
        rj_buf_extend(numbers, count * sizeof(int64_t))
            ? rj_meta_get(&txn, RJ_META_HISTORY, RJ_BUF_ITEMS(numbers, int64_t), count, err)
            : rj_error_nomem(err);
    rj_txn_abort(&txn);
    return rc;
}

rj_status rj_store_save_history(rj_store *store, const rj_buf *numbers, rj_error *err)
{
    if (numbers->failed)
        return rj_error_nomem(err);
    rj_txn txn = rj_txn_write(store->kv);
    rj_meta_put(&txn, RJ_META_HISTORY, RJ_BUF_ITEMS(numbers, int64_t),
                RJ_BUF_COUNT(numbers, int64_t));
    return rj_txn_commit(&txn, err);
}
