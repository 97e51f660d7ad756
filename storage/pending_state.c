#include "storage/pending_state.h"

#include "storage/apache_trail.h"
#include "storage/change.h"
#include "storage/flush.h"
#include "storage/meta.h"
#include "storage/pending.h"
#include "storage/scan.h"

enum { KEY_BYTES = 8, BITS_BYTES = RJ_PAGE_WORDS * 8, ROW_BYTES = KEY_BYTES + BITS_BYTES };

static void read_marker(rj_str properties, struct rj_digest *digest)
{
    rj_str name, value, word;
    int64_t numbers[3];
    if (!rj_properties_next(&properties, &name, &value) || !rj_str_equal(name, RJ_PROPERTY_SETTLES))
        return;
    for (size_t i = 0; i < RJ_COUNT(numbers); i++) {
        if (!rj_str_split(&value, RJ_STR(" "), &word) || !rj_str_to_int(word, &numbers[i]) ||
            numbers[i] < 0)
            return;
    }
    if (numbers[0] >= RJ_LINE_COUNT || numbers[1] >= RJ_LINE_LENGTH || numbers[2] > INT32_MAX)
        return;
    digest->settles = true;
    digest->settled_id = rj_pending_id_of((int)numbers[0], numbers[1]);
    digest->settled_bytes = (int32_t)numbers[2];
}

void rj_pending_digest(const struct rj_topic *topic, const struct rj_record *record,
                       struct rj_digest *digest)
{
    if (rj_str_starts_with(record->properties, RJ_PROPERTY_SETTLES))
        read_marker(record->properties, digest);
    if (!topic || topic->first_line < 0 ||
        record->queue_id >= (topic->first_line == RJ_LINE_FIRST_DELAY ? RJ_DELAY_LEVELS_MAX : 1))
        return;
    digest->waits = true;
    digest->waiting_id = rj_pending_id_of(topic->first_line + record->queue_id, 0);
    digest->entry.tag_code =
        rj_properties_int(record->properties, RJ_PROPERTY_DUE, digest->entry.tag_code);
}

bool rj_pending_reserve(rj_store *store, struct rj_digest *digest, int64_t queue_offset)
{
    digest->waits &= queue_offset < RJ_LINE_LENGTH;
    if (!digest->waits)
        return true;
    digest->waiting_id = rj_pending_id_of(rj_line_of(digest->waiting_id), queue_offset);
    struct rj_pending_page *page = rj_pending_page_get(&store->pending.set, digest->waiting_id);
    digest->pinned = page != NULL;
    if (page)
        page->pins++;
    return digest->pinned;
}

void rj_pending_cancel(rj_store *store, struct rj_digest *digest)
{
    if (digest->pinned)
        rj_pending_page_find(&store->pending.set, digest->waiting_id)->pins--;
    digest->pinned = false;
}

static void put(struct rj_pending *pending, rj_pending_id id, bool waits, int64_t size_bytes,
                int64_t log_offset)
{
    if (rj_pending_set_put(&pending->set, id, waits, log_offset))
        pending->bytes =
            pending->set.count == 0 ? 0 : pending->bytes + (waits ? size_bytes : -size_bytes);
}

void rj_pending_apply(rj_store *store, const struct rj_digest *digest)
{
    struct rj_pending *pending = &store->pending;
    int64_t log_offset = digest->entry.log_offset;
    if (digest->pinned)
        rj_pending_page_find(&pending->set, digest->waiting_id)->pins--;
    if (digest->settles)
        pending->settled_below =
            RJ_MAX(pending->settled_below, log_offset + digest->entry.size_bytes);
    if (log_offset < pending->saved_log_offset)
        return;
    if (digest->pinned)
        put(pending, digest->waiting_id, true, digest->entry.size_bytes, log_offset);
    if (digest->settles)
        put(pending, digest->settled_id, false, digest->settled_bytes, log_offset);
}

static void encode_row(const struct rj_pending_page *page, char *row)
{
    row = rj_put_64(row, page->first);
    for (size_t i = 0; i < RJ_PAGE_WORDS; i++)
        row = rj_put_64(row, page->waiting[i]);
}

static void put_row(rj_txn *txn, const char *row)
{
    static const char zeros[BITS_BYTES];
    rj_str key = {row, KEY_BYTES}, bits = {row + KEY_BYTES, BITS_BYTES};
    if (memcmp(bits.data, zeros, BITS_BYTES) == 0)
        rj_txn_delete(txn, RJ_TABLE_PENDING, key);
    else
        rj_txn_put(txn, RJ_TABLE_PENDING, key, bits);
}

rj_status rj_pending_snapshot_take(rj_store *store, struct rj_pending_snapshot *snapshot,
                                   rj_error *err)
{
    const struct rj_pending *pending = &store->pending;
    rj_state_lock(store);
    *snapshot = (struct rj_pending_snapshot){
        .log_offset = RJ_MAX(store->written, pending->saved_log_offset), .bytes = pending->bytes};
    for (size_t i = 0; i < rj_pending_page_count(&pending->set); i++) {
        const struct rj_pending_page *page = rj_pending_page_at(&pending->set, i);
        char *row = page->changed_log_offset >= pending->saved_log_offset
                        ? rj_buf_extend(&snapshot->rows, ROW_BYTES)
                        : NULL;
        if (row)
            encode_row(page, row);
    }
    rj_state_unlock(store);
    return snapshot->rows.failed ? rj_error_nomem(err) : RJ_OK;
}

void rj_pending_snapshot_put(const struct rj_pending_snapshot *snapshot, rj_txn *txn)
{
    for (size_t at = 0; at < snapshot->rows.size; at += ROW_BYTES)
        put_row(txn, snapshot->rows.data + at);
    rj_meta_put(txn, RJ_META_PENDING, (int64_t[]){snapshot->log_offset, snapshot->bytes}, 2);
}

void rj_pending_snapshot_saved(rj_store *store, const struct rj_pending_snapshot *snapshot)
{
    rj_state_lock(store);
    store->pending.saved_log_offset = snapshot->log_offset;
    rj_pending_set_prune(&store->pending.set, snapshot->log_offset);
    rj_state_unlock(store);
}

void rj_pending_put_all(const struct rj_pending_set *set, int64_t log_offset, int64_t bytes,
                        rj_txn *txn)
{
    rj_txn_delete_prefix(txn, RJ_TABLE_PENDING, RJ_NO_STR);
    for (size_t i = 0; i < rj_pending_page_count(set); i++) {
        char row[ROW_BYTES];
        encode_row(rj_pending_page_at(set, i), row);
        put_row(txn, row);
    }
    rj_meta_put(txn, RJ_META_PENDING, (int64_t[]){log_offset, bytes}, 2);
}

static rj_status load_row(void *context, rj_str key, rj_str bits, rj_error *err)
{
    struct rj_pending_set *set = context;
    rj_pending_id first = key.size == KEY_BYTES ? rj_get_i64(key.data) : -1;
    if (first < 0 || first >= RJ_PENDING_END || first % RJ_PAGE_IDS != 0 || bits.size != BITS_BYTES)
        return rj_error_set(err, RJ_ECORRUPT, "a row of the pending messages is damaged");
    if (rj_pending_page_find(set, first))
        return rj_error_set(err, RJ_ECORRUPT, "a row of the pending messages comes twice");
    struct rj_pending_page *page = rj_pending_page_get(set, first);
    if (!page)
        return rj_error_nomem(err);
    page->changed_log_offset = -1;
    for (size_t i = 0; i < RJ_PAGE_WORDS; i++) {
        page->waiting[i] = rj_get_u64(bits.data + 8 * i);
        page->count += __builtin_popcountll(page->waiting[i]);
    }
    set->count += page->count;
    return RJ_OK;
}

rj_status rj_pending_load(rj_store *store, rj_txn *txn, rj_error *err)
{
    int64_t saved[2] = {0, 0};
    RJ_TRY(rj_meta_get(txn, RJ_META_PENDING, saved, 2, err));
    store->pending.saved_log_offset = saved[0];
    store->pending.bytes = saved[1];
    return rj_txn_each(txn, RJ_TABLE_PENDING, load_row, &store->pending.set, err);
}

void rj_pending_describe(const rj_store *store, rj_buf *changes)
{
    const struct rj_pending_set *set = &store->pending.set;
    for (size_t i = 0; i < rj_pending_page_count(set); i++) {
        char row[ROW_BYTES];
        encode_row(rj_pending_page_at(set, i), row);
        struct rj_change change = {.kind = RJ_CHANGE_PENDING, .text = {row, sizeof row}};
        if (rj_pending_page_at(set, i)->count > 0)
            rj_change_put(changes, &change);
    }
}

static bool has_just(const struct rj_pending_set *set, const struct rj_pending_set *wanted)
{
    for (size_t i = 0; i < rj_pending_page_count(wanted); i++) {
        const struct rj_pending_page *theirs = rj_pending_page_at(wanted, i);
        const struct rj_pending_page *ours = rj_pending_page_find(set, theirs->first);
        if (!ours || memcmp(ours->waiting, theirs->waiting, sizeof ours->waiting) != 0)
            return false;
    }
    return set->count == wanted->count;
}

/* A replica lets a settled record expire, and a truncation may then take back what settled it. */
static rj_status check_records_are_here(rj_store *store, const struct rj_pending_set *set,
                                        rj_error *err)
{
    for (rj_pending_id id = 0; (id = rj_pending_set_next(set, id)) < RJ_PENDING_END;
         id = rj_pending_id_of(rj_line_of(id) + 1, 0)) {
        int line = rj_line_of(id);
        const struct rj_topic *topic = rj_topic_find(store, rj_topic_of_line(line));
        const struct rj_queue *queue = topic ? rj_queue_find(topic, rj_queue_of_line(line)) : NULL;
        if (queue && rj_place_of(id) < queue->entries.floor) {
            store->damaged = true;
            return rj_error_set(err, RJ_ECORRUPT,
                                "a message that waits on the master has expired here");
        }
    }
    return RJ_OK;
}

/* Leaves the old set in `set`. */
static rj_status install(rj_store *store, struct rj_pending_set *set, int64_t bytes, rj_error *err)
{
    struct rj_pending *pending = &store->pending;
    RJ_TRY(rj_flush(store, err));
    rj_txn txn = rj_txn_write(store->kv);
    rj_pending_put_all(set, store->written, bytes, &txn);
    rj_apache_trail_forget(&txn);
    RJ_TRY(rj_txn_commit(&txn, err));
    rj_state_lock(store);
    struct rj_pending_set old = pending->set;
    pending->set = *set;
    pending->bytes = bytes;
    pending->saved_log_offset = store->written;
    rj_state_unlock(store);
    *set = old;
    return RJ_OK;
}

rj_status rj_pending_replace(rj_store *store, rj_str rows, int64_t bytes, rj_error *err)
{
    struct rj_pending_set set = {0};
    rj_status rc = RJ_OK;
    for (size_t at = 0; at + ROW_BYTES <= rows.size && rc == RJ_OK; at += ROW_BYTES)
        rc = load_row(&set, (rj_str){rows.data + at, KEY_BYTES},
                      (rj_str){rows.data + at + KEY_BYTES, BITS_BYTES}, err);
    rj_state_lock(store);
    if (rc == RJ_OK)
        rc = check_records_are_here(store, &set, err);
    bool differs = !has_just(&store->pending.set, &set) || store->pending.bytes != bytes;
    rj_state_unlock(store);
    if (rc == RJ_OK && (differs || rj_apache_trail_exists(store))) {
        pthread_mutex_lock(&store->checkpoint_lock);
        rc = install(store, &set, bytes, err);
        pthread_mutex_unlock(&store->checkpoint_lock);
    }
    rj_pending_set_free(&set);
    return rc;
}

/* `cut_from` has, for each line, the first of its ids that are being cut. */
static bool undo_record(rj_store *store, const struct rj_record *record, rj_pending_id *cut_from)
{
    struct rj_pending *pending = &store->pending;
    struct rj_digest digest = {0};
    rj_pending_digest(rj_apply_topic_of(store, record), record, &digest);
    if (digest.waits && record->queue_offset < RJ_LINE_LENGTH) {
        rj_pending_id id = digest.waiting_id + record->queue_offset;
        cut_from[rj_line_of(id)] = RJ_MIN(cut_from[rj_line_of(id)], id);
        put(pending, id, false, record->size_bytes, -1);
    }
    if (!digest.settles || !rj_stamps_cover_locked(store, record->log_offset) ||
        digest.settled_id >= cut_from[rj_line_of(digest.settled_id)])
        return true;
    if (!rj_pending_page_get(&pending->set, digest.settled_id))
        return false;
    put(pending, digest.settled_id, true, digest.settled_bytes, -1);
    return true;
}

rj_status rj_pending_undo(rj_store *store, int64_t log_offset, rj_error *err)
{
    rj_pending_id cut_from[RJ_LINE_COUNT];
    for (int line = 0; line < RJ_LINE_COUNT; line++)
        cut_from[line] = RJ_PENDING_END;
    struct rj_scan scan = {.store = store, .log_offset = log_offset};
    struct rj_record record;
    rj_status rc;
    while ((rc = rj_scan_next(&scan, store->written, &record, err)) == RJ_OK) {
        rj_state_lock(store);
        bool undone = undo_record(store, &record, cut_from);
        rj_state_unlock(store);
        if (!undone) {
            rc = rj_error_nomem(err);
            break;
        }
    }
    rj_scan_free(&scan);
    rj_state_lock(store);
    store->pending.saved_log_offset = log_offset;
    store->pending.settled_below = RJ_MIN(store->pending.settled_below, log_offset);
    rj_state_unlock(store);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

static void forget(struct rj_pending *pending, int line, int64_t from, int64_t to, int64_t at)
{
    for (rj_pending_id id = rj_pending_id_of(line, from);
         (id = rj_pending_set_next(&pending->set, id)) < rj_pending_id_of(line, to);)
        put(pending, id, false, pending->bytes / pending->set.count, at);
}

rj_status rj_pending_clamp(rj_store *store, rj_error *err)
{
    struct rj_pending *pending = &store->pending;
    rj_state_lock(store);
    int64_t count = pending->set.count, end = store->written;
    bool is_ahead = pending->saved_log_offset > end;
    for (int line = 0; line < RJ_LINE_COUNT && count > 0; line++) {
        const struct rj_topic *topic = rj_topic_find(store, rj_topic_of_line(line));
        const struct rj_queue *queue = topic ? rj_queue_find(topic, rj_queue_of_line(line)) : NULL;
        forget(pending, line, 0, queue ? queue->entries.floor : 0, end);
        forget(pending, line, queue ? queue->entries.next : 0, RJ_LINE_LENGTH, end);
    }
    count -= pending->set.count;
    rj_state_unlock(store);
    if (count == 0 && !is_ahead)
        return RJ_OK;
    if (count > 0)
        rj_log(store->logger, RJ_LOG_ERROR,
               "%" PRId64 " delayed, timed or half messages are lost with their part of the log",
               count);
    pending->saved_log_offset = end;
    rj_txn txn = rj_txn_write(store->kv);
    rj_pending_put_all(&pending->set, end, pending->bytes, &txn);
    return rj_txn_commit(&txn, err);
}
