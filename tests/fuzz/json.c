/* The JSON dialect: it reads standard JSON as Jansson does, and reads back what it writes. */
#include <stdlib.h>

#include "common/json.h"
#include "tests/fuzz/fuzz.h"

static int depth_of(json_t *value)
{
    int deepest = 0;
    const char *key;
    size_t index;
    json_t *child;
    json_object_foreach (value, key, child) {
        int depth = depth_of(child);
        deepest = RJ_MAX(deepest, depth);
    }
    json_array_foreach (value, index, child) {
        int depth = depth_of(child);
        deepest = RJ_MAX(deepest, depth);
    }
    return deepest + (json_is_object(value) || json_is_array(value));
}

static void write_value(rj_buf *out, json_t *value)
{
    const char *key;
    size_t index;
    json_t *child;
    if (json_is_object(value)) {
        rj_json_open_object(out, NULL);
        json_object_foreach (value, key, child) {
            int64_t number;
            if (key[0] >= '1' && rj_str_to_int(rj_str_of(key), &number))
                rj_json_bare_key(out, number);
            else
                rj_json_key(out, rj_str_of(key));
            write_value(out, child);
        }
        rj_json_close_object(out);
    } else if (json_is_array(value)) {
        rj_json_open_array(out, NULL);
        json_array_foreach (value, index, child)
            write_value(out, child);
        rj_json_close_array(out);
    } else if (json_is_string(value)) {
        rj_json_put_str(out, NULL, (rj_str){json_string_value(value), json_string_length(value)});
    } else if (json_is_integer(value)) {
        rj_json_put_int(out, NULL, json_integer_value(value));
    } else if (json_is_boolean(value)) {
        rj_json_put_bool(out, NULL, json_is_true(value));
    } else {
        char *text = json_dumps(value, JSON_ENCODE_ANY);
        rj_json_put_raw(out, NULL, rj_str_of(text));
        free(text);
    }
}

static void check_round_trip(json_t *value)
{
    rj_buf out = {0};
    write_value(&out, value);
    json_t *again;
    RJ_ASSERT(rj_json_parse(rj_buf_str(&out), &again, NULL) == RJ_OK);
    RJ_ASSERT(json_equal(value, again));
    json_decref(again);
    rj_buf_free(&out);
}

/* Any bytes survive inside an object that is a key. */
static void check_object_key(rj_str input)
{
    rj_buf out = {0};
    rj_json_begin(&out);
    rj_json_open_object(&out, NULL);
    rj_json_put_str(&out, "topic", input);
    rj_json_close_object(&out);
    rj_json_object_is_key(&out);
    rj_json_put_int(&out, NULL, 5);
    rj_json_close_object(&out);
    json_t *outer, *inner;
    RJ_ASSERT(rj_json_parse(rj_buf_str(&out), &outer, NULL) == RJ_OK);
    const char *key = json_object_iter_key(json_object_iter(outer));
    RJ_ASSERT(rj_json_int(outer, key, 0) == 5);
    RJ_ASSERT(rj_json_parse(rj_str_of(key), &inner, NULL) == RJ_OK);
    RJ_ASSERT(fuzz_same_characters(input, rj_json_str(inner, "topic")));
    json_decref(inner);
    json_decref(outer);
    rj_buf_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rj_str input = {(const char *)data, size};
    json_t *ours, *standard = json_loadb(input.data, size, JSON_ALLOW_NUL, NULL);
    rj_error err = {""};
    rj_status rc = rj_json_parse(input, &ours, &err);
    if (rc == RJ_OK) {
        RJ_ASSERT(json_is_object(ours) && depth_of(ours) <= RJ_JSON_DEPTH_MAX);
        RJ_ASSERT(!standard || json_equal(ours, standard));
        check_round_trip(ours);
    } else {
        RJ_ASSERT(!ours && err.text[0]);
        /* Jansson overlooks a NUL that follows a number. */
        RJ_ASSERT(rc == RJ_ETOOBIG || !json_is_object(standard) || memchr(data, '\0', size));
    }
    json_decref(ours);
    json_decref(standard);
    check_object_key(input);
    return 0;
}
