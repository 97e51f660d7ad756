/* A borrowed run of bytes, not terminated. */
#ifndef RJ_COMMON_STR_H
#define RJ_COMMON_STR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

typedef struct rj_str {
    const char *data; /* NULL, with size 0, stands for "absent". */
    size_t size;
} rj_str;

#define RJ_STR(literal) ((rj_str){"" literal, sizeof(literal) - 1})
#define RJ_NO_STR ((rj_str){NULL, 0})
/* The arguments of a "%.*s" that quotes a peer's text in a message, cut to a readable length. */
#define RJ_SHOW(str) (int)((str).size < 160 ? (str).size : 160), ((str).data ? (str).data : "")

static inline rj_str rj_str_of(const char *text)
{
    return (rj_str){text, text ? strlen(text) : 0};
}

static inline bool rj_str_equal(rj_str a, rj_str b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool rj_str_equal_in_any_case(rj_str a, rj_str b)
{
    return a.size == b.size && (a.size == 0 || strncasecmp(a.data, b.data, a.size) == 0);
}

static inline bool rj_str_starts_with(rj_str str, rj_str prefix)
{
    return prefix.size == 0 ||
           (str.data && str.size >= prefix.size && memcmp(str.data, prefix.data, prefix.size) == 0);
}

/* What follows the prefix, or RJ_NO_STR if it does not start with that. */
static inline rj_str rj_str_after(rj_str str, rj_str prefix)
{
    if (!str.data || !rj_str_starts_with(str, prefix))
        return RJ_NO_STR;
    return (rj_str){str.data + prefix.size, str.size - prefix.size};
}

/* For qsort and bsearch over items that begin with an rj_str. The shorter comes first. */
static inline int rj_str_order(const void *a, const void *b)
{
    const rj_str *left = a, *right = b;
    if (left->size != right->size)
        return left->size < right->size ? -1 : 1;
    return left->size > 0 ? memcmp(left->data, right->data, left->size) : 0;
}

/* Drops blanks and control characters at both ends, as Java's String.trim does. */
rj_str rj_str_trim(rj_str str);

/* Takes from `*rest` the piece before the next `separator`, or all of it. False once the last
 * piece has been taken. */
bool rj_str_split(rj_str *rest, rj_str separator, rj_str *piece);

bool rj_str_to_int_slowly(rj_str str, int64_t *out);

/* A decimal integer with an optional sign and nothing else. */
static inline bool rj_str_to_int(rj_str str, int64_t *out)
{
    if (str.size != 1 || str.data[0] < '0' || str.data[0] > '9')
        return rj_str_to_int_slowly(str, out);
    *out = str.data[0] - '0'; /* Most of a header's. */
    return true;
}

/* "true" in any letter case. */
bool rj_str_is_true(rj_str str);

/* A terminated copy for the caller to free, or NULL when memory runs out. */
char *rj_str_copy(rj_str str);

/* Reads one character at `*at`, which must be below str.size, and steps past it. A byte that is
 * not UTF-8 reads as U+FFFD. */
uint32_t rj_str_next_char(rj_str str, size_t *at);

/* Reads the escape \uXXXX at `*at`, or two that make a surrogate pair, and steps past it. Half a
 * pair reads as U+FFFD. False, with no step, if there is no such escape. */
bool rj_str_next_escape(rj_str str, size_t *at, uint32_t *character);

/* Drops a UTF-8 byte order mark. */
rj_str rj_str_skip_bom(rj_str str);

/* Writes a character as UTF-8, at most 4 bytes, and returns the end. */
char *rj_put_char(char *out, uint32_t character);

enum { RJ_INT_TEXT_MAX = 20 };
/* Writes a decimal integer, not terminated, and returns the end. */
char *rj_put_int(char *out, int64_t value);

/* Java's String.hashCode, which runs over UTF-16 code units. It continues from `seed`, which is
 * 0 at the start of a string. */
int32_t rj_java_hash(int32_t seed, rj_str utf8);

#endif
