/* TLS 1.2 and later, as a connection's layer. Its thread must block or ignore SIGPIPE, as a loop's
 * does. */
#ifndef RJ_REMOTING_TLS_H
#define RJ_REMOTING_TLS_H

#include "remoting/conn.h"

typedef struct ssl_ctx_st rj_tls;

/* The paths are of PEM files, and may be empty. */
struct rj_tls_conf {
    bool verifies;              /* The peer's certificate. */
    const char *authority_path; /* If empty, the system's authorities are trusted. */
    const char *certificate_path, *key_path;
};

/* Errors: RJ_EINVAL names the file that cannot be used. */
rj_status rj_tls_new(const struct rj_tls_conf *conf, rj_tls **out, rj_error *err);
void rj_tls_free(rj_tls *tls); /* Takes NULL. Connections may outlive it. */

/* Makes a connection that was just dialled the client of a TLS session. `server_name` is the host
 * name or address that a verified certificate must bear. */
rj_status rj_tls_connect(rj_tls *tls, rj_conn *conn, const char *server_name, rj_error *err);

#endif
