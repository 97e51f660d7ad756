#include "frontends/core/filter.h"

#include <stdlib.h>

struct tag {
    int64_t code;
    rj_str text;
};

struct rj_filter {
    struct rj_sieve sieve; /* First, so that it leads back here. */
    _Atomic int references;
    rj_str expression;
    size_t tag_count;
    struct tag tags[]; /* By code. The expression's bytes follow. */
};

static int compare_tags(const void *a, const void *b)
{
    int64_t left = ((const struct tag *)a)->code, right = ((const struct tag *)b)->code;
    return (left > right) - (left < right);
}

/* The first tag whose code is not below `code`. */
static size_t first_with_code(const rj_filter *filter, int64_t code)
{
    size_t low = 0, high = filter->tag_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (filter->tags[middle].code < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool wants_tag_code(const struct rj_sieve *sieve, int64_t code)
{
    const rj_filter *filter = (const rj_filter *)sieve;
    size_t i = first_with_code(filter, code);
    /* Apache may have stored an address in consumequeue_ext here; the record then decides. */
    return (i < filter->tag_count && filter->tags[i].code == code) || code < INT32_MIN;
}

static bool wants_record(const struct rj_sieve *sieve, const struct rj_record *record)
{
    const rj_filter *filter = (const rj_filter *)sieve;
    rj_str tag = rj_properties_find(record->properties, RJ_PROPERTY_TAGS);
    int64_t code = rj_java_hash(0, tag);
    for (size_t i = first_with_code(filter, code);
         i < filter->tag_count && filter->tags[i].code == code; i++) {
        if (rj_str_equal(filter->tags[i].text, tag))
            return true;
    }
    return false;
}

/* Counts the tags, and stores them unless `tags` is NULL. */
static size_t split_tags(rj_str expression, struct tag *tags)
{
    size_t count = 0;
    for (rj_str text; rj_str_split(&expression, RJ_STR("||"), &text);) {
        text = rj_str_trim(text);
        if (text.size > 0 && tags)
            tags[count] = (struct tag){rj_java_hash(0, text), text};
        count += text.size > 0;
    }
    return count;
}

rj_refusal rj_filter_compile(rj_str type, rj_str expression, rj_filter **out, rj_error *err)
{
    *out = NULL;
    if (type.size > 0 && !rj_str_equal(type, RJ_STR("TAG")))
        return rj_refuse(err, RJ_REFUSED_EXPRESSION, "this broker filters by TAG only, not by %.*s",
                         RJ_SHOW(type));
    if (expression.size > RJ_EXPRESSION_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_EXPRESSION,
                         "an expression of %zu bytes is over the limit of %d", expression.size,
                         RJ_EXPRESSION_MAX_BYTES);
    expression = rj_str_trim(expression);
    if (expression.size == 0 || rj_str_equal(expression, RJ_STR("*")))
        return RJ_ACCEPTED;
    size_t count = split_tags(expression, NULL);
    if (count == 0)
        return rj_refuse(err, RJ_REFUSED_EXPRESSION, "\"%.*s\" names no tag", RJ_SHOW(expression));
    rj_filter *filter = malloc(sizeof *filter + count * sizeof(struct tag) + expression.size);
    if (!filter)
        return rj_refuse_nomem(err);
    *filter =
        (rj_filter){.sieve = {wants_tag_code, wants_record}, .references = 1, .tag_count = count};
    filter->expression =
        (rj_str){memcpy(filter->tags + count, expression.data, expression.size), expression.size};
    split_tags(filter->expression, filter->tags);
    qsort(filter->tags, count, sizeof(struct tag), compare_tags);
    *out = filter;
    return RJ_ACCEPTED;
}

rj_filter *rj_filter_retain(rj_filter *filter)
{
    if (filter)
        filter->references++;
    return filter;
}

void rj_filter_release(rj_filter *filter)
{
    if (filter && --filter->references == 0)
        free(filter);
}

const struct rj_sieve *rj_filter_sieve(const rj_filter *filter)
{
    return filter ? &filter->sieve : NULL;
}

rj_str rj_filter_expression(const rj_filter *filter)
{
    return filter ? filter->expression : RJ_STR("*");
}

size_t rj_filter_bytes(const rj_filter *filter)
{
    return filter
               ? sizeof *filter + filter->tag_count * sizeof(struct tag) + filter->expression.size
               : 0;
}

size_t rj_filter_tag_count(const rj_filter *filter)
{
    return filter ? filter->tag_count : 0;
}

rj_str rj_filter_tag(const rj_filter *filter, size_t index)
{
    return filter->tags[index].text;
}
