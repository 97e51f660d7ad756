#include "common/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

char *rj_buf_grow(rj_buf *buf, size_t more)
{
    if (buf->failed || more > SIZE_MAX / 4 - buf->size) {
        buf->failed = true;
        return NULL;
    }
    size_t capacity = RJ_MAX(buf->size + more, RJ_MAX(2 * buf->capacity, FIRST_CAPACITY));
    char *data = realloc(buf->data, capacity);
    if (!data) {
        buf->failed = true;
        return NULL;
    }
    buf->data = data;
    buf->capacity = capacity;
    return data + buf->size;
}

void rj_buf_add_int(rj_buf *buf, int64_t value)
{
    char *at = rj_buf_reserve(buf, RJ_INT_TEXT_MAX);
    if (at)
        buf->size += (size_t)(rj_put_int(at, value) - at);
}

void rj_buf_printf(rj_buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text;
    int size = vasprintf(&text, format, args);
    va_end(args);
    if (size < 0) {
        buf->failed = true;
        return;
    }
    rj_buf_add(buf, text, (size_t)size);
    free(text);
}

/* Whether eight bytes are all ASCII that JSON takes as it is. */
static bool needs_no_escape(const char *text)
{
    const uint64_t ones = 0x0101010101010101, highs = 0x8080808080808080;
    uint64_t word;
    memcpy(&word, text, sizeof word);
    uint64_t quotes = word ^ (ones * '"'), slashes = word ^ (ones * '\\');
    return !((word | (word - ones * ' ') | (quotes - ones) | (slashes - ones)) & highs);
}

void rj_buf_add_quoted(rj_buf *buf, rj_str text)
{
    char *out = rj_buf_reserve(buf, 6 * text.size + 2);
    if (!out)
        return;
    *out++ = '"';
    size_t at = 0;
    for (; text.size - at >= 8 && needs_no_escape(text.data + at); at += 8)
        out = mempcpy(out, text.data + at, 8);
    while (at < text.size) {
        unsigned char byte = (unsigned char)text.data[at];
        if (byte >= 0x80) {
            out = rj_put_char(out, rj_str_next_char(text, &at));
            continue;
        }
        at++;
        if (byte < ' ') {
            out = mempcpy(out, "\\u00", 4);
            *out++ = (char)('0' + (byte >> 4));
            *out++ = "0123456789abcdef"[byte & 15];
            continue;
        }
        if (byte == '"' || byte == '\\')
            *out++ = '\\';
        *out++ = (char)byte;
    }
    *out++ = '"';
    buf->size = (size_t)(out - buf->data);
}

void rj_buf_drop(rj_buf *buf, size_t size)
{
    RJ_ASSERT(size <= buf->size);
    buf->size -= size;
    if (buf->size > 0 && size > 0)
        memmove(buf->data, buf->data + size, buf->size);
}

void rj_buf_free(rj_buf *buf)
{
    free(buf->data);
    *buf = (rj_buf){0};
}

static int compare_i64(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

void rj_buf_sort_i64(rj_buf *buf)
{
    if (buf->size > 0)
        qsort(buf->data, RJ_BUF_COUNT(buf, int64_t), sizeof(int64_t), compare_i64);
}
