/* <ramjet/store.h> as a library's user meets it. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "storage/batch.h"
#include "tests/unit/store_fixture.h"

static int check_greeting(void *context, const rj_message *message)
{
    rj_str text;
    text.data = rj_message_topic(message, &text.size);
    EXPECT_STR(text, "T");
    text.data = rj_message_body(message, &text.size);
    EXPECT_STR(text, "hello");
    text.data = rj_message_property(message, "KEYS", &text.size);
    EXPECT_STR(text, "k1 k2");
    ck_assert_ptr_null(rj_message_property(message, "absent", &text.size));
    ck_assert_int_eq(rj_message_queue_id(message), 1);
    ck_assert_int_eq(rj_message_queue_offset(message), 0);
    ck_assert_int_eq(rj_message_log_offset(message), NUMBERED_BYTES);
    ck_assert_int_gt(rj_message_store_ms(message), 0);
    ++*(int *)context;
    return 0;
}

static int count_all(void *context, const rj_message *message)
{
    (void)message;
    ++*(int *)context;
    return 0;
}

static int count_to_three(void *context, const rj_message *message)
{
    count_all(context, message);
    return *(int *)context == 3;
}

START_TEST(a_message_comes_back_as_it_was_sent)
{
    open_with_topic(2);
    put_numbered("T", 0, 1);
    put("T", 1, "hello", (const char *[]){"TAGS", "TagA", "KEYS", "k1 k2", NULL});
    int seen = 0;
    EXPECT_OK(rj_store_read(store, "T", 1, 0, 10, check_greeting, &seen, &err));
    close_store();
    open_store();
    EXPECT_OK(rj_store_read(store, "T", 1, 0, 10, check_greeting, &seen, &err));
    ck_assert_int_eq(seen, 2);
}
END_TEST

START_TEST(a_store_opens_with_no_settings)
{
    EXPECT_OK(rj_store_open(path_of("made/on/the/way/"), NULL, &store, &err));
    EXPECT_OK(rj_store_create_topic(store, "T", 1, NULL));
    put_numbered("T", 0, 3);
    expect_numbered("T", 0, 0, 3);
    close_store();
    EXPECT_OK(rj_store_close(NULL, &err));
    ck_assert(file_exists("made/on/the/way/commitlog/00000000000000000000"));
}
END_TEST

START_TEST(a_batch_reports_each_offset_and_is_appended_once)
{
    open_with_topic(2);
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    for (int i = 0; i < 100; i++)
        EXPECT_OK(rj_batch_add(batch, "T", i % 2, "body", 4, NULL, &err));
    ck_assert_int_eq(rj_batch_queue_offset(batch, 0), -1);
    EXPECT_OK(rj_store_append(store, batch, &err));
    for (size_t i = 0; i < 100; i++) {
        ck_assert_int_eq(rj_batch_queue_offset(batch, i), (int64_t)i / 2);
        ck_assert_int_lt(rj_batch_log_offset(batch, i - 1), rj_batch_log_offset(batch, i));
    }
    ck_assert_int_eq(rj_batch_log_offset(batch, 100), -1);
    EXPECT_ERROR(rj_store_append(store, batch, &err), RJ_EINVAL, "clear it first");
    rj_batch_clear(batch);
    EXPECT_OK(rj_store_append(store, batch, &err));
    ck_assert_int_eq(figure("messages_appended"), 100);
    rj_batch_free(batch);
}
END_TEST

START_TEST(a_refused_message_leaves_the_batch_as_it_was)
{
    static char large[40000];
    memset(large, 'x', sizeof large - 1);
    EXPECT_OK(rj_store_conf_set(conf, "maxMessageSize", "5000", &err));
    open_with_topic(1);
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    EXPECT_ERROR(rj_batch_add(batch, "U", 0, "", 0, NULL, &err), RJ_ENOTFOUND, "topic U");
    EXPECT_ERROR(rj_batch_add(batch, "T", 1, "", 0, NULL, &err), RJ_ENOTFOUND, "no queue 1");
    EXPECT_ERROR(rj_batch_add(batch, "T", -1, "", 0, NULL, &err), RJ_ENOTFOUND, "no queue -1");
    EXPECT_ERROR(rj_batch_add(batch, "T", 0, large, 5001, NULL, &err), RJ_ETOOBIG,
                 "maxMessageSize");
    EXPECT_ERROR(rj_batch_add(batch, "T", 0, large, 5000, NULL, &err), RJ_ETOOBIG, "segment");
    const char *const *malformed[] = {(const char *[]){"a", NULL}, (const char *[]){"", "b", NULL},
                                      (const char *[]){"a", "b\2c", NULL},
                                      (const char *[]){"__CRC32#", "1", NULL}};
    for (size_t i = 0; i < RJ_COUNT(malformed); i++)
        EXPECT_ERROR(rj_batch_add(batch, "T", 0, "", 0, malformed[i], &err), RJ_EINVAL, "property");
    const char *oversize[] = {"a", large, NULL};
    EXPECT_ERROR(rj_batch_add(batch, "T", 0, "", 0, oversize, &err), RJ_ETOOBIG, "properties");
    EXPECT_OK(rj_batch_add(batch, "T", 0, NULL, 0, NULL, &err));
    EXPECT_OK(rj_store_append(store, batch, &err));
    ck_assert_int_eq(rj_batch_log_offset(batch, 0), 0);
    ck_assert_int_eq(figure("messages_appended"), 1);
    rj_batch_free(batch);
}
END_TEST

START_TEST(a_batch_for_a_deleted_topic_is_not_acknowledged)
{
    open_with_topic(1);
    EXPECT_OK(rj_store_create_topic(store, "U", 1, &err));
    rj_batch *batch;
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    EXPECT_OK(rj_batch_add(batch, "T", 0, "kept", 4, NULL, &err));
    struct rj_topic *topic;
    EXPECT_OK(rj_batch_topic(batch, RJ_STR("U"), &topic, &err));
    rj_str host = RJ_STR("\x7f\0\0\1\0\0\0\0");
    struct rj_record record = {.topic = topic->name, .born_host = host, .store_host = host};
    EXPECT_OK(rj_batch_add_record(batch, topic, &record, true, &err));
    EXPECT_OK(rj_store_delete_topic(store, RJ_STR("U"), &err));
    EXPECT_ERROR(rj_store_append(store, batch, &err), RJ_ENOTFOUND, "U has been deleted");
    ck_assert_int_eq(rj_batch_log_offset(batch, 0), 0);
    ck_assert_int_eq(rj_batch_log_offset(batch, 1), -1);
    rj_batch_free(batch);
}
END_TEST

START_TEST(bad_names_and_settings_are_refused)
{
    EXPECT_ERROR(rj_store_conf_set(conf, "noSuchKey", "1", &err), RJ_EINVAL, "noSuchKey");
    EXPECT_ERROR(rj_store_conf_set(conf, "flushDiskType", "NEVER", &err), RJ_EINVAL, "SYNC_FLUSH");
    EXPECT_ERROR(rj_store_open("", conf, &store, &err), RJ_EINVAL, "path");
    write_file("plain", 0, RJ_STR("x"));
    EXPECT_ERROR(rj_store_open(path_of("plain"), conf, &store, &err), RJ_EIO, "Not a directory");
    ck_assert_ptr_null(store);
    open_store();
    char long_name[129] = {0};
    memset(long_name, 'a', 128);
    EXPECT_ERROR(rj_store_create_topic(store, long_name, 1, &err), RJ_EINVAL, "limit is 127");
    EXPECT_ERROR(rj_store_create_topic(store, "../up", 1, &err), RJ_EINVAL, "illegal");
    EXPECT_ERROR(rj_store_create_topic(store, "", 1, &err), RJ_EINVAL, "empty");
    EXPECT_ERROR(rj_store_create_topic(store, "T", -1, &err), RJ_EINVAL, "queue count");
    ck_assert_int_eq(figure("topics"), 0);
    int64_t value;
    EXPECT_ERROR(rj_store_stat(store, "mood", &value, &err), RJ_ENOTFOUND, "mood");
}
END_TEST

START_TEST(reading_stops_where_it_is_told_to)
{
    open_with_topic(1);
    put_numbered("T", 0, 600);
    int seen = 0;
    EXPECT_OK(rj_store_read(store, "T", 0, 0, 600, count_to_three, &seen, &err));
    ck_assert_int_eq(seen, 3);
    EXPECT_OK(rj_store_read(store, "T", 0, 10, 500, count_all, &seen, &err));
    EXPECT_OK(rj_store_read(store, "T", 0, 600, 1, count_all, &seen, &err));
    EXPECT_ERROR(rj_store_read(store, "T", 0, 601, 1, count_all, &seen, &err), RJ_ENOTFOUND,
                 "0 to 600");
    EXPECT_ERROR(rj_store_read(store, "T", 0, -1, 1, count_all, &seen, &err), RJ_ENOTFOUND,
                 "outside");
    EXPECT_ERROR(rj_store_read(store, "U", 0, 0, 1, count_all, &seen, &err), RJ_ENOTFOUND,
                 "topic U");
    ck_assert_int_eq(seen, 503);
}
END_TEST

START_TEST(lowering_a_queue_count_deletes_nothing)
{
    open_with_topic(2);
    put_numbered("T", 1, 5);
    EXPECT_OK(rj_store_create_topic(store, "T", 1, &err));
    EXPECT_ERROR(try_put("T", 1, "x"), RJ_ENOTFOUND, "no queue 1");
    kill_store();
    open_with_topic(2);
    expect_numbered("T", 1, 0, 5);
}
END_TEST

START_TEST(group_offsets_survive_a_kill_after_a_sync)
{
    open_with_topic(1);
    put_numbered("T", 0, 5);
    int64_t offset;
    EXPECT_ERROR(rj_store_get_group_offset(store, "G", "T", 0, &offset, &err), RJ_ENOTFOUND,
                 "group G");
    EXPECT_ERROR(rj_store_set_group_offset(store, "G", "T", 0, -1, &err), RJ_EINVAL, "negative");
    EXPECT_ERROR(rj_store_set_group_offset(store, "a@b", "T", 0, 1, &err), RJ_EINVAL, "illegal");
    EXPECT_OK(rj_store_set_group_offset(store, "G", "T", 0, 4, &err));
    EXPECT_OK(rj_store_sync(store, &err));
    kill_store();
    open_store();
    EXPECT_OK(rj_store_get_group_offset(store, "G", "T", 0, &offset, &err));
    ck_assert_int_eq(offset, 4);
}
END_TEST

START_TEST(a_store_keeps_the_sizes_it_was_made_with)
{
    open_with_topic(1);
    put_numbered("T", 0, 30);
    close_store();
    conf->segment_bytes *= 2;
    conf->queue_file_bytes *= 2;
    open_store();
    ck_assert(was_logged("mappedFileSizeCommitLog=4096"));
    put_numbered("T", 0, 30);
    expect_numbered("T", 0, 0, 60);
}
END_TEST

/* Whether another process can take the lock as Java does. */
static bool java_could_lock(void)
{
    const char *path = path_of("lock");
    pid_t child = fork();
    if (child == 0) {
        struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
        _exit(fcntl(open(path, O_RDWR), F_SETLK, &lock) == 0 ? 0 : 1);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status == 0;
}

START_TEST(an_open_store_is_locked)
{
    open_store();
    rj_store *second;
    EXPECT_ERROR(rj_store_open(unit_directory(), conf, &second, &err), RJ_EBUSY, "another process");
    ck_assert_ptr_null(second);
    ck_assert(!java_could_lock());
    close_store();
    ck_assert(java_could_lock());
    open_store();
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_test(tests, a_message_comes_back_as_it_was_sent);
    tcase_add_test(tests, a_store_opens_with_no_settings);
    tcase_add_test(tests, a_batch_reports_each_offset_and_is_appended_once);
    tcase_add_test(tests, a_refused_message_leaves_the_batch_as_it_was);
    tcase_add_test(tests, a_batch_for_a_deleted_topic_is_not_acknowledged);
    tcase_add_test(tests, bad_names_and_settings_are_refused);
    tcase_add_test(tests, reading_stops_where_it_is_told_to);
    tcase_add_test(tests, lowering_a_queue_count_deletes_nothing);
    tcase_add_test(tests, group_offsets_survive_a_kill_after_a_sync);
    tcase_add_test(tests, a_store_keeps_the_sizes_it_was_made_with);
    tcase_add_test(tests, an_open_store_is_locked);
}
