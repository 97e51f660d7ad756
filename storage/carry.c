#include "storage/carry.h"

#include "storage/append.h"
#include "storage/flush.h"

enum { BATCH_BYTES = 1 << 20, CONFIRM_PATIENCE_MS = 1000, CONFIRM_POLL_MS = 5 };

void rj_store_allow_carrying(rj_store *store)
{
    store->pending.may_carry = true;
}

struct carrier {
    rj_store *store;
    rj_batch *batch;
    rj_buf bytes, changes;
};

static rj_status add_copy(struct carrier *carrier, const struct rj_waiter *waiter, rj_error *err)
{
    struct rj_record record;
    rj_error why;
    rj_status rc =
        rj_pending_read(carrier->store, waiter->id, true, &carrier->bytes, &record, &why);
    /* Apache has a delay's due time only in its entry. */
    rj_buf_clear(&carrier->changes);
    if (rj_tag_code_is_time(waiter->entry.tag_code))
        rj_properties_add_int(&carrier->changes, RJ_PROPERTY_DUE, waiter->entry.tag_code);
    if (rc == RJ_OK)
        rc = carrier->changes.failed ? rj_error_nomem(&why)
                                     : rj_pending_move(carrier->batch, waiter->id, &record,
                                                       rj_buf_str(&carrier->changes), &why);
    if (rc == RJ_ECORRUPT || rc == RJ_ETOOBIG) { /* It must not keep the disk from being cleaned. */
        rj_log_limited(carrier->store->logger, &carrier->store->loss_reports, RJ_LOG_ERROR,
                       "deleting a waiting message that cannot be carried forward: %s", why.text);
        rc = rj_pending_drop(carrier->batch, waiter->id, (uint32_t)waiter->entry.size_bytes, &why);
    }
    if (rc == RJ_OK || rc == RJ_ENOTFOUND || rc == RJ_EBUSY)
        return RJ_OK;
    return rj_error_set(err, rc, "%s", why.text);
}

/* Moves some of them, and says how many. */
static rj_status carry_some(struct carrier *carrier, const struct rj_waiter *waiters, size_t *count,
                            rj_error *err)
{
    rj_status rc = RJ_OK;
    size_t done = 0;
    rj_pending_lock_moves(carrier->store);
    while (done < *count && rc == RJ_OK && carrier->batch->bytes.size < BATCH_BYTES)
        rc = add_copy(carrier, &waiters[done++], err);
    if (rc == RJ_OK)
        rc = rj_store_write(carrier->store, carrier->batch, err);
    rj_batch_clear(carrier->batch);
    rj_pending_unlock_moves(carrier->store);
    *count = done;
    return rc;
}

static rj_status carry(struct carrier *carrier, rj_pending_id from, rj_pending_id end,
                       int64_t log_offset, rj_error *err)
{
    int64_t copies_from = carrier->store->written;
    for (int64_t last_due_ms = INT64_MIN;;) {
        struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
        size_t listed, count = 0;
        RJ_TRY(rj_pending_list(carrier->store, &from, waiters, &listed, err));
        /* Those that are due in one millisecond come in the order of their ids, so they move
         * together. */
        for (int64_t due_ms = last_due_ms; count < listed && waiters[count].id < end; count++) {
            struct rj_entry entry = waiters[count].entry;
            bool follows = entry.tag_code == due_ms && rj_tag_code_is_time(due_ms);
            if (entry.log_offset >= (follows ? copies_from : RJ_MIN(log_offset, copies_from)))
                break;
            due_ms = entry.tag_code;
        }
        if (count == 0)
            return RJ_OK;
        RJ_TRY(carry_some(carrier, waiters, &count, err));
        from = waiters[count - 1].id + 1;
        last_due_ms = waiters[count - 1].entry.tag_code;
    }
}

rj_status rj_carry_line(rj_store *store, int line, int64_t end, int64_t log_offset, rj_error *err)
{
    struct carrier carrier = {.store = store};
    RJ_TRY(rj_batch_new(store, &carrier.batch, err));
    carrier.batch->ignores_watermarks = true;
    rj_status rc =
        carry(&carrier, rj_pending_id_of(line, 0), rj_pending_id_of(line, end), log_offset, err);
    rj_batch_free(carrier.batch);
    rj_buf_free(&carrier.bytes);
    rj_buf_free(&carrier.changes);
    return rc;
}

static rj_status has_waiter_below(rj_store *store, int line, int64_t log_offset, bool *has,
                                  rj_error *err)
{
    struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
    size_t count;
    RJ_TRY(
        rj_pending_list(store, &(rj_pending_id){rj_pending_id_of(line, 0)}, waiters, &count, err));
    *has = count > 0 && waiters[0].entry.log_offset < log_offset;
    return RJ_OK;
}

rj_status rj_carry_past(rj_store *store, int64_t log_offset, bool *is_clear, rj_error *err)
{
    /* Otherwise a store that holds little else would copy itself for ever. */
    bool pays = store->written - store->log.start >= 2 * store->pending.bytes;
    bool has = false;
    for (int line = rj_line_of(rj_pending_next(store, 0)); line < RJ_LINE_COUNT && !has;
         line = rj_line_of(rj_pending_next(store, rj_pending_id_of(line + 1, 0)))) {
        if (pays && store->pending.may_carry)
            RJ_TRY(rj_carry_line(store, line, RJ_LINE_LENGTH, log_offset, err));
        RJ_TRY(has_waiter_below(store, line, log_offset, &has, err));
    }
    *is_clear = false;
    if (has)
        return RJ_OK;
    /* Whatever has settled them must not be lost, or cut off, once they are gone. */
    int64_t settled_below = store->pending.settled_below;
    RJ_TRY(rj_flush(store, err));
    for (int waited_ms = 0; store->confirmed < settled_below && waited_ms < CONFIRM_PATIENCE_MS &&
                            rj_worker_pause(&store->cleaner, CONFIRM_POLL_MS);)
        waited_ms += CONFIRM_POLL_MS;
    *is_clear = store->confirmed >= settled_below;
    return RJ_OK;
}
