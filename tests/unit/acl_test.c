/* plain_acl.yml and its address patterns. */
#include <arpa/inet.h>

#include "acl/format.h"
#include "tests/unit/unit.h"

#define ACCOUNT "accounts:\n- accessKey: a\n  secretKey: s3cret-of-a\n"

static struct rj_rules *rules;
static rj_error err;

static rj_status load(rj_str text)
{
    rj_rules_release(rules);
    rules = rj_rules_new();
    return rj_rules_read(rules, text, 0, &err);
}

static bool lists(const struct rj_allow_list *list, const char *address)
{
    bool is_v6 = strchr(address, ':');
    struct rj_host host = {.size = is_v6 ? RJ_HOST_V6_BYTES : RJ_HOST_V4_BYTES};
    ck_assert_int_eq(inet_pton(is_v6 ? AF_INET6 : AF_INET, address, host.bytes), 1);
    return rj_allow_list_has(list, &host);
}

static const struct {
    const char *pattern, *inside, *outside;
} patterns[] = {
    {"10.0.0.1", "10.0.0.1", "10.0.0.11"},
    {"10.0.0.1", "10.0.0.1", "a00:1::"},
    {" 10.0.0.* ", "10.0.0.255", "10.0.1.0"},
    {"10.*.*.*", "10.200.3.4", "110.0.0.1"},
    {"10.0.0.5-200", "10.0.0.200", "10.0.0.4"},
    {"10.0.5-9.*", "10.0.5.1", "10.0.10.1"},
    {"10.0.0.{1,22}", "10.0.0.22", "10.0.0.2"},
    {"10.0.0.1, 10.0.0.9,::1", "::1", "10.0.0.5"},
    {"*", "fe80::1", NULL},
    {"*.*.*.*", "::1", NULL},
    {"*:*:*:*:*:*:*:*", "1.2.3.4", NULL},
    {"1050:0000:0000:0000:0005:0600:300C:326b", "1050::5:600:300c:326b", "1050::5:600:300c:326c"},
    {"1050::5:600:300c:*", "1050::5:600:300c:ffff", "1050::5:600:300d:0"},
    {"2::ac5:78:1-200:*", "2::ac5:78:1ff:9", "2::ac5:78:201:9"},
    {"2::{1,a}", "2::a", "2::2"},
    {"::", "::", "0.0.0.0"},
};

START_TEST(matches_apaches_patterns)
{
    struct rj_allow_list list = {0};
    EXPECT_OK(rj_allow_list_add(&list, rj_str_of(patterns[_i].pattern), &err));
    ck_assert(lists(&list, patterns[_i].inside));
    ck_assert(!patterns[_i].outside || !lists(&list, patterns[_i].outside));
    rj_allow_list_free(&list);
}

START_TEST(refuses_other_patterns)
{
    static const char *const bad[] = {
        "10.0.0",    "10.0.*",    "10.0.0.256", "10.0.0.9-5", "10.0.0.-5",       "10.0.0.0/8",
        "localhost", "10.0.0.1,", "10.0.0.{}",  "10.0.0.1}",  "10.0.0.1.2",      "1::2::3",
        "1:2:3",     "::12345",   "10.0.0.1*",  "10.0.0.a",   "1:2:3:4::5:6:7:8"};
    for (size_t i = 0; i < RJ_COUNT(bad); i++) {
        struct rj_allow_list list = {0};
        ck_assert_msg(rj_allow_list_add(&list, rj_str_of(bad[i]), &err) == RJ_EINVAL, "%s", bad[i]);
        rj_allow_list_free(&list);
    }
}

static void expect_sample(void)
{
    const struct rj_account *a = rj_rules_account(rules, RJ_STR("a"));
    const struct rj_account *b = rj_rules_account(rules, RJ_STR("b"));
    ck_assert(lists(&rules->addresses, "10.1.2.3") && !lists(&rules->addresses, "10.2.0.1"));
    ck_assert_str_eq(a->credentials.secret, "01234567");
    ck_assert_str_eq(b->credentials.secret, "\"\u4e2d\xc2\x85: #\\");
    ck_assert(!a->is_admin && b->is_admin);
    ck_assert(!lists(&a->addresses, "10.2.0.1") && lists(&b->addresses, "10.2.0.1"));
    for (const struct rj_account *each = a; each; each = each->hh.next) {
        ck_assert_int_eq(each->default_rights[RJ_TOPIC_SCOPE], 0);
        ck_assert_int_eq(each->default_rights[RJ_GROUP_SCOPE], RJ_RIGHT_SUB);
        ck_assert_int_eq(rj_account_permission(each, RJ_TOPIC_SCOPE, RJ_STR("%DLQ%t"))->rights,
                         RJ_RIGHT_PUB | RJ_RIGHT_SUB);
        ck_assert_int_eq(rj_account_permission(each, RJ_GROUP_SCOPE, RJ_STR("g"))->rights, 0);
        ck_assert(!rj_account_permission(each, RJ_TOPIC_SCOPE, RJ_STR("g")));
    }
}

START_TEST(reads_a_file_as_saved_and_as_rewritten)
{
    EXPECT_OK(load(RJ_STR("\uFEFF--- !!org.apache.PlainAccessData\r\n"
                          "dataVersion:\r\n- {counter: 1, timestamp: 2}\r\n"
                          "globalWhiteRemoteAddresses:\r\n- 10.1.*.*\r\n-\r\n"
                          "accounts:\r\n"
                          "- &first\r\n"
                          "  accessKey: a  \r\n"
                          "  secretKey: 01234567 # Not octal.\r\n"
                          "  whiteRemoteAddress:\r\n"
                          "  defaultTopicPerm: null\r\n"
                          "  defaultGroupPerm: SUB\r\n"
                          "  topicPerms: ['%DLQ%t = SUB|PUB']\r\n"
                          "  groupPerms:\r\n  - g=DENY\r\n  - g=DENY\r\n"
                          "- <<: *first\r\n"
                          "  accessKey: b\r\n"
                          "  secretKey: \"\\\"\u4e2d\\N: #\\\\\"\r\n"
                          "  whiteRemoteAddress: 10.2.0.{1,2}\r\n"
                          "  admin: True")));
    expect_sample();
    rj_buf text = {0};
    EXPECT_OK(rj_rules_write(rules, &text, &err));
    EXPECT_OK(load(rj_buf_str(&text)));
    expect_sample();
    rj_buf_free(&text);
}

static const struct {
    const char *text, *complaint;
} faults[] = {
    {ACCOUNT "  topicPerm: [t=DENY]", "line 4: the key is unknown"},
    {ACCOUNT "admin: true", "line 4: the key is unknown or wrongly indented"},
    {ACCOUNT "  s3cret: x", "line 4: the key is unknown"},
    {ACCOUNT "  secretKey: s3cret-again", "line 4: secretKey is given twice"},
    {ACCOUNT "  admin: s3cret", "line 4: admin must be true or false"},
    {ACCOUNT "  defaultTopicPerm: s3cret", "line 4: a permission must be"},
    {ACCOUNT "  topicPerms: t=PUB", "line 4: topicPerms must be a list"},
    {ACCOUNT "  groupPerms:\n  - g: SUB", "line 5: an item of groupPerms must be like"},
    {ACCOUNT "  topicPerms:\n  - t=PUB\n  - t=SUB", "line 6: an earlier item"},
    {ACCOUNT "  topicPerms:\n  - t*=DENY", "line 5: write one whole name"},
    {ACCOUNT "  whiteRemoteAddress: s3cret", "line 4: that is no address pattern"},
    {ACCOUNT "- {accessKey: a, secretKey: s3cret-of-b}", "line 4: another account has"},
    {ACCOUNT "- accessKey: b", "line 4: secretKey must have 7 to"},
    {ACCOUNT "- accessKey: b\n  secretKey: s3cret", "line 5: secretKey must have 7 to"},
    {ACCOUNT "- secretKey: s3cret-of-b", "line 4: accessKey must have"},
    {ACCOUNT "- accessKey:b\n  secretKey:s3cret-of-b", "line 4: keys such as"},
    {ACCOUNT "- &loop {<<: *loop}", "line 4: more than 8 merges"},
    {ACCOUNT "\tadmin: true", "line 4 has a tab"},
    {ACCOUNT "- accessKey:\u00A0b\n  secretKey: s3cret-of-b", "line 4 has a no-break space"},
    {ACCOUNT "  admin: *s3cret", "line 4: bad YAML: found undefined alias"},
    {ACCOUNT "# caf\xe9 au lait", "line 4: invalid trailing UTF-8 octet; save the file as UTF-8"},
    {ACCOUNT "dataVersion: [[[[[[[[]]]]]]]]", "line 4: a file may have 8 levels"},
};

START_TEST(names_the_line_and_quotes_nothing)
{
    ck_assert_int_ne(load(rj_str_of(faults[_i].text)), RJ_OK);
    ck_assert_msg(strstr(err.text, faults[_i].complaint) && !strstr(err.text, "s3cret"), "%s",
                  err.text);
}

START_TEST(counts_what_aliases_repeat)
{
    rj_buf text = {0};
    rj_buf_add_text(&text, ACCOUNT "  topicPerms: &many\n");
    for (int i = 0; i < 1000; i++)
        rj_buf_printf(&text, "  - t%d=PUB\n", i);
    for (int i = 0; i < 100; i++)
        rj_buf_printf(&text, "- {accessKey: a%d, secretKey: s3cret-too, topicPerms: *many}\n", i);
    EXPECT_ERROR(load(rj_buf_str(&text)), RJ_ETOOBIG, "more than 100000");
    rj_buf_free(&text);
}

void unit_suite(TCase *tests)
{
    tcase_add_loop_test(tests, matches_apaches_patterns, 0, RJ_COUNT(patterns));
    tcase_add_test(tests, refuses_other_patterns);
    tcase_add_test(tests, reads_a_file_as_saved_and_as_rewritten);
    tcase_add_loop_test(tests, names_the_line_and_quotes_nothing, 0, RJ_COUNT(faults));
    tcase_add_test(tests, counts_what_aliases_repeat);
}
