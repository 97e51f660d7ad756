/* Opening a store whose files have been damaged, removed or added to. */
#include <errno.h>
#include <unistd.h>

#include "storage/checkpoint.h"
#include "tests/unit/store_fixture.h"

#define SEGMENT_0 "commitlog/00000000000000000000"
#define SEGMENT_1 "commitlog/00000000000000004096"
#define SEGMENT_2 "commitlog/00000000000000008192"

enum { QUEUES = 4, PER_QUEUE = 13 };

/* Reaches into the third segment, and the second file of each queue. */
static void fill_queues(void)
{
    open_with_topic(QUEUES);
    for (int i = 0; i < QUEUES * PER_QUEUE; i++)
        put_numbered("T", i % QUEUES, 1);
}

/* Also after one more message each and a restart, which shows a repair that went only half way. */
static void expect_queues_from(int64_t min)
{
    for (int32_t id = 0; id < QUEUES; id++) {
        expect_numbered("T", id, min, PER_QUEUE);
        put_numbered("T", id, 1);
    }
    close_store();
    open_store();
    for (int32_t id = 0; id < QUEUES; id++)
        expect_numbered("T", id, min, PER_QUEUE + 1);
}

static void file_all_and_kill(void)
{
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
    kill_store();
}

static int ignore(void *context, const rj_message *message)
{
    (void)context;
    (void)message;
    return 0;
}

START_TEST(one_queues_lost_entries_are_rebuilt)
{
    fill_queues();
    file_all_and_kill();
    zero_file("consumequeue/T/2/00000000000000000000", 4 * RJ_ENTRY_BYTES, 6 * RJ_ENTRY_BYTES);
    zero_file("consumequeue/T/2/00000000000000000200", 0, 3 * RJ_ENTRY_BYTES);
    open_store();
    ck_assert(was_logged("rebuilding"));
    expect_queues_from(0);
}
END_TEST

START_TEST(a_queue_file_that_was_cut_short_is_rebuilt)
{
    fill_queues();
    close_store();
    ck_assert_int_eq(truncate(path_of("consumequeue/T/1/00000000000000000200"), 30), 0);
    open_store();
    expect_queues_from(0);
}
END_TEST

START_TEST(a_file_missing_from_the_middle_of_a_queue_is_rebuilt)
{
    open_with_topic(1);
    put_numbered("T", 0, 5 * ENTRIES_PER_FILE);
    close_store();
    remove_file("consumequeue/T/0/00000000000000000400");
    open_store();
    ck_assert(was_logged("rebuilding"));
    expect_numbered("T", 0, 0, 5 * ENTRIES_PER_FILE);
}
END_TEST

static int64_t bytes_read, ticks_ms;

static int counted_read(rj_fs *fs, void *file, char *out, size_t size, int64_t offset)
{
    bytes_read += (int64_t)size;
    return rj_posix_fs_ops.read(fs, file, out, size, offset);
}

static int never_cached(rj_fs *fs, void *file, char *out, const struct rj_extent *extents,
                        size_t count)
{
    (void)fs, (void)file, (void)extents, (void)count;
    *out = 0;
    return EAGAIN;
}

static int64_t hurried_now_ms(rj_fs *fs)
{
    return rj_posix_fs_ops.now_ms(fs) + (ticks_ms += 3000);
}

static int64_t bytes_read_by_restart(void)
{
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
    put_numbered("T", 0, NUMBERED_PER_SEGMENT);
    kill_store();
    bytes_read = 0;
    open_store();
    return bytes_read;
}

START_TEST(only_a_rebuild_reads_the_whole_log_and_it_shows_progress)
{
    struct rj_fs_ops ops = rj_posix_fs_ops;
    ops.read = counted_read;
    ops.read_cached = never_cached;
    ops.now_ms = hurried_now_ms;
    rj_fs fs = {&ops};
    conf->fs = &fs;
    conf->queue_file_bytes = 1000 * RJ_ENTRY_BYTES;
    open_with_topic(1);
    put_numbered("T", 0, 5 * NUMBERED_PER_SEGMENT);
    int64_t short_bytes = bytes_read_by_restart();
    put_numbered("T", 0, 60 * NUMBERED_PER_SEGMENT);
    ck_assert_int_eq(bytes_read_by_restart(), short_bytes);
    ck_assert(!was_logged("replaying the log"));
    remove_file("consumequeue");
    ck_assert_int_gt(short_bytes, 0);
    kill_store();
    open_store();
    ck_assert_int_gt(bytes_read, figure("log_written"));
    ck_assert(was_logged("replaying the log"));
    kill_store();
}
END_TEST

START_TEST(a_writer_cannot_leave_the_checkpoint_far_behind)
{
    enum { BODY_BYTES = 1 << 20 };
    static char body[BODY_BYTES + 1];
    memset(body, 'x', BODY_BYTES);
    conf->segment_bytes = 32 << 20;
    open_with_topic(1);
    while (figure("log_written") < RJ_REPLAY_MAX_BYTES + 8 * BODY_BYTES) {
        put("T", 0, body, NULL);
        ck_assert_int_lt(figure("log_written") - figure("log_checkpoint"),
                         RJ_REPLAY_MAX_BYTES + 3 * BODY_BYTES);
    }
}
END_TEST

START_TEST(a_state_file_that_was_cut_short_is_named_with_the_remedy)
{
    fill_queues();
    close_store();
    ck_assert_int_eq(truncate(path_of("ramjet/state.mdb"), 8192), 0);
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, "state.mdb has been cut short");
    remove_file("ramjet/state.mdb");
    open_store();
    expect_queues_from(0);
}
END_TEST

START_TEST(a_store_goes_on_without_its_log_once_its_state_is_gone_too)
{
    fill_queues();
    close_store();
    remove_file("commitlog");
    remove_file("consumequeue");
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, "remove ramjet/ too");
    remove_file("ramjet");
    open_with_topic(1);
    put_numbered("T", 0, 1);
    expect_numbered("T", 0, 0, 1);
}
END_TEST

START_TEST(deleted_queues_are_rebuilt)
{
    fill_queues();
    close_store();
    remove_file("consumequeue");
    open_store();
    expect_queues_from(0);
}
END_TEST

START_TEST(a_rebuild_leaves_out_a_deleted_topics_messages)
{
    open_with_topic(1);
    put("T", 0, "of the first topic", NULL);
    EXPECT_OK(rj_store_delete_topic(store, RJ_STR("T"), &err));
    EXPECT_OK(rj_store_create_topic(store, "T", 1, &err));
    put_numbered("T", 0, 2);
    close_store();
    remove_file("consumequeue");
    open_store();
    expect_numbered("T", 0, 0, 2);
}
END_TEST

START_TEST(a_torn_last_record_with_an_intact_body_is_dropped)
{
    open_with_topic(1);
    put_numbered("T", 0, 2);
    put("T", 0, "intact", (const char *[]){"TIMER_DELAY_SEC", "10", NULL});
    EXPECT_OK(rj_store_set_group_offset(store, "G", "T", 0, 3, &err));
    EXPECT_OK(rj_store_sync(store, &err));
    int64_t end = figure("log_written"), offset;
    kill_store();
    zero_file(SEGMENT_0, end - 30, 30);
    open_store();
    ck_assert(was_logged("torn write"));
    ck_assert_int_eq(figure("log_written"), 2 * NUMBERED_BYTES);
    EXPECT_OK(rj_store_get_group_offset(store, "G", "T", 0, &offset, &err));
    ck_assert_int_eq(offset, 2);
    put_numbered("T", 0, 1);
    expect_numbered("T", 0, 0, 3);
}
END_TEST

START_TEST(damage_below_the_checkpoint_is_reported_and_not_cut)
{
    fill_queues();
    close_store();
    char byte;
    read_file(SEGMENT_1, NUMBERED_BYTES + 100, &byte, 1);
    write_file(SEGMENT_1, NUMBERED_BYTES + 100, RJ_STR("?"));
    open_store();
    EXPECT_ERROR(rj_store_read(store, "T", 1, 0, SIZE_MAX, ignore, NULL, &err), RJ_ECORRUPT,
                 SEGMENT_1 ", byte 200");
    EXPECT_OK(rj_store_read(store, "T", 1, 6, SIZE_MAX, ignore, NULL, &err));
    close_store();

    remove_file("consumequeue");
    for (int attempt = 0; attempt < 2; attempt++)
        EXPECT_ERROR(try_open(), RJ_ECORRUPT, SEGMENT_1 ", byte 200");
    write_file(SEGMENT_1, NUMBERED_BYTES + 100, (rj_str){&byte, 1});
    open_store();
    expect_queues_from(0);
}
END_TEST

START_TEST(a_flipped_bit_anywhere_in_a_record_is_never_served)
{
    open_with_topic(1);
    put("T", 0, "body", (const char *[]){"TAGS", "a", NULL});
    for (int64_t bit = 0; bit < 8 * figure("log_written"); bit++) {
        char byte;
        read_file(SEGMENT_0, bit / 8, &byte, 1);
        write_file(SEGMENT_0, bit / 8, (rj_str){&(char){(char)(byte ^ (1 << bit % 8))}, 1});
        EXPECT_ERROR(rj_store_read(store, "T", 0, 0, 1, ignore, NULL, &err), RJ_ECORRUPT, "byte 0");
        write_file(SEGMENT_0, bit / 8, (rj_str){&byte, 1});
    }
    EXPECT_OK(rj_store_read(store, "T", 0, 0, 1, ignore, NULL, &err));
}
END_TEST

START_TEST(an_entry_that_points_at_another_message_is_reported)
{
    fill_queues();
    close_store();
    const char *name = "consumequeue/T/0/00000000000000000000";
    char entry[RJ_ENTRY_BYTES];
    read_file(name, RJ_ENTRY_BYTES, entry, sizeof entry);
    write_file(name, 2 * RJ_ENTRY_BYTES, (rj_str){entry, sizeof entry});
    open_store();
    EXPECT_ERROR(rj_store_read(store, "T", 0, 0, SIZE_MAX, ignore, NULL, &err), RJ_ECORRUPT, name);
    close_store();
    remove_file("consumequeue/T/0");
    open_store();
    expect_queues_from(0);
}
END_TEST

START_TEST(empty_and_stray_files_do_not_block_opening)
{
    fill_queues();
    close_store();
    write_file("commitlog/00000000000000012288", 0, RJ_STR(""));
    write_file("commitlog/notes.txt", 0, RJ_STR("mine"));
    write_file("consumequeue/T/0/00000000000000000400", 0, RJ_STR(""));
    write_file("consumequeue/T/0/notes.txt", 0, RJ_STR("mine"));
    write_file("consumequeue/notes.txt", 0, RJ_STR("mine"));
    open_store();
    ck_assert(was_logged("00000000000000012288") && was_logged("commitlog/notes.txt"));
    ck_assert(was_logged("T/0/00000000000000000400") && was_logged("T/0/notes.txt"));
    ck_assert(!file_exists("consumequeue/T/0/00000000000000000400"));
    expect_queues_from(0);
    put_numbered("T", 0, 20);
    close_store();
    open_store();
    expect_numbered("T", 0, 0, PER_QUEUE + 21);
    ck_assert(file_exists("commitlog/notes.txt"));
}
END_TEST

START_TEST(a_hole_in_the_log_is_refused_by_name)
{
    fill_queues();
    close_store();
    remove_file(SEGMENT_1);
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, SEGMENT_1 " is missing");
    ck_assert(file_exists(SEGMENT_2));
}
END_TEST

START_TEST(a_short_or_missing_last_segment_is_refused_by_name)
{
    fill_queues();
    close_store();
    ck_assert_int_eq(truncate(path_of(SEGMENT_2), 1000), 0);
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, SEGMENT_2 " has 1000 bytes");
    remove_file(SEGMENT_2);
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, SEGMENT_2 " is missing");
}
END_TEST

enum { KEEP_QUEUES, DELETE_QUEUES, ERASE_ENTRIES, QUEUE_FATES };

START_TEST(old_segments_may_be_deleted_by_hand)
{
    fill_queues();
    close_store();
    remove_file(SEGMENT_0);
    if (_i == DELETE_QUEUES)
        remove_file("consumequeue");
    if (_i == ERASE_ENTRIES) {
        zero_file("consumequeue/T/2/00000000000000000000", 2 * RJ_ENTRY_BYTES, 8 * RJ_ENTRY_BYTES);
        remove_file("consumequeue/T/2/00000000000000000200");
    }
    open_store();
    ck_assert_int_eq(figure("log_start"), SEGMENT_BYTES);
    EXPECT_ERROR(rj_store_read(store, "T", 0, 0, 1, ignore, NULL, &err), RJ_ENOTFOUND, "outside");
    expect_queues_from(NUMBERED_PER_SEGMENT / QUEUES);
}
END_TEST

/* Queue 0 has its entries in files, and queue 1 in the journal. */
START_TEST(a_queue_whose_messages_are_all_gone_keeps_its_numbering)
{
    open_with_topic(3);
    put_numbered("T", 0, 4);
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
    put_numbered("T", 1, 3);
    put_numbered("T", 2, 30);
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    kill_store();
    remove_file(SEGMENT_0);
    remove_file("consumequeue");
    for (int start = 0; start < 2; start++) {
        open_store();
        expect_numbered("T", 0, 4, 4);
        expect_numbered("T", 1, 3, 3);
        expect_numbered("T", 2, NUMBERED_PER_SEGMENT - 7, 30);
        kill_store();
    }
}
END_TEST

static rj_status add_row_size(void *total, rj_str key, rj_str row, rj_error *why)
{
    (void)key, (void)why;
    *(size_t *)total += row.size;
    return RJ_OK;
}

static size_t journal_bytes(void)
{
    size_t total = 0;
    rj_txn txn = rj_txn_read(store->kv);
    EXPECT_OK(rj_txn_each(&txn, RJ_TABLE_JOURNAL, add_row_size, &total, &err));
    rj_txn_abort(&txn);
    return total;
}

static int count_filed_to_the_end(int queue_count)
{
    int count = 0;
    for (int32_t id = 0; id < queue_count; id++) {
        const struct rj_queue *queue = rj_queue_find(rj_topic_find(store, RJ_STR("T")), id);
        count += queue->entries.filed == queue->entries.next;
    }
    return count;
}

/* The last queue falls silent after its first message, and must not hold the oldest row for ever.
 */
START_TEST(busy_queues_are_filed_a_few_at_a_time_and_the_journal_stays_short)
{
    enum { BUSY = 24, ROUNDS = 30, ROUND_BYTES = BUSY * 44, SPAN_BYTES = 10 * ROUND_BYTES };
    conf->segment_bytes = 1 << 20;
    conf->journal_span_bytes = SPAN_BYTES;
    open_with_topic(BUSY + 1);
    put_numbered("T", BUSY, 1);
    for (int round = 1; round <= ROUNDS; round++) {
        for (int32_t id = 0; id < BUSY; id++)
            put_numbered("T", id, 1);
        EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
        ck_assert_int_le(count_filed_to_the_end(BUSY), BUSY / 2);
        ck_assert_uint_le(journal_bytes(), SPAN_BYTES + 3 * ROUND_BYTES);
        if (round % 7 == 0 || round == ROUNDS) {
            kill_store();
            open_store();
            ck_assert(!was_logged("rebuilding"));
        }
    }
    for (int32_t id = 0; id <= BUSY; id++)
        expect_numbered("T", id, 0, id < BUSY ? ROUNDS : 1);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, old_segments_may_be_deleted_by_hand, 0, QUEUE_FATES);
    tcase_add_test(tests, one_queues_lost_entries_are_rebuilt);
    tcase_add_test(tests, a_queue_file_that_was_cut_short_is_rebuilt);
    tcase_add_test(tests, a_file_missing_from_the_middle_of_a_queue_is_rebuilt);
    tcase_add_test(tests, only_a_rebuild_reads_the_whole_log_and_it_shows_progress);
    tcase_add_test(tests, a_writer_cannot_leave_the_checkpoint_far_behind);
    tcase_add_test(tests, a_state_file_that_was_cut_short_is_named_with_the_remedy);
    tcase_add_test(tests, a_store_goes_on_without_its_log_once_its_state_is_gone_too);
    tcase_add_test(tests, busy_queues_are_filed_a_few_at_a_time_and_the_journal_stays_short);
    tcase_add_test(tests, deleted_queues_are_rebuilt);
    tcase_add_test(tests, a_rebuild_leaves_out_a_deleted_topics_messages);
    tcase_add_test(tests, a_torn_last_record_with_an_intact_body_is_dropped);
    tcase_add_test(tests, damage_below_the_checkpoint_is_reported_and_not_cut);
    tcase_add_test(tests, a_flipped_bit_anywhere_in_a_record_is_never_served);
    tcase_add_test(tests, an_entry_that_points_at_another_message_is_reported);
    tcase_add_test(tests, empty_and_stray_files_do_not_block_opening);
    tcase_add_test(tests, a_hole_in_the_log_is_refused_by_name);
    tcase_add_test(tests, a_short_or_missing_last_segment_is_refused_by_name);
    tcase_add_test(tests, a_queue_whose_messages_are_all_gone_keeps_its_numbering);
}
