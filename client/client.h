/* What a producer, a consumer and the command line each stand on: one I/O thread with its
 * connections (client/request.h), the routes (client/routes.h) and the heartbeats. */
#ifndef RJ_CLIENT_CLIENT_H
#define RJ_CLIENT_CLIENT_H

#include "client/conf.h"
#include "remoting/conn.h"

typedef struct rj_client rj_client;
struct rj_route;

/* All are optional, and run on the I/O thread, which they must not block. */
struct rj_client_hooks {
    /* Adds "producerDataSet" or "consumerDataSet" to a heartbeat's open JSON object. Heartbeats go
     * to the brokers of the watched routes: at an interval, when a route changes, and first on each
     * new connection. Without this hook there are none. */
    void (*describe)(void *owner, rj_buf *json);
    /* A broker's request. A reply goes to rj_conn_output(conn). After false, the broker is told
     * that the code is not supported. */
    bool (*on_request)(void *owner, rj_conn *conn, const struct rj_command *request);
    /* A watched topic has its first route, or another one. Retain it to keep it. */
    void (*on_route)(void *owner, struct rj_route *route);
    /* Asking for a watched topic's route has ended, well or not. It follows any on_route. */
    void (*on_lookup)(void *owner, const char *topic, rj_status status, const rj_error *why);
    /* Once in each turn of the loop, or more often, after the replies that were read. */
    void (*end_turn)(void *owner);
    bool creates_topics;     /* An unknown topic borrows the route of createTopicKey. */
    bool consumes;           /* Heartbeats go to slaves too. */
    bool keeps_default_name; /* The instanceName DEFAULT is not made unique. */
};

struct rj_client {
    rj_client_conf *conf; /* Its own copy. */
    char *id;             /* clientIP@instanceName */
    rj_loop *loop;        /* The owner may post tasks, and run timers from them. */
    struct rj_client_hooks hooks;
    void *owner;

    /* The rest belongs to the files named. */
    bool stopped;                     /* client.c; for the I/O thread. */
    struct rj_links *links;           /* links.c */
    struct rj_route_cache *routes;    /* routes.c */
    struct rj_heartbeats *heartbeats; /* heartbeats.c */
};

/* Starts the thread, and dials nothing yet. `conf` and `hooks` are copied; either may be NULL. */
rj_status rj_client_new(const rj_client_conf *conf, const struct rj_client_hooks *hooks,
                        void *owner, rj_client **out, rj_error *err);

/* Ends all requests with RJ_ECLOSED, now and from now on, and calls no more hooks. The loop still
 * runs tasks. Not from the I/O thread. May be repeated. */
void rj_client_stop(rj_client *client);

/* Stops, and frees. The owner has stopped its watchers, and posts no more. Takes NULL. */
void rj_client_free(rj_client *client);

static inline bool rj_client_on_io_thread(const rj_client *client)
{
    return pthread_equal(pthread_self(), client->loop->thread);
}

/* Sends a heartbeat to the brokers of all watched routes, soon. Any thread. */
void rj_client_heartbeat_soon(rj_client *client);
/* The same at once, and waits for the answers. Fails if there were brokers and none accepted. */
rj_status rj_client_heartbeat(rj_client *client, rj_error *err);

/* Ends the heartbeats, tells the connected brokers that this client leaves `group`, and waits for
 * them. `field` is "producerGroup" or "consumerGroup". */
void rj_client_unregister(rj_client *client, const char *field, const char *group);

#endif
