#include "frontends/core/sql_scan.h"

#include <math.h>

#include "common/error.h"

struct spelling {
    const char *text;
    enum rj_token_kind kind;
    struct rj_sql_value value;
};

static const struct spelling keywords[] = {
    {"OR", .kind = RJ_TOKEN_OR},
    {"AND", .kind = RJ_TOKEN_AND},
    {"NOT", .kind = RJ_TOKEN_NOT},
    {"IS", .kind = RJ_TOKEN_IS},
    {"BETWEEN", .kind = RJ_TOKEN_BETWEEN},
    {"IN", .kind = RJ_TOKEN_IN},
    {"CONTAINS", .kind = RJ_TOKEN_CONTAINS},
    {"STARTSWITH", .kind = RJ_TOKEN_STARTSWITH},
    {"ENDSWITH", .kind = RJ_TOKEN_ENDSWITH},
    {"NULL", RJ_TOKEN_LITERAL, {.type = RJ_SQL_NULL}},
    {"TRUE", RJ_TOKEN_LITERAL, {.type = RJ_SQL_BOOLEAN, .truth = true}},
    {"FALSE", RJ_TOKEN_LITERAL, {.type = RJ_SQL_BOOLEAN, .truth = false}},
};

/* The longer come first. */
static const struct spelling symbols[] = {
    {"||", .kind = RJ_TOKEN_OR},       {"&&", .kind = RJ_TOKEN_AND},
    {"==", .kind = RJ_TOKEN_EQUAL},    {"!=", .kind = RJ_TOKEN_UNEQUAL},
    {"<>", .kind = RJ_TOKEN_UNEQUAL},  {"<=", .kind = RJ_TOKEN_AT_MOST},
    {">=", .kind = RJ_TOKEN_AT_LEAST}, {"=", .kind = RJ_TOKEN_EQUAL},
    {"<", .kind = RJ_TOKEN_LESS},      {">", .kind = RJ_TOKEN_GREATER},
    {"+", .kind = RJ_TOKEN_PLUS},      {"-", .kind = RJ_TOKEN_MINUS},
    {"(", .kind = RJ_TOKEN_OPEN},      {")", .kind = RJ_TOKEN_CLOSE},
    {",", .kind = RJ_TOKEN_COMMA},
};

static rj_str between(rj_str text, size_t begin, size_t end)
{
    return (rj_str){text.data + begin, end - begin};
}

static bool has_at(rj_str text, size_t at, const char *prefix)
{
    return at < text.size && rj_str_starts_with(between(text, at, text.size), rj_str_of(prefix));
}

static bool is_one_of(rj_str text, size_t at, const char *set)
{
    return at < text.size && text.data[at] != '\0' && strchr(set, text.data[at]);
}

static bool is_digit(rj_str text, size_t at)
{
    return at < text.size && text.data[at] >= '0' && text.data[at] <= '9';
}

static bool is_letter(rj_str text, size_t at)
{
    int c = at < text.size ? (unsigned char)text.data[at] : 0;
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

static size_t past_digits(rj_str text, size_t at)
{
    while (is_digit(text, at))
        at++;
    return at;
}

/* Stops at a comment that is never closed. */
static size_t past_blanks_and_comments(rj_str text, size_t at)
{
    for (const char *close;;) {
        if (is_one_of(text, at, " \t\n\r\f")) {
            at++;
        } else if (has_at(text, at, "--")) {
            while (at < text.size && !is_one_of(text, at, "\n\r"))
                at++;
        } else if (has_at(text, at, "/*") &&
                   (close = memmem(text.data + at + 2, text.size - at - 2, "*/", 2))) {
            at = (size_t)(close - text.data) + 2;
        } else {
            return at;
        }
    }
}

static struct rj_token bad(size_t at, const char *fault)
{
    return (struct rj_token){.kind = RJ_TOKEN_BAD, .begin = at, .end = at, .fault = fault};
}

static struct rj_token literal(size_t begin, size_t end, struct rj_sql_value value)
{
    return (struct rj_token){.kind = RJ_TOKEN_LITERAL, .begin = begin, .end = end, .value = value};
}

static struct rj_token scan_integer(rj_str text, size_t begin, size_t end)
{
    struct rj_sql_value value;
    if (text.data[begin] == '0' && end - begin > 1)
        return bad(begin, "an integer may not begin with 0");
    if (!rj_str_to_int(between(text, begin, end), &value.integer))
        return bad(begin, "this integer does not fit in 64 bits");
    /* The size decides the type, whatever the suffix says. */
    value.type = value.integer <= INT32_MAX ? RJ_SQL_INT32 : RJ_SQL_INT64;
    return literal(begin, end + is_one_of(text, end, "lL"), value);
}

static struct rj_token scan_number(rj_str text, size_t begin)
{
    size_t integer_end = past_digits(text, begin), end = integer_end;
    if (has_at(text, end, "."))
        end = past_digits(text, end + 1);
    bool is_zero = true;
    for (size_t at = begin; at < end; at++)
        is_zero &= is_one_of(text, at, "0.");
    size_t exponent = end + 1 + is_one_of(text, end + 1, "+-");
    if (is_one_of(text, end, "eE") && is_digit(text, exponent))
        end = past_digits(text, exponent);
    if (end == integer_end)
        return scan_integer(text, begin, end);
    struct rj_sql_value value = {.type = RJ_SQL_DOUBLE};
    if (!rj_sql_read_double(between(text, begin, end), &value.real) || isinf(value.real) ||
        (value.real == 0 && !is_zero))
        return bad(begin, "this number does not fit in a double");
    return literal(begin, end, value);
}

static struct rj_token scan_string(rj_str text, size_t begin)
{
    for (size_t at = begin + 1; at < text.size; at++) {
        if (text.data[at] != '\'')
            continue;
        if (!has_at(text, ++at, "'")) {
            rj_str inside = between(text, begin + 1, at - 1);
            return literal(begin, at, (struct rj_sql_value){RJ_SQL_TEXT, .text = inside});
        }
    }
    return bad(begin, "this string is never closed");
}

static struct rj_token scan_word(rj_str text, size_t begin)
{
    size_t end = begin;
    while (is_letter(text, end) || is_digit(text, end))
        end++;
    rj_str word = between(text, begin, end);
    for (const struct spelling *each = keywords; each < keywords + RJ_COUNT(keywords); each++) {
        if (rj_str_equal_in_any_case(rj_str_of(each->text), word))
            return (struct rj_token){each->kind, begin, end, .value = each->value};
    }
    return (struct rj_token){RJ_TOKEN_NAME, begin, end, .value = {RJ_SQL_TEXT, .text = word}};
}

struct rj_token rj_sql_scan(rj_str text, size_t at)
{
    at = past_blanks_and_comments(text, at);
    if (at == text.size)
        return (struct rj_token){.kind = RJ_TOKEN_END, .begin = at, .end = at};
    if (is_letter(text, at))
        return scan_word(text, at);
    if (is_digit(text, at + has_at(text, at, ".")))
        return scan_number(text, at);
    if (has_at(text, at, "'"))
        return scan_string(text, at);
    for (const struct spelling *each = symbols; each < symbols + RJ_COUNT(symbols); each++) {
        if (has_at(text, at, each->text))
            return (struct rj_token){each->kind, at, .end = at + strlen(each->text)};
    }
    if (has_at(text, at, "/*"))
        return bad(at, "this comment is never closed");
    if (has_at(text, at, "\""))
        return bad(at, "strings take single quotes");
    return bad(at, "this character has no meaning here");
}
