/* ramjet-broker: wires the store, the core, the frontends and a name server together. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/daemon.h"
#include "frontends/core/topics.h"
#include "frontends/native/registrar.h"
#include "frontends/native/server.h"
#include "namesrv/server.h"

enum { OWN_DESCRIPTORS = 64, ROUTABLE_POLL_MS = 200, ROUTABLE_COMPLAINT_MS = 3000 };

struct broker {
    struct rj_broker_settings settings;
    rj_logger logger;
    struct rj_admission admission;
    struct rj_address bound, advertised;
    rj_store *store;
    rj_core *core;
    struct rj_native *native;
    rj_namesrv *namesrv;

    pthread_rwlock_t registrar_lock; /* Requests announce while the registrar comes and goes. */
    rj_registrar *registrar;
};

static rj_status advise(rj_error *err, rj_status rc, const char *remedy)
{
    rj_error cause = *err;
    return rj_error_set(err, rc, "%s; %s", cause.text, remedy);
}

static rj_status start_native(struct broker *broker, rj_error *err)
{
    struct rj_native_setup setup = {.core = broker->core,
                                    .settings = &broker->settings,
                                    .address = broker->bound,
                                    .admission = &broker->admission};
    RJ_TRY(rj_native_start(&setup, &broker->native, err));
    struct rj_address_text text;
    rj_log(&broker->logger, RJ_LOG_INFO, "listening on %s%s",
           rj_address_format(&broker->bound, &text),
           rj_address_is_loopback(&broker->bound)
               ? ", for this machine only; set brokerIP1 to serve others"
               : "");
    return RJ_OK;
}

static void stop_native(struct broker *broker)
{
    rj_native_stop(broker->native);
}

static rj_status start_namesrv(struct broker *broker, rj_error *err)
{
    const struct rj_native_conf *conf = &broker->settings.native;
    if (*conf->name_servers)
        return RJ_OK;
    rj_path kv_path;
    struct rj_namesrv_setup setup = {
        .address = broker->bound,
        .kv_path = rj_path_format(&kv_path, "%s/ramjet/kvConfig.json", conf->store_directory),
        .logger = broker->logger,
        .admission = &broker->admission,
    };
    rj_address_set_port(&setup.address, (int)conf->name_server_port);
    rj_status rc = rj_namesrv_start(&setup, &broker->namesrv, err);
    if (rc == RJ_EBUSY)
        return advise(err, rc,
                      "name a running name server with -n, or choose another namesrvListenPort");
    return rc;
}

static void stop_namesrv(struct broker *broker)
{
    rj_namesrv_stop(broker->namesrv);
}

static void set_registrar(struct broker *broker, rj_registrar *registrar)
{
    pthread_rwlock_wrlock(&broker->registrar_lock);
    broker->registrar = registrar;
    pthread_rwlock_unlock(&broker->registrar_lock);
}

static void announce(void *context, rj_str topic)
{
    struct broker *broker = context;
    pthread_rwlock_rdlock(&broker->registrar_lock);
    if (broker->registrar)
        rj_registrar_announce(broker->registrar, topic);
    pthread_rwlock_unlock(&broker->registrar_lock);
}

static rj_status start_registrar(struct broker *broker, rj_error *err)
{
    const struct rj_broker_settings *settings = &broker->settings;
    rj_path own, inside;
    /* With no brackets: clients split an address at its last colon. */
    rj_path_format(&own, "%s:%d", settings->native.advertised_host, (int)settings->native.port);
    rj_path_format(&inside, "%s:%d",
                   rj_address_is_wildcard(&broker->bound) ? "127.0.0.1"
                                                          : settings->native.bind_host,
                   (int)settings->native.name_server_port);
    struct rj_registrar_conf conf = {
        .name_servers = broker->namesrv ? inside.text : settings->native.name_servers,
        .cluster_name = settings->core.cluster_name,
        .broker_name = settings->core.broker_name,
        .broker_address = own.text,
        .interval_ms = settings->native.register_interval_ms,
        .logger = broker->logger,
        .each_topic = rj_topics_each_route,
        .context = broker->core,
    };
    /* Held from before its first look at the topics, so that no change falls in between. */
    pthread_rwlock_wrlock(&broker->registrar_lock);
    rj_status rc = rj_registrar_start(&conf, &broker->registrar, err);
    pthread_rwlock_unlock(&broker->registrar_lock);
    return rc;
}

static void stop_registrar(struct broker *broker)
{
    rj_registrar *registrar = broker->registrar;
    set_registrar(broker, NULL);
    rj_registrar_stop(registrar);
}

/* Started in this order and stopped in reverse. One that the settings turn off does nothing. */
static const struct frontend {
    rj_status (*start)(struct broker *broker, rj_error *err);
    void (*stop)(struct broker *broker);
} frontends[] = {
    {start_namesrv, stop_namesrv},
    {start_native, stop_native},
    {start_registrar, stop_registrar},
};

static rj_status resolve(const char *key, const char *host, int port, struct rj_address *out,
                         rj_error *err)
{
    rj_status rc = rj_address_resolve(rj_str_of(host), port, out, err);
    return rc == RJ_OK ? RJ_OK : rj_error_wrap(err, rc, "%s", key);
}

static rj_status open_core(struct broker *broker, rj_error *err)
{
    struct rj_broker_settings *settings = &broker->settings;
    const struct rj_native_conf *conf = &settings->native;
    RJ_TRY(resolve("bindAddress", conf->bind_host, (int)conf->port, &broker->bound, err));
    RJ_TRY(resolve("brokerIP1", conf->advertised_host, (int)conf->port, &broker->advertised, err));
    int reserved = RJ_STORE_DESCRIPTORS_MAX + rj_native_descriptors(conf) + OWN_DESCRIPTORS;
    RJ_TRY(rj_admission_init(&broker->admission, reserved, err));
    rj_status rc = rj_store_open_live(conf->store_directory, &settings->store, &broker->store, err);
    if (rc == RJ_EIO && access(conf->store_directory, W_OK) != 0)
        return advise(err, rc, "set storePathRootDir to a directory that this user may write to");
    RJ_TRY(rc);
    struct rj_core_setup setup = {.conf = &settings->core,
                                  .store_conf = &settings->store,
                                  .store = broker->store,
                                  .logger = broker->logger,
                                  .store_host = rj_address_host(&broker->advertised),
                                  .announce = announce,
                                  .announce_context = broker};
    return rj_core_open(&setup, &broker->core, err);
}

static void serve_until_stopped(struct broker *broker, int64_t started_ms)
{
    bool complained = false;
    while (!rj_registrar_wait_routable(broker->registrar, ROUTABLE_POLL_MS)) {
        if (rj_daemon_wait_for_stop(0))
            return;
        if (!complained && rj_monotonic_ms() - started_ms > ROUTABLE_COMPLAINT_MS) {
            rj_log(&broker->logger, RJ_LOG_WARN,
                   "serving, but no name server routes to this broker yet");
            complained = true;
        }
    }
    const struct rj_broker_settings *settings = &broker->settings;
    rj_log(&broker->logger, RJ_LOG_INFO,
           "ramjet-broker ready in %d ms: %s of cluster %s at %s:%d, store %s",
           (int)(rj_monotonic_ms() - started_ms), settings->core.broker_name,
           settings->core.cluster_name, settings->native.advertised_host,
           (int)settings->native.port, settings->native.store_directory);
    rj_daemon_wait_for_stop(-1);
}

static rj_status run(struct broker *broker, rj_error *err)
{
    int64_t started_ms = rj_monotonic_ms();
    size_t started = 0;
    rj_status rc = open_core(broker, err);
    while (rc == RJ_OK && started < RJ_COUNT(frontends))
        rc = frontends[started++].start(broker, err);
    if (rc == RJ_OK)
        serve_until_stopped(broker, started_ms);
    while (started > 0)
        frontends[--started].stop(broker);
    rj_core_close(broker->core);
    if (rc != RJ_OK) {
        (void)rj_store_close(broker->store, NULL);
        return rc;
    }
    RJ_TRY(rj_store_close(broker->store, err));
    rj_log(&broker->logger, RJ_LOG_INFO, "stopped");
    return RJ_OK;
}

int main(int argc, char **argv)
{
    struct broker broker = {.logger = {rj_log_to_stderr, NULL},
                            .registrar_lock = PTHREAD_RWLOCK_INITIALIZER};
    rj_error err;
    bool wanted = false;
    rj_status rc =
        rj_broker_settings_load(&broker.settings, argc, argv, &broker.logger, &wanted, &err);
    if (rc == RJ_OK && wanted) {
        rj_daemon_prepare();
        rc = run(&broker, &err);
    }
    if (rc != RJ_OK)
        rj_log(&broker.logger, RJ_LOG_ERROR, "ramjet-broker: %s", err.text);
    rj_broker_settings_free(&broker.settings);
    return rc == RJ_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
