#include "namesrv/server.h"

#include <stdlib.h>

#include "common/clock.h"
#include "namesrv/requests.h"

enum {
    BROKERS_MAX = 10000,
    ROUTES_MAX = 5000000,
    DEFAULT_IDLE_SECONDS = 120,
    RESERVED_DESCRIPTORS = 32,
};
#define EXPIRY_INTERVAL_SECONDS 0.5

/* A broker that is still there notices the closed connection, and registers again. */
static void close_expired(void *channel)
{
    rj_conn_close(channel, NULL);
}

static void on_expiry(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)ev, (void)events;
    rj_namesrv *server = RJ_CONTAINER(watcher, rj_namesrv, expiry);
    rj_routes_expire(server->routes, rj_monotonic_ms(), close_expired);
}

static rj_status open_kv(rj_namesrv *server, const char *path, rj_error *err)
{
    const char *home = getenv("HOME");
    if (path && *path)
        home = NULL;
    else if (!home)
        return rj_error_set(err, RJ_EINVAL, "HOME is not set, so kvConfigPath must be");
    if (strlen(home ? home : path) > PATH_MAX / 2)
        return rj_error_set(err, RJ_EINVAL, "kvConfigPath has more than %d bytes", PATH_MAX / 2);
    rj_path usual;
    if (home)
        path = rj_path_format(&usual, "%s/namesrv/kvConfig.json", home);
    return rj_kv_config_open(&server->fs, path, &server->kv, err);
}

static rj_status start(rj_namesrv *server, const struct rj_namesrv_setup *setup, rj_error *err)
{
    struct rj_address address = setup->address;
    if (address.any.sa_family == AF_UNSPEC)
        RJ_TRY(rj_address_resolve(RJ_STR("127.0.0.1"), RJ_NAMESRV_PORT, &address, err));
    struct rj_routes_limits limits = {.brokers = BROKERS_MAX, .routes = ROUTES_MAX};
    RJ_TRY(rj_routes_new(limits, setup->logger, &server->routes, err));
    RJ_TRY(open_kv(server, setup->kv_path, err));
    RJ_TRY(rj_listener_open(&address, &server->listener, err));
    RJ_TRY(rj_pool_start("namesrv-save", 1, &server->saver, err));
    RJ_TRY(rj_loop_new(setup->logger, &server->loop, err));
    ev_timer_init(&server->expiry, on_expiry, EXPIRY_INTERVAL_SECONDS, EXPIRY_INTERVAL_SECONDS);
    ev_timer_start(server->loop->ev, &server->expiry);

    struct rj_conn_conf conf = {
        .handler = &rj_namesrv_handler,
        .owner = server,
        .layers = setup->tls,
        .frame_max_bytes = RJ_FRAME_MAX_BYTES,
        .idle_seconds = setup->idle_seconds ? RJ_MAX(setup->idle_seconds, 0) : DEFAULT_IDLE_SECONDS,
    };
    RJ_TRY(rj_admission_init(&server->own_admission, RESERVED_DESCRIPTORS, err));
    rj_listener_start(server->listener, &server->loop, 1, &conf,
                      setup->admission ? setup->admission : &server->own_admission);
    return rj_loop_start(server->loop, "namesrv", err);
}

rj_status rj_namesrv_start(const struct rj_namesrv_setup *setup, rj_namesrv **out, rj_error *err)
{
    *out = NULL;
    rj_namesrv *server = calloc(1, sizeof *server);
    if (!server)
        return rj_error_nomem(err);
    server->gate.acl = setup->acl;
    server->fs.ops = &rj_posix_fs_ops;
    server->settings = setup->settings;
    server->order_message_enable = setup->order_message_enable;
    rj_status rc = start(server, setup, err);
    if (rc != RJ_OK) {
        rj_namesrv_stop(server);
        return rc;
    }
    const struct rj_address *address = rj_namesrv_address(server);
    struct rj_address_text text;
    rj_log(&setup->logger, RJ_LOG_INFO, "the name server listens on %s%s",
           rj_address_format(address, &text),
           rj_address_is_loopback(address)
               ? ", which only this machine can reach; set bindAddress to serve others"
               : "");
    *out = server;
    return RJ_OK;
}

const struct rj_address *rj_namesrv_address(const rj_namesrv *server)
{
    return rj_listener_address(server->listener);
}

static void begin_stopping(void *context)
{
    rj_namesrv *server = context;
    server->stopping = true;
    ev_timer_stop(server->loop->ev, &server->expiry);
}

void rj_namesrv_stop(rj_namesrv *server)
{
    if (!server)
        return;
    rj_listener_close(server->listener);
    if (server->loop)
        rj_loop_call(server->loop, begin_stopping, server);
    rj_pool_stop(server->saver); /* Its last replies reach the loop before that ends. */
    rj_loop_free(server->loop);
    rj_kv_config_close(server->kv);
    rj_routes_free(server->routes);
    rj_gate_free(&server->gate);
    free(server);
}
