/* What the native frontend's files share: a connection, and the shape of a request's handler. */
#ifndef RJ_NATIVE_SESSION_H
#define RJ_NATIVE_SESSION_H

#include "frontends/core/access.h"
#include "frontends/core/lane.h"
#include "frontends/native/server.h"
#include "remoting/codes.h"
#include "remoting/gate.h"

/* One event loop. */
struct rj_worker_loop {
    struct rj_native *server;
    rj_loop *loop;
    rj_lane lane;
    struct rj_gate gate;
    ev_timer tick;
    rj_list throttled; /* Sessions that are held until the disk catches up. */
    rj_buf pull_header;
    rj_buf parts; /* Scratch for a batch's messages. */
    bool stopping;
};

struct rj_native {
    struct rj_native_setup setup;
    rj_listener *listeners[2]; /* listenPort, and Apache's "VIP channel" two below it. */
    rj_pool *workers;
    rj_pool *provider; /* For sends that wait for their topic, which can take long. */
    rj_log_limit complaints;
    size_t loop_count;
    rj_loop **loops;
    struct rj_worker_loop *worker_loops;
};

struct rj_session {
    rj_client client;
    rj_conn *conn;
    struct rj_worker_loop *home;
    rj_list throttled_link;
    int jobs; /* Requests that are with the worker threads. */
    int32_t next_opaque;
    size_t pull_header_bytes; /* Of the last reply that had records; the next is likely the same. */
};

static inline struct rj_session *rj_session_of(const rj_client *client)
{
    return RJ_CONTAINER(client, struct rj_session, client);
}

static inline int32_t rj_session_next_opaque(struct rj_session *session)
{
    return session->next_opaque = session->next_opaque % INT32_MAX + 1;
}

/* Begins a oneway request to the client. */
static inline struct rj_frame rj_session_notify(struct rj_session *session, int code)
{
    return rj_frame_request(rj_conn_output(session->conn), code, rj_session_next_opaque(session),
                            true);
}

/* One request, as its handler sees it. On a worker thread, of the session only the client may be
 * used, and only in calls that allow any thread. */
struct rj_call {
    rj_core *core;
    struct rj_session *session;
    const struct rj_command *command;
    const struct rj_caller *caller;
    struct rj_reader in;
    rj_buf *out; /* Where the reply goes. */
    rj_error *err;
};

/* Writes the reply, arranges for one, or returns a refusal, which becomes the reply. */
typedef rj_refusal rj_handler(struct rj_call *call);

/* Ends a handler whose header fields were not all there and well formed. */
#define RJ_REQUIRE_FIELDS(call) RJ_REQUIRE((call)->in.failed ? RJ_REFUSED_INVALID : RJ_ACCEPTED)

static inline rj_ticket rj_ticket_of(struct rj_head head)
{
    _Static_assert(sizeof head <= sizeof(rj_ticket), "a ticket holds a request's head");
    rj_ticket ticket = {{0}};
    memcpy(&ticket, &head, sizeof head);
    return ticket;
}

static inline struct rj_head rj_head_of(rj_ticket ticket)
{
    struct rj_head head;
    memcpy(&head, &ticket, sizeof head);
    return head;
}

#endif
