/* A growing byte buffer. All zeros is an empty one. Running out of memory is sticky: later
 * additions do nothing, so a writer checks `failed` once, at the end. */
#ifndef RJ_COMMON_BUF_H
#define RJ_COMMON_BUF_H

#include "common/error.h"
#include "common/str.h"

typedef struct rj_buf {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} rj_buf;

char *rj_buf_grow(rj_buf *buf, size_t more);

/* Makes room for `more` bytes and returns where they go, or NULL. The size is unchanged. */
static inline char *rj_buf_reserve(rj_buf *buf, size_t more)
{
    if (buf->data && more <= buf->capacity - buf->size && !buf->failed)
        return buf->data + buf->size;
    return rj_buf_grow(buf, more);
}

/* The same, and counts the bytes as added. */
static inline char *rj_buf_extend(rj_buf *buf, size_t more)
{
    char *at = rj_buf_reserve(buf, more);
    if (at)
        buf->size += more;
    return at;
}

static inline void rj_buf_add(rj_buf *buf, const void *data, size_t size)
{
    char *at = rj_buf_extend(buf, size);
    if (at && size > 0)
        memcpy(at, data, size);
}

static inline void rj_buf_add_str(rj_buf *buf, rj_str str)
{
    rj_buf_add(buf, str.data, str.size);
}

static inline void rj_buf_add_text(rj_buf *buf, const char *text)
{
    rj_buf_add(buf, text, strlen(text));
}

static inline rj_str rj_buf_str(const rj_buf *buf)
{
    return (rj_str){buf->data, buf->size};
}

/* Empties the buffer and forgets a failure; the memory stays. */
static inline void rj_buf_clear(rj_buf *buf)
{
    buf->size = 0;
    buf->failed = false;
}

/* A buffer also serves as a growing array of one type. PUSH gives the new element, or NULL. */
#define RJ_BUF_PUSH(buf, type) ((type *)(void *)rj_buf_extend(buf, sizeof(type)))
#define RJ_BUF_ITEMS(buf, type) ((type *)(void *)(buf)->data)
#define RJ_BUF_COUNT(buf, type) ((buf)->size / sizeof(type))

void rj_buf_sort_i64(rj_buf *buf);

void rj_buf_add_int(rj_buf *buf, int64_t value);
void rj_buf_printf(rj_buf *buf, const char *format, ...) RJ_PRINTF(2, 3);
/* Adds `text` as a JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD. */
void rj_buf_add_quoted(rj_buf *buf, rj_str text);
/* Removes the first `size` bytes. */
void rj_buf_drop(rj_buf *buf, size_t size);
/* Leaves an empty buffer. */
void rj_buf_free(rj_buf *buf);

#endif
