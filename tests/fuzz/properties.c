/* The .properties format: places, escaping, and edits that leave all else alone. */
#include "common/properties.h"
#include "tests/fuzz/fuzz.h"

static void check_escaping(rj_str value)
{
    rj_buf text = {0};
    rj_buf_add_text(&text, "key=");
    rj_properties_add_value(&text, value);
    struct rj_properties read;
    RJ_ASSERT(rj_properties_parse(rj_buf_str(&text), &read, NULL) == RJ_OK);
    RJ_ASSERT(read.count == 1 && rj_str_equal(read.items[0].value, value));
    rj_properties_free(&read);
    rj_buf_free(&text);
}

static void check_edit(rj_str text, const struct rj_properties *before)
{
    const rj_str key = RJ_STR("a"), alias = RJ_STR("b"), value = RJ_STR("new");
    rj_buf edited = {0};
    struct rj_properties after;
    RJ_ASSERT(rj_properties_edit(text, key, alias, value, &edited, NULL) == RJ_OK);
    RJ_ASSERT(rj_properties_parse(rj_buf_str(&edited), &after, NULL) == RJ_OK);
    RJ_ASSERT(after.count >= before->count);
    bool found = false;
    for (size_t i = 0; i < before->count; i++) {
        const struct rj_property *old = &before->items[i];
        bool is_target = rj_str_equal(old->key, key) || rj_str_equal(old->key, alias);
        RJ_ASSERT(rj_str_equal(after.items[i].key, old->key));
        RJ_ASSERT(rj_str_equal(after.items[i].value, is_target ? value : old->value));
        found |= is_target;
    }
    RJ_ASSERT(after.count == before->count + !found);
    if (!found) {
        RJ_ASSERT(rj_str_starts_with(rj_buf_str(&edited), text));
        RJ_ASSERT(rj_str_equal(after.items[before->count].key, key));
        RJ_ASSERT(rj_str_equal(after.items[before->count].value, value));
    }
    rj_properties_free(&after);
    rj_buf_free(&edited);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rj_str text = {(const char *)data, size};
    check_escaping(text);
    struct rj_properties read;
    rj_error err;
    if (rj_properties_parse(text, &read, &err) != RJ_OK) {
        RJ_ASSERT(read.count == 0 && rj_str_starts_with(rj_str_of(err.text), RJ_STR("line ")));
        return 0;
    }
    size_t at = 0;
    int line = 1;
    for (size_t i = 0; i < read.count; i++) {
        const struct rj_property *entry = &read.items[i];
        RJ_ASSERT(entry->begin >= (i > 0 ? read.items[i - 1].end + 1 : 0));
        RJ_ASSERT(entry->begin <= entry->value_begin && entry->value_begin <= entry->end);
        RJ_ASSERT(entry->end <= size);
        for (; at < entry->begin; at++)
            line += data[at] == '\n' || (data[at] == '\r' && data[at + 1] != '\n');
        RJ_ASSERT(entry->line == line);
    }
    check_edit(text, &read);
    rj_properties_free(&read);
    return 0;
}
