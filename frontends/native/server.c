#include "frontends/native/server.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "frontends/core/errands.h"
#include "frontends/core/intake.h"
#include "frontends/native/dispatch.h"
#include "frontends/native/handlers.h"

enum { WORKER_THREADS = 4, DEFAULT_LOOPS_MAX = 16, HEADER_ROOM_BYTES = 1 << 20 };

static void on_open(rj_conn *conn)
{
    struct rj_session *session = calloc(1, sizeof *session);
    if (!session) {
        rj_conn_close(conn, "out of memory");
        return;
    }
    session->conn = conn;
    session->home = conn->loop->owner;
    rj_list_init(&session->throttled_link);
    rj_client_init(&session->client, &session->home->lane, rj_address_host(&conn->peer));
    rj_conn_retain(conn);
    conn->user = session;
}

static void on_command(rj_conn *conn, const struct rj_command *command)
{
    rj_dispatch(conn->user, command);
}

static void on_drain(rj_conn *conn)
{
    rj_client_resume(&((struct rj_session *)conn->user)->client);
}

static void on_close(rj_conn *conn)
{
    struct rj_session *session = conn->user;
    if (!session)
        return;
    rj_list_remove(&session->throttled_link);
    rj_client_close(&session->client);
}

static bool is_congested(const rj_client *client)
{
    return rj_conn_congested(rj_session_of(client)->conn);
}

static void free_client(rj_client *client)
{
    struct rj_session *session = rj_session_of(client);
    rj_conn_release(session->conn);
    free(session);
}

static const struct rj_conn_handler conn_handler = {
    .on_open = on_open, .on_command = on_command, .on_drain = on_drain, .on_close = on_close};

static const struct rj_lane_handler lane_handler = {.on_stored = rj_on_stored,
                                                    .on_pulled = rj_on_pulled,
                                                    .room_for_records = rj_room_for_records,
                                                    .on_rebalance = rj_on_rebalance,
                                                    .on_reset = rj_on_reset,
                                                    .on_check = rj_on_check,
                                                    .on_reply = rj_on_reply,
                                                    .on_relayed = rj_on_relayed,
                                                    .on_inquiry = rj_on_inquiry,
                                                    .on_answers = rj_on_answers,
                                                    .is_congested = is_congested,
                                                    .free_client = free_client};

static void end_turn(rj_loop *loop)
{
    struct rj_worker_loop *home = loop->owner;
    rj_intake_commit(&home->lane);
    if (rj_intake_is_full(&home->lane))
        return;
    RJ_LIST_EACH (struct rj_session, session, &home->throttled, throttled_link) {
        rj_list_remove(&session->throttled_link);
        rj_conn_resume(session->conn);
    }
}

static void on_tick(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)ev, (void)events;
    struct rj_worker_loop *home = RJ_CONTAINER(watcher, struct rj_worker_loop, tick);
    rj_lane_tick(&home->lane);
    rj_buf_free(&home->parts);
}

static size_t choose_loop_count(const struct rj_native_conf *conf)
{
    if (conf->loop_count > 0)
        return (size_t)conf->loop_count;
    cpu_set_t allowed;
    /* The call fails only on a machine with more cores than the set holds. */
    int cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    return (size_t)RJ_MIN(cores, DEFAULT_LOOPS_MAX);
}

int rj_native_descriptors(const struct rj_native_conf *conf)
{
    /* Two listeners, and an epoll set and an eventfd for each loop. */
    return 2 + 2 * (int)choose_loop_count(conf);
}

static rj_status start_loops(struct rj_native *server, rj_error *err)
{
    rj_core *core = server->setup.core;
    size_t count = choose_loop_count(&server->setup.settings->native);
    server->loops = calloc(count, sizeof(rj_loop *));
    server->worker_loops = calloc(count, sizeof *server->worker_loops);
    if (!server->loops || !server->worker_loops)
        return rj_error_nomem(err);
    while (server->loop_count < count) {
        struct rj_worker_loop *home = &server->worker_loops[server->loop_count];
        RJ_TRY(rj_loop_new(core->setup.logger, &home->loop, err));
        rj_loop *loop = server->loops[server->loop_count++] = home->loop;
        home->server = server;
        loop->owner = home;
        loop->end_turn = end_turn;
        home->gate.acl = core->setup.acl;
        rj_list_init(&home->throttled);
        rj_lane_init(&home->lane, core, &loop->mailbox, &lane_handler);
        ev_timer_init(&home->tick, on_tick, RJ_LANE_TICK_MS / 1e3, RJ_LANE_TICK_MS / 1e3);
        ev_timer_start(loop->ev, &home->tick);
        RJ_TRY(rj_loop_start(loop, "rj-loop", err));
    }
    return RJ_OK;
}

static rj_status start(struct rj_native *server, rj_error *err)
{
    const struct rj_broker_settings *settings = server->setup.settings;
    struct rj_address address = server->setup.address;
    for (size_t i = 0; i < RJ_COUNT(server->listeners); i++) {
        rj_address_set_port(&address, rj_address_port(&server->setup.address) - 2 * (int)i);
        rj_error cause;
        rj_status rc = rj_listener_open(&address, &server->listeners[i], &cause);
        if (rc != RJ_OK)
            return rj_error_set(err, rc, "%s%s; choose another listenPort or bindAddress",
                                cause.text, i > 0 ? " (the VIP port, two below listenPort)" : "");
    }
    RJ_TRY(rj_pool_start("rj-request", WORKER_THREADS, &server->workers, err));
    RJ_TRY(rj_pool_start("rj-provide", 1, &server->provider, err));
    RJ_TRY(start_loops(server, err));
    struct rj_conn_conf conf = {
        .handler = &conn_handler,
        .layers = server->setup.tls,
        .frame_max_bytes =
            (size_t)RJ_MAX(RJ_FRAME_MAX_BYTES, settings->store.body_max_bytes + HEADER_ROOM_BYTES),
        .idle_seconds = (int)settings->native.idle_seconds,
    };
    for (size_t i = 0; i < RJ_COUNT(server->listeners); i++)
        rj_listener_start(server->listeners[i], server->loops, server->loop_count, &conf,
                          server->setup.admission);
    return RJ_OK;
}

rj_status rj_native_start(const struct rj_native_setup *setup, struct rj_native **out,
                          rj_error *err)
{
    *out = NULL;
    struct rj_native *server = calloc(1, sizeof *server);
    if (!server)
        return rj_error_nomem(err);
    server->setup = *setup;
    rj_status rc = start(server, err);
    if (rc == RJ_OK)
        *out = server;
    else
        rj_native_stop(server);
    return rc;
}

static void stop_taking_requests(void *context)
{
    struct rj_worker_loop *home = context;
    home->stopping = true;
    rj_errands_end(&home->lane);
    rj_intake_commit(&home->lane);
}

struct winding {
    struct rj_worker_loop *home;
    bool done;
};

static void wind_up(void *context)
{
    struct winding *winding = context;
    struct rj_worker_loop *home = winding->home;
    ev_timer_stop(home->loop->ev, &home->tick);
    winding->done = rj_lane_wind_up(&home->lane);
    RJ_LIST_EACH (rj_client, client, &home->lane.clients, link)
        rj_conn_close(rj_session_of(client)->conn, NULL);
}

void rj_native_stop(struct rj_native *server)
{
    if (!server)
        return;
    for (size_t i = 0; i < RJ_COUNT(server->listeners); i++)
        rj_listener_close(server->listeners[i]);
    for (size_t i = 0; i < server->loop_count; i++)
        rj_loop_call(server->loops[i], stop_taking_requests, &server->worker_loops[i]);
    rj_pool_stop(server->workers); /* First: a request for figures looks at the provider. */
    rj_pool_stop(server->provider);
    if (!rj_role_admit(server->setup.core, NULL)) /* So that waiting sends get their answers. */
        (void)rj_role_confirm(server->setup.core, NULL);
    /* All lanes first: a member that leaves one sends notices to the others. */
    for (size_t i = 0; i < server->loop_count; i++) {
        struct winding winding = {.home = &server->worker_loops[i]};
        while (rj_loop_call(server->loops[i], wind_up, &winding), !winding.done)
            usleep(1000); /* A reader thread may still have one of its pulls. */
    }
    for (size_t i = 0; i < server->loop_count; i++) {
        rj_loop_free(server->loops[i]);
        rj_lane_free(&server->worker_loops[i].lane);
        rj_buf_free(&server->worker_loops[i].parts);
        rj_buf_free(&server->worker_loops[i].pull_header);
        rj_gate_free(&server->worker_loops[i].gate);
    }
    free(server->loops);
    free(server->worker_loops);
    free(server);
}
