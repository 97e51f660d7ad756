/* Asking for routes, and keeping those of the watched topics fresh. A route that is returned is the
 * caller's to release. A watched topic keeps its last route while no name server has another. */
#ifndef RJ_CLIENT_ROUTES_H
#define RJ_CLIENT_ROUTES_H

#include "client/client.h"
#include "client/route.h"

/* These two ask once, wait, and watch nothing. RJ_ENOTFOUND if the topic has no route. */
rj_status rj_client_fetch_route(rj_client *client, const char *topic, struct rj_route **out,
                                rj_error *err);
rj_status rj_client_fetch_clusters(rj_client *client, struct rj_route **out, rj_error *err);

/* Watches the topic, and gives the known route, or else waits for a name server's answer. The topic
 * stays watched after a failure. Not from the I/O thread. */
rj_status rj_client_route(rj_client *client, const char *topic, struct rj_route **out,
                          rj_error *err);

/* The rest never wait, and are for any thread. */

/* Watches the topic, and asks for its route soon: at most once in 100 ms. The on_route hook tells
 * of a change. Fails only for lack of memory. */
rj_status rj_client_refresh_route(rj_client *client, const char *topic, rj_error *err);
struct rj_route *rj_client_known_route(rj_client *client, const char *topic); /* Or NULL. */
void rj_client_unwatch(rj_client *client, const char *topic);

/* For client/client.c and client/heartbeats.c. Start, stop and each are for the I/O thread. */
rj_status rj_route_cache_new(rj_client *client, rj_error *err);
void rj_route_cache_start(rj_client *client);
void rj_route_cache_stop(rj_client *client);
void rj_route_cache_free(rj_client *client);
void rj_route_cache_each(rj_client *client, void (*visit)(void *context, const struct rj_route *),
                         void *context);

#endif
