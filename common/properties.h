/* Java's .properties format, with the place of each entry. Two things differ from Java: bytes
 * above 127 pass through, so UTF-8 stays UTF-8, and a byte order mark is skipped. */
#ifndef RJ_COMMON_PROPERTIES_H
#define RJ_COMMON_PROPERTIES_H

#include "common/buf.h"

struct rj_property {
    rj_str key, value; /* Unescaped. Blanks that end the value are kept, as in Java. */
    int line;          /* Where the key begins, from 1. */
    /* Offsets in the text. `end` is before the line ending of the entry's last line. */
    size_t begin, value_begin, end;
};

struct rj_properties {
    struct rj_property *items; /* In the text's order, duplicates too. */
    size_t count;
    char *strings;
};

/* `text` is not kept. An error begins "line N: " and leaves `out` empty. */
rj_status rj_properties_parse(rj_str text, struct rj_properties *out, rj_error *err);
void rj_properties_free(struct rj_properties *properties);

/* Adds a value, escaped so that it reads back the same. */
void rj_properties_add_value(rj_buf *out, rj_str value);

/* Writes `text` to the empty `out` with `value` in each entry of `key` or `alias` (which may be
 * absent), or else in a new last line. Every other byte stays. `key` must need no escaping. */
rj_status rj_properties_edit(rj_str text, rj_str key, rj_str alias, rj_str value, rj_buf *out,
                             rj_error *err);

#endif
