#include "client/outgoing.h"

#include <stdlib.h>

#include "common/bytes.h"

#define refuse(message, ...)                                                \
    do {                                                                    \
        if ((message)->status == RJ_OK)                                     \
            (message)->status = rj_error_set(&(message)->why, __VA_ARGS__); \
    } while (0)

enum { BODY_MAX_BYTES = 1 << 30 };

rj_status rj_outgoing_new(rj_outgoing **out, rj_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rj_error_nomem(err);
    refuse(*out, RJ_EINVAL, "the message has not been begun");
    return RJ_OK;
}

void rj_outgoing_forget_receipt(rj_outgoing *message)
{
    rj_route_release(message->receipt.route);
    message->receipt.route = NULL;
    message->in_transaction = false;
}

void rj_outgoing_free(rj_outgoing *message)
{
    if (!message)
        return;
    rj_outgoing_forget_receipt(message);
    rj_buf_free(&message->body);
    rj_buf_free(&message->keys);
    rj_buf_free(&message->properties);
    rj_buf_free(&message->compressed);
    free(message);
}

void rj_outgoing_begin(rj_outgoing *message, const char *topic, const void *body, size_t body_size)
{
    rj_outgoing_forget_receipt(message);
    rj_buf_clear(&message->body);
    rj_buf_clear(&message->keys);
    rj_buf_clear(&message->properties);
    message->id[0] = '\0';
    message->flag = message->timeout_ms = 0;
    message->delayed = false;
    message->placement = (struct rj_placement){0};

    rj_str name = rj_str_of(topic);
    bool is_a_groups =
        rj_str_starts_with(name, RJ_STR("%RETRY%")) || rj_str_starts_with(name, RJ_STR("%DLQ%"));
    message->status = rj_name_check(
        "topic", name, is_a_groups ? RJ_LONG_TOPIC_MAX_BYTES : RJ_TOPIC_MAX_BYTES, &message->why);
    if (message->status == RJ_OK)
        *rj_put_str(message->topic, name) = '\0';
    if (!body || body_size == 0)
        refuse(message, RJ_EINVAL, "the body is empty, which RocketMQ does not allow");
    else if (body_size > BODY_MAX_BYTES)
        refuse(message, RJ_ETOOBIG, "a body of %zu bytes is over maxMessageSize", body_size);
    else
        rj_buf_add(&message->body, body, body_size);
}

rj_status rj_outgoing_check(const rj_outgoing *message, rj_error *err)
{
    if (message->status != RJ_OK)
        return rj_error_set(err, message->status, "%s", message->why.text);
    bool failed = message->body.failed || message->keys.failed || message->properties.failed;
    return failed ? rj_error_nomem(err) : RJ_OK;
}

/* Java brokers turn properties into strings, so other bytes would be changed, and fail a signature.
 */
static bool is_utf8(rj_str text)
{
    for (size_t at = 0; at < text.size;) {
        size_t began = at;
        if ((unsigned char)text.data[at] < 0x80)
            at++;
        else if (rj_str_next_char(text, &at) == 0xFFFD && at - began != 3)
            return false;
    }
    return true;
}

static bool accepts(rj_outgoing *message, const char *what, const char *text)
{
    if (text && *text && !strpbrk(text, "\1\2") && is_utf8(rj_str_of(text)))
        return true;
    refuse(message, RJ_EINVAL, "%.160s must be UTF-8, not empty, and free of the bytes 1 and 2",
           what);
    return false;
}

static void remove_property(rj_buf *properties, rj_str wanted)
{
    rj_str rest = rj_buf_str(properties), name, value;
    while (rj_properties_next(&rest, &name, &value)) {
        if (rj_str_equal(name, wanted)) {
            size_t at = (size_t)(name.data - properties->data);
            memmove(properties->data + at, rest.data, rest.size);
            properties->size = at + rest.size;
            return;
        }
    }
}

static void put_property(rj_outgoing *message, rj_str name, rj_str value)
{
    remove_property(&message->properties, name);
    rj_properties_add(&message->properties, name, value);
}

void rj_outgoing_set_tag(rj_outgoing *message, const char *tag)
{
    if (accepts(message, "a tag", tag))
        put_property(message, RJ_PROPERTY_TAGS, rj_str_of(tag));
}

void rj_outgoing_add_key(rj_outgoing *message, const char *key)
{
    if (!accepts(message, "a key", key))
        return;
    if (message->keys.size > 0)
        rj_buf_add_str(&message->keys, RJ_STR(" "));
    rj_buf_add_text(&message->keys, key);
}

void rj_outgoing_set_id(rj_outgoing *message, const char *id)
{
    if (!accepts(message, "an id", id))
        return;
    if (strlen(id) > RJ_ID_MAX_BYTES)
        refuse(message, RJ_ETOOBIG, "an id has at most %d bytes", RJ_ID_MAX_BYTES);
    else
        memmove(message->id, id, strlen(id) + 1);
}

static const char *const delay_names[] = {"DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS",
                                          "TIMER_DELIVER_MS"};

void rj_outgoing_set_property(rj_outgoing *message, const char *name, const char *value)
{
    if (!accepts(message, "a property's name", name) ||
        !accepts(message, "a property's value", value))
        return;
    if (strcmp(name, "UNIQ_KEY") == 0) {
        rj_outgoing_set_id(message, value);
    } else if (strcmp(name, "KEYS") == 0) {
        rj_buf_clear(&message->keys);
        rj_outgoing_add_key(message, value);
    } else if (strcmp(name, "TRAN_MSG") == 0 || strcmp(name, "PGROUP") == 0) {
        refuse(message, RJ_EINVAL, "the property %s is set by beginning a transaction", name);
    } else {
        for (size_t i = 0; i < RJ_COUNT(delay_names); i++)
            message->delayed |= strcmp(name, delay_names[i]) == 0;
        put_property(message, rj_str_of(name), rj_str_of(value));
    }
}

static void set_delay(rj_outgoing *message, const char *what, rj_str name, int64_t value)
{
    if (value < 0)
        refuse(message, RJ_EINVAL, "%s cannot be negative", what);
    for (size_t i = 0; message->delayed && i < RJ_COUNT(delay_names); i++)
        remove_property(&message->properties, rj_str_of(delay_names[i]));
    message->delayed = value > 0;
    if (message->delayed)
        rj_properties_add_int(&message->properties, name, value);
}

void rj_outgoing_set_delay_level(rj_outgoing *message, int32_t level)
{
    set_delay(message, "a delay level", RJ_STR("DELAY"), level);
}

void rj_outgoing_set_delay_ms(rj_outgoing *message, int64_t delay_ms)
{
    set_delay(message, "a delay", RJ_STR("TIMER_DELAY_MS"), delay_ms);
}

void rj_outgoing_set_deliver_ms(rj_outgoing *message, int64_t deliver_ms)
{
    set_delay(message, "a time of delivery", RJ_STR("TIMER_DELIVER_MS"), deliver_ms);
}

void rj_outgoing_set_flag(rj_outgoing *message, int32_t flag)
{
    message->flag = flag;
}

void rj_outgoing_set_timeout_ms(rj_outgoing *message, int32_t timeout_ms)
{
    if (timeout_ms < 1)
        refuse(message, RJ_EINVAL, "a timeout must be at least 1 ms");
    message->timeout_ms = timeout_ms;
}

void rj_outgoing_set_order_key(rj_outgoing *message, const char *key)
{
    if (!key)
        refuse(message, RJ_EINVAL, "the order key is NULL");
    message->placement =
        (struct rj_placement){.by_hash = true, .hash = rj_java_hash(0, rj_str_of(key))};
}

void rj_outgoing_set_selector(rj_outgoing *message, rj_select_queue_fn *select, void *context)
{
    message->placement = (struct rj_placement){.select = select, .context = context};
}

const rj_receipt *rj_outgoing_receipt(const rj_outgoing *message)
{
    return message->receipt.route ? &message->receipt : NULL;
}

#define ACCESSOR(type, member)                          \
    type rj_receipt_##member(const rj_receipt *receipt) \
    {                                                   \
        return receipt->member;                         \
    }
ACCESSOR(rj_send_status, status)
ACCESSOR(const char *, id)
ACCESSOR(const char *, offset_id)
ACCESSOR(const char *, broker_name)
ACCESSOR(int32_t, queue_id)
ACCESSOR(int64_t, queue_offset)
