#include "storage/leases.h"

#include "common/bytes.h"
#include "storage/engine.h"
#include "storage/feed.h"

/* A change is the note's size, then the row's key and its value, which is the time and the note. */
enum { SIZE_BYTES = 4, KEY_BYTES = 8, TIME_BYTES = 8 };

void rj_leases_add_change(rj_buf *changes, const struct rj_lease *lease)
{
    char *at = rj_buf_extend(changes, SIZE_BYTES + KEY_BYTES + TIME_BYTES + lease->note.size);
    if (!at)
        return;
    at = rj_put_64(rj_put_32(at, (uint32_t)lease->note.size), lease->id);
    rj_put_str(rj_put_64(at, lease->until_ms), lease->note);
}

static struct rj_lease take_change(const char **at)
{
    const char *key = *at + SIZE_BYTES;
    struct rj_lease lease = {rj_get_u64(key),
                             rj_get_i64(key + KEY_BYTES),
                             {key + KEY_BYTES + TIME_BYTES, rj_get_u32(*at)}};
    *at = lease.note.data + lease.note.size;
    return lease;
}

rj_status rj_store_change_leases(rj_store *store, const rj_buf *changes, rj_error *err)
{
    if (changes->failed)
        return rj_error_nomem(err);
    if (changes->size == 0)
        return RJ_OK;
    rj_txn txn = rj_txn_write(store->kv);
    for (const char *at = changes->data; at < changes->data + changes->size;) {
        rj_str key = {at + SIZE_BYTES, KEY_BYTES};
        rj_str value = {key.data + KEY_BYTES, TIME_BYTES + take_change(&at).note.size};
        if (value.size > TIME_BYTES)
            rj_txn_put(&txn, RJ_TABLE_LEASES, key, value);
        else
            rj_txn_delete(&txn, RJ_TABLE_LEASES, key);
    }
    RJ_TRY(rj_txn_commit(&txn, err));
    for (const char *at = changes->data; at < changes->data + changes->size;) {
        struct rj_lease lease = take_change(&at);
        struct rj_change change = rj_lease_change(&lease);
        rj_feeds_tell(store, &change);
    }
    return RJ_OK;
}

struct visit {
    rj_lease_visitor *visit;
    void *context;
};

static rj_status visit_row(void *context, rj_str key, rj_str value, rj_error *err)
{
    const struct visit *visit = context;
    if (key.size != KEY_BYTES || value.size <= TIME_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "a row of the table of leases has the wrong size");
    struct rj_lease lease = {rj_get_u64(key.data),
                             rj_get_i64(value.data),
                             {value.data + TIME_BYTES, value.size - TIME_BYTES}};
    visit->visit(visit->context, &lease);
    return RJ_OK;
}

rj_status rj_store_each_lease(rj_store *store, rj_lease_visitor *visit, void *context,
                              rj_error *err)
{
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc =
        rj_txn_each(&txn, RJ_TABLE_LEASES, visit_row, &(struct visit){visit, context}, err);
    rj_txn_abort(&txn);
    return rc;
}
