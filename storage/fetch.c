#include "storage/fetch.h"

#include "storage/meta.h"
#include "storage/scan.h"

enum {
    CHUNK_ENTRIES = 128,
    REJECTED_MAX_BYTES = 4 << 20, /* That one fetch reads in vain. */
};

struct rj_range rj_queue_range(const rj_store *store, const struct rj_queue *queue)
{
    if (!queue)
        return (struct rj_range){0, 0};
    int64_t end = rj_consume_queue_end_below(&queue->entries, store->confirmed);
    return (struct rj_range){RJ_MIN(queue->entries.floor, end), end};
}

struct rj_range rj_store_range(rj_store *store, struct rj_topic *topic, int32_t queue_id)
{
    rj_state_lock(store);
    struct rj_range range = rj_queue_range(store, rj_queue_find(topic, queue_id));
    rj_state_unlock(store);
    return range;
}

int64_t rj_store_queue_end(rj_store *store, struct rj_topic *topic, int32_t queue_id)
{
    rj_state_lock(store);
    const struct rj_queue *queue = rj_queue_find(topic, queue_id);
    int64_t end = queue ? queue->entries.next : 0;
    rj_state_unlock(store);
    return end;
}

int32_t rj_store_queue_count(rj_store *store, struct rj_topic *topic)
{
    rj_state_lock(store);
    size_t count = RJ_BUF_COUNT(&topic->queues, struct rj_queue *);
    rj_state_unlock(store);
    return (int32_t)count;
}

static rj_status topic_is_gone(const struct rj_topic *topic, rj_error *err)
{
    return rj_error_set(err, RJ_ENOTFOUND, "topic %s has been deleted", topic->name.data);
}

static struct rj_queue_name name_of(const struct rj_fetch *fetch)
{
    return (struct rj_queue_name){fetch->topic->name.data, fetch->topic->id, fetch->queue_id};
}

/* Whether the cleaner has taken the next message since its entry was looked at. If so, a file that
 * could not be read is no fault. */
static bool was_overtaken(rj_store *store, struct rj_fetch *fetch)
{
    fetch->range = rj_store_range(store, fetch->topic, fetch->queue_id);
    return fetch->next_offset < fetch->range.min;
}

/* Copies up to `*count` entries from next_offset on, and refreshes the range. */
static rj_status read_entries(rj_store *store, struct rj_fetch *fetch, char *out, size_t *count,
                              rj_error *err)
{
    int64_t first = fetch->next_offset;
    rj_state_lock(store);
    const struct rj_queue *queue = rj_queue_find(fetch->topic, fetch->queue_id);
    fetch->range = rj_queue_range(store, queue);
    bool inside = queue && first >= fetch->range.min && first < fetch->range.max;
    bool filed = inside && first < queue->entries.filed;
    int64_t end = filed ? queue->entries.filed : fetch->range.max;
    *count = inside ? RJ_MIN(*count, (size_t)(end - first)) : 0;
    if (inside && !filed)
        memcpy(out, rj_consume_queue_at(&queue->entries, first), *count * RJ_ENTRY_BYTES);
    rj_state_unlock(store);
    rj_status rc = RJ_OK;
    if (filed)
        rc = rj_queue_files_read(&store->queue_files, name_of(fetch), first, count, fetch->may_wait,
                                 out, err);
    /* Checked last: the file may have been a successor's of the same name. */
    if (fetch->topic->deleted)
        return topic_is_gone(fetch->topic, err);
    if (rc == RJ_ENOTFOUND && was_overtaken(store, fetch)) {
        *count = 0;
        return RJ_OK;
    }
    return rc == RJ_ENOTFOUND ? RJ_ECORRUPT : rc;
}

static rj_status entry_is_damaged(rj_store *store, const struct rj_fetch *fetch,
                                  int64_t queue_offset, rj_error *err)
{
    rj_path path;
    return rj_error_set(
        err, RJ_ECORRUPT,
        "entry %" PRId64 " in %s does not point at its message; remove that "
        "queue's directory and restart, to have it rebuilt",
        queue_offset,
        rj_queue_files_path(&store->queue_files, name_of(fetch), queue_offset, &path));
}

/* The records that one read of the log will bring. */
struct selection {
    struct rj_extent extents[CHUNK_ENTRIES];
    int64_t queue_offsets[CHUNK_ENTRIES];
    size_t count;
    size_t bytes;
    int64_t next_offset;
};

static bool is_plausible(const rj_store *store, struct rj_entry entry)
{
    return rj_entry_is_set(entry) && entry.size_bytes >= RJ_RECORD_MIN_BYTES &&
           entry.log_offset <= store->written - entry.size_bytes &&
           entry.log_offset % store->log.segment_bytes + entry.size_bytes <=
               store->log.segment_bytes;
}

static rj_status select_records(rj_store *store, const struct rj_fetch *fetch, const char *entries,
                                size_t count, size_t bytes_so_far, struct selection *selection,
                                rj_error *err)
{
    selection->count = selection->bytes = 0;
    selection->next_offset = fetch->next_offset;
    for (size_t i = 0; i < count && fetch->count + selection->count < fetch->max_count; i++) {
        struct rj_entry entry = rj_entry_get(entries + i * RJ_ENTRY_BYTES);
        if (!is_plausible(store, entry))
            return i > 0 ? RJ_OK : entry_is_damaged(store, fetch, selection->next_offset, err);
        /* With enableConsumeQueueExt, Apache puts an address in place of the tag's code. */
        if (!fetch->sieve || entry.tag_code < INT32_MIN ||
            fetch->sieve->wants_tag_code(fetch->sieve, entry.tag_code)) {
            size_t size = (size_t)entry.size_bytes, before = bytes_so_far + selection->bytes;
            if (before > 0 && before + size > fetch->max_bytes)
                break;
            selection->extents[selection->count] = (struct rj_extent){entry.log_offset, size};
            selection->queue_offsets[selection->count++] = selection->next_offset;
            selection->bytes += size;
        }
        selection->next_offset++;
    }
    return RJ_OK;
}

static rj_status check_record(rj_store *store, const struct rj_fetch *fetch, int64_t queue_offset,
                              struct rj_extent extent, const char *bytes, struct rj_record *record,
                              rj_error *err)
{
    bool stamped = rj_stamps_cover(store, extent.offset);
    if (rj_scan_check(extent.offset, (rj_str){bytes, extent.size}, stamped, record, err) != RJ_OK) {
        rj_scan_locate(&store->log, extent.offset, err);
        store->damaged = true;
        return rj_error_wrap(err, RJ_ECORRUPT, "message %" PRId64 " of %s queue %d is damaged",
                             queue_offset, fetch->topic->name.data, fetch->queue_id);
    }
    /* Apache can file an entry under another number than its record has. */
    if (record->size_bytes != extent.size || record->queue_id != fetch->queue_id ||
        !rj_str_equal(record->topic, fetch->topic->name) ||
        (stamped && record->queue_offset != queue_offset))
        return entry_is_damaged(store, fetch, queue_offset, err);
    return RJ_OK;
}

static rj_status read_records(rj_store *store, struct rj_fetch *fetch,
                              const struct selection *selection, rj_buf *out, rj_error *err)
{
    char *at = rj_buf_reserve(out, selection->bytes);
    if (!at)
        return rj_error_nomem(err);
    rj_status rc = rj_commitlog_gather(&store->log, at, selection->extents, selection->count,
                                       fetch->may_wait, err);
    if (rc == RJ_ENOTFOUND && selection->count > 0) {
        fetch->next_offset = selection->queue_offsets[0];
        return was_overtaken(store, fetch) ? RJ_OK : RJ_ECORRUPT;
    }
    RJ_TRY(rc);
    for (size_t i = 0; i < selection->count; at += selection->extents[i++].size) {
        struct rj_record record;
        fetch->next_offset = selection->queue_offsets[i];
        RJ_TRY(check_record(store, fetch, fetch->next_offset, selection->extents[i], at, &record,
                            err));
        if ((record.sys_flag & RJ_SYS_VOID && !fetch->with_void) ||
            (fetch->sieve && !fetch->sieve->wants_record(fetch->sieve, &record)))
            continue;
        if (at != out->data + out->size)
            memmove(out->data + out->size, at, record.size_bytes);
        out->size += record.size_bytes;
        fetch->count++;
    }
    fetch->next_offset = selection->next_offset;
    return RJ_OK;
}

rj_status rj_store_fetch(rj_store *store, struct rj_fetch *fetch, rj_buf *out, rj_error *err)
{
    size_t size_before = out->size, examined = 0, read_bytes = 0;
    fetch->next_offset = fetch->queue_offset;
    fetch->count = 0;
    rj_status rc;
    do {
        char entries[CHUNK_ENTRIES * RJ_ENTRY_BYTES];
        size_t count = RJ_MIN(CHUNK_ENTRIES, fetch->max_examined - examined);
        if (!fetch->sieve)
            count = RJ_MIN(count, fetch->max_count - fetch->count);
        struct selection selection;
        rc = read_entries(store, fetch, entries, &count, err);
        if (rc == RJ_OK)
            rc = select_records(store, fetch, entries, count, out->size - size_before, &selection,
                                err);
        if (rc != RJ_OK || selection.next_offset == fetch->next_offset)
            break;
        rc = read_records(store, fetch, &selection, out, err);
        examined = (size_t)(fetch->next_offset - fetch->queue_offset);
        read_bytes += selection.bytes;
    } while (rc == RJ_OK && fetch->count < fetch->max_count && examined < fetch->max_examined &&
             fetch->next_offset < fetch->range.max &&
             read_bytes - (out->size - size_before) < REJECTED_MAX_BYTES);
    out->failed = false;
    return fetch->next_offset > fetch->queue_offset ? RJ_OK : rc;
}

static struct rj_fetch fetch_of_one(struct rj_topic *topic, int32_t queue_id, int64_t queue_offset)
{
    return (struct rj_fetch){.topic = topic,
                             .queue_id = queue_id,
                             .queue_offset = queue_offset,
                             .next_offset = queue_offset,
                             .max_count = 1,
                             .max_examined = 1,
                             .with_void = true,
                             .may_wait = true};
}

static rj_status no_such_message(const struct rj_fetch *fetch, rj_error *err)
{
    return rj_error_set(err, RJ_ENOTFOUND, "queue %d of %s has no message %" PRId64,
                        fetch->queue_id, fetch->topic->name.data, fetch->queue_offset);
}

rj_status rj_store_entries(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                           int64_t queue_offset, char *out, size_t *count, rj_error *err)
{
    struct rj_fetch fetch = fetch_of_one(topic, queue_id, queue_offset);
    return read_entries(store, &fetch, out, count, err);
}

rj_status rj_store_log_offset_at(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                                 int64_t queue_offset, int64_t *log_offset, rj_error *err)
{
    struct rj_fetch fetch = fetch_of_one(topic, queue_id, queue_offset);
    char entry[RJ_ENTRY_BYTES];
    size_t count = 1;
    RJ_TRY(read_entries(store, &fetch, entry, &count, err));
    if (count == 0)
        return no_such_message(&fetch, err);
    *log_offset = rj_entry_get(entry).log_offset;
    return RJ_OK;
}

rj_status rj_store_time_at(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                           int64_t queue_offset, int64_t *store_ms, rj_error *err)
{
    struct rj_fetch fetch = fetch_of_one(topic, queue_id, queue_offset);
    rj_buf bytes = {0};
    struct rj_record record;
    rj_status rc = rj_store_fetch(store, &fetch, &bytes, err);
    if (rc == RJ_OK)
        rc = fetch.count == 1 ? rj_record_decode(rj_buf_str(&bytes), &record, err)
                              : no_such_message(&fetch, err);
    if (rc == RJ_OK)
        *store_ms = record.store_ms;
    rj_buf_free(&bytes);
    return rc;
}

typedef rj_status measure_fn(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                             int64_t queue_offset, int64_t *value, rj_error *err);

static rj_status search(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                        struct rj_range range, measure_fn *measure, int64_t wanted,
                        int64_t *queue_offset, rj_error *err)
{
    /* The first message is tried first: it is often the answer. */
    for (int64_t middle = range.min; range.min < range.max;
         middle = range.min + (range.max - range.min) / 2) {
        int64_t value;
        rj_status rc = measure(store, topic, queue_id, middle, &value, err);
        bool expired = rc == RJ_ENOTFOUND && !topic->deleted;
        if (rc != RJ_OK && !expired)
            return rc;
        if (expired || value < wanted)
            range.min = middle + 1;
        else
            range.max = middle;
    }
    *queue_offset = range.min;
    return RJ_OK;
}

rj_status rj_store_search_time(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                               int64_t store_ms, int64_t *queue_offset, rj_error *err)
{
    return search(store, topic, queue_id, rj_store_range(store, topic, queue_id), rj_store_time_at,
                  store_ms, queue_offset, err);
}

/* Lowers `*end` while the entry before it points no further than its predecessor. */
static rj_status back_over_damage(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                                  int64_t first, int64_t *end, rj_error *err)
{
    for (; *end >= first + 2; --*end) {
        int64_t last, before;
        rj_status rc = rj_store_log_offset_at(store, topic, queue_id, *end - 1, &last, err);
        if (rc == RJ_OK)
            rc = rj_store_log_offset_at(store, topic, queue_id, *end - 2, &before, err);
        if (rc != RJ_OK || before < last)
            return rc == RJ_ENOTFOUND ? RJ_OK : rc;
    }
    return RJ_OK;
}

/* The answer becomes a floor, so an entry that points too low must not be believed. */
rj_status rj_store_search_log_offset(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                                     int64_t log_offset, int64_t *queue_offset, rj_error *err)
{
    struct rj_range range = rj_store_range(store, topic, queue_id);
    do {
        RJ_TRY(search(store, topic, queue_id, range, rj_store_log_offset_at, log_offset,
                      queue_offset, err));
        range.max = *queue_offset;
        RJ_TRY(back_over_damage(store, topic, queue_id, range.min, &range.max, err));
    } while (range.max < *queue_offset);
    return RJ_OK;
}

rj_status rj_store_bytes_behind(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                                int64_t queue_offset, int64_t *bytes, rj_error *err)
{
    int64_t log_offset;
    RJ_TRY(rj_store_log_offset_at(store, topic, queue_id, queue_offset, &log_offset, err));
    *bytes = store->written - log_offset;
    return RJ_OK;
}

static rj_status read_unlisted(rj_store *store, int64_t log_offset, rj_buf *out,
                               struct rj_record *record, rj_error *err)
{
    /* The record's own idea of its place is checked before its size is believed. */
    char head[36];
    struct rj_extent extent = {log_offset, sizeof head};
    if (log_offset < store->log.start || log_offset >= store->confirmed ||
        rj_segment_end(&store->log, log_offset) - log_offset < RJ_RECORD_MIN_BYTES)
        return RJ_ENOTFOUND;
    RJ_TRY(rj_commitlog_gather(&store->log, head, &extent, 1, true, err));
    if (rj_scan_measure(&store->log, log_offset, head, &extent.size, NULL) != RJ_OK ||
        extent.size == 0 || rj_get_i64(head + 28) != log_offset ||
        log_offset + (int64_t)extent.size > store->confirmed)
        return RJ_ENOTFOUND;
    char *bytes = rj_buf_reserve(out, extent.size);
    if (!bytes)
        return rj_error_nomem(err);
    RJ_TRY(rj_commitlog_gather(&store->log, bytes, &extent, 1, true, err));
    rj_status rc = rj_scan_check(log_offset, (rj_str){bytes, extent.size},
                                 rj_stamps_cover(store, log_offset), record, err);
    if (rc != RJ_OK)
        rj_scan_locate(&store->log, log_offset, err);
    return rc;
}

rj_status rj_store_oldest_ms(rj_store *store, int64_t *store_ms, rj_error *err)
{
    rj_buf bytes = {0};
    struct rj_record record;
    rj_status rc = read_unlisted(store, store->log.start, &bytes, &record, err);
    if (rc == RJ_OK)
        *store_ms = record.store_ms;
    rj_buf_free(&bytes);
    return rc;
}

rj_status rj_store_fetch_at(rj_store *store, int64_t log_offset, rj_buf *out,
                            struct rj_record *record, rj_error *err)
{
    int64_t listed = -1;
    rj_status rc = read_unlisted(store, log_offset, out, record, err);
    struct rj_topic *topic = rc == RJ_OK && !(record->sys_flag & RJ_SYS_VOID)
                                 ? rj_store_topic(store, record->topic)
                                 : NULL;
    if (topic)
        rc = rj_store_log_offset_at(store, topic, record->queue_id, record->queue_offset, &listed,
                                    err);
    rj_topic_release(topic);
    if (rc == RJ_ENOTFOUND || (rc == RJ_OK && listed != log_offset))
        return rj_error_set(err, RJ_ENOTFOUND, "there is no message at log offset %" PRId64,
                            log_offset);
    if (rc == RJ_OK)
        out->size += record->size_bytes;
    return rc;
}
