/* SQL92: an expression, then a NUL and a message's properties. */
#include "frontends/core/sql.h"

#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

/* Parses `text` between two others. NULL if that passes a limit. */
static rj_sql *wrapped(const char *before, rj_str text, const char *after)
{
    rj_buf whole = {0};
    rj_buf_add_text(&whole, before);
    rj_buf_add_str(&whole, text);
    rj_buf_add_text(&whole, after);
    rj_sql *sql;
    rj_status rc = rj_sql_parse(rj_buf_str(&whole), &sql, NULL);
    RJ_ASSERT(rc == RJ_OK || rc == RJ_ETOOBIG);
    rj_buf_free(&whole); /* The tree may not borrow from it. */
    return sql;
}

static void expect(rj_sql *sql, rj_str properties, enum rj_sql_verdict verdict)
{
    RJ_ASSERT(!sql || rj_sql_evaluate(sql, properties) == verdict);
    rj_sql_free(sql);
}

static void check_logic(rj_str text, rj_str properties, enum rj_sql_verdict verdict)
{
    bool known = verdict == RJ_SQL_TRUE || verdict == RJ_SQL_FALSE;
    enum rj_sql_verdict opposite = verdict == RJ_SQL_TRUE ? RJ_SQL_FALSE : RJ_SQL_TRUE;
    expect(wrapped("NOT (", text, "\n)"), properties, known ? opposite : verdict);
    expect(wrapped("FALSE || ", text, "\n&& TRUE"), properties, verdict);
    expect(wrapped("FALSE AND (", text, "\n)"), properties, RJ_SQL_FALSE);
    expect(wrapped("", text, "\nOR TRUE"), properties,
           verdict == RJ_SQL_FAILED ? verdict : RJ_SQL_TRUE);
}

static void check_position(rj_str text, const rj_error *err)
{
    const rj_str opening = RJ_STR("at character ");
    RJ_ASSERT(rj_str_starts_with(rj_str_of(err->text), opening));
    size_t position = strtoul(err->text + opening.size, NULL, 10);
    RJ_ASSERT(position >= 1 && position <= text.size + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *input = (const char *)data, *split = memchr(input, '\0', size);
    rj_str text = {input, split ? (size_t)(split - input) : size};
    rj_str properties = {input + text.size + (split != NULL), size - text.size - (split != NULL)};
    rj_sql *sql;
    rj_error err;
    if (rj_sql_parse(text, &sql, &err) != RJ_OK) {
        RJ_ASSERT(!sql);
        check_position(text, &err);
        return 0;
    }
    RJ_ASSERT(rj_sql_node_count(sql) >= 1 && rj_sql_node_count(sql) <= RJ_SQL_NODES_MAX);
    check_logic(text, properties, rj_sql_evaluate(sql, properties));
    rj_sql *spaced = wrapped(" /* */", text, "\n-- end");
    RJ_ASSERT(spaced && rj_sql_fingerprint(spaced) == rj_sql_fingerprint(sql));
    rj_sql_free(spaced);
    rj_sql_free(sql);
    return 0;
}
