#include "frontends/core/sql_tree.h"

#include <stdlib.h>

typedef const struct rj_sql_node node;

static bool is_literal(node *operand, enum rj_sql_type type)
{
    return operand->op == RJ_SQL_LITERAL && operand->value.type == type;
}

static bool is_condition(node *operand)
{
    return operand->op >= RJ_SQL_OR || is_literal(operand, RJ_SQL_BOOLEAN) ||
           is_literal(operand, RJ_SQL_NULL);
}

const char *rj_sql_check_condition(node *operand)
{
    if (is_condition(operand) || operand->op == RJ_SQL_PROPERTY)
        return NULL;
    return "expected a condition, not a number or a string";
}

static const char *check_operand(enum rj_sql_op op, node *operand)
{
    switch (op) {
    case RJ_SQL_OR:
    case RJ_SQL_AND:
    case RJ_SQL_NOT:
        return rj_sql_check_condition(operand);
    case RJ_SQL_EQUAL:
        return is_literal(operand, RJ_SQL_NULL) ? "write IS NULL or IS NOT NULL" : NULL;
    case RJ_SQL_ORDER:
    case RJ_SQL_BETWEEN:
        if (is_condition(operand) || is_literal(operand, RJ_SQL_TEXT))
            return "only numbers and properties have an order";
        return NULL;
    case RJ_SQL_IN:
        return operand->op == RJ_SQL_PROPERTY ? NULL : "IN needs a property on its left";
    default:
        return NULL;
    }
}

/* The last two operands, where both are literals. */
static const char *check_literals(node *parent, node *left, node *right)
{
    if (parent->op == RJ_SQL_EQUAL && is_condition(left) && !is_condition(right))
        return "a boolean cannot equal a number or a string";
    if (parent->op == RJ_SQL_BETWEEN && !parent->negated &&
        rj_sql_compare(left->value, right->value) == RJ_SQL_ABOVE)
        return "the lower bound is above the upper";
    return NULL;
}

const char *rj_sql_check(const rj_sql *sql, rj_sql_ref ref, size_t *begin)
{
    node *parent = rj_sql_node(sql, ref), *previous = NULL, *last = NULL;
    for (ref = parent->first_operand; ref != RJ_SQL_NO_NODE; ref = last->next_operand) {
        previous = last;
        last = rj_sql_node(sql, ref);
        *begin = last->begin;
        const char *fault = check_operand(parent->op, last);
        if (fault)
            return fault;
    }
    if (!previous || previous->op != RJ_SQL_LITERAL || last->op != RJ_SQL_LITERAL)
        return NULL;
    *begin = previous->begin;
    return check_literals(parent, previous, last);
}

void rj_sql_free(rj_sql *sql)
{
    if (!sql)
        return;
    rj_buf_free(&sql->nodes);
    rj_buf_free(&sql->names);
    rj_buf_free(&sql->strings);
    free(sql);
}

size_t rj_sql_bytes(const rj_sql *sql)
{
    return sizeof *sql + sql->text_bytes + sql->nodes.capacity + sql->names.capacity +
           sql->strings.capacity;
}

size_t rj_sql_node_count(const rj_sql *sql)
{
    return RJ_BUF_COUNT(&sql->nodes, struct rj_sql_node);
}

uint64_t rj_sql_fingerprint(const rj_sql *sql)
{
    return sql->fingerprint;
}
