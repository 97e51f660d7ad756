/* The HTTP frontend: metrics, health, the JSON API and the console. Each connection has a thread,
 * so a handler may block, and a slow search does not hold up a health check. */
#ifndef RJ_HTTP_SERVER_H
#define RJ_HTTP_SERVER_H

#include "frontends/core/core.h"
#include "frontends/http/conf.h"

enum { RJ_HTTP_CONNECTIONS_MAX = 128 };

typedef struct rj_http rj_http;

/* All of it is borrowed until the server stops. The functions are called from any thread. */
struct rj_http_setup {
    rj_core *core;
    const struct rj_http_conf *conf;
    int connections_max;
    const _Atomic int *client_count;       /* Connections to the other ports, */
    int clients_max;                       /* and their limit. */
    const char *advertised_host, *address; /* Where clients are sent, without and with the port. */
    const char *(*language_name)(int language);
    bool (*is_routable)(void *context);
    void *context;
};

/* Takes over a listening socket. Whatever it returns, `*out` may be passed to rj_http_stop. */
rj_status rj_http_start(const struct rj_http_setup *setup, int listening_fd, rj_http **out,
                        rj_error *err);

/* Waits for the requests under way, closes all connections and frees the server. Takes NULL. */
void rj_http_stop(rj_http *server);

#endif
