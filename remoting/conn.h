/* A remoting connection, accepted or dialled. It belongs to one loop, and only that loop's thread
 * may call these functions.
 *
 * Memory is bounded by reading less. A connection whose peer does not take its output gets no
 * more of its commands handled. When a loop's connections together hold more than their budget,
 * large frames are let in one at a time, and peers that sit on memory without moving are closed.
 * At the ceiling, a connection is closed as soon as its socket leaves it congested. */
#ifndef RJ_REMOTING_CONN_H
#define RJ_REMOTING_CONN_H

#include "remoting/address.h"
#include "remoting/frame.h"
#include "remoting/layer.h"
#include "remoting/loop.h"

enum {
    RJ_SCRATCH_BYTES = 256 << 10,
    RJ_OUTPUT_HIGH_BYTES = 512 << 10, /* A connection with more than this unsent is congested. */
    RJ_LOOP_BUDGET_BYTES = 64 << 20,
    RJ_LOOP_CEILING_BYTES = 4 * RJ_LOOP_BUDGET_BYTES,
};

typedef struct rj_conn rj_conn;

/* Only `on_command` is required. */
struct rj_conn_handler {
    void (*on_open)(rj_conn *conn); /* Accepted, or connected. */
    /* A request or a reply. The command dies when this returns. */
    void (*on_command)(rj_conn *conn, const struct rj_command *command);
    void (*on_drain)(rj_conn *conn); /* No longer congested. */
    /* It is being closed for a malformed frame (RJ_EPROTO) or by its layer (RJ_ENETWORK). */
    void (*on_fault)(rj_conn *conn, rj_status status, const char *reason);
    /* Once, at the end of the turn in which it was closed, also if it never connected. */
    void (*on_close)(rj_conn *conn);
};

struct rj_conn_conf {
    const struct rj_conn_handler *handler;
    void *owner;
    size_t frame_max_bytes;
    int idle_seconds;        /* Closed after this long with no traffic; 0 for never. */
    _Atomic int *population; /* If set, lowered by one when the socket is closed. */
    /* For accepted connections only. If set, a peer's first byte tells whether it wants one. */
    struct rj_layer_source *layers;
    /* For clients, which bound their own output: if both ends stopped reading, neither would move.
     */
    bool reads_while_congested;
};

struct rj_conn {
    rj_loop *loop;
    struct rj_conn_conf conf;
    struct rj_address peer;
    void *user;  /* For the handler. */
    bool closed; /* Output to a closed connection is dropped. */
    int errnum;  /* Why the system ended it, or 0. */

    /* The rest belongs to remoting/. */
    struct rj_layer *layer;
    bool connecting; /* Or yet to show whether it wants a layer, or in that layer's handshake. */
    bool backlog;    /* `input` may hold whole frames. */
    bool congested;  /* An on_drain is owed. */
    int references;
    int holds;
    int quiet_seconds;  /* Since any byte moved. */
    int unread_seconds; /* Since the peer took any of its output. */
    int handshake_seconds;
    ev_io readable, writable;
    rj_list link, touched_link, starved_link, opening_link;
    rj_buf input, output;
    size_t output_sent;
    size_t accounted_bytes;
};

/* Takes over an accepted socket, which is closed on failure. */
rj_status rj_conn_adopt(rj_loop *loop, int fd, const struct rj_address *peer,
                        const struct rj_conn_conf *conf, rj_error *err);

/* Begins to connect. Output may be added at once. The pointer is good until on_close returns. */
rj_status rj_conn_dial(rj_loop *loop, const struct rj_address *peer,
                       const struct rj_conn_conf *conf, rj_conn **out, rj_error *err);

/* Passes all traffic through `layer`, which the connection will free. Call it right after
 * dialling. The handshake ends with an on_open. */
void rj_conn_wrap(rj_conn *conn, struct rj_layer *layer);

/* Where to write frames. They are sent at the end of the turn. */
static inline rj_buf *rj_conn_output(rj_conn *conn)
{
    if (rj_list_empty(&conn->touched_link))
        rj_list_append(&conn->loop->touched, &conn->touched_link);
    return &conn->output;
}

static inline bool rj_conn_congested(const rj_conn *conn)
{
    return conn->output.size - conn->output_sent > RJ_OUTPUT_HIGH_BYTES;
}

/* No command is delivered between a hold and its resume. Holds nest. */
void rj_conn_hold(rj_conn *conn);
void rj_conn_resume(rj_conn *conn);

/* Closes at the end of the turn, after one last try to send. `reason`, unless NULL, is logged. */
void rj_conn_close(rj_conn *conn, const char *reason);

/* Keeps the struct, though not the socket, alive past on_close. */
static inline void rj_conn_retain(rj_conn *conn)
{
    conn->references++;
}
void rj_conn_release(rj_conn *conn);

/* For the loop. The first tells whether any handler ran. */
bool rj_conns_finish_turn(rj_loop *loop);
void rj_conns_sweep(rj_loop *loop);
void rj_conns_shake_hands(rj_loop *loop);
bool rj_conns_owe_handshakes(rj_loop *loop);

#endif
