/* Finding messages by key. */
#include <stdio.h>

#include "common/bytes.h"
#include "storage/checkpoint.h"
#include "storage/clean.h"
#include "tests/unit/store_fixture.h"

static int add_body(void *out, const rj_message *message)
{
    rj_buf_add_str(out, message->body);
    rj_buf_add_str(out, RJ_STR(";"));
    return 0;
}

static void expect_between(const char *topic, const char *key, int64_t begin_ms, int64_t end_ms,
                           size_t max_count, const char *bodies)
{
    rj_buf found = {0};
    EXPECT_OK(
        rj_store_query(store, topic, key, begin_ms, end_ms, max_count, add_body, &found, &err));
    EXPECT_STR(rj_buf_str(&found), bodies);
    rj_buf_free(&found);
}

static void expect_found(const char *key, const char *bodies)
{
    expect_between("T", key, 0, INT64_MAX, SIZE_MAX, bodies);
}

static int64_t put_keyed(const char *topic, const char *body, const char *keys)
{
    return put(topic, 0, body, (const char *[]){"KEYS", keys, NULL});
}

enum place { IN_MEMORY, IN_ENTRIES, AFTER_A_KILL, AFTER_A_CLOSE, REBUILT, PLACE_COUNT };

static void move_keys_to(enum place place)
{
    if (place == IN_ENTRIES || place == AFTER_A_KILL)
        EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    if (place < AFTER_A_KILL)
        return;
    (place == AFTER_A_KILL ? kill_store : close_store)();
    if (place == REBUILT)
        remove_file("index");
    open_store();
    ck_assert_int_eq(was_logged("rebuilt"), place == REBUILT);
}

START_TEST(hits_are_exact_and_newest_first)
{
    open_with_topic(1);
    EXPECT_OK(rj_store_create_topic(store, "U", 1, &err));
    put_keyed("T", "1", "Aa order");
    put_keyed("T", "2", "BB"); /* Has the hash of Aa. */
    put_keyed("U", "3", "order");
    put_keyed("T", "4", " order  order \xE8\xAE\xA2\xE5\x8D\x95");
    put("T", 0, "5", (const char *[]){"UNIQ_KEY", "AC11", NULL});
    move_keys_to(_i);
    expect_found("Aa", "1;");
    expect_found("order", "4;1;");
    expect_found("\xE8\xAE\xA2\xE5\x8D\x95", "4;");
    expect_found("AC11", "5;");
    expect_found("ord", "");
    expect_found("", "");
    expect_between("T", "order", 0, INT64_MAX, 1, "4;");
}
END_TEST

START_TEST(a_time_range_holds_to_the_millisecond_even_if_the_clock_went_back)
{
    clock_ms += 123;
    int64_t start_ms = clock_ms;
    open_with_topic(1);
    const int64_t offsets_ms[] = {0, 1, 5999, -90000};
    for (size_t i = 0; i < RJ_COUNT(offsets_ms); i++) {
        clock_ms = start_ms + offsets_ms[i];
        put_keyed("T", (char[]){(char)('a' + i), '\0'}, "k");
    }
    move_keys_to(_i);
    expect_between("T", "k", start_ms, start_ms, 9, "a;");
    expect_between("T", "k", start_ms + 1, start_ms + 5998, 9, "b;");
    expect_between("T", "k", start_ms + 5999, INT64_MAX, 9, "c;");
    expect_between("T", "k", 0, start_ms - 1, 9, "d;");
}
END_TEST

static void put_many(int count)
{
    for (int i = 0; i < count; i++) {
        char key[16], unique[16];
        snprintf(key, sizeof key, "k%d", i);
        snprintf(unique, sizeof unique, "u%d", i);
        put("T", 0, key, (const char *[]){"KEYS", key, "UNIQ_KEY", unique, NULL});
    }
}

static void expect_many(int first_kept, int count)
{
    for (int i = 0; i < 2 * count; i++) {
        char key[16], body[16];
        snprintf(key, sizeof key, "%c%d", "ku"[i % 2], i / 2);
        snprintf(body, sizeof body, "k%d;", i / 2);
        expect_found(key, i / 2 >= first_kept ? body : "");
    }
}

static size_t index_file_count(void)
{
    rj_buf names = {0};
    size_t count = 0;
    EXPECT_OK(rj_fs_list(&real_fs, path_of("index"), &names, &err));
    RJ_NAMES_EACH (name, &names)
        count++;
    rj_buf_free(&names);
    return count;
}

START_TEST(keys_from_many_segments_in_one_file_survive_a_kill)
{
    conf->index_entry_count = 1000;
    open_with_topic(1);
    put_many(200);
    ck_assert_int_gt(figure("log_written"), 4 * SEGMENT_BYTES);
    move_keys_to(_i ? IN_ENTRIES : IN_MEMORY);
    kill_store();
    open_store();
    expect_many(0, 200);
    close_store();
    ck_assert_int_eq(index_file_count(), 1);
}
END_TEST

START_TEST(index_files_roll_and_follow_the_log)
{
    open_with_topic(1);
    put_many(300);
    move_keys_to(_i);
    expect_many(0, 300);
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    ck_assert_int_eq(index_file_count(), 7);
    disk_used_bytes = 860000;
    EXPECT_OK(rj_clean(store, &err));
    ck_assert_int_le(index_file_count(), 2);
    int64_t min, max;
    EXPECT_OK(rj_store_queue_offsets(store, "T", 0, &min, &max, &err));
    ck_assert(min > 0 && min < max);
    expect_many((int)min, 300);
}
END_TEST

static int count_one(void *count, const rj_message *message)
{
    (void)message;
    ++*(int *)count;
    return 0;
}

START_TEST(a_long_chain_is_followed_across_steps_and_files)
{
    conf->index_entry_count = 3 * RJ_SEARCH_STEP_ENTRIES + 1;
    open_with_topic(1);
    for (int i = 0; i < 1000; i++)
        put_keyed("T", "", "k");
    move_keys_to(_i);
    int count = 0;
    EXPECT_OK(rj_store_query(store, "T", "k", 0, INT64_MAX, SIZE_MAX, count_one, &count, &err));
    ck_assert_int_eq(count, 1000);
}
END_TEST

START_TEST(a_changed_geometry_or_a_time_without_the_index_loses_no_key)
{
    conf->index_enabled = _i;
    open_with_topic(1);
    put_many(60);
    if (!_i)
        EXPECT_ERROR(rj_store_query(store, "T", "k0", 0, INT64_MAX, 1, add_body, NULL, &err),
                     RJ_EINVAL, "messageIndexEnable");
    close_store();
    conf->index_enabled = true;
    conf->index_slot_count++;
    open_store();
    expect_many(0, 60);
}
END_TEST

START_TEST(a_deleted_or_purged_topic_has_no_keys)
{
    open_with_topic(1);
    put_keyed("T", "deleted", "k");
    EXPECT_OK(rj_store_delete_topic(store, RJ_STR("T"), &err));
    EXPECT_OK(rj_store_create_topic(store, "T", 1, &err));
    put_keyed("T", "purged", "k");
    expect_found("k", "purged;");
    EXPECT_OK(rj_store_purge_topic(store, "T", &err));
    put_keyed("T", "kept", "k");
    expect_found("k", "kept;");
}
END_TEST

START_TEST(an_index_file_has_apaches_layout)
{
    open_with_topic(1);
    put_keyed("T", "", "Aa");
    clock_ms += 3000;
    int64_t log_offset = put_keyed("T", "", "BB");
    close_store();
    enum { HASH = 2538191 }; /* "T#Aa".hashCode(), and that of "T#BB". */
    char bytes[40 + 4 * INDEX_SLOTS + 3 * 20];
    read_file("index/20200101120003000", 0, bytes, sizeof bytes);
    ck_assert_int_eq(rj_get_i64(bytes), clock_ms - 3000);
    ck_assert_int_eq(rj_get_i64(bytes + 24), log_offset);
    ck_assert_int_eq(rj_get_i32(bytes + 32), 1);
    ck_assert_int_eq(rj_get_i32(bytes + 36), 3);
    ck_assert_int_eq(rj_get_i32(bytes + 40 + 4 * (HASH % INDEX_SLOTS)), 2);
    const char *second = bytes + sizeof bytes - 20;
    ck_assert_int_eq(rj_get_i32(second), HASH);
    ck_assert_int_eq(rj_get_i64(second + 4), log_offset);
    ck_assert_int_eq(rj_get_i32(second + 12), 3);
    ck_assert_int_eq(rj_get_i32(second + 16), 1);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_checked_fixture(tests, use_scripted_machine, NULL);
    tcase_add_loop_test(tests, hits_are_exact_and_newest_first, 0, PLACE_COUNT);
    tcase_add_loop_test(tests, a_time_range_holds_to_the_millisecond_even_if_the_clock_went_back, 0,
                        PLACE_COUNT);
    tcase_add_loop_test(tests, keys_from_many_segments_in_one_file_survive_a_kill, 0, 2);
    tcase_add_loop_test(tests, index_files_roll_and_follow_the_log, 0, PLACE_COUNT);
    tcase_add_loop_test(tests, a_changed_geometry_or_a_time_without_the_index_loses_no_key, 0, 2);
    tcase_add_loop_test(tests, a_long_chain_is_followed_across_steps_and_files, 0, PLACE_COUNT);
    tcase_add_test(tests, a_deleted_or_purged_topic_has_no_keys);
    tcase_add_test(tests, an_index_file_has_apaches_layout);
}
