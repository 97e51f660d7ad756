#include "tests/unit/apache_waiters.h"

#include "storage/append.h"
#include "storage/carry.h"

void apache_waiter(int line, int64_t place, const char *key, const char *const *more)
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

void apache_op(int64_t place, const char *body)
{
    struct rj_record op = {
        .topic = RJ_STR(RJ_TOPIC_OPS), .queue_offset = place, .body = rj_str_of(body)};
    apache_put_record(op, PAIRS("TAGS", "d"), 0);
}

void apache_has_fired(int64_t queue_offset, int64_t slot_ms)
{
    char bytes[56] = {0};
    rj_put_64(bytes, slot_ms);
    rj_put_64(rj_put_64(bytes + 16, queue_offset + 1), queue_offset);
    apache_save("timercheck", " ");
    write_file("config/timercheck", 0, (rj_str){bytes, sizeof bytes});
    write_file("timerwheel", 0, RJ_STR("wheel"));
}

void open_as_broker(void)
{
    open_store();
    rj_store_allow_carrying(store);
    const char *topics[] = {RJ_TOPIC_HALVES, RJ_TOPIC_TIMERS, RJ_TOPIC_DELAYS, RJ_TOPIC_SETTLED};
    for (size_t i = 0; i < RJ_COUNT(topics); i++) {
        struct rj_topic_conf topic = {.name = rj_str_of(topics[i]), .write_queue_count = 1};
        EXPECT_OK(rj_store_put_topics(store, &topic, 1, &err));
    }
}

rj_batch *new_batch(void)
{
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    return batch;
}

void write_and_free(rj_batch *batch)
{
    EXPECT_OK(rj_store_write(store, batch, &err));
    rj_batch_free(batch);
}

void add_waiters(int line, const char *keys)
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

void settle(int line, int64_t place)
{
    rj_batch *batch = new_batch();
    EXPECT_OK(rj_pending_drop(batch, rj_pending_id_of(line, place), 100, &err));
    write_and_free(batch);
}

const char *line_from(int line, int64_t place)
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

int64_t saved_delay_offset(void)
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

int64_t handed_back(int line)
{
    struct rj_timer_progress progress;
    EXPECT_OK(rj_timer_progress_load(store, &progress, &err));
    return line == HALVES   ? rj_apache_checked_offset(store, RJ_STR(RJ_TOPIC_HALVES))
           : line == TIMERS ? progress.queue_offset
                            : saved_delay_offset();
}

void leave_timers(void)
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

void leave_halves(void)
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

void leave_all_kinds(void)
{
    begin_apache("T");
    leave_timers();
    leave_halves();
    for (int place = 0; place < 3; place++)
        apache_waiter(DELAYS, place, "d", NULL);
    apache_save("delayOffset.json", "{'offsetTable':{1:2}}");
}

void expect_all_kinds(void)
{
    EXPECT_LINE(TIMERS, "AbCcDEcDXXXXf");
    EXPECT_LINE(HALVES, "ABCDEFgAbc");
    EXPECT_LINE(DELAYS, "DDd");
}
