#include "remoting/json_header.h"

#include <endian.h>

enum { DEPTH_MAX = 16 }; /* Of values under keys that we skip. */

/* The steps of a plain header are all inlined, and the rare ones work on a copy of the scanner. It
 * then stays in registers, which halves the work. */
#define STEP static inline __attribute__((always_inline))

struct scanner {
    char *at;
    char *end;
    const char *problem; /* The first one. */
};

STEP bool fail(struct scanner *s, const char *problem)
{
    if (!s->problem)
        s->problem = problem;
    return false;
}

/* The next character that is not white space, or 0 at the end. */
STEP char peek(struct scanner *s)
{
    for (; s->at < s->end; s->at++) {
        char c = *s->at;
        if ((unsigned char)c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t'))
            return c;
    }
    return 0;
}

STEP bool accept(struct scanner *s, char wanted)
{
    bool is_next = s->at < s->end && *s->at == wanted;
    if (!__builtin_expect(is_next, true) && peek(s) != wanted)
        return false;
    s->at++;
    return true;
}

/* Finds the next quote or backslash, sixteen bytes at a time. */
STEP char *find_special(char *at, const char *end)
{
    typedef char bytes __attribute__((vector_size(16)));
    for (; end - at >= (ptrdiff_t)sizeof(bytes); at += sizeof(bytes)) {
        bytes text;
        memcpy(&text, at, sizeof text);
        bytes hits = (bytes)((text == '"') | (text == '\\'));
#ifdef __SSE2__
        unsigned mask = (unsigned)__builtin_ia32_pmovmskb128(hits);
        if (mask)
            return at + (unsigned)__builtin_ctz(mask);
#else
        uint64_t words[2];
        memcpy(words, &hits, sizeof words);
        if (words[0])
            return at + (unsigned)__builtin_ctzll(le64toh(words[0])) / 8;
        if (words[1])
            return at + 8 + (unsigned)__builtin_ctzll(le64toh(words[1])) / 8;
#endif
    }
    while (at < end && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* The code unit of a \uXXXX at `at`, or -1. */
static int32_t unicode_escape(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int lower = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9')
            unit = unit * 16 + (at[i] - '0');
        else if (lower >= 'a' && lower <= 'f')
            unit = unit * 16 + (lower - 'a' + 10);
        else
            return -1;
    }
    return unit;
}

/* Decodes the escape at s->at into `out`, which never overtakes it. NULL if it is malformed. */
static char *unescape(struct scanner *s, char *out)
{
    int32_t character = unicode_escape(s->at, s->end);
    if (character < 0) {
        static const char letters[] = "\"\\/bfnrt'", meanings[] = "\"\\/\b\f\n\r\t'";
        const char *letter =
            s->end - s->at < 2 ? NULL : memchr(letters, s->at[1], sizeof letters - 1);
        if (!letter)
            return NULL;
        s->at += 2;
        *out = meanings[letter - letters];
        return out + 1;
    }
    s->at += 6;
    if (character < 0x80) {
        *out = (char)character;
        return out + 1;
    }
    if (character >= 0xD800 && character <= 0xDFFF) {
        int32_t low = character < 0xDC00 ? unicode_escape(s->at, s->end) : -1;
        if (low >= 0xDC00 && low <= 0xDFFF) {
            character = 0x10000 + ((character - 0xD800) << 10) + (low - 0xDC00);
            s->at += 6;
        } else {
            character = '?'; /* What Java stores for half a pair. */
        }
    }
    return rj_put_char(out, (uint32_t)character);
}

/* The rest of a string that began at `start`, from its first escape on. */
static bool scan_escaped(struct scanner *s, const char *start, rj_str *out)
{
    char *written = s->at;
    while (s->at < s->end && *s->at == '\\') {
        /* The separators of properties are nearly all the escapes there are. */
        if (s->end - s->at >= 6 && memcmp(s->at + 1, "u000", 4) == 0 &&
            (s->at[5] == '1' || s->at[5] == '2')) {
            *written++ = (char)(s->at[5] - '0');
            s->at += 6;
        } else if (!(written = unescape(s, written))) {
            return fail(s, "a bad escape");
        }
        char *special = find_special(s->at, s->end);
        size_t plain = (size_t)(special - s->at);
        memmove(written, s->at, plain);
        written += plain;
        s->at = special;
    }
    if (s->at == s->end)
        return fail(s, "a string with no end");
    s->at++;
    *out = (rj_str){start, (size_t)(written - start)};
    return true;
}

/* After the opening quote. */
STEP bool scan_string(struct scanner *s, rj_str *out)
{
    char *start = s->at;
    s->at = find_special(start, s->end);
    if (__builtin_expect(s->at < s->end && *s->at == '"', true)) {
        *out = (rj_str){start, (size_t)(s->at++ - start)};
        return true;
    }
    struct scanner copy = *s;
    rj_str text = RJ_NO_STR;
    bool scanned = scan_escaped(&copy, start, &text);
    *s = copy;
    *out = text;
    return scanned;
}

/* A string, or the text of a number or boolean. Null gives RJ_NO_STR. */
STEP bool scan_scalar(struct scanner *s, rj_str *out)
{
    if (accept(s, '"'))
        return scan_string(s, out);
    char *start = s->at;
    for (; s->at < s->end; s->at++) {
        char c = *s->at;
        bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
        if (!(c >= '0' && c <= '9') && !letter && c != '-' && c != '+' && c != '.')
            break;
    }
    *out = (rj_str){start, (size_t)(s->at - start)};
    if (out->size == 0)
        return fail(s, "a string or a number is expected");
    if (rj_str_equal(*out, RJ_STR("null")))
        *out = RJ_NO_STR;
    return true;
}

STEP bool scan_key(struct scanner *s, rj_str *key)
{
    if (!accept(s, '"'))
        return fail(s, "a key in quotes is expected");
    return scan_string(s, key) && (accept(s, ':') || fail(s, "':' is expected"));
}

static bool skip_value(struct scanner *s, int depth)
{
    rj_str ignored;
    bool object = accept(s, '{');
    if (!object && !accept(s, '['))
        return scan_scalar(s, &ignored);
    if (depth == DEPTH_MAX)
        return fail(s, "values are nested too deeply");
    char closer = object ? '}' : ']';
    if (accept(s, closer))
        return true;
    do {
        if ((object && !scan_key(s, &ignored)) || !skip_value(s, depth + 1))
            return false;
    } while (accept(s, ','));
    return accept(s, closer) || fail(s, "',' or a closing bracket is expected");
}

STEP bool skip_member(struct scanner *s)
{
    if (accept(s, '"'))
        return scan_string(s, &(rj_str){0});
    struct scanner copy = *s;
    bool skipped = skip_value(&copy, 0);
    *s = copy;
    return skipped;
}

/* A send's fields are nearly all `"x":"text"`, and half of them have a text of one letter. */
STEP bool scan_field(struct scanner *s, struct rj_field *field)
{
    char *at = s->at;
    if (s->end - at < 8 || at[0] != '"' || at[1] == '"' || at[1] == '\\' ||
        memcmp(at + 2, "\":\"", 3) != 0)
        return scan_key(s, &field->key) && scan_scalar(s, &field->value);
    field->key = (rj_str){at + 1, 1};
    if (at[6] == '"' && at[5] != '"' && at[5] != '\\') {
        field->value = (rj_str){at + 5, 1};
        s->at += 7;
        return true;
    }
    s->at += 5;
    return scan_string(s, &field->value);
}

STEP bool scan_fields(struct scanner *s, struct rj_command *command)
{
    if (peek(s) == 'n')
        return skip_member(s);
    if (!accept(s, '{'))
        return fail(s, "extFields is not an object");
    if (accept(s, '}'))
        return true;
    do {
        if (command->field_count == RJ_FIELDS_MAX)
            return fail(s, "more than 64 extFields");
        struct rj_field *field = &command->fields[command->field_count];
        if (!scan_field(s, field))
            return false;
        command->field_count += field->value.data != NULL;
    } while (accept(s, ','));
    return accept(s, '}') || fail(s, "',' or '}' is expected");
}

STEP bool scan_i32(struct scanner *s, int32_t *out)
{
    rj_str text;
    int64_t value;
    if (!scan_scalar(s, &text))
        return false;
    if (!rj_str_to_int(text, &value) || value < INT32_MIN || value > INT32_MAX)
        return fail(s, "a 32-bit integer is expected");
    *out = (int32_t)value;
    return true;
}

STEP bool scan_language(struct scanner *s, uint8_t *out)
{
    rj_str text;
    int64_t ordinal;
    if (!scan_scalar(s, &text))
        return false;
    *out = (uint8_t)(rj_str_to_int(text, &ordinal) ? ordinal : rj_language_of(text));
    return true;
}

STEP bool scan_member(struct scanner *s, struct rj_command *command)
{
    rj_str key;
    if (!scan_key(s, &key))
        return false;
    if (rj_str_equal(key, RJ_STR("code")))
        return scan_i32(s, &command->head.code);
    if (rj_str_equal(key, RJ_STR("extFields")))
        return scan_fields(s, command);
    if (rj_str_equal(key, RJ_STR("opaque")))
        return scan_i32(s, &command->head.opaque);
    if (rj_str_equal(key, RJ_STR("version")))
        return scan_i32(s, &command->head.version);
    if (rj_str_equal(key, RJ_STR("language")))
        return scan_language(s, &command->head.language);
    if (rj_str_equal(key, RJ_STR("remark")))
        return scan_scalar(s, &command->remark);
    if (!rj_str_equal(key, RJ_STR("flag")))
        return skip_member(s);
    int32_t flag = 0;
    bool scanned = scan_i32(s, &flag);
    command->head.flag = (uint8_t)flag;
    return scanned;
}

STEP bool scan_header(struct scanner *s, struct rj_command *command)
{
    if (!accept(s, '{'))
        return fail(s, "'{' is expected");
    do {
        if (!scan_member(s, command))
            return false;
    } while (accept(s, ','));
    if (!accept(s, '}'))
        return fail(s, "',' or '}' is expected");
    peek(s);
    return s->at == s->end || fail(s, "text follows the closing brace");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the scanner writes through it. */
rj_status rj_json_header_scan(char *header, size_t size, struct rj_command *command, rj_error *err)
{
    struct scanner s = {.at = header, .end = header + size};
    if (scan_header(&s, command))
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL, "bad JSON header at byte %td: %s", s.at - header,
                        s.problem);
}
