/* The name server, for ramjet-namesrv and for a broker that runs one inside itself. */
#ifndef RJ_NAMESRV_SERVER_H
#define RJ_NAMESRV_SERVER_H

#include "acl/acl.h"
#include "common/settings.h"
#include "remoting/listener.h"

enum { RJ_NAMESRV_PORT = 9876 };

typedef struct rj_namesrv rj_namesrv;

/* Zero means the default in every field. */
struct rj_namesrv_setup {
    struct rj_address address; /* 127.0.0.1:9876. An address with port 0 takes any free port. */
    const char *kv_path;       /* $HOME/namesrv/kvConfig.json. Copied. */
    rj_logger logger;
    struct rj_admission *admission; /* One of its own. Must outlive the server. */
    rj_acl *acl;                    /* No access control. Must outlive the server. */
    struct rj_layer_source *tls;    /* Plain text only. Must outlive the server too. */
    int idle_seconds;               /* 120. Negative for never. */
    /* These two must outlive it too. Without the first, requests can change no setting. While the
     * second is true, routes carry their entry of ORDER_TOPIC_CONFIG. */
    rj_settings *settings;
    const _Atomic bool *order_message_enable;
};

/* Loads the KV file, listens, logs where, and serves on threads of its own. */
rj_status rj_namesrv_start(const struct rj_namesrv_setup *setup, rj_namesrv **out, rj_error *err);

const struct rj_address *rj_namesrv_address(const rj_namesrv *server);

/* Finishes the KV writes under way, closes all connections and frees the server. Takes NULL. */
void rj_namesrv_stop(rj_namesrv *server);

#endif
