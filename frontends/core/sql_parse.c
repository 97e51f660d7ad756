/* Recursive descent over this grammar, loosest first:
 *
 *   or         = and {OR and}
 *   and        = equality {AND equality}
 *   equality   = comparison {("=" | "<>") comparison | IS [NOT] NULL}
 *   comparison = unary {("<" | "<=" | ">" | ">=") unary | [NOT] test}
 *   test       = BETWEEN unary AND unary | IN "(" string {"," string} ")"
 *              | (CONTAINS | STARTSWITH | ENDSWITH) string
 *   unary      = ("+" | "-" | NOT) unary | literal | name | "(" or ")"
 */
#include <stdlib.h>

#include "frontends/core/fingerprint.h"
#include "frontends/core/sql_scan.h"
#include "frontends/core/sql_tree.h"

enum { QUOTED_CHARACTERS = 24 };

struct parser {
    rj_str text;
    struct rj_token token; /* The next to be taken. */
    int depth;
    rj_sql *sql;
    rj_error *err;
};

typedef rj_status rule(struct parser *p, rj_sql_ref *out);

static struct rj_sql_node *node(const struct parser *p, rj_sql_ref ref)
{
    return rj_sql_node(p->sql, ref);
}

/* Opens the error with the position, in characters from 1, and with the text there. */
static void locate(const struct parser *p, size_t begin)
{
    size_t position = 1, end = 0;
    for (; end < begin; position++)
        rj_str_next_char(p->text, &end);
    for (int i = 0; i < QUOTED_CHARACTERS && end < p->text.size; i++)
        rj_str_next_char(p->text, &end);
    if (begin == p->text.size)
        rj_error_prefix(p->err, "at character %zu, the end", position);
    else
        rj_error_prefix(p->err, "at character %zu, \"%.*s%s\"", position, (int)(end - begin),
                        p->text.data + begin, end < p->text.size ? "..." : "");
}

#define fail_at(p, begin, status, ...) \
    (rj_error_format((p)->err, __VA_ARGS__), locate(p, begin), (status))

static rj_status expected(const struct parser *p, const char *what)
{
    if (p->token.kind == RJ_TOKEN_BAD)
        return fail_at(p, p->token.begin, RJ_EINVAL, "%s", p->token.fault);
    return fail_at(p, p->token.begin, RJ_EINVAL, "expected %s", what);
}

static rj_status too_deep(const struct parser *p, size_t begin)
{
    return fail_at(p, begin, RJ_ETOOBIG, "nested more than %d deep", RJ_SQL_DEPTH_MAX);
}

static void advance(struct parser *p)
{
    const struct rj_token *token = &p->token;
    uint64_t mark = token->kind;
    if (token->value.type == RJ_SQL_BOOLEAN)
        mark = rj_fingerprint_add(mark, token->value.truth);
    else if (token->value.type != RJ_SQL_NULL)
        mark = rj_fingerprint_of((rj_str){p->text.data + token->begin, token->end - token->begin});
    p->sql->fingerprint = rj_fingerprint_add(p->sql->fingerprint, mark);
    p->token = rj_sql_scan(p->text, token->end);
}

static bool take(struct parser *p, enum rj_token_kind kind)
{
    bool found = p->token.kind == kind;
    if (found)
        advance(p);
    return found;
}

static rj_status need(struct parser *p, enum rj_token_kind kind, const char *what)
{
    return take(p, kind) ? RJ_OK : expected(p, what);
}

static bool at_literal(const struct parser *p, enum rj_sql_type type)
{
    return p->token.kind == RJ_TOKEN_LITERAL && p->token.value.type == type;
}

/* Copies the token's text to its own place in the tree's copy, with doubled quotes made single. */
static rj_str keep_text(const struct parser *p)
{
    rj_str from = p->token.value.text;
    char *to = p->sql->text + p->token.begin;
    size_t size = 0;
    for (size_t at = 0; at < from.size; at += 1 + (from.data[at] == '\''))
        to[size++] = from.data[at];
    return (rj_str){to, size};
}

static rj_status need_string(struct parser *p, rj_str *out)
{
    if (!at_literal(p, RJ_SQL_TEXT))
        return expected(p, "a string in single quotes");
    *out = keep_text(p);
    advance(p);
    return RJ_OK;
}

/* `operands` are linked in their order, and `*out` may be one of them. */
static rj_status add_node(struct parser *p, struct rj_sql_node fresh, const rj_sql_ref *operands,
                          size_t count, rj_sql_ref *out)
{
    size_t index = RJ_BUF_COUNT(&p->sql->nodes, struct rj_sql_node);
    if (index == RJ_SQL_NODES_MAX)
        return fail_at(p, p->token.begin, RJ_ETOOBIG, "more than %d operators and operands",
                       RJ_SQL_NODES_MAX);
    fresh.first_operand = fresh.next_operand = RJ_SQL_NO_NODE;
    while (count-- > 0) {
        struct rj_sql_node *operand = node(p, operands[count]);
        operand->next_operand = fresh.first_operand;
        fresh.first_operand = operands[count];
        fresh.height = RJ_MAX(fresh.height, operand->height + 1);
    }
    if (fresh.height > RJ_SQL_DEPTH_MAX)
        return too_deep(p, p->token.begin);
    rj_buf_add(&p->sql->nodes, &fresh, sizeof fresh);
    *out = (rj_sql_ref)index;
    return p->sql->nodes.failed ? rj_error_nomem(p->err) : RJ_OK;
}

static rj_status parse_or(struct parser *p, rj_sql_ref *out);

static rj_status find_slot(struct parser *p, size_t *slot)
{
    rj_buf *names = &p->sql->names;
    size_t count = RJ_BUF_COUNT(names, struct rj_sql_name);
    for (*slot = 0; *slot < count; ++*slot) {
        if (rj_str_equal(RJ_BUF_ITEMS(names, struct rj_sql_name)[*slot].text, p->token.value.text))
            return RJ_OK;
    }
    if (count == RJ_SQL_NAMES_MAX)
        return fail_at(p, p->token.begin, RJ_ETOOBIG, "more than %d different properties",
                       RJ_SQL_NAMES_MAX);
    struct rj_sql_name name = {keep_text(p), count};
    rj_buf_add(names, &name, sizeof name);
    return names->failed ? rj_error_nomem(p->err) : RJ_OK;
}

static rj_status parse_leaf(struct parser *p, rj_sql_ref *out)
{
    struct rj_sql_node leaf = {RJ_SQL_LITERAL, .begin = p->token.begin, .value = p->token.value};
    if (p->token.kind == RJ_TOKEN_NAME) {
        leaf.op = RJ_SQL_PROPERTY;
        RJ_TRY(find_slot(p, &leaf.slot));
    } else if (at_literal(p, RJ_SQL_TEXT)) {
        leaf.value.text = keep_text(p);
    } else if (p->token.kind != RJ_TOKEN_LITERAL) {
        return expected(p, "a property or a value");
    }
    advance(p);
    return add_node(p, leaf, NULL, 0, out);
}

/* Adds an operator's node, if it takes such operands. */
static rj_status apply(struct parser *p, struct rj_sql_node fresh, const rj_sql_ref *operands,
                       size_t count, rj_sql_ref *out)
{
    RJ_TRY(add_node(p, fresh, operands, count, out));
    size_t begin;
    const char *fault = rj_sql_check(p->sql, *out, &begin);
    return fault ? fail_at(p, begin, RJ_EINVAL, "%s", fault) : RJ_OK;
}

static rj_status parse_unary(struct parser *p, rj_sql_ref *out)
{
    enum rj_token_kind kind = p->token.kind;
    size_t begin = p->token.begin;
    if (kind != RJ_TOKEN_OPEN && kind != RJ_TOKEN_PLUS && kind != RJ_TOKEN_MINUS &&
        kind != RJ_TOKEN_NOT)
        return parse_leaf(p, out);
    if (++p->depth > RJ_SQL_DEPTH_MAX)
        return too_deep(p, begin);
    advance(p);
    RJ_TRY(kind == RJ_TOKEN_OPEN ? parse_or(p, out) : parse_unary(p, out));
    p->depth--;
    if (kind == RJ_TOKEN_OPEN)
        return need(p, RJ_TOKEN_CLOSE, "an operator or )");
    if (kind == RJ_TOKEN_PLUS)
        return RJ_OK;
    struct rj_sql_node unary = {kind == RJ_TOKEN_NOT ? RJ_SQL_NOT : RJ_SQL_MINUS, .begin = begin};
    return apply(p, unary, out, 1, out);
}

static rj_status parse_list(struct parser *p, struct rj_sql_node *in)
{
    rj_buf *strings = &p->sql->strings;
    in->list.first = RJ_BUF_COUNT(strings, rj_str);
    RJ_TRY(need(p, RJ_TOKEN_OPEN, "("));
    do {
        rj_str item = RJ_NO_STR;
        RJ_TRY(need_string(p, &item));
        rj_buf_add(strings, &item, sizeof item);
    } while (take(p, RJ_TOKEN_COMMA));
    if (strings->failed)
        return rj_error_nomem(p->err);
    in->list.count = RJ_BUF_COUNT(strings, rj_str) - in->list.first;
    qsort(RJ_BUF_ITEMS(strings, rj_str) + in->list.first, in->list.count, sizeof(rj_str),
          rj_str_order);
    return need(p, RJ_TOKEN_CLOSE, "a comma or )");
}

static const struct comparison {
    enum rj_token_kind token;
    enum rj_sql_op op;
    unsigned orders;
} comparisons[] = {
    {RJ_TOKEN_LESS, RJ_SQL_ORDER, RJ_SQL_BELOW},
    {RJ_TOKEN_AT_MOST, RJ_SQL_ORDER, RJ_SQL_BELOW | RJ_SQL_SAME},
    {RJ_TOKEN_GREATER, RJ_SQL_ORDER, RJ_SQL_ABOVE},
    {RJ_TOKEN_AT_LEAST, RJ_SQL_ORDER, RJ_SQL_ABOVE | RJ_SQL_SAME},
    {RJ_TOKEN_BETWEEN, RJ_SQL_BETWEEN, 0},
    {RJ_TOKEN_IN, RJ_SQL_IN, 0},
    {RJ_TOKEN_CONTAINS, RJ_SQL_CONTAINS, 0},
    {RJ_TOKEN_STARTSWITH, RJ_SQL_STARTSWITH, 0},
    {RJ_TOKEN_ENDSWITH, RJ_SQL_ENDSWITH, 0},
};

static const struct comparison *comparison_of(enum rj_token_kind token)
{
    for (size_t i = 0; i < RJ_COUNT(comparisons); i++) {
        if (comparisons[i].token == token)
            return &comparisons[i];
    }
    return NULL;
}

static rj_status parse_comparison(struct parser *p, rj_sql_ref *out)
{
    RJ_TRY(parse_unary(p, out));
    for (;;) {
        bool negated = take(p, RJ_TOKEN_NOT);
        const struct comparison *found = comparison_of(p->token.kind);
        if (negated && (!found || found->op == RJ_SQL_ORDER))
            return expected(p, "BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH after NOT");
        if (!found)
            return RJ_OK;
        advance(p);
        struct rj_sql_node test = {found->op, negated, .begin = node(p, *out)->begin};
        rj_sql_ref operands[3] = {*out};
        size_t count = 1;
        if (test.op == RJ_SQL_ORDER) {
            test.orders = found->orders;
            RJ_TRY(parse_unary(p, &operands[count++]));
        } else if (test.op == RJ_SQL_BETWEEN) {
            RJ_TRY(parse_unary(p, &operands[count++]));
            RJ_TRY(need(p, RJ_TOKEN_AND, "the AND of BETWEEN"));
            RJ_TRY(parse_unary(p, &operands[count++]));
        } else {
            RJ_TRY(test.op == RJ_SQL_IN ? parse_list(p, &test) : need_string(p, &test.pattern));
        }
        RJ_TRY(apply(p, test, operands, count, out));
    }
}

static rj_status parse_equality(struct parser *p, rj_sql_ref *out)
{
    RJ_TRY(parse_comparison(p, out));
    for (;;) {
        struct rj_sql_node test = {RJ_SQL_EQUAL, .begin = node(p, *out)->begin};
        rj_sql_ref operands[2] = {*out};
        test.negated = take(p, RJ_TOKEN_UNEQUAL);
        if (test.negated || take(p, RJ_TOKEN_EQUAL)) {
            RJ_TRY(parse_comparison(p, &operands[1]));
        } else if (take(p, RJ_TOKEN_IS)) {
            test.op = RJ_SQL_IS_NULL;
            test.negated = take(p, RJ_TOKEN_NOT);
            if (!at_literal(p, RJ_SQL_NULL))
                return expected(p, "NULL");
            advance(p);
        } else {
            return RJ_OK;
        }
        RJ_TRY(apply(p, test, operands, test.op == RJ_SQL_EQUAL ? 2 : 1, out));
    }
}

static rj_status parse_chain(struct parser *p, enum rj_token_kind joint, enum rj_sql_op op,
                             rule *parse_operand, rj_sql_ref *out)
{
    RJ_TRY(parse_operand(p, out));
    if (p->token.kind != joint)
        return RJ_OK;
    struct rj_sql_node chain = {op, .begin = node(p, *out)->begin};
    rj_buf operands = {0};
    rj_status rc = RJ_OK;
    rj_buf_add(&operands, out, sizeof *out);
    while (rc == RJ_OK && take(p, joint)) {
        rc = parse_operand(p, out);
        rj_buf_add(&operands, out, sizeof *out);
    }
    if (rc == RJ_OK)
        rc = operands.failed ? rj_error_nomem(p->err)
                             : apply(p, chain, RJ_BUF_ITEMS(&operands, rj_sql_ref),
                                     RJ_BUF_COUNT(&operands, rj_sql_ref), out);
    rj_buf_free(&operands);
    return rc;
}

static rj_status parse_and(struct parser *p, rj_sql_ref *out)
{
    return parse_chain(p, RJ_TOKEN_AND, RJ_SQL_AND, parse_equality, out);
}

static rj_status parse_or(struct parser *p, rj_sql_ref *out)
{
    return parse_chain(p, RJ_TOKEN_OR, RJ_SQL_OR, parse_and, out);
}

static rj_status parse_whole(struct parser *p)
{
    rj_sql *sql = p->sql;
    RJ_TRY(parse_or(p, &sql->root));
    /* Apache drops what is left here, and so filters by something else than was written. */
    if (p->token.kind != RJ_TOKEN_END)
        return expected(p, "an operator or the end");
    const char *fault = rj_sql_check_condition(node(p, sql->root));
    if (fault)
        return fail_at(p, node(p, sql->root)->begin, RJ_EINVAL, "%s", fault);
    if (sql->names.size > 0)
        qsort(sql->names.data, RJ_BUF_COUNT(&sql->names, struct rj_sql_name),
              sizeof(struct rj_sql_name), rj_str_order);
    return RJ_OK;
}

rj_status rj_sql_parse(rj_str text, rj_sql **out, rj_error *err)
{
    *out = NULL;
    rj_sql *sql = calloc(1, sizeof *sql + text.size);
    if (!sql)
        return rj_error_nomem(err);
    sql->text_bytes = text.size;
    struct parser parser = {.text = text, .token = rj_sql_scan(text, 0), .sql = sql, .err = err};
    rj_status rc = parse_whole(&parser);
    if (rc == RJ_OK)
        *out = sql;
    else
        rj_sql_free(sql);
    return rc;
}
