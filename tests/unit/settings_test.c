/* The broker's settings, and through them the option tables and common/settings. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frontends/native/apache_keys.h"
#include "frontends/native/settings.h"
#include "tests/unit/unit.h"

#define EXPECT_LOGGED(words) ck_assert_msg(strstr(logged, words), "not logged: %s", logged)

static rj_fs fs = {&rj_posix_fs_ops};
static rj_error err;
static struct rj_broker_settings settings;
static bool run;
static char logged[16384];
static int logged_lines;

static void keep_line(void *context, rj_log_level level, const char *line)
{
    (void)context;
    size_t used = strlen(logged);
    snprintf(logged + used, sizeof logged - used, "%s %s\n", level == RJ_LOG_INFO ? "INFO" : "WARN",
             line);
    logged_lines++;
}

static void set_up(void)
{
    ck_assert_int_eq(chdir(unit_directory()), 0);
    setenv("HOME", "/home/mq", 1);
    unsetenv("NAMESRV_ADDR");
}

static rj_status load_arguments(char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    rj_broker_settings_free(&settings);
    logged[0] = '\0';
    logged_lines = 0;
    return rj_broker_settings_load(&settings, argc, argv, &(rj_logger){keep_line, NULL}, &run,
                                   &err);
}
#define LOAD(...) load_arguments((char *[]){"ramjet-broker", __VA_ARGS__, NULL})

static rj_status load(const char *text)
{
    EXPECT_OK(rj_fs_save(&fs, "b.conf", rj_str_of(text), &err));
    return LOAD("-c", "b.conf");
}

static rj_status update(const char *text)
{
    return rj_broker_settings_update(&settings, rj_str_of(text), &err);
}

static const char *content_of(const char *path)
{
    static rj_buf content;
    EXPECT_OK(rj_fs_load(&fs, path, SIZE_MAX, &content, &err));
    rj_buf_add(&content, "", 1);
    return content.data;
}

START_TEST(computes_the_defaults)
{
    EXPECT_OK(load(""));
    char host[256];
    ck_assert_int_eq(gethostname(host, sizeof host), 0);
    ck_assert(run && logged_lines == 0);
    ck_assert_str_eq(settings.core.broker_name, host);
    ck_assert_str_eq(settings.native.store_directory, "/home/mq/store");
    ck_assert_str_eq(settings.store.log_directory, "/home/mq/store/commitlog");
    ck_assert_str_eq(settings.native.name_servers, "");
    setenv("NAMESRV_ADDR", "a:1", 1);
    EXPECT_OK(load(""));
    ck_assert_str_eq(settings.native.name_servers, "a:1");
    setenv("NAMESRV_ADDR", "a", 1);
    EXPECT_ERROR(load(""), RJ_EINVAL, "NAMESRV_ADDR has \"a\"");
    unsetenv("HOME");
    EXPECT_ERROR(load(""), RJ_EINVAL, "set storePathRootDir");
}

START_TEST(starts_quietly_from_the_shipped_file)
{
    EXPECT_OK(LOAD("-c", SHIPPED_CONF));
    ck_assert_str_eq(logged, "");
    ck_assert_str_eq(settings.core.broker_name, "broker-a");
}

START_TEST(reads_a_file_as_operators_write_it)
{
    EXPECT_OK(load("\xEF\xBB\xBFlistenPort : 20911\r\n# \u7AEF\u53E3\r\n# \xB6\xCB\xBF\xDA\r\n"
                   "\tflushDiskType   sync_Flush\r\nautoCreateTopicEnable=FALSE\r\n"
                   "mapedFileSizeCommitLog=8192\r\nstorePathRootDir=/\u6570\u636E\r\n"
                   "namesrvAddr = ns-1.example:9876 ; [::1]:9876;\\\r\n  10.0.0.1:9876;\r\n"));
    ck_assert_str_eq(logged, "");
    ck_assert(settings.native.port == 20911 && settings.store.segment_bytes == 8192);
    ck_assert(settings.store.flush_mode == RJ_FLUSH_SYNC && !settings.core.auto_create_topics);
    ck_assert_str_eq(settings.native.store_directory, "/\u6570\u636E");
    ck_assert_str_eq(settings.native.name_servers, "ns-1.example:9876;[::1]:9876;10.0.0.1:9876");
}

START_TEST(a_trailing_blank_does_not_cancel_a_setting)
{
    EXPECT_OK(load("fileReservedTime = 168 \nautoCreateTopicEnable=true \nflushDiskTyp=x\n"));
    EXPECT_LOGGED("WARN b.conf: line 1: fileReservedTime is 168, without the blank");
    EXPECT_LOGGED(
        "line 3: the unknown key \"flushDiskTyp\" is ignored; did you mean flushDiskType?");
    EXPECT_OK(update("brokerPermission=4"));
    EXPECT_OK(LOAD("-c", "b.conf"));
    ck_assert(settings.store.retention_hours == 168 && settings.core.auto_create_topics);
    ck_assert_int_eq(settings.core.permission, 4);
}

START_TEST(warns_of_what_looks_like_a_mistake)
{
    EXPECT_OK(load("mapedFileSizeCommitLog=x\nmappedFileSizeCommitLog=8192\naclenabled=true\n"
                   "storePathRootDir=/s # store\nlistenPort\uFF1D1\nfilterServerNums=2\nzzz=1"));
    EXPECT_LOGGED("line 1: mapedFileSizeCommitLog is set again on line 2");
    EXPECT_LOGGED("did you mean aclEnable?");
    EXPECT_LOGGED("line 4: storePathRootDir is all of \"/s # store\"");
    EXPECT_LOGGED("full-width");
    EXPECT_LOGGED("line 6: filterServerNums=2 has no effect");
    EXPECT_LOGGED("\"zzz\" is ignored\n");
}

START_TEST(names_file_line_and_key_of_a_bad_value)
{
    const char *cases[][2] = {
        {"listenPort=65536", "listenPort is \"65536\", but must be a whole number from 3 to"},
        {"listenPort=", "listenPort is \"\""},
        {"listenPort=10911 # port", "a comment cannot follow a value"},
        {"autoCreateTopicEnable=yes", "must be one of false|true"},
        {"flushDiskType=SYNC", "must be one of ASYNC_FLUSH|SYNC_FLUSH"},
        {"storePathRootDir=D:\\rocketmq", "storePathRootDir has the control character 0x0d"},
        {"storePathRootDir=~/store", "write the full path"},
        {"storePathCommitLog=/a,/b", "storePathCommitLog lists several"},
        {"storePathRootDir=\u00A0/store", "invisible character U+00A0"},
        {"listenPort=10911\u3000", "invisible character U+3000"},
        {"brokerName=a b", "brokerName is \"a b\""},
        {"brokerName=\xB6\xCB", "brokerName is not UTF-8"},
        {"brokerClusterName=", "brokerClusterName is \"\""},
        {"namesrvAddr=a:1,b:2", "namesrvAddr has \"a:1,b:2\""},
        {"namesrvAddr=a:1;::1", "namesrvAddr has \"::1\""},
        {"brokerIP1=10.0.0.256", "brokerIP1 is \"10.0.0.256\""},
        {"brokerIP1=10.0.0.1:10911", "with no port"},
        {"brokerIP1=0.0.0.0", "clients cannot be sent to"},
        {"bindAddress=::", "set brokerIP1"},
        {"enableLmq=TRUE ", "enableLmq=TRUE is refused"},
        {"enableLmq=false # off", "a comment cannot follow a value"},
        {"storeType=defaultRocksDB", "storeType=defaultRocksDB is refused"},
        {"enableDLegerCommitLog=true", "is refused"},
    };
    for (size_t i = 0; i < RJ_COUNT(cases); i++) {
        char text[80];
        snprintf(text, sizeof text, "\r\n%s\r\n", cases[i][0]);
        EXPECT_ERROR(load(text), RJ_EINVAL, cases[i][1]);
        ck_assert_msg(strstr(err.text, "b.conf: line 2: ") == err.text, "%s", err.text);
    }
}

START_TEST(derives_one_address_from_the_other)
{
    const char *cases[][3] = {
        {"", "127.0.0.1", "127.0.0.1"},
        {"brokerIP1=127.0.0.2", "127.0.0.2", "127.0.0.2"},
        {"brokerIP1=localhost", "localhost", "localhost"},
        {"brokerIP1=192.0.2.1", "192.0.2.1", "0.0.0.0"},
        {"brokerIP1=[2001:db8::1]", "2001:db8::1", "::"},
        {"bindAddress=192.0.2.1", "192.0.2.1", "192.0.2.1"},
        {"bindAddress=0.0.0.0\nbrokerIP1=127.0.0.1", "127.0.0.1", "0.0.0.0"},
    };
    for (size_t i = 0; i < RJ_COUNT(cases); i++) {
        EXPECT_OK(load(cases[i][0]));
        ck_assert_str_eq(settings.native.advertised_host, cases[i][1]);
        ck_assert_str_eq(settings.native.bind_host, cases[i][2]);
    }
}

START_TEST(notes_apaches_other_keys_in_one_line)
{
    EXPECT_OK(load("sendMessageThreadPoolNums=16\nuseEpollNativeSelector=true\nenableLmq=False\n"));
    ck_assert_int_eq(logged_lines, 1);
    EXPECT_LOGGED("(3): sendMessageThreadPoolNums, useEpollNativeSelector, enableLmq\n");
    for (size_t i = 0; rj_apache_key(i); i++) {
        for (size_t j = 0; j < i; j++) {
            if (strcmp(rj_apache_key(i), rj_apache_key(j)) == 0)
                ck_abort_msg("%s is listed twice", rj_apache_key(i));
        }
    }
}

START_TEST(lets_flags_override_the_file)
{
    EXPECT_ERROR(load("listenPort=x\nnamesrvAddr=a:1\nenableLmq=true"), RJ_EINVAL, "line 1");
    EXPECT_OK(LOAD("--listenPort=5", "-n", "b:2", "--enableLmq=false", "-c", "b.conf"));
    ck_assert_int_eq(settings.native.port, 5);
    ck_assert_str_eq(settings.native.name_servers, "b:2");
    EXPECT_ERROR(LOAD("--listenPort=x"), RJ_EINVAL, "command line: listenPort");
    EXPECT_ERROR(LOAD("--listenport=5"), RJ_EINVAL, "did you mean listenPort?");
    EXPECT_ERROR(LOAD("b.conf"), RJ_EINVAL, "see ramjet-broker --help");
    EXPECT_ERROR(LOAD("-c"), RJ_EINVAL, "-c needs a value");
    EXPECT_ERROR(LOAD("-c", "none"), RJ_ENOTFOUND, "none: No such file");
    EXPECT_ERROR(LOAD("-c", "."), RJ_EIO, "Is a directory");
}

START_TEST(bounds_the_file_and_its_warnings)
{
    rj_buf text = {0};
    for (int i = 0; text.size <= RJ_SETTINGS_MAX_BYTES; i++)
        rj_buf_printf(&text, "key%d=\n", i);
    rj_buf_add(&text, "", 1);
    EXPECT_ERROR(load(text.data), RJ_ETOOBIG, "1048576");
    text.data[RJ_SETTINGS_MAX_BYTES] = '\0';
    EXPECT_OK(load(text.data));
    ck_assert_int_eq(logged_lines, 51);
    rj_buf_free(&text);
}

START_TEST(prints_what_reads_back_the_same)
{
    ck_assert_ptr_nonnull(freopen("out", "w", stdout));
    EXPECT_OK(LOAD("-p", "--storePathRootDir=/a\\b", "--flushDiskType=sync_flush"));
    ck_assert(!run);
    ck_assert_ptr_nonnull(strstr(content_of("out"), "\nflushDiskType=SYNC_FLUSH\n"));
    EXPECT_OK(LOAD("-c", "out"));
    ck_assert_str_eq(settings.native.store_directory, "/a\\b");
    rj_buf printed = {0};
    rj_broker_settings_print(&settings, &printed);
    EXPECT_STR(rj_buf_str(&printed), content_of("out"));
    rj_buf_free(&printed);

    EXPECT_OK(LOAD("-c", "none", "--version"));
    ck_assert(!run && strstr(content_of("out"), "ramjet-broker " PACKAGE_VERSION "\n"));
}

START_TEST(an_update_edits_only_its_lines)
{
    EXPECT_OK(load("\xEF\xBB\xBF# \xB6\xCB\r\n fileReservedTime : 48\r\nlistenPort=5"));
    ck_assert(chmod("b.conf", 0640) == 0 && symlink("b.conf", "link") == 0);
    EXPECT_OK(LOAD("-c", "link"));
    EXPECT_OK(update("#Sent by mqadmin\nfileReservedTime=1\nbrokerPermission=4 \n"));
    ck_assert(settings.store.retention_hours == 1 && settings.core.permission == 4);
    ck_assert_str_eq(content_of("b.conf"), "\xEF\xBB\xBF# \xB6\xCB\r\n fileReservedTime : 1\r\n"
                                           "listenPort=5\r\nbrokerPermission=4\r\n");
    struct stat info;
    ck_assert(lstat("link", &info) == 0 && S_ISLNK(info.st_mode));
    ck_assert(stat("b.conf", &info) == 0 && (info.st_mode & 0777) == 0640);
}

START_TEST(an_update_cannot_reach_paths_and_is_all_or_nothing)
{
    EXPECT_OK(load("# mine\n"));
    const char *keys[] = {"storePathRootDir", "brokerConfigPath", "rocketmqHome",
                          "configBlackList",  "filterServerNums", "listenPort"};
    for (size_t i = 0; i < RJ_COUNT(keys); i++) {
        char text[80];
        snprintf(text, sizeof text, "fileReservedTime=1\n%s=7", keys[i]);
        EXPECT_ERROR(update(text), RJ_ENOTFOUND, keys[i]);
    }
    EXPECT_ERROR(update("fileReservedTime=1\nbrokerPermission=4\\nlistenPort=5"), RJ_EINVAL,
                 "brokerPermission");
    ck_assert_str_eq(content_of("b.conf"), "# mine\n");
    rj_buf names = {0};
    EXPECT_OK(rj_fs_list(&fs, ".", &names, &err));
    ck_assert_uint_eq(names.size, sizeof "b.conf");
    rj_buf_free(&names);

    ck_assert_int_eq(unlink("b.conf"), 0);
    EXPECT_ERROR(update("fileReservedTime=1"), RJ_EIO, "nothing was changed, as b.conf");
    ck_assert_int_eq(settings.store.retention_hours, 72);
}

START_TEST(says_when_an_update_will_not_survive_a_restart)
{
    EXPECT_OK(load(""));
    EXPECT_OK(LOAD("-c", "b.conf", "--fileReservedTime=5"));
    EXPECT_OK(update("fileReservedTime=1"));
    EXPECT_LOGGED("the command line overrides the file");
    EXPECT_OK(LOAD("--listenPort=5"));
    EXPECT_OK(update("fileReservedTime=1"));
    EXPECT_LOGGED("no -c file");
    ck_assert_int_eq(settings.store.retention_hours, 1);
}

START_TEST(copies_a_table_deeply)
{
    EXPECT_OK(load("storePathCommitLog=/log\nflushDiskType=SYNC_FLUSH\nfileReservedTime=9"));
    struct rj_store_conf copy;
    EXPECT_OK(rj_options_copy(&rj_store_options, &copy, &settings.store, &err));
    rj_broker_settings_free(&settings);
    ck_assert_str_eq(copy.log_directory, "/log");
    ck_assert(copy.flush_mode == RJ_FLUSH_SYNC && copy.retention_hours == 9);
    rj_options_free(&rj_store_options, &copy);
}

void unit_suite(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, computes_the_defaults);
    tcase_add_test(tests, starts_quietly_from_the_shipped_file);
    tcase_add_test(tests, reads_a_file_as_operators_write_it);
    tcase_add_test(tests, a_trailing_blank_does_not_cancel_a_setting);
    tcase_add_test(tests, warns_of_what_looks_like_a_mistake);
    tcase_add_test(tests, names_file_line_and_key_of_a_bad_value);
    tcase_add_test(tests, derives_one_address_from_the_other);
    tcase_add_test(tests, notes_apaches_other_keys_in_one_line);
    tcase_add_test(tests, lets_flags_override_the_file);
    tcase_add_test(tests, bounds_the_file_and_its_warnings);
    tcase_add_test(tests, prints_what_reads_back_the_same);
    tcase_add_test(tests, an_update_edits_only_its_lines);
    tcase_add_test(tests, an_update_cannot_reach_paths_and_is_all_or_nothing);
    tcase_add_test(tests, says_when_an_update_will_not_survive_a_restart);
    tcase_add_test(tests, copies_a_table_deeply);
}
