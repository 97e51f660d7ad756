/* Apache's config/: reading it, giving it back whole, and the stores that Ramjet refuses. */
#include "common/json.h"
#include "storage/offsets.h"
#include "tests/unit/apache_double.h"

static const struct {
    const char *name, *json;
} files[] = {
    {"topics.json", "{'topicConfigTable':{'T':{'perm':6,'readQueueNums':1,'writeQueueNums':1}}}"},
    {"subscriptionGroup.json", "{'subscriptionGroupTable':{'G':{'retryMaxTimes':3}}}"},
    {"consumerOffset.json", "{'offsetTable':{'T@G':{0:2}}}"},
    {"delayOffset.json", "{'offsetTable':{1:4}}"},
};

enum wreck { EMPTY, ALL_NUL, CUT_SHORT, NO_TABLE, WRECKS };

static void make_store(void)
{
    apache_start(0);
    apache_put("T", 0, 0, 3);
    apache_put("SCHEDULE_TOPIC_XXXX", 0, 0, 5);
    for (size_t i = 0; i < RJ_COUNT(files); i++) {
        rj_path backup;
        apache_save(files[i].name, files[i].json);
        apache_save(rj_path_format(&backup, "%s.bak", files[i].name), files[i].json);
    }
    apache_stop();
}

static void wreck(size_t file, const char *suffix, enum wreck how)
{
    rj_path name, path;
    char half[25] = {0};
    memcpy(half, files[file].json, 16);
    rj_path_format(&name, "%s%s", files[file].name, suffix);
    apache_save(name.text, how == CUT_SHORT ? half : how == NO_TABLE ? "{}" : "");
    if (how == ALL_NUL)
        zero_file(rj_path_format(&path, "config/%s", name.text), 0, strlen(files[file].json));
}

static rj_status copy_group(void *out, rj_str name, rj_str json, rj_error *why)
{
    (void)name;
    (void)why;
    rj_buf_add_str(out, json);
    return RJ_OK;
}

static void expect_group(const char *name, const char *json)
{
    rj_buf found = {0};
    EXPECT_OK(rj_store_each_group(store, rj_str_of(name), copy_group, &found, &err));
    ck_assert_msg(rj_str_equal(rj_buf_str(&found), rj_str_of(json)), "%s is %.*s", name,
                  RJ_SHOW(rj_buf_str(&found)));
    rj_buf_free(&found);
}

static void expect_whole_store(void)
{
    int64_t offset;
    expect_numbered("T", 0, 0, 3);
    expect_group("G", "{\"retryMaxTimes\":3}");
    EXPECT_OK(rj_store_get_group_offset(store, "G", "T", 0, &offset, &err));
    ck_assert_int_eq(offset, 2);
    ck_assert_int_eq(store->pending.set.count, 1);
}

START_TEST(a_wrecked_file_gives_way_to_its_backup)
{
    size_t file = _i / (WRECKS + 1);
    make_store();
    rj_path text;
    if (_i % (WRECKS + 1) == WRECKS)
        remove_file(rj_path_format(&text, "config/%s", files[file].name));
    else
        wreck(file, "", _i % (WRECKS + 1));
    open_store();
    ck_assert(was_logged(rj_path_format(&text, "using config/%s.bak", files[file].name)));
    expect_whole_store();
}
END_TEST

START_TEST(a_wrecked_file_with_no_good_backup_is_refused)
{
    size_t file = _i / WRECKS;
    rj_path backup;
    make_store();
    wreck(file, "", _i % WRECKS);
    for (enum wreck how = 0; how <= WRECKS; how++) {
        if (how == WRECKS)
            remove_file(rj_path_format(&backup, "config/%s.bak", files[file].name));
        else
            wreck(file, ".bak", how);
        EXPECT_ERROR(try_open(), RJ_ECORRUPT, files[file].name);
        ck_assert(strstr(err.text, "restore one, or remove both"));
    }
    apache_save(files[file].name, files[file].json);
    open_store();
    expect_whole_store();
}
END_TEST

START_TEST(ramjets_tables_outlive_the_files_that_it_wrote)
{
    make_store();
    open_store();
    EXPECT_OK(rj_store_create_topic(store, "U", 1, &err));
    close_store();
    for (size_t file = 0; file < 3; file++)
        wreck(file, "", ALL_NUL);
    open_store();
    expect_numbered("U", 0, 0, 0);
    close_store();
    remove_file("config");
    apache_start(apache.log_end);
    open_store();
    expect_numbered("U", 0, 0, 0);
    expect_whole_store();
}
END_TEST

START_TEST(groups_follow_apache_unless_it_began_from_a_stale_file)
{
    make_store();
    open_store();
    EXPECT_OK(rj_store_put_group(store, RJ_STR("H"), RJ_STR("{}"), &err));
    (_i ? close_store : kill_store)();
    apache_start(apache.log_end);
    apache_save("subscriptionGroup.json", "{'subscriptionGroupTable':{'G':{'retryMaxTimes':5}}}");
    open_store();
    expect_group("G", "{\"retryMaxTimes\":5}");
    expect_group("H", _i ? "" : "{}");
}
END_TEST

static json_t *load_json(const char *name)
{
    rj_path path;
    rj_buf text = {0};
    json_t *json;
    rj_path_format(&path, "config/%s", name);
    EXPECT_OK(rj_fs_load(&real_fs, path_of(path.text), 1 << 20, &text, &err));
    EXPECT_OK(rj_json_parse(rj_buf_str(&text), &json, &err));
    rj_buf_free(&text);
    json_object_del(json, "dataVersion");
    return json;
}

START_TEST(what_ramjet_does_not_use_comes_back)
{
    static const char *const texts[][2] = {
        {"topics.json",
         "{'later':[1.5,null],'topicConfigTable':{'mq.example.org':{'perm':7},"
         "'T':{'attributes':{'a':'b'},'order':true,'perm':14,'readQueueNums':3,'later':{'x':1},"
         "'topicFilterType':'MULTI_TAG','topicName':'T','topicSysFlag':2,'writeQueueNums':5}}}"},
        {"subscriptionGroup.json", "{'forbiddenTable':{'G':{'T':4}},'subscriptionGroupTable':{"
                                   "'G':{'groupName':'G','later':'é'},'a.b':{'groupName':'a.b'}}}"},
        {"consumerOffset.json", "{'offsetTable':{'T@G':{0:2},'T@a.b':{0:1},'U@G':{1:1}},"
                                "'pullOffsetTable':{'T@G':{0:3}}}"},
        {"delayOffset.json", "{'offsetTable':{1:4}}"},
        {"consumerFilter.json", "{'filterDataByTopic':{'T':{'topic':'T'}}}"},
    };
    json_t *before[RJ_COUNT(texts)];
    apache_start(0);
    apache_put("T", 0, 0, 3);
    apache_put("U", 1, 0, 3);
    apache_put("a.b", 0, 0, 1);
    apache_put("SCHEDULE_TOPIC_XXXX", 0, 0, 5);
    for (size_t i = 0; i < RJ_COUNT(texts); i++) {
        apache_save(texts[i][0], texts[i][1]);
        before[i] = load_json(texts[i][0]);
    }
    for (int turn = 0; turn < 3; turn++) {
        open_store();
        close_store();
        if (turn == 0)
            apache_start(apache.log_end);
    }
    for (size_t i = 0; i < RJ_COUNT(texts); i++) {
        json_t *after = load_json(texts[i][0]);
        ck_assert_msg(json_equal(before[i], after), "%s has changed", texts[i][0]);
        json_decref(after);
        json_decref(before[i]);
    }
    ck_assert(file_exists(queue_file_name("a.b", 0, 0)));
}
END_TEST

static const struct {
    const char *path, *json, *words;
} other_kinds[] = {
    {"../dledger-n0/currterm", "", "dledger-n0 holds a DLedger log"},
    {"../consumequeue/CURRENT", "", "queues in RocksDB"},
    {"../consumequeue_rocksdb/CURRENT", "", "queues in RocksDB"},
    {"topics/CURRENT", "", "config/topics holds topics, groups or offsets in RocksDB"},
    {"rdb/CURRENT", "", "config/rdb holds"},
    {"../batchconsumequeue/B/0/0", "", "batch queues"},
    {"../consumequeue/%LMQ%a/0/0", "", "light message queues"},
    {"topicQueueMapping.json", "{'topicQueueMappingInfoMap':{'T':{}}}", "static topics"},
    {"topics.json", "{'topicConfigTable':{'B':{'attributes':{'queue.type':'BatchCQ'}}}}",
     "topic B has queue.type=BatchCQ"},
    {"topics.json", "{'topicConfigTable':{'C':{'attributes':{'cleanup.policy':'COMPACTION'}}}}",
     "topic C has cleanup.policy=COMPACTION"},
    {"topics.json", "{'topicConfigTable':{'W':{'readQueueNums':70000}}}", "over 65536 queues"},
};

START_TEST(a_kind_of_store_that_ramjet_cannot_serve_is_refused)
{
    make_store();
    apache_save(other_kinds[_i].path, other_kinds[_i].json);
    for (int attempt = 0; attempt < 2; attempt++) {
        EXPECT_ERROR(try_open(), RJ_EINVAL, other_kinds[_i].words);
        ck_assert(strstr(err.text, "which Ramjet cannot serve; "));
    }
    ck_assert(file_exists("checkpoint") && !file_exists("abort"));
}
END_TEST

START_TEST(a_topic_may_be_named_like_a_file_of_rocksdb)
{
    make_store();
    apache_put("CURRENT", 0, 0, 1);
    open_store();
    expect_whole_store();
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, a_wrecked_file_gives_way_to_its_backup, 0,
                        RJ_COUNT(files) * (WRECKS + 1));
    tcase_add_loop_test(tests, a_wrecked_file_with_no_good_backup_is_refused, 0,
                        RJ_COUNT(files) * WRECKS);
    tcase_add_test(tests, ramjets_tables_outlive_the_files_that_it_wrote);
    tcase_add_loop_test(tests, groups_follow_apache_unless_it_began_from_a_stale_file, 0, 2);
    tcase_add_test(tests, what_ramjet_does_not_use_comes_back);
    tcase_add_loop_test(tests, a_kind_of_store_that_ramjet_cannot_serve_is_refused, 0,
                        RJ_COUNT(other_kinds));
    tcase_add_test(tests, a_topic_may_be_named_like_a_file_of_rocksdb);
}
