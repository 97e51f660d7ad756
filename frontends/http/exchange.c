#include "frontends/http/exchange.h"

#include <math.h>
#include <microhttpd.h>
#include <stdio.h>

#include "common/bytes.h"

const char *rj_exchange_header(const struct rj_exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

static void complain(struct rj_exchange *exchange, const char *name, const char *fault)
{
    if (!exchange->has_bad_parameter)
        rj_error_format(&exchange->err, "%s %s", name, fault);
    exchange->has_bad_parameter = true;
}

static json_t *member(const struct rj_exchange *exchange, const char *name)
{
    json_t *value = json_object_get(exchange->document, name);
    return json_is_null(value) ? NULL : value;
}

rj_str rj_optional_text(struct rj_exchange *exchange, const char *name)
{
    rj_str text = rj_json_str(exchange->document, name);
    if (!exchange->document)
        MHD_lookup_connection_value_n(exchange->connection, MHD_GET_ARGUMENT_KIND, name,
                                      strlen(name), &text.data, &text.size);
    else if (!text.data && member(exchange, name))
        complain(exchange, name, "must be a string");
    return text.size > 0 ? text : RJ_NO_STR;
}

rj_str rj_required_text(struct rj_exchange *exchange, const char *name)
{
    rj_str text = rj_optional_text(exchange, name);
    if (!text.data)
        complain(exchange, name, "is missing");
    return text;
}

int64_t rj_optional_number(struct rj_exchange *exchange, const char *name, int64_t otherwise,
                           int64_t min, int64_t max)
{
    const json_t *json = member(exchange, name);
    int64_t value = json_integer_value(json);
    bool is_number = json_is_integer(json);
    if (!json || json_is_string(json)) {
        rj_str text = rj_optional_text(exchange, name);
        if (!text.data)
            return otherwise;
        is_number = rj_str_to_int(text, &value);
    }
    if (is_number && value >= min && value <= max)
        return value;
    rj_error fault;
    rj_error_format(&fault, "must be a whole number from %" PRId64 " to %" PRId64, min, max);
    complain(exchange, name, fault.text);
    return otherwise;
}

bool rj_optional_switch(struct rj_exchange *exchange, const char *name)
{
    const json_t *json = member(exchange, name);
    if (json_is_boolean(json))
        return json_is_true(json);
    rj_str text = json ? RJ_NO_STR : rj_optional_text(exchange, name);
    bool is_on = rj_str_equal(text, RJ_STR("true"));
    if (json || (text.data && !is_on && !rj_str_equal(text, RJ_STR("false"))))
        complain(exchange, name, "must be true or false");
    return is_on;
}

json_t *rj_optional_json(struct rj_exchange *exchange, const char *name, json_type type)
{
    json_t *json = member(exchange, name);
    if (!json || json_typeof(json) == type)
        return json;
    complain(exchange, name, type == JSON_ARRAY ? "must be an array" : "must be an object");
    return NULL;
}

void rj_json_put_offset(rj_buf *out, const char *key, int64_t offset)
{
    char text[RJ_INT_TEXT_MAX];
    rj_json_put_str(out, key, (rj_str){text, (size_t)(rj_put_int(text, offset) - text)});
}

void rj_json_put_real(rj_buf *out, const char *key, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.7g", isfinite(value) ? value : 0);
    rj_json_put_raw(out, key, rj_str_of(text));
}

void rj_json_put_given(rj_buf *out, const char *key, rj_str text)
{
    if (text.size > 0)
        rj_json_put_str(out, key, text);
}

void rj_json_put_host(rj_buf *out, const char *key, rj_str host)
{
    char text[RJ_HOST_TEXT_MAX];
    rj_json_put_str(out, key, rj_str_of(rj_host_format(host, text)));
}
