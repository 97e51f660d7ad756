/* Keeps a server's certificates: loads them, and loads them again when their files change.
 * Connections go on with those that they began with. */
#ifndef RJ_REMOTING_TLS_KEEPER_H
#define RJ_REMOTING_TLS_KEEPER_H

#include "remoting/layer.h"
#include "remoting/tls_conf.h"

typedef struct rj_tls_keeper rj_tls_keeper;

enum rj_tls_use {
    RJ_TLS_TO_ACCEPT,
    RJ_TLS_TO_DIAL,        /* Another server's client port. */
    RJ_TLS_TO_DIAL_MASTER, /* Its port for slaves. */
    RJ_TLS_TO_DIAL_SELF,   /* A listener of this process. */
};

/* The settings are borrowed; a server that dials nobody has no `client`. Logs what they leave
 * unprotected. With no files to load it does not touch OpenSSL, and starts no thread. */
rj_status rj_tls_keeper_start(const struct rj_tls_server_conf *server,
                              const struct rj_tls_client_conf *client, rj_logger logger,
                              rj_tls_keeper **out, rj_error *err);

/* NULL where the settings have it dial in plain text. */
struct rj_layer_source *rj_tls_keeper_source(rj_tls_keeper *keeper, enum rj_tls_use use);

/* Once nobody uses its sources. Takes NULL. */
void rj_tls_keeper_stop(rj_tls_keeper *keeper);

#endif
