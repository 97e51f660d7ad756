/* Adopting the delayed, timed and half messages that Apache has left, and handing them back. */
#include <errno.h>
#include <stdio.h>

#include "common/json.h"
#include "storage/apache_settled.h"
#include "storage/append.h"
#include "storage/carry.h"
#include "storage/checkpoint.h"
#include "tests/unit/apache_waiters.h"

START_TEST(what_waits_is_found_by_apaches_rules)
{
    leave_all_kinds();
    if (_i)
        apache_stop();
    open_store();
    expect_all_kinds();
    int64_t bytes = store->pending.bytes;
    ck_assert_int_gt(bytes, 8 * RJ_RECORD_MIN_BYTES);
    kill_store();
    remove_file("consumequeue");
    open_store();
    expect_all_kinds();
    ck_assert_int_eq(store->pending.bytes, bytes);
}
END_TEST

START_TEST(few_notes_at_a_time_give_the_same_answer)
{
    leave_all_kinds();
    open_store();
    for (int64_t place = 0; place < 13; place++) {
        rj_pending_set_put(&store->pending.set, rj_pending_id_of(TIMERS, place), true, 0);
        rj_pending_set_put(&store->pending.set, rj_pending_id_of(HALVES, place % 9 + 1), true, 0);
    }
    struct rj_apache_turn turn = {.store = store, .notes_max = (size_t)_i};
    EXPECT_OK(rj_timer_progress_load(store, &turn.fired, &err));
    EXPECT_OK(rj_apache_drop_settled_timers(turn, &err));
    EXPECT_OK(rj_apache_drop_settled_halves(turn, &err));
    expect_all_kinds();
}
END_TEST

enum { COMMITS_IN_A_START_MAX = 7 };
static int commits_left;

static int count_down(rj_fs *fs)
{
    (void)fs;
    return commits_left-- > 0 ? 0 : EIO;
}

START_TEST(an_adoption_that_is_interrupted_is_repeated)
{
    leave_all_kinds();
    struct rj_fs_ops ops = rj_posix_fs_ops;
    rj_fs failing = {&ops};
    ops.before_commit = count_down;
    conf->fs = &failing;
    commits_left = _i / 2;
    if (try_open() == RJ_OK)
        kill_store();
    else
        ck_assert_int_lt(_i / 2, COMMITS_IN_A_START_MAX);
    conf->fs = NULL;
    if (_i % 2)
        apache_start(apache.log_end);
    open_store();
    expect_all_kinds();
}
END_TEST

START_TEST(a_delay_offset_past_the_end_is_clamped_and_saved)
{
    begin_apache("");
    apache_waiter(DELAYS, 0, "a", NULL);
    struct rj_record undue = {
        .topic = RJ_STR(RJ_TOPIC_DELAYS), .queue_offset = 1, .body = RJ_STR("b")};
    if (_i)
        apache_put_record(undue, PAIRS("DELAY", "1"), apache.now_ms + 3600000);
    apache_save("delayOffset.json", "{'offsetTable':{1:9223372036854775807,2:-5}}");
    open_as_broker();
    ck_assert_int_eq(saved_delay_offset(), 1);
    add_waiters(DELAYS, "c");
    hand_over(kill_store);
    open_store();
    EXPECT_LINE(DELAYS, _i ? "Abc" : "Ac");
}
END_TEST

/* Apache settles nothing in its turn, as 4.9 settles no timer. */
START_TEST(what_ramjet_settled_stays_settled)
{
    int line = _i % 3;
    conf->hand_back_max_bytes = 0;
    open_as_broker();
    add_waiters(line, "abc");
    settle(line, 1);
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    add_waiters(line, "de");
    settle(line, 2);
    settle(line, 3);
    hand_over(_i < 3 ? close_store : kill_store);
    struct rj_record copy = {.topic = RJ_STR("T"), .body = RJ_STR("copy")};
    char marker[] = {(char)('0' + line), ' ', '0', ' ', '1', '\0'};
    apache_put_record(copy, PAIRS("__SETTLES#", marker), 0);
    apache_stop();
    open_store();
    EXPECT_LINE(line, "aBCDe");
}
END_TEST

START_TEST(what_apache_settled_of_ramjets_is_settled)
{
    open_as_broker();
    for (int line = 0; line <= DELAYS; line++)
        add_waiters(line, "abc");
    hand_over(close_store);
    apache_waiter(TIMERS, 3, "x", PAIRS("TIMER_OUT_MS", LATER, "TIMER_DEL_UNIQKEY", "T+a"));
    apache_waiter(TIMERS, 4, "b", PAIRS("TIMER_OUT_MS", LATER, ROLLED));
    apache_has_fired(5, 2000);
    apache_waiter(HALVES, 3, "a", PAIRS(CHECKED));
    apache_op(0, "2");
    apache_save("delayOffset.json", "{'offsetTable':{1:2}}");
    open_store();
    EXPECT_LINE(TIMERS, "ABcXb");
    EXPECT_LINE(HALVES, "AbCa");
    EXPECT_LINE(DELAYS, "ABc");
}
END_TEST

START_TEST(a_waiter_whose_delivery_apache_cut_off_waits_again)
{
    conf->hand_back_max_bytes = 0;
    open_as_broker();
    add_waiters(TIMERS, "abc");
    settle(TIMERS, 1);
    int64_t cut = store->written;
    settle(TIMERS, 2);
    close_store();
    apache_start(cut);
    apache_waiter(TIMERS, 3, "d", PAIRS("TIMER_OUT_MS", LATER));
    apache_stop();
    open_store();
    ck_assert(was_logged("cut off records"));
    EXPECT_LINE(TIMERS, "aBcd");
}
END_TEST

START_TEST(a_stop_leaves_apache_only_what_waits)
{
    int line = _i ? TIMERS : DELAYS;
    open_as_broker();
    apache_has_fired(0, 1000);
    add_waiters(line, "abcde");
    settle(line, 0);
    settle(line, 2);
    for (int stop = 0; stop < 2; stop++) {
        close_store();
        open_as_broker();
        EXPECT_LINE(line, _i ? "ABCdeb" : "ABCDEbde");
        ck_assert_str_eq(line_from(line, handed_back(line)), _i ? "deb" : "bde");
    }
    ck_assert(!file_exists("timerwheel") && !was_logged("would find"));
}
END_TEST

START_TEST(ops_name_the_settled_halves_among_the_waiting)
{
    open_as_broker();
    add_waiters(HALVES, "abcde");
    settle(HALVES, 0);
    settle(HALVES, 3);
    rj_buf bytes = {0};
    struct rj_record record;
    rj_batch *batch = new_batch();
    EXPECT_OK(rj_pending_read(store, rj_pending_id_of(HALVES, 2), true, &bytes, &record, &err));
    EXPECT_OK(rj_pending_move(batch, rj_pending_id_of(HALVES, 2), &record, RJ_STR(""), &err));
    write_and_free(batch);
    close_store();
    open_as_broker();
    hand_over(close_store);
    open_store();
    EXPECT_LINE(HALVES, "AbCDec");
    ck_assert_int_eq(handed_back(HALVES), 1);
    ck_assert_int_eq(rj_apache_checked_offset(store, RJ_STR(RJ_TOPIC_OPS)), 0);
    ck_assert_int_eq(rj_apache_range(store, RJ_STR(RJ_TOPIC_OPS), 0).max, 2);
    for (int64_t op = 0; op < 2; op++) {
        struct rj_entry entry = filed_entry(RJ_TOPIC_OPS, 0, op);
        EXPECT_OK(rj_store_fetch_at(store, entry.log_offset, &bytes, &record, &err));
        EXPECT_STR(record.body, op ? "3" : "2");
    }
    rj_buf_free(&bytes);
}
END_TEST

START_TEST(past_the_bound_a_stop_warns_until_it_is_lifted)
{
    conf->hand_back_max_bytes = 200;
    open_as_broker();
    add_waiters(_i, "abcde");
    settle(_i, 2);
    settle(_i, 3);
    close_store();
    ck_assert(was_logged("would find 2") && was_logged("handBackMaxBytes=-1"));
    ck_assert_int_eq(was_logged("the recalled ones too"), _i == TIMERS);
    conf->hand_back_max_bytes = -1;
    open_as_broker();
    EXPECT_LINE(_i, "abCDe");
    ck_assert_int_eq(handed_back(_i), 0);
    close_store();
    open_store();
    const char *const handed[] = {"abCDe", "eab", "abe"};
    ck_assert_str_eq(line_from(_i, handed_back(_i)), handed[_i]);
    ck_assert_int_eq(rj_apache_range(store, RJ_STR(RJ_TOPIC_OPS), 0).max, _i == HALVES ? 2 : 0);
}
END_TEST

START_TEST(the_library_leaves_apaches_progress_alone_while_it_is_true)
{
    leave_all_kinds();
    apache_has_fired(12, _i ? 2000 : apache.now_ms - 3600000);
    apache_stop();
    for (int turn = 0; turn < 2; turn++) {
        open_store();
        put_numbered("T", 1, 1);
        close_store();
    }
    open_store();
    ck_assert_int_eq(rj_line_range(store, TIMERS).max, 13);
    ck_assert_int_eq(handed_back(HALVES), 1);
    ck_assert_int_eq(handed_back(DELAYS), 2);
    /* From a wheel that is too old, Apache would lose timers. */
    ck_assert_int_eq(handed_back(TIMERS), _i ? 1 : 12);
    ck_assert_int_eq(file_exists("timerwheel"), !_i);
    ck_assert_int_eq(was_logged("would find"), _i);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, what_waits_is_found_by_apaches_rules, 0, 2);
    tcase_add_loop_test(tests, few_notes_at_a_time_give_the_same_answer, 1, 4);
    tcase_add_loop_test(tests, an_adoption_that_is_interrupted_is_repeated, 0,
                        2 * (COMMITS_IN_A_START_MAX + 1));
    tcase_add_loop_test(tests, a_delay_offset_past_the_end_is_clamped_and_saved, 0, 2);
    tcase_add_loop_test(tests, what_ramjet_settled_stays_settled, 0, 6);
    tcase_add_test(tests, what_apache_settled_of_ramjets_is_settled);
    tcase_add_test(tests, a_waiter_whose_delivery_apache_cut_off_waits_again);
    tcase_add_loop_test(tests, a_stop_leaves_apache_only_what_waits, 0, 2);
    tcase_add_test(tests, ops_name_the_settled_halves_among_the_waiting);
    tcase_add_loop_test(tests, past_the_bound_a_stop_warns_until_it_is_lifted, 0, 3);
    tcase_add_loop_test(tests, the_library_leaves_apaches_progress_alone_while_it_is_true, 0, 2);
}
