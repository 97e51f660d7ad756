/* The route that sends a message. */
#include "common/clock.h"
#include "frontends/core/own_sends.h"
#include "frontends/http/message_json.h"
#include "frontends/http/routes.h"

static bool has_separator(rj_str text)
{
    return memchr(text.data, '\1', text.size) || memchr(text.data, '\2', text.size);
}

static rj_refusal add_property(rj_buf *out, rj_str name, rj_str value, rj_error *err)
{
    if (name.size == 0 || value.size == 0)
        return rj_refuse(err, RJ_REFUSED_INVALID,
                         "the property \"%.*s\" must have a name, and a text that is not empty",
                         RJ_SHOW(name));
    if (has_separator(name) || has_separator(value))
        return rj_refuse(err, RJ_REFUSED_INVALID, "the property %.*s holds U+0001 or U+0002",
                         RJ_SHOW(name));
    rj_properties_add(out, name, value);
    return RJ_ACCEPTED;
}

static rj_refusal read_properties(struct rj_exchange *exchange, rj_buf *out)
{
    rj_error *err = &exchange->err;
    json_t *given = rj_optional_json(exchange, "properties", JSON_OBJECT), *value;
    rj_str tag = rj_optional_text(exchange, "tag"), keys = rj_optional_text(exchange, "keys");
    int64_t delay_ms = rj_optional_number(exchange, "delayMs", 0, 0, INT64_MAX);
    RJ_REQUIRE_PARAMETERS(exchange);
    const char *name;
    json_object_foreach (given, name, value)
        RJ_REQUIRE(add_property(out, rj_str_of(name),
                                (rj_str){json_string_value(value), json_string_length(value)},
                                err));
    if (tag.data)
        RJ_REQUIRE(add_property(out, RJ_PROPERTY_TAGS, tag, err));
    if (keys.data)
        RJ_REQUIRE(add_property(out, RJ_PROPERTY_KEYS, keys, err));
    if (delay_ms > 0)
        rj_properties_add_int(out, RJ_STR("TIMER_DELAY_MS"), delay_ms);
    if (out->failed)
        return rj_refuse_nomem(err);
    if (rj_properties_find(rj_buf_str(out), RJ_STR("TRAN_MSG")).data)
        return rj_refuse(err, RJ_REFUSED_INVALID, "TRAN_MSG needs a producer to give the verdict");
    return RJ_ACCEPTED;
}

static void put_receipt(const rj_core *core, const struct rj_own_receipt *receipt, rj_buf *out)
{
    static const char *const statuses[] = {[RJ_NO_SHORTFALL] = "SEND_OK",
                                           [RJ_DISK_TIMED_OUT] = "FLUSH_DISK_TIMEOUT",
                                           [RJ_NO_SLAVE] = "SLAVE_NOT_AVAILABLE",
                                           [RJ_SLAVE_TIMED_OUT] = "FLUSH_SLAVE_TIMEOUT"};
    rj_json_begin(out);
    rj_json_put_str(out, "id", rj_str_of(receipt->unique_key));
    rj_json_put_offset_id(out, rj_host_str(&core->setup.store_host), receipt->log_offset);
    rj_json_put_int(out, "queueId", receipt->queue_id);
    if (!receipt->waits_for_timer)
        rj_json_put_offset(out, "queueOffset", receipt->queue_offset);
    rj_json_put_str(out, "status", rj_str_of(statuses[receipt->shortfall]));
    rj_json_close_object(out);
}

rj_refusal rj_api_send(struct rj_exchange *exchange)
{
    struct rj_send_part part = {0};
    struct rj_send send = {.born_ms = rj_wall_ms(), .parts = &part, .part_count = 1};
    send.topic = rj_required_text(exchange, "topic");
    part.body = rj_required_text(exchange, "body");
    send.queue_id = (int32_t)rj_optional_number(exchange, "queueId", -1, 0, INT32_MAX);
    send.payload_bytes = part.body.size;
    RJ_REQUIRE_PARAMETERS(exchange);
    RJ_REQUIRE(rj_access_publish(&exchange->caller, send.topic, &exchange->err));
    rj_buf properties = {0};
    struct rj_own_receipt receipt;
    rj_refusal refusal = read_properties(exchange, &properties);
    part.properties = rj_buf_str(&properties);
    if (!refusal)
        refusal = rj_own_send(exchange->core, exchange->peer, &send, &receipt, &exchange->err);
    if (!refusal)
        put_receipt(exchange->core, &receipt, &exchange->out);
    rj_buf_free(&properties);
    return refusal;
}
