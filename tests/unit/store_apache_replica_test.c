/* The store as the slave of an Apache master, and as the master of Apache's slaves. */
#include "storage/apache_echo.h"
#include "storage/apache_renumber.h"
#include "storage/apache_settled.h"
#include "storage/apache_trail.h"
#include "storage/apache_wheel.h"
#include "storage/append.h"
#include "storage/carry.h"
#include "storage/checkpoint.h"
#include "storage/offsets.h"
#include "storage/pending_state.h"
#include "tests/unit/apache_waiters.h"

#define HOUR_MS INT64_C(3600000)

static char master_log[16 * SEGMENT_BYTES];

/* Takes what the double has written for the master's log, and opens an empty slave in its place. */
static void become_slave(void)
{
    for (int64_t at = 0; at < apache.log_end; at += SEGMENT_BYTES)
        read_file(segment_name(at), 0, master_log + at, SEGMENT_BYTES);
    const char *files[] = {"commitlog",  "consumequeue", "config",    "lock",
                           "checkpoint", "abort",        "timerwheel"};
    for (size_t i = 0; i < RJ_COUNT(files); i++) {
        if (file_exists(files[i]))
            remove_file(files[i]);
    }
    conf->is_replica = true;
    open_store();
    const char *topics[] = {RJ_TOPIC_HALVES, RJ_TOPIC_TIMERS,  RJ_TOPIC_DELAYS,
                            RJ_TOPIC_OPS,    RJ_TOPIC_SETTLED, "T"};
    for (size_t i = 0; i < RJ_COUNT(topics); i++) {
        struct rj_topic_conf topic = {.name = rj_str_of(topics[i]), 3, 3, RJ_PERM_READ};
        EXPECT_OK(rj_apache_put_topics(store, &topic, 1, &err));
    }
    EXPECT_OK(rj_apache_trail_begin(store, &err));
}

static void receive_up_to(int64_t end)
{
    int64_t from = store->written, taken;
    rj_str bytes = {master_log + from, (size_t)(end - from)};
    EXPECT_OK(rj_store_write_raw(store, from, bytes, false, &taken, &err));
    ck_assert_int_eq(store->written, end);
}

static void follow_all_kinds(void)
{
    leave_all_kinds();
    become_slave();
    receive_up_to(apache.log_end);
}

/* What leave_all_kinds has in Apache's files. */
static const struct rj_apache_progress all_kinds_progress = {{1, 12, 2}, 1, 2000};

START_TEST(a_slave_adopts_by_its_masters_progress_however_it_ended)
{
    follow_all_kinds();
    EXPECT_OK(rj_apache_trail_advance(store, &all_kinds_progress, 0, &err));
    EXPECT_LINE(TIMERS, "Abccdecdxxxxf");
    EXPECT_LINE(HALVES, "Abcdefgabc");
    EXPECT_LINE(DELAYS, "DDd");
    EXPECT_OK(rj_store_save_offsets(store, &err));
    (_i == 0 ? kill_store : close_store)();
    ck_assert(!was_logged("would find"));
    if (_i == 2) /* Apache runs as a slave for a while. */
        apache_start(apache.log_end);
    conf->is_replica = false;
    open_store();
    expect_all_kinds();
    ck_assert(!rj_apache_trail_exists(store));
}
END_TEST

START_TEST(what_ramjet_once_settled_in_the_masters_log_stays_settled)
{
    begin_apache("T");
    for (int place = 0; place < 3; place++) {
        const char key[] = {(char)('a' + place), '\0'};
        apache_waiter(TIMERS, place, key, PAIRS("TIMER_OUT_MS", LATER));
        apache_waiter(HALVES, place, key, NULL);
    }
    apache_waiter(TIMERS, 3, "a", PAIRS("TIMER_OUT_MS", LATER, "__ORIGIN#", "0"));
    apache_put_record((struct rj_record){.topic = RJ_STR(RJ_TOPIC_SETTLED)},
                      PAIRS("__SETTLES#", "1 1 100"), 0);
    apache_put_record((struct rj_record){.topic = RJ_STR("T")}, PAIRS("__SETTLES#", "1 2 100"), 0);
    apache_waiter(HALVES, 3, "b", NULL);
    apache_put_record((struct rj_record){.topic = RJ_STR(RJ_TOPIC_OPS), .body = RJ_STR("1")},
                      PAIRS("TAGS", "d", "__HANDBACK#", "1"), 0);
    become_slave();
    receive_up_to(apache.log_end);
    close_store();
    open_store();
    EXPECT_LINE(TIMERS, "ABca");
    EXPECT_LINE(HALVES, "aBcb");
}
END_TEST

START_TEST(a_verdict_holds_for_copies_that_come_after_a_restart)
{
    begin_apache("T");
    apache_waiter(HALVES, 0, "a", NULL);
    apache_op(0, "0");
    int64_t restart = apache.log_end;
    apache_waiter(HALVES, 1, "a", PAIRS(CHECKED));
    become_slave();
    receive_up_to(restart);
    close_store();
    open_store();
    EXPECT_OK(rj_apache_trail_begin(store, &err));
    receive_up_to(apache.log_end);
    EXPECT_OK(rj_apache_trail_advance(store, &(struct rj_apache_progress){{1}, 1, 0}, 0, &err));
    close_store();
    open_store();
    EXPECT_LINE(HALVES, "AA");
}
END_TEST

START_TEST(a_stopped_slave_leaves_apache_every_timer_that_may_wait)
{
    follow_all_kinds();
    EXPECT_OK(rj_apache_trail_advance(store, &all_kinds_progress, 0, &err));
    close_store();
    open_store();
    ck_assert_int_eq(handed_back(TIMERS), 1);
    ck_assert_int_eq(handed_back(HALVES), 1);
    ck_assert_int_eq(handed_back(DELAYS), 2);
}
END_TEST

START_TEST(progress_past_the_end_of_a_line_settles_nothing)
{
    follow_all_kinds();
    const struct rj_apache_progress wild = {{11, INT64_MAX, 4}, 9, INT64_MAX};
    EXPECT_OK(rj_apache_trail_advance(store, &wild, 0, &err));
    ck_assert_int_eq(store->pending.set.count, 13 + 10 + 3);
    close_store();
    open_store();
    EXPECT_LINE(DELAYS, "ddd");
    EXPECT_LINE(TIMERS, "abCcDEcDXXXXf");
}
END_TEST

START_TEST(what_has_left_the_masters_log_pins_no_segment)
{
    follow_all_kinds();
    bool is_clear;
    EXPECT_OK(rj_carry_past(store, SEGMENT_BYTES, &is_clear, &err));
    ck_assert(!is_clear);
    EXPECT_OK(rj_apache_trail_advance(store, &(struct rj_apache_progress){0}, SEGMENT_BYTES, &err));
    EXPECT_OK(rj_carry_past(store, SEGMENT_BYTES, &is_clear, &err));
    ck_assert(is_clear);
    EXPECT_LINE(DELAYS, "ddd");
}
END_TEST

START_TEST(an_exact_set_from_a_ramjet_master_ends_the_trail)
{
    begin_apache("T");
    apache_waiter(DELAYS, 0, "d", NULL);
    become_slave();
    receive_up_to(apache.log_end);
    ck_assert(rj_apache_trail_exists(store));
    EXPECT_OK(rj_pending_replace(store, RJ_NO_STR, 0, &err));
    ck_assert(!rj_apache_trail_exists(store));
}
END_TEST

static void renumber(int32_t queue_id, int64_t master_min_log_offset)
{
    struct rj_topic *topic = rj_store_topic(store, RJ_STR("T"));
    EXPECT_OK(rj_store_commit_offset(store, RJ_STR("G"), topic, queue_id, 1, &err));
    EXPECT_OK(rj_apache_renumber(store, topic, queue_id, master_min_log_offset, &err));
    rj_topic_release(topic);
}

START_TEST(a_queue_that_counts_anew_takes_those_of_its_deleted_topic_along)
{
    begin_apache("T");
    apache_put("T", 1, 0, 12);
    apache_put("T", 0, 0, 25);
    apache_put("T", 1, 12, 14);
    apache_put("T", 2, 0, 2); /* The new topic has a queue more. */
    int64_t collision = apache_put("T", 0, 0, 1);
    apache_put("T", 0, 1, 3);
    become_slave();
    receive_up_to(collision);
    if (_i > 0)
        EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    renumber(0, 0);
    receive_up_to(apache.log_end);
    if (_i > 1) {
        kill_store();
        if (_i > 2)
            remove_file("consumequeue");
        open_store();
    }
    expect_numbered("T", 0, 0, 3);
    expect_numbered("T", 1, 0, 0);
    expect_numbered("T", 2, 0, 2);
    ck_assert_int_eq(group_offset("T", 0), 0);
}
END_TEST

START_TEST(a_queue_that_expired_on_the_master_counts_anew_alone)
{
    begin_apache("T");
    apache_put("T", 1, 0, 2);
    apache_put("T", 0, 0, 2);
    apache_put("T", 1, 2, 25);
    int64_t collision = apache_put("T", 0, 0, 1);
    become_slave();
    receive_up_to(collision);
    renumber(0, SEGMENT_BYTES);
    receive_up_to(apache.log_end);
    expect_numbered("T", 0, 0, 1);
    expect_numbered("T", 1, 0, 25);
}
END_TEST

START_TEST(a_topic_is_retired_only_if_it_has_no_record_since_the_listing)
{
    begin_apache("T");
    int64_t last = apache_put("T", 0, 0, 3), end = apache.log_end;
    apache_put("T", 0, 0, 2);
    become_slave();
    receive_up_to(end);
    bool is_deleted;
    for (int64_t listed = last; listed <= end + NUMBERED_BYTES; listed += 2 * NUMBERED_BYTES) {
        EXPECT_OK(rj_apache_retire(store, RJ_STR("T"), listed, &is_deleted, &err));
        ck_assert(!is_deleted);
    }
    EXPECT_OK(rj_apache_retire(store, RJ_STR("T"), end, &is_deleted, &err));
    ck_assert(is_deleted && !rj_store_topic(store, RJ_STR("T")));
    kill_store();
    open_store();
    struct rj_topic_conf successor = {.name = RJ_STR("T"), 1, 1, RJ_PERM_READ};
    EXPECT_OK(rj_apache_put_topics(store, &successor, 1, &err));
    ck_assert_int_eq(rj_topic_find(store, successor.name)->created_log_offset, end);
    receive_up_to(apache.log_end);
    expect_numbered("T", 0, 0, 2);
}
END_TEST

/* Until the slaves have what the step itself has written. */
static struct rj_apache_progress echo(void)
{
    struct rj_apache_progress progress;
    for (int step = 0; step < 3; step++)
        EXPECT_OK(rj_apache_echo_step(store, store->written, &err));
    ck_assert(rj_apache_echo_progress(store, &progress));
    return progress;
}

static const char *bodies_of(const char *topic, int64_t from)
{
    static char text[100];
    char *at = text;
    struct rj_fetch fetch = {.topic = rj_topic_find(store, rj_str_of(topic)),
                             .queue_offset = from,
                             .max_count = 10,
                             .max_examined = 10,
                             .max_bytes = SEGMENT_BYTES,
                             .may_wait = true};
    rj_buf bytes = {0};
    EXPECT_OK(rj_store_fetch(store, &fetch, &bytes, &err));
    struct rj_record record;
    for (size_t done = 0; done < bytes.size; done += record.size_bytes) {
        EXPECT_OK(rj_record_decode((rj_str){bytes.data + done, bytes.size - done}, &record, &err));
        at = rj_put_str(at, record.body);
    }
    *at = '\0';
    rj_buf_free(&bytes);
    return text;
}

START_TEST(each_settled_half_gets_one_op)
{
    open_as_broker();
    add_waiters(HALVES, "abcd");
    settle(HALVES, 0);
    settle(HALVES, 2);
    ck_assert_int_eq(echo().passed[HALVES], 1);
    add_waiters(HALVES, "ef");
    settle(HALVES, 4);
    settle(HALVES, 1);
    struct rj_apache_progress progress = echo();
    ck_assert_str_eq(bodies_of(RJ_TOPIC_OPS, 0), "214");
    ck_assert_int_eq(progress.passed[HALVES], 3);
    ck_assert_int_eq(progress.passed_ops, 0);
    settle(HALVES, 3);
    settle(HALVES, 5);
    progress = echo();
    ck_assert_int_eq(progress.passed[HALVES], 6);
    ck_assert_str_eq(bodies_of(RJ_TOPIC_OPS, progress.passed_ops), "1435");
}
END_TEST

START_TEST(progress_waits_for_the_slaves_to_have_the_deliveries)
{
    open_as_broker();
    add_waiters(DELAYS, "ab");
    struct rj_apache_progress progress;
    ck_assert(!rj_apache_echo_progress(store, &progress));
    ck_assert_int_eq(echo().passed[DELAYS], 0);
    int64_t before = store->written;
    settle(DELAYS, 0);
    for (int step = 0; step < 3; step++)
        EXPECT_OK(rj_apache_echo_step(store, before, &err));
    ck_assert(rj_apache_echo_progress(store, &progress));
    ck_assert_int_eq(progress.passed[DELAYS], 0);
    ck_assert_int_eq(echo().passed[DELAYS], 1);
    EXPECT_OK(rj_apache_echo_step(store, 0, &err)); /* An empty slave has joined. */
    ck_assert(!rj_apache_echo_progress(store, &progress));
}
END_TEST

static void add_timer(const char *key, int64_t due_ms)
{
    rj_batch *batch = new_batch();
    struct rj_record record = {.topic = RJ_STR(RJ_TOPIC_TIMERS),
                               .born_host = RJ_NO_HOST,
                               .store_host = RJ_NO_HOST,
                               .body = rj_str_of(key)};
    rj_properties_add(&batch->properties, RJ_PROPERTY_UNIQUE_KEY, record.body);
    rj_properties_add(&batch->properties, RJ_STR("REAL_TOPIC"), RJ_STR("T"));
    rj_properties_add_int(&batch->properties, RJ_STR("TIMER_OUT_MS"), due_ms - 1000);
    rj_properties_add_int(&batch->properties, RJ_PROPERTY_DUE, due_ms);
    EXPECT_OK(rj_batch_add_addressed(batch, record, &batch->properties, &err));
    write_and_free(batch);
}

static struct rj_timer_progress turn_wheel(void)
{
    struct rj_timer_progress progress = {0};
    EXPECT_OK(rj_apache_wheel_turn(store, &progress, &err));
    return progress;
}

START_TEST(the_slot_stays_at_a_timer_that_is_late)
{
    use_scripted_machine();
    open_as_broker();
    int64_t start_ms = clock_ms;
    add_timer("a", start_ms + HOUR_MS);
    add_timer("b", start_ms + 5000);
    clock_ms += 60500;
    ck_assert_int_eq(turn_wheel().slot_ms, start_ms + 4000);
    settle(TIMERS, 1);
    ck_assert_int_eq(turn_wheel().slot_ms, start_ms + 60000);
    ck_assert_int_eq(turn_wheel().queue_offset, 2);
    add_waiters(TIMERS, "c"); /* Its entry has no time. */
    ck_assert_int_eq(turn_wheel().slot_ms, 0);
}
END_TEST

START_TEST(a_far_timer_is_rolled_before_apache_would_lose_it)
{
    use_scripted_machine();
    open_as_broker();
    add_timer("a", clock_ms + 47 * HOUR_MS);
    add_timer("b", clock_ms + 50 * HOUR_MS);
    add_timer("c", clock_ms + 200 * HOUR_MS);
    const struct {
        int hours;
        const char *line;
    } stages[] = {{23, "abc"}, {1, "aBcb"}, {23, "aBcb"}, {1, "aBCbc"}};
    for (size_t i = 0; i < RJ_COUNT(stages); i++) {
        clock_ms += stages[i].hours * HOUR_MS;
        turn_wheel();
        EXPECT_LINE(TIMERS, stages[i].line);
    }
}
END_TEST

START_TEST(a_recall_is_a_cancel_by_apaches_rules)
{
    open_as_broker();
    int64_t due_ms = rj_store_now_ms(store) / 1000 * 1000 + HOUR_MS;
    add_timer("a", due_ms);
    add_timer("b", due_ms);
    settle(TIMERS, 0);
    echo();
    EXPECT_LINE(TIMERS, "Ab00");
    settle(TIMERS, 2);
    echo();
    ck_assert_int_eq(rj_line_range(store, TIMERS).max, 4);
    rj_pending_set_put(&store->pending.set, rj_pending_id_of(TIMERS, 0), true, 0);
    EXPECT_OK(rj_apache_drop_settled_timers((struct rj_apache_turn){.store = store}, &err));
    ck_assert_int_eq(rj_line_front(store, TIMERS), 1);
    ck_assert_int_eq(store->pending.set.count, 1);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, a_slave_adopts_by_its_masters_progress_however_it_ended, 0, 3);
    tcase_add_test(tests, what_ramjet_once_settled_in_the_masters_log_stays_settled);
    tcase_add_test(tests, a_verdict_holds_for_copies_that_come_after_a_restart);
    tcase_add_test(tests, a_stopped_slave_leaves_apache_every_timer_that_may_wait);
    tcase_add_test(tests, progress_past_the_end_of_a_line_settles_nothing);
    tcase_add_test(tests, what_has_left_the_masters_log_pins_no_segment);
    tcase_add_test(tests, an_exact_set_from_a_ramjet_master_ends_the_trail);
    tcase_add_loop_test(tests, a_queue_that_counts_anew_takes_those_of_its_deleted_topic_along, 0,
                        4);
    tcase_add_test(tests, a_queue_that_expired_on_the_master_counts_anew_alone);
    tcase_add_test(tests, a_topic_is_retired_only_if_it_has_no_record_since_the_listing);
    tcase_add_test(tests, each_settled_half_gets_one_op);
    tcase_add_test(tests, progress_waits_for_the_slaves_to_have_the_deliveries);
    tcase_add_test(tests, the_slot_stays_at_a_timer_that_is_late);
    tcase_add_test(tests, a_far_timer_is_rolled_before_apache_would_lose_it);
    tcase_add_test(tests, a_recall_is_a_cancel_by_apaches_rules);
}
