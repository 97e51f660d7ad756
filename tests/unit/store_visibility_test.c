/* What is acknowledged, what readers see and when they are woken. */
#include <errno.h>
#include <time.h>

#include "common/clock.h"
#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/watch.h"
#include "tests/unit/store_fixture.h"

static bool syncs_fail;

static int sync_or_fail(rj_fs *fs, void *file)
{
    return syncs_fail ? EIO : rj_posix_fs_ops.sync(fs, file);
}

static void open_with_sync_flush(void)
{
    static struct rj_fs_ops ops;
    static rj_fs fs = {&ops};
    ops = rj_posix_fs_ops;
    ops.sync = sync_or_fail;
    conf->fs = &fs;
    conf->flush_mode = RJ_FLUSH_SYNC;
    open_with_topic(2);
}

/* As the broker does: with no wait for the sync. Gives the log offset. */
static int64_t write_one(int32_t queue_id)
{
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    EXPECT_OK(rj_batch_add(batch, "T", queue_id, "body", 4, NULL, &err));
    EXPECT_OK(rj_store_write(store, batch, &err));
    int64_t log_offset = rj_batch_log_offset(batch, 0);
    rj_batch_free(batch);
    return log_offset;
}

/* The store's own reference keeps it until it is deleted. */
static struct rj_topic *the_topic(void)
{
    return rj_topic_find(store, RJ_STR("T"));
}

static rj_status fetch_at(int64_t log_offset)
{
    rj_buf bytes = {0};
    struct rj_record record;
    rj_status rc = rj_store_fetch_at(store, log_offset, &bytes, &record, &err);
    rj_buf_free(&bytes);
    return rc;
}

static void do_not_wake(rj_mailbox *mailbox)
{
    (void)mailbox;
}

static void do_nothing(rj_task *task)
{
    (void)task;
}

static rj_mailbox mailbox;
static struct rj_watch watch;

static void prepare_watch(void)
{
    rj_mailbox_init(&mailbox, do_not_wake);
    rj_watch_init(&watch, &mailbox, do_nothing);
}

static bool has_fired(void)
{
    return rj_mailbox_run(&mailbox);
}

START_TEST(after_a_failed_sync_nothing_more_is_acknowledged)
{
    open_with_sync_flush();
    put_numbered("T", 0, 2);
    syncs_fail = true;
    EXPECT_ERROR(try_put("T", 0, "x"), RJ_EIO, "Input/output error");
    ck_assert(was_logged("refusing all writes"));
    syncs_fail = false;
    EXPECT_ERROR(try_put("T", 0, "x"), RJ_EIO, "until it is restarted");
    EXPECT_ERROR(rj_store_sync(store, &err), RJ_EIO, "until it is restarted");
    EXPECT_ERROR(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err), RJ_EIO, "until it is restarted");
    expect_numbered("T", 0, 0, 2);
    EXPECT_ERROR(rj_store_close(store, &err), RJ_EIO, "not closed cleanly");
    ck_assert(file_exists("abort"));
    open_store();
    put_numbered("T", 1, 1);
}
END_TEST

START_TEST(under_sync_flush_a_message_is_invisible_until_synced)
{
    open_with_sync_flush();
    int64_t log_offset = write_one(0);
    expect_numbered("T", 0, 0, 0);
    EXPECT_ERROR(fetch_at(log_offset), RJ_ENOTFOUND, "no message");
    EXPECT_OK(rj_flush(store, &err));
    ck_assert_int_eq(rj_store_range(store, the_topic(), 0).max, 1);
    EXPECT_OK(fetch_at(log_offset));
}
END_TEST

START_TEST(one_sync_covers_all_that_was_written)
{
    open_with_sync_flush();
    for (int i = 0; i < 10; i++)
        write_one(0);
    EXPECT_OK(rj_flush(store, &err));
    EXPECT_OK(rj_flush(store, &err));
    ck_assert_int_eq(figure("log_syncs"), 1);
    ck_assert_int_eq(figure("log_confirmed"), figure("log_written"));
}
END_TEST

START_TEST(a_record_inside_a_body_is_no_message)
{
    enum { BODY_AT = 88 };
    open_with_topic(1);
    rj_str host = RJ_STR("\x7f\0\0\1\0\0\0\0");
    struct rj_record inner = {.topic = RJ_STR("T"), .born_host = host, .store_host = host};
    char body[200] = {0};
    rj_record_encode(body, &inner);
    rj_record_stamp(body, 0, BODY_AT, 1);
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    EXPECT_OK(rj_batch_add(batch, "T", 0, body, sizeof body, NULL, &err));
    EXPECT_OK(rj_store_append(store, batch, &err));
    rj_batch_free(batch);
    for (int64_t at = -1; at <= SEGMENT_BYTES; at++)
        ck_assert_int_eq(fetch_at(at), at == 0 ? RJ_OK : RJ_ENOTFOUND);
}
END_TEST

START_TEST(a_watch_fires_once_when_its_queue_gains_a_message)
{
    open_with_topic(2);
    prepare_watch();
    ck_assert(rj_store_watch_queue(store, the_topic(), 0, 0, &watch));
    write_one(1);
    ck_assert(!has_fired());
    write_one(0);
    ck_assert(has_fired());
    ck_assert(!rj_store_unwatch(store, &watch));
    write_one(0);
    ck_assert(!has_fired());

    ck_assert(rj_store_watch_queue(store, the_topic(), 0, 1, &watch));
    ck_assert(has_fired());
    ck_assert(rj_store_watch_queue(store, the_topic(), 0, 2, &watch));
    ck_assert(rj_store_unwatch(store, &watch));
    write_one(0);
    ck_assert(!has_fired());
}
END_TEST

START_TEST(under_sync_flush_a_watch_waits_for_the_sync)
{
    open_with_sync_flush();
    prepare_watch();
    for (int64_t queue_offset = 0; queue_offset < 2; queue_offset++) {
        if (queue_offset == 0) /* Once before the write, and once after. */
            ck_assert(rj_store_watch_queue(store, the_topic(), 0, queue_offset, &watch));
        write_one(0);
        if (queue_offset == 1)
            ck_assert(rj_store_watch_queue(store, the_topic(), 0, queue_offset, &watch));
        ck_assert(!has_fired());
        EXPECT_OK(rj_flush(store, &err));
        ck_assert(has_fired());
    }
}
END_TEST

START_TEST(a_watch_fires_when_its_wait_has_become_hopeless)
{
    open_with_sync_flush();
    prepare_watch();
    write_one(0);
    ck_assert(rj_store_watch_queue(store, the_topic(), 1, 0, &watch));
    EXPECT_OK(rj_store_delete_topic(store, RJ_STR("T"), &err));
    ck_assert(has_fired());

    rj_store_watch_log(store, figure("log_written"), &watch);
    ck_assert(!has_fired());
    syncs_fail = true;
    ck_assert_int_eq(rj_flush(store, &err), RJ_EIO);
    ck_assert(has_fired());
    ck_assert_int_eq(figure("log_confirmed"), 0);
}
END_TEST

static int64_t search(int32_t queue_id, int64_t store_ms)
{
    int64_t queue_offset;
    EXPECT_OK(rj_store_search_time(store, the_topic(), queue_id, store_ms, &queue_offset, &err));
    return queue_offset;
}

START_TEST(search_by_time_finds_the_first_message_at_or_after_it)
{
    enum { COUNT = 36 };
    open_with_topic(2);
    for (int i = 0; i < COUNT; i += 3) {
        put_numbered("T", 0, 3);
        nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
        if (i == COUNT / 2)
            EXPECT_OK(rj_checkpoint(store, RJ_FILE_ALL_TAILS, &err));
    }
    int64_t times_ms[COUNT];
    for (int i = 0; i < COUNT; i++)
        EXPECT_OK(rj_store_time_at(store, the_topic(), 0, i, &times_ms[i], &err));
    for (int i = 0; i < 3 * COUNT; i++) {
        int64_t wanted_ms = times_ms[i / 3] + i % 3 - 1, first = 0;
        while (first < COUNT && times_ms[first] < wanted_ms)
            first++;
        ck_assert_int_eq(search(0, wanted_ms), first);
    }
    ck_assert_int_eq(search(0, 0), 0);
    ck_assert_int_eq(search(0, INT64_MAX), COUNT);
    ck_assert_int_eq(search(1, rj_wall_ms()), 0);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_test(tests, after_a_failed_sync_nothing_more_is_acknowledged);
    tcase_add_test(tests, under_sync_flush_a_message_is_invisible_until_synced);
    tcase_add_test(tests, one_sync_covers_all_that_was_written);
    tcase_add_test(tests, a_record_inside_a_body_is_no_message);
    tcase_add_test(tests, a_watch_fires_once_when_its_queue_gains_a_message);
    tcase_add_test(tests, under_sync_flush_a_watch_waits_for_the_sync);
    tcase_add_test(tests, a_watch_fires_when_its_wait_has_become_hopeless);
    tcase_add_test(tests, search_by_time_finds_the_first_message_at_or_after_it);
}
