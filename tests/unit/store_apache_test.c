/* Taking over the log and the queues that Apache's broker has left, and handing them back. */
#include "storage/checkpoint.h"
#include "storage/offsets.h"
#include "tests/unit/apache_double.h"

static bool has_topic(const char *name)
{
    struct rj_topic *topic = rj_store_topic(store, rj_str_of(name));
    rj_topic_release(topic);
    return topic != NULL;
}

/* A rebuild replays the whole log, so it must agree with what the import made of it. */
static void reopen_rebuilding(void)
{
    close_store();
    remove_file("consumequeue");
    open_store();
}

static int count_message(void *count, const rj_message *message)
{
    (void)message;
    ++*(int *)count;
    return 0;
}

static int count_with_key(const char *key)
{
    int count = 0;
    EXPECT_OK(rj_store_query(store, "T", key, 0, INT64_MAX, 1000, count_message, &count, &err));
    return count;
}

START_TEST(a_stopped_store_opens_with_its_own_file_sizes)
{
    begin_apache("TU");
    apache_put("T", 0, 0, 25);
    apache_put("T", 1, 0, 30);
    apache_save("consumerOffset.json", "{'offsetTable':{'T@G':{0:7,1:99},'gone@G':{0:1}}}");
    apache_stop();
    conf->segment_bytes = 1 << 20;
    conf->queue_file_bytes = 6000;
    open_store();
    expect_numbered("T", 0, 0, 25);
    expect_numbered("U", 1, 0, 0);
    ck_assert_int_eq(group_offset("T", 0), 7);
    ck_assert_int_eq(group_offset("T", 1), 30);
    ck_assert(!has_topic("gone"));
    ck_assert_int_eq(store->written, apache.log_end);
    put_numbered("T", 1, 30);
    kill_store();
    open_store();
    expect_numbered("T", 1, 0, 60);
}
END_TEST

START_TEST(only_the_end_of_the_log_is_read)
{
    begin_apache("T");
    apache_put("T", 0, 0, 100);
    apache.now_ms += 3600000;
    apache_put("T", 1, 0, 1);
    (_i ? apache_stop : apache_flush)();
    zero_file(segment_name(0), 0, SEGMENT_BYTES); /* Whoever reads this fails. */
    conf->index_enabled = false;                  /* Or it would be built. */
    open_store();
    expect_numbered("T", 1, 0, 1);
}
END_TEST

START_TEST(going_back_and_forth_keeps_all_that_was_added)
{
    open_with_topic(2);
    for (int64_t count = 0; count < 120; count += 30) {
        put_numbered("T", 0, 13);
        hand_over(close_store);
        ck_assert(rj_entry_is_set(filed_entry("T", 0, count + 12)));
        apache_put("T", 0, count + 13, count + 30);
        if (count % 60 == 0)
            apache_stop();
        open_store();
        expect_numbered("T", 0, 0, count + 30);
    }
    ck_assert(!was_logged("cut off"));

    /* Ramjet's first records are still held to their whole checksum. */
    write_file(segment_name(0), 40, RJ_STR("x")); /* The born time. */
    EXPECT_ERROR(rj_store_read(store, "T", 0, 0, 1, count_message, &(int){0}, &err), RJ_ECORRUPT,
                 "record's checksum");
}
END_TEST

START_TEST(nothing_is_imported_unless_apache_has_run)
{
    open_with_topic(1);
    for (int turn = 0; turn < 4; turn++) {
        put_numbered("T", 0, 1);
        (turn % 2 ? kill_store : close_store)();
        open_store();
    }
    ck_assert(!was_logged("taking over"));
}
END_TEST

/* Operators remove these files. */
START_TEST(any_one_sign_shows_that_apache_has_run)
{
    open_with_topic(1);
    put_numbered("T", 0, 1);
    hand_over(_i < 3 ? close_store : kill_store);
    apache_put("T", 0, 1, 3);
    apache_flush();
    const char *signs[] = {"lock", "checkpoint", "abort"};
    for (int sign = 0; sign < 3; sign++) {
        if (sign != _i % 3)
            remove_file(signs[sign]);
    }
    open_store();
    expect_numbered("T", 0, 0, 3);
}
END_TEST

START_TEST(a_store_without_queues_has_them_rebuilt)
{
    begin_apache("T");
    apache_put("T", 0, 0, 50);
    apache_stop();
    remove_file("consumequeue");
    remove_file(segment_name(0));
    open_store();
    expect_numbered("T", 0, NUMBERED_PER_SEGMENT, 50);
}
END_TEST

START_TEST(what_apache_has_expired_stays_gone_and_numbering_goes_on)
{
    open_with_topic(2);
    put_numbered("T", 1, 5);
    put_numbered("T", 0, 30);
    hand_over(close_store);
    apache_put("T", 0, 30, 50);
    remove_file(segment_name(0));
    remove_file(queue_file_name("T", 0, 0));
    apache_stop();
    open_store();
    expect_numbered("T", 0, 15, 50);
    expect_numbered("T", 1, 5, 5);
}
END_TEST

START_TEST(a_queue_may_begin_with_blanks)
{
    apache_start(5 * SEGMENT_BYTES);
    apache_save_topics("T");
    apache_put("T", 0, 107, 133);
    if (_i)
        apache_stop();
    open_store();
    expect_numbered("T", 0, 107, 133);
}
END_TEST

START_TEST(topics_that_apache_deleted_or_made_anew_follow_it)
{
    open_with_topic(2);
    EXPECT_OK(rj_store_create_topic(store, "U", 1, &err));
    put_numbered("U", 0, 3);
    put_numbered("T", 1, 4);
    put_numbered("T", 0, 8);
    EXPECT_OK(rj_store_set_group_offset(store, "G", "T", 0, 2, &err));
    hand_over(close_store);
    remove_file("consumequeue");
    apache_save_topics("T");
    apache_save("consumerOffset.json", "{'offsetTable':{}}");
    apache_put("T", 0, 0, 3);
    if (_i)
        apache_stop();
    open_store();
    for (int turn = 0; turn < 2; turn++) {
        ck_assert(!has_topic("U"));
        expect_numbered("T", 0, 0, 3);
        expect_numbered("T", 1, 0, 0);
        ck_assert_int_eq(group_offset("T", 0), -1);
        reopen_rebuilding();
    }
}
END_TEST

/* Apache 4.9 does this at a long topic. It erases neither the records nor their entries. */
START_TEST(apache_may_cut_ramjets_records_and_write_over_them)
{
    open_with_topic(2);
    put_numbered("T", 0, 25);
    int64_t cut = store->written;
    put_numbered("T", 1, 10);
    close_store();
    apache_start(cut);
    apache.keys = "k";
    int64_t end = _i ? 70 : 27;
    apache_put("T", 0, 25, end);
    apache_stop();
    open_store();
    ck_assert(was_logged("cut off records"));
    expect_numbered("T", 0, 0, end);
    expect_numbered("T", 1, 0, 0);
    put_numbered("T", 1, 2);
    reopen_rebuilding();
    expect_numbered("T", 1, 0, 2);
}
END_TEST

START_TEST(after_a_kill_what_apache_never_saw_is_kept)
{
    open_with_topic(2);
    put_numbered("T", 0, 5);
    EXPECT_OK(rj_store_set_group_offset(store, "G", "T", 0, 1, &err));
    close_store();
    open_store();
    EXPECT_OK(rj_store_create_topic(store, "U", 1, &err));
    put_numbered("U", 0, 30);
    put_numbered("T", 0, 5);
    EXPECT_OK(rj_store_set_group_offset(store, "G", "T", 0, 9, &err));
    EXPECT_OK(rj_store_save_offsets(store, &err));
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    hand_over(kill_store);
    apache_save_topics("TV");
    apache_save("consumerOffset.json", "{'offsetTable':{'T@G':{0:3,1:2}}}");
    apache_put("T", 1, 0, 4);
    apache_stop();
    open_store();
    ck_assert(has_topic("V"));
    expect_numbered("U", 0, 0, 30);
    expect_numbered("T", 0, 0, 10);
    expect_numbered("T", 1, 0, 4);
    ck_assert_int_eq(group_offset("T", 0), 9);
    ck_assert_int_eq(group_offset("T", 1), 2);
}
END_TEST

/* Ramjet is killed with entries 2 to 7 in no file, and Apache's recovery finds only the last two.
 */
START_TEST(entries_that_apache_skipped_come_back_unless_it_has_reused_their_numbers)
{
    open_with_topic(1);
    put_numbered("T", 0, 2);
    close_store();
    open_store();
    put_numbered("T", 0, 6);
    hand_over(kill_store);
    for (int64_t number = 2; number < 4; number++) {
        char bytes[RJ_ENTRY_BYTES];
        rj_entry_put(bytes, (struct rj_entry){(number + 4) * NUMBERED_BYTES, NUMBERED_BYTES, 0});
        write_file(queue_file_name("T", 0, 0), number * RJ_ENTRY_BYTES,
                   (rj_str){bytes, sizeof bytes});
    }
    apache_put("T", 0, 4, 4 + _i);
    apache_stop();
    open_store();
    ck_assert_int_eq(was_logged("queue 0 of T twice from 4 on"), _i);
    int count = 0;
    EXPECT_OK(rj_store_read(store, "T", 0, 0, 100, count_message, &count, &err));
    ck_assert_int_eq(count, _i ? 5 : 8);
    if (!_i)
        expect_numbered("T", 0, 0, 8);
}
END_TEST

START_TEST(a_purge_outlasts_apaches_turn)
{
    open_with_topic(1);
    put_numbered("T", 0, 5);
    EXPECT_OK(rj_store_purge_topic(store, "T", &err));
    hand_over(_i ? close_store : kill_store);
    apache.is_lagging = !_i;
    apache_put("T", 0, 5, 7);
    apache_stop();
    open_store();
    expect_numbered("T", 0, 5, 7);
}
END_TEST

START_TEST(queues_of_no_topic_are_kept_out_of_sight)
{
    begin_apache("T");
    apache_put("U", 1, 0, 12);
    apache_stop();
    open_store();
    ck_assert(was_logged("topics.json lacks U"));
    ck_assert(!has_topic("U"));
    reopen_rebuilding();
    hand_over(close_store);
    apache_put("U", 1, 12, 13);
    apache_stop();
    open_store();
    ck_assert(!has_topic("U"));
    EXPECT_OK(rj_store_create_topic(store, "U", 2, &err));
    expect_numbered("U", 1, 0, 13);
}
END_TEST

START_TEST(waiters_are_adopted_from_queues_that_lag)
{
    begin_apache("");
    apache_save("delayOffset.json", "{'offsetTable':{3:2}}");
    apache.is_lagging = true;
    apache_put("SCHEDULE_TOPIC_XXXX", 2, 0, 7);
    int64_t stored_ms = apache.now_ms;
    apache_put("RMQ_SYS_TRANS_HALF_TOPIC", 0, 0, 4);
    apache_save("consumerOffset.json",
                "{'offsetTable':{'RMQ_SYS_TRANS_HALF_TOPIC@CID_RMQ_SYS_TRANS':{0:1}}}");
    apache_put("rmq_sys_wheel_timer", 0, 0, 2);
    conf->apache_compatibility = RJ_APACHE_4_9;
    open_store();
    close_store();
    ck_assert(was_logged("5 delayed, 2 timed and 3 half"));
    ck_assert(was_logged("4.9 cannot deliver the 2 timed"));
    ck_assert_int_eq(filed_entry("SCHEDULE_TOPIC_XXXX", 2, 6).tag_code, stored_ms + 10000);
}
END_TEST

START_TEST(an_index_that_apache_may_not_have_synced_is_rebuilt)
{
    open_with_topic(1);
    for (int i = 0; i < INDEX_ENTRIES + 20; i++)
        put("T", 0, "m", (const char *[]){"KEYS", "k", NULL});
    rj_path open_file;
    close_store();
    open_store();
    rj_path_format(&open_file, "index/%" PRId64, store->key_index.state.open_name);
    hand_over(close_store);
    apache.keys = "k";
    apache_put("T", 0, INDEX_ENTRIES + 20, INDEX_ENTRIES + 25);
    zero_file(open_file.text, RJ_INDEX_HEADER_BYTES, INDEX_SLOTS * RJ_INDEX_SLOT_BYTES);
    open_store();
    ck_assert_int_eq(count_with_key("k"), INDEX_ENTRIES + 25);
}
END_TEST

START_TEST(after_a_clean_stop_the_index_is_believed_unless_it_lacks_a_key)
{
    open_with_topic(1);
    put("T", 0, "m", (const char *[]){"KEYS", "k", NULL});
    hand_over(close_store);
    apache.keys = _i ? "k" : NULL;
    apache_put("T", 0, 1, 70);
    apache_stop();
    if (!_i)
        zero_file(segment_name(SEGMENT_BYTES), 0, SEGMENT_BYTES); /* Whoever reads this fails. */
    open_store();
    ck_assert_int_eq(count_with_key("k"), _i ? 70 : 1);
}
END_TEST

START_TEST(the_setting_for_4_9_keeps_long_topics_out)
{
    char topic[RJ_TOPIC_MAX_BYTES + 2] = {0};
    memset(topic, 'L', RJ_TOPIC_MAX_BYTES + 1);
    EXPECT_OK(rj_store_conf_set(conf, "apacheCompatibility", "4.9", &err));
    open_store();
    struct rj_topic_conf settings = {.name = rj_str_of(topic), .write_queue_count = 1};
    EXPECT_OK(rj_store_put_topics(store, &settings, 1, &err));
    EXPECT_OK(rj_store_create_topic(store, topic + 1, 1, &err));
    EXPECT_OK(try_put(topic + 1, 0, "m"));
    EXPECT_ERROR(try_put(topic, 0, "m"), RJ_ETOOBIG, "apacheCompatibility");
    close_store();

    conf->apache_compatibility = RJ_APACHE_5;
    open_store();
    EXPECT_OK(try_put(topic, 0, "m"));
    close_store();
    ck_assert(!was_logged("4.9 cannot read"));
    conf->apache_compatibility = RJ_APACHE_4_9;
    open_store();
    ck_assert(was_logged("4.9 cannot read"));
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_test(tests, a_stopped_store_opens_with_its_own_file_sizes);
    tcase_add_loop_test(tests, only_the_end_of_the_log_is_read, 0, 2);
    tcase_add_test(tests, going_back_and_forth_keeps_all_that_was_added);
    tcase_add_test(tests, nothing_is_imported_unless_apache_has_run);
    tcase_add_loop_test(tests, any_one_sign_shows_that_apache_has_run, 0, 5);
    tcase_add_test(tests, a_store_without_queues_has_them_rebuilt);
    tcase_add_test(tests, what_apache_has_expired_stays_gone_and_numbering_goes_on);
    tcase_add_loop_test(tests, a_queue_may_begin_with_blanks, 0, 2);
    tcase_add_loop_test(tests, topics_that_apache_deleted_or_made_anew_follow_it, 0, 2);
    tcase_add_loop_test(tests, apache_may_cut_ramjets_records_and_write_over_them, 0, 2);
    tcase_add_test(tests, after_a_kill_what_apache_never_saw_is_kept);
    tcase_add_loop_test(
        tests, entries_that_apache_skipped_come_back_unless_it_has_reused_their_numbers, 0, 2);
    tcase_add_loop_test(tests, a_purge_outlasts_apaches_turn, 0, 2);
    tcase_add_test(tests, queues_of_no_topic_are_kept_out_of_sight);
    tcase_add_test(tests, waiters_are_adopted_from_queues_that_lag);
    tcase_add_test(tests, an_index_that_apache_may_not_have_synced_is_rebuilt);
    tcase_add_loop_test(tests, after_a_clean_stop_the_index_is_believed_unless_it_lacks_a_key, 0,
                        2);
    tcase_add_test(tests, the_setting_for_4_9_keeps_long_topics_out);
}
