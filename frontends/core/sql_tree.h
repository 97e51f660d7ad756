/* What the SQL92 parser builds and the evaluator walks, and which trees are allowed. */
#ifndef RJ_CORE_SQL_TREE_H
#define RJ_CORE_SQL_TREE_H

#include "common/buf.h"
#include "frontends/core/sql.h"
#include "frontends/core/sql_value.h"

enum rj_sql_op {
    RJ_SQL_LITERAL,
    RJ_SQL_PROPERTY,
    RJ_SQL_MINUS,
    /* The rest are conditions. */
    RJ_SQL_OR, /* These two have any number of operands, so that a long chain is not deep. */
    RJ_SQL_AND,
    RJ_SQL_NOT,
    RJ_SQL_IS_NULL,
    RJ_SQL_EQUAL,
    RJ_SQL_ORDER,
    RJ_SQL_BETWEEN,
    RJ_SQL_IN,
    RJ_SQL_CONTAINS,
    RJ_SQL_STARTSWITH,
    RJ_SQL_ENDSWITH,
};

/* A place in the array of nodes, which moves while it grows. */
typedef int16_t rj_sql_ref;
enum { RJ_SQL_NO_NODE = -1 };

struct rj_sql_node {
    enum rj_sql_op op;
    bool negated; /* As in <>, IS NOT NULL and NOT IN. */
    rj_sql_ref first_operand, next_operand;
    int height;
    size_t begin; /* In the text, for errors. */
    union {
        struct rj_sql_value value; /* LITERAL */
        size_t slot;               /* PROPERTY */
        unsigned orders;           /* ORDER: those that satisfy it. */
        rj_str pattern;            /* CONTAINS, STARTSWITH, ENDSWITH */
        struct {
            size_t first, count;
        } list; /* IN: a sorted run of `strings`. */
    };
};

struct rj_sql_name {
    rj_str text; /* First, so that rj_str_order serves. */
    size_t slot;
};

struct rj_sql {
    rj_buf nodes;
    rj_buf names; /* Each property that the expression reads, once; sorted. */
    rj_buf strings;
    rj_sql_ref root;
    uint64_t fingerprint;
    size_t text_bytes;
    char text[]; /* Names and strings point here. */
};

static inline struct rj_sql_node *rj_sql_node(const rj_sql *sql, rj_sql_ref ref)
{
    return RJ_BUF_ITEMS(&sql->nodes, struct rj_sql_node) + ref;
}

/* Why an operator cannot take its operands, and where the guilty one begins; or NULL. */
const char *rj_sql_check(const rj_sql *sql, rj_sql_ref ref, size_t *begin);
/* Why a node cannot stand for a condition, or NULL. */
const char *rj_sql_check_condition(const struct rj_sql_node *operand);

#endif
