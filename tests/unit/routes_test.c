#include <stdio.h>

#include "common/json.h"
#include "namesrv/routes.h"
#include "tests/unit/unit.h"

static rj_routes *routes;
static rj_error err;
static int64_t now_ms;
static char channels[3];

static void open_table(size_t brokers_max, size_t routes_max)
{
    EXPECT_OK(rj_routes_new((struct rj_routes_limits){brokers_max, routes_max}, (rj_logger){0},
                            &routes, &err));
}

static struct rj_registration broker(const char *name, int64_t id, const char *address)
{
    return (struct rj_registration){.cluster = RJ_STR("c"),
                                    .name = rj_str_of(name),
                                    .address = rj_str_of(address),
                                    .ha_address = RJ_STR("ha:1"),
                                    .id = id,
                                    .timeout_ms = 1000,
                                    .channel = &channels[0]};
}

/* `topics` has one letter for each. */
static rj_status enrol(struct rj_registration with, const char *topics, int32_t queue_count)
{
    struct rj_listed_topic listed[26];
    for (; topics[with.topic_count]; with.topic_count++)
        listed[with.topic_count] = (struct rj_listed_topic){{&topics[with.topic_count], 1},
                                                            {queue_count, queue_count, 6, 0}};
    with.topics = listed;
    return rj_routes_register(routes, &with, now_ms, &err);
}

/* A route in short: for each group "name:queues/permission", then " id=address" for each broker. */
static void expect_route(const char *topic, const char *expected)
{
    rj_buf body = {0}, brief = {0};
    json_t *route = NULL, *queues, *address;
    if (rj_routes_put_route(routes, rj_str_of(topic), true, RJ_NO_STR, &body))
        EXPECT_OK(rj_json_parse(rj_buf_str(&body), &route, &err));
    size_t i;
    const char *id;
    json_array_foreach (json_object_get(route, "queueDatas"), i, queues) {
        rj_buf_printf(
            &brief, "%s%s:%d/%d", i > 0 ? ", " : "", rj_json_str(queues, "brokerName").data,
            (int)rj_json_int(queues, "readQueueNums", -1), (int)rj_json_int(queues, "perm", -1));
        json_t *group = json_array_get(json_object_get(route, "brokerDatas"), i);
        json_object_foreach (json_object_get(group, "brokerAddrs"), id, address)
            rj_buf_printf(&brief, " %s=%s", id, json_string_value(address));
    }
    EXPECT_STR(rj_buf_str(&brief), expected);
    json_decref(route);
    rj_buf_free(&body);
    rj_buf_free(&brief);
}

static void expect_topics(const char *cluster, const char *expected)
{
    rj_buf body = {0};
    rj_routes_put_topics(routes, rj_str_of(cluster), &body);
    EXPECT_STR(rj_buf_str(&body), expected);
    rj_buf_free(&body);
}

static bool is_intact(const char *address)
{
    struct rj_broker_state state;
    ck_assert(rj_routes_hear_from(routes, rj_str_of(address), now_ms, &state));
    return state.intact;
}

static void close_table(void)
{
    rj_routes_free(routes);
}

START_TEST(any_other_version_updates_and_the_same_only_adds)
{
    open_table(9, 99);
    struct rj_registration a = broker("a", 0, "m:1");
    a.version = (struct rj_data_version){.counter = 9, .timestamp = 4000000000000};
    EXPECT_OK(enrol(a, "t", 4));
    EXPECT_OK(enrol(a, "tu", 8));
    expect_route("t", "a:4/6 0=m:1");
    expect_route("u", "a:8/6 0=m:1");
    a.version = (struct rj_data_version){.counter = 1, .timestamp = 1}; /* Its clock went back. */
    EXPECT_OK(enrol(a, "t", 2));
    expect_route("t", "a:2/6 0=m:1");
    expect_route("u", "a:8/6 0=m:1");
}
END_TEST

START_TEST(queues_come_from_the_lowest_id_and_stay_while_any_member_does)
{
    open_table(9, 99);
    EXPECT_OK(enrol(broker("a", 2, "s:2"), "t", 1));
    expect_route("t", "a:1/6 2=s:2");
    EXPECT_OK(enrol(broker("a", 0, "m:1"), "t", 4));
    EXPECT_OK(enrol(broker("a", 1, "s:1"), "tu", 2));
    expect_route("t", "a:4/6 0=m:1 1=s:1 2=s:2");
    expect_route("u", "");
    rj_routes_unregister(routes, RJ_STR("a"), RJ_STR("m:1"));
    rj_routes_unregister(routes, RJ_STR("a"), RJ_STR("s:2"));
    rj_routes_unregister(routes, RJ_STR("not-a"), RJ_STR("s:1"));
    expect_route("t", "a:4/6 1=s:1");
    rj_routes_unregister(routes, RJ_STR("a"), RJ_STR("s:1"));
    expect_topics("", "{\"topicList\":[]}");
}
END_TEST

START_TEST(a_promoted_slave_replaces_the_master_and_an_older_epoch_cannot_return)
{
    open_table(9, 99);
    struct rj_registration old = broker("a", 0, "m:1"), promoted = broker("a", 0, "s:1");
    EXPECT_OK(enrol(old, "t", 4));
    EXPECT_OK(enrol(broker("a", 1, "s:1"), "t", 4));
    promoted.version.state_version = 1;
    promoted.channel = &channels[1];
    EXPECT_OK(enrol(promoted, "", 0));
    EXPECT_ERROR(enrol(old, "t", 1), RJ_EBUSY, "later stateVersion");
    rj_routes_drop_channel(routes, old.channel);
    expect_route("t", "a:4/6 0=s:1");
}
END_TEST

START_TEST(a_broker_may_come_back_under_other_names)
{
    open_table(1, 99);
    EXPECT_OK(enrol(broker("a", 0, "m:1"), "t", 4));
    struct rj_registration b = broker("b", 0, "m:1");
    EXPECT_OK(enrol(b, "u", 4));
    b.cluster = RJ_STR("d");
    EXPECT_OK(enrol(b, "", 0));
    expect_route("t", "");
    expect_topics("c", "{\"topicList\":[]}");
    expect_topics("d", "{\"topicList\":[\"u\"]}");
}
END_TEST

START_TEST(the_close_of_an_earlier_connection_removes_nothing)
{
    open_table(9, 99);
    struct rj_registration a = broker("a", 0, "m:1");
    EXPECT_OK(enrol(a, "t", 4));
    a.channel = &channels[1];
    EXPECT_OK(enrol(a, "t", 4));
    rj_routes_drop_channel(routes, &channels[0]);
    expect_route("t", "a:4/6 0=m:1");
    rj_routes_drop_channel(routes, &channels[1]);
    expect_route("t", "");
}
END_TEST

static void count_expiry(void *channel)
{
    ++*(char *)channel;
}

START_TEST(each_broker_expires_after_its_own_silence)
{
    open_table(9, 99);
    struct rj_registration b = broker("b", 0, "m:2");
    b.timeout_ms = INT64_MAX;
    b.channel = &channels[1];
    EXPECT_OK(enrol(broker("a", 0, "m:1"), "t", 4));
    EXPECT_OK(enrol(b, "t", 4));
    struct rj_broker_state state;
    ck_assert(rj_routes_hear_from(routes, RJ_STR("m:1"), 900, &state));
    rj_routes_expire(routes, 1900, count_expiry);
    expect_route("t", "a:4/6 0=m:1, b:4/6 0=m:2");
    rj_routes_expire(routes, 1901, count_expiry);
    expect_route("t", "b:4/6 0=m:2");
    ck_assert(channels[0] == 1 && channels[1] == 0);
    ck_assert(!rj_routes_hear_from(routes, RJ_STR("m:1"), 1902, &state));
}
END_TEST

START_TEST(a_master_withdraws_only_its_own_routes)
{
    open_table(9, 99);
    struct rj_registration a = broker("a", 0, "m:1"), slave = broker("b", 1, "s:1");
    EXPECT_OK(enrol(a, "t", 4));
    EXPECT_OK(enrol(broker("b", 0, "m:2"), "t", 4));
    a.removed = slave.removed = &RJ_STR("t");
    a.removed_count = slave.removed_count = 1;
    slave.first_part = slave.last_part = true;
    EXPECT_OK(enrol(a, "", 0));
    EXPECT_OK(enrol(slave, "", 0));
    expect_route("t", "b:4/6 0=m:2 1=s:1");
}
END_TEST

START_TEST(a_whole_listing_removes_what_it_leaves_out)
{
    open_table(9, 99);
    struct rj_registration middle = broker("a", 0, "m:1"), first = middle, last = middle;
    first.first_part = last.last_part = true;
    EXPECT_OK(enrol(middle, "wxyz", 4));
    EXPECT_OK(enrol(last, "", 0));
    ck_assert(!is_intact("m:1"));
    EXPECT_OK(enrol(first, "w", 4));
    EXPECT_OK(enrol(middle, "x", 4));
    expect_route("z", "a:4/6 0=m:1");
    EXPECT_OK(enrol(last, "y", 4));
    expect_topics("", "{\"topicList\":[\"w\",\"x\",\"y\"]}");
    ck_assert(is_intact("m:1"));
    rj_routes_delete_topic(routes, RJ_STR("w"), RJ_STR("another-cluster"));
    ck_assert(is_intact("m:1"));
    rj_routes_delete_topic(routes, RJ_STR("w"), RJ_NO_STR);
    ck_assert(!is_intact("m:1"));
}
END_TEST

START_TEST(a_registration_over_a_limit_changes_nothing)
{
    open_table(2, 3);
    EXPECT_OK(enrol(broker("a", 0, "m:1"), "tu", 4));
    EXPECT_ERROR(enrol(broker("b", 0, "m:2"), "tu", 4), RJ_ETOOBIG, "limit of 3");
    expect_route("t", "a:4/6 0=m:1");
    EXPECT_OK(enrol(broker("a", 0, "m:1"), "tuv", 4));
    EXPECT_OK(enrol(broker("a", 1, "s:1"), "tuvw", 4));
    EXPECT_ERROR(enrol(broker("b", 0, "m:2"), "", 0), RJ_ETOOBIG, "2 brokers");
    expect_route("v", "a:4/6 0=m:1 1=s:1");
}
END_TEST

START_TEST(many_brokers_have_a_hundred_thousand_topics)
{
    enum { TOPICS = 100000, GROUPS = 8, NAME_BYTES = 8 };
    open_table(GROUPS, (size_t)TOPICS * GROUPS);
    static char names[TOPICS][NAME_BYTES];
    static struct rj_listed_topic topics[TOPICS];
    for (int i = 0; i < TOPICS; i++) {
        snprintf(names[i], NAME_BYTES, "t%d", i);
        topics[i] = (struct rj_listed_topic){rj_str_of(names[i]), {i, i, 6, 0}};
    }
    for (int i = 0; i < GROUPS; i++) {
        struct rj_registration with = broker(names[i], 0, names[i]);
        with.topics = topics;
        with.topic_count = TOPICS;
        with.channel = &channels[i == 3];
        EXPECT_OK(rj_routes_register(routes, &with, 0, &err));
    }
    ck_assert_uint_eq(rj_routes_allow_writes(routes, RJ_STR("t3"), false), TOPICS);
    rj_routes_drop_channel(routes, &channels[0]);
    expect_route("t99999", "t3:99999/4 0=t3");
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, close_table);
    tcase_add_test(tests, any_other_version_updates_and_the_same_only_adds);
    tcase_add_test(tests, queues_come_from_the_lowest_id_and_stay_while_any_member_does);
    tcase_add_test(tests, a_promoted_slave_replaces_the_master_and_an_older_epoch_cannot_return);
    tcase_add_test(tests, a_broker_may_come_back_under_other_names);
    tcase_add_test(tests, the_close_of_an_earlier_connection_removes_nothing);
    tcase_add_test(tests, each_broker_expires_after_its_own_silence);
    tcase_add_test(tests, a_master_withdraws_only_its_own_routes);
    tcase_add_test(tests, a_whole_listing_removes_what_it_leaves_out);
    tcase_add_test(tests, a_registration_over_a_limit_changes_nothing);
    tcase_add_test(tests, many_brokers_have_a_hundred_thousand_topics);
}
