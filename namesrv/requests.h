/* The name server's requests, and the state that they work on. */
#ifndef RJ_NAMESRV_REQUESTS_H
#define RJ_NAMESRV_REQUESTS_H

#include "namesrv/kv_config.h"
#include "namesrv/routes.h"
#include "namesrv/server.h"
#include "remoting/gate.h"

/* Once it has started, this belongs to the loop's thread. */
struct rj_namesrv {
    rj_routes *routes;
    rj_kv_config *kv;
    rj_settings *settings;
    const _Atomic bool *order_message_enable;
    bool stopping;
    struct rj_gate gate;
    rj_loop *loop;
    rj_pool *saver; /* One thread, so writes reach the disk in their order. */
    rj_listener *listener;
    struct rj_admission own_admission;
    ev_timer expiry;
    rj_fs fs;
    rj_log_limit complaints;
};

/* For connections whose owner is the rj_namesrv. */
extern const struct rj_conn_handler rj_namesrv_handler;

#endif
