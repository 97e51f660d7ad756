#include "common/json.h"

static rj_str text_of(const json_t *value)
{
    return (rj_str){json_string_value(value), json_string_length(value)};
}

static bool number_of(const json_t *value, int64_t *out)
{
    if (!json_is_integer(value))
        return rj_str_to_int(text_of(value), out);
    *out = json_integer_value(value);
    return true;
}

rj_str rj_json_str(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, key));
}

int64_t rj_json_int(const json_t *object, const char *key, int64_t otherwise)
{
    int64_t number;
    return number_of(json_object_get(object, key), &number) ? number : otherwise;
}

bool rj_json_bool(const json_t *object, const char *key, bool otherwise)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_boolean(value))
        return json_is_true(value);
    int64_t number;
    if (number_of(value, &number) && (number == 0 || number == 1))
        return number == 1;
    rj_str text = text_of(value);
    if (rj_str_equal_in_any_case(text, RJ_STR("false")))
        return false;
    return rj_str_is_true(text) || otherwise;
}

int rj_json_enum(const json_t *object, const char *key, const char *const *names, size_t count,
                 int otherwise)
{
    const json_t *value = json_object_get(object, key);
    int64_t ordinal;
    if (number_of(value, &ordinal))
        return ordinal >= 0 && (uint64_t)ordinal < count ? (int)ordinal : otherwise;
    for (size_t i = 0; i < count && json_is_string(value); i++) {
        if (rj_str_equal(text_of(value), rj_str_of(names[i])))
            return (int)i;
    }
    return otherwise;
}

static void start_value(rj_buf *out, const char *key)
{
    if (out->size > 0 && !strchr("{[:", out->data[out->size - 1]))
        rj_buf_add_text(out, ",");
    if (key) {
        rj_buf_add_text(out, "\"");
        rj_buf_add_text(out, key);
        rj_buf_add_text(out, "\":");
    }
}

void rj_json_begin(rj_buf *out)
{
    rj_buf_add_text(out, "{");
}

void rj_json_open_object(rj_buf *out, const char *key)
{
    rj_json_put_raw(out, key, RJ_STR("{"));
}

void rj_json_close_object(rj_buf *out)
{
    rj_buf_add_text(out, "}");
}

void rj_json_open_array(rj_buf *out, const char *key)
{
    rj_json_put_raw(out, key, RJ_STR("["));
}

void rj_json_close_array(rj_buf *out)
{
    rj_buf_add_text(out, "]");
}

void rj_json_put_str(rj_buf *out, const char *key, rj_str value)
{
    start_value(out, key);
    rj_buf_add_quoted(out, value);
}

void rj_json_put_int(rj_buf *out, const char *key, int64_t value)
{
    start_value(out, key);
    rj_buf_add_int(out, value);
}

void rj_json_put_bool(rj_buf *out, const char *key, bool value)
{
    rj_json_put_raw(out, key, value ? RJ_STR("true") : RJ_STR("false"));
}

void rj_json_put_raw(rj_buf *out, const char *key, rj_str json)
{
    start_value(out, key);
    rj_buf_add_str(out, json);
}

void rj_json_key(rj_buf *out, rj_str key)
{
    rj_json_put_str(out, NULL, key);
    rj_buf_add_text(out, ":");
}

void rj_json_bare_key(rj_buf *out, int64_t key)
{
    rj_json_put_int(out, NULL, key);
    rj_buf_add_text(out, ":");
}

void rj_json_object_is_key(rj_buf *out)
{
    rj_buf_add_text(out, ":");
}
