#include "common/properties.h"
#include "tests/unit/unit.h"

static rj_error err;

/* `expected` has "line:key=value;" for each entry. */
static void expect_entries(const char *text, const char *expected)
{
    struct rj_properties read;
    EXPECT_OK(rj_properties_parse(rj_str_of(text), &read, &err));
    rj_buf found = {0};
    for (size_t i = 0; i < read.count; i++)
        rj_buf_printf(&found, "%d:%.*s=%.*s;", read.items[i].line, RJ_SHOW(read.items[i].key),
                      RJ_SHOW(read.items[i].value));
    EXPECT_STR(rj_buf_str(&found), expected);
    rj_buf_free(&found);
    rj_properties_free(&read);
}

static void expect_edit(const char *text, const char *expected)
{
    rj_buf out = {0};
    EXPECT_OK(rj_properties_edit(rj_str_of(text), RJ_STR("k"), RJ_STR("alias"), RJ_STR("new"), &out,
                                 &err));
    EXPECT_STR(rj_buf_str(&out), expected);
    rj_buf_free(&out);
}

START_TEST(takes_each_separator_and_line_ending)
{
    expect_entries("a=1\r\n\t b : 2 \rc 3\n\nd\ne = = 5", "1:a=1;2:b=2 ;3:c=3;5:d=;6:e== 5;");
    expect_entries("\xEF\xBB\xBFk=[::1]:9876\n\xEF\xBB\xBF# joined", "1:k=[::1]:9876;");
    expect_entries(NULL, "");
}

START_TEST(knows_comments_only_at_the_start_of_a_line)
{
    expect_entries(" # a=1\n! \\users\nb=2 # two", "3:b=2 # two;");
    /* In GBK, the second byte of a character can be a backslash. */
    expect_entries("# \xD5\x5C\na=1", "2:a=1;");
}

START_TEST(joins_continued_lines)
{
    expect_entries("a=1;\\\r\n   2;\\\n #3\nb=\\\\\nc=x\\\n\nd=\\",
                   "1:a=1;2;#3;4:b=\\;5:c=x;7:d=;");
}

START_TEST(unescapes)
{
    expect_entries("a\\ b\\=c=\\ \\t\\q\\u4e2d\\ud83d\\ude00\u4E2D",
                   "1:a b=c= \tq\u4E2D\U0001F600\u4E2D;");
}

START_TEST(refuses_a_bad_escape_and_utf16)
{
    struct rj_properties read;
    EXPECT_ERROR(rj_properties_parse(RJ_STR("\na=C:\\users"), &read, &err), RJ_EINVAL,
                 "line 2: \\u needs");
    EXPECT_ERROR(rj_properties_parse(RJ_STR("\xFF\xFEk\0=\0"), &read, &err), RJ_EINVAL, "UTF-16");
}

START_TEST(edits_only_the_value)
{
    expect_edit("#k=1\r\n  k : 2 \r\nkk=3\r\nalias=4\\\r\n 5\r\nk",
                "#k=1\r\n  k : new\r\nkk=3\r\nalias=new\r\nk=new");
}

START_TEST(appends_with_the_files_line_ending)
{
    expect_edit("", "k=new\n");
    expect_edit("a=1\r\nb=2", "a=1\r\nb=2\r\nk=new\r\n");
    expect_edit("a=1\\\n", "a=1\\\n\nk=new\n");
}

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, takes_each_separator_and_line_ending);
    tcase_add_test(tests, knows_comments_only_at_the_start_of_a_line);
    tcase_add_test(tests, joins_continued_lines);
    tcase_add_test(tests, unescapes);
    tcase_add_test(tests, refuses_a_bad_escape_and_utf16);
    tcase_add_test(tests, edits_only_the_value);
    tcase_add_test(tests, appends_with_the_files_line_ending);
}
