/* After a repair a store opens, checks clean, and has every undamaged message at its offsets. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/cold.h"
#include "storage/fetch.h"
#include "tests/unit/tools_fixture.h"

#define SEGMENT_0 "commitlog/00000000000000000000"

enum { MESSAGES = 150, QUEUES = 3, BODY_MAX_BYTES = 300, RANDOM_STORES = 50 };

static const char *const topics[] = {"T", "a-topic-with-a-rather-long-name", "deleted"};
enum { LIVE_TOPICS = 2 };

static struct sent {
    size_t topic;
    int32_t queue_id;
    int64_t queue_offset;
    struct rj_log_range place;
    char body[BODY_MAX_BYTES + 1];
    bool gone;
} ledger[MESSAGES];
static size_t sent_count;
static uint64_t chance;

static int64_t below(int64_t bound)
{
    return (int64_t)unit_random(&chance, (uint64_t)bound);
}

static struct rj_range range_of(size_t topic, int32_t queue_id)
{
    return rj_store_range(store, rj_topic_find(store, rj_str_of(topics[topic])), queue_id);
}

/* As Apache writes it: with no stamp, and so shorter than any record of ours can be. */
static void put_unstamped(const struct sent *sent)
{
    static const char host[RJ_HOST_V4_BYTES];
    struct rj_record record = {.queue_id = sent->queue_id,
                               .born_host = {host, sizeof host},
                               .store_host = {host, sizeof host},
                               .topic = rj_str_of(topics[sent->topic]),
                               .body = rj_str_of(sent->body),
                               .properties = RJ_STR("")};
    char bytes[1024];
    size_t size = rj_record_encoded_size(&record) - RJ_STAMP_BYTES;
    rj_record_encode(bytes, &record);
    rj_record_stamp(bytes, sent->queue_offset, store->written, rj_fs_now_ms(&real_fs));
    rj_put_32(bytes, size);
    rj_put_16(bytes + size - 2, 0);
    int64_t taken;
    EXPECT_OK(
        rj_store_write_raw(store, store->written, (rj_str){bytes, size}, false, &taken, &err));
}

static void send_some(size_t count, size_t topic_count, bool stamped)
{
    for (; count > 0; count--) {
        struct sent *sent = &ledger[sent_count++];
        *sent = (struct sent){.topic = (size_t)below((int64_t)topic_count),
                              .queue_id = (int32_t)below(QUEUES)};
        sent->queue_offset = range_of(sent->topic, sent->queue_id).max;
        sent->gone = sent->topic >= LIVE_TOPICS;
        for (int64_t i = below(2) ? below(BODY_MAX_BYTES) : 0; i-- > 0;)
            sent->body[i] = (char)('a' + below(26));
        sent->place.from = store->written;
        if (!stamped && store->written % SEGMENT_BYTES < SEGMENT_BYTES - 1024)
            put_unstamped(sent);
        else
            sent->place.from =
                put(topics[sent->topic], sent->queue_id, sent->body,
                    below(2) ? (const char *[]){"KEYS", "k", "TAGS", "t", NULL} : NULL);
        sent->place.to = store->written;
    }
}

static void open_with_topics(void)
{
    open_store();
    for (size_t i = 0; i < RJ_COUNT(topics); i++)
        EXPECT_OK(rj_store_create_topic(store, topics[i], QUEUES, &err));
}

static void write_off(int64_t from, int64_t to)
{
    for (size_t i = 0; i < sent_count; i++)
        ledger[i].gone |= ledger[i].place.from < to && ledger[i].place.to > from;
}

/* Changes every byte of the range. */
static void spoil(int64_t from, int64_t to)
{
    char bytes[SEGMENT_BYTES];
    size_t size = (size_t)(to - from);
    read_file(segment_name(from, ""), from % SEGMENT_BYTES, bytes, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(bytes[i] == 'X' ? 'Y' : 'X');
    write_file(segment_name(from, ""), from % SEGMENT_BYTES, (rj_str){bytes, size});
    write_off(from, to);
}

struct reading {
    size_t topic, next;
    int32_t queue_id;
};

static const struct sent *next_survivor(struct reading *reading)
{
    while (reading->next < sent_count) {
        const struct sent *sent = &ledger[reading->next++];
        if (!sent->gone && sent->topic == reading->topic && sent->queue_id == reading->queue_id)
            return sent;
    }
    return NULL;
}

static int expect_survivor(void *reading, const rj_message *message)
{
    const struct sent *sent = next_survivor(reading);
    ck_assert_ptr_nonnull(sent);
    ck_assert_int_eq(rj_message_log_offset(message), sent->place.from);
    ck_assert_int_eq(rj_message_queue_offset(message), sent->queue_offset);
    EXPECT_STR(message->body, sent->body);
    return 0;
}

/* No message that the checkpoint knew may have its number given out again. */
static void expect_survivors(int64_t checkpoint)
{
    open_store();
    for (size_t i = 0; i < LIVE_TOPICS * QUEUES; i++) {
        struct reading reading = {.topic = i / QUEUES, .queue_id = (int32_t)(i % QUEUES)};
        EXPECT_OK(rj_store_read(store, topics[reading.topic], reading.queue_id,
                                range_of(reading.topic, reading.queue_id).min, SIZE_MAX,
                                expect_survivor, &reading, &err));
        ck_assert_ptr_null(next_survivor(&reading));
    }
    for (const struct sent *sent = ledger; sent < ledger + sent_count; sent++) {
        if (sent->topic < LIVE_TOPICS && sent->place.to <= checkpoint)
            ck_assert_int_gt(range_of(sent->topic, sent->queue_id).max, sent->queue_offset);
    }
    close_store();
    EXPECT_NO_FAULT();
}

static void expect_repair_to_work(int64_t checkpoint)
{
    ck_assert_msg(run_repair(true).lasting_count == 0, "%.2000s", findings());
    EXPECT_NO_FAULT();
    expect_survivors(checkpoint);
    remove_file("consumequeue");
    expect_survivors(checkpoint);
}

static void damage_at_random(bool stamped)
{
    const struct sent *victim = &ledger[below((int64_t)sent_count)];
    int64_t from = victim->place.from, start = from - from % SEGMENT_BYTES;
    int64_t end = start + SEGMENT_BYTES;
    if (stamped) /* Elsewhere most of a header has no checksum, so damage begins with the size. */
        from += below(victim->place.to - from);
    if (file_exists(segment_name(start, RJ_COLD_SUFFIX))) {
        write_file(segment_name(start, RJ_COLD_SUFFIX), 100, RJ_STR("spoilt"));
        write_off(start, end);
    } else if (!file_exists(segment_name(start, "")) ||
               file_size(segment_name(start, "")) < SEGMENT_BYTES) {
        return;
    } else if (below(8) == 0) {
        remove_file(segment_name(start, ""));
        write_off(start, end);
    } else if (below(8) == 0) {
        ck_assert_int_eq(truncate(path_of(segment_name(start, "")), from - start), 0);
        write_off(from, end);
    } else {
        int64_t to = from + 1 + below(below(2) ? 4 : 1000);
        spoil(from, RJ_MIN(to, end));
    }
}

static void damage_queues_at_random(void)
{
    const char *file = "consumequeue/T/1/00000000000000000000";
    if (below(4) == 0)
        remove_file("consumequeue");
    else if (below(2) == 0 && file_exists(file))
        zero_file(file, below(ENTRIES_PER_FILE / 2) * RJ_ENTRY_BYTES, 3 * RJ_ENTRY_BYTES);
}

START_TEST(any_damage_to_any_store_is_repaired)
{
    chance = unit_seed() * RANDOM_STORES + (uint64_t)_i;
    bool stamped = below(4) > 0;
    open_with_topics();
    send_some(MESSAGES / 2, RJ_COUNT(topics), stamped);
    EXPECT_OK(rj_store_delete_topic(store, rj_str_of(topics[LIVE_TOPICS]), &err));
    if (below(4) == 0) {
        EXPECT_OK(rj_store_purge_topic(store, "T", &err));
        for (size_t i = 0; i < sent_count; i++)
            ledger[i].gone |= ledger[i].topic == 0;
    }
    if (below(3) == 0)
        compress_segments();
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
    send_some(MESSAGES / 4, LIVE_TOPICS, stamped);
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    int64_t checkpoint = store->written;
    send_some(MESSAGES / 4, LIVE_TOPICS, true);
    if (below(2) == 0) {
        checkpoint = store->written;
        close_store();
    } else {
        kill_store();
    }
    EXPECT_NO_FAULT();

    if (below(3) == 0) { /* As retention would. */
        remove_file(file_exists(SEGMENT_0) ? SEGMENT_0 : SEGMENT_0 RJ_COLD_SUFFIX);
        write_off(0, SEGMENT_BYTES);
    }
    for (int64_t count = 1 + below(4); count > 0; count--)
        damage_at_random(stamped);
    damage_queues_at_random();
    expect_repair_to_work(checkpoint);
}
END_TEST

static const struct sent *fill_and_spoil_one(void)
{
    chance = unit_seed();
    open_with_topics();
    send_some(MESSAGES, LIVE_TOPICS, true);
    close_store();
    spoil(ledger[2].place.from + 30, ledger[2].place.from + 31);
    return &ledger[2];
}

START_TEST(a_repair_says_what_it_would_drop_and_saves_it_first)
{
    const struct sent *victim = fill_and_spoil_one();
    char before[SEGMENT_BYTES], after[SEGMENT_BYTES];
    read_file(SEGMENT_0, 0, before, sizeof before);
    remove_file("index");
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, "the log is damaged");

    struct rj_check plan = run_repair(false);
    rj_path words;
    EXPECT_FINDING(rj_path_format(&words, "message %" PRId64 " of %s queue %d",
                                  victim->queue_offset, topics[victim->topic], victim->queue_id));
    ck_assert_int_eq(plan.lost_count, 1);
    ck_assert_int_eq(plan.damaged_bytes, victim->place.to - victim->place.from);
    read_file(SEGMENT_0, 0, after, sizeof after);
    ck_assert_mem_eq(before, after, sizeof before);
    ck_assert(!file_exists("ramjet/damaged"));

    expect_repair_to_work(INT64_MAX);
    ck_assert_int_eq(run_check().void_count, 1);
    rj_path saved;
    rj_path_format(&saved, "ramjet/damaged/1/" RJ_POSITION_NAME ".bytes", victim->place.from);
    ck_assert_int_eq(file_size(saved.text), plan.damaged_bytes);
    read_file(saved.text, 0, after, (size_t)plan.damaged_bytes);
    ck_assert_mem_eq(before + victim->place.from, after, (size_t)plan.damaged_bytes);
}
END_TEST

/* The wound before the checkpoint has room for its void, but a start would not replay that. */
START_TEST(a_message_lost_past_the_checkpoint_gets_its_void_there)
{
    open_with_topics();
    put_numbered("T", 0, 1);
    int64_t spare = put("deleted", 0, "room for a void", NULL);
    EXPECT_OK(rj_store_delete_topic(store, RJ_STR("deleted"), &err));
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
    int64_t checkpoint = store->written;
    put_numbered("T", 0, 2);
    kill_store();
    spoil(spare + 50, checkpoint + 50);
    ck_assert_int_eq(run_repair(true).lost_count, 1);
    EXPECT_NO_FAULT();
    open_store();
    ck_assert_int_eq(range_of(0, 0).max, 3);
}
END_TEST

static int syncs_left;

static int sync_until_failure(rj_fs *fs, void *file)
{
    return syncs_left-- == 0 ? EIO : rj_posix_fs_ops.sync(fs, file);
}

START_TEST(a_repair_that_fails_half_way_can_be_run_again)
{
    fill_and_spoil_one();
    spoil(SEGMENT_BYTES + 500, SEGMENT_BYTES + 900);
    struct rj_fs_ops ops = rj_posix_fs_ops;
    ops.sync = sync_until_failure;
    conf->fs = &(rj_fs){&ops};
    syncs_left = _i;
    ck_assert_int_eq(try_repair(true, &(struct rj_check){0}), RJ_EIO);
    conf->fs = NULL;
    expect_repair_to_work(INT64_MAX);
}
END_TEST

enum { PAGE_BYTES = 4096, BAD_PAGE_AT = 2 * PAGE_BYTES };

static int read_around_bad_page(rj_fs *fs, void *file, char *out, size_t size, int64_t offset)
{
    /* The other files that a repair reads are too short to reach it. */
    bool hits = offset < BAD_PAGE_AT + PAGE_BYTES && offset + (int64_t)size > BAD_PAGE_AT;
    return hits ? EIO : rj_posix_fs_ops.read(fs, file, out, size, offset);
}

START_TEST(a_page_that_the_disk_cannot_read_loses_only_its_messages)
{
    chance = unit_seed();
    conf->segment_bytes = 16 * PAGE_BYTES;
    open_with_topics();
    send_some(MESSAGES, LIVE_TOPICS, true);
    close_store();
    struct rj_fs_ops ops = rj_posix_fs_ops;
    ops.read = read_around_bad_page;
    conf->fs = &(rj_fs){&ops};
    ck_assert_int_gt(run_repair(true).lost_count, 0);
    EXPECT_FINDING("Input/output error");
    conf->fs = NULL;
    write_off(BAD_PAGE_AT, BAD_PAGE_AT + PAGE_BYTES);
    expect_survivors(INT64_MAX);
}
END_TEST

/* The message's size is spoilt, so the search for the next record runs through its body. */
START_TEST(a_record_inside_a_body_is_not_taken_for_a_message)
{
    enum { AT_BODY = 88 };
    char likeness[NUMBERED_BYTES];
    open_with_topic(1);
    put_numbered("T", 0, 1);
    read_file(SEGMENT_0, 0, likeness, sizeof likeness);
    rj_record_stamp(likeness, 1, NUMBERED_BYTES + AT_BODY, 0);
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    EXPECT_OK(rj_batch_add(batch, "T", 0, likeness, sizeof likeness, NULL, &err));
    EXPECT_OK(rj_store_append(store, batch, &err));
    rj_batch_free(batch);
    put_numbered("T", 0, 1);
    close_store();
    flip_bit(SEGMENT_0, NUMBERED_BYTES * 8);
    struct rj_check check = run_repair(true);
    ck_assert_int_eq(check.record_count, 2);
    ck_assert_int_eq(check.lost_count, 1);
    EXPECT_NO_FAULT();
}
END_TEST

/* The wound is too large for one void record, and only one block of the cold file is lost. */
START_TEST(large_segments_lose_no_more_than_is_damaged)
{
    enum { LARGE_BYTES = 4 << 20, BODY_BYTES = 20000, COUNT = 250 };
    static char body[BODY_BYTES + 1];
    memset(body, 'b', BODY_BYTES);
    conf->segment_bytes = LARGE_BYTES;
    open_with_topics();
    for (int i = 0; i < 2 * COUNT; i++)
        put(i < COUNT || i % 100 == 0 ? "T" : "deleted", 0, body, NULL);
    EXPECT_OK(rj_store_delete_topic(store, RJ_STR("deleted"), &err));
    compress_segments();
    close_store();
    const char *cold = SEGMENT_0 RJ_COLD_SUFFIX;
    flip_bit(cold, file_size(cold) * 4);
    int64_t lost = run_check().lost_count;
    ck_assert(lost > 0 && lost <= RJ_COLD_BLOCK_BYTES / BODY_BYTES + 2);
    remove_file(segment_name(LARGE_BYTES, RJ_COLD_SUFFIX));
    lost = run_repair(true).lost_count;
    ck_assert(file_exists("ramjet/damaged/1/00000000000000000000.lz4"));
    remove_file("consumequeue");
    open_store();
    ck_assert_int_eq(range_of(0, 0).max, COUNT + 2);
    close_store();
    EXPECT_NO_FAULT();
    ck_assert_int_eq(run_check().void_count, lost);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, any_damage_to_any_store_is_repaired, 0, RANDOM_STORES);
    tcase_add_test(tests, a_repair_says_what_it_would_drop_and_saves_it_first);
    tcase_add_test(tests, a_message_lost_past_the_checkpoint_gets_its_void_there);
    tcase_add_loop_test(tests, a_repair_that_fails_half_way_can_be_run_again, 0, 4);
    tcase_add_test(tests, a_page_that_the_disk_cannot_read_loses_only_its_messages);
    tcase_add_test(tests, a_record_inside_a_body_is_not_taken_for_a_message);
    tcase_add_test(tests, large_segments_lose_no_more_than_is_damaged);
}
