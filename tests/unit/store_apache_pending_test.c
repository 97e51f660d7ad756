/* Adopting the delayed, timed and half messages that Apache has left, and handing them back. */
#include <errno.h>
#include <stdio.h>

#include "common/json.h"
#include "storage/apache_settled.h"
#include "storage/append.h"
#include "storage/carry.h"
#include "storage/checkpoint.h"
#include "tests/unit/apache_double.h"

enum { HALVES = RJ_LINE_HALVES, TIMERS = RJ_LINE_TIMERS, DELAYS = RJ_LINE_FIRST_DELAY };
#define PAIRS(...) ((const char *[]){__VA_ARGS__, NULL})
#define LATER "4000000000000" /* A slot that is far off. */
#define ROLLED "TIMER_ROLL_TIMES", "1"
#define CHECKED "TRANSACTION_CHECK_TIMES", "1"

/* A message's body is its key, and one letter. */
static void apache_waiter(int line, int64_t place, const char *key, const char *const *more)
{
    const char *pairs[16] = {"UNIQ_KEY", key, "REAL_TOPIC", "T"};
    for (size_t i = 0; more && more[i]; i++)
        pairs[4 + i] = more[i];
    struct rj_record record = {.topic = rj_topic_of_line(line),
                               .queue_id = rj_queue_of_line(line),
                               .queue_offset = place,
                               .body = rj_str_of(key)};
    apache_put_record(record, pairs, 0);
}

static void apache_op(int64_t place, const char *body)
{
    struct rj_record op = {
        .topic = RJ_STR(RJ_TOPIC_OPS), .queue_offset = place, .body = rj_str_of(body)};
    apache_put_record(op, PAIRS("TAGS", "d"), 0);
}

static void apache_has_fired(int64_t queue_offset, int64_t slot_ms)
{
    char bytes[56] = {0};
    rj_put_64(bytes, slot_ms);
    rj_put_64(rj_put_64(bytes + 16, queue_offset + 1), queue_offset);
    apache_save("timercheck", " ");
    write_file("config/timercheck", 0, (rj_str){bytes, sizeof bytes});
    write_file("timerwheel", 0, RJ_STR("wheel"));
}

static void open_as_broker(void)
{
    open_store();
    rj_store_allow_carrying(store);
    const char *topics[] = {RJ_TOPIC_HALVES, RJ_TOPIC_TIMERS, RJ_TOPIC_DELAYS, RJ_TOPIC_SETTLED};
    for (size_t i = 0; i < RJ_COUNT(topics); i++) {
        struct rj_topic_conf topic = {.name = rj_str_of(topics[i]), .write_queue_count = 1};
        EXPECT_OK(rj_store_put_topics(store, &topic, 1, &err));
    }
}

static rj_batch *new_batch(void)
{
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    return batch;
}

static void write_and_free(rj_batch *batch)
{
    EXPECT_OK(rj_store_write(store, batch, &err));
    rj_batch_free(batch);
}

static void add_waiters(int line, const char *keys)
{
    static const char host[RJ_HOST_V4_BYTES];
    rj_batch *batch = new_batch();
    for (; *keys; keys++) {
        struct rj_record record = {.topic = rj_topic_of_line(line),
                                   .born_host = {host, sizeof host},
                                   .store_host = {host, sizeof host},
                                   .body = {keys, 1}};
        rj_buf_clear(&batch->properties);
        rj_properties_add(&batch->properties, RJ_PROPERTY_UNIQUE_KEY, record.body);
        rj_properties_add(&batch->properties, RJ_STR("REAL_TOPIC"), RJ_STR("T"));
        rj_properties_add(&batch->properties, RJ_STR("TIMER_OUT_MS"), RJ_STR(LATER));
        EXPECT_OK(rj_batch_add_addressed(batch, record, &batch->properties, &err));
    }
    write_and_free(batch);
}

static void settle(int line, int64_t place)
{
    rj_batch *batch = new_batch();
    EXPECT_OK(rj_pending_drop(batch, rj_pending_id_of(line, place), 100, &err));
    write_and_free(batch);
}

/* The bodies of a line's records from `place` on; those that do not wait are in capitals. */
static const char *line_from(int line, int64_t place)
{
    static char letters[100];
    size_t count = 0;
    rj_buf bytes = {0};
    for (; place < rj_line_range(store, line).max; place++) {
        rj_pending_id id = rj_pending_id_of(line, place);
        struct rj_record record;
        EXPECT_OK(rj_pending_read(store, id, true, &bytes, &record, &err));
        int shift = rj_pending_next(store, id) == id ? 0 : 'A' - 'a';
        letters[count++] = (char)(record.body.data[0] + shift);
    }
    letters[count] = '\0';
    rj_buf_free(&bytes);
    return letters;
}
#define EXPECT_LINE(line, letters) ck_assert_str_eq(line_from(line, 0), letters)

static int64_t saved_delay_offset(void)
{
    if (!file_exists("config/delayOffset.json"))
        return 0;
    rj_buf text = {0};
    json_t *root;
    EXPECT_OK(rj_fs_load(&real_fs, path_of("config/delayOffset.json"), 4096, &text, &err));
    EXPECT_OK(rj_json_parse(rj_buf_str(&text), &root, &err));
    int64_t offset = rj_json_int(json_object_get(root, "offsetTable"), "1", 0);
    json_decref(root);
    rj_buf_free(&text);
    return offset;
}

/* Where Apache would go on, by what the last stop wrote. */
static int64_t handed_back(int line)
{
    struct rj_timer_progress progress;
    EXPECT_OK(rj_timer_progress_load(store, &progress, &err));
    return line == HALVES   ? rj_apache_checked_offset(store, RJ_STR(RJ_TOPIC_HALVES))
           : line == TIMERS ? progress.queue_offset
                            : saved_delay_offset();
}

static void leave_timers(void)
{
    apache_waiter(TIMERS, 0, "a", PAIRS("TIMER_OUT_MS", "1000"));
    apache_waiter(TIMERS, 1, "b", PAIRS("TIMER_OUT_MS", "2000"));
    apache_waiter(TIMERS, 2, "c", PAIRS("TIMER_OUT_MS", LATER));
    apache_waiter(TIMERS, 3, "c", PAIRS("TIMER_OUT_MS", LATER)); /* Sent twice; rolled once. */
    apache_waiter(TIMERS, 4, "d", PAIRS("TIMER_OUT_MS", LATER));
    apache_waiter(TIMERS, 5, "e", PAIRS("TIMER_OUT_MS", LATER));
    apache_waiter(TIMERS, 6, "c", PAIRS("TIMER_OUT_MS", LATER, ROLLED));
    apache_waiter(TIMERS, 7, "d", PAIRS("TIMER_OUT_MS", LATER, ROLLED));
    apache_waiter(TIMERS, 8, "x", PAIRS("TIMER_OUT_MS", LATER, "TIMER_DEL_UNIQKEY", "T+d"));
    apache_waiter(TIMERS, 9, "x", PAIRS("TIMER_OUT_MS", LATER, "TIMER_DEL_UNIQKEY", "e"));
    apache_waiter(TIMERS, 10, "x", PAIRS("TIMER_OUT_MS", LATER, "TIMER_DEL_UNIQKEY", "U+c"));
    apache_waiter(TIMERS, 11, "x", PAIRS("TIMER_OUT_MS", "3000", "TIMER_DEL_UNIQKEY", "T+b"));
    apache_waiter(TIMERS, 12, "f", PAIRS("TIMER_OUT_MS", "1000")); /* Apache has not seen it. */
    apache_has_fired(12, 2000);
}

static void leave_halves(void)
{
    for (int place = 0; place < 7; place++)
        apache_waiter(HALVES, place, (char[]){(char)('a' + place), '\0'}, NULL);
    apache_waiter(HALVES, 7, "a", PAIRS(CHECKED));
    apache_waiter(HALVES, 8, "b", PAIRS(CHECKED));
    apache_waiter(HALVES, 9, "c", PAIRS("TRAN_PREPARED_QUEUE_OFFSET", "2"));
    apache_op(0, "0"); /* Apache has passed over this one. */
    apache_op(1, "");
    apache_op(2, "3,junk,-1,99,4,");
    struct rj_record commit = {
        .topic = RJ_STR("T"), .sys_flag = RJ_SYS_TRANSACTION_COMMIT, .body = RJ_STR("f")};
    apache_put_record(commit, PAIRS("UNIQ_KEY", "f"), 0);
    apache_save("consumerOffset.json", "{'offsetTable':{'" RJ_TOPIC_HALVES "@CID_RMQ_SYS_TRANS':"
                                       "{0:1},'" RJ_TOPIC_OPS "@CID_RMQ_SYS_TRANS':{0:1}}}");
}

static void leave_all_kinds(void)
{
    begin_apache("T");
    leave_timers();
    leave_halves();
    for (int place = 0; place < 3; place++)
        apache_waiter(DELAYS, place, "d", NULL);
    apache_save("delayOffset.json", "{'offsetTable':{1:2}}");
}

static void expect_all_kinds(void)
{
    EXPECT_LINE(TIMERS, "AbCcDEcDXXXXf");
    EXPECT_LINE(HALVES, "ABCDEFgAbc");
    EXPECT_LINE(DELAYS, "DDd");
}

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
    struct rj_apache_turn turn = {store, 0, (size_t)_i};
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
