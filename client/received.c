#include "client/received.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "common/codec.h"

/* Followed by the records as they came, and then by the terminated texts. */
struct rj_received_block {
    _Atomic size_t references;
    size_t count;
    bool has_expanded_bodies;
    rj_received items[];
};

static rj_status measure(rj_str records, size_t *count, size_t *text_bytes, rj_error *err)
{
    for (struct rj_record record; records.size > 0; ++*count) {
        if (rj_record_decode(records, &record, err) != RJ_OK)
            return rj_error_wrap(err, RJ_EPROTO, "record %zu of the broker's answer", *count + 1);
        *text_bytes += record.topic.size + record.properties.size + 2;
        records = (rj_str){records.data + record.size_bytes, records.size - record.size_bytes};
    }
    return RJ_OK;
}

static char *put_text(char *at, rj_str text)
{
    at = rj_put_str(at, text);
    *at = '\0';
    return at + 1;
}

static char *put_texts(rj_received *message, char *at)
{
    message->topic = at;
    at = put_text(at, message->record.topic);
    message->texts.data = at;
    rj_str rest = message->record.properties, name, value;
    /* A NUL would end its text early, and the remainder would pass for the next. */
    bool has_nul = memchr(rest.data, '\0', rest.size);
    while (rj_properties_next(&rest, &name, &value)) {
        if (has_nul && memchr(name.data, '\0', name.size))
            continue;
        if (has_nul)
            value.size = strnlen(value.data, value.size);
        at = put_text(put_text(at, name), value);
    }
    message->texts.size = (size_t)(at - message->texts.data);
    return at;
}

static bool is_expanded(const rj_received *message)
{
    return message->body.data && message->body.data != message->record.body.data;
}

/* Adds to `*spent` what it has expanded, even in vain. */
static rj_status read_body(rj_received *message, size_t max_bytes, size_t *spent)
{
    const struct rj_record *record = &message->record;
    if (rj_crc31(record->body.data, record->body.size) != record->body_crc) {
        message->fault = "the body does not match its checksum";
        return RJ_OK;
    }
    if (!(record->sys_flag & RJ_SYS_COMPRESSED)) {
        message->body = record->body;
        return RJ_OK;
    }
    rj_buf body = {0};
    rj_status rc = rj_decompress(record->sys_flag, record->body, max_bytes, &body);
    *spent += body.size;
    if (rc == RJ_OK)
        rj_buf_add(&body, "", 1);
    if (rc == RJ_OK && !body.failed) {
        message->body = (rj_str){body.data, body.size - 1};
        message->block->has_expanded_bodies = true;
        return RJ_OK;
    }
    rj_buf_free(&body);
    message->fault = rc == RJ_ETOOBIG ? "the body expands past maxExpandedBodySize"
                                      : "the body is marked as compressed, but cannot be expanded";
    return rc == RJ_ETOOBIG || rc == RJ_ECORRUPT ? RJ_OK : RJ_ENOMEM;
}

static void free_block(struct rj_received_block *block)
{
    for (size_t i = 0; block->has_expanded_bodies && i < block->count; i++) {
        if (is_expanded(&block->items[i]))
            free((char *)block->items[i].body.data);
    }
    free(block);
}

rj_status rj_received_decode(rj_str records, const char *broker_name, size_t expanded_max_bytes,
                             struct rj_received_list *out, rj_error *err)
{
    *out = (struct rj_received_list){0};
    size_t count = 0, text_bytes = strlen(broker_name) + 1, spent = 0;
    RJ_TRY(measure(records, &count, &text_bytes, err));
    if (count == 0)
        return RJ_OK;
    struct rj_received_block *block =
        malloc(sizeof *block + count * sizeof(rj_received) + records.size + text_bytes);
    if (!block)
        return rj_error_nomem(err);
    block->count = 0;
    block->has_expanded_bodies = false;
    char *bytes = (char *)&block->items[count], *name = rj_put_str(bytes, records);
    char *texts = put_text(name, rj_str_of(broker_name));

    while (block->count < count && (block->count == 0 || spent < expanded_max_bytes)) {
        rj_received *message = &block->items[block->count++];
        struct rj_record *record = &message->record;
        *message = (rj_received){.block = block, .broker_name = name};
        RJ_ASSERT(rj_record_decode((rj_str){bytes, (size_t)(name - bytes)}, record, NULL) == RJ_OK);
        bytes[record->body.data + record->body.size - bytes] = '\0'; /* Was the topic's length. */
        bytes += record->size_bytes;
        texts = put_texts(message, texts);
        rj_put_offset_id(message->offset_id, record->store_host, record->log_offset);
        if (read_body(message, expanded_max_bytes, &spent) != RJ_OK) {
            free_block(block);
            return rj_error_nomem(err);
        }
    }
    atomic_init(&block->references, block->count);
    *out = (struct rj_received_list){block->items, block->count, block->count < count};
    return RJ_OK;
}

void rj_received_retain(const rj_received *message)
{
    atomic_fetch_add_explicit(&message->block->references, 1, memory_order_relaxed);
}

void rj_received_release(const rj_received *message)
{
    if (message && --message->block->references == 0)
        free_block(message->block);
}

void rj_received_list_release(struct rj_received_list *list)
{
    if (list->count > 0 &&
        atomic_fetch_sub(&list->items->block->references, list->count) == list->count)
        free_block(list->items->block);
    *list = (struct rj_received_list){0};
}

int rj_received_next_property(const rj_received *message, size_t *cursor, const char **name,
                              const char **value)
{
    if (*cursor >= message->texts.size)
        return 0;
    *name = message->texts.data + *cursor;
    *value = *name + strlen(*name) + 1;
    *cursor = (size_t)(*value - message->texts.data) + strlen(*value) + 1;
    return 1;
}

const char *rj_received_property(const rj_received *message, const char *name)
{
    const char *found = NULL, *each, *value;
    for (size_t cursor = 0; rj_received_next_property(message, &cursor, &each, &value);) {
        if (strcmp(each, name) == 0)
            found = value; /* The last one counts, as in Java. */
    }
    return found;
}

const void *rj_received_body(const rj_received *message, size_t *size)
{
    if (size)
        *size = message->body.size;
    return message->body.data;
}

const char *rj_received_tag(const rj_received *message)
{
    return rj_received_property(message, "TAGS");
}

const char *rj_received_keys(const rj_received *message)
{
    return rj_received_property(message, "KEYS");
}

const char *rj_received_id(const rj_received *message)
{
    const char *id = rj_received_property(message, "UNIQ_KEY");
    return id ? id : message->offset_id;
}

const char *rj_received_transaction_id(const rj_received *message)
{
    bool transactional = rj_str_is_true(rj_str_of(rj_received_property(message, "TRAN_MSG")));
    return transactional ? rj_received_property(message, "UNIQ_KEY") : NULL;
}

const char *rj_received_born_host(const rj_received *message, char text[RJ_HOST_TEXT_BYTES])
{
    return rj_host_format(message->record.born_host, text);
}

const char *rj_received_store_host(const rj_received *message, char text[RJ_HOST_TEXT_BYTES])
{
    return rj_host_format(message->record.store_host, text);
}

#define ACCESSOR(type, name, member)                    \
    type rj_received_##name(const rj_received *message) \
    {                                                   \
        return message->member;                         \
    }
ACCESSOR(const char *, topic, topic)
ACCESSOR(const char *, fault, fault)
ACCESSOR(const char *, offset_id, offset_id)
ACCESSOR(const char *, broker_name, broker_name)
ACCESSOR(int32_t, queue_id, record.queue_id)
ACCESSOR(int64_t, queue_offset, record.queue_offset)
ACCESSOR(int64_t, log_offset, record.log_offset)
ACCESSOR(int64_t, prepared_log_offset, record.prepared_log_offset)
ACCESSOR(int64_t, born_ms, record.born_ms)
ACCESSOR(int64_t, store_ms, record.store_ms)
ACCESSOR(int32_t, reconsume_times, record.reconsume_times)
ACCESSOR(int32_t, flag, record.flag)
ACCESSOR(int32_t, sys_flag, record.sys_flag)
ACCESSOR(uint32_t, body_crc, record.body_crc)
ACCESSOR(size_t, store_size, record.size_bytes)
