/* Taking over from an Apache broker that crashed or whose files are damaged, and dying meanwhile.
 */
#include <errno.h>

#include "tests/unit/apache_double.h"

START_TEST(queues_that_lag_or_have_holes_are_completed)
{
    begin_apache("TU");
    apache_put("T", 0, 0, 35);
    apache_put("T", 1, 0, 15);
    zero_entries("T", 0, 12, 14);
    zero_entries("T", 1, 0, 2);
    apache.is_lagging = true;
    apache_put("T", 0, 35, 40);
    apache_put("U", 1, 0, 5);
    open_store();
    expect_numbered("T", 0, 0, 40);
    expect_numbered("T", 1, 0, 15);
    expect_numbered("U", 1, 0, 5);
}
END_TEST

START_TEST(a_lag_from_before_the_checkpoint_has_the_whole_log_read)
{
    begin_apache("T");
    apache_put("T", 0, 0, 5);
    apache.is_lagging = true;
    apache_put("T", 0, 5, 8);
    apache.is_lagging = false;
    apache_put("T", 1, 0, 60);
    apache.now_ms += 3600000;
    apache.is_lagging = true;
    apache_put("T", 0, 8, 9);
    (_i ? apache_stop : apache_flush)();
    open_store();
    ck_assert(was_logged("reading the whole log"));
    expect_numbered("T", 0, 0, 9);
    expect_numbered("T", 1, 0, 60);
}
END_TEST

START_TEST(a_torn_tail_is_dropped_with_its_entries)
{
    begin_apache("T");
    apache_put("T", 0, 0, 7);
    apache_flush();
    int64_t torn = apache_put("T", 0, 7, 9);
    if (_i == 0) { /* Its properties, which no checksum covers. */
        zero_log(torn + NUMBERED_BYTES - 5, 5);
    } else { /* Its body, though later pages reached the disk. */
        apache_put("T", 0, 9, 25);
        zero_log(torn + 100, 50);
    }
    open_store();
    ck_assert(was_logged("torn write"));
    expect_numbered("T", 0, 0, 8);
    put_numbered("T", 0, 1);
    close_store();
    for (int64_t queue_offset = 9; queue_offset < 25; queue_offset++)
        ck_assert(!rj_entry_is_set(filed_entry("T", 0, queue_offset)));
}
END_TEST

START_TEST(damage_is_refused_and_left_as_it_is)
{
    begin_apache("T");
    apache_put("T", 0, 0, 4);
    int64_t damaged = apache_put("T", 0, 4, 5);
    int64_t end = (int64_t[]){9, 9, 5, 9, 50}[_i];
    apache_put("T", 0, 5, end);
    if (_i == 0)
        apache_flush();
    if (_i == 1)
        apache_stop();
    if (_i == 2 || _i == 3) /* 4.9 can stop cleanly with no time in its checkpoint. */
        remove_file("abort");
    write_file(segment_name(0), damaged + 100, RJ_STR("x"));
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, "00000000000000000000, byte 800: the body's checksum");
    write_file(segment_name(0), damaged + 100, RJ_STR(" "));
    open_store();
    expect_numbered("T", 0, 0, end);
}
END_TEST

START_TEST(the_manuals_way_to_cut_a_damaged_log_works)
{
    begin_apache("T");
    apache_put("T", 0, 0, 30);
    apache_stop();
    zero_log(SEGMENT_BYTES + 1100, 10);
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, "byte 1000");
    zero_log(SEGMENT_BYTES + 1000, SEGMENT_BYTES - 1000);
    remove_file(segment_name(2 * SEGMENT_BYTES));
    remove_file("checkpoint");
    open_store();
    expect_numbered("T", 0, 0, 25);
}
END_TEST

START_TEST(missing_files_are_named)
{
    begin_apache("T");
    apache_put("T", 0, 0, 50);
    apache_stop();
    const char *words = "00000000000000004096 is missing";
    if (_i == 0) {
        remove_file(segment_name(SEGMENT_BYTES));
    } else if (_i == 1) {
        for (int64_t segment = 1; segment < 4; segment++)
            remove_file(segment_name(segment * SEGMENT_BYTES));
    } else if (_i == 2) {
        remove_file("commitlog");
        words = "has no log; is storePathCommitLog right?";
    } else if (_i == 3) {
        remove_file(queue_file_name("T", 0, 10));
        words = "T/0/00000000000000000200 is missing";
    } else {
        write_file(queue_file_name("T", 0, 10), 200, RJ_STR("x"));
        words = "T/0/00000000000000000200 has 201 bytes";
    }
    EXPECT_ERROR(try_open(), RJ_ECORRUPT, words);
    ck_assert(rj_entry_is_set(filed_entry("T", 0, 49)));
}
END_TEST

START_TEST(empty_and_stray_files_do_no_harm)
{
    begin_apache("T");
    apache_put("T", 0, 0, 10);
    apache_stop();
    write_file(segment_name(2 * SEGMENT_BYTES), 0, RJ_NO_STR);
    write_file(queue_file_name("T", 0, 10), 0, RJ_NO_STR);
    write_file("consumequeue/notes", 0, RJ_STR("x"));
    write_file("consumequeue/T/notes", 0, RJ_STR("x"));
    write_file("commitlog/notes", 0, RJ_STR("x"));
    open_store();
    put_numbered("T", 0, 40);
    close_store();
    open_store();
    expect_numbered("T", 0, 0, 50);
}
END_TEST

/* A process that dies: the changes from some number on all fail. Syncs are left out for speed. */
static int changes_left;

static bool has_died(void)
{
    return changes_left-- <= 0;
}

static int dying_write(rj_fs *fs, void *file, const char *data, size_t size, int64_t offset)
{
    return has_died() ? EIO : rj_posix_fs_ops.write(fs, file, data, size, offset);
}

static int dying_resize(rj_fs *fs, void *file, int64_t size_bytes)
{
    return has_died() ? EIO : rj_posix_fs_ops.resize(fs, file, size_bytes);
}

static int dying_erase(rj_fs *fs, void *file, struct rj_extent extent)
{
    return has_died() ? EIO : rj_posix_fs_ops.erase(fs, file, extent);
}

static int dying_remove(rj_fs *fs, const char *path)
{
    return has_died() ? EIO : rj_posix_fs_ops.remove(fs, path);
}

static int dying_commit(rj_fs *fs)
{
    (void)fs;
    return has_died() ? EIO : 0;
}

static int no_file_sync(rj_fs *fs, void *file)
{
    (void)fs;
    (void)file;
    return 0;
}

static int no_path_sync(rj_fs *fs, const char *path)
{
    (void)fs;
    (void)path;
    return 0;
}

static void use_mortal_fs(void)
{
    static struct rj_fs_ops ops;
    static rj_fs fs = {&ops};
    ops = rj_posix_fs_ops;
    ops.write = dying_write;
    ops.resize = dying_resize;
    ops.erase = dying_erase;
    ops.remove = dying_remove;
    ops.before_commit = dying_commit;
    ops.sync = no_file_sync;
    ops.sync_directory = ops.sync_all = no_path_sync;
    conf->fs = &fs;
    changes_left = INT_MAX;
}

static void remove_store(void)
{
    const char *parts[] = {"ramjet", "config", "commitlog", "consumequeue", "checkpoint", "lock"};
    for (size_t i = 0; i < RJ_COUNT(parts); i++)
        EXPECT_OK(rj_fs_remove_tree(&real_fs, path_of(parts[i]), &err));
}

START_TEST(a_death_at_any_point_of_a_takeover_or_a_stop_loses_nothing)
{
    use_mortal_fs();
    int deaths = 0;
    for (bool has_lived = false; !has_lived; deaths++) {
        open_with_topic(2);
        put_numbered("T", 0, 12);
        hand_over(_i ? close_store : kill_store);
        apache_save_topics("TU");
        apache_save("consumerOffset.json", "{'offsetTable':{'T@G':{0:11}}}");
        apache_put("U", 0, 0, 14);
        zero_entries("U", 0, 3, 4);
        int64_t torn = apache_put("T", 1, 0, 9);
        apache_put("T", 1, 9, 12);
        zero_log(torn + 100, 9);

        changes_left = deaths;
        has_lived = try_open() == RJ_OK && rj_store_close(store, &err) == RJ_OK && changes_left > 0;
        changes_left = INT_MAX;
        open_store();
        expect_numbered("T", 0, 0, 12);
        expect_numbered("T", 1, 0, 8);
        expect_numbered("U", 0, 0, 14);
        ck_assert_int_eq(group_offset("T", 0), 11);
        close_store();
        ck_assert(!rj_entry_is_set(filed_entry("T", 1, 8)));
        remove_store();
    }
    ck_assert_int_gt(deaths, 20);
}
END_TEST

/* Pages are larger than entries, and do not end where those do. */
static void lose_a_page(uint64_t *random, const char *name)
{
    enum { FILE_BYTES = ENTRIES_PER_FILE * RJ_ENTRY_BYTES, PAGE_BYTES = 48 };
    int64_t from = (int64_t)unit_random(random, FILE_BYTES / PAGE_BYTES + 1) * PAGE_BYTES;
    if (file_exists(name))
        zero_file(name, from, (size_t)RJ_MIN(PAGE_BYTES, FILE_BYTES - from));
}

/* Nothing was synced, so any part of a queue file may be gone, and the end of the log. */
START_TEST(after_any_power_cut_each_queue_has_the_records_that_survived)
{
    use_mortal_fs();
    uint64_t random = unit_seed();
    for (int round = 0; round < 150; round++) {
        int64_t sent[2] = {0}, kept[2] = {0}, torn = -1;
        begin_apache("T");
        uint64_t count = 1 + unit_random(&random, 70), lost = unit_random(&random, 8);
        for (uint64_t i = 0; i < count + lost; i++) {
            int32_t id = (int32_t)unit_random(&random, 2);
            apache.is_lagging |= unit_random(&random, 100) == 0;
            int64_t log_offset = apache_put("T", id, sent[id], sent[id] + 1);
            sent[id]++;
            kept[id] += i < count;
            torn = i == count ? log_offset : torn;
        }
        if (torn >= 0)
            zero_log(torn + (int64_t)unit_random(&random, 100), 100);
        for (uint64_t holes = unit_random(&random, 4); holes > 0; holes--) {
            const char *name = queue_file_name("T", (int32_t)unit_random(&random, 2),
                                               (int64_t)unit_random(&random, 40));
            lose_a_page(&random, name);
        }
        open_store();
        expect_numbered("T", 0, 0, kept[0]);
        expect_numbered("T", 1, 0, kept[1]);
        kill_store();
        remove_store();
    }
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_test(tests, queues_that_lag_or_have_holes_are_completed);
    tcase_add_loop_test(tests, a_lag_from_before_the_checkpoint_has_the_whole_log_read, 0, 2);
    tcase_add_loop_test(tests, a_torn_tail_is_dropped_with_its_entries, 0, 2);
    tcase_add_loop_test(tests, damage_is_refused_and_left_as_it_is, 0, 5);
    tcase_add_test(tests, the_manuals_way_to_cut_a_damaged_log_works);
    tcase_add_loop_test(tests, missing_files_are_named, 0, 5);
    tcase_add_test(tests, empty_and_stray_files_do_no_harm);
    tcase_add_loop_test(tests, a_death_at_any_point_of_a_takeover_or_a_stop_loses_nothing, 0, 2);
    tcase_add_test(tests, after_any_power_cut_each_queue_has_the_records_that_survived);
}
