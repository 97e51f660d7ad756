#include "frontends/core/filter.h"

#include <stdlib.h>

#include "frontends/core/fingerprint.h"
#include "frontends/core/sql.h"

enum {
    TAG_STRIDE = 4096,
    /* SQL92 reads every record, and the longer the expression, the longer it takes over each. */
    SQL_STRIDE = 512,
    SQL_NODES_PER_PULL = 16 * RJ_SQL_NODES_MAX,
};

struct tag {
    int64_t code;
    rj_str text;
};

struct rj_filter {
    struct rj_sieve sieve; /* First, so that it leads back here. */
    _Atomic int references;
    rj_str expression;
    rj_sql *sql; /* Or NULL, for tags. */
    size_t tag_count;
    struct tag tags[]; /* By code. The expression's bytes follow. */
};

static int compare_tags(const void *a, const void *b)
{
    const struct tag *left = a, *right = b;
    if (left->code != right->code)
        return left->code < right->code ? -1 : 1;
    return rj_str_order(&left->text, &right->text);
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

static bool wants_any_tag_code(const struct rj_sieve *sieve, int64_t code)
{
    (void)sieve;
    (void)code;
    return true;
}

static bool satisfies_sql(const struct rj_sieve *sieve, const struct rj_record *record)
{
    return rj_sql_evaluate(((const rj_filter *)sieve)->sql, record->properties) == RJ_SQL_TRUE;
}

static rj_filter *filter_new(struct rj_sieve sieve, rj_str expression, size_t tag_count)
{
    rj_filter *filter = malloc(sizeof *filter + tag_count * sizeof(struct tag) + expression.size);
    if (!filter)
        return NULL;
    *filter = (rj_filter){.sieve = sieve, .references = 1, .tag_count = tag_count};
    filter->expression = (rj_str){
        memcpy(filter->tags + tag_count, expression.data, expression.size), expression.size};
    return filter;
}

static rj_refusal compile_sql(rj_str expression, rj_filter **out, rj_error *err)
{
    rj_sql *sql;
    rj_status rc = rj_sql_parse(expression, &sql, err);
    if (rc == RJ_ENOMEM)
        return RJ_REFUSED_FAULT;
    if (rc != RJ_OK)
        return rj_error_wrap(err, RJ_REFUSED_EXPRESSION, "bad SQL92 filter");
    *out = filter_new((struct rj_sieve){wants_any_tag_code, satisfies_sql}, expression, 0);
    if (!*out) {
        rj_sql_free(sql);
        return rj_refuse_nomem(err);
    }
    (*out)->sql = sql;
    return RJ_ACCEPTED;
}

static rj_refusal compile_tags(rj_str expression, rj_filter **out, rj_error *err)
{
    if (expression.size == 0 || rj_str_equal(expression, RJ_STR("*")))
        return RJ_ACCEPTED;
    size_t count = split_tags(expression, NULL);
    if (count == 0)
        return rj_refuse(err, RJ_REFUSED_EXPRESSION, "\"%.*s\" names no tag", RJ_SHOW(expression));
    rj_filter *filter = *out =
        filter_new((struct rj_sieve){wants_tag_code, wants_record}, expression, count);
    if (!filter)
        return rj_refuse_nomem(err);
    split_tags(filter->expression, filter->tags);
    qsort(filter->tags, count, sizeof(struct tag), compare_tags);
    return RJ_ACCEPTED;
}

rj_refusal rj_filter_compile(rj_str type, rj_str expression, rj_filter **out, rj_error *err)
{
    *out = NULL;
    if (expression.size > RJ_EXPRESSION_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_EXPRESSION,
                         "an expression of %zu bytes is over the limit of %d", expression.size,
                         RJ_EXPRESSION_MAX_BYTES);
    if (rj_filter_type_is_tag(type))
        return compile_tags(rj_str_trim(expression), out, err);
    if (rj_str_equal(type, RJ_STR("SQL92")))
        return compile_sql(expression, out, err);
    return rj_refuse(err, RJ_REFUSED_EXPRESSION, "this broker filters by TAG or SQL92, not by %.*s",
                     RJ_SHOW(type));
}

rj_filter *rj_filter_retain(rj_filter *filter)
{
    if (filter)
        filter->references++;
    return filter;
}

void rj_filter_release(rj_filter *filter)
{
    if (!filter || --filter->references > 0)
        return;
    rj_sql_free(filter->sql);
    free(filter);
}

const struct rj_sieve *rj_filter_sieve(const rj_filter *filter)
{
    return filter ? &filter->sieve : NULL;
}

rj_refusal rj_filter_permit(const rj_filter *filter, const struct rj_core_conf *conf, rj_error *err)
{
    if (rj_filter_is_sql(filter) && !conf->filters_by_sql)
        return rj_refuse(err, RJ_REFUSED_FAULT, "SQL92 filters are off (enablePropertyFilter)");
    return RJ_ACCEPTED;
}

size_t rj_filter_stride(const rj_filter *filter)
{
    if (!rj_filter_is_sql(filter))
        return TAG_STRIDE;
    return RJ_MIN(SQL_STRIDE, SQL_NODES_PER_PULL / rj_sql_node_count(filter->sql));
}

uint64_t rj_filter_fingerprint(const rj_filter *filter)
{
    if (rj_filter_is_sql(filter))
        return ~rj_sql_fingerprint(filter->sql); /* A lone name is not that tag. */
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < rj_filter_tag_count(filter); i++) {
        if (i == 0 || compare_tags(&filter->tags[i - 1], &filter->tags[i]) != 0)
            fingerprint = rj_fingerprint_add(fingerprint, rj_fingerprint_of(filter->tags[i].text));
    }
    return fingerprint;
}

bool rj_filter_is_sql(const rj_filter *filter)
{
    return filter && filter->sql;
}

rj_str rj_filter_expression(const rj_filter *filter)
{
    return filter ? filter->expression : RJ_STR("*");
}

size_t rj_filter_bytes(const rj_filter *filter)
{
    if (!filter)
        return 0;
    return sizeof *filter + filter->tag_count * sizeof(struct tag) + filter->expression.size +
           (filter->sql ? rj_sql_bytes(filter->sql) : 0);
}

size_t rj_filter_tag_count(const rj_filter *filter)
{
    return filter ? filter->tag_count : 0;
}

rj_str rj_filter_tag(const rj_filter *filter, size_t index)
{
    return filter->tags[index].text;
}
