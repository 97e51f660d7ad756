/* Printing for people and for programs. Results go to stdout; errors and progress to stderr. */
#ifndef RJ_CLI_OUTPUT_H
#define RJ_CLI_OUTPUT_H

#include <stdio.h>

#include "common/buf.h"

/* Ends the program if memory has run out. */
void *rj_must(void *allocated) __attribute__((returns_nonnull));

/* Prints any bytes as one line's worth of harmless text: a backslash is doubled, and what could
 * steer a terminal, or is not UTF-8, becomes \n, \t or \xNN. */
void rj_print_escaped(FILE *out, rj_str text);

/* Prints "label: text", with the text escaped. */
void rj_print_line(FILE *out, const char *label, const char *text);

/* Prints a JSON value as a line in which nothing can steer a terminal, and empties the buffer. */
rj_status rj_print_json_line(rj_buf *json, rj_error *err);

bool rj_is_utf8(rj_str text);

/* Short texts are returned by value, to be used within one expression. */
struct rj_text {
    char text[40];
};
struct rj_text rj_size_text(int64_t bytes);         /* 1.5 GiB */
struct rj_text rj_time_text(int64_t wall_ms);       /* 2024-05-01T12:00:00.000Z */
struct rj_text rj_local_time_text(int64_t wall_ms); /* 2024-05-01 14:00:00 */
struct rj_text rj_duration_text(int64_t ms);        /* 1h30m */
struct rj_text rj_int_text(int64_t value);
static inline const char *rj_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* Prints lines of tab-separated cells, which are escaped already, in aligned columns. `sides` has
 * an 'l' or an 'r' for each. */
rj_status rj_print_table(const rj_buf *lines, const char *sides, rj_error *err);

/* A bar on stderr if that is a terminal. Clear it before printing anything else. */
void rj_progress_show(void *unused, int64_t done_bytes, int64_t total_bytes);
void rj_progress_clear(void);

#endif
