#include "frontends/http/exposition.h"

#include <stdio.h>
#include <stdlib.h>

struct series {
    char *labels; /* Each follows a comma. */
    double value;
};

static void put_escaped(rj_buf *out, rj_str text)
{
    for (size_t at = 0; at < text.size;) {
        uint32_t character = rj_str_next_char(text, &at);
        char bytes[4], *end = bytes;
        if (character == '\\' || character == '"' || character == '\n')
            *end++ = '\\';
        end = rj_put_char(end, character == '\n' ? 'n' : character == 0 ? 0xFFFD : character);
        rj_buf_add(out, bytes, (size_t)(end - bytes));
    }
}

static void put_labels(rj_buf *out, char first_separator, const struct rj_label *labels)
{
    for (const struct rj_label *label = labels; label->name; label++) {
        rj_buf_add(out, label == labels ? &first_separator : ",", 1);
        rj_buf_add_text(out, label->name);
        rj_buf_add_text(out, "=\"");
        put_escaped(out, label->value);
        rj_buf_add_text(out, "\"");
    }
}

static void put_heading(rj_buf *out, const char *name, const char *type, const char *help)
{
    rj_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static const char *type_of(const char *name)
{
    return strcmp(strrchr(name, '_'), "_total") == 0 ? "counter" : "gauge";
}

static void put_sample(const struct rj_exposition *page, const char *name, const char *suffix,
                       const char *labels, double value)
{
    rj_buf_add_text(page->out, name);
    rj_buf_add_text(page->out, suffix);
    put_labels(page->out, '{', page->labels);
    rj_buf_printf(page->out, "%s} %.15g\n", labels, value);
}

static int by_labels(const void *a, const void *b)
{
    return strcmp(((const struct series *)a)->labels, ((const struct series *)b)->labels);
}

static int greatest_first(const void *a, const void *b)
{
    const struct series *left = a, *right = b;
    int order = (left->value < right->value) - (left->value > right->value);
    return order != 0 ? order : by_labels(a, b);
}

static size_t merge_equals(struct series *all, size_t count)
{
    qsort(all, count, sizeof *all, by_labels);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (by_labels(&all[kept - 1], &all[i]) != 0) {
            all[kept++] = all[i];
            continue;
        }
        all[kept - 1].value += all[i].value;
        free(all[i].labels);
    }
    return kept;
}

static void cut_to_limit(struct rj_family *family)
{
    struct series *all = RJ_BUF_ITEMS(&family->series, struct series);
    size_t count = RJ_BUF_COUNT(&family->series, struct series), limit = family->page->series_max;
    count = count > 1 ? merge_equals(all, count) : count;
    if (count > limit)
        qsort(all, count, sizeof *all, greatest_first);
    for (; count > limit; family->page->omitted_count++)
        free(all[--count].labels);
    family->series.size = count * sizeof *all;
}

void rj_family_add(struct rj_family *family, double value, const struct rj_label *labels)
{
    rj_buf *text = &family->scratch;
    rj_buf_clear(text);
    put_labels(text, ',', labels);
    char *copy = text->failed ? NULL : strndup(text->data, text->size);
    struct series *series = copy ? RJ_BUF_PUSH(&family->series, struct series) : NULL;
    if (!series) {
        free(copy);
        family->page->out->failed = true;
        return;
    }
    *series = (struct series){copy, value};
    if (RJ_BUF_COUNT(&family->series, struct series) > 2 * family->page->series_max)
        cut_to_limit(family);
}

void rj_expose_family(struct rj_family *family, const char *name, const char *help)
{
    cut_to_limit(family);
    put_heading(family->page->out, name, type_of(name), help);
    for (size_t i = 0; i < RJ_BUF_COUNT(&family->series, struct series); i++) {
        struct series series = RJ_BUF_ITEMS(&family->series, struct series)[i];
        put_sample(family->page, name, "", series.labels, series.value);
        free(series.labels);
    }
    rj_buf_free(&family->series);
    rj_buf_free(&family->scratch);
}

void rj_expose(struct rj_exposition *page, const char *name, double value, const char *help)
{
    put_heading(page->out, name, type_of(name), help);
    put_sample(page, name, "", "", value);
}

void rj_expose_seconds(struct rj_exposition *page, const char *name, struct rj_durations_seen seen,
                       const char *help)
{
    put_heading(page->out, name, "histogram", help);
    int64_t count = 0;
    for (int bucket = 0; bucket < RJ_LATENCY_BOUNDS; bucket++) {
        char bound[32];
        snprintf(bound, sizeof bound, ",le=\"%g\"", (double)rj_latencies_bound_us(bucket) / 1e6);
        count += seen.counts[bucket];
        put_sample(page, name, "_bucket", bound, (double)count);
    }
    put_sample(page, name, "_bucket", ",le=\"+Inf\"", (double)seen.count);
    put_sample(page, name, "_sum", "", (double)seen.sum_us / 1e6);
    put_sample(page, name, "_count", "", (double)seen.count);
}
