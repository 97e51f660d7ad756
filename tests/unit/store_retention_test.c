/* What is deleted when, and what happens as the disk fills. */
#include "storage/clean.h"
#include "storage/flush.h"
#include "storage/segments.h"
#include "tests/unit/store_fixture.h"

#define HOUR_MS INT64_C(3600000)
enum { NOON_TO_FOUR_HOURS = 16, SEGMENTS = 5, MESSAGES = SEGMENTS * NUMBERED_PER_SEGMENT };

/* Four sealed segments, and a fifth that is full. */
static void open_and_fill(void)
{
    open_with_topic(1);
    put_numbered("T", 0, MESSAGES);
}

static int64_t segments_gone_after_cleaning(void)
{
    EXPECT_OK(rj_clean(store, &err));
    return figure("log_start") / SEGMENT_BYTES;
}

static void create_topic_kept_for(const char *name, const char *attributes)
{
    struct rj_topic_conf topic = {.name = rj_str_of(name),
                                  .read_queue_count = 1,
                                  .write_queue_count = 1,
                                  .permission = RJ_PERM_READ | RJ_PERM_WRITE,
                                  .attributes = rj_str_of(attributes)};
    EXPECT_OK(rj_store_put_topics(store, &topic, 1, &err));
}

START_TEST(expired_segments_go_at_the_set_hour)
{
    conf->retention_hours = 20;
    open_and_fill();
    clock_ms += NOON_TO_FOUR_HOURS * HOUR_MS;
    ck_assert_int_eq(segments_gone_after_cleaning(), 0); /* The hour, but not the age. */
    clock_ms += 23 * HOUR_MS;
    ck_assert_int_eq(segments_gone_after_cleaning(), 0); /* The age, but not the hour. */
    put_numbered("T", 0, 2 * NUMBERED_PER_SEGMENT);
    clock_ms += HOUR_MS;
    ck_assert_int_eq(segments_gone_after_cleaning(), SEGMENTS - 1);
    ck_assert(!file_exists("commitlog/00000000000000012288"));
    expect_numbered("T", 0, MESSAGES - NUMBERED_PER_SEGMENT, MESSAGES + 2 * NUMBERED_PER_SEGMENT);
}
END_TEST

START_TEST(queue_files_follow_the_log)
{
    open_and_fill();
    close_store();
    open_store();
    disk_used_bytes = 860000;
    ck_assert_int_eq(segments_gone_after_cleaning(), SEGMENTS - 1);
    ck_assert(!file_exists("consumequeue/T/0/00000000000000001400"));
    ck_assert(file_exists("consumequeue/T/0/00000000000000001600"));
    kill_store();
    open_store();
    ck_assert(!was_logged("rebuilding"));
    expect_numbered("T", 0, MESSAGES - NUMBERED_PER_SEGMENT, MESSAGES);
}
END_TEST

START_TEST(damaged_entries_do_not_raise_a_floor_over_live_messages)
{
    conf->retention_hours = conf->clean_batch_max = 1;
    open_and_fill();
    close_store();
    zero_file("consumequeue/T/0/00000000000000001000", 0, (1 + 7 * _i) * RJ_ENTRY_BYTES);
    open_store();
    clock_ms += HOUR_MS;
    disk_used_bytes = 760000;
    ck_assert_int_eq(segments_gone_after_cleaning(), 1);
    close_store();
    remove_file("consumequeue");
    open_store();
    expect_numbered("T", 0, NUMBERED_PER_SEGMENT, MESSAGES);
}
END_TEST

START_TEST(a_crowded_disk_loses_expired_segments_at_any_hour_in_batches)
{
    conf->retention_hours = 1;
    conf->clean_batch_max = 3;
    open_and_fill();
    disk_used_bytes = 760000;
    ck_assert_int_eq(segments_gone_after_cleaning(), 0);
    clock_ms += HOUR_MS;
    disk_used_bytes = 750000;
    ck_assert_int_eq(segments_gone_after_cleaning(), 0);
    disk_used_bytes = 750001;
    ck_assert_int_eq(segments_gone_after_cleaning(), 3);
    ck_assert_int_eq(segments_gone_after_cleaning(), SEGMENTS - 1);
}
END_TEST

START_TEST(forced_cleaning_counts_what_the_slowest_group_had_not_read)
{
    conf->may_force = _i;
    open_and_fill();
    EXPECT_OK(rj_store_set_group_offset(store, "fast", "T", 0, MESSAGES, &err));
    EXPECT_OK(rj_store_set_group_offset(store, "slow", "T", 0, 25, &err));
    disk_used_bytes = 850000;
    ck_assert_int_eq(segments_gone_after_cleaning(), 0);
    disk_used_bytes = 850001;
    ck_assert_int_eq(segments_gone_after_cleaning(), _i ? SEGMENTS - 1 : 0);
    ck_assert_int_eq(figure("unconsumed_deleted"), _i ? MESSAGES - NUMBERED_PER_SEGMENT - 25 : 0);
    ck_assert_int_eq(was_logged("deleting 15 unconsumed messages of T"), _i);
}
END_TEST

START_TEST(a_full_disk_refuses_appends_until_there_is_room)
{
    conf->min_free_bytes = _i ? 500000 : 0;
    open_and_fill();
    disk_used_bytes = _i ? 500001 : 900001;
    rj_prepare_step(store);
    EXPECT_ERROR(try_put("T", 0, "body"), RJ_ENOSPC,
                 _i ? "diskMinFreeBytes=500000"
                    : "91% is used, over diskSpaceWarningLevelRatio=90");
    expect_numbered("T", 0, 0, MESSAGES);
    disk_used_bytes -= 1;
    rj_prepare_step(store);
    put_numbered("T", 0, 1);
    expect_numbered("T", 0, 0, MESSAGES + 1);
}
END_TEST

START_TEST(a_floor_in_free_bytes_replaces_the_ratios)
{
    conf->min_free_bytes = 1000;
    open_and_fill();
    disk_used_bytes = 998000;
    ck_assert_int_eq(segments_gone_after_cleaning(), 0);
    put_numbered("T", 0, 1);
    disk_used_bytes = 998002;
    ck_assert_int_eq(segments_gone_after_cleaning(), SEGMENTS);
}
END_TEST

START_TEST(the_cap_is_kept_by_deleting_or_else_by_refusing)
{
    conf->may_force = _i;
    conf->max_bytes = 4 * SEGMENT_BYTES;
    open_and_fill();
    ck_assert_int_eq(segments_gone_after_cleaning(), _i);
    if (!_i) {
        EXPECT_ERROR(try_put("T", 0, "body"), RJ_ENOSPC, "storeMaxBytes");
        return;
    }
    segments_gone_after_cleaning(); /* The queues' bytes have been counted by now. */
    ck_assert_int_le(figure("store_bytes"), conf->max_bytes);
    ck_assert_int_gt(figure("store_bytes"), conf->max_bytes - SEGMENT_BYTES);
}
END_TEST

START_TEST(bad_retention_settings_are_named)
{
    conf->max_bytes = SEGMENT_BYTES;
    EXPECT_ERROR(try_open(), RJ_EINVAL, "storeMaxBytes must hold 3 segments");
    conf->max_bytes = 0;
    EXPECT_OK(rj_store_conf_set(conf, "deleteWhen", "04; 24", &err));
    EXPECT_ERROR(try_open(), RJ_EINVAL, "deleteWhen has \"24\"");
}
END_TEST

START_TEST(a_quiet_queue_outlives_its_messages)
{
    open_with_topic(1);
    EXPECT_OK(rj_store_create_topic(store, "X", 1, &err));
    put_numbered("X", 0, 13);
    put_numbered("T", 0, MESSAGES);
    disk_used_bytes = 860000;
    ck_assert_int_gt(segments_gone_after_cleaning(), 0);
    expect_numbered("X", 0, 13, 13);
    (_i ? kill_store : close_store)();
    if (_i == 2)
        remove_file("consumequeue");
    open_store();
    expect_numbered("X", 0, 13, 13);
    put_numbered("X", 0, 2);
    close_store();
    open_store();
    expect_numbered("X", 0, 13, 15);
}
END_TEST

START_TEST(a_topic_with_a_shorter_retention_loses_its_messages_alone)
{
    open_with_topic(1);
    create_topic_kept_for("S", "{\"reserve.time\":\"2\"}");
    put_numbered("S", 0, 7);
    put_numbered("T", 0, 7);
    clock_ms += HOUR_MS;
    put_numbered("S", 0, 3);
    clock_ms += HOUR_MS + 1;
    ck_assert_int_eq(segments_gone_after_cleaning(), 0);
    ck_assert_int_eq(figure("unconsumed_deleted"), 7);
    kill_store();
    open_store();
    expect_numbered("S", 0, 7, 10);
    expect_numbered("T", 0, 0, 7);
}
END_TEST

START_TEST(a_topic_with_a_longer_retention_holds_segments_while_there_is_room)
{
    conf->retention_hours = 1;
    open_with_topic(1);
    create_topic_kept_for("L", "{\"reserve.time\":\"10\"}");
    put_numbered("T", 0, 2 * NUMBERED_PER_SEGMENT);
    put_numbered("L", 0, 1);
    put_numbered("T", 0, 2 * NUMBERED_PER_SEGMENT);
    disk_used_bytes = 760000;
    clock_ms += 9 * HOUR_MS;
    ck_assert_int_eq(segments_gone_after_cleaning(), 2);
    expect_numbered("L", 0, 0, 1);
    if (_i)
        clock_ms += HOUR_MS;
    else
        disk_used_bytes = 860000;
    ck_assert_int_eq(segments_gone_after_cleaning(), 4);
    expect_numbered("L", 0, 1, 1);
}
END_TEST

START_TEST(a_purge_empties_one_topic_for_good)
{
    open_and_fill();
    EXPECT_OK(rj_store_create_topic(store, "U", 1, &err));
    put_numbered("U", 0, 3);
    EXPECT_OK(rj_store_purge_topic(store, "T", &err));
    EXPECT_ERROR(rj_store_purge_topic(store, "V", &err), RJ_ENOTFOUND, "topic V");
    put_numbered("T", 0, 2);
    kill_store();
    remove_file("consumequeue");
    open_store();
    expect_numbered("T", 0, MESSAGES, MESSAGES + 2);
    expect_numbered("U", 0, 0, 3);
}
END_TEST

START_TEST(a_clock_that_was_years_ahead_costs_nothing_and_blocks_no_cleaning)
{
    const int64_t ten_years_ms = 3650 * (24 * HOUR_MS);
    conf->retention_hours = 1;
    disk_used_bytes = 760000;
    clock_ms += ten_years_ms;
    open_with_topic(1);
    put_numbered("T", 0, 2 * NUMBERED_PER_SEGMENT);
    clock_ms -= ten_years_ms;
    put_numbered("T", 0, 3 * NUMBERED_PER_SEGMENT);
    ck_assert_int_eq(segments_gone_after_cleaning(), 0);
    expect_numbered("T", 0, 0, MESSAGES);
    clock_ms += HOUR_MS;
    ck_assert_int_eq(segments_gone_after_cleaning(), SEGMENTS - 1);
}
END_TEST

START_TEST(a_read_under_way_outlives_its_segment)
{
    conf->reader_patience_ms = 0;
    open_and_fill();
    rj_cached_file *segment = rj_file_cache_find(&store->log.segments, (struct rj_file_key){0});
    ck_assert_ptr_nonnull(segment);
    disk_used_bytes = 860000;
    ck_assert_int_gt(segments_gone_after_cleaning(), 0);
    char bytes[NUMBERED_BYTES];
    struct rj_record record;
    EXPECT_OK(
        rj_file_gather(segment->file, bytes, &(struct rj_extent){0, sizeof bytes}, 1, true, &err));
    EXPECT_OK(rj_record_decode((rj_str){bytes, sizeof bytes}, &record, &err));
    EXPECT_OK(rj_record_verify(bytes, &record, true, &err));
    rj_file_cache_release(&store->log.segments, segment);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_checked_fixture(tests, use_scripted_machine, NULL);
    tcase_add_test(tests, expired_segments_go_at_the_set_hour);
    tcase_add_test(tests, queue_files_follow_the_log);
    tcase_add_loop_test(tests, damaged_entries_do_not_raise_a_floor_over_live_messages, 0, 2);
    tcase_add_test(tests, a_crowded_disk_loses_expired_segments_at_any_hour_in_batches);
    tcase_add_loop_test(tests, forced_cleaning_counts_what_the_slowest_group_had_not_read, 0, 2);
    tcase_add_loop_test(tests, a_full_disk_refuses_appends_until_there_is_room, 0, 2);
    tcase_add_test(tests, a_floor_in_free_bytes_replaces_the_ratios);
    tcase_add_loop_test(tests, the_cap_is_kept_by_deleting_or_else_by_refusing, 0, 2);
    tcase_add_test(tests, bad_retention_settings_are_named);
    tcase_add_loop_test(tests, a_quiet_queue_outlives_its_messages, 0, 3);
    tcase_add_test(tests, a_topic_with_a_shorter_retention_loses_its_messages_alone);
    tcase_add_loop_test(tests, a_topic_with_a_longer_retention_holds_segments_while_there_is_room,
                        0, 2);
    tcase_add_test(tests, a_purge_empties_one_topic_for_good);
    tcase_add_test(tests, a_clock_that_was_years_ahead_costs_nothing_and_blocks_no_cleaning);
    tcase_add_test(tests, a_read_under_way_outlives_its_segment);
}
