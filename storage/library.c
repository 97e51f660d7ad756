/* The calls of <ramjet/store.h> that put the engine's parts together for a library user. */
#include <ramjet/store.h>

#include "common/clock.h"
#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/keys.h"
#include "storage/offsets.h"
#include "storage/pending.h"
#include "storage/space.h"

enum { READ_STEP_COUNT = 256, READ_STEP_BYTES = 256 << 10 };

/* 127.0.0.1, port 0: no network was involved. */
#define NO_HOST RJ_STR("\x7f\0\0\1\0\0\0\0")

struct topic_copy {
    struct rj_topic_conf conf;
    rj_buf attributes;
};

static void copy_topic(void *context, const struct rj_topic_conf *topic)
{
    struct topic_copy *copy = context;
    rj_buf_add_str(&copy->attributes, topic->attributes);
    copy->conf = *topic;
    copy->conf.attributes = rj_buf_str(&copy->attributes);
}

rj_status rj_store_create_topic(rj_store *store, const char *topic, int32_t queue_count,
                                rj_error *err)
{
    RJ_TRY(rj_name_check("topic", rj_str_of(topic), RJ_TOPIC_MAX_BYTES, err));
    struct topic_copy copy = {.conf.permission = RJ_PERM_READ | RJ_PERM_WRITE};
    rj_store_each_topic(store, rj_str_of(topic), copy_topic, &copy);
    copy.conf.name = rj_str_of(topic);
    copy.conf.read_queue_count = copy.conf.write_queue_count = queue_count;
    rj_status rc = copy.attributes.failed ? rj_error_nomem(err)
                                          : rj_store_put_topics(store, &copy.conf, 1, err);
    rj_buf_free(&copy.attributes);
    return rc;
}

static rj_status check_queue(const struct rj_topic *topic, int32_t queue_id, int32_t queue_count,
                             rj_error *err)
{
    if (queue_id < 0 || queue_id >= queue_count)
        return rj_error_set(err, RJ_ENOTFOUND, "topic %s has no queue %d", topic->name.data,
                            queue_id);
    return RJ_OK;
}

/* On RJ_OK the caller releases the topic. */
static rj_status find_queue(rj_store *store, const char *name, int32_t queue_id,
                            struct rj_topic **out, rj_error *err)
{
    struct rj_topic *topic = rj_store_topic(store, rj_str_of(name));
    if (!topic)
        return rj_error_set(err, RJ_ENOTFOUND, "topic %s does not exist", name);
    rj_status rc = check_queue(topic, queue_id, topic->read_queue_count, err);
    if (rc == RJ_OK)
        *out = topic;
    else
        rj_topic_release(topic);
    return rc;
}

static rj_status encode_properties(const char *const *properties, rj_buf *out, rj_error *err)
{
    rj_buf_clear(out);
    for (; properties && properties[0]; properties += 2) {
        const char *name = properties[0], *value = properties[1];
        if (!value || !*name || !*value || strpbrk(name, "\1\2") || strpbrk(value, "\1\2"))
            return rj_error_set(
                err, RJ_EINVAL,
                "property \"%s\": a name or value cannot be empty, or hold the bytes 1 or 2", name);
        if (rj_property_is_the_engines(rj_str_of(name)))
            return rj_error_set(err, RJ_EINVAL, "property %s is the store's own", name);
        rj_properties_add(out, rj_str_of(name), rj_str_of(value));
    }
    return out->failed ? rj_error_nomem(err) : RJ_OK;
}

rj_status rj_batch_add(rj_batch *batch, const char *topic, int32_t queue_id, const void *body,
                       size_t body_size, const char *const *properties, rj_error *err)
{
    struct rj_topic *found;
    RJ_TRY(rj_batch_topic(batch, rj_str_of(topic), &found, err));
    if (found->first_line >= 0)
        return rj_error_set(err, RJ_EINVAL, "topic %s is the broker's own", topic);
    RJ_TRY(check_queue(found, queue_id, found->write_queue_count, err));
    RJ_TRY(encode_properties(properties, &batch->properties, err));
    struct rj_record record = {.queue_id = queue_id,
                               .born_ms = rj_wall_ms(),
                               .born_host = NO_HOST,
                               .store_host = NO_HOST,
                               .body = {body, body_size},
                               .topic = found->name,
                               .properties = rj_buf_str(&batch->properties)};
    return rj_batch_add_record(batch, found, &record, false, err);
}

rj_status rj_store_append(rj_store *store, rj_batch *batch, rj_error *err)
{
    if (batch->store != store)
        return rj_error_set(err, RJ_EINVAL, "the batch was made for another store");
    if (rj_batch_count(batch) > 0 && rj_batch_items(batch)[0].status != RJ_EAGAIN)
        return rj_error_set(err, RJ_EINVAL, "the batch has been appended already; clear it first");
    rj_checkpoint_if_behind(store);
    RJ_TRY(rj_store_write(store, batch, err));
    if (store->conf->flush_mode == RJ_FLUSH_SYNC)
        RJ_TRY(rj_flush(store, err));
    for (size_t i = 0; i < rj_batch_count(batch); i++) {
        const struct rj_batch_item *item = &rj_batch_items(batch)[i];
        if (item->status != RJ_OK)
            return rj_error_set(err, item->status, "topic %s has been deleted",
                                item->topic->name.data);
    }
    return RJ_OK;
}

static const struct rj_batch_item *stored_item(const rj_batch *batch, size_t index)
{
    bool stored = index < rj_batch_count(batch) && rj_batch_items(batch)[index].status == RJ_OK;
    return stored ? &rj_batch_items(batch)[index] : NULL;
}

int64_t rj_batch_queue_offset(const rj_batch *batch, size_t index)
{
    const struct rj_batch_item *item = stored_item(batch, index);
    return item ? item->queue_offset : -1;
}

int64_t rj_batch_log_offset(const rj_batch *batch, size_t index)
{
    const struct rj_batch_item *item = stored_item(batch, index);
    return item ? item->digest.entry.log_offset : -1;
}

rj_status rj_store_sync(rj_store *store, rj_error *err)
{
    RJ_TRY(rj_flush(store, err));
    return rj_store_save_offsets(store, err);
}

/* Tells whether to go on. */
static bool visit_records(rj_str records, rj_message_fn *visit, void *context)
{
    for (struct rj_record record; records.size > 0;) {
        RJ_ASSERT(rj_record_decode(records, &record, NULL) == RJ_OK);
        if (visit(context, &record) != 0)
            return false;
        records = (rj_str){records.data + record.size_bytes, records.size - record.size_bytes};
    }
    return true;
}

rj_status rj_store_read(rj_store *store, const char *topic, int32_t queue_id, int64_t queue_offset,
                        size_t max_count, rj_message_fn *visit, void *context, rj_error *err)
{
    struct rj_fetch fetch = {.queue_id = queue_id,
                             .next_offset = queue_offset,
                             .max_bytes = READ_STEP_BYTES,
                             .max_examined = READ_STEP_COUNT};
    RJ_TRY(find_queue(store, topic, queue_id, &fetch.topic, err));
    rj_buf records = {0};
    rj_status rc = RJ_OK;
    for (bool more = true; more && max_count > 0; max_count -= fetch.count) {
        fetch.queue_offset = fetch.next_offset;
        fetch.max_count = RJ_MIN(max_count, READ_STEP_COUNT);
        rj_buf_clear(&records);
        /* What is in memory is read much faster by the call that does not wait. */
        for (int attempt = 0; attempt == 0 || (attempt == 1 && rc == RJ_EAGAIN); attempt++) {
            fetch.may_wait = attempt == 1;
            rc = rj_store_fetch(store, &fetch, &records, err);
        }
        if (rc == RJ_OK &&
            (fetch.queue_offset < fetch.range.min || fetch.queue_offset > fetch.range.max))
            rc = rj_error_set(
                err, RJ_ENOTFOUND,
                "offset %" PRId64 " is outside queue %d of %s, which has %" PRId64 " to %" PRId64,
                fetch.queue_offset, queue_id, topic, fetch.range.min, fetch.range.max);
        more = rc == RJ_OK && visit_records(rj_buf_str(&records), visit, context) &&
               fetch.next_offset < fetch.range.max;
    }
    rj_buf_free(&records);
    rj_topic_release(fetch.topic);
    return rc;
}

rj_status rj_store_query(rj_store *store, const char *topic, const char *key, int64_t begin_ms,
                         int64_t end_ms, size_t max_count, rj_message_fn *visit, void *context,
                         rj_error *err)
{
    struct rj_key_query query = {.topic = rj_str_of(topic),
                                 .key = rj_str_of(key),
                                 .begin_ms = begin_ms,
                                 .end_ms = end_ms,
                                 .max_count = max_count,
                                 .max_bytes = SIZE_MAX};
    rj_buf records = {0};
    rj_status rc = rj_store_query_keys(store, &query, &records, err);
    if (rc == RJ_OK)
        visit_records(rj_buf_str(&records), visit, context);
    rj_buf_free(&records);
    return rc;
}

static const char *give(rj_str str, size_t *size)
{
    *size = str.size;
    return str.data;
}

const char *rj_message_topic(const rj_message *message, size_t *size)
{
    return give(message->topic, size);
}

const void *rj_message_body(const rj_message *message, size_t *size)
{
    return give(message->body, size);
}

const char *rj_message_property(const rj_message *message, const char *name, size_t *size)
{
    return give(rj_properties_find(message->properties, rj_str_of(name)), size);
}

int32_t rj_message_queue_id(const rj_message *message)
{
    return message->queue_id;
}

int64_t rj_message_queue_offset(const rj_message *message)
{
    return message->queue_offset;
}

int64_t rj_message_log_offset(const rj_message *message)
{
    return message->log_offset;
}

int64_t rj_message_store_ms(const rj_message *message)
{
    return message->store_ms;
}

rj_status rj_store_queue_offsets(rj_store *store, const char *topic, int32_t queue_id,
                                 int64_t *min_offset, int64_t *max_offset, rj_error *err)
{
    struct rj_topic *found;
    RJ_TRY(find_queue(store, topic, queue_id, &found, err));
    struct rj_range range = rj_store_range(store, found, queue_id);
    rj_topic_release(found);
    *min_offset = range.min;
    *max_offset = range.max;
    return RJ_OK;
}

rj_status rj_store_offset_at_time(rj_store *store, const char *topic, int32_t queue_id,
                                  int64_t store_ms, int64_t *queue_offset, rj_error *err)
{
    struct rj_topic *found;
    RJ_TRY(find_queue(store, topic, queue_id, &found, err));
    rj_status rc = rj_store_search_time(store, found, queue_id, store_ms, queue_offset, err);
    rj_topic_release(found);
    return rc;
}

rj_status rj_store_set_group_offset(rj_store *store, const char *group, const char *topic,
                                    int32_t queue_id, int64_t queue_offset, rj_error *err)
{
    RJ_TRY(rj_name_check("group", rj_str_of(group), RJ_GROUP_MAX_BYTES, err));
    if (queue_offset < 0)
        return rj_error_set(err, RJ_EINVAL, "an offset cannot be negative");
    struct rj_topic *found;
    RJ_TRY(find_queue(store, topic, queue_id, &found, err));
    rj_status rc =
        rj_store_commit_offset(store, rj_str_of(group), found, queue_id, queue_offset, err);
    rj_topic_release(found);
    return rc;
}

rj_status rj_store_get_group_offset(rj_store *store, const char *group, const char *topic,
                                    int32_t queue_id, int64_t *queue_offset, rj_error *err)
{
    struct rj_topic *found;
    RJ_TRY(find_queue(store, topic, queue_id, &found, err));
    *queue_offset = rj_store_committed_offset(store, rj_str_of(group), found, queue_id);
    rj_topic_release(found);
    if (*queue_offset < 0)
        return rj_error_set(err, RJ_ENOTFOUND, "group %s has no offset in queue %d of %s", group,
                            queue_id, topic);
    return RJ_OK;
}

rj_status rj_store_stat(rj_store *store, const char *name, int64_t *value, rj_error *err)
{
    const struct {
        const char *name;
        int64_t value;
    } figures[] = {
        {"log_start", store->log.start},
        {"log_written", store->written},
        {"log_synced", store->synced},
        {"log_confirmed", store->confirmed},
        {"log_checkpoint", store->checkpoint_offset},
        {"messages_appended", store->appended_count},
        {"log_syncs", store->sync_count},
        {"store_bytes", rj_space_store_bytes(store)},
        {"cold_saved_bytes", store->log.saved_bytes},
        {"segments_deleted", store->deleted_segment_count},
        {"unconsumed_deleted", store->unconsumed_deleted_count},
        {"pending_bytes", store->pending.bytes},
        {"topics", (int64_t)rj_store_topic_count(store)},
    };
    for (size_t i = 0; i < RJ_COUNT(figures); i++) {
        if (strcmp(figures[i].name, name) == 0) {
            *value = figures[i].value;
            return RJ_OK;
        }
    }
    return rj_error_set(err, RJ_ENOTFOUND, "the store has no figure \"%s\"", name);
}
