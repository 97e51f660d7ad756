/* One pass turns the dialect into standard JSON and enforces the limits before any tree is built.
 * It judges no grammar: what it does not know it copies, for Jansson to refuse. */
#include "common/json.h"

enum { CONTAINER_WEIGHT = 4 };

struct rewriter {
    rj_str text;
    size_t at;
    rj_buf out;
    size_t values, values_max;
    int depth;
    char open[RJ_JSON_DEPTH_MAX + 1]; /* The bracket that opened each level, from 1. */
    bool wants_key;
};

static bool is_one_of(char byte, const char *set)
{
    return byte != '\0' && strchr(set, byte);
}

static void add_char(rj_buf *out, uint32_t character)
{
    char bytes[6] = "\\u00";
    if (character < ' ' || character == '"' || character == '\\') {
        bytes[4] = (char)('0' + (character >> 4));
        bytes[5] = "0123456789abcdef"[character & 15];
        rj_buf_add(out, bytes, sizeof bytes);
    } else {
        rj_buf_add(out, bytes, (size_t)(rj_put_char(bytes, character) - bytes));
    }
}

/* Whether the quote at `at` is the string's last. */
static bool closes_string(const struct rewriter *r)
{
    if (r->open[r->depth] != '[')
        return true;
    size_t next = r->at + 1;
    while (next < r->text.size && is_one_of(r->text.data[next], " \t\r\n"))
        next++;
    return next == r->text.size || is_one_of(r->text.data[next], ",]");
}

static void rewrite_string(struct rewriter *r)
{
    const char *data = r->text.data;
    for (size_t plain = r->at++;; plain = r->at) {
        while (r->at < r->text.size && (signed char)data[r->at] >= ' ' && data[r->at] != '"' &&
               data[r->at] != '\\')
            r->at++;
        bool closed = r->at < r->text.size && data[r->at] == '"' && closes_string(r);
        r->at += closed;
        rj_buf_add(&r->out, data + plain, r->at - plain);
        if (closed || r->at == r->text.size)
            return;
        uint32_t character;
        if (rj_str_next_escape(r->text, &r->at, &character)) {
            add_char(&r->out, character);
        } else if (data[r->at] == '\\' && r->at + 1 < r->text.size &&
                   is_one_of(data[r->at + 1], "\"\\/bfnrt")) {
            rj_buf_add(&r->out, data + r->at, 2);
            r->at += 2;
        } else {
            add_char(&r->out, rj_str_next_char(r->text, &r->at));
        }
    }
}

/* The key stays text, so what it nests costs nothing until a caller parses it. */
static void rewrite_object_key(struct rewriter *r)
{
    size_t start = r->at, braces = 0;
    bool quoted = false;
    do {
        char byte = r->text.data[r->at++];
        if (byte == '"')
            quoted = !quoted;
        else if (quoted)
            r->at += byte == '\\' && r->at < r->text.size;
        else if (byte == '{')
            braces++;
        else if (byte == '}')
            braces--;
    } while (braces > 0 && r->at < r->text.size);
    rj_buf_add_quoted(&r->out, (rj_str){r->text.data + start, r->at - start});
}

/* A number or a literal. */
static void rewrite_word(struct rewriter *r)
{
    rj_str word = {r->text.data + r->at, 0};
    for (; r->at < r->text.size && !is_one_of(r->text.data[r->at], " \t\r\n,:{}[]\""); r->at++)
        word.size++;
    int64_t number;
    if (r->wants_key && rj_str_to_int(word, &number))
        rj_buf_add_quoted(&r->out, word);
    else
        rj_buf_add_str(&r->out, word);
}

static rj_status rewrite_token(struct rewriter *r, rj_error *err)
{
    char byte = r->text.data[r->at];
    if (is_one_of(byte, " \t\r\n,:}]")) {
        r->depth -= (byte == '}' || byte == ']') && r->depth > 0;
        if (byte > ' ')
            r->wants_key = byte == ',' && r->open[r->depth] == '{';
        rj_buf_add(&r->out, &r->text.data[r->at++], 1);
        return RJ_OK;
    }
    bool opens = byte == '[' || (byte == '{' && !r->wants_key);
    r->values += opens ? CONTAINER_WEIGHT : !r->wants_key;
    if (r->values > r->values_max)
        return rj_error_set(err, RJ_ETOOBIG, "JSON has more than %zu values by byte %zu",
                            r->values_max, r->at);
    if (opens) {
        if (r->depth == RJ_JSON_DEPTH_MAX)
            return rj_error_set(err, RJ_ETOOBIG, "JSON is nested deeper than %d at byte %zu",
                                RJ_JSON_DEPTH_MAX, r->at);
        r->open[++r->depth] = byte;
        rj_buf_add(&r->out, &r->text.data[r->at++], 1);
    } else if (byte == '{') {
        rewrite_object_key(r);
    } else if (byte == '"') {
        rewrite_string(r);
    } else {
        rewrite_word(r);
    }
    r->wants_key = opens && byte == '{';
    return RJ_OK;
}

/* Stops at the end of the token that brings the output to `stop_size`. */
static rj_status rewrite(struct rewriter *r, rj_str text, size_t values_max, size_t stop_size,
                         rj_error *err)
{
    *r = (struct rewriter){.text = text, .values_max = values_max};
    r->at = text.size - rj_str_skip_bom(text).size;
    while (r->at < text.size && r->out.size < stop_size)
        RJ_TRY(rewrite_token(r, err));
    return r->out.failed ? rj_error_nomem(err) : RJ_OK;
}

rj_status rj_json_parse_within(rj_str text, size_t values_max, json_t **out, rj_error *err)
{
    *out = NULL;
    while (text.size > 0 && (unsigned char)text.data[text.size - 1] <= ' ')
        text.size--;
    if (!rj_str_starts_with(rj_str_trim(rj_str_skip_bom(text)), RJ_STR("{")))
        return rj_error_set(err, RJ_EINVAL, "%s",
                            text.size == 0 ? "JSON is empty" : "JSON does not begin with '{'");
    struct rewriter r;
    json_error_t problem;
    rj_status rc = rewrite(&r, text, values_max, SIZE_MAX, err);
    if (rc == RJ_OK)
        *out = json_loadb(r.out.data, r.out.size, JSON_ALLOW_NUL, &problem);
    rj_buf_free(&r.out);
    if (rc != RJ_OK || *out)
        return rc;
    if (problem.text[0] == '\0' || json_error_code(&problem) == json_error_out_of_memory)
        return rj_error_nomem(err);

    /* Jansson's position is in the rewritten text; a second pass finds it in the original. */
    rc = rewrite(&r, text, values_max, (size_t)problem.position, err);
    rj_buf_free(&r.out);
    RJ_TRY(rc);
    return rj_error_set(err, RJ_EINVAL, "bad JSON at byte %zu: %s", r.at, problem.text);
}

rj_status rj_json_parse(rj_str text, json_t **out, rj_error *err)
{
    return rj_json_parse_within(text, RJ_JSON_VALUES_MAX, out, err);
}
