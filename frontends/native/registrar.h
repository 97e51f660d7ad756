/* Keeps this broker and its topics registered with each of its name servers. */
#ifndef RJ_NATIVE_REGISTRAR_H
#define RJ_NATIVE_REGISTRAR_H

#include "acl/credentials.h"
#include "common/log.h"
#include "remoting/layer.h"
#include "storage/topic_conf.h"

typedef struct rj_registrar rj_registrar;

struct rj_registrar_role {
    int64_t broker_id;
    int64_t term; /* A name server keeps the master that has the higher. */
};

/* The strings are copied. */
struct rj_registrar_conf {
    const char *name_servers; /* host:port;host:port */
    const char *cluster_name;
    const char *broker_name;
    const char *broker_address; /* host:port, as clients will dial it. */
    const char *ha_address;     /* The same for slaves; or NULL. */
    int64_t interval_ms;        /* Between refreshes: at most 60 s, and 30 s if zero. */
    struct rj_credentials credentials;
    rj_logger logger;
    struct rj_layer_source *tls; /* Borrowed; NULL for plain text. */
    /* Visits every topic as it should appear in routes, or just `only` if that is not absent.
     * Called from the registrar's thread, once for each topic that it sends, so finding `only`
     * must be quick. It holds a lock, so `visit` must not wait. */
    void (*each_topic)(void *context, rj_str only, rj_topic_visitor *visit, void *visit_context);
    /* Optional, and from that thread too. Without the first it is a master; the second is told
     * what a name server says of a slave's master. */
    struct rj_registrar_role (*role)(void *context);
    void (*on_master)(void *context, rj_str address, rj_str ha_address);
    void *context;
};

/* Fails on a malformed address list, but not on a name server that is down. */
rj_status rj_registrar_start(const struct rj_registrar_conf *conf, rj_registrar **out,
                             rj_error *err);

/* Announces that a topic was created, changed or deleted; RJ_NO_STR announces all. Waits until
 * every name server that is up has it, but briefly, so that one that hangs cannot make a client's
 * request time out. Any thread that may block, and does not hold the lock of `each_topic`. */
void rj_registrar_announce(rj_registrar *registrar, rj_str topic);

/* The same without waiting; announce all after a change of role. Any thread. */
void rj_registrar_announce_soon(rj_registrar *registrar, rj_str topic);

/* Has each name server asked for this slave's master. Any thread. */
void rj_registrar_seek_master(rj_registrar *registrar);

/* Waits until at least one name server routes to this broker and the others have been tried.
 * False if none does within `timeout_ms`. */
bool rj_registrar_wait_routable(rj_registrar *registrar, int64_t timeout_ms);

/* Unregisters, without waiting long for it, and frees the registrar. Takes NULL. */
void rj_registrar_stop(rj_registrar *registrar);
/* The same, but only closes: Apache 4.9 would unregister whoever has this broker's id by now. */
void rj_registrar_abandon(rj_registrar *registrar);

#endif
