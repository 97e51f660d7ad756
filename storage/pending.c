#include "storage/pending.h"

#include "storage/fetch.h"

int rj_first_line_of(rj_str topic)
{
    for (int line = 0; line <= RJ_LINE_FIRST_DELAY; line++) {
        if (rj_str_equal(topic, rj_topic_of_line(line)))
            return line;
    }
    return -1;
}

rj_str rj_topic_of_line(int line)
{
    return line == RJ_LINE_HALVES   ? RJ_STR(RJ_TOPIC_HALVES)
           : line == RJ_LINE_TIMERS ? RJ_STR(RJ_TOPIC_TIMERS)
                                    : RJ_STR(RJ_TOPIC_DELAYS);
}

int32_t rj_queue_of_line(int line)
{
    return RJ_MAX(line - RJ_LINE_FIRST_DELAY, 0);
}

rj_pending_id rj_pending_next(rj_store *store, rj_pending_id id)
{
    rj_state_lock(store);
    id = rj_pending_set_next(&store->pending.set, id);
    rj_state_unlock(store);
    return id;
}

int64_t rj_pending_count_from(rj_store *store, rj_pending_id id)
{
    rj_state_lock(store);
    int64_t count = rj_pending_set_count_from(&store->pending.set, id);
    rj_state_unlock(store);
    return count;
}

bool rj_pending_is_untouched(rj_store *store, rj_pending_id id)
{
    rj_state_lock(store);
    const struct rj_pending_page *page = rj_pending_page_find(&store->pending.set, id);
    bool untouched = page && rj_page_has(page->waiting, id) && !rj_page_has(page->claimed, id);
    rj_state_unlock(store);
    return untouched;
}

/* A new reference, or NULL. Unlike a client, we also see a topic that is not listed. */
static struct rj_topic *topic_of_line(rj_store *store, int line)
{
    rj_state_lock(store);
    struct rj_topic *topic = rj_topic_find(store, rj_topic_of_line(line));
    if (topic)
        rj_topic_retain(topic);
    rj_state_unlock(store);
    return topic;
}

rj_status rj_pending_list(rj_store *store, rj_pending_id *from,
                          struct rj_waiter out[RJ_WAITERS_PER_LIST], size_t *count, rj_error *err)
{
    int line = rj_line_of(*from);
    uint64_t waiting[RJ_PAGE_WORDS];
    *count = 0;
    rj_state_lock(store);
    rj_pending_id first = rj_pending_set_next(&store->pending.set, *from);
    if (rj_line_of(first) == line)
        memcpy(waiting, rj_pending_page_find(&store->pending.set, first)->waiting, sizeof waiting);
    rj_state_unlock(store);
    struct rj_topic *topic = rj_line_of(first) == line ? topic_of_line(store, line) : NULL;
    if (!topic)
        return RJ_OK;

    char entries[RJ_WAITERS_PER_LIST * RJ_ENTRY_BYTES];
    size_t read = (size_t)RJ_MIN(RJ_WAITERS_PER_LIST, RJ_PAGE_IDS - first % RJ_PAGE_IDS);
    while (!rj_page_has(waiting, first + (int64_t)read - 1))
        read--;
    rj_status rc = rj_store_entries(store, topic, rj_queue_of_line(line), rj_place_of(first),
                                    entries, &read, err);
    rj_topic_release(topic);
    RJ_TRY(rc);
    for (*from = first; *from < first + (int64_t)read; ++*from) {
        if (rj_page_has(waiting, *from))
            out[(*count)++] =
                (struct rj_waiter){*from, rj_entry_get(entries + (*from - first) * RJ_ENTRY_BYTES)};
    }
    /* It has been settled, and has left the log, since the page was copied. */
    if (read == 0 && rj_pending_next(store, first) != first)
        return rj_pending_list(store, from, out, count, err);
    return RJ_OK;
}

rj_status rj_pending_read(rj_store *store, rj_pending_id id, bool may_wait, rj_buf *bytes,
                          struct rj_record *record, rj_error *err)
{
    struct rj_fetch fetch = {.topic = topic_of_line(store, rj_line_of(id)),
                             .queue_id = rj_queue_of_line(rj_line_of(id)),
                             .queue_offset = rj_place_of(id),
                             .max_count = 1,
                             .max_examined = 1,
                             .with_void = true,
                             .may_wait = may_wait};
    rj_buf_clear(bytes);
    rj_status rc = fetch.topic ? rj_store_fetch(store, &fetch, bytes, err) : RJ_OK;
    rj_topic_release(fetch.topic);
    RJ_TRY(rc);
    if (fetch.count == 0)
        return rj_error_set(err, RJ_ENOTFOUND, "%s has no message %" PRId64,
                            rj_topic_of_line(rj_line_of(id)).data, rj_place_of(id));
    return rj_record_decode(rj_buf_str(bytes), record, err);
}

rj_status rj_pending_admit(rj_store *store, rj_error *err)
{
    const rj_store_conf *conf = store->conf;
    int64_t max_bytes = conf->pending_max_bytes;
    if (max_bytes == 0)
        max_bytes =
            RJ_MIN(conf->max_bytes > 0 ? conf->max_bytes : INT64_MAX, store->room_bytes) / 4;
    if (store->pending.bytes < max_bytes)
        return RJ_OK;
    return rj_error_set(err, RJ_ENOSPC,
                        "delayed, timed and half messages have reached their limit of %" PRId64
                        " bytes (pendingMaxBytes)",
                        max_bytes);
}

void rj_pending_name(rj_buf *properties, rj_pending_id id, uint32_t size_bytes)
{
    char text[3 * (RJ_INT_TEXT_MAX + 1)], *at = rj_put_int(text, rj_line_of(id));
    *at++ = ' ';
    at = rj_put_int(at, rj_place_of(id));
    *at++ = ' ';
    at = rj_put_int(at, size_bytes);
    rj_buf_clear(properties);
    rj_properties_add(properties, RJ_PROPERTY_SETTLES, (rj_str){text, (size_t)(at - text)});
}

bool rj_property_is_the_engines(rj_str name)
{
    return name.data[0] == '_' &&
           (rj_str_equal(name, RJ_PROPERTY_SETTLES) || rj_str_equal(name, RJ_PROPERTY_DUE) ||
            rj_str_equal(name, RJ_PROPERTY_ORIGIN) || rj_str_equal(name, RJ_PROPERTY_STAMP));
}

void rj_pending_inherit(rj_buf *properties, const struct rj_record *record,
                        const char *const *skipped)
{
    for (rj_str rest = record->properties, name, value; rj_properties_next(&rest, &name, &value);) {
        const char *const *other = skipped;
        while (*other && !rj_str_equal(name, rj_str_of(*other)))
            other++;
        if (!*other && !rj_property_is_the_engines(name))
            rj_properties_add(properties, name, value);
    }
}

rj_status rj_pending_drop(rj_batch *batch, rj_pending_id id, uint32_t size_bytes, rj_error *err)
{
    const rj_str nowhere = RJ_STR("\0\0\0\0\0\0\0\0");
    rj_pending_name(&batch->properties, id, size_bytes);
    struct rj_record record = {
        .born_host = nowhere, .store_host = nowhere, .topic = RJ_STR(RJ_TOPIC_SETTLED)};
    return rj_batch_add_addressed(batch, record, &batch->properties, err);
}

rj_status rj_pending_move(rj_batch *batch, rj_pending_id id, const struct rj_record *record,
                          rj_str changes, rj_error *err)
{
    rj_buf *properties = &batch->properties;
    rj_pending_name(properties, id, record->size_bytes);
    rj_properties_add_int(properties, RJ_PROPERTY_ORIGIN, rj_pending_origin(record));
    rj_buf_add_str(properties, changes);
    for (rj_str rest = record->properties, name, value; rj_properties_next(&rest, &name, &value);) {
        if ((!rj_property_is_the_engines(name) || rj_str_equal(name, RJ_PROPERTY_DUE)) &&
            !rj_properties_find(changes, name).data)
            rj_properties_add(properties, name, value);
    }
    return rj_batch_add_addressed(batch, *record, properties, err);
}

void rj_pending_lock_moves(rj_store *store)
{
    pthread_mutex_lock(&store->move_lock);
}

void rj_pending_unlock_moves(rj_store *store)
{
    pthread_mutex_unlock(&store->move_lock);
}

int64_t rj_pending_origin(const struct rj_record *record)
{
    return rj_properties_int(record->properties, RJ_PROPERTY_ORIGIN, record->log_offset);
}

rj_status rj_pending_claim(rj_store *store, rj_pending_id id, rj_error *err)
{
    rj_state_lock(store);
    struct rj_pending_page *page = rj_pending_page_find(&store->pending.set, id);
    rj_status rc = !page || !rj_page_has(page->waiting, id) ? RJ_ENOTFOUND
                   : rj_page_has(page->claimed, id)         ? RJ_EBUSY
                                                            : RJ_OK;
    if (rc == RJ_OK)
        rj_page_flip(page->claimed, id);
    rj_state_unlock(store);
    return rc == RJ_OK ? rc : rj_error_set(err, rc, "the message has been settled already");
}

void rj_pending_unclaim(rj_store *store, rj_pending_id id)
{
    rj_state_lock(store);
    struct rj_pending_page *page = rj_pending_page_find(&store->pending.set, id);
    if (page && rj_page_has(page->claimed, id))
        rj_page_flip(page->claimed, id);
    rj_state_unlock(store);
}
