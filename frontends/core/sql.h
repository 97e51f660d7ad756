/* SQL92 conditions on a message's properties, with Apache's grammar and its rules for types and
 * missing values. docs/filters.md describes the language. */
#ifndef RJ_CORE_SQL_H
#define RJ_CORE_SQL_H

#include "common/error.h"
#include "common/str.h"

enum {
    RJ_SQL_DEPTH_MAX = 128, /* Bounds the stack of the parser and of the evaluator. */
    RJ_SQL_NODES_MAX = 4096,
    RJ_SQL_NAMES_MAX = 256,
};

/* It never changes, so any number of threads may evaluate it. */
typedef struct rj_sql rj_sql;

enum rj_sql_verdict {
    RJ_SQL_FALSE,
    RJ_SQL_TRUE,
    RJ_SQL_UNKNOWN,
    RJ_SQL_FAILED, /* A property does not convert to the type that it is compared with. */
};

/* `text` is copied. Errors name the cause and the position: RJ_ETOOBIG for a limit, else RJ_EINVAL;
 * or RJ_ENOMEM. */
rj_status rj_sql_parse(rj_str text, rj_sql **out, rj_error *err);
void rj_sql_free(rj_sql *sql); /* Takes NULL. */

/* `properties` are a record's. It allocates nothing. */
enum rj_sql_verdict rj_sql_evaluate(const rj_sql *sql, rj_str properties);

size_t rj_sql_bytes(const rj_sql *sql);
/* Operators and operands, where a list counts as one: the measure of an evaluation's work. */
size_t rj_sql_node_count(const rj_sql *sql);
/* Within a process, equal for texts that differ only in blanks, comments and the spelling of
 * operators. */
uint64_t rj_sql_fingerprint(const rj_sql *sql);

#endif
