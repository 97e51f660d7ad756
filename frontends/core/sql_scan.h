/* Cuts an SQL92 expression into tokens. */
#ifndef RJ_CORE_SQL_SCAN_H
#define RJ_CORE_SQL_SCAN_H

#include "frontends/core/sql_value.h"

enum rj_token_kind {
    RJ_TOKEN_END,
    RJ_TOKEN_BAD,
    RJ_TOKEN_NAME,
    RJ_TOKEN_LITERAL,
    RJ_TOKEN_OR,
    RJ_TOKEN_AND,
    RJ_TOKEN_NOT,
    RJ_TOKEN_IS,
    RJ_TOKEN_EQUAL,
    RJ_TOKEN_UNEQUAL,
    RJ_TOKEN_LESS,
    RJ_TOKEN_AT_MOST,
    RJ_TOKEN_GREATER,
    RJ_TOKEN_AT_LEAST,
    RJ_TOKEN_BETWEEN,
    RJ_TOKEN_IN,
    RJ_TOKEN_CONTAINS,
    RJ_TOKEN_STARTSWITH,
    RJ_TOKEN_ENDSWITH,
    RJ_TOKEN_PLUS,
    RJ_TOKEN_MINUS,
    RJ_TOKEN_OPEN,
    RJ_TOKEN_CLOSE,
    RJ_TOKEN_COMMA,
};

struct rj_token {
    enum rj_token_kind kind;
    size_t begin, end;
    struct rj_sql_value value; /* LITERAL, NAME. A string's inner quotes are still doubled. */
    const char *fault;         /* BAD */
};

/* The first token at or after `at`. It borrows from `text`. */
struct rj_token rj_sql_scan(rj_str text, size_t at);

#endif
