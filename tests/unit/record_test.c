#include <stdio.h>

#include "common/bytes.h"
#include "common/record.h"
#include "tests/unit/unit.h"

#define V4_HOST RJ_STR("\x7F\0\0\1\0\0\x2A\x9F")
#define V6_HOST RJ_STR("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0\0\x2A\x9F")

static rj_error err;
static char bytes[1024];

static struct rj_record sample(void)
{
    return (struct rj_record){.queue_id = 3,
                              .flag = 4,
                              .born_ms = 5,
                              .reconsume_times = 6,
                              .prepared_log_offset = 7,
                              .born_host = V4_HOST,
                              .store_host = V4_HOST,
                              .body = RJ_STR("123456789"),
                              .topic = RJ_STR("orders"),
                              .properties = RJ_STR("TAGS\1TagA")};
}

static rj_str encode(struct rj_record record)
{
    rj_record_encode(bytes, &record);
    rj_record_stamp(bytes, 100, 200, 300);
    return (rj_str){bytes, rj_record_encoded_size(&record)};
}

START_TEST(writes_apaches_layout)
{
    rj_str record = encode(sample());
    ck_assert_uint_eq(record.size, 91 + 9 + 6 + 10 + 20);
    const struct {
        size_t at;
        int64_t value;
    } words[] = {{0, 136},         {4, 0xDAA320A7}, {8, 1274296614}, {12, 3}, {16, 4}, {36, 0},
                 {48, 0x7F000001}, {52, 10911},     {68, 10911},     {72, 6}, {84, 9}},
      longs[] = {{20, 100}, {28, 200}, {40, 5}, {56, 300}, {76, 7}};
    for (size_t i = 0; i < RJ_COUNT(words); i++)
        ck_assert_int_eq(rj_get_u32(bytes + words[i].at), words[i].value);
    for (size_t i = 0; i < RJ_COUNT(longs); i++)
        ck_assert_int_eq(rj_get_i64(bytes + longs[i].at), longs[i].value);
    ck_assert_mem_eq(bytes + 88, "123456789\6orders\0\36TAGS\1TagA\2__CRC32#\1", 37);

    int64_t stamp = 0;
    for (size_t at = record.size - 2; at >= record.size - 11; at--)
        stamp = 10 * stamp + bytes[at] - '0';
    ck_assert_int_eq(stamp, rj_crc31(bytes, record.size - 20));
    ck_assert_int_eq(bytes[record.size - 1], 2);
}

START_TEST(reads_back_ipv6_hosts_and_long_topics)
{
    char topic[RJ_LONG_TOPIC_MAX_BYTES];
    memset(topic, 't', sizeof topic);
    struct rj_record written = sample(), read;
    written.born_host = _i & 1 ? V6_HOST : V4_HOST;
    written.store_host = _i & 2 ? V6_HOST : V4_HOST;
    written.topic = (rj_str){topic, RJ_TOPIC_MAX_BYTES + (_i & 4 ? 1 : 0)};
    EXPECT_OK(rj_record_decode(encode(written), &read, &err));
    EXPECT_OK(rj_record_verify(bytes, &read, true, &err));
    ck_assert_uint_eq(rj_get_u32(bytes + 4), _i & 4 ? 0xDAA320AB : 0xDAA320A7);
    ck_assert_int_eq(read.sys_flag, (_i & 3) << 4);
    ck_assert_int_eq(read.store_ms, 300);
    ck_assert(rj_str_equal(read.born_host, written.born_host));
    ck_assert(rj_str_equal(read.store_host, written.store_host));
    ck_assert(rj_str_equal(read.topic, written.topic));
    EXPECT_STR(read.body, "123456789");
    EXPECT_STR(rj_properties_find(read.properties, RJ_PROPERTY_TAGS), "TagA");
}

START_TEST(notices_any_cut_and_any_flipped_bit)
{
    size_t size = encode(sample()).size;
    struct rj_record read;
    for (size_t cut = 0; cut < size; cut++)
        ck_assert_int_eq(rj_record_decode((rj_str){bytes, cut}, &read, &err), RJ_ECORRUPT);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        rj_str record = encode(sample());
        bytes[bit / 8] = (char)(bytes[bit / 8] ^ 1 << bit % 8);
        ck_assert_msg(rj_record_decode(record, &read, &err) == RJ_ECORRUPT ||
                          rj_record_verify(bytes, &read, true, &err) == RJ_ECORRUPT,
                      "bit %zu", bit);
    }
}

START_TEST(checks_only_the_body_of_an_unstamped_record)
{
    struct rj_record read;
    EXPECT_OK(rj_record_decode(encode(sample()), &read, &err));
    bytes[read.size_bytes - 2] ^= 1;
    EXPECT_OK(rj_record_verify(bytes, &read, false, &err));
    bytes[88] ^= 1;
    EXPECT_ERROR(rj_record_verify(bytes, &read, false, &err), RJ_ECORRUPT, "body's checksum");
}

START_TEST(finds_the_last_whole_property)
{
    rj_str properties = RJ_STR("k\1first\2\2junk\2\1nameless\2k\1last\2k\1\2z\1end");
    EXPECT_STR(rj_properties_find(properties, RJ_STR("k")), "last");
    EXPECT_STR(rj_properties_find(properties, RJ_STR("z")), "end");
    ck_assert_ptr_null(rj_properties_find(properties, RJ_STR("junk")).data);
}

START_TEST(writes_offset_ids)
{
    *rj_put_offset_id(bytes, V4_HOST, 0xABCDEF) = '\0';
    ck_assert_str_eq(bytes, "7F00000100002A9F0000000000ABCDEF");
    ck_assert_int_eq(rj_put_offset_id(bytes, V6_HOST, 0) - bytes, RJ_OFFSET_ID_MAX_BYTES);
}

START_TEST(refuses_names_that_are_not_safe_as_files)
{
    int legal = 0;
    for (int byte = 0; byte < 256; byte++)
        legal += rj_name_check("topic", (rj_str){&(char){(char)byte}, 1}, 1, NULL) == RJ_OK;
    ck_assert_int_eq(legal, 26 + 26 + 10 + 4);
    EXPECT_OK(rj_name_check("topic", RJ_STR("%RETRY%a-z_0|9"), 14, &err));
    EXPECT_ERROR(rj_name_check("topic", RJ_STR("../x"), 9, &err), RJ_EINVAL, "illegal");
    EXPECT_ERROR(rj_name_check("topic", RJ_STR("abc"), 2, &err), RJ_EINVAL, "limit is 2");
    EXPECT_ERROR(rj_name_check("group", RJ_NO_STR, 9, &err), RJ_EINVAL, "group name is empty");
}

START_TEST(writes_every_byte_in_hex_at_every_place)
{
    for (int first = 0; first < 256; first++) {
        char given[7], text[2 * sizeof given], expected[sizeof text + 1];
        for (size_t i = 0; i < sizeof given; i++) {
            given[i] = (char)(first + 37 * i);
            snprintf(expected + 2 * i, 3, "%02X", (uint8_t)given[i]);
        }
        rj_str written = {text, (size_t)(rj_put_hex(text, given, sizeof given) - text)};
        EXPECT_STR(written, expected);
    }
}

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, writes_every_byte_in_hex_at_every_place);
    tcase_add_test(tests, writes_apaches_layout);
    tcase_add_loop_test(tests, reads_back_ipv6_hosts_and_long_topics, 0, 8);
    tcase_add_test(tests, notices_any_cut_and_any_flipped_bit);
    tcase_add_test(tests, checks_only_the_body_of_an_unstamped_record);
    tcase_add_test(tests, finds_the_last_whole_property);
    tcase_add_test(tests, writes_offset_ids);
    tcase_add_test(tests, refuses_names_that_are_not_safe_as_files);
}
