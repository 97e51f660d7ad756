/* Segments that are rewritten as LZ4 blocks. */
#include "storage/clean.h"
#include "storage/cold.h"
#include "storage/segments.h"
#include "tests/unit/store_fixture.h"

#define FIRST "commitlog/00000000000000000000"
enum { BIG_SEGMENT_BYTES = 3 * RJ_COLD_BLOCK_BYTES + 1000, MESSAGES = 2500, AGE_SECONDS = 60 };

static struct rj_file_info info_of(const char *name)
{
    struct rj_file_info info;
    EXPECT_OK(rj_fs_stat(&real_fs, path_of(name), &info, &err));
    return info;
}

/* Two sealed segments of several blocks each, which records straddle. */
static void open_and_fill(void)
{
    conf->segment_bytes = BIG_SEGMENT_BYTES;
    conf->queue_file_bytes = 1000 * RJ_ENTRY_BYTES;
    conf->cold_age_seconds = AGE_SECONDS;
    open_with_topic(1);
    put_numbered("T", 0, MESSAGES);
    close_store();
    open_store();
}

static void let_them_cool(void)
{
    clock_ms += AGE_SECONDS * 1000;
    EXPECT_OK(rj_clean(store, &err));
    ck_assert(file_exists(FIRST RJ_COLD_SUFFIX) && !file_exists(FIRST));
}

START_TEST(old_segments_shrink_and_keep_their_messages_and_their_age)
{
    open_and_fill();
    int64_t written_ms = clock_ms, bytes_before = figure("store_bytes");
    EXPECT_OK(rj_clean(store, &err));
    ck_assert(file_exists(FIRST));
    let_them_cool();
    ck_assert_int_eq(info_of(FIRST RJ_COLD_SUFFIX).modified_ms, written_ms);
    ck_assert_int_gt(figure("cold_saved_bytes"), BIG_SEGMENT_BYTES);
    ck_assert_int_lt(figure("store_bytes"), bytes_before);
    expect_numbered("T", 0, 0, MESSAGES);
    int64_t saved_bytes = figure("cold_saved_bytes");
    kill_store();
    remove_file("consumequeue");
    open_store();
    expect_numbered("T", 0, 0, MESSAGES);
    ck_assert_int_eq(figure("cold_saved_bytes"), saved_bytes);
}
END_TEST

START_TEST(expanding_gives_back_the_same_bytes_and_age)
{
    static char before[BIG_SEGMENT_BYTES], after[BIG_SEGMENT_BYTES];
    open_and_fill();
    int64_t written_ms = clock_ms;
    read_file(FIRST, 0, before, sizeof before);
    let_them_cool();
    EXPECT_OK(rj_commitlog_expand(&store->log, 0, &err));
    ck_assert(!file_exists(FIRST RJ_COLD_SUFFIX));
    read_file(FIRST, 0, after, sizeof after);
    ck_assert_mem_eq(before, after, sizeof before);
    ck_assert_int_eq(info_of(FIRST).modified_ms, written_ms);
}
END_TEST

START_TEST(cold_segments_expire_like_others)
{
    open_and_fill();
    let_them_cool();
    disk_used_bytes = 860000;
    EXPECT_OK(rj_clean(store, &err));
    ck_assert(!file_exists(FIRST RJ_COLD_SUFFIX));
    ck_assert_int_eq(figure("log_start"), 2 * BIG_SEGMENT_BYTES);
    ck_assert_int_eq(figure("cold_saved_bytes"), 0);
}
END_TEST

START_TEST(a_swap_that_was_interrupted_leaves_the_plain_segment)
{
    open_and_fill();
    close_store();
    write_file(FIRST ".tmp", 0, RJ_STR("half"));
    write_file(FIRST RJ_COLD_SUFFIX, 0, RJ_STR("the other form"));
    open_store();
    ck_assert(!file_exists(FIRST ".tmp") && !file_exists(FIRST RJ_COLD_SUFFIX));
    expect_numbered("T", 0, 0, MESSAGES);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_checked_fixture(tests, use_scripted_machine, NULL);
    tcase_add_test(tests, old_segments_shrink_and_keep_their_messages_and_their_age);
    tcase_add_test(tests, expanding_gives_back_the_same_bytes_and_age);
    tcase_add_test(tests, cold_segments_expire_like_others);
    tcase_add_test(tests, a_swap_that_was_interrupted_leaves_the_plain_segment);
}
