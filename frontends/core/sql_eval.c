/* Evaluates left to right and stops as soon as the result is known. The order matters, since an
 * error that is reached fails the whole expression. */
#include <stdlib.h>

#include "common/record.h"
#include "frontends/core/sql_tree.h"

typedef struct rj_sql_value value;
typedef const struct rj_sql_node node;

struct message {
    const rj_sql *sql;
    rj_str properties[RJ_SQL_NAMES_MAX]; /* By slot. */
};

static const value null = {.type = RJ_SQL_NULL}, error = {.type = RJ_SQL_ERROR};

static value boolean(bool truth)
{
    return (value){.type = RJ_SQL_BOOLEAN, .truth = truth};
}

static bool has_no_value(value operand)
{
    return operand.type == RJ_SQL_NULL || operand.type == RJ_SQL_ERROR;
}

static bool is(value condition, bool truth)
{
    return condition.type == RJ_SQL_BOOLEAN && condition.truth == truth;
}

static value negate_if(bool negated, value condition)
{
    return has_no_value(condition) ? condition : boolean(condition.truth != negated);
}

static value evaluate(const struct message *message, rj_sql_ref ref);

static rj_sql_ref after(const struct message *message, rj_sql_ref ref)
{
    return rj_sql_node(message->sql, ref)->next_operand;
}

/* A property that stands for a condition is false, whatever it says. */
static value evaluate_condition(const struct message *message, rj_sql_ref ref)
{
    value result = evaluate(message, ref);
    return result.type == RJ_SQL_TEXT ? boolean(false) : result;
}

/* Joins one more operand to an OR, for which true is `decisive`, or to an AND. */
static bool decides(value *result, value operand, bool decisive)
{
    if (!is(operand, !decisive))
        *result = operand;
    return operand.type == RJ_SQL_ERROR || is(operand, decisive);
}

static value evaluate_chain(const struct message *message, node *chain, bool decisive)
{
    value result = boolean(!decisive);
    rj_sql_ref ref = chain->first_operand;
    while (ref != RJ_SQL_NO_NODE && !decides(&result, evaluate_condition(message, ref), decisive))
        ref = after(message, ref);
    return result;
}

static value compare(value left, unsigned orders, value right)
{
    enum rj_sql_order order = rj_sql_compare(left, right);
    return order == RJ_SQL_INCOMPARABLE ? error : boolean(order & orders);
}

static value equal(value left, value right)
{
    if (left.type == RJ_SQL_ERROR || right.type == RJ_SQL_ERROR)
        return error;
    /* Apache is lopsided here: only a null on the left alone is unknown. */
    if (right.type == RJ_SQL_NULL)
        return boolean(left.type == RJ_SQL_NULL);
    if (left.type == RJ_SQL_NULL)
        return null;
    if (left.type == RJ_SQL_TEXT && right.type == RJ_SQL_TEXT)
        return boolean(rj_str_equal(left.text, right.text));
    return compare(left, RJ_SQL_SAME, right);
}

static value in_order(const struct message *message, value left, unsigned orders, rj_sql_ref ref)
{
    if (has_no_value(left))
        return left;
    value right = evaluate(message, ref);
    return has_no_value(right) ? right : compare(left, orders, right);
}

static value between(const struct message *message, value subject, rj_sql_ref low)
{
    value result = boolean(true);
    if (!decides(&result, in_order(message, subject, RJ_SQL_ABOVE | RJ_SQL_SAME, low), false))
        decides(&result,
                in_order(message, subject, RJ_SQL_BELOW | RJ_SQL_SAME, after(message, low)), false);
    return result;
}

static value listed(const rj_sql *sql, node *in, value subject)
{
    if (has_no_value(subject))
        return subject;
    return boolean(bsearch(&subject.text, RJ_BUF_ITEMS(&sql->strings, rj_str) + in->list.first,
                           in->list.count, sizeof(rj_str), rj_str_order));
}

/* With nothing to search or nothing to search for it is false, even in its NOT form. */
static value search(const struct message *message, node *test)
{
    rj_str pattern = test->pattern;
    value subject = pattern.size > 0 ? evaluate(message, test->first_operand) : null;
    if (subject.type != RJ_SQL_TEXT)
        return subject.type == RJ_SQL_ERROR ? error : boolean(false);
    rj_str text = subject.text;
    size_t spare = text.size - RJ_MIN(text.size, pattern.size);
    if (test->op == RJ_SQL_ENDSWITH)
        text.data += spare;
    if (test->op != RJ_SQL_CONTAINS)
        text.size -= spare;
    bool found = memmem(text.data, text.size, pattern.data, pattern.size);
    return boolean(found != test->negated);
}

/* Literals are never negative, so this cannot overflow. A text is no number here. */
static value minus(value operand)
{
    if (operand.type == RJ_SQL_DOUBLE)
        operand.real = -operand.real;
    else if (rj_sql_is_number(operand))
        operand.integer = -operand.integer;
    else if (operand.type != RJ_SQL_ERROR)
        return null;
    return operand;
}

/* The operators that begin with the value of their first operand. */
static value evaluate_test(const struct message *message, node *test)
{
    value subject = evaluate(message, test->first_operand);
    rj_sql_ref second = after(message, test->first_operand);
    switch (test->op) {
    case RJ_SQL_IS_NULL:
        return equal(subject, null);
    case RJ_SQL_EQUAL:
        return equal(subject, evaluate(message, second));
    case RJ_SQL_ORDER:
        return in_order(message, subject, test->orders, second);
    case RJ_SQL_BETWEEN:
        return between(message, subject, second);
    default:
        RJ_ASSERT(test->op == RJ_SQL_IN);
        return listed(message->sql, test, subject);
    }
}

static value evaluate(const struct message *message, rj_sql_ref ref)
{
    node *here = rj_sql_node(message->sql, ref);
    switch (here->op) {
    case RJ_SQL_LITERAL:
        return here->value;
    case RJ_SQL_PROPERTY: {
        rj_str text = message->properties[here->slot];
        return text.data ? (value){.type = RJ_SQL_TEXT, .text = text} : null;
    }
    case RJ_SQL_MINUS:
        return minus(evaluate(message, here->first_operand));
    case RJ_SQL_OR:
    case RJ_SQL_AND:
        return evaluate_chain(message, here, here->op == RJ_SQL_OR);
    case RJ_SQL_NOT:
        return negate_if(true, evaluate_condition(message, here->first_operand));
    case RJ_SQL_CONTAINS:
    case RJ_SQL_STARTSWITH:
    case RJ_SQL_ENDSWITH:
        return search(message, here);
    default:
        return negate_if(here->negated, evaluate_test(message, here));
    }
}

enum rj_sql_verdict rj_sql_evaluate(const rj_sql *sql, rj_str properties)
{
    /* One pass over the properties, however often the expression names them. */
    struct message message;
    size_t count = RJ_BUF_COUNT(&sql->names, struct rj_sql_name);
    message.sql = sql;
    memset(message.properties, 0, count * sizeof(rj_str));
    for (rj_str name, text; count > 0 && rj_properties_next(&properties, &name, &text);) {
        const struct rj_sql_name *wanted =
            bsearch(&name, sql->names.data, count, sizeof *wanted, rj_str_order);
        if (wanted)
            message.properties[wanted->slot] = text;
    }
    value result = evaluate_condition(&message, sql->root);
    if (has_no_value(result))
        return result.type == RJ_SQL_NULL ? RJ_SQL_UNKNOWN : RJ_SQL_FAILED;
    return result.truth ? RJ_SQL_TRUE : RJ_SQL_FALSE;
}
