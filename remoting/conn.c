#include "remoting/conn_internal.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/bytes.h"
#include "remoting/codes.h"

enum {
    CARRY_MAX_BYTES = 32 << 10, /* A longer partial frame is completed in a buffer of its own. */
    STALL_SECONDS = 3,          /* How long a peer may sit on memory that is over the budget. */
    STEP_BYTES = 256 << 10,     /* What the favoured peer must send in that time. */
};

static void touch(rj_conn *conn)
{
    (void)rj_conn_output(conn);
}

static size_t unsent_bytes(const rj_conn *conn)
{
    return conn->output.size - conn->output_sent;
}

static bool over_budget(const rj_loop *loop)
{
    return loop->buffered_bytes > RJ_LOOP_BUDGET_BYTES;
}

static bool takes_commands(const rj_conn *conn)
{
    return !conn->closed && conn->holds == 0 &&
           (!rj_conn_congested(conn) || conn->conf.reads_while_congested);
}

/* Capacity counts, not content: one byte can keep a large buffer alive. */
static void account(rj_conn *conn)
{
    size_t bytes = conn->input.capacity + conn->output.capacity;
    conn->loop->buffered_bytes += bytes - conn->accounted_bytes;
    conn->accounted_bytes = bytes;
}

static void trim(rj_buf *buf)
{
    if (buf->failed || buf->size > buf->capacity / 4)
        return;
    rj_buf smaller = {0};
    if (buf->size > 0)
        rj_buf_add_str(&smaller, rj_buf_str(buf));
    if (smaller.failed)
        return;
    rj_buf_free(buf);
    *buf = smaller;
}

static void give_back_memory(rj_conn *conn)
{
    trim(&conn->input);
    trim(&conn->output);
    account(conn);
}

static void favour(rj_conn *conn)
{
    conn->loop->favoured = conn;
    conn->loop->favoured_seconds = 0;
}

void rj_conn_close(rj_conn *conn, const char *reason)
{
    if (conn->closed)
        return;
    struct rj_address_text peer;
    if (reason)
        rj_log_limited(&conn->loop->logger, &conn->loop->complaints, RJ_LOG_WARN,
                       "closing the connection with %s: %s", rj_address_format(&conn->peer, &peer),
                       reason);
    conn->closed = true;
    touch(conn);
}

void rj_conn_close_on_errno(rj_conn *conn, int errnum)
{
    if (errnum == EAGAIN || errnum == EINTR || conn->closed)
        return;
    conn->errnum = errnum;
    rj_conn_close(conn, NULL);
}

void rj_conn_close_on_fault(rj_conn *conn, rj_status status, const char *reason)
{
    if (!conn->closed && conn->conf.handler->on_fault)
        conn->conf.handler->on_fault(conn, status, reason);
    rj_conn_close(conn, reason);
}

void rj_conn_reject(rj_conn *conn, struct rj_head head, const rj_error *why)
{
    head.flag = 0;
    rj_reply_plain(rj_conn_output(conn), &head, RJ_REPLY_SYSTEM_ERROR, why->text);
    rj_conn_close_on_fault(conn, RJ_EPROTO, why->text);
}

/* Handles the whole frames at the start of `data`, and returns how many bytes they took. */
static size_t deliver(rj_conn *conn, char *data, size_t size)
{
    struct rj_command command;
    rj_error why;
    size_t used = 0, count = 0;
    while (size - used >= 4 && takes_commands(conn)) {
        size_t frame_size = (size_t)rj_get_u32(data + used) + 4;
        if (frame_size > conn->conf.frame_max_bytes) {
            rj_error_format(&why, "a frame of %zu bytes is over the limit of %zu", frame_size,
                            conn->conf.frame_max_bytes);
            rj_conn_reject(conn, (struct rj_head){0}, &why);
        } else if (frame_size > size - used) {
            break;
        } else if (rj_command_decode(data + used, frame_size, &command, &why) != RJ_OK) {
            rj_conn_reject(conn, command.head, &why);
        } else {
            conn->conf.handler->on_command(conn, &command);
            used += frame_size;
            count++;
        }
    }
    if (!conn->backlog) /* Those are delivered after the replies have gone. */
        rj_pace_note_read(&conn->loop->pace, conn->readable.fd, count);
    conn->backlog = !takes_commands(conn);
    return used;
}

static void deliver_input(rj_conn *conn)
{
    size_t used = deliver(conn, conn->input.data, conn->input.size);
    rj_buf_drop(&conn->input, used);
    if (used > 0 && conn->loop->favoured == conn)
        conn->loop->favoured = NULL;
}

static void close_on_failed_transfer(rj_conn *conn)
{
    if (conn->layer && errno == EPROTO)
        rj_conn_close_on_fault(conn, RJ_ENETWORK, conn->layer->failure.text);
    else
        rj_conn_close_on_errno(conn, errno);
}

static size_t receive(rj_conn *conn, char *into, size_t room)
{
    ssize_t got = conn->layer ? conn->layer->receive(conn->layer, into, room)
                              : recv(conn->readable.fd, into, room, 0);
    if (got > 0) {
        conn->quiet_seconds = 0;
        return (size_t)got;
    }
    if (got == 0)
        rj_conn_close(conn, NULL);
    else
        close_on_failed_transfer(conn);
    return 0;
}

/* The usual case: frames are parsed in the loop's buffer, and only a remainder is kept. */
static void read_through_scratch(rj_conn *conn)
{
    char *scratch = conn->loop->scratch;
    size_t size = (size_t)(rj_put_str(scratch, rj_buf_str(&conn->input)) - scratch);
    /* The remainder may be all that is read, so little is read while memory is short. */
    size_t room = over_budget(conn->loop) ? CARRY_MAX_BYTES : RJ_SCRATCH_BYTES - size;
    size += receive(conn, scratch + size, room);
    size_t used = deliver(conn, scratch, size);
    rj_buf_clear(&conn->input);
    if (used < size)
        rj_buf_add(&conn->input, scratch + used, size - used);
}

/* The buffer grows with the bytes that arrive, not with the length that the peer claims. */
static void read_large_frame(rj_conn *conn)
{
    rj_loop *loop = conn->loop;
    if (over_budget(loop) && !loop->favoured)
        favour(conn);
    if (over_budget(loop) && loop->favoured != conn) {
        rj_list_move(&loop->starved, &conn->starved_link);
        return;
    }
    size_t missing = (size_t)rj_get_u32(conn->input.data) + 4 - conn->input.size;
    size_t room = RJ_MIN(missing, RJ_MAX(conn->input.size, RJ_SCRATCH_BYTES));
    char *into = rj_buf_reserve(&conn->input, room);
    if (!into)
        return;
    size_t steps = conn->input.size / STEP_BYTES;
    conn->input.size += receive(conn, into, room);
    if (loop->favoured == conn && conn->input.size / STEP_BYTES > steps)
        loop->favoured_seconds = 0;
    deliver_input(conn);
}

static void on_readable(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)ev, (void)events;
    rj_conn *conn = RJ_CONTAINER(watcher, rj_conn, readable);
    touch(conn);
    if (conn->connecting && !conn->closed)
        rj_opening_go_on(conn);
    if (conn->connecting || !takes_commands(conn) || conn->backlog)
        return;
    /* Nothing is sent before the turn ends, so small requests for large replies could pile up
     * any amount. The socket stays ready for the next turn. */
    if (conn->loop->turn_bytes > RJ_LOOP_BUDGET_BYTES)
        return;
    size_t unsent_before = unsent_bytes(conn);
    if (conn->input.size > CARRY_MAX_BYTES)
        read_large_frame(conn);
    else
        read_through_scratch(conn);
    conn->loop->turn_bytes += unsent_bytes(conn) - unsent_before;
    account(conn);
}

static void on_writable(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)events;
    rj_conn *conn = RJ_CONTAINER(watcher, rj_conn, writable);
    ev_io_stop(ev, watcher);
    touch(conn);
    if (!conn->connecting)
        return;
    int errnum = 0;
    socklen_t size = sizeof errnum;
    getsockopt(watcher->fd, SOL_SOCKET, SO_ERROR, &errnum, &size);
    if (errnum != 0)
        rj_conn_close_on_errno(conn, errnum);
    else if (!conn->closed)
        rj_opening_go_on(conn);
}

static void send_output(rj_conn *conn)
{
    /* An active watcher means that the socket was full, and has not said otherwise since. */
    if (unsent_bytes(conn) == 0 || ev_is_active(&conn->writable) || conn->connecting ||
        conn->output.failed)
        return;
    const char *unsent = conn->output.data + conn->output_sent;
    ssize_t sent = conn->layer ? conn->layer->send(conn->layer, unsent, unsent_bytes(conn))
                               : send(conn->writable.fd, unsent, unsent_bytes(conn), MSG_NOSIGNAL);
    if (sent < 0) {
        close_on_failed_transfer(conn);
    } else {
        conn->output_sent += (size_t)sent;
        conn->quiet_seconds = conn->unread_seconds = 0;
    }
    if (conn->output_sent >= unsent_bytes(conn)) {
        rj_buf_drop(&conn->output, conn->output_sent);
        conn->output_sent = 0;
    }
    if (unsent_bytes(conn) > 0)
        ev_io_start(conn->loop->ev, &conn->writable);
}

void rj_conn_release(rj_conn *conn)
{
    if (--conn->references > 0)
        return;
    rj_list_remove(&conn->touched_link);
    rj_buf_free(&conn->output);
    free(conn);
}

static void tear_down(rj_conn *conn)
{
    rj_loop *loop = conn->loop;
    ev_io_stop(loop->ev, &conn->readable);
    ev_io_stop(loop->ev, &conn->writable);
    rj_opening_end(conn);
    if (conn->layer)
        conn->layer->free(conn->layer);
    close(conn->readable.fd);
    if (conn->conf.population)
        --*conn->conf.population;
    rj_list_remove(&conn->link);
    rj_list_remove(&conn->starved_link);
    if (loop->favoured == conn)
        loop->favoured = NULL;
    rj_buf_free(&conn->input);
    rj_buf_free(&conn->output);
    conn->output_sent = 0;
    account(conn);
    if (conn->conf.handler->on_close)
        conn->conf.handler->on_close(conn);
    rj_conn_release(conn);
}

/* Sends, then lets the connection go on as far as its bounds allow. */
static bool finish_turn(rj_conn *conn)
{
    if (rj_list_empty(&conn->link)) { /* Torn down already; a late reply came for it. */
        rj_buf_free(&conn->output);
        return false;
    }
    if (conn->input.failed || conn->output.failed)
        rj_conn_close(conn, "out of memory");
    conn->congested |= rj_conn_congested(conn);
    send_output(conn);
    account(conn);
    if (over_budget(conn->loop))
        give_back_memory(conn);
    if (rj_conn_congested(conn) && conn->loop->buffered_bytes > RJ_LOOP_CEILING_BYTES)
        rj_conn_close(conn, "it is behind with its replies, and there is no memory left for them");
    if (conn->closed) {
        tear_down(conn);
        return true;
    }
    bool handled = false;
    if (conn->congested && !rj_conn_congested(conn)) {
        conn->congested = false;
        if (conn->conf.handler->on_drain)
            conn->conf.handler->on_drain(conn);
        handled = true;
    }
    if (conn->backlog && takes_commands(conn)) {
        deliver_input(conn);
        handled = true;
    }
    account(conn);
    if (conn->connecting)
        return handled;
    if (!takes_commands(conn) || !rj_list_empty(&conn->starved_link)) {
        ev_io_stop(conn->loop->ev, &conn->readable);
        return handled;
    }
    ev_io_start(conn->loop->ev, &conn->readable);
    if (conn->layer && conn->layer->holds_input(conn->layer)) { /* The socket will not say so. */
        on_readable(conn->loop->ev, &conn->readable, EV_READ);
        handled = true;
    }
    return handled;
}

static void feed_starved(rj_loop *loop)
{
    RJ_LIST_EACH (rj_conn, conn, &loop->starved, starved_link) {
        if (over_budget(loop) && loop->favoured)
            return;
        if (over_budget(loop))
            favour(conn);
        rj_list_remove(&conn->starved_link);
        conn->quiet_seconds = 0;
        touch(conn);
    }
}

bool rj_conns_finish_turn(rj_loop *loop)
{
    rj_list due;
    rj_list_init(&due);
    rj_list_take_all(&due, &loop->touched);
    bool handled = false;
    for (rj_conn *conn; (conn = RJ_LIST_FIRST(rj_conn, &due, touched_link));) {
        rj_list_remove(&conn->touched_link);
        handled |= finish_turn(conn); /* NOLINT(clang-analyzer-unix.Malloc): it left `due`. */
    }
    feed_starved(loop);
    loop->turn_bytes = 0;
    return handled || !rj_list_empty(&loop->touched);
}

void rj_conns_sweep(rj_loop *loop)
{
    /* An idle connection holds no buffer, and a burst's buffer does not outlive it long. */
    RJ_LIST_EACH (rj_conn, conn, &loop->conns, link)
        give_back_memory(conn);
    /* A peer that trickles is never quiet, yet would keep all other large frames waiting. */
    bool blocks_others = loop->favoured && loop->favoured->holds == 0 && over_budget(loop);
    loop->favoured_seconds = blocks_others ? loop->favoured_seconds + 1 : 0;

    RJ_LIST_EACH (rj_conn, conn, &loop->conns, link) {
        if (conn->connecting)
            rj_opening_count_second(conn);
        bool waits_on_us = conn->holds > 0 || !rj_list_empty(&conn->starved_link);
        conn->quiet_seconds = waits_on_us ? 0 : conn->quiet_seconds + 1;
        conn->unread_seconds = unsent_bytes(conn) > 0 ? conn->unread_seconds + 1 : 0;
        bool stalled = conn->unread_seconds > STALL_SECONDS ||
                       (conn->quiet_seconds > STALL_SECONDS && conn->input.size > 0) ||
                       (conn == loop->favoured && loop->favoured_seconds > STALL_SECONDS);
        int idle_seconds = conn->conf.idle_seconds;
        if (stalled && over_budget(loop))
            rj_conn_close(conn, "it holds buffer memory that others need, and is not moving");
        else if (idle_seconds > 0 && conn->unread_seconds > idle_seconds)
            rj_conn_close(conn, "it does not read its replies");
        else if (idle_seconds > 0 && conn->quiet_seconds > idle_seconds)
            rj_conn_close(conn, conn->input.size > 0 ? "it left a frame unfinished" : NULL);
    }
}

static rj_conn *conn_new(rj_loop *loop, int fd, const struct rj_address *peer,
                         const struct rj_conn_conf *conf)
{
    rj_conn *conn = malloc(sizeof *conn);
    if (!conn) {
        close(fd);
        return NULL;
    }
    *conn = (rj_conn){.loop = loop, .conf = *conf, .peer = *peer, .references = 1};
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    ev_io_init(&conn->readable, on_readable, fd, EV_READ);
    ev_io_init(&conn->writable, on_writable, fd, EV_WRITE);
    rj_list_init(&conn->touched_link);
    rj_list_init(&conn->starved_link);
    rj_list_init(&conn->opening_link);
    rj_list_append(&loop->conns, &conn->link);
    touch(conn);
    return conn;
}

rj_status rj_conn_adopt(rj_loop *loop, int fd, const struct rj_address *peer,
                        const struct rj_conn_conf *conf, rj_error *err)
{
    rj_conn *conn = conn_new(loop, fd, peer, conf);
    if (!conn)
        return rj_error_nomem(err);
    if (conf->layers) {
        conn->connecting = true;
        ev_io_start(loop->ev, &conn->readable);
    }
    if (conf->handler->on_open)
        conf->handler->on_open(conn);
    return RJ_OK;
}

rj_status rj_conn_dial(rj_loop *loop, const struct rj_address *peer,
                       const struct rj_conn_conf *conf, rj_conn **out, rj_error *err)
{
    *out = NULL;
    int fd = socket(peer->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &peer->any, rj_address_size(peer)) != 0 && errno != EINPROGRESS)) {
        int errnum = errno;
        struct rj_address_text text;
        if (fd >= 0)
            close(fd);
        return rj_error_errno(err, errnum, "connect to %s", rj_address_format(peer, &text));
    }
    rj_conn *conn = conn_new(loop, fd, peer, conf);
    if (!conn)
        return rj_error_nomem(err);
    conn->connecting = true;
    ev_io_start(loop->ev, &conn->writable);
    *out = conn;
    return RJ_OK;
}

void rj_conn_wrap(rj_conn *conn, struct rj_layer *layer)
{
    conn->layer = layer;
}

void rj_conn_hold(rj_conn *conn)
{
    conn->holds++;
    touch(conn);
}

void rj_conn_resume(rj_conn *conn)
{
    RJ_ASSERT(conn->holds > 0);
    conn->holds--;
    touch(conn);
}
