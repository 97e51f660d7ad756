/* TLS 1.2 and later, as a connection's layer. Its thread must block or ignore SIGPIPE, as a loop's
 * does. */
#ifndef RJ_REMOTING_TLS_H
#define RJ_REMOTING_TLS_H

#include "remoting/conn.h"

typedef struct ssl_ctx_st rj_tls;

/* The paths are of PEM files, and may be empty. */
struct rj_tls_conf {
    bool is_server;             /* With no certificate, it makes one and signs it itself. */
    bool verifies;              /* The peer's certificate, if it shows one. */
    bool needs_certificate;     /* Of a client. */
    const char *authority_path; /* If empty, the system's authorities are trusted. */
    const char *certificate_path, *key_path;
    const char *key_password; /* Or NULL. */
};

/* Errors: RJ_EINVAL names the file that cannot be used. */
rj_status rj_tls_new(const struct rj_tls_conf *conf, rj_tls **out, rj_error *err);
void rj_tls_free(rj_tls *tls); /* Takes NULL. Connections may outlive it. */

/* Fails if it has a certificate, and that has expired. The error names `path`. */
rj_status rj_tls_check_expiry(rj_tls *tls, const char *path, rj_error *err);

/* A client that was accepted, unless one of the last two is set. */
struct rj_tls_peer {
    int fd;
    const char *server_name; /* A server that was dialled. */
    bool is_self;            /* A server with the same rj_tls, which takes its own certificate. */
};

/* On failure `*out` is NULL. */
rj_status rj_tls_layer(rj_tls *tls, struct rj_tls_peer peer, struct rj_layer **out, rj_error *err);

/* OpenSSL's words for this thread's first error. Empties its queue, which would confuse the next
 * call. */
const char *rj_tls_take_reason(void);

/* Makes a connection that was just dialled the client of a TLS session. `server_name` is the host
 * name or address that a verified certificate must bear. */
rj_status rj_tls_connect(rj_tls *tls, rj_conn *conn, const char *server_name, rj_error *err);

#endif
