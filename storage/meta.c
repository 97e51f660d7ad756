#include "storage/meta.h"

void rj_meta_put(rj_txn *txn, const char *key, const int64_t *values, size_t count)
{
    rj_buf row = {0};
    char *at = rj_buf_extend(&row, 8 * count);
    for (size_t i = 0; at && i < count; i++)
        at = rj_put_64(at, values[i]);
    rj_txn_put_buf(txn, RJ_TABLE_META, rj_str_of(key), &row);
    rj_buf_free(&row);
}

rj_status rj_meta_get(rj_txn *txn, const char *key, int64_t *values, size_t count, rj_error *err)
{
    rj_str row = rj_txn_get(txn, RJ_TABLE_META, rj_str_of(key));
    if (!row.data)
        return rj_txn_status(txn, err);
    if (row.size < 8 * count)
        return rj_error_set(err, RJ_ECORRUPT, "the row \"%s\" is cut short", key);
    for (size_t i = 0; i < count; i++)
        values[i] = rj_get_i64(row.data + 8 * i);
    return RJ_OK;
}

void rj_meta_put_checkpoint(rj_txn *txn, struct rj_checkpoint checkpoint)
{
    rj_meta_put(txn, RJ_META_CHECKPOINT, (int64_t[]){checkpoint.applied, checkpoint.durable}, 2);
}

static struct rj_log_range *last_range(const rj_buf *ranges)
{
    size_t count = RJ_BUF_COUNT(ranges, struct rj_log_range);
    return count > 0 ? &RJ_BUF_ITEMS(ranges, struct rj_log_range)[count - 1] : NULL;
}

/* Takes over `ranges`. */
static void install(rj_store *store, rj_buf *ranges)
{
    const struct rj_log_range *last = last_range(ranges);
    rj_state_lock(store);
    rj_buf_free(&store->stamped);
    store->stamped = *ranges;
    store->stamped_from = last && last->to == INT64_MAX ? last->from : INT64_MAX;
    rj_state_unlock(store);
}

rj_status rj_stamps_load(rj_store *store, rj_txn *txn, rj_error *err)
{
    size_t size = rj_txn_get(txn, RJ_TABLE_META, RJ_STR(RJ_META_STAMPED)).size;
    rj_buf ranges = {0};
    if (!rj_buf_extend(&ranges, size - size % sizeof(struct rj_log_range)))
        return rj_error_nomem(err);
    rj_status rc = rj_meta_get(txn, RJ_META_STAMPED, RJ_BUF_ITEMS(&ranges, int64_t),
                               RJ_BUF_COUNT(&ranges, int64_t), err);
    if (rc == RJ_OK)
        install(store, &ranges);
    else
        rj_buf_free(&ranges);
    return rc;
}

rj_status rj_stamps_set_from(rj_store *store, int64_t log_offset, bool stamped, rj_error *err)
{
    rj_buf ranges = {0};
    rj_buf_add_str(&ranges, rj_buf_str(&store->stamped));
    struct rj_log_range *last;
    while ((last = last_range(&ranges)) && last->from >= log_offset)
        ranges.size -= sizeof *last;
    if (last && last->to >= log_offset)
        last->to = stamped ? INT64_MAX : log_offset;
    else if (stamped)
        rj_buf_add(&ranges, &(struct rj_log_range){log_offset, INT64_MAX}, sizeof *last);

    rj_status rc = ranges.failed ? rj_error_nomem(err) : RJ_OK;
    RJ_ASSERT(ranges.data || ranges.size == 0);
    if (rc == RJ_OK && !rj_str_equal(rj_buf_str(&ranges), rj_buf_str(&store->stamped))) {
        rj_txn txn = rj_txn_write(store->kv);
        rj_meta_put(&txn, RJ_META_STAMPED, RJ_BUF_ITEMS(&ranges, int64_t),
                    RJ_BUF_COUNT(&ranges, int64_t));
        rc = rj_txn_commit(&txn, err);
    }
    if (rc == RJ_OK)
        install(store, &ranges);
    else
        rj_buf_free(&ranges);
    return rc;
}

/* The ranges' bounds ascend, so their number up to an offset tells which side it is on. */
static size_t bounds_up_to(const rj_store *store, int64_t log_offset)
{
    size_t count = 0;
    while (count < RJ_BUF_COUNT(&store->stamped, int64_t) &&
           RJ_BUF_ITEMS(&store->stamped, int64_t)[count] <= log_offset)
        count++;
    return count;
}

int64_t rj_stamps_next_change(rj_store *store, int64_t log_offset)
{
    if (log_offset >= store->stamped_from)
        return INT64_MAX;
    rj_state_lock(store);
    size_t count = bounds_up_to(store, log_offset);
    int64_t next = count < RJ_BUF_COUNT(&store->stamped, int64_t)
                       ? RJ_BUF_ITEMS(&store->stamped, int64_t)[count]
                       : INT64_MAX;
    rj_state_unlock(store);
    return next;
}

bool rj_stamps_cover_locked(const rj_store *store, int64_t log_offset)
{
    return bounds_up_to(store, log_offset) % 2 == 1;
}

bool rj_stamps_cover(rj_store *store, int64_t log_offset)
{
    if (log_offset >= store->stamped_from)
        return true;
    rj_state_lock(store);
    bool covered = rj_stamps_cover_locked(store, log_offset);
    rj_state_unlock(store);
    return covered;
}
