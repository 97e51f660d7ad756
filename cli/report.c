#include "cli/report.h"

#include <stdlib.h>

enum { EXCERPT_CHARACTERS = 40, COLUMNS_MAX = 12, LISTED_MAX = 6 };

json_t *rj_json_bytes(rj_str bytes)
{
    json_t *string = json_stringn(bytes.data ? bytes.data : "", bytes.size);
    if (string)
        return string;
    char *mended = rj_must(malloc(3 * bytes.size + 1)), *end = mended;
    for (size_t at = 0; at < bytes.size;)
        end = rj_put_char(end, rj_str_next_char(bytes, &at));
    string = json_stringn(mended, (size_t)(end - mended));
    free(mended);
    return string;
}

json_t *rj_json_text(const char *text)
{
    return text ? rj_json_bytes(rj_str_of(text)) : json_null();
}

void rj_json_set(json_t *object, rj_str key, rj_str value)
{
    json_t *name = rj_json_bytes(key);
    json_object_set_new(object, json_string_value(name), rj_json_bytes(value));
    json_decref(name);
}

void rj_json_set_int(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

const char *rj_text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t rj_sum(const json_t *rows, const char *key)
{
    __int128 sum = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        sum += rj_json_int(json_array_get(rows, i), key, 0);
    return (int64_t)RJ_MAX(RJ_MIN(sum, INT64_MAX), INT64_MIN);
}

static int compare_values(const json_t *a, const json_t *b)
{
    if (json_is_string(a) && json_is_string(b))
        return strverscmp(json_string_value(a), json_string_value(b));
    json_int_t left = json_integer_value(a), right = json_integer_value(b);
    return (left > right) - (left < right);
}

static int compare_rows(const void *a, const void *b, void *keys)
{
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    int order = keys ? 0 : compare_values(left, right);
    for (const char *const *key = keys; key && *key && order == 0; key++)
        order = compare_values(json_object_get(left, *key), json_object_get(right, *key));
    return order;
}

void rj_sort_rows(json_t *rows, const char *const *keys)
{
    size_t count = json_array_size(rows);
    json_t **items = rj_must(calloc(count + 1, sizeof(json_t *)));
    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(rows, i));
    qsort_r(items, count, sizeof(json_t *), compare_rows, (void *)keys);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(rows, i, items[i]);
    free(items);
}

json_t *rj_keys_of(json_t *object)
{
    json_t *keys = json_array(), *unused;
    const char *key;
    json_object_foreach (object, key, unused)
        json_array_append_new(keys, json_string(key));
    rj_sort_rows(keys, NULL);
    return keys;
}

json_t *rj_column_of(const json_t *rows, const char *key)
{
    json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set_new(seen, rj_text_in(json_array_get(rows, i), key), json_null());
    json_t *values = rj_keys_of(seen);
    json_decref(seen);
    return values;
}

void rj_print_json(const json_t *value)
{
    char *text = rj_must(json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(6)));
    (void)rj_print_json_line(&(rj_buf){.data = text, .size = strlen(text)}, NULL);
    free(text);
}

static rj_str string_of(const json_t *value)
{
    return (rj_str){json_string_value(value), json_string_length(value)};
}

static bool is_empty(const json_t *value)
{
    return !json_is_number(value) &&
           json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
}

static void put_text(FILE *out, json_t *value)
{
    size_t count = 0;
    const char *key;
    json_t *item;
    json_array_foreach (value, count, item) {
        fputs(count > 0 ? ", " : "", out);
        put_text(out, item);
    }
    json_object_foreach (value, key, item) {
        fputs(count++ > 0 ? ", " : "", out);
        rj_print_escaped(out, rj_str_of(key));
        fputc('=', out);
        put_text(out, item);
    }
    rj_print_escaped(out, string_of(value));
}

static void put_excerpt(FILE *out, rj_str text)
{
    size_t end = 0;
    for (int i = 0; i < EXCERPT_CHARACTERS && end < text.size; i++)
        rj_str_next_char(text, &end);
    rj_print_escaped(out, (rj_str){text.data, end});
    fputs(end < text.size ? "..." : "", out);
}

static void put_cell(FILE *out, const struct rj_column *column, const json_t *row)
{
    json_t *value = json_object_get(row, column->key);
    int64_t number = json_integer_value(value);
    if (is_empty(value))
        fputc('-', out);
    else if (column->cell == RJ_CELL_TEXT)
        put_text(out, value);
    else if (column->cell == RJ_CELL_EXCERPT)
        put_excerpt(out, string_of(value));
    else if (column->cell == RJ_CELL_SIZE)
        fputs(rj_size_text(number).text, out);
    else if (column->cell == RJ_CELL_TIME)
        fputs(rj_local_time_text(number).text, out);
    else
        fprintf(out, "%s%s", rj_int_text(number).text, column->cell == RJ_CELL_PERCENT ? "%" : "");
}

static bool is_shown(const struct rj_column *column, const json_t *rows)
{
    const json_t *first = json_object_get(json_array_get(rows, 0), column->key);
    for (size_t i = 0; i < json_array_size(rows) && column->shown != RJ_ALWAYS; i++) {
        const json_t *value = json_object_get(json_array_get(rows, i), column->key);
        if (column->shown == RJ_IF_ANY ? !is_empty(value) : !json_equal(value, first))
            return true;
    }
    return column->shown == RJ_ALWAYS;
}

static void print_lines(FILE *stream, rj_buf *lines, const char *sides)
{
    rj_must(fclose(stream) == 0 ? lines->data : NULL);
    (void)rj_print_table(lines, sides, NULL);
    free(lines->data);
}

void rj_print_rows(const json_t *rows, const struct rj_column *columns)
{
    const struct rj_column *shown[COLUMNS_MAX];
    char sides[COLUMNS_MAX + 1] = "";
    size_t count = 0;
    for (; columns->heading; columns++) {
        if (!is_shown(columns, rows))
            continue;
        RJ_ASSERT(count < COLUMNS_MAX);
        sides[count] = columns->cell >= RJ_CELL_NUMBER && columns->cell != RJ_CELL_TIME ? 'r' : 'l';
        shown[count++] = columns;
    }
    rj_buf lines = {0};
    FILE *out = rj_must(open_memstream(&lines.data, &lines.size));
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        for (size_t i = 0; i < count; i++) {
            if (row == 0)
                fputs(shown[i]->heading, out);
            else
                put_cell(out, shown[i], json_array_get(rows, row - 1));
            fputc(i + 1 < count ? '\t' : '\n', out);
        }
    }
    print_lines(out, &lines, sides);
}

void rj_print_fields(const json_t *object, const struct rj_column *columns)
{
    rj_buf lines = {0};
    FILE *out = rj_must(open_memstream(&lines.data, &lines.size));
    for (; columns->heading; columns++) {
        if (is_empty(json_object_get(object, columns->key)))
            continue;
        fprintf(out, "%s:\t", columns->heading);
        put_cell(out, columns, object);
        fputc('\n', out);
    }
    print_lines(out, &lines, "ll");
}

void rj_print_section(const json_t *rows, const struct rj_column *columns)
{
    if (json_array_size(rows) == 0)
        return;
    putchar('\n');
    rj_print_rows(rows, columns);
}

void rj_report_rows(struct rj_admin *admin, const json_t *rows, const struct rj_column *columns,
                    const char *none)
{
    if (admin->json)
        rj_print_json(rows);
    else if (json_array_size(rows) > 0)
        rj_print_rows(rows, columns);
    else
        fprintf(stderr, "%s\n", none);
}

void rj_report_names(const struct rj_admin *admin, const json_t *names)
{
    if (admin->json)
        rj_print_json(names);
    for (size_t i = 0; !admin->json && i < json_array_size(names); i++) {
        rj_print_escaped(stdout, string_of(json_array_get(names, i)));
        putchar('\n');
    }
}

void rj_report_done(const struct rj_admin *admin, json_t *result, const char *sentence)
{
    if (admin->json) {
        rj_print_json(result);
    } else {
        rj_print_escaped(stdout, rj_str_of(sentence));
        putchar('\n');
    }
    json_decref(result);
}

const char *rj_listed(struct rj_admin *admin, const json_t *names)
{
    size_t count = json_array_size(names), named = count > LISTED_MAX ? LISTED_MAX - 1 : count;
    const char *text = "";
    for (size_t i = 0; i < named; i++)
        text = rj_keep_text(admin, "%s%s%.*s", text,
                            i == 0          ? ""
                            : i + 1 < count ? ", "
                                            : " and ",
                            RJ_SHOW(string_of(json_array_get(names, i))));
    return named < count ? rj_keep_text(admin, "%s and %zu more", text, count - named) : text;
}

const char *rj_counted(struct rj_admin *admin, int64_t count, const char *noun)
{
    return rj_keep_text(admin, "%s %s%s", rj_int_text(count).text, noun, rj_plural(count));
}
