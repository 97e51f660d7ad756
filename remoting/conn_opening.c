/* From a connected socket to an open connection: telling TLS from plain text, and the handshake.
 *
 * A handshake costs as much as a thousand sends, and holds some 50 KiB. So those of accepted
 * connections queue, a turn takes a few steps of them, and only so many are under way at once. */
#include <errno.h>

#include "common/bytes.h"
#include "remoting/conn_internal.h"

enum {
    STEPS_PER_TURN = 4,
    HANDSHAKES_MAX = 256, /* Under way in one loop. */
    HANDSHAKE_MAX_SECONDS = 10,
    CROWDED_MAX_SECONDS = 3, /* While others wait for its place. */
};

static bool is_accepted_handshake(const rj_conn *conn)
{
    return conn->conf.layers && conn->layer && conn->connecting;
}

void rj_opening_end(rj_conn *conn)
{
    if (is_accepted_handshake(conn))
        conn->loop->handshake_count--;
    rj_list_remove(&conn->opening_link);
    conn->connecting = false;
}

static void open_up(rj_conn *conn)
{
    rj_opening_end(conn);
    if (!conn->conf.layers && conn->conf.handler->on_open) /* An accepted one has had that call. */
        conn->conf.handler->on_open(conn);
}

static void shake_hands(rj_conn *conn)
{
    enum rj_handshake state = conn->layer->shake_hands(conn->layer);
    ev_io_stop(conn->loop->ev, &conn->readable);
    if (state == RJ_HANDSHAKE_DONE)
        open_up(conn);
    else if (state == RJ_HANDSHAKE_FAILED)
        rj_conn_close_on_fault(conn, RJ_ENETWORK, conn->layer->failure.text);
    else
        ev_io_start(conn->loop->ev,
                    state == RJ_HANDSHAKE_READS ? &conn->readable : &conn->writable);
}

/* The first request is answered, if it has come whole, so that the client can show why. */
static void refuse_plain_text(rj_conn *conn)
{
    char *frame = conn->loop->scratch;
    ssize_t got = recv(conn->readable.fd, frame, RJ_SCRATCH_BYTES, 0);
    struct rj_command command;
    struct rj_head head = {0};
    size_t frame_size = got >= 4 ? (size_t)rj_get_u32(frame) + 4 : SIZE_MAX;
    if (got >= 4 && frame_size <= (size_t)got &&
        rj_command_decode(frame, frame_size, &command, NULL) == RJ_OK)
        head = command.head;
    rj_error why;
    rj_error_format(&why, "the client speaks plain text, but tls.server.mode is enforcing; turn on "
                          "its useTLS");
    rj_conn_reject(conn, head, &why);
}

static void wait_in(rj_list *queue, rj_conn *conn)
{
    ev_io_stop(conn->loop->ev, &conn->readable);
    rj_list_move(queue, &conn->opening_link);
}

static void look_at_first_byte(rj_conn *conn)
{
    char first;
    ssize_t got = recv(conn->readable.fd, &first, 1, MSG_PEEK);
    if (got < 0) {
        rj_conn_close_on_errno(conn, errno);
    } else if (got == 0) {
        rj_conn_close(conn, NULL);
    } else if (first == RJ_TLS_FIRST_BYTE) {
        wait_in(&conn->loop->handshakes_wanted, conn);
    } else {
        open_up(conn);
        if (conn->conf.layers->is_required)
            refuse_plain_text(conn);
    }
}

void rj_opening_go_on(rj_conn *conn)
{
    if (conn->conf.layers && conn->layer)
        wait_in(&conn->loop->handshakes_due, conn);
    else if (conn->conf.layers)
        look_at_first_byte(conn);
    else if (conn->layer)
        shake_hands(conn);
    else
        open_up(conn);
}

/* Those under way come first, since finishing them frees their memory. */
static rj_conn *next_in_line(rj_loop *loop)
{
    rj_conn *conn = RJ_LIST_FIRST(rj_conn, &loop->handshakes_due, opening_link);
    if (conn || loop->handshake_count >= HANDSHAKES_MAX)
        return conn;
    return RJ_LIST_FIRST(rj_conn, &loop->handshakes_wanted, opening_link);
}

static void take_step(rj_conn *conn)
{
    struct rj_layer_source *layers = conn->conf.layers;
    rj_error why;
    if (!conn->layer) {
        if (layers->make(layers, conn->readable.fd, RJ_NO_STR, &conn->layer, &why) != RJ_OK) {
            rj_conn_close_on_fault(conn, RJ_ENETWORK, why.text);
            return;
        }
        conn->loop->handshake_count++;
    }
    shake_hands(conn);
}

void rj_conns_shake_hands(rj_loop *loop)
{
    rj_conn *conn;
    for (int step = 0; step < STEPS_PER_TURN && (conn = next_in_line(loop)); step++) {
        rj_list_remove(&conn->opening_link);
        (void)rj_conn_output(conn); /* So that the end of the turn sees to it. */
        if (!conn->closed)
            take_step(conn);
    }
}

bool rj_conns_owe_handshakes(rj_loop *loop)
{
    return next_in_line(loop) != NULL;
}

void rj_opening_count_second(rj_conn *conn)
{
    const rj_loop *loop = conn->loop;
    if (!is_accepted_handshake(conn))
        return;
    bool is_crowded =
        loop->handshake_count >= HANDSHAKES_MAX && !rj_list_empty(&loop->handshakes_wanted);
    if (++conn->handshake_seconds > (is_crowded ? CROWDED_MAX_SECONDS : HANDSHAKE_MAX_SECONDS))
        rj_conn_close(conn, "it has not finished its TLS handshake in time");
}
