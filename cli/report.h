/* A command gathers what it has to tell as JSON, and prints that or draws tables from it. So the
 * two forms cannot disagree. Nothing here can fail: the program ends when memory runs out. */
#ifndef RJ_CLI_REPORT_H
#define RJ_CLI_REPORT_H

#include "cli/admin.h"

/* Strings from any bytes: those that are not UTF-8 become U+FFFD. */
json_t *rj_json_bytes(rj_str bytes);
json_t *rj_json_text(const char *text); /* null for NULL. */
void rj_json_set(json_t *object, rj_str key, rj_str value);
void rj_json_set_int(json_t *object, const char *key, int64_t value);

/* A member that is a string, or "". */
const char *rj_text_in(const json_t *object, const char *key);
/* Of a member of each row. It stops at the limits of the type. */
int64_t rj_sum(const json_t *rows, const char *key);

/* Sorted arrays of strings, with none twice. They are new references. */
json_t *rj_keys_of(json_t *object);
json_t *rj_column_of(const json_t *rows, const char *key);

/* By the members named, which are strings or numbers. NULL ends the list. */
void rj_sort_rows(json_t *rows, const char *const *keys);
#define RJ_BY(...) ((const char *const[]){__VA_ARGS__, NULL})

enum rj_cell {
    RJ_CELL_TEXT, /* Also an array of texts, or an object of them. */
    RJ_CELL_EXCERPT,
    RJ_CELL_NUMBER,
    RJ_CELL_SIZE,
    RJ_CELL_PERCENT,
    RJ_CELL_TIME,
};

struct rj_column {
    const char *heading, *key;
    enum rj_cell cell;
    enum { RJ_ALWAYS, RJ_IF_ANY /* row has a value. */, RJ_IF_VARIED } shown;
};
#define RJ_COLUMNS(...) ((const struct rj_column[]){__VA_ARGS__, {0}})
#define RJ_COLUMN(heading, key, cell)           \
    {                                           \
        heading, key, RJ_CELL_##cell, RJ_ALWAYS \
    }
#define RJ_COLUMN_IF(when, heading, key, cell)     \
    {                                              \
        heading, key, RJ_CELL_##cell, RJ_IF_##when \
    }

void rj_print_json(const json_t *value);
void rj_print_rows(const json_t *rows, const struct rj_column *columns);
/* One object, with a line for each column that has a value. */
void rj_print_fields(const json_t *object, const struct rj_column *columns);
/* An empty line and a table, if there are rows. */
void rj_print_section(const json_t *rows, const struct rj_column *columns);

/* As JSON or a table; or, if there are no rows, with `none` on stderr. */
void rj_report_rows(struct rj_admin *admin, const json_t *rows, const struct rj_column *columns,
                    const char *none);
/* For --names: a line each, or JSON. */
void rj_report_names(const struct rj_admin *admin, const json_t *names);
/* Tells of a change: `result`, which it takes, as JSON, or else the sentence. */
void rj_report_done(const struct rj_admin *admin, json_t *result, const char *sentence);

/* "a, b and c", from an array of strings. */
const char *rj_listed(struct rj_admin *admin, const json_t *names);
/* "1 queue", "2 queues". */
const char *rj_counted(struct rj_admin *admin, int64_t count, const char *noun);

#endif
