/* The native frontend: RocketMQ's remoting protocol over the core, on one event loop a core. */
#ifndef RJ_NATIVE_SERVER_H
#define RJ_NATIVE_SERVER_H

#include "frontends/core/core.h"
#include "frontends/native/settings.h"
#include "remoting/listener.h"

struct rj_native;

/* All of it is borrowed until the server stops. */
struct rj_native_setup {
    rj_core *core;
    struct rj_broker_settings *settings;
    struct rj_address address;
    const char *advertised_address;
    struct rj_admission *admission;
    struct rj_layer_source *tls;
    rj_refusal (*promote)(void *context, bool force, rj_error *err); /* May block. */
    void *context;
};

/* How many descriptors it keeps open besides those of connections. */
int rj_native_descriptors(const struct rj_native_conf *conf);

rj_status rj_native_start(const struct rj_native_setup *setup, struct rj_native **out,
                          rj_error *err);

/* Answers the sends that are under way, closes all connections and frees the server. Takes NULL. */
void rj_native_stop(struct rj_native *server);

#endif
