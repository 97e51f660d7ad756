/* RocketMQ's JSON dialect: what fastjson writes, in message bodies and in a store's config/. */
#ifndef RJ_COMMON_JSON_H
#define RJ_COMMON_JSON_H

#include <jansson.h>

#include "common/buf.h"

enum {
    RJ_JSON_DEPTH_MAX = 32,
    /* Bounds the memory of the tree, in which a value costs up to 200 bytes and an object or array
     * counts as four. A registration that fills a 16 MiB frame comes to about 1,500,000. */
    RJ_JSON_VALUES_MAX = 2000000,
};

/* Parses an object, which the caller releases with json_decref(). Beyond standard JSON it takes
 * bare integer keys, {0:"a"}, and objects as keys, {{"queueId":0}:5}; such a key comes out as
 * its own text. It skips a byte order mark, and NULs at the end. In a string it takes what the Go
 * client leaves unescaped: control characters, stray backslashes and, in an array, stray quotes.
 * Broken UTF-8 and half surrogates become U+FFFD. A value may hold U+0000; a key may not.
 * Errors name the cause and the position: RJ_ETOOBIG for a limit, else RJ_EINVAL. */
rj_status rj_json_parse(rj_str text, json_t **out, rj_error *err);
/* The same with the caller's limit in place of RJ_JSON_VALUES_MAX. */
rj_status rj_json_parse_within(rj_str text, size_t values_max, json_t **out, rj_error *err);

/* Members, read as leniently as fastjson reads them. `object` may be NULL or of another type. */
rj_str rj_json_str(const json_t *object, const char *key); /* RJ_NO_STR unless a string. */
/* Also takes a number in quotes. */
int64_t rj_json_int(const json_t *object, const char *key, int64_t otherwise);
/* Also takes "true", "false", 0 and 1, quoted or not. */
bool rj_json_bool(const json_t *object, const char *key, bool otherwise);
/* An enum, by name or by ordinal. */
int rj_json_enum(const json_t *object, const char *key, const char *const *names, size_t count,
                 int otherwise);

/* Writing goes straight to a buffer, with no white space, which some clients cannot skip. Each
 * call puts a comma first unless the buffer ends in '{', '[' or ':' or the value is the outermost.
 * `key` is a literal that needs no escaping, or NULL for an array element or for the value that
 * follows rj_json_key() or rj_json_bare_key(). */
void rj_json_begin(rj_buf *out); /* The outermost '{'. */
void rj_json_open_object(rj_buf *out, const char *key);
void rj_json_close_object(rj_buf *out);
void rj_json_open_array(rj_buf *out, const char *key);
void rj_json_close_array(rj_buf *out);
void rj_json_put_str(rj_buf *out, const char *key, rj_str value);
void rj_json_put_int(rj_buf *out, const char *key, int64_t value);
void rj_json_put_bool(rj_buf *out, const char *key, bool value);
void rj_json_put_raw(rj_buf *out, const char *key, rj_str json); /* Text that is JSON already. */
void rj_json_key(rj_buf *out, rj_str key);                       /* Any text as a key. */
void rj_json_bare_key(rj_buf *out, int64_t key);
/* Makes a key of the object that was just closed. */
void rj_json_object_is_key(rj_buf *out);

#endif
