/* The registrar against embedded name servers, and against a socket that the test answers. */
#include <stdio.h>

#include "common/fs.h"
#include "common/json.h"
#include "frontends/native/registrar.h"
#include "namesrv/server.h"
#include "remoting/codes.h"
#include "tests/unit/peer.h"

enum { TOPICS_MAX = 100000, NO_ROUTE = -1, RARELY_MS = 60000, OFTEN_MS = 20 };

/* A broker whose topic N, named "tN", exists if it has queues. */
struct broker {
    _Atomic int32_t queue_counts[TOPICS_MAX];
    atomic_int topics_read;
    rj_registrar *registrar;
};

static rj_error err;
static struct broker brokers[2], *const a = &brokers[0], *const b = &brokers[1];
static rj_namesrv *namesrv;
static struct rj_address namesrv_address;
static rj_buf bytes;
static struct rj_command command;

struct name {
    char text[16];
};

static rj_str name_of(int topic, struct name *name)
{
    snprintf(name->text, sizeof name->text, "t%d", topic);
    return rj_str_of(name->text);
}

static void each_topic(void *context, rj_str only, rj_topic_visitor *visit, void *visit_context)
{
    struct broker *broker = context;
    int64_t first = 0;
    RJ_ASSERT(!only.data || rj_str_to_int((rj_str){only.data + 1, only.size - 1}, &first));
    for (int i = (int)first; i < (only.data ? first + 1 : TOPICS_MAX); i++) {
        int32_t count = broker->queue_counts[i];
        if (count == 0)
            continue;
        struct name name;
        broker->topics_read++;
        struct rj_topic_conf topic = {
            .name = name_of(i, &name),
            .read_queue_count = count,
            .write_queue_count = count,
            .permission = RJ_PERM_READ | RJ_PERM_WRITE,
            .attributes = RJ_STR("{\"why\":\"so that all topics overflow one frame\"}")};
        visit(visit_context, &topic);
    }
}

static rj_status start_with(struct broker *broker, const char *name_servers, int64_t interval_ms)
{
    struct rj_registrar_conf conf = {.name_servers = name_servers,
                                     .cluster_name = "c",
                                     .broker_name = broker == a ? "a" : "b",
                                     .broker_address = broker == a ? "127.0.0.1:1" : "127.0.0.1:2",
                                     .interval_ms = interval_ms,
                                     .logger = peer_logger(),
                                     .each_topic = each_topic,
                                     .context = broker};
    return rj_registrar_start(&conf, &broker->registrar, &err);
}

static void start_at(struct broker *broker, const struct rj_address *address, int64_t interval_ms)
{
    char list[32];
    snprintf(list, sizeof list, "localhost:%d", rj_address_port(address));
    EXPECT_OK(start_with(broker, list, interval_ms));
}

static void start_routable(struct broker *broker, int64_t interval_ms)
{
    start_at(broker, &namesrv_address, interval_ms);
    ck_assert(rj_registrar_wait_routable(broker->registrar, PEER_DEADLINE_MS));
}

static void change(struct broker *broker, int topic, int32_t queue_count)
{
    struct name name;
    broker->queue_counts[topic] = queue_count;
    rj_registrar_announce(broker->registrar, name_of(topic, &name));
}

static void start_namesrv(void)
{
    rj_path path;
    struct rj_namesrv_setup setup = {.address = namesrv_address,
                                     .kv_path = rj_path_format(&path, "%s/kv", unit_directory())};
    EXPECT_OK(rj_namesrv_start(&setup, &namesrv, &err));
    namesrv_address = *rj_namesrv_address(namesrv);
}

static void set_up(void)
{
    namesrv_address = peer_any_port();
    start_namesrv();
}

static void tear_down(void)
{
    rj_registrar_stop(a->registrar);
    rj_registrar_stop(b->registrar);
    rj_namesrv_stop(namesrv);
}

static json_t *body_of_command(void)
{
    json_t *body = NULL;
    if (command.body.size > 0)
        EXPECT_OK(rj_json_parse(command.body, &body, &err));
    return body;
}

/* Asks the name server, with one field, and returns the reply's body if it has one. */
static json_t *call(int code, const char *key, rj_str value)
{
    rj_buf_clear(&bytes);
    struct rj_frame frame = rj_frame_request(&bytes, code, 1, false);
    rj_frame_add_str(&frame, rj_str_of(key), value);
    rj_frame_end(&frame, RJ_NO_STR);
    int fd = peer_connect(&namesrv_address);
    peer_write(fd, rj_buf_str(&bytes));
    ck_assert(peer_read(fd, &bytes, &command));
    close(fd);
    return body_of_command();
}

static int routed(const struct broker *broker, int topic, const char *member)
{
    struct name name;
    json_t *route = call(RJ_REQ_GET_ROUTEINFO_BY_TOPIC, "topic", name_of(topic, &name)), *queues;
    int value = NO_ROUTE;
    size_t i;
    json_array_foreach (json_object_get(route, "queueDatas"), i, queues) {
        if (rj_str_equal(rj_json_str(queues, "brokerName"), rj_str_of(broker == a ? "a" : "b")))
            value = (int)rj_json_int(queues, member, 0);
    }
    json_decref(route);
    return value;
}

static int routed_queues(const struct broker *broker, int topic)
{
    return routed(broker, topic, "writeQueueNums");
}

static size_t routed_topics(void)
{
    json_t *list = call(RJ_REQ_GET_TOPICS_BY_CLUSTER, "cluster", RJ_STR("c"));
    size_t count = json_array_size(json_object_get(list, "topicList"));
    json_decref(list);
    return count;
}

START_TEST(a_change_is_routed_when_its_announcement_returns)
{
    a->queue_counts[0] = b->queue_counts[1] = 4;
    start_routable(a, RARELY_MS);
    start_routable(b, RARELY_MS);
    ck_assert_int_eq(routed_queues(a, 0), 4);
    a->topics_read = 0;
    change(a, 1, 8);
    ck_assert_int_eq(routed_queues(a, 1), 8);
    change(a, 1, 2);
    ck_assert_int_eq(routed_queues(a, 1), 2);
    ck_assert_int_eq(a->topics_read, 2);
    change(a, 1, 0);
    ck_assert_int_eq(routed_queues(a, 1), NO_ROUTE);
    ck_assert_int_eq(routed_queues(b, 1), 4);

    a->queue_counts[0] = 0;
    a->queue_counts[2] = 3;
    rj_registrar_announce(a->registrar, RJ_NO_STR);
    ck_assert_int_eq(routed_queues(a, 0), NO_ROUTE);
    ck_assert_int_eq(routed_queues(a, 2), 3);

    rj_registrar_stop(a->registrar);
    a->registrar = NULL;
    ck_assert_int_eq(routed_queues(a, 2), NO_ROUTE);
}
END_TEST

START_TEST(a_name_server_that_is_late_or_restarts_learns_all_and_is_logged_once)
{
    rj_namesrv_stop(namesrv);
    start_at(a, &namesrv_address, RARELY_MS);
    for (int outage = 1; outage <= 2; outage++) {
        EVENTUALLY(peer_log_count("will keep trying") == outage);
        ck_assert(!rj_registrar_wait_routable(a->registrar, 1000)); /* Several retries. */
        change(a, outage, 4);
        start_namesrv();
        int64_t started_ms = rj_monotonic_ms();
        ck_assert(rj_registrar_wait_routable(a->registrar, PEER_DEADLINE_MS));
        ck_assert_int_lt(rj_monotonic_ms() - started_ms, RARELY_MS / 2); /* Not by a refresh. */
        ck_assert_uint_eq(routed_topics(), outage);
        ck_assert_int_eq(peer_log_count("will keep trying"), outage);
        rj_namesrv_stop(namesrv);
    }
    namesrv = NULL;
}
END_TEST

START_TEST(a_hundred_thousand_topics_are_registered_in_parts)
{
    for (int i = 0; i < TOPICS_MAX; i++)
        a->queue_counts[i] = 1 + i % 7;
    start_at(a, &namesrv_address, RARELY_MS);
    EVENTUALLY(a->topics_read > TOPICS_MAX);
    change(a, TOPICS_MAX - 1, 0); /* Both race with the listing. */
    change(a, 0, 9);
    ck_assert(rj_registrar_wait_routable(a->registrar, PEER_DEADLINE_MS));
    EVENTUALLY(routed_queues(a, 0) == 9 && routed_topics() == TOPICS_MAX - 1);
    for (int i = 1; i < TOPICS_MAX - 1; i += 997)
        ck_assert_int_eq(routed_queues(a, i), 1 + i % 7);
}
END_TEST

START_TEST(a_refresh_reads_nothing_until_an_admin_deletes_a_route)
{
    a->queue_counts[0] = a->queue_counts[1] = 4;
    start_routable(a, OFTEN_MS);
    a->topics_read = 0;
    call(RJ_REQ_WIPE_WRITE_PERM_OF_BROKER, "brokerName", RJ_STR("a"));
    usleep(10 * OFTEN_MS * 1000);
    ck_assert_int_eq(a->topics_read, 0);
    call(RJ_REQ_DELETE_TOPIC_IN_NAMESRV, "topic", RJ_STR("t0"));
    EVENTUALLY(routed_queues(a, 0) == 4);
    ck_assert_int_eq(routed(a, 1, "perm"), RJ_PERM_READ);
}
END_TEST

START_TEST(a_silent_name_server_holds_up_nobody)
{
    enum { CHANGES = 100 };
    struct rj_address silent;
    int listening = peer_listen(&silent);
    char list[64];
    snprintf(list, sizeof list, " 127.0.0.1:%d; 127.0.0.1:%d;", rj_address_port(&silent),
             rj_address_port(&namesrv_address));
    EXPECT_OK(start_with(a, list, RARELY_MS));
    ck_assert(rj_registrar_wait_routable(a->registrar, PEER_DEADLINE_MS));
    for (int i = 0; i < CHANGES; i++)
        change(a, i, 4);
    ck_assert_uint_eq(routed_topics(), CHANGES);
    /* All that was over before the silent one's first request timed out. */
    ck_assert_int_eq(peer_log_count("does not answer"), 0);
    for (int connections = 0; connections < 2; connections++)
        ck_assert_int_ge(accept(listening, NULL, NULL), 0);
    ck_assert_int_eq(peer_log_count("does not answer"), 1);
}
END_TEST

static int accept_registrar(int64_t interval_ms)
{
    struct rj_address address;
    int listening = peer_listen(&address);
    start_at(a, &address, interval_ms);
    int fd = accept(listening, NULL, NULL);
    close(listening);
    return fd;
}

/* Reads a registration of so many topics, and returns its version's counter. */
static int64_t expect_registration(int fd, size_t topic_count)
{
    ck_assert(peer_read(fd, &bytes, &command));
    ck_assert_int_eq(command.head.code, RJ_REQ_REGISTER_BROKER);
    json_t *body = body_of_command();
    const json_t *wrapper = json_object_get(body, "topicConfigSerializeWrapper");
    ck_assert_uint_eq(json_object_size(json_object_get(wrapper, "topicConfigTable")), topic_count);
    int64_t counter = rj_json_int(json_object_get(wrapper, "dataVersion"), "counter", -1);
    json_decref(body);
    return counter;
}

static void answer(int fd, int code)
{
    rj_buf reply = {0};
    struct rj_frame frame = rj_frame_reply(&reply, &command.head, code, "as the test says");
    rj_frame_str(&frame, "changed", RJ_STR("false"));
    rj_frame_end(&frame, RJ_NO_STR);
    peer_write(fd, rj_buf_str(&reply));
    rj_buf_free(&reply);
}

START_TEST(announcements_merge_behind_a_request_in_flight)
{
    a->queue_counts[0] = 4;
    int fd = accept_registrar(RARELY_MS);
    int64_t first = expect_registration(fd, 0); /* Apache 5 would refuse the one topic. */
    answer(fd, RJ_REPLY_SUCCESS);
    int64_t second = expect_registration(fd, 1);
    for (int i = 1; i <= 5; i++)
        change(a, i, 4);
    usleep(200000); /* Lets the loop take them; nothing shows that from outside. */
    answer(fd, RJ_REPLY_SUCCESS);
    int64_t third = expect_registration(fd, 5);
    ck_assert(first != second && second != third);
    close(fd);
}
END_TEST

START_TEST(a_refusal_keeps_the_connection_and_a_refill_keeps_the_version)
{
    a->queue_counts[0] = a->queue_counts[1] = 4;
    int fd = accept_registrar(OFTEN_MS);
    expect_registration(fd, 2);
    answer(fd, RJ_REPLY_SYSTEM_ERROR);
    int64_t version = expect_registration(fd, 2);
    ck_assert_int_eq(peer_log_count("refused with code 1: as the test says"), 1);
    answer(fd, RJ_REPLY_SUCCESS);
    ck_assert(peer_read(fd, &bytes, &command));
    ck_assert_int_eq(command.head.code, RJ_REQ_QUERY_DATA_VERSION);
    answer(fd, RJ_REPLY_SUCCESS); /* As Apache does: unchanged, but with no word on deletions. */
    ck_assert_int_eq(expect_registration(fd, 2), version);
    close(fd);
}
END_TEST

START_TEST(a_malformed_list_fails_the_start)
{
    EXPECT_ERROR(start_with(a, " ; ", 0), RJ_EINVAL, "empty");
    EXPECT_ERROR(start_with(a, "127.0.0.1:1;localhost", 0), RJ_EINVAL, "host:port");
    EXPECT_ERROR(start_with(a, "127.0.0.1:1,127.0.0.1:2", 0), RJ_EINVAL, "separated by ';'");
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_change_is_routed_when_its_announcement_returns);
    tcase_add_test(tests, a_name_server_that_is_late_or_restarts_learns_all_and_is_logged_once);
    tcase_add_test(tests, a_hundred_thousand_topics_are_registered_in_parts);
    tcase_add_test(tests, a_refresh_reads_nothing_until_an_admin_deletes_a_route);
    tcase_add_test(tests, a_silent_name_server_holds_up_nobody);
    tcase_add_test(tests, announcements_merge_behind_a_request_in_flight);
    tcase_add_test(tests, a_refusal_keeps_the_connection_and_a_refill_keeps_the_version);
    tcase_add_test(tests, a_malformed_list_fails_the_start);
}
