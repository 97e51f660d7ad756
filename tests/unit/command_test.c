/* Reading and writing frames, with both forms of header. */
#include <stdlib.h>

#include "common/bytes.h"
#include "remoting/codes.h"
#include "remoting/frame.h"
#include "tests/unit/unit.h"

#define BINARY_HEADER RJ_STR("\1\x36\x09\1\x3D\0\0\0\7\0\0\0\2\0\0\0\2hi\0\0\0\x08\0\1k\0\0\0\1v")

static rj_error err;
static struct rj_command command;
static rj_buf out;

static rj_status decode(uint32_t form, rj_str header)
{
    static char frame[4096];
    char *end = rj_put_32(rj_put_32(frame, header.size + 8), form << 24 | header.size);
    end = rj_put_str(rj_put_str(end, header), RJ_STR("body"));
    return rj_command_decode(frame, (size_t)(end - frame), &command, &err);
}

static rj_status decode_json(const char *header)
{
    return decode(RJ_FORM_JSON, rj_str_of(header));
}

START_TEST(reads_a_java_header)
{
    EXPECT_OK(decode_json("{\"code\":310,\"extFields\":{\"b\":\"orders\",\"i\":"
                          "\"TAGS\\u0001\\u4e2d\\ud83d\\ude00\\ud83d\\u0002\\\"\\\\\\/\\n\"},"
                          "\"flag\":2,\"language\":\"JAVA\",\"opaque\":-7,"
                          "\"serializeTypeCurrentRPC\":\"JSON\",\"version\":475}"));
    ck_assert(command.head.code == 310 && command.head.opaque == -7);
    ck_assert(command.head.version == 475 && command.head.flag == RJ_FLAG_ONEWAY);
    ck_assert_int_eq(command.head.language, RJ_LANGUAGE_JAVA);
    EXPECT_STR(rj_command_field(&command, "b"), "orders");
    EXPECT_STR(rj_command_field(&command, "i"), "TAGS\1\u4E2D\U0001F600?\2\"\\/\n");
    EXPECT_STR(command.body, "body");
}

/* Writer, scanner and hash all take several bytes at once, so odd ones are put at every place. */
START_TEST(any_text_comes_back_from_a_header)
{
    static const uint32_t odd[] = {0, 1, 2, 3, 0x1F, ' ', '"', '#', '\\', ']', 0x7F, 0xE9, 0x4E2D};
    uint64_t random = unit_seed();
    for (int round = 0; round < 20000; round++) {
        char text[64 * 3], *end = text;
        uint32_t hash = 0;
        for (uint64_t left = unit_random(&random, 64); left > 0; left--) {
            uint64_t pick = unit_random(&random, 8 * RJ_COUNT(odd));
            uint32_t character = pick < RJ_COUNT(odd) ? odd[pick] : 'a' + (uint32_t)pick % 26;
            end = rj_put_char(end, character);
            hash = 31 * hash + character;
        }
        rj_str value = {text, (size_t)(end - text)};
        rj_buf_clear(&out);
        struct rj_frame frame = rj_frame_request(&out, 1, round, false);
        rj_frame_str(&frame, "k", value);
        rj_frame_end(&frame, RJ_NO_STR);
        bool is_clean = true;
        for (size_t i = RJ_FRAME_PREFIX_BYTES; i < out.size; i++)
            is_clean &= (unsigned char)out.data[i] >= ' ';
        EXPECT_OK(rj_command_decode(out.data, out.size, &command, &err));
        ck_assert(is_clean && rj_str_equal(rj_command_field(&command, "k"), value));
        ck_assert_int_eq(rj_java_hash(0, value), (int32_t)hash);
    }
}

/* The scanner has short cuts for a key and a value of one letter. */
START_TEST(reads_what_only_looks_like_a_short_field)
{
    EXPECT_OK(
        decode_json("{\"extFields\":{\"a\":\"\",\"b\":\"\\\"\",\"c\":\"x\",\"d\":7,\"\\\"\":\"q\","
                    "\"e\" : \"y\",\"\":\":\",\"f\":\"z\"}}"));
    const char *expected[][2] = {{"a", ""},   {"b", "\""}, {"c", "x"}, {"d", "7"},
                                 {"\"", "q"}, {"e", "y"},  {"", ":"},  {"f", "z"}};
    ck_assert_uint_eq(command.field_count, RJ_COUNT(expected));
    for (size_t i = 0; i < RJ_COUNT(expected); i++) {
        EXPECT_STR(command.fields[i].key, expected[i][0]);
        EXPECT_STR(command.fields[i].value, expected[i][1]);
    }
}

/* The gap before it is too small for the header, just right, or too large. */
START_TEST(joins_a_body_that_lies_in_the_spare_room)
{
    rj_buf header = {0};
    struct rj_frame frame = rj_frame_request(&header, 11, 7, false);
    rj_frame_end(&frame, RJ_NO_STR);
    rj_str body = RJ_STR("the records");
    for (size_t gap = 0; gap < 2 * header.size; gap++) {
        rj_buf_free(&out);
        rj_buf_add_text(&out, "before");
        const char *placed =
            rj_put_str(rj_buf_reserve(&out, gap + body.size) + gap, body) - body.size;
        rj_frame_join(&out, &header, (rj_str){placed, body.size});
        ck_assert_mem_eq(out.data, "before", 6);
        ck_assert_uint_eq(rj_get_u32(out.data + 6), out.size - 10);
        EXPECT_OK(rj_command_decode(out.data + 6, out.size - 6, &command, &err));
        ck_assert_int_eq(command.head.opaque, 7);
        EXPECT_STR(command.body, "the records");
    }
    rj_buf_free(&header);
}

START_TEST(reads_a_cpp_header)
{
    EXPECT_OK(
        decode_json("{ \"code\" : 11, \"extFields\" : {\"queueId\":3,\"on\":true,\"no\":null},"
                    "\"language\":\"CPP\",\"remark\":null,\"x\":[{\"y\":[]},1]}\n"));
    ck_assert_str_eq(rj_language_name(command.head.language), "CPP");
    ck_assert_uint_eq(command.field_count, 2);
    EXPECT_STR(rj_command_field(&command, "queueId"), "3");
    EXPECT_STR(rj_command_field(&command, "on"), "true");
}

START_TEST(names_the_fault_in_a_json_header)
{
    const char *cases[][2] = {
        {"[]", "'{' is expected"},
        {"{\"code\":2147483648}", "32-bit integer"},
        {"{\"remark\":\"a", "no end"},
        {"{\"remark\":\"\\u12\"}", "bad escape"},
        {"{\"extFields\":[]}", "not an object"},
        {"{\"code\":1}x", "text follows"},
        {"{\"x\":[[[[[[[[[[[[[[[[[[[[", "nested too deeply"},
        {"{\"opaque\":9,code:1}", "byte 12"},
    };
    for (size_t i = 0; i < RJ_COUNT(cases); i++)
        EXPECT_ERROR(decode_json(cases[i][0]), RJ_EINVAL, cases[i][1]);
    ck_assert_int_eq(command.head.opaque, 9);
}

START_TEST(reads_and_writes_a_binary_header)
{
    EXPECT_OK(decode(RJ_FORM_BINARY, BINARY_HEADER));
    ck_assert(command.head.code == 310 && command.head.version == 317);
    ck_assert(command.head.opaque == 7 && command.head.flag == RJ_FLAG_ONEWAY);
    ck_assert_str_eq(rj_language_name(command.head.language), "GO");
    EXPECT_STR(command.remark, "hi");
    EXPECT_STR(rj_command_field(&command, "k"), "v");

    struct rj_frame frame = rj_frame_begin(&out, &command.head, "hi");
    rj_frame_str(&frame, "k", RJ_STR("v"));
    rj_frame_end(&frame, RJ_NO_STR);
    ck_assert_mem_eq(out.data, "\0\0\0\x23\1\0\0\x1F", 8);
    ck_assert(rj_str_equal((rj_str){out.data + 8, out.size - 8}, BINARY_HEADER));
}

START_TEST(refuses_wrong_lengths)
{
    for (rj_str cut = BINARY_HEADER; cut.size-- > 0;)
        ck_assert_int_eq(decode(RJ_FORM_BINARY, cut), RJ_EINVAL);
    EXPECT_ERROR(decode(2, RJ_STR("{}")), RJ_EINVAL, "header type 2");
    char frame[] = "\0\0\0\6\0\0\0\3{}";
    EXPECT_ERROR(rj_command_decode(frame, 10, &command, &err), RJ_EINVAL, "overruns");
    EXPECT_ERROR(rj_command_decode(frame, 7, &command, &err), RJ_EINVAL, "too short");
}

START_TEST(limits_the_count_of_fields)
{
    for (int count = RJ_FIELDS_MAX; count <= RJ_FIELDS_MAX + 1; count++) {
        rj_buf_clear(&out);
        struct rj_frame frame = rj_frame_begin(&out, &(struct rj_head){.form = _i & 1}, NULL);
        for (int i = 0; i < count; i++)
            rj_frame_int(&frame, "k", i);
        rj_frame_end(&frame, RJ_NO_STR);
        rj_status rc = rj_command_decode(out.data, out.size, &command, &err);
        ck_assert_int_eq(rc == RJ_OK, count == RJ_FIELDS_MAX);
    }
    ck_assert_ptr_nonnull(strstr(err.text, "more than 64"));
}

START_TEST(replies_in_the_form_of_the_request)
{
    rj_buf_add_text(&out, "earlier");
    struct rj_head request = {.opaque = INT32_MIN, .form = _i & 1};
    struct rj_frame frame = rj_frame_reply(&out, &request, 17, "no \"topic\"\n");
    rj_frame_int(&frame, "offset", INT64_MIN);
    rj_frame_str(&frame, "text", RJ_STR("\1\\\u4E2D"));
    rj_frame_end(&frame, RJ_STR("body"));
    ck_assert_uint_eq(rj_get_u32(out.data + 7), out.size - 7 - 4);
    EXPECT_OK(rj_command_decode(out.data + 7, out.size - 7, &command, &err));

    struct rj_command *copy = rj_command_copy(&command);
    rj_buf_free(&out);
    ck_assert(copy->head.form == request.form && copy->head.opaque == INT32_MIN);
    ck_assert(copy->head.code == 17 && copy->head.flag == RJ_FLAG_REPLY);
    EXPECT_STR(copy->remark, "no \"topic\"\n");
    EXPECT_STR(rj_command_field(copy, "offset"), "-9223372036854775808");
    EXPECT_STR(rj_command_field(copy, "text"), "\1\\\u4E2D");
    EXPECT_STR(copy->body, "body");
    free(copy);
}

START_TEST(does_not_reply_to_a_oneway_request)
{
    rj_buf_add_text(&out, "earlier");
    rj_reply_plain(&out, &(struct rj_head){.flag = RJ_FLAG_ONEWAY}, 1, "remark");
    EXPECT_STR(rj_buf_str(&out), "earlier");
}

START_TEST(turns_an_oversize_reply_into_an_error)
{
    rj_buf body = {0};
    rj_buf_extend(&body, RJ_FRAME_MAX_BYTES);
    rj_reply_body(&out, &(struct rj_head){0}, &body);
    rj_buf_free(&body);
    EXPECT_OK(rj_command_decode(out.data, out.size, &command, &err));
    ck_assert(command.head.code == RJ_REPLY_SYSTEM_ERROR && command.body.size == 0);
}

START_TEST(keeps_the_first_complaint_about_fields)
{
    EXPECT_OK(decode_json("{\"extFields\":{\"n\":\"2147483648\",\"on\":\"1\",\"empty\":\"\"}}"));
    struct rj_reader in = {.command = &command, .err = &err};
    ck_assert_int_eq(rj_need_i64(&in, "n"), 2147483648);
    ck_assert_int_eq(rj_optional_i32(&in, "empty", 5), 5);
    ck_assert(rj_optional_bool(&in, "on", false) && !in.failed);
    rj_need_i32(&in, "n");
    rj_need_str(&in, "topic");
    ck_assert(in.failed);
    ck_assert_str_eq(err.text, "the header field n is out of range: \"2147483648\"");
}

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, reads_a_java_header);
    tcase_add_test(tests, any_text_comes_back_from_a_header);
    tcase_add_test(tests, reads_what_only_looks_like_a_short_field);
    tcase_add_test(tests, joins_a_body_that_lies_in_the_spare_room);
    tcase_add_test(tests, reads_a_cpp_header);
    tcase_add_test(tests, names_the_fault_in_a_json_header);
    tcase_add_test(tests, reads_and_writes_a_binary_header);
    tcase_add_test(tests, refuses_wrong_lengths);
    tcase_add_loop_test(tests, limits_the_count_of_fields, 0, 2);
    tcase_add_loop_test(tests, replies_in_the_form_of_the_request, 0, 2);
    tcase_add_test(tests, does_not_reply_to_a_oneway_request);
    tcase_add_test(tests, turns_an_oversize_reply_into_an_error);
    tcase_add_test(tests, keeps_the_first_complaint_about_fields);
}
