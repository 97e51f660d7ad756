/* Keeps this broker and its topics registered with each of its name servers. */
#ifndef RJ_NATIVE_REGISTRAR_H
#define RJ_NATIVE_REGISTRAR_H

#include "common/log.h"
#include "storage/topic_conf.h"

typedef struct rj_registrar rj_registrar;

/* The strings are copied. */
struct rj_registrar_conf {
    const char *name_servers; /* host:port;host:port */
    const char *cluster_name;
    const char *broker_name;
    const char *broker_address; /* host:port, as clients will dial it. */
    int64_t interval_ms;        /* Between refreshes: at most 60 s, and 30 s if zero. */
    rj_logger logger;
    /* Visits every topic as it should appear in routes, or just `only` if that is not absent.
     * Called from the registrar's thread, once for each topic that it sends, so finding `only`
     * must be quick. It holds a lock, so `visit` must not wait. */
    void (*each_topic)(void *context, rj_str only, rj_topic_visitor *visit, void *visit_context);
    void *context;
};

/* Fails on a malformed address list, but not on a name server that is down. */
rj_status rj_registrar_start(const struct rj_registrar_conf *conf, rj_registrar **out,
                             rj_error *err);

/* Announces that a topic was created, changed or deleted; RJ_NO_STR announces all. Waits until
 * every name server that is up has it, but briefly, so that one that hangs cannot make a client's
 * request time out. Any thread that may block, and does not hold the lock of `each_topic`. */
void rj_registrar_announce(rj_registrar *registrar, rj_str topic);

/* Waits until at least one name server routes to this broker and the others have been tried.
 * False if none does within `timeout_ms`. */
bool rj_registrar_wait_routable(rj_registrar *registrar, int64_t timeout_ms);

/* Unregisters, without waiting long for it, and frees the registrar. Takes NULL. */
void rj_registrar_stop(rj_registrar *registrar);

#endif
