#include "frontends/replication/port.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "frontends/replication/serve.h"
#include "remoting/listener.h"
#include "storage/apache_echo.h"

enum { SESSIONS_MAX = 2 * RJ_REPLICAS_MAX, ECHO_INTERVAL_MS = 500, AFTER_FAILURE_MS = 100 };

struct session {
    rj_port *port;
    struct rj_serving serving;
    struct rj_bell bell;
    pthread_t thread;
    atomic_bool is_admitted, has_ended;
    rj_list link;
};

struct rj_port {
    rj_core *core;
    rj_ha *ha;
    const char *group;
    struct rj_layer_source *tls;
    int fd;
    struct rj_bell bell;
    pthread_t thread;
    bool is_running;
    rj_log_limit complaints;

    /* The thread's. */
    rj_list sessions; /* Oldest first. */
    int64_t echoed_ms;
};

static void dismiss(struct rj_follower *follower)
{
    rj_bell_stop(&RJ_CONTAINER(follower, struct session, serving.follower)->bell);
}

static void *serve(void *context)
{
    struct session *session = context;
    struct rj_serving *serving = &session->serving;
    rj_port *port = session->port;
    const rj_logger *logger = &port->ha->setup.logger;
    const char *name = serving->follower.member.address;
    rj_error why;
    rj_status rc = rj_serving_admit(serving, &why);
    if (rc == RJ_OK) {
        session->is_admitted = true;
        rj_log_limited(logger, &port->complaints, RJ_LOG_INFO,
                       "slave %s copies from log offset %" PRId64 "%s", name, serving->sent,
                       serving->follower.is_classic ? ", by Apache's protocol"
                       : serving->channel.layer     ? ", over TLS"
                                                    : "");
        if (!serving->follower.is_classic) /* It only spares a few repeats. */
            (void)rj_ha_note_slave(port->ha, true, NULL);
        rc = rj_serving_stream(serving, &why);
    }
    /* A port scan says nothing, and is not worth a line. */
    if (rc != RJ_EAGAIN && serving->channel.in.size > 0)
        rj_log_limited(logger, &port->complaints, RJ_LOG_WARN, "slave %s is %s: %s", name,
                       session->is_admitted ? "gone" : "turned away", why.text);
    rj_channel_close(&serving->channel);
    session->has_ended = true;
    rj_bell_ring(&port->bell);
    return NULL;
}

static void end_session(struct session *session)
{
    rj_bell_stop(&session->bell);
    pthread_join(session->thread, NULL);
    rj_bell_close(&session->bell);
    rj_list_remove(&session->link);
    free(session);
}

/* Connections that never say who they are must not keep the slaves out. */
static bool make_room(rj_port *port)
{
    struct session *oldest_stranger = NULL;
    size_t count = 0;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an ended session has left the list. */
    RJ_LIST_EACH (struct session, session, &port->sessions, link) {
        count++;
        if (!oldest_stranger && !session->is_admitted)
            oldest_stranger = session;
    }
    if (count == SESSIONS_MAX && oldest_stranger)
        end_session(oldest_stranger);
    return count < SESSIONS_MAX || oldest_stranger;
}

static rj_status start_session(rj_port *port, int fd, const struct rj_address *peer, rj_error *err)
{
    if (!make_room(port))
        return rj_error_set(err, RJ_ETOOBIG, "%d are connected already", SESSIONS_MAX);
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return rj_error_nomem(err);
    session->port = port;
    struct rj_serving *serving = &session->serving;
    *serving = (struct rj_serving){.core = port->core,
                                   .ha = port->ha,
                                   .store = port->core->store,
                                   .group = port->group,
                                   .peer = rj_address_host(peer),
                                   .tls = port->tls,
                                   .follower.dismiss = dismiss};
    struct rj_address_text text;
    snprintf(serving->follower.member.address, RJ_ADDRESS_MAX_BYTES, "%s",
             rj_address_format(peer, &text));
    rj_channel_adopt(&serving->channel, fd, &session->bell);
    rj_status rc = rj_bell_open(&session->bell, err);
    if (rc == RJ_OK)
        rc = rj_thread_start(&session->thread, "rj-feed", serve, session, err);
    if (rc == RJ_OK) {
        rj_list_append(&port->sessions, &session->link);
    } else {
        rj_bell_close(&session->bell);
        free(session);
    }
    return rc;
}

static void accept_one(rj_port *port)
{
    struct rj_address peer;
    rj_error why;
    int fd = accept4(port->fd, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    rj_status rc =
        fd < 0 ? rj_error_errno(&why, errno, "accept") : start_session(port, fd, &peer, &why);
    if (rc == RJ_OK)
        return;
    if (fd >= 0)
        close(fd);
    rj_log_limited(&port->ha->setup.logger, &port->complaints, RJ_LOG_WARN,
                   "a slave is turned away: %s", why.text);
    rj_bell_wait(&port->bell, AFTER_FAILURE_MS); /* The socket may stay ready. */
}

/* Apache's slaves cannot tell from the log which waiting messages have been settled. */
static void echo_if_due(rj_port *port)
{
    int64_t now_ms = rj_monotonic_ms(), least = rj_acks_least_classic(port->ha);
    if (least == INT64_MAX || now_ms - port->echoed_ms < ECHO_INTERVAL_MS)
        return;
    port->echoed_ms = now_ms;
    rj_error why;
    if (rj_apache_echo_step(port->core->store, least, &why) != RJ_OK)
        rj_log_limited(&port->ha->setup.logger, &port->complaints, RJ_LOG_WARN,
                       "Apache's slaves are not told of settled messages: %s", why.text);
}

static void *run(void *context)
{
    rj_port *port = context;
    while (!port->bell.is_stopping) {
        int64_t timeout_ms = rj_list_empty(&port->sessions) ? -1 : ECHO_INTERVAL_MS;
        bool has_caller = rj_bell_wait_for(&port->bell, port->fd, timeout_ms);
        RJ_LIST_EACH (struct session, session, &port->sessions, link) {
            if (session->has_ended)
                end_session(session);
        }
        if (has_caller)
            accept_one(port);
        echo_if_due(port);
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the same. */
    RJ_LIST_EACH (struct session, session, &port->sessions, link)
        end_session(session);
    return NULL;
}

rj_status rj_port_open(rj_core *core, const char *group, const struct rj_address *address,
                       struct rj_layer_source *tls, rj_port **out, rj_error *err)
{
    rj_port *port = *out = calloc(1, sizeof *port);
    if (!port)
        return rj_error_nomem(err);
    *port = (rj_port){.core = core, .ha = core->setup.ha, .group = group, .tls = tls, .fd = -1};
    rj_list_init(&port->sessions);
    RJ_TRY(rj_listening_socket(address, &port->fd, err));
    RJ_TRY(rj_bell_open(&port->bell, err));
    RJ_TRY(rj_thread_start(&port->thread, "rj-slaves", run, port, err));
    port->is_running = true;
    return RJ_OK;
}

void rj_port_close(rj_port *port)
{
    if (!port)
        return;
    if (port->is_running) {
        rj_bell_stop(&port->bell);
        pthread_join(port->thread, NULL);
    }
    if (port->fd >= 0)
        close(port->fd);
    rj_bell_close(&port->bell);
    free(port);
}
