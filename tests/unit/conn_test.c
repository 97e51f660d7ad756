/* Connections, loops and listeners, against plain sockets. */
#include <errno.h>
#include <sys/resource.h>

#include "common/bytes.h"
#include "remoting/codes.h"
#include "remoting/listener.h"
#include "tests/unit/peer.h"

enum { ECHO = 1, HOLD, SIZED /* The opaque is the size of the reply's body. */ };
enum { MIB = 1 << 20 };

static rj_error err;
static rj_loop *loop;
static rj_listener *listener;
static struct rj_admission admission;
static char filler[RJ_FRAME_MAX_BYTES];
static rj_buf bytes;
static struct rj_command reply;
static atomic_int handled, closed, drained, last_errnum;
static atomic_size_t peak_bytes;
static rj_conn *held;

static void on_command(rj_conn *conn, const struct rj_command *command)
{
    rj_str body = command->body;
    if (command->head.code == HOLD) {
        held = conn;
        rj_conn_retain(conn);
        rj_conn_hold(conn);
    } else if (command->head.code == SIZED) {
        body = (rj_str){filler, (size_t)command->head.opaque};
    }
    struct rj_frame frame = rj_frame_reply(rj_conn_output(conn), &command->head, 0, NULL);
    rj_frame_end(&frame, body);
    handled++;
}

static void on_drain(rj_conn *conn)
{
    (void)conn;
    drained++;
}

static void on_close(rj_conn *conn)
{
    last_errnum = conn->errnum;
    closed++;
}

/* Adds up the buffers itself, so as not to trust the loop's accounts. */
static void note_peak(rj_loop *of)
{
    size_t total = 0;
    RJ_LIST_EACH (rj_conn, conn, &of->conns, link)
        total += conn->input.capacity + conn->output.capacity;
    peak_bytes = RJ_MAX(peak_bytes, total);
}

static const struct rj_conn_handler handler = {
    .on_command = on_command, .on_drain = on_drain, .on_close = on_close};
static struct rj_conn_conf conf = {.handler = &handler, .frame_max_bytes = RJ_FRAME_MAX_BYTES};

static void serve(int idle_seconds, int connections_max)
{
    struct rj_address address = peer_any_port();
    conf.idle_seconds = idle_seconds;
    admission.limit = connections_max;
    EXPECT_OK(rj_loop_new(peer_logger(), &loop, &err));
    loop->end_turn = note_peak;
    EXPECT_OK(rj_loop_start(loop, "test", &err));
    EXPECT_OK(rj_listener_open(&address, &listener, &err));
    rj_listener_start(listener, &loop, 1, &conf, &admission);
}

static void stop_serving(void)
{
    rj_listener_close(listener);
    rj_loop_free(loop);
    ck_assert_int_eq(admission.population, 0);
}

static int connect_peer(void)
{
    return peer_connect(rj_listener_address(listener));
}

static void add_request(rj_buf *out, int code, int32_t opaque, rj_str body)
{
    struct rj_frame frame = rj_frame_request(out, code, opaque, false);
    rj_frame_end(&frame, body);
}

static void ask(int fd, int code, int32_t opaque, rj_str body)
{
    rj_buf_clear(&bytes);
    add_request(&bytes, code, opaque, body);
    peer_write(fd, rj_buf_str(&bytes));
}

static void expect_reply(int fd, int32_t opaque, rj_str body)
{
    ck_assert(peer_read(fd, &bytes, &reply));
    ck_assert_int_eq(reply.head.opaque, opaque);
    ck_assert(rj_str_equal(reply.body, body));
}

static void expect_service(size_t body_size)
{
    int fd = connect_peer();
    ask(fd, ECHO, 7, (rj_str){filler, body_size});
    expect_reply(fd, 7, (rj_str){filler, body_size});
    close(fd);
}

static void expect_refusal(int fd, const char *words)
{
    ck_assert(peer_read(fd, &bytes, &reply));
    ck_assert_int_eq(reply.head.code, RJ_REPLY_SYSTEM_ERROR);
    ck_assert_ptr_nonnull(memmem(reply.remark.data, reply.remark.size, words, strlen(words)));
    ck_assert(!peer_read(fd, &bytes, &reply));
}

struct stream {
    int fd;
    rj_buf bytes;
    uint64_t random;
};

static void *write_in_pieces(void *argument)
{
    struct stream *stream = argument;
    for (size_t at = 0, size; at < stream->bytes.size; at += size) {
        size = 1 + unit_random(&stream->random, 1 << unit_random(&stream->random, 19));
        size = RJ_MIN(size, stream->bytes.size - at);
        RJ_ASSERT(send(stream->fd, stream->bytes.data + at, size, 0) == (ssize_t)size);
        usleep(20);
    }
    return NULL;
}

START_TEST(frames_of_any_size_arrive_in_any_pieces)
{
    enum { FRAMES = 300 };
    serve(0, 9);
    struct stream stream = {.fd = connect_peer(), .random = unit_seed()};
    for (size_t i = 0; i < MIB; i++)
        filler[i] = (char)unit_random(&stream.random, 256);
    rj_str bodies[FRAMES];
    for (int i = 0; i < FRAMES; i++) {
        size_t size = unit_random(&stream.random, 1 << unit_random(&stream.random, 21));
        bodies[i] = (rj_str){filler + i, size};
        add_request(&stream.bytes, ECHO, i, bodies[i]);
    }
    pthread_t writer;
    EXPECT_OK(rj_thread_start(&writer, "writer", write_in_pieces, &stream, &err));
    for (int i = 0; i < FRAMES; i++)
        expect_reply(stream.fd, i, bodies[i]);
    pthread_join(writer, NULL);
    rj_buf_free(&stream.bytes);
}
END_TEST

START_TEST(a_frame_over_the_limit_is_refused_by_its_length)
{
    conf.frame_max_bytes = 1000;
    serve(0, 9);
    int fd = connect_peer();
    rj_buf empty = {0};
    add_request(&empty, ECHO, 1, RJ_NO_STR);
    rj_str fits = {filler, conf.frame_max_bytes - empty.size};
    rj_buf_free(&empty);
    ask(fd, ECHO, 1, fits);
    expect_reply(fd, 1, fits);
    char length[4];
    rj_put_32(length, 997);
    peer_write(fd, (rj_str){length, 4});
    expect_refusal(fd, "1001 bytes is over the limit of 1000");
    expect_service(10);
}
END_TEST

START_TEST(a_peer_that_does_not_read_is_served_when_it_does)
{
    enum { REQUESTS = 200 };
    serve(0, 9);
    int fd = connect_peer();
    for (int i = 0; i < REQUESTS; i++)
        ask(fd, SIZED, MIB, RJ_NO_STR);
    EVENTUALLY(handled > 0);
    for (int i = 0; i < 20; i++)
        expect_service(10);
    ck_assert_int_lt(handled, REQUESTS / 2);
    for (int i = 0; i < REQUESTS; i++)
        expect_reply(fd, MIB, (rj_str){filler, MIB});
    ck_assert_int_gt(drained, 0);
    ck_assert_uint_lt(peak_bytes, 8 * MIB);
}
END_TEST

START_TEST(idle_unfinished_and_unread_connections_are_closed)
{
    serve(1, 9);
    connect_peer();
    peer_write(connect_peer(), RJ_STR("\0\0\0\x20half"));
    ask(connect_peer(), SIZED, 15 * MIB, RJ_NO_STR);
    EVENTUALLY(closed == 3);
    ck_assert_int_eq(peer_log_count("left a frame unfinished"), 1);
    ck_assert_int_eq(peer_log_count("does not read its replies"), 1);
}
END_TEST

static void ask_all_for_much(void *context)
{
    const int *fds = context;
    rj_buf request = {0};
    add_request(&request, SIZED, 15 * MIB, RJ_NO_STR);
    for (; *fds >= 0; fds++)
        RJ_ASSERT(send(*fds, request.data, request.size, 0) == (ssize_t)request.size);
    rj_buf_free(&request);
}

START_TEST(many_unread_replies_stay_under_the_ceiling)
{
    enum { PEERS = 40 };
    serve(0, 99);
    int fds[PEERS + 1];
    for (int i = 0; i < PEERS; i++)
        fds[i] = connect_peer();
    fds[PEERS] = -1;
    expect_service(10);
    rj_loop_call(loop, ask_all_for_much, fds); /* So that one turn finds them all. */
    EVENTUALLY(handled == PEERS + 1);
    expect_service(10);
    ck_assert_uint_gt(peak_bytes, RJ_LOOP_BUDGET_BYTES);
    ck_assert_uint_le(peak_bytes, RJ_LOOP_CEILING_BYTES + RJ_LOOP_BUDGET_BYTES + 16 * MIB);
}
END_TEST

START_TEST(one_byte_does_not_keep_a_large_buffer)
{
    enum { PEERS = 20 };
    serve(0, 99);
    rj_buf request = {0};
    struct rj_frame frame = rj_frame_request(&request, ECHO, 1, true);
    rj_frame_end(&frame, (rj_str){filler, 15 * MIB});
    rj_buf_add(&request, "", 1);
    for (int i = 0; i < PEERS; i++) {
        peer_write(connect_peer(), rj_buf_str(&request));
        EVENTUALLY(handled == i + 1);
    }
    ck_assert_uint_lt(peak_bytes, 2 * RJ_LOOP_BUDGET_BYTES);
    rj_buf_free(&request);
}
END_TEST

enum { STALLERS = 9, STALL_AT_BYTES = 12 * MIB };
static int stallers[STALLERS];
static atomic_bool stalling = true;

/* Each sends most of a large frame, and then nothing or, if `*trickle`, a byte now and then. */
static void *stall(void *trickle)
{
    size_t sent[STALLERS] = {0};
    for (int round = 0; stalling; round++, usleep(1000)) {
        for (int i = 0; i < STALLERS; i++) {
            size_t size = sent[i] < STALL_AT_BYTES ? STALL_AT_BYTES - sent[i]
                                                   : *(bool *)trickle && round % 100 == 0;
            ssize_t taken = send(stallers[i], filler, size, MSG_DONTWAIT | MSG_NOSIGNAL);
            sent[i] += (size_t)RJ_MAX(taken, 0);
        }
    }
    return NULL;
}

START_TEST(stalled_large_frames_stay_near_the_budget_and_give_way)
{
    serve(0, 99);
    char length[4];
    rj_put_32(length, 15 * MIB);
    for (int i = 0; i < STALLERS; i++)
        peer_write(stallers[i] = connect_peer(), (rj_str){length, 4});
    bool trickle = _i;
    pthread_t thread;
    EXPECT_OK(rj_thread_start(&thread, "stall", stall, &trickle, &err));
    EVENTUALLY(peak_bytes > RJ_LOOP_BUDGET_BYTES);
    expect_service(10);
    expect_service(4 * MIB);
    EVENTUALLY(peer_log_count("is not moving") > 0);
    stalling = false;
    pthread_join(thread, NULL);
    ck_assert_uint_lt(peak_bytes, 2 * RJ_LOOP_BUDGET_BYTES);
}
END_TEST

static void resume(void *context)
{
    (void)context;
    rj_reply_plain(rj_conn_output(held), &(struct rj_head){.opaque = 9}, 0, NULL);
    rj_conn_resume(held);
    rj_conn_release(held);
}

static void close_held(void *context)
{
    (void)context;
    rj_conn_close(held, NULL);
}

START_TEST(a_hold_keeps_later_commands_back_in_their_order)
{
    serve(0, 9);
    int fd = connect_peer();
    add_request(&bytes, HOLD, 1, RJ_NO_STR);
    add_request(&bytes, ECHO, 2, RJ_STR("read with the hold"));
    peer_write(fd, rj_buf_str(&bytes));
    expect_reply(fd, 1, RJ_NO_STR);
    ask(fd, ECHO, 3, RJ_STR("sent during it"));
    expect_service(10);
    ck_assert_int_eq(handled, 2);
    rj_loop_call(loop, resume, NULL);
    expect_reply(fd, 9, RJ_NO_STR);
    expect_reply(fd, 2, RJ_STR("read with the hold"));
    expect_reply(fd, 3, RJ_STR("sent during it"));
}
END_TEST

START_TEST(a_late_reply_to_a_closed_connection_is_dropped)
{
    serve(0, 9);
    int fd = connect_peer();
    ask(fd, HOLD, 1, RJ_NO_STR);
    expect_reply(fd, 1, RJ_NO_STR);
    rj_loop_call(loop, close_held, NULL);
    EVENTUALLY(closed == 1);
    rj_loop_call(loop, resume, NULL);
    ck_assert(!peer_read(fd, &bytes, &reply));
}
END_TEST

static atomic_bool reposting = true;

static void repost(rj_task *task)
{
    if (reposting)
        rj_mailbox_post(&loop->mailbox, task);
}

START_TEST(endless_tasks_do_not_starve_sockets)
{
    serve(0, 9);
    static rj_task task = {.run = repost};
    rj_mailbox_post(&loop->mailbox, &task);
    expect_service(10);
    reposting = false;
}
END_TEST

START_TEST(a_connection_over_the_limit_is_told_why)
{
    serve(0, 1);
    int first = connect_peer();
    expect_refusal(connect_peer(), "too many connections");
    close(first);
    EVENTUALLY(closed == 1);
    expect_service(10);
}
END_TEST

START_TEST(running_out_of_descriptors_only_delays_new_connections)
{
    serve(0, 9);
    int old = connect_peer(), new = socket(AF_INET, SOCK_STREAM, 0);
    ask(old, ECHO, 1, RJ_NO_STR);
    expect_reply(old, 1, RJ_NO_STR);
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    const struct rj_address *address = rj_listener_address(listener);
    ck_assert_int_eq(connect(new, &address->any, rj_address_size(address)), 0);
    ask(new, ECHO, 2, RJ_NO_STR);
    EVENTUALLY(peer_log_count("cannot accept connections") > 0);
    ask(old, ECHO, 3, RJ_NO_STR);
    expect_reply(old, 3, RJ_NO_STR);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
    expect_reply(new, 2, RJ_NO_STR);
}
END_TEST

static void dial(void *address)
{
    rj_conn *conn;
    RJ_ASSERT(rj_conn_dial(loop, address, &conf, &conn, NULL) == RJ_OK);
    add_request(rj_conn_output(conn), ECHO, 5, RJ_STR("before it connected"));
}

START_TEST(a_dialled_connection_sends_or_tells_why_not)
{
    serve(0, 9);
    struct rj_address address;
    int listening = peer_listen(&address);
    rj_loop_call(loop, dial, &address);
    expect_reply(accept(listening, NULL, NULL), 5, RJ_STR("before it connected"));
    close(listening);
    rj_loop_call(loop, dial, &address);
    EVENTUALLY(closed == 1);
    ck_assert_int_eq(last_errnum, ECONNREFUSED);
}
END_TEST

START_TEST(addresses_pass_from_text_to_text)
{
    static const char *const cases[][2] = {{"127.0.0.1:1", "127.0.0.1:1"},
                                           {"[::1]:65535", "[::1]:65535"},
                                           {"0:0:0:0:0:0:0:1:9876", "[::1]:9876"},
                                           {"[::ffff:127.0.0.2]:5", "127.0.0.2:5"}};
    rj_str host;
    int port;
    for (size_t i = 0; i < RJ_COUNT(cases); i++) {
        struct rj_address address;
        struct rj_address_text text;
        EXPECT_OK(rj_address_split(rj_str_of(cases[i][0]), &host, &port, &err));
        EXPECT_OK(rj_address_resolve(host, port, &address, &err));
        ck_assert_str_eq(rj_address_format(&address, &text), cases[i][1]);
        ck_assert(rj_address_is_loopback(&address) && !rj_address_is_wildcard(&address));
    }
    static const char *const malformed[] = {
        "", "host", ":1", "host:", "host:0", "h:65536", "[::1]"};
    for (size_t i = 0; i < RJ_COUNT(malformed); i++)
        EXPECT_ERROR(rj_address_split(rj_str_of(malformed[i]), &host, &port, &err), RJ_EINVAL,
                     "host:port");
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, stop_serving);
    tcase_add_test(tests, frames_of_any_size_arrive_in_any_pieces);
    tcase_add_test(tests, a_frame_over_the_limit_is_refused_by_its_length);
    tcase_add_test(tests, a_peer_that_does_not_read_is_served_when_it_does);
    tcase_add_test(tests, idle_unfinished_and_unread_connections_are_closed);
    tcase_add_test(tests, many_unread_replies_stay_under_the_ceiling);
    tcase_add_test(tests, one_byte_does_not_keep_a_large_buffer);
    tcase_add_loop_test(tests, stalled_large_frames_stay_near_the_budget_and_give_way, 0, 2);
    tcase_add_test(tests, a_hold_keeps_later_commands_back_in_their_order);
    tcase_add_test(tests, a_late_reply_to_a_closed_connection_is_dropped);
    tcase_add_test(tests, endless_tasks_do_not_starve_sockets);
    tcase_add_test(tests, a_connection_over_the_limit_is_told_why);
    tcase_add_test(tests, running_out_of_descriptors_only_delays_new_connections);
    tcase_add_test(tests, a_dialled_connection_sends_or_tells_why_not);
    tcase_add_test(tests, addresses_pass_from_text_to_text);
}
