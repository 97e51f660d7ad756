#include "frontends/core/checks.h"

#include "frontends/core/producers.h"
#include "frontends/core/waiting.h"

enum { UNHEARD_MAX_MS = 72 * 3600 * 1000, BUSY_RETRY_MS = 1000 };

#define CHECK_COUNT RJ_STR("TRANSACTION_CHECK_TIMES")

static rj_status give_up(rj_core *core, rj_buf *properties, rj_batch *batch, rj_pending_id id,
                         struct rj_record record, const char *why, rj_error *err)
{
    rj_str key = rj_properties_find(record.properties, RJ_PROPERTY_UNIQUE_KEY);
    rj_pending_name(properties, id, record.size_bytes);
    rj_pending_inherit(properties, &record, (const char *[]){NULL});
    record.topic = RJ_STR(RJ_TOPIC_GIVEN_UP);
    RJ_TRY(rj_batch_add_addressed(batch, record, properties, err));
    rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                   "parking transaction %.*s in " RJ_TOPIC_GIVEN_UP ": %s", RJ_SHOW(key), why);
    return RJ_OK;
}

rj_status rj_checks_add(rj_core *core, struct rj_checks *checks, rj_batch *batch, rj_pending_id id,
                        struct rj_record record, int64_t *again_ms, rj_error *err)
{
    rj_buf *changes = &checks->scratch;
    int64_t now_ms = rj_store_now_ms(core->store), interval_ms = core->conf->check_interval_ms;
    int64_t count = rj_properties_int(record.properties, CHECK_COUNT, 0);
    if (count >= core->conf->check_max)
        return give_up(core, changes, batch, id, record, "no check has brought a verdict", err);
    rj_str group = rj_properties_find(record.properties, RJ_PROPERTY_PRODUCER_GROUP);
    rj_str topic = rj_properties_find(record.properties, RJ_PROPERTY_REAL_TOPIC);
    enum rj_readiness readiness = rj_producers_readiness(core, group, topic, batch->bytes.size);
    if (readiness != RJ_PRODUCERS_READY) {
        int64_t due_ms = rj_properties_int(record.properties, RJ_PROPERTY_DUE,
                                           rj_wait_due_ms(core, RJ_LINE_HALVES, &record));
        bool is_absent = readiness == RJ_PRODUCERS_ABSENT;
        if (is_absent && now_ms - RJ_MAX(due_ms, checks->started_ms) >= UNHEARD_MAX_MS)
            return give_up(core, changes, batch, id, record,
                           "no producer of its group has been online for 72 hours", err);
        *again_ms = now_ms + (is_absent ? interval_ms : RJ_MIN(interval_ms, BUSY_RETRY_MS));
        return RJ_EAGAIN;
    }

    rj_buf_clear(changes);
    rj_properties_add_int(changes, RJ_PROPERTY_DUE, now_ms + interval_ms);
    rj_properties_add_int(changes, CHECK_COUNT, count + 1);
    size_t position = rj_batch_count(batch);
    if (changes->failed || !rj_buf_reserve(&checks->items, sizeof position))
        return rj_error_nomem(err);
    RJ_TRY(rj_pending_move(batch, id, &record, rj_buf_str(changes), err));
    rj_buf_add(&checks->items, &position, sizeof position);
    return RJ_OK;
}

/* The producer sees the message as it sent it, with the offsets of the copy that waits now. */
static void send_check(rj_core *core, rj_buf *out, rj_str stored)
{
    struct rj_record record;
    RJ_ASSERT(rj_record_decode(stored, &record, NULL) == RJ_OK);
    rj_str group = rj_properties_find(record.properties, RJ_PROPERTY_PRODUCER_GROUP);
    record.topic = rj_properties_find(record.properties, RJ_PROPERTY_REAL_TOPIC);
    record.topic.size = RJ_MIN(record.topic.size, RJ_LONG_TOPIC_MAX_BYTES);
    record.queue_id = (int32_t)rj_properties_int(record.properties, RJ_PROPERTY_REAL_QUEUE, 0);
    record.properties.size -= RJ_STAMP_BYTES;
    rj_buf_clear(out);
    char *bytes = rj_buf_extend(out, rj_record_encoded_size(&record));
    if (!bytes)
        return;
    rj_record_encode(bytes, &record);
    rj_record_stamp(bytes, record.queue_offset, record.log_offset, record.store_ms);
    rj_producers_check(core, group, record.topic, rj_buf_str(out));
}

void rj_checks_send(rj_core *core, struct rj_checks *checks, const rj_batch *batch)
{
    const size_t *wanted = RJ_BUF_ITEMS(&checks->items, size_t);
    const char *bytes = batch->bytes.data;
    for (size_t i = 0, sent = 0; sent < RJ_BUF_COUNT(&checks->items, size_t); i++) {
        const struct rj_batch_item *item = &rj_batch_items(batch)[i];
        rj_str stored = {bytes, (size_t)item->digest.entry.size_bytes};
        if (i == wanted[sent] && item->status == RJ_OK)
            send_check(core, &checks->scratch, stored);
        sent += i == wanted[sent];
        bytes += stored.size;
    }
    rj_buf_clear(&checks->items);
}

void rj_checks_free(struct rj_checks *checks)
{
    rj_buf_free(&checks->items);
    rj_buf_free(&checks->scratch);
}
