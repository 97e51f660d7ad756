#include "storage/journal.h"

#include "storage/meta.h"

enum {
    ROW_BYTES = 64 << 10,
    ITEM_HEAD_BYTES = RJ_QUEUE_KEY_BYTES + 12,
    /* Filing a tail costs as much as ten sends, however short it is. The span is how much the
     * journal may hold, and grows with the queues so that a tail has dozens of entries by then. */
    SPAN_PER_QUEUE_BYTES = 2 << 10,
    SPAN_MIN_BYTES = 32 << 20,
    SPAN_MAX_BYTES = 192 << 20,
};

void rj_journal_add(rj_buf *items, const struct rj_queue *queue, int64_t end)
{
    const struct rj_consume_queue *entries = &queue->entries;
    for (int64_t first = entries->journaled; first < end;) {
        size_t count = (size_t)RJ_MIN(end - first, ROW_BYTES / RJ_ENTRY_BYTES);
        char *at = rj_buf_extend(items, ITEM_HEAD_BYTES + count * RJ_ENTRY_BYTES);
        if (!at)
            return;
        at = rj_put_32(rj_put_64(rj_put_queue_key(at, queue), first), count);
        memcpy(at, rj_consume_queue_at(entries, first), count * RJ_ENTRY_BYTES);
        first += (int64_t)count;
    }
}

static size_t item_bytes(const char *item)
{
    return ITEM_HEAD_BYTES + (size_t)rj_get_u32(item + RJ_QUEUE_KEY_BYTES + 8) * RJ_ENTRY_BYTES;
}

/* Each queue has its own share of the span, from a half to all of it, or queues that became busy
 * together would for ever be due together. */
bool rj_journal_is_due(const rj_store *store, const struct rj_queue *queue)
{
    int64_t span = (int64_t)store->journaled_queue_count * SPAN_PER_QUEUE_BYTES;
    span = RJ_MIN(RJ_MAX(span, SPAN_MIN_BYTES), SPAN_MAX_BYTES);
    if (store->conf->journal_span_bytes > 0)
        span = store->conf->journal_span_bytes;
    uint64_t scattered =
        (queue->topic->id * RJ_QUEUES_MAX + (uint64_t)queue->id) * 0x9E3779B97F4A7C15;
    int64_t share = span - span * (int64_t)(scattered >> 56) / 512;
    return queue->entries.journaled > queue->entries.filed &&
           store->journal_end - queue->journal_position >= share;
}

/* In rows of modest size, which LMDB can place without a long run of free pages. */
void rj_journal_put(rj_store *store, rj_txn *txn, rj_str items)
{
    while (items.size > 0) {
        rj_str row = {items.data, 0};
        while (row.size < items.size && row.size < ROW_BYTES)
            row.size += item_bytes(row.data + row.size);
        char key[8];
        store->journal_end += (int64_t)row.size;
        rj_put_64(key, store->journal_end);
        rj_txn_put(txn, RJ_TABLE_JOURNAL, (rj_str){key, sizeof key}, row);
        items = (rj_str){row.data + row.size, items.size - row.size};
    }
}

void rj_journal_trim(rj_txn *txn, int64_t position)
{
    char key[8];
    rj_put_64(key, position);
    rj_txn_delete_up_to(txn, RJ_TABLE_JOURNAL, (rj_str){key, sizeof key});
}

struct loader {
    rj_store *store;
    const rj_buf *topics_by_id;
};

static rj_status load_item(const struct loader *loader, rj_str item, rj_error *err)
{
    struct rj_queue *queue;
    RJ_TRY(rj_queue_of_key(loader->topics_by_id, item, &queue, err));
    if (!queue)
        return RJ_OK;
    struct rj_consume_queue *entries = &queue->entries;
    int64_t queue_offset = rj_get_i64(item.data + RJ_QUEUE_KEY_BYTES);
    if (queue_offset > entries->next)
        return rj_error_set(err, RJ_ECORRUPT, "the journal has a gap in queue %d of %s", queue->id,
                            queue->topic->name.data);
    for (size_t at = ITEM_HEAD_BYTES; at < item.size; at += RJ_ENTRY_BYTES, queue_offset++) {
        if (queue_offset < entries->next) /* Filed since. */
            continue;
        if (rj_consume_queue_reserve(entries) < 0)
            return rj_error_nomem(err);
        if (entries->journaled == entries->filed) {
            queue->journal_position = loader->store->journal_end - 1;
            loader->store->journaled_queue_count++;
        }
        rj_consume_queue_push(entries, rj_entry_get(item.data + at));
        entries->journaled = entries->next;
        loader->store->tail_count++;
        rj_queue_mark_unfiled(loader->store, queue);
    }
    return RJ_OK;
}

static rj_status load_row(void *context, rj_str key, rj_str row, rj_error *err)
{
    const struct loader *loader = context;
    while (row.size > 0) {
        if (key.size != 8 || row.size < ITEM_HEAD_BYTES || item_bytes(row.data) > row.size)
            return rj_error_set(err, RJ_ECORRUPT, "a row of the journal is cut short");
        rj_str item = {row.data, item_bytes(row.data)};
        loader->store->journal_end = rj_get_i64(key.data);
        RJ_TRY(load_item(loader, item, err));
        row = (rj_str){item.data + item.size, row.size - item.size};
    }
    return RJ_OK;
}

rj_status rj_journal_load(rj_store *store, rj_txn *txn, const rj_buf *topics_by_id, rj_error *err)
{
    struct loader loader = {store, topics_by_id};
    return rj_txn_each(txn, RJ_TABLE_JOURNAL, load_row, &loader, err);
}
