/* What `check` finds, and `expand` and `backup`. store_repair_test.c has the repairs. */
#include "storage/backup.h"
#include "storage/checkpoint.h"
#include "storage/clean.h"
#include "storage/cold.h"
#include "storage/expand.h"
#include "storage/fetch.h"
#include "storage/recovery.h"
#include "tests/unit/tools_fixture.h"

#define SEGMENT_0 "commitlog/00000000000000000000"
#define COLD_0 SEGMENT_0 RJ_COLD_SUFFIX
#define QUEUE_FILE "consumequeue/T/0/00000000000000000000"

enum { MESSAGES = 2 * NUMBERED_PER_SEGMENT + 5 };

static void fill_and_close(bool cold)
{
    open_with_topic(1);
    put_numbered("T", 0, MESSAGES);
    if (cold)
        compress_segments();
    close_store();
    ck_assert(file_exists(COLD_0) == cold);
    EXPECT_NO_FAULT();
}

/* Adds the message to `out`, as a pull would get it. */
static rj_status fetch_message(int64_t queue_offset, rj_buf *out)
{
    rj_store *looked_at;
    EXPECT_OK(rj_store_inspect(unit_directory(), conf, &looked_at, &err));
    struct rj_fetch fetch = {.topic = rj_topic_find(looked_at, RJ_STR("T")),
                             .queue_offset = queue_offset,
                             .max_count = 1,
                             .max_examined = 1,
                             .may_wait = true};
    rj_status rc = rj_store_fetch(looked_at, &fetch, out, &err);
    rj_store_abandon(looked_at);
    return rc;
}

static void expect_only_this_lost(int64_t queue_offset, int64_t bit)
{
    struct rj_check check = run_check();
    ck_assert_msg(check.fault_count == 1 && check.lost_count == 1 &&
                      check.damaged_bytes >= NUMBERED_BYTES && check.record_count == MESSAGES - 1,
                  "bit %" PRId64 ": %s", bit, findings());
    rj_buf out = {0};
    ck_assert_int_eq(fetch_message(queue_offset, &out), RJ_ECORRUPT);
    ck_assert_uint_eq(out.size, 0);
    rj_buf_free(&out);
}

static const int64_t victims[] = {0, 7, NUMBERED_PER_SEGMENT - 1, MESSAGES - 1};

START_TEST(every_flipped_bit_of_a_record_is_found)
{
    fill_and_close(false);
    const char *segment = segment_name(victims[_i] / NUMBERED_PER_SEGMENT * SEGMENT_BYTES, "");
    int64_t first_bit = victims[_i] % NUMBERED_PER_SEGMENT * NUMBERED_BYTES * 8;
    for (int64_t bit = first_bit; bit < first_bit + NUMBERED_BYTES * 8; bit++) {
        flip_bit(segment, bit);
        expect_only_this_lost(victims[_i], bit);
        flip_bit(segment, bit);
    }
    EXPECT_NO_FAULT();
}
END_TEST

START_TEST(every_flipped_bit_past_the_checkpoint_is_found)
{
    open_with_topic(1);
    put_numbered("T", 0, 3);
    kill_store();
    ck_assert_int_eq(run_check().record_count, 3);
    for (int64_t bit = NUMBERED_BYTES * 8; bit < 3 * NUMBERED_BYTES * 8; bit++) {
        flip_bit(SEGMENT_0, bit);
        struct rj_check check = run_check();
        ck_assert_msg(check.fault_count == 1 && check.record_count == 2, "bit %" PRId64 ": %s", bit,
                      findings());
        flip_bit(SEGMENT_0, bit);
    }
}
END_TEST

/* The blocks' checksums are right then, so only the record's own can tell. */
START_TEST(every_bit_that_flipped_before_compression_is_found)
{
    fill_and_close(false);
    char bytes[SEGMENT_BYTES];
    read_file(SEGMENT_0, 0, bytes, sizeof bytes);
    write_file("plain", 0, (rj_str){bytes, sizeof bytes});
    remove_file(SEGMENT_0);
    for (int64_t bit = NUMBERED_BYTES * 8; bit < 2 * NUMBERED_BYTES * 8; bit++) {
        rj_file *plain, *cold;
        flip_bit("plain", bit);
        EXPECT_OK(rj_file_open(&real_fs, path_of("plain"), RJ_OPEN_READ, &plain, &err));
        EXPECT_OK(rj_file_open(&real_fs, path_of(COLD_0), RJ_OPEN_CREATE, &cold, &err));
        EXPECT_OK(
            rj_cold_compress(plain, cold, (struct rj_segment_span){0, SEGMENT_BYTES}, NULL, &err));
        rj_file_close(plain);
        rj_file_close(cold);
        expect_only_this_lost(1, bit);
        flip_bit("plain", bit);
    }
}
END_TEST

START_TEST(every_flipped_bit_of_a_cold_file_is_found_and_never_served)
{
    enum { HEADER_BITS = 32 * 8 };
    fill_and_close(true);
    rj_buf sound = {0}, out = {0};
    EXPECT_OK(fetch_message(3, &sound));
    ck_assert_uint_eq(sound.size, NUMBERED_BYTES);
    for (int64_t bit = 0, end = file_size(COLD_0) * 8; bit < end; bit++) {
        flip_bit(COLD_0, bit);
        ck_assert_msg(run_check().fault_count > 0, "bit %" PRId64, bit);
        rj_buf_clear(&out);
        /* A read has no need of the header. */
        ck_assert_int_eq(fetch_message(3, &out), bit < HEADER_BITS ? RJ_OK : RJ_ECORRUPT);
        ck_assert(bit < HEADER_BITS ? rj_str_equal(rj_buf_str(&out), rj_buf_str(&sound))
                                    : out.size == 0);
        flip_bit(COLD_0, bit);
    }
    rj_buf_free(&sound);
    rj_buf_free(&out);
}
END_TEST

START_TEST(a_write_that_was_interrupted_is_no_fault)
{
    open_with_topic(1);
    put_numbered("T", 0, 3);
    kill_store();
    for (int kept = NUMBERED_BYTES - RJ_STAMP_BYTES; kept > 4; kept -= 7) {
        zero_file(SEGMENT_0, 2 * NUMBERED_BYTES + kept, (size_t)(NUMBERED_BYTES - kept));
        EXPECT_NO_FAULT();
        EXPECT_FINDING("byte 400: ");
        EXPECT_FINDING("the next start drops this unfinished write");
    }
}
END_TEST

START_TEST(every_flipped_bit_of_a_queue_entry_is_found)
{
    fill_and_close(false);
    for (int64_t bit = 3 * RJ_ENTRY_BYTES * 8; bit < 4 * RJ_ENTRY_BYTES * 8; bit++) {
        flip_bit(QUEUE_FILE, bit);
        ck_assert_int_eq(run_check().fault_count, 1);
        EXPECT_FINDING(QUEUE_FILE ": entry 3 of T queue 0");
        flip_bit(QUEUE_FILE, bit);
    }
}
END_TEST

static void put_keyed(int first, int count)
{
    for (int i = first; i < first + count; i++) {
        rj_path key;
        put("T", 0, "body", (const char *[]){"KEYS", rj_path_format(&key, "a%d b", i), NULL});
    }
}

static int count_message(void *count, const rj_message *message)
{
    (void)message;
    ++*(int *)count;
    return 0;
}

/* Each part of the first file in turn: a slot, and an entry's hash, log offset, time and link. */
START_TEST(damage_to_the_key_index_is_found_and_repaired)
{
    enum {
        ENTRY = RJ_INDEX_HEADER_BYTES + INDEX_SLOTS * RJ_INDEX_SLOT_BYTES + 9 * RJ_INDEX_ENTRY_BYTES
    };
    static const int64_t bytes[] = {RJ_INDEX_HEADER_BYTES + 7, ENTRY, ENTRY + 10, ENTRY + 14,
                                    ENTRY + 19};
    open_with_topic(1);
    put_keyed(0, INDEX_ENTRIES);
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
    rj_path name;
    rj_path_format(&name, "index/%" PRId64, store->key_index.state.oldest_name);
    close_store();
    EXPECT_NO_FAULT();
    ck_assert_int_eq(run_check().key_count, 2 * INDEX_ENTRIES);
    for (size_t i = 0; i < 8 * RJ_COUNT(bytes); i++) {
        int64_t bit = bytes[i / 8] * 8 + (int64_t)i % 8;
        flip_bit(name.text, bit);
        ck_assert_msg(run_check().fault_count == 1, "bit %" PRId64, bit);
        EXPECT_FINDING("the key index is damaged");
        flip_bit(name.text, bit);
    }

    flip_bit(name.text, ENTRY * 8);
    ck_assert(run_repair(true).rebuilds_index);
    EXPECT_NO_FAULT();
    open_store();
    int count = 0;
    EXPECT_OK(rj_store_query(store, "T", "b", 0, INT64_MAX, 1000, count_message, &count, &err));
    ck_assert_int_eq(count, INDEX_ENTRIES);
}
END_TEST

START_TEST(what_cuts_purges_and_deletions_leave_is_no_fault)
{
    open_with_topic(1);
    put_keyed(0, 10);
    EXPECT_OK(rj_store_delete_topic(store, RJ_STR("T"), &err));
    EXPECT_OK(rj_store_create_topic(store, "T", 1, &err));
    put_keyed(10, 10);
    EXPECT_OK(rj_store_purge_topic(store, "T", &err));
    int64_t cut = put("T", 0, "a longer body than the others", NULL);
    for (int round = 0; round < 3; round++) {
        put_keyed(100 * round, 70);
        EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
        EXPECT_OK(rj_store_truncate(store, cut, &err));
        put_keyed(1000 * round, 5);
        cut = store->written;
    }
    put_keyed(0, 5);
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    kill_store();
    EXPECT_NO_FAULT();
    ck_assert_int_eq(run_check().key_count, 2 * (10 + 3 * 5 + 5));
}
END_TEST

START_TEST(expanding_gives_back_the_same_bytes_and_clears_leftovers)
{
    char before[SEGMENT_BYTES], after[SEGMENT_BYTES];
    open_with_topic(1);
    put_numbered("T", 0, MESSAGES);
    read_file(SEGMENT_0, 0, before, sizeof before);
    compress_segments();
    struct rj_tool tool = the_tool();
    int64_t count;
    EXPECT_ERROR(rj_store_expand(&tool, &count, &err), RJ_EBUSY, "stop its broker");
    close_store();
    write_file(segment_name(2 * SEGMENT_BYTES, ".tmp"), 0, RJ_STR("half"));

    EXPECT_OK(rj_store_expand(&tool, &count, &err));
    ck_assert_int_eq(count, 2);
    read_file(SEGMENT_0, 0, after, sizeof after);
    ck_assert_mem_eq(before, after, sizeof before);
    ck_assert(!file_exists(COLD_0) && !file_exists(segment_name(2 * SEGMENT_BYTES, ".tmp")));
    open_store();
    expect_numbered("T", 0, 0, MESSAGES);
}
END_TEST

/* Writes, and then deletes or compresses all the log that there was. */
static void churn(bool deletes)
{
    put_numbered("T", 0, MESSAGES);
    store->own_conf->retention_hours = deletes ? 0 : 1;
    store->own_conf->clean_pause_ms = 0;
    store->own_conf->clean_batch_max = INT32_MAX;
    store->clean_hours = UINT32_MAX;
    compress_segments();
}

static struct {
    int calls_left;
    bool deletes;
    int64_t floor; /* Of the queue, after the churn. */
} meddling;

/* Has the store churn just before one of a tool's calls. */
static int stat_and_meddle(rj_fs *fs, const char *path, struct rj_file_info *info)
{
    if (meddling.calls_left-- == 0) {
        churn(meddling.deletes);
        meddling.floor = rj_store_range(store, rj_topic_find(store, RJ_STR("T")), 0).min;
    }
    return rj_posix_fs_ops.stat(fs, path, info);
}

static rj_fs *meddling_fs(void)
{
    static struct rj_fs_ops ops;
    static rj_fs fs = {&ops};
    ops = rj_posix_fs_ops;
    ops.stat = stat_and_meddle;
    return &fs;
}

static int64_t queue_end(void)
{
    return rj_store_range(store, rj_topic_find(store, RJ_STR("T")), 0).max;
}

START_TEST(a_check_is_clean_whenever_the_cleaner_strikes)
{
    open_with_topic(1);
    conf->fs = meddling_fs();
    meddling.deletes = _i;
    for (int call = 0; meddling.calls_left <= 0; call++) {
        churn(true);
        put_numbered("T", 0, MESSAGES);
        put_keyed(0, INDEX_ENTRIES);
        EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
        put_numbered("T", 0, MESSAGES);
        meddling.calls_left = call;
        EXPECT_NO_FAULT();
    }
}
END_TEST

static void expect_backup(const char *target, int64_t min_at_most, int64_t max_at_least)
{
    rj_store *running = store;
    int64_t min, max;
    conf->fs = NULL;
    EXPECT_OK(rj_store_open(target, conf, &store, &err));
    EXPECT_OK(rj_store_queue_offsets(store, "T", 0, &min, &max, &err));
    ck_assert_int_le(min, min_at_most);
    ck_assert_int_ge(max, max_at_least);
    expect_numbered("T", 0, min, max);
    close_store();
    store = running;
}

START_TEST(a_backup_is_whole_whenever_the_cleaner_strikes)
{
    open_with_topic(1);
    struct rj_tool tool = the_tool();
    meddling.deletes = _i;
    for (int call = 0; meddling.calls_left <= 0; call++) {
        churn(true);
        put_numbered("T", 0, 2 * MESSAGES);
        struct rj_range before = rj_store_range(store, rj_topic_find(store, RJ_STR("T")), 0);
        rj_path target;
        struct rj_log_range copied;
        meddling.calls_left = call;
        meddling.floor = before.min;
        conf->fs = meddling_fs();
        rj_path_format(&target, "%s/backup-%d", unit_directory(), call);
        EXPECT_OK(rj_store_backup(&tool, target.text, &copied, &err));
        expect_backup(target.text, meddling.floor, before.max);
    }
}
END_TEST

static void churn_on_progress(void *context, int64_t done_bytes, int64_t total_bytes)
{
    (void)context;
    (void)done_bytes;
    (void)total_bytes;
    churn(true);
}

START_TEST(a_backup_keeps_what_the_cleaner_deletes_while_it_copies)
{
    open_with_topic(1);
    put_numbered("T", 0, MESSAGES);
    compress_segments();
    put_numbered("T", 0, MESSAGES);
    struct rj_tool tool = the_tool();
    tool.progress = churn_on_progress;
    rj_path target;
    struct rj_log_range copied;
    EXPECT_OK(
        rj_store_backup(&tool, rj_path_format(&target, "%s", path_of("backup")), &copied, &err));
    ck_assert_int_gt(store->log.start, copied.to);
    ck_assert_int_gt(queue_end(), 2 * MESSAGES);
    expect_backup(target.text, 0, 2 * MESSAGES);
}
END_TEST

START_TEST(a_backup_that_fails_leaves_nothing)
{
    fill_and_close(false);
    remove_file(segment_name(SEGMENT_BYTES, ""));
    struct rj_tool tool = the_tool();
    struct rj_log_range copied;
    EXPECT_ERROR(rj_store_backup(&tool, path_of("backup"), &copied, &err), RJ_ECORRUPT,
                 "00000000000000004096 is missing");
    ck_assert(!file_exists("backup") && !file_exists("backup.partial"));
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, every_flipped_bit_of_a_record_is_found, 0, RJ_COUNT(victims));
    tcase_add_test(tests, every_flipped_bit_past_the_checkpoint_is_found);
    tcase_add_test(tests, every_bit_that_flipped_before_compression_is_found);
    tcase_add_test(tests, every_flipped_bit_of_a_cold_file_is_found_and_never_served);
    tcase_add_test(tests, a_write_that_was_interrupted_is_no_fault);
    tcase_add_test(tests, every_flipped_bit_of_a_queue_entry_is_found);
    tcase_add_test(tests, damage_to_the_key_index_is_found_and_repaired);
    tcase_add_test(tests, what_cuts_purges_and_deletions_leave_is_no_fault);
    tcase_add_test(tests, expanding_gives_back_the_same_bytes_and_clears_leftovers);
    tcase_add_loop_test(tests, a_check_is_clean_whenever_the_cleaner_strikes, 0, 2);
    tcase_add_loop_test(tests, a_backup_is_whole_whenever_the_cleaner_strikes, 0, 2);
    tcase_add_test(tests, a_backup_keeps_what_the_cleaner_deletes_while_it_copies);
    tcase_add_test(tests, a_backup_that_fails_leaves_nothing);
}
