/* The bytes on disk are those that Apache RocketMQ reads. */
#include <stdio.h>

#include "common/clock.h"
#include "tests/unit/store_fixture.h"

#define FIRST_SEGMENT "commitlog/00000000000000000000"

static void expect_bytes(const char *name, int64_t offset, rj_str expected)
{
    char found[SEGMENT_BYTES];
    read_file(name, offset, found, expected.size);
    ck_assert_mem_eq(found, expected.data, expected.size);
}

static void expect_zeros(const char *name, int64_t offset, int64_t file_bytes)
{
    static const char zeros[SEGMENT_BYTES];
    struct rj_file_info info;
    EXPECT_OK(rj_fs_stat(&real_fs, path_of(name), &info, &err));
    ck_assert_int_eq(info.size_bytes, file_bytes);
    expect_bytes(name, offset, (rj_str){zeros, (size_t)(file_bytes - offset)});
}

/* Bit by bit, so as to share nothing with the store's. */
static uint32_t slow_crc31(const char *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < 8 * size; i++) {
        uint32_t bit = (crc ^ ((uint8_t)bytes[i / 8] >> (i % 8))) & 1;
        crc = (crc >> 1) ^ (bit ? 0xEDB88320 : 0);
    }
    return ~crc & INT32_MAX;
}

START_TEST(a_record_has_apaches_layout)
{
    enum { AT = NUMBERED_BYTES, SIZE = 131 };
    open_with_topic(4);
    put_numbered("T", 3, 1);
    int64_t before_ms = rj_wall_ms();
    put("T", 3, "123456789", (const char *[]){"TAGS", "TagA", NULL});
    int64_t after_ms = rj_wall_ms();
    close_store();

    expect_bytes(FIRST_SEGMENT, AT,
                 RJ_STR("\0\0\0\x83"         /* Size. */
                        "\xDA\xA3\x20\xA7"   /* Magic. */
                        "\x4B\xF4\x39\x26"   /* The body's CRC. */
                        "\0\0\0\3"           /* Queue. */
                        "\0\0\0\0"           /* Flag. */
                        "\0\0\0\0\0\0\0\1"   /* Queue offset. */
                        "\0\0\0\0\0\0\0\xC8" /* Log offset. */
                        "\0\0\0\0"));        /* System flag. */
    expect_bytes(FIRST_SEGMENT, AT + 48, RJ_STR("\x7F\0\0\1\0\0\0\0"));
    expect_bytes(FIRST_SEGMENT, AT + 64,
                 RJ_STR("\x7F\0\0\1\0\0\0\0" /* Store host. */
                        "\0\0\0\0"           /* Times consumed again. */
                        "\0\0\0\0\0\0\0\0"   /* The half message. */
                        "\0\0\0\x09"
                        "123456789\1T\0\x1ETAGS\1TagA\2__CRC32#\1"));
    char record[SIZE];
    read_file(FIRST_SEGMENT, AT, record, sizeof record);
    int64_t born_ms = rj_get_i64(record + 40), store_ms = rj_get_i64(record + 56);
    ck_assert(before_ms <= born_ms && born_ms <= store_ms && store_ms <= after_ms);
    char digits[11];
    snprintf(digits, sizeof digits, "%010u", slow_crc31(record, SIZE - 20));
    for (int i = 0; i < 10; i++)
        ck_assert_int_eq(record[SIZE - 2 - i], digits[i]);
    ck_assert_int_eq(record[SIZE - 1], 2);
    expect_zeros(FIRST_SEGMENT, AT + SIZE, SEGMENT_BYTES);
}
END_TEST

START_TEST(a_segment_ends_with_a_marker_that_always_fits)
{
    enum { OVERHEAD = NUMBERED_BYTES - NUMBERED_BODY_BYTES };
    char body[SEGMENT_BYTES] = {0};
    memset(body, 'x', SEGMENT_BYTES - NUMBERED_BYTES - OVERHEAD - 7);
    open_with_topic(1);
    put_numbered("T", 0, 1);
    ck_assert_int_eq(put("T", 0, body, NULL), SEGMENT_BYTES);
    expect_bytes(FIRST_SEGMENT, NUMBERED_BYTES, RJ_STR("\0\0\x0F\x38\xCB\xD4\x31\x94"));
    expect_zeros(FIRST_SEGMENT, NUMBERED_BYTES + 8, SEGMENT_BYTES);

    body[NUMBERED_BODY_BYTES - 1] = '\0';
    ck_assert_int_eq(put("T", 0, body, NULL), 2 * SEGMENT_BYTES - 8 - (NUMBERED_BYTES - 1));
    ck_assert_int_eq(put("T", 0, "", NULL), 2 * SEGMENT_BYTES);
    expect_bytes("commitlog/00000000000000004096", SEGMENT_BYTES - 8,
                 RJ_STR("\0\0\0\x08\xCB\xD4\x31\x94"));
}
END_TEST

START_TEST(queue_entries_have_apaches_layout)
{
    open_with_topic(3);
    put_numbered("T", 2, ENTRIES_PER_FILE);
    put("T", 2, "", (const char *[]){"TAGS", "TagA", NULL});
    put("T", 2, "", (const char *[]){"TAGS", "order-created", NULL});
    close_store();
    expect_bytes("consumequeue/T/2/00000000000000000000", RJ_ENTRY_BYTES,
                 RJ_STR("\0\0\0\0\0\0\0\xC8\0\0\0\xC8\0\0\0\0\0\0\0\0"));
    char entries[2 * RJ_ENTRY_BYTES];
    const char *second_file = "consumequeue/T/2/00000000000000000200";
    read_file(second_file, 0, entries, sizeof entries);
    ck_assert_int_eq(rj_get_i64(entries), 2000);
    ck_assert_int_eq(rj_get_i32(entries + 8), 122);
    ck_assert_int_eq(rj_get_i64(entries + 12), 2598919);
    ck_assert_int_eq(rj_get_i64(entries + 20), 2122);
    ck_assert_int_eq(rj_get_i64(entries + 32), -392709271);
    expect_zeros(second_file, sizeof entries, ENTRIES_PER_FILE * RJ_ENTRY_BYTES);
}
END_TEST

START_TEST(a_queue_that_begins_late_is_padded_with_blanks)
{
    open_with_topic(1);
    put_numbered("T", 0, 3);
    char filler[SEGMENT_BYTES - 400] = {0};
    memset(filler, 'x', sizeof filler - 1);
    ck_assert_int_eq(put("T", 0, filler, NULL), SEGMENT_BYTES);
    close_store();
    remove_file(FIRST_SEGMENT);
    remove_file("consumequeue");
    open_store();
    close_store();
    const char *name = "consumequeue/T/0/00000000000000000000";
    for (int64_t i = 0; i < 3; i++)
        expect_bytes(name, i * RJ_ENTRY_BYTES,
                     RJ_STR("\0\0\0\0\0\0\0\0\x7F\xFF\xFF\xFF\0\0\0\0\0\0\0\0"));
    expect_bytes(name, 3 * RJ_ENTRY_BYTES, RJ_STR("\0\0\0\0\0\0\x10\0"));
}
END_TEST

static bool file_has(const char *name, const char *words)
{
    rj_buf text = {0};
    EXPECT_OK(rj_fs_load(&real_fs, path_of(name), 1 << 20, &text, &err));
    bool found = memmem(text.data, text.size, words, strlen(words));
    rj_buf_free(&text);
    return found;
}

START_TEST(only_a_clean_close_leaves_the_store_ready_for_apache)
{
    open_with_topic(2);
    kill_store();
    ck_assert(file_exists("abort"));
    open_store();
    put_numbered("T", 1, 3);
    EXPECT_OK(rj_store_set_group_offset(store, "G", "T", 1, 2, &err));
    close_store();
    ck_assert(!file_exists("abort"));
    ck_assert(file_has("config/topics.json", "\"writeQueueNums\":2"));
    ck_assert(file_has("config/consumerOffset.json", "\"T@G\":{1:2}"));
    expect_zeros("checkpoint", 24, 4096);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_test(tests, a_record_has_apaches_layout);
    tcase_add_test(tests, a_segment_ends_with_a_marker_that_always_fits);
    tcase_add_test(tests, queue_entries_have_apaches_layout);
    tcase_add_test(tests, a_queue_that_begins_late_is_padded_with_blanks);
    tcase_add_test(tests, only_a_clean_close_leaves_the_store_ready_for_apache);
}
