#include "acl/addresses.h"

#include <ctype.h>

#include "common/bytes.h"

enum { V4_PARTS = 4, V6_PARTS = 8, PATTERN_MAX_BYTES = 4096 };

struct range {
    int part_count; /* With none it holds every address of both families. */
    struct part {
        uint16_t low, high;
    } parts[V6_PARTS];
};

static bool read_number(rj_str text, bool is_v6, uint16_t *out)
{
    unsigned number = 0, base = is_v6 ? 16 : 10;
    if (text.size == 0 || text.size > (is_v6 ? 4U : 3U))
        return false;
    for (size_t i = 0; i < text.size; i++) {
        int digit = tolower((unsigned char)text.data[i]);
        if (is_v6 ? !isxdigit(digit) : !isdigit(digit))
            return false;
        number = number * base + (unsigned)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    *out = (uint16_t)number;
    return is_v6 || number <= UINT8_MAX;
}

static bool read_part(rj_str text, bool is_v6, struct part *out)
{
    if (rj_str_equal(text, RJ_STR("*"))) {
        *out = (struct part){0, UINT16_MAX};
        return true;
    }
    rj_str low;
    rj_str_split(&text, RJ_STR("-"), &low);
    return read_number(low, is_v6, &out->low) &&
           read_number(text.data ? text : low, is_v6, &out->high) && out->low <= out->high;
}

/* Adds to the parts that `range` has. */
static bool read_parts(rj_str text, bool is_v6, struct range *range)
{
    if (text.size == 0)
        return true;
    for (rj_str part; rj_str_split(&text, is_v6 ? RJ_STR(":") : RJ_STR("."), &part);) {
        if (range->part_count == V6_PARTS ||
            !read_part(part, is_v6, &range->parts[range->part_count++]))
            return false;
    }
    return true;
}

static bool read_range(rj_str text, struct range *out)
{
    *out = (struct range){0};
    if (rj_str_equal(text, RJ_STR("*")) || rj_str_equal(text, RJ_STR("*.*.*.*")) ||
        rj_str_equal(text, RJ_STR("*:*:*:*:*:*:*:*")))
        return true;
    if (!memchr(text.data, ':', text.size))
        return read_parts(text, false, out) && out->part_count == V4_PARTS;
    rj_str head;
    struct range tail = {0};
    rj_str_split(&text, RJ_STR("::"), &head);
    if (!read_parts(head, true, out) || !read_parts(text, true, &tail))
        return false;
    int zeros = V6_PARTS - out->part_count - tail.part_count;
    if (text.data ? zeros < 1 : zeros != 0)
        return false;
    memcpy(out->parts + V6_PARTS - tail.part_count, tail.parts,
           (size_t)tail.part_count * sizeof *tail.parts);
    out->part_count = V6_PARTS;
    return true;
}

static bool read_pattern(rj_str pattern, rj_buf *ranges)
{
    rj_str stem = RJ_NO_STR, choices = pattern;
    if (pattern.data[pattern.size - 1] == '}') {
        choices.size--;
        rj_str_split(&choices, RJ_STR("{"), &stem);
        if (!choices.data)
            return false;
    }
    for (rj_str choice; rj_str_split(&choices, RJ_STR(","), &choice);) {
        char text[PATTERN_MAX_BYTES];
        char *end = rj_put_str(rj_put_str(text, stem), rj_str_trim(choice));
        struct range range;
        if (!read_range((rj_str){text, (size_t)(end - text)}, &range))
            return false;
        rj_buf_add(ranges, &range, sizeof range);
    }
    return true;
}

rj_status rj_allow_list_add(struct rj_allow_list *list, rj_str pattern, rj_error *err)
{
    pattern = rj_str_trim(pattern);
    if (pattern.size == 0)
        return RJ_OK;
    if (pattern.size > PATTERN_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "an address pattern has more than %d bytes",
                            PATTERN_MAX_BYTES);
    if (!read_pattern(pattern, &list->ranges))
        return rj_error_set(err, RJ_EINVAL,
                            "that is no address pattern; write it like 10.0.0.1, 10.0.*.*, "
                            "10.0.0.1-99 or 10.0.0.{1,2}");
    rj_buf_add_str(&list->patterns, pattern);
    rj_buf_add(&list->patterns, "", 1);
    return list->patterns.failed || list->ranges.failed ? rj_error_nomem(err) : RJ_OK;
}

static bool holds(const struct range *range, const struct rj_host *host)
{
    bool is_v6 = host->size == RJ_HOST_V6_BYTES;
    if (range->part_count > 0 && range->part_count != (is_v6 ? V6_PARTS : V4_PARTS))
        return false;
    for (size_t i = 0; i < (size_t)range->part_count; i++) {
        unsigned part = is_v6 ? rj_get_u16(host->bytes + 2 * i) : (uint8_t)host->bytes[i];
        if (part < range->parts[i].low || part > range->parts[i].high)
            return false;
    }
    return true;
}

bool rj_allow_list_has(const struct rj_allow_list *list, const struct rj_host *host)
{
    for (size_t i = 0; i < rj_allow_list_count(list); i++) {
        if (holds(&RJ_BUF_ITEMS(&list->ranges, struct range)[i], host))
            return true;
    }
    return false;
}

size_t rj_allow_list_count(const struct rj_allow_list *list)
{
    return RJ_BUF_COUNT(&list->ranges, struct range);
}

void rj_allow_list_free(struct rj_allow_list *list)
{
    rj_buf_free(&list->patterns);
    rj_buf_free(&list->ranges);
}
