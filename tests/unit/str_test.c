#include <inttypes.h>
#include <stdio.h>

#include "tests/unit/unit.h"

START_TEST(hashes_as_java_does)
{
    ck_assert_int_eq(rj_java_hash(0, RJ_NO_STR), 0);
    ck_assert_int_eq(rj_java_hash(0, RJ_STR("TagA")), 2598919);
    ck_assert_int_eq(rj_java_hash(0, RJ_STR("order-created")), -392709271);
    ck_assert_int_eq(rj_java_hash(0, RJ_STR("\u4E2D")), 20013);
    ck_assert_int_eq(rj_java_hash(0, RJ_STR("\U0001F600")), 1772899);
    ck_assert_int_eq(rj_java_hash(rj_java_hash(0, RJ_STR("Ta")), RJ_STR("gA")), 2598919);
}

static void expect_integer(int64_t value)
{
    char expected[32], text[RJ_INT_TEXT_MAX];
    snprintf(expected, sizeof expected, "%" PRId64, value);
    rj_str written = {text, (size_t)(rj_put_int(text, value) - text)};
    EXPECT_STR(written, expected);
    int64_t read;
    ck_assert(rj_str_to_int(written, &read) && read == value);
}

START_TEST(writes_and_reads_integers_of_every_length)
{
    expect_integer(INT64_MIN);
    expect_integer(INT64_MAX);
    for (int64_t power = 1000000000000000000; power > 0; power /= 10) {
        expect_integer(power);
        expect_integer(power - 1);
        expect_integer(-power);
    }
    int64_t value;
    ck_assert(rj_str_to_int(RJ_STR("+0000000000000000000000042"), &value) && value == 42);
}

START_TEST(refuses_what_is_not_an_integer)
{
    const char *texts[] = {NULL,
                           "",
                           "-",
                           "+-1",
                           " 1",
                           "1 ",
                           "1.0",
                           "0x1",
                           "9223372036854775808",
                           "-9223372036854775809",
                           "18446744073709551617"};
    int64_t value;
    for (size_t i = 0; i < RJ_COUNT(texts); i++)
        ck_assert_msg(!rj_str_to_int(rj_str_of(texts[i]), &value), "case %zu", i);
}

START_TEST(writes_and_reads_every_character)
{
    for (uint32_t character = 0; character <= 0x10FFFF; character++) {
        char bytes[4];
        rj_str text = {bytes, (size_t)(rj_put_char(bytes, character) - bytes)};
        bool surrogate = character >= 0xD800 && character <= 0xDFFF;
        size_t at = 0;
        uint32_t read = rj_str_next_char(text, &at);
        if (read != (surrogate ? 0xFFFD : character) || at != (surrogate ? 1 : text.size))
            ck_abort_msg("U+%X", character);
    }
}

START_TEST(reads_broken_utf8_a_byte_at_a_time)
{
    const char *texts[] = {"\x80",     "\xC0\x80",     "\xE0\x80\x80",
                           "\xE4\xB8", "\xE4\x41\x41", "\xF4\x90\x80\x80"};
    for (size_t i = 0; i < RJ_COUNT(texts); i++) {
        size_t at = 0;
        ck_assert_uint_eq(rj_str_next_char(rj_str_of(texts[i]), &at), 0xFFFD);
        ck_assert_uint_eq(at, 1);
    }
}

START_TEST(reads_escapes_and_surrogate_pairs)
{
    rj_str text = RJ_STR("\\u4e2D\\uD83D\\uDE00\\uD83D\\u0041\\u00g1");
    const uint32_t expected[] = {0x4E2D, 0x1F600, 0xFFFD, 'A'};
    size_t at = 0;
    uint32_t character;
    for (size_t i = 0; i < RJ_COUNT(expected); i++)
        ck_assert(rj_str_next_escape(text, &at, &character) && character == expected[i]);
    ck_assert(!rj_str_next_escape(text, &at, &character));
    ck_assert_uint_eq(at, 30);
}

START_TEST(splits_and_trims)
{
    rj_str rest = RJ_STR("\ta b ||||c||"), piece;
    const char *expected[] = {"a b", "", "c", ""};
    for (size_t i = 0; i < RJ_COUNT(expected); i++) {
        ck_assert(rj_str_split(&rest, RJ_STR("||"), &piece));
        EXPECT_STR(rj_str_trim(piece), expected[i]);
    }
    ck_assert(!rj_str_split(&rest, RJ_STR("||"), &piece));
}

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, hashes_as_java_does);
    tcase_add_test(tests, writes_and_reads_integers_of_every_length);
    tcase_add_test(tests, refuses_what_is_not_an_integer);
    tcase_add_test(tests, writes_and_reads_every_character);
    tcase_add_test(tests, reads_broken_utf8_a_byte_at_a_time);
    tcase_add_test(tests, reads_escapes_and_surrogate_pairs);
    tcase_add_test(tests, splits_and_trims);
}
