/* Takes what files, variables and flags assign, and tells the operator what looks like a mistake.
 */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/settings_internal.h"

enum { WARNINGS_MAX = 50, NAMED_IRRELEVANT_MAX = 8 };

struct assigner {
    rj_settings *settings;
    const struct rj_settings_spec *spec;
    size_t warnings;
    size_t irrelevant;
    rj_buf irrelevant_keys;
};

static void locate(struct rj_origin origin, rj_error *err)
{
    if (origin.line == RJ_FROM_FLAG)
        rj_error_prefix(err, "command line");
    else if (origin.line == RJ_FROM_ENVIRONMENT)
        rj_error_prefix(err, "%.*s", RJ_SHOW(origin.name));
    else if (origin.line != RJ_FROM_DEFAULT)
        rj_error_prefix(err, "%.*s: line %d", (int)origin.name.size, origin.name.data, origin.line);
}

bool rj_settings_is_given(const rj_settings *settings, const char *key)
{
    return rj_settings_find((rj_settings *)settings, rj_str_of(key))->origin.line !=
           RJ_FROM_DEFAULT;
}

void rj_settings_blame(const rj_settings *settings, const char *key, rj_error *err)
{
    for (size_t i = 0; i < settings->count; i++) {
        if (strcmp(settings->items[i].option->key, key) == 0)
            locate(settings->items[i].origin, err);
    }
}

RJ_PRINTF(3, 4)
static void warn(struct assigner *a, struct rj_origin origin, const char *format, ...)
{
    if (a->warnings++ >= WARNINGS_MAX)
        return;
    rj_error warning;
    va_list args;
    va_start(args, format);
    vsnprintf(warning.text, sizeof warning.text, format, args);
    va_end(args);
    locate(origin, &warning);
    rj_log(&a->settings->logger, RJ_LOG_WARN, "%s", warning.text);
}

size_t rj_key_distance(rj_str typed, const char *key, size_t bound)
{
    size_t row[RJ_KEY_MAX_BYTES + 1], key_size = strlen(key);
    if (typed.size > RJ_KEY_MAX_BYTES || key_size >= typed.size + bound ||
        typed.size >= key_size + bound)
        return bound;
    for (size_t j = 0; j <= typed.size; j++)
        row[j] = j;
    for (; *key; key++) {
        size_t diagonal = row[0]++, least = row[0];
        for (size_t j = 1; j <= typed.size; j++) {
            size_t changed = diagonal + (tolower((unsigned char)*key) !=
                                         tolower((unsigned char)typed.data[j - 1]));
            diagonal = row[j];
            row[j] = RJ_MIN(changed, RJ_MIN(row[j], row[j - 1]) + 1);
            least = RJ_MIN(least, row[j]);
        }
        if (least >= bound)
            return bound;
    }
    return row[typed.size];
}

const char *rj_settings_key_at(const rj_settings *settings, const struct rj_settings_spec *spec,
                               size_t index)
{
    if (index < settings->count)
        return settings->items[index].option->key;
    return spec->judged_key ? spec->judged_key(index - settings->count) : NULL;
}

static const char *nearest_key(const struct assigner *a, rj_str typed)
{
    const char *nearest = NULL, *key;
    size_t bound = 2 + typed.size / 5;
    for (size_t i = 0; (key = rj_settings_key_at(a->settings, a->spec, i)); i++) {
        size_t edits = rj_key_distance(typed, key, bound);
        if (edits < bound) {
            bound = edits;
            nearest = key;
        }
    }
    return nearest;
}

/* With a full-width '=', or none, a secret becomes part of its key. */
static rj_str without_secret(const rj_settings *settings, rj_str key)
{
    for (size_t i = 0; i < settings->count; i++) {
        const struct rj_option *option = settings->items[i].option;
        if (option->is_secret && rj_str_starts_with(key, rj_str_of(option->key)))
            return rj_str_of(option->key);
    }
    return key;
}

static rj_status take_unknown(struct assigner *a, const struct rj_assignment *given, rj_error *err)
{
    bool is_flag = given->origin.line == RJ_FROM_FLAG, is_ascii = true;
    for (size_t i = 0; i < given->key.size; i++)
        is_ascii &= (unsigned char)given->key.data[i] < 0x80;
    const char *nearest = is_flag || a->warnings < WARNINGS_MAX ? nearest_key(a, given->key) : NULL;
    char hint[160] = "";
    if (!is_ascii)
        snprintf(hint, sizeof hint, "; look for a full-width or invisible character in it");
    else if (nearest)
        snprintf(hint, sizeof hint, "; did you mean %s?", nearest);
    rj_str shown = without_secret(a->settings, given->key);
    const char *rest = shown.size < given->key.size ? "..." : "";
    if (is_flag)
        return rj_error_set(err, RJ_EINVAL, "there is no setting \"%.*s%s\"%s", RJ_SHOW(shown),
                            rest, hint[0] ? hint : "; --help lists them");
    warn(a, given->origin, "the unknown key \"%.*s%s\" is ignored%s", RJ_SHOW(shown), rest, hint);
    return RJ_OK;
}

static bool holds_comment(rj_str value, bool is_text)
{
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] == '#' && (!is_text || i == 0 || (unsigned char)value.data[i - 1] <= ' '))
            return true;
    }
    return false;
}

static rj_status refuse_comment(rj_str key, rj_str value, rj_error *err)
{
    return rj_error_set(err, RJ_EINVAL,
                        "%.*s is \"%.*s\": a comment cannot follow a value; give it its own line",
                        RJ_SHOW(key), RJ_SHOW(value));
}

static rj_status take_foreign(struct assigner *a, const struct rj_assignment *given, rj_error *err)
{
    rj_str key = given->key, value = rj_str_trim(given->value);
    const char *reason = "";
    switch (a->spec->judge ? a->spec->judge(key, value, &reason) : RJ_KEY_UNKNOWN) {
    case RJ_KEY_UNKNOWN:
        return take_unknown(a, given, err);
    case RJ_KEY_IRRELEVANT:
        if (a->irrelevant++ < NAMED_IRRELEVANT_MAX)
            rj_buf_printf(&a->irrelevant_keys, "%s%.*s", a->irrelevant > 1 ? ", " : "",
                          RJ_SHOW(key));
        break;
    case RJ_KEY_IGNORED:
        warn(a, given->origin, "%.*s=%.*s has no effect: %s", RJ_SHOW(key), RJ_SHOW(value), reason);
        break;
    case RJ_KEY_REFUSED:
        if (given->origin.line > 0 && holds_comment(value, false))
            return refuse_comment(key, value, err);
        return rj_error_set(err, RJ_EINVAL, "%.*s=%.*s is refused: %s", RJ_SHOW(key),
                            RJ_SHOW(value), reason);
    }
    return RJ_OK;
}

/* A web page or an input method leaves these where a blank is meant. Returns one at an end, or 0.
 */
static uint32_t find_lookalike_blank(rj_str value)
{
    for (size_t at = 0; at < value.size;) {
        bool is_first = at == 0;
        uint32_t c = rj_str_next_char(value, &at);
        if ((is_first || at == value.size) && (c == 0xA0 || c == 0x200B || c == 0x3000))
            return c;
    }
    return 0;
}

static rj_status take(struct assigner *a, struct rj_setting *setting,
                      const struct rj_assignment *given, rj_error *err)
{
    const char *key = setting->option->key;
    bool is_text = setting->option->type == RJ_OPTION_TEXT, in_file = given->origin.line > 0;
    rj_str value = rj_str_trim(given->value);
    bool commented = in_file && holds_comment(value, is_text);
    if (commented && !is_text)
        return refuse_comment(given->key, value, err);
    uint32_t blank = find_lookalike_blank(value);
    if (blank != 0)
        return rj_error_set(err, RJ_EINVAL,
                            "%s has the invisible character U+%04X beside its value; remove it",
                            key, blank);
    RJ_TRY(rj_option_set(setting->option, setting->conf, value, err));
    setting->origin = given->origin;
    rj_str shown = setting->option->is_secret ? RJ_STR(RJ_HIDDEN_VALUE) : value;
    /* Texts stand as written: under Apache they did, and a store may be in just that directory. */
    if (commented)
        warn(a, given->origin, "%s is all of \"%.*s\", since a comment needs its own line", key,
             RJ_SHOW(shown));
    else if (in_file && value.size > 0 && strchr("\"'", value.data[0]))
        warn(a, given->origin, "the quotes in %s=%.*s are part of the value", key, RJ_SHOW(shown));
    else if (in_file && value.size != given->value.size)
        warn(a, given->origin, "%s is %.*s, without the blank that follows it; Apache RocketMQ %s",
             key, RJ_SHOW(shown),
             is_text ? "4 keeps the blank" : "does not take such a value as written");
    return RJ_OK;
}

struct ranked {
    rj_str key; /* With an alias resolved. */
    size_t position;
};

static int by_key_and_position(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->key.size != b->key.size)
        return a->key.size < b->key.size ? -1 : 1;
    int order = memcmp(a->key.data, b->key.data, a->key.size);
    return order != 0 ? order : (a->position > b->position) - (a->position < b->position);
}

/* For each assignment, the position of the next to the same key, or 0. NULL without memory. */
static size_t *find_successors(rj_settings *settings, const struct rj_assignment *all, size_t count)
{
    struct ranked *ranks = calloc(count, sizeof *ranks);
    if (!ranks)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const struct rj_setting *setting = rj_settings_find(settings, all[i].key);
        ranks[i] = (struct ranked){setting ? rj_str_of(setting->option->key) : all[i].key, i};
    }
    qsort(ranks, count, sizeof *ranks, by_key_and_position);
    size_t *successors = calloc(count, sizeof *successors);
    for (size_t i = 1; i < count && successors; i++) {
        if (rj_str_equal(ranks[i - 1].key, ranks[i].key))
            successors[ranks[i - 1].position] = ranks[i].position;
    }
    free(ranks);
    return successors;
}

static void summarize(const struct assigner *a)
{
    const rj_logger *logger = &a->settings->logger;
    if (a->warnings > WARNINGS_MAX)
        rj_log(logger, RJ_LOG_WARN, "%zu more warnings about the settings were left out",
               a->warnings - WARNINGS_MAX);
    if (a->irrelevant > 0)
        rj_log(logger, RJ_LOG_INFO,
               "settings of Apache RocketMQ that change nothing here (%zu): %.*s%s", a->irrelevant,
               (int)a->irrelevant_keys.size, a->irrelevant_keys.data,
               a->irrelevant > NAMED_IRRELEVANT_MAX ? ", ..." : "");
}

rj_status rj_settings_assign(rj_settings *settings, const struct rj_settings_spec *spec,
                             const struct rj_assignment *all, size_t count, rj_error *err)
{
    if (count == 0)
        return RJ_OK;
    size_t *successors = find_successors(settings, all, count);
    if (!successors)
        return rj_error_nomem(err);
    struct assigner a = {.settings = settings, .spec = spec};
    rj_status rc = RJ_OK;
    for (size_t i = 0; i < count && rc == RJ_OK; i++) {
        const struct rj_assignment *given = &all[i], *next = &all[successors[i]];
        if (successors[i] > 0) {
            if (next->origin.line > 0 &&
                !rj_str_equal(rj_str_trim(given->value), rj_str_trim(next->value)))
                warn(&a, given->origin, "%.*s is set again on line %d, which wins",
                     RJ_SHOW(given->key), next->origin.line);
            continue;
        }
        struct rj_setting *setting = rj_settings_find(settings, given->key);
        rc = setting ? take(&a, setting, given, err) : take_foreign(&a, given, err);
        if (rc != RJ_OK)
            locate(given->origin, err);
    }
    if (rc == RJ_OK)
        summarize(&a);
    rj_buf_free(&a.irrelevant_keys);
    free(successors);
    return rc;
}
