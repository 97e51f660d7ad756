#include "common/options.h"

#include <inttypes.h>
#include <stdlib.h>

static void *field_of(const struct rj_option *option, void *conf)
{
    return (char *)conf + option->offset;
}

static const void *read_field(const struct rj_option *option, const void *conf)
{
    return (const char *)conf + option->offset;
}

static const char *choices_of(const struct rj_option *option)
{
    return option->type == RJ_OPTION_BOOL ? "false|true" : option->choices;
}

static int64_t number_of(const struct rj_option *option, const void *conf)
{
    const void *field = read_field(option, conf);
    RJ_ASSERT(option->type != RJ_OPTION_TEXT);
    if (option->type == RJ_OPTION_INT)
        return *(const RJ_OPTION_C_INT *)field;
    if (option->type == RJ_OPTION_BOOL)
        return *(const RJ_OPTION_C_BOOL *)field;
    return *(const RJ_OPTION_C_ENUM *)field;
}

static void store_number(const struct rj_option *option, void *conf, int64_t number)
{
    void *field = field_of(option, conf);
    if (option->type == RJ_OPTION_INT)
        *(RJ_OPTION_C_INT *)field = number;
    else if (option->type == RJ_OPTION_BOOL)
        *(RJ_OPTION_C_BOOL *)field = number != 0;
    else
        *(RJ_OPTION_C_ENUM *)field = (int)number;
}

static rj_status store_text(const struct rj_option *option, void *conf, rj_str text, rj_error *err)
{
    char *copy = rj_str_copy(text);
    if (!copy)
        return rj_error_nomem(err);
    char **field = field_of(option, conf);
    free(*field);
    *field = copy;
    return RJ_OK;
}

static void forget_texts(const struct rj_option_table *table, void *conf)
{
    for (size_t i = 0; i < table->count; i++) {
        if (table->rows[i].type == RJ_OPTION_TEXT)
            *(char **)field_of(&table->rows[i], conf) = NULL;
    }
}

rj_status rj_options_init(const struct rj_option_table *table, void *conf, rj_error *err)
{
    forget_texts(table, conf);
    for (size_t i = 0; i < table->count; i++) {
        const struct rj_option *option = &table->rows[i];
        RJ_ASSERT(!option->live || option->type != RJ_OPTION_TEXT);
        RJ_TRY(rj_option_set(option, conf, rj_str_of(option->default_value), err));
    }
    return RJ_OK;
}

void rj_options_free(const struct rj_option_table *table, void *conf)
{
    for (size_t i = 0; i < table->count; i++) {
        if (table->rows[i].type == RJ_OPTION_TEXT)
            free(*(char **)field_of(&table->rows[i], conf));
    }
    forget_texts(table, conf);
}

rj_status rj_options_copy(const struct rj_option_table *table, void *conf, const void *from,
                          rj_error *err)
{
    forget_texts(table, conf);
    for (size_t i = 0; i < table->count; i++) {
        const struct rj_option *option = &table->rows[i];
        if (option->type == RJ_OPTION_TEXT) {
            char *const *text = read_field(option, from);
            RJ_TRY(store_text(option, conf, rj_str_of(*text), err));
        } else {
            store_number(option, conf, number_of(option, from));
        }
    }
    return RJ_OK;
}

const struct rj_option *rj_options_find(const struct rj_option_table *table, rj_str key)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct rj_option *option = &table->rows[i];
        if (rj_str_equal(key, rj_str_of(option->key)) ||
            (option->alias && rj_str_equal(key, rj_str_of(option->alias))))
            return option;
    }
    return NULL;
}

static bool find_choice(const struct rj_option *option, rj_str value, int64_t *position)
{
    rj_str rest = rj_str_of(choices_of(option)), name;
    for (*position = 0; rj_str_split(&rest, RJ_STR("|"), &name); ++*position) {
        if (rj_str_equal_in_any_case(name, value))
            return true;
    }
    return false;
}

static rj_status parse(const struct rj_option *option, rj_str value, int64_t *number, rj_error *err)
{
    *number = 0;
    if (option->type == RJ_OPTION_TEXT) {
        for (size_t at = 0; at < value.size; at++) {
            if ((unsigned char)value.data[at] >= ' ')
                continue;
            rj_str before = option->is_secret ? RJ_STR("...") : (rj_str){value.data, at};
            return rj_error_set(err, RJ_EINVAL,
                                "%s has the control character 0x%02x after \"%.*s\"", option->key,
                                (unsigned)value.data[at], RJ_SHOW(before));
        }
        return RJ_OK;
    }
    if (option->type != RJ_OPTION_INT) {
        if (find_choice(option, value, number))
            return RJ_OK;
        return rj_error_set(err, RJ_EINVAL, "%s is \"%.*s\", but must be one of %s", option->key,
                            RJ_SHOW(value), choices_of(option));
    }
    if (rj_str_to_int(value, number) && *number >= option->min && *number <= option->max)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL,
                        "%s is \"%.*s\", but must be a whole number from %" PRId64 " to %" PRId64,
                        option->key, RJ_SHOW(value), option->min, option->max);
}

rj_status rj_option_check(const struct rj_option *option, rj_str value, rj_error *err)
{
    int64_t number;
    return parse(option, rj_str_trim(value), &number, err);
}

rj_status rj_option_set(const struct rj_option *option, void *conf, rj_str value, rj_error *err)
{
    value = rj_str_trim(value);
    int64_t number;
    RJ_TRY(parse(option, value, &number, err));
    if (option->type == RJ_OPTION_TEXT)
        return store_text(option, conf, value, err);
    store_number(option, conf, number);
    return RJ_OK;
}

void rj_option_print(const struct rj_option *option, const void *conf, rj_buf *out)
{
    if (option->type == RJ_OPTION_TEXT) {
        rj_buf_add_text(out, *(char *const *)read_field(option, conf));
        return;
    }
    int64_t number = number_of(option, conf);
    if (option->type == RJ_OPTION_INT) {
        rj_buf_add_int(out, number);
        return;
    }
    rj_str rest = rj_str_of(choices_of(option)), name;
    while (rj_str_split(&rest, RJ_STR("|"), &name)) {
        if (number-- == 0)
            rj_buf_add_str(out, name);
    }
}
