#include "frontends/core/search.h"

#include <strings.h>

#include "frontends/core/topics.h"
#include "index/consume_queue.h"
#include "storage/fetch.h"
#include "storage/keys.h"

enum { ENTRIES_PER_READ = 128, KEYED_BYTES_PER_READ = 8 << 20 };

/* Keeps the highest `count`, in ascending order. */
static void keep_newest(rj_buf *log_offsets, size_t count)
{
    rj_buf_sort_i64(log_offsets);
    size_t found = RJ_BUF_COUNT(log_offsets, int64_t);
    if (found > count)
        rj_buf_drop(log_offsets, (found - count) * sizeof(int64_t));
}

static rj_status add_newest_of_queue(rj_store *store, const struct rj_search *search,
                                     struct rj_topic *topic, int32_t queue_id, rj_buf *log_offsets,
                                     rj_error *err)
{
    struct rj_range range = rj_store_range(store, topic, queue_id);
    int64_t by_time = range.max, by_place = range.max;
    if (search->end_ms < INT64_MAX)
        RJ_TRY(rj_store_search_time(store, topic, queue_id, search->end_ms + 1, &by_time, err));
    if (search->below_log_offset < INT64_MAX)
        RJ_TRY(rj_store_search_log_offset(store, topic, queue_id, search->below_log_offset,
                                          &by_place, err));
    int64_t end = RJ_MIN(by_time, by_place);
    for (int64_t at = RJ_MAX(range.min, end - (int64_t)search->max_count); at < end;
         at += ENTRIES_PER_READ) {
        char entries[ENTRIES_PER_READ * RJ_ENTRY_BYTES];
        size_t count = (size_t)RJ_MIN(end - at, ENTRIES_PER_READ);
        RJ_TRY(rj_store_entries(store, topic, queue_id, at, entries, &count, err));
        for (size_t i = 0; i < count; i++)
            rj_buf_add(log_offsets,
                       &(int64_t){rj_entry_get(entries + i * RJ_ENTRY_BYTES).log_offset},
                       sizeof(int64_t));
    }
    keep_newest(log_offsets, search->max_count);
    return log_offsets->failed ? rj_error_nomem(err) : RJ_OK;
}

/* The log's order is that of time, so the queues' entries alone say which records to read. */
static rj_status search_queues(rj_store *store, const struct rj_search *search,
                               struct rj_topic *topic, rj_record_visitor *visit, void *context,
                               rj_error *err)
{
    rj_buf log_offsets = {0}, bytes = {0};
    rj_status rc = RJ_OK;
    for (int32_t id = 0; rc == RJ_OK && id < rj_store_queue_count(store, topic); id++)
        rc = add_newest_of_queue(store, search, topic, id, &log_offsets, err);
    for (size_t i = RJ_BUF_COUNT(&log_offsets, int64_t); rc == RJ_OK && i > 0; i--) {
        struct rj_record record;
        rj_buf_clear(&bytes);
        rc = rj_store_fetch_at(store, RJ_BUF_ITEMS(&log_offsets, int64_t)[i - 1], &bytes, &record,
                               err);
        if (rc == RJ_ENOTFOUND) /* It has expired meanwhile, or was lost to damage. */
            rc = RJ_OK;
        else if (rc == RJ_OK && (record.store_ms < search->begin_ms || !visit(context, &record)))
            break;
    }
    rj_buf_free(&log_offsets);
    rj_buf_free(&bytes);
    return rc;
}

static rj_status search_keys(rj_store *store, const struct rj_search *search,
                             rj_record_visitor *visit, void *context, rj_error *err)
{
    struct rj_key_query query = {.topic = search->topic,
                                 .key = search->key,
                                 .unique_only = search->unique_only,
                                 .begin_ms = search->begin_ms,
                                 .end_ms = search->end_ms,
                                 .below_log_offset = search->below_log_offset,
                                 .max_count = search->max_count,
                                 .max_bytes = KEYED_BYTES_PER_READ};
    rj_buf bytes = {0};
    rj_status rc = RJ_OK;
    for (bool goes_on = true; goes_on && query.max_count > 0 && query.below_log_offset > 0;) {
        rj_buf_clear(&bytes);
        rc = rj_store_query_keys(store, &query, &bytes, err);
        goes_on = rc == RJ_OK && query.count > 0;
        struct rj_record record;
        for (size_t at = 0; goes_on && at < bytes.size; at += record.size_bytes) {
            rc = rj_record_decode((rj_str){bytes.data + at, bytes.size - at}, &record, err);
            goes_on = rc == RJ_OK && visit(context, &record);
            query.below_log_offset = record.log_offset;
            query.max_count--;
        }
    }
    rj_buf_free(&bytes);
    return rc;
}

rj_refusal rj_search(rj_core *core, const struct rj_search *search, rj_record_visitor *visit,
                     void *context, rj_error *err)
{
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(core, search->topic, &topic, err));
    rj_status rc = search->key.data
                       ? search_keys(core->store, search, visit, context, err)
                       : search_queues(core->store, search, topic, visit, context, err);
    rj_topic_release(topic);
    return rj_refusal_of(rc);
}

rj_refusal rj_search_offset_id(rj_core *core, rj_str id, rj_buf *bytes, struct rj_record *record,
                               rj_error *err)
{
    int64_t log_offset;
    if (!rj_offset_id_parse(id, &log_offset))
        return rj_refuse(err, RJ_REFUSED_INVALID, "\"%.*s\" is no offset id", RJ_SHOW(id));
    rj_status rc = rj_store_fetch_at(core->store, log_offset, bytes, record, err);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return RJ_REFUSED_FAULT;
    /* Another broker's id would otherwise show whatever lies at the same place here. */
    char own[RJ_OFFSET_ID_MAX_BYTES];
    if (rc == RJ_OK && rj_put_offset_id(own, record->store_host, log_offset) == own + id.size &&
        strncasecmp(own, id.data, id.size) == 0)
        return RJ_ACCEPTED;
    return rj_refuse(err, RJ_REFUSED_NO_OFFSET,
                     "this broker has no message with the offset id %.*s", RJ_SHOW(id));
}
