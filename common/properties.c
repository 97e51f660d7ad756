#include "common/properties.h"

#include <stdlib.h>

enum { END_OF_LINE = -1 };

struct reader {
    rj_str text;
    size_t at;
    int line;
    char *out; /* Unescaping never lengthens, so one allocation holds all the strings. */
};

static bool is_blank(int byte)
{
    return byte == ' ' || byte == '\t' || byte == '\f';
}

static int byte_at(const struct reader *r, size_t at)
{
    if (at >= r->text.size || r->text.data[at] == '\r' || r->text.data[at] == '\n')
        return END_OF_LINE;
    return (unsigned char)r->text.data[at];
}

static rj_str rest_of(const struct reader *r)
{
    return (rj_str){r->text.data + r->at, r->text.size - r->at};
}

/* Steps over the line ending at `at`, if there is one. */
static void end_line(struct reader *r)
{
    if (r->at < r->text.size) {
        r->at += rj_str_starts_with(rest_of(r), RJ_STR("\r\n")) ? 2 : 1;
        r->line++;
    }
}

/* The next byte of the entry, which a backslash at the end of a line carries on to the next. */
static int peek(struct reader *r)
{
    while (byte_at(r, r->at) == '\\' && byte_at(r, r->at + 1) == END_OF_LINE) {
        r->at++;
        end_line(r);
        while (is_blank(byte_at(r, r->at)))
            r->at++;
    }
    return byte_at(r, r->at);
}

static void skip_blanks(struct reader *r)
{
    while (is_blank(peek(r)))
        r->at++;
}

static rj_status read_escape(struct reader *r, rj_error *err)
{
    uint32_t character;
    if (rj_str_next_escape(r->text, &r->at, &character)) {
        r->out = rj_put_char(r->out, character);
        return RJ_OK;
    }
    static const char letters[] = "tnrf";
    char byte = r->text.data[r->at + 1];
    if (byte == 'u')
        return rj_error_set(err, RJ_EINVAL,
                            "line %d: \\u needs four hex digits; write a backslash as \\\\",
                            r->line);
    const char *letter = memchr(letters, byte, sizeof letters - 1);
    *r->out++ = *(letter ? &"\t\n\r\f"[letter - letters] : &byte);
    r->at += 2;
    return RJ_OK;
}

static rj_status read_string(struct reader *r, bool is_key, rj_str *string, rj_error *err)
{
    string->data = r->out;
    for (int byte = peek(r); byte != END_OF_LINE; byte = peek(r)) {
        if (is_key && (byte == '=' || byte == ':' || is_blank(byte)))
            break;
        if (byte == '\\')
            RJ_TRY(read_escape(r, err));
        else
            *r->out++ = r->text.data[r->at++];
    }
    string->size = (size_t)(r->out - string->data);
    return RJ_OK;
}

static rj_status read_entry(struct reader *r, struct rj_property *entry, rj_error *err)
{
    *entry = (struct rj_property){.line = r->line, .begin = r->at};
    RJ_TRY(read_string(r, true, &entry->key, err));
    skip_blanks(r);
    if (peek(r) == '=' || peek(r) == ':')
        r->at++;
    skip_blanks(r);
    entry->value_begin = r->at;
    RJ_TRY(read_string(r, false, &entry->value, err));
    entry->end = r->at;
    return RJ_OK;
}

static rj_status read_entries(struct reader *r, rj_buf *entries, rj_error *err)
{
    for (; r->at < r->text.size; end_line(r)) {
        /* On any line, since files get joined with cat. */
        r->at = r->text.size - rj_str_skip_bom(rest_of(r)).size;
        skip_blanks(r);
        int first = peek(r);
        if (first == '#' || first == '!' || first == END_OF_LINE) {
            while (byte_at(r, r->at) != END_OF_LINE)
                r->at++;
            continue;
        }
        struct rj_property *entry = RJ_BUF_PUSH(entries, struct rj_property);
        if (!entry)
            return rj_error_nomem(err);
        RJ_TRY(read_entry(r, entry, err));
    }
    return RJ_OK;
}

/* Read as bytes, UTF-16 would give keys that match nothing, and so all the defaults. */
static rj_status refuse_nul(struct reader r, rj_error *err)
{
    while (r.at < r.text.size) {
        int byte = byte_at(&r, r.at);
        if (byte == '\0')
            return rj_error_set(err, RJ_EINVAL,
                                "line %d: has a NUL byte, as in UTF-16; save the text as UTF-8",
                                r.line);
        if (byte == END_OF_LINE)
            end_line(&r);
        else
            r.at++;
    }
    return RJ_OK;
}

rj_status rj_properties_parse(rj_str text, struct rj_properties *out, rj_error *err)
{
    *out = (struct rj_properties){0};
    struct reader r = {.text = text, .line = 1};
    RJ_TRY(refuse_nul(r, err));
    r.out = out->strings = malloc(text.size + 1);
    if (!out->strings)
        return rj_error_nomem(err);
    rj_buf entries = {0};
    rj_status rc = read_entries(&r, &entries, err);
    out->items = RJ_BUF_ITEMS(&entries, struct rj_property);
    out->count = RJ_BUF_COUNT(&entries, struct rj_property);
    if (rc != RJ_OK)
        rj_properties_free(out);
    return rc;
}

void rj_properties_free(struct rj_properties *properties)
{
    free(properties->items);
    free(properties->strings);
    *properties = (struct rj_properties){0};
}

void rj_properties_add_value(rj_buf *out, rj_str value)
{
    for (size_t at = 0; at < value.size; at++) {
        unsigned char byte = (unsigned char)value.data[at];
        if (byte < ' ') {
            rj_buf_printf(out, "\\u%04x", byte);
            continue;
        }
        if (byte == '\\' || (at == 0 && strchr(" =:", byte)))
            rj_buf_add_text(out, "\\");
        rj_buf_add(out, &byte, 1);
    }
}

static void add_entry(rj_buf *out, rj_str key, rj_str value)
{
    rj_buf_add_str(out, key);
    rj_buf_add_text(out, "=");
    rj_properties_add_value(out, value);
}

static void append_entry(rj_buf *out, rj_str text, rj_str key, rj_str value)
{
    size_t end = text.size;
    while (end > 0 && text.data[end - 1] != '\n' && text.data[end - 1] != '\r')
        end--;
    const char *ending = "\n";
    if (end > 0 && text.data[end - 1] == '\r')
        ending = "\r";
    else if (end > 1 && text.data[end - 2] == '\r')
        ending = "\r\n";
    if (end < text.size)
        rj_buf_add_text(out, ending);
    /* An empty line keeps a last backslash from joining the new line to the old. */
    rj_str body = rj_str_trim(text);
    if (body.size > 0 && body.data[body.size - 1] == '\\')
        rj_buf_add_text(out, ending);
    add_entry(out, key, value);
    rj_buf_add_text(out, ending);
}

rj_status rj_properties_edit(rj_str text, rj_str key, rj_str alias, rj_str value, rj_buf *out,
                             rj_error *err)
{
    struct rj_properties old;
    RJ_TRY(rj_properties_parse(text, &old, err));
    size_t copied = 0;
    for (size_t i = 0; i < old.count; i++) {
        const struct rj_property *entry = &old.items[i];
        if (!rj_str_equal(entry->key, key) && !(alias.data && rj_str_equal(entry->key, alias)))
            continue;
        /* An entry with no value may have no separator either. */
        size_t kept = entry->value.size > 0 ? entry->value_begin : entry->begin;
        rj_buf_add(out, text.data + copied, kept - copied);
        if (entry->value.size > 0)
            rj_properties_add_value(out, value);
        else
            add_entry(out, entry->key, value);
        copied = entry->end;
    }
    rj_properties_free(&old);
    if (copied < text.size)
        rj_buf_add(out, text.data + copied, text.size - copied);
    if (copied == 0)
        append_entry(out, text, key, value);
    return out->failed ? rj_error_nomem(err) : RJ_OK;
}
