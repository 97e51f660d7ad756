/* SQL92 expressions: the rules by example, the errors and the limits.
 * tests/system/test_sql_apache.py compares the evaluator with Apache's. */
#include "frontends/core/sql.h"

#include "common/record.h"
#include "tests/unit/unit.h"

static const char *const message[][2] = {
    {"five", "overwritten"}, {"five", "5"},       {"half", "5.5"}, {"big", "3000000000"},
    {"word", "it's 中文"},   {"yes", "True"},     {"zero", "0"},   {"nan", "NaN"},
    {"hex", " 0x1p4d "},     {"fullwidth", "５"},
};

static enum rj_sql_verdict verdict_of(rj_str text)
{
    rj_buf properties = {0};
    for (size_t i = 0; i < RJ_COUNT(message); i++)
        rj_properties_add(&properties, rj_str_of(message[i][0]), rj_str_of(message[i][1]));
    rj_sql *sql;
    rj_error err;
    EXPECT_OK(rj_sql_parse(text, &sql, &err));
    enum rj_sql_verdict verdict = rj_sql_evaluate(sql, rj_buf_str(&properties));
    rj_sql_free(sql);
    rj_buf_free(&properties);
    return verdict;
}

static const struct {
    const char *text;
    enum rj_sql_verdict verdict;
} examples[] = {
    {"five = 5 AND five == 5L && five <> 6 and five != 5.5", RJ_SQL_TRUE},
    {"five = 6 && five = 7 || five = '5'", RJ_SQL_TRUE},
    {"five BETWEEN -5 AND 5 AND half NOT BETWEEN 1.0 AND five", RJ_SQL_TRUE},
    {"word IN ('a', 'it''s 中文', '') AND five NOT IN ('5.0')", RJ_SQL_TRUE},
    {"word CONTAINS '''' AND word STARTSWITH 'it' AND word ENDSWITH '文'", RJ_SQL_TRUE},
    {"five ENDSWITH '55' OR five STARTSWITH '55' OR five NOT CONTAINS ''", RJ_SQL_FALSE},
    {"five /* or six */ = 5 -- to the end", RJ_SQL_TRUE},
    {"Five IS NULL AND five IS NOT NULL", RJ_SQL_TRUE},
    {"zero = 0.0 AND zero = 0L AND zero > -0.0", RJ_SQL_TRUE},
    {"hex = 16.0 AND nan > 1e308 AND five < half", RJ_SQL_TRUE},
    {"big > 2147483648 AND big > 5.0", RJ_SQL_TRUE},
    {"big > 5", RJ_SQL_FAILED},
    {"half > 5", RJ_SQL_FAILED},
    {"fullwidth = 5", RJ_SQL_FAILED},
    {"half > 5 OR TRUE", RJ_SQL_FAILED},
    {"TRUE OR half > 5", RJ_SQL_TRUE},
    {"yes = TRUE AND word = FALSE", RJ_SQL_TRUE},
    {"TRUE = yes", RJ_SQL_FAILED},
    {"yes", RJ_SQL_FALSE},
    {"NOT five = 6", RJ_SQL_FALSE},
    {"NOT (five = 6)", RJ_SQL_TRUE},
    {"absent <> 5", RJ_SQL_UNKNOWN},
    {"absent NOT IN ('a') OR FALSE", RJ_SQL_UNKNOWN},
    {"absent > 1 AND FALSE", RJ_SQL_FALSE},
    {"5 <> absent AND absent = missing", RJ_SQL_TRUE},
    {"absent NOT CONTAINS 'a'", RJ_SQL_FALSE},
    {"-five < 0", RJ_SQL_UNKNOWN},
};

START_TEST(an_example_has_its_verdict)
{
    ck_assert_msg(verdict_of(rj_str_of(examples[_i].text)) == examples[_i].verdict, "%s",
                  examples[_i].text);
}
END_TEST

static const char *const malformed[][2] = {
    {"", "at character 1, the end: expected a property or a value"},
    {"a = 5 junk", "at character 7, \"junk\": expected an operator or the end"},
    {"a LIKE 'x%'", "at character 3, \"LIKE 'x%'\": expected an operator or the end"},
    {"a = '中文' & b", "at character 10, \"& b\": this character has no meaning here"},
    {"a = \"x\"", "at character 5, \"\"x\"\": strings take single quotes"},
    {"a = 'it''s a string that goes on",
     "5, \"'it''s a string that goe...\": this string is never"},
    {"a = 1 /*/", "at character 7, \"/*/\": this comment is never closed"},
    {"a = --1", "at character 8, the end: expected a property or a value"},
    {"(a = 1", "at character 7, the end: expected an operator or )"},
    {"a = 007", "5, \"007\": an integer may not begin with 0"},
    {"a = 9223372036854775808", "does not fit in 64 bits"},
    {"a = 1e309", "does not fit in a double"},
    {"a = 1e-400", "does not fit in a double"},
    {"a = NULL", "5, \"NULL\": write IS NULL"},
    {"a IS 5", "6, \"5\": expected NULL"},
    {"a > 'x'", "5, \"'x'\": only numbers and properties have an order"},
    {"a BETWEEN 2 AND 1", "11, \"2 AND 1\": the lower bound is above the upper"},
    {"a BETWEEN 1 OR 2", "13, \"OR 2\": expected the AND of BETWEEN"},
    {"a IN ('x', 1)", "12, \"1)\": expected a string"},
    {"'a' IN ('a')", "1, \"'a' IN ('a')\": IN needs a property"},
    {"a NOT > 1", "7, \"> 1\": expected BETWEEN, IN,"},
    {"a = 1 OR 2", "10, \"2\": expected a condition"},
    {"TRUE = 1", "a boolean cannot equal"},
};

START_TEST(a_malformed_expression_is_refused_with_its_position)
{
    rj_sql *sql;
    rj_error err;
    EXPECT_ERROR(rj_sql_parse(rj_str_of(malformed[_i][0]), &sql, &err), RJ_EINVAL,
                 malformed[_i][1]);
    ck_assert_ptr_null(sql);
}
END_TEST

/* `before` and `after` are each repeated around `middle`; a # stands for the repetition's number.
 */
static const struct limit {
    const char *before, *middle, *after;
    int most;
    const char *complaint;
} limits[] = {
    {"(", "TRUE", ")", RJ_SQL_DEPTH_MAX, "129, \"(TRUE)))"},
    {"NOT ", "TRUE", "", RJ_SQL_DEPTH_MAX, "513, \"NOT TRUE\": nested more than 128 deep"},
    {"+", "TRUE", "", RJ_SQL_DEPTH_MAX, "nested more than 128 deep"},
    {"", "TRUE", " = TRUE", RJ_SQL_DEPTH_MAX, "nested more than 128 deep"},
    {"FALSE OR ", "TRUE", "", RJ_SQL_NODES_MAX - 2, "more than 4096 operators and operands"},
    {"p# = 1 OR ", "five = 5", "", RJ_SQL_NAMES_MAX - 1, "more than 256 different properties"},
};

static void repeat(rj_buf *out, const char *piece, int count)
{
    for (int i = 0; i < count; i++) {
        for (const char *at = piece; *at; at++) {
            if (*at == '#')
                rj_buf_add_int(out, i);
            else
                rj_buf_add(out, at, 1);
        }
    }
}

static rj_str spell(rj_buf *out, const struct limit *limit, int count)
{
    rj_buf_clear(out);
    repeat(out, limit->before, count);
    rj_buf_add_text(out, limit->middle);
    repeat(out, limit->after, count);
    return rj_buf_str(out);
}

START_TEST(a_limit_may_be_reached_but_not_passed)
{
    const struct limit *limit = &limits[_i];
    rj_buf text = {0};
    rj_sql *sql;
    rj_error err;
    ck_assert_int_eq(verdict_of(spell(&text, limit, limit->most)), RJ_SQL_TRUE);
    EXPECT_ERROR(rj_sql_parse(spell(&text, limit, limit->most + 1), &sql, &err), RJ_ETOOBIG,
                 limit->complaint);
    EXPECT_ERROR(rj_sql_parse(spell(&text, limit, 100000), &sql, &err), RJ_ETOOBIG, "more than");
    rj_buf_free(&text);
}
END_TEST

static uint64_t fingerprint_of(const char *text)
{
    rj_sql *sql;
    rj_error err;
    EXPECT_OK(rj_sql_parse(rj_str_of(text), &sql, &err));
    uint64_t fingerprint = rj_sql_fingerprint(sql);
    rj_sql_free(sql);
    return fingerprint;
}

START_TEST(a_fingerprint_ignores_spelling_and_nothing_else)
{
    static const char *const others[] = {"A = 1 AND b <> TRUE",   "a = 2 AND b <> TRUE",
                                         "a = '1' AND b <> TRUE", "a = 1 OR b <> TRUE",
                                         "a = 1 AND b <> FALSE",  "b = 1 AND a <> TRUE"};
    uint64_t usual = fingerprint_of("a = 1 AND b <> TRUE");
    ck_assert_uint_eq(fingerprint_of("a==1&&b!=true -- same"), usual);
    for (size_t i = 0; i < RJ_COUNT(others); i++)
        ck_assert_uint_ne(fingerprint_of(others[i]), usual);
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_loop_test(tests, an_example_has_its_verdict, 0, RJ_COUNT(examples));
    tcase_add_loop_test(tests, a_malformed_expression_is_refused_with_its_position, 0,
                        RJ_COUNT(malformed));
    tcase_add_loop_test(tests, a_limit_may_be_reached_but_not_passed, 0, RJ_COUNT(limits));
    tcase_add_test(tests, a_fingerprint_ignores_spelling_and_nothing_else);
}
