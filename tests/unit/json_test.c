#include "common/json.h"
#include "tests/unit/unit.h"

static rj_error err;
static json_t *root;
static rj_buf text;

static rj_status parse(rj_str input)
{
    json_decref(root);
    return rj_json_parse(input, &root, &err);
}

static void expect_same(rj_str dialect, const char *standard)
{
    EXPECT_OK(parse(dialect));
    json_t *expected = json_loads(standard, JSON_ALLOW_NUL, NULL);
    ck_assert_msg(json_equal(root, expected), "not %s", standard);
    json_decref(expected);
}

START_TEST(reads_bare_keys_and_object_keys)
{
    expect_same(RJ_STR("{\n\t\"a\":{0:1,-1:[2,3],\n\t\t4 :\"{5:\"\n\t}\n}"),
                "{\"a\":{\"0\":1,\"-1\":[2,3],\"4\":\"{5:\"}}");
    expect_same(RJ_STR("{{\"t\":\"}\\\"\"}:{\"n\":5},{}:6}"),
                "{\"{\\\"t\\\":\\\"}\\\\\\\"\\\"}\":{\"n\":5},\"{}\":6}");
}

START_TEST(takes_what_peers_and_editors_add)
{
    expect_same(RJ_STR("\xEF\xBB\xBF{\"a\":\"\\u0000\"}\r\n\0"), "{\"a\":\"\\u0000\"}");
    expect_same(RJ_STR("{\"tags\":[\"a\"b\",\"\\d\t\"]}"), "{\"tags\":[\"a\\\"b\",\"\\\\d\\t\"]}");
    expect_same(RJ_STR("{\"a\":\"\xFF\\ud83d\\ud83d\\ude00\"}"),
                "{\"a\":\"\uFFFD\uFFFD\U0001F600\"}");
}

START_TEST(names_the_position_in_the_original_text)
{
    EXPECT_ERROR(parse(RJ_STR("{0:1,1:1,2:1,3:x,4:1}")), RJ_EINVAL, "byte 16");
    EXPECT_ERROR(parse(RJ_STR("{\"a\":1")), RJ_EINVAL, "end of file");
    EXPECT_ERROR(parse(RJ_STR("{a:1}")), RJ_EINVAL, "byte 2");
    EXPECT_ERROR(parse(RJ_STR("[]")), RJ_EINVAL, "begin with '{'");
    EXPECT_ERROR(parse(RJ_NO_STR), RJ_EINVAL, "empty");
}

static rj_str nested(int depth)
{
    rj_buf_clear(&text);
    for (int i = 0; i < 2 * depth; i++)
        rj_buf_add_text(&text, i < depth - 1 ? "{0:" : i < depth ? "{" : "}");
    return rj_buf_str(&text);
}

START_TEST(limits_depth)
{
    EXPECT_OK(parse(nested(RJ_JSON_DEPTH_MAX)));
    EXPECT_ERROR(parse(nested(RJ_JSON_DEPTH_MAX + 1)), RJ_ETOOBIG, "nested deeper than 32");
}

static void *refuse_to_allocate(size_t size)
{
    ck_abort_msg("Jansson asked for %zu bytes", size);
    return NULL;
}

START_TEST(limits_values_before_building_a_tree)
{
    rj_str small = RJ_STR("{\"a\":[1,2],3:4}");
    EXPECT_ERROR(rj_json_parse_within(small, 10, &root, &err), RJ_ETOOBIG, "more than 10 values");
    EXPECT_OK(rj_json_parse_within(small, 11, &root, &err));
    rj_buf_add_text(&text, "{\"a\":[");
    while (text.size < 16 << 20)
        rj_buf_add_text(&text, "1,");
    json_set_alloc_funcs(refuse_to_allocate, free);
    EXPECT_ERROR(parse(rj_buf_str(&text)), RJ_ETOOBIG, "values");
}

START_TEST(takes_a_registration_that_fills_a_frame)
{
    size_t topics = 0;
    for (rj_json_begin(&text); text.size < 16 << 20; topics++)
        rj_buf_printf(
            &text,
            "%s\"t%zu\":{\"attributes\":{},\"order\":false,\"perm\":6,\"readQueueNums\":8,"
            "\"topicFilterType\":\"SINGLE_TAG\",\"topicName\":\"t%zu\","
            "\"topicSysFlag\":0,\"writeQueueNums\":8}",
            topics > 0 ? "," : "", topics, topics);
    rj_json_close_object(&text);
    EXPECT_OK(parse(rj_buf_str(&text)));
    ck_assert_uint_eq(json_object_size(root), topics);
}

START_TEST(reads_members_leniently)
{
    static const char *const names[] = {"A", "B"};
    EXPECT_OK(parse(RJ_STR("{\"big\":1700000000123456789,\"quoted\":\"-5\",\"one\":\"1\","
                           "\"zero\":0,\"no\":\"false\",\"name\":\"B\"}")));
    ck_assert_int_eq(rj_json_int(root, "big", 0), 1700000000123456789);
    ck_assert_int_eq(rj_json_int(root, "quoted", 0), -5);
    ck_assert_int_eq(rj_json_int(root, "name", 9), 9);
    ck_assert_int_eq(rj_json_int(NULL, "big", 9), 9);
    ck_assert(rj_json_bool(root, "one", false) && rj_json_bool(root, "name", true));
    ck_assert(!rj_json_bool(root, "zero", true) && !rj_json_bool(root, "no", true));
    ck_assert_int_eq(rj_json_enum(root, "name", names, 2, 9), 1);
    ck_assert_int_eq(rj_json_enum(root, "zero", names, 2, 9), 0);
    ck_assert_int_eq(rj_json_enum(root, "quoted", names, 2, 9), 9);
    ck_assert_ptr_null(rj_json_str(root, "big").data);
}

START_TEST(writes_without_white_space)
{
    rj_json_begin(&text);
    rj_json_open_array(&text, "a");
    rj_json_put_str(&text, NULL, RJ_STR("x:"));
    rj_json_put_bool(&text, NULL, true);
    rj_json_close_array(&text);
    rj_json_bare_key(&text, 0);
    rj_json_put_raw(&text, NULL, RJ_STR("null"));
    rj_json_key(&text, RJ_STR("\""));
    rj_json_put_int(&text, NULL, -1);
    rj_json_open_object(&text, NULL);
    rj_json_put_int(&text, "q", 1);
    rj_json_close_object(&text);
    rj_json_object_is_key(&text);
    rj_json_put_int(&text, NULL, 5);
    rj_json_close_object(&text);
    EXPECT_STR(rj_buf_str(&text), "{\"a\":[\"x:\",true],0:null,\"\\\"\":-1,{\"q\":1}:5}");
}

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, reads_bare_keys_and_object_keys);
    tcase_add_test(tests, takes_what_peers_and_editors_add);
    tcase_add_test(tests, names_the_position_in_the_original_text);
    tcase_add_test(tests, limits_depth);
    tcase_add_test(tests, limits_values_before_building_a_tree);
    tcase_add_test(tests, takes_a_registration_that_fills_a_frame);
    tcase_add_test(tests, reads_members_leniently);
    tcase_add_test(tests, writes_without_white_space);
}
