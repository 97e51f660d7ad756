/* ramjet-broker: wires the store, the core, the frontends and a name server together. A change that
 * cannot be made while they run, such as from master to slave, closes them all and opens them
 * again. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/daemon.h"
#include "common/service.h"
#include "frontends/core/access.h"
#include "frontends/core/topics.h"
#include "frontends/http/server.h"
#include "frontends/native/registrar.h"
#include "frontends/native/server.h"
#include "frontends/replication/replication.h"
#include "namesrv/server.h"
#include "remoting/tls_keeper.h"
#include "storage/set_aside.h"

enum { OWN_DESCRIPTORS = 64, ROUTABLE_POLL_MS = 200, ROUTABLE_COMPLAINT_MS = 3000 };
enum { RESTART_POLL_MS = 50 };
enum restart { NO_RESTART, RESTART, RESTART_EMPTY };

struct broker {
    struct rj_broker_settings settings;
    rj_logger logger;
    struct rj_admission admission;
    rj_tls_keeper *tls;
    int http_connections;
    struct rj_address bound, advertised;
    rj_path address, ha_address; /* With no brackets: clients split an address at its last colon. */
    _Atomic int restart;
    rj_acl *acl;
    rj_store *store;
    rj_ha *ha;
    rj_core *core;
    rj_replication *replication;
    struct rj_native *native;
    rj_namesrv *namesrv;
    rj_http *http;

    pthread_rwlock_t registrar_lock; /* Requests announce while the registrar comes and goes. */
    rj_registrar *registrar;
};

static rj_status advise(rj_error *err, rj_status rc, const char *remedy)
{
    rj_error cause = *err;
    return rj_error_set(err, rc, "%s; %s", cause.text, remedy);
}

static rj_refusal promote(void *context, bool force, rj_error *err)
{
    return rj_replication_promote(((struct broker *)context)->replication, force, err);
}

static rj_status start_native(struct broker *broker, rj_error *err)
{
    struct rj_native_setup setup = {.core = broker->core,
                                    .settings = &broker->settings,
                                    .address = broker->bound,
                                    .advertised_address = broker->address.text,
                                    .admission = &broker->admission,
                                    .tls = rj_tls_keeper_source(broker->tls, RJ_TLS_TO_ACCEPT),
                                    .promote = promote,
                                    .context = broker};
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
        .acl = broker->acl,
        .tls = rj_tls_keeper_source(broker->tls, RJ_TLS_TO_ACCEPT),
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

static void announce_soon(void *context, rj_str topic)
{
    struct broker *broker = context;
    pthread_rwlock_rdlock(&broker->registrar_lock);
    if (broker->registrar)
        rj_registrar_announce_soon(broker->registrar, topic);
    pthread_rwlock_unlock(&broker->registrar_lock);
}

static void seek_master(void *context)
{
    struct broker *broker = context;
    pthread_rwlock_rdlock(&broker->registrar_lock);
    if (broker->registrar)
        rj_registrar_seek_master(broker->registrar);
    pthread_rwlock_unlock(&broker->registrar_lock);
}

static void each_route(void *context, rj_str only, rj_topic_visitor *visit, void *visit_context)
{
    rj_topics_each_route(((struct broker *)context)->core, only, visit, visit_context);
}

static struct rj_registrar_role role_of(void *context)
{
    const rj_ha *ha = ((struct broker *)context)->ha;
    int64_t broker_id = rj_ha_broker_id(ha);
    return (struct rj_registrar_role){broker_id, broker_id == 0 ? ha->term : 0};
}

static void on_master(void *context, rj_str address, rj_str ha_address)
{
    rj_replication_hear_of_master(((struct broker *)context)->replication, address, ha_address);
}

static rj_status start_registrar(struct broker *broker, rj_error *err)
{
    const struct rj_broker_settings *settings = &broker->settings;
    rj_path inside;
    rj_path_format(&inside, "%s:%d",
                   rj_address_is_wildcard(&broker->bound) ? "127.0.0.1"
                                                          : settings->native.bind_host,
                   (int)settings->native.name_server_port);
    struct rj_registrar_conf conf = {
        .name_servers = broker->namesrv ? inside.text : settings->native.name_servers,
        .cluster_name = settings->core.cluster_name,
        .broker_name = settings->core.broker_name,
        .broker_address = broker->address.text,
        .ha_address = broker->ha_address.text,
        .credentials = broker->namesrv && broker->acl ? *rj_acl_own_credentials(broker->acl)
                                                      : settings->credentials,
        .interval_ms = settings->native.register_interval_ms,
        .logger = broker->logger,
        .tls = rj_tls_keeper_source(broker->tls,
                                    broker->namesrv ? RJ_TLS_TO_DIAL_SELF : RJ_TLS_TO_DIAL),
        .each_topic = each_route,
        .role = role_of,
        .on_master = on_master,
        .context = broker,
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
    if (broker->restart)
        rj_registrar_abandon(registrar);
    else
        rj_registrar_stop(registrar);
}

static void restart(void *context, bool keeps_store)
{
    struct broker *broker = context;
    if (broker->restart != RESTART_EMPTY)
        broker->restart = keeps_store ? RESTART : RESTART_EMPTY;
}

static void keep_role(void *context, enum rj_role role)
{
    struct broker *broker = context;
    rj_path lines;
    rj_error why;
    rj_path_format(&lines, "brokerRole=%s\nbrokerId=0\n", rj_role_name(role));
    if (rj_settings_impose(broker->settings.source, rj_str_of(lines.text), &why) == RJ_OK)
        return;
    rj_log(&broker->logger, RJ_LOG_WARN,
           "set brokerRole=%s and brokerId=0 before the next start: %s", rj_role_name(role),
           why.text);
    broker->settings.ha.role = (int)role;
    broker->settings.ha.broker_id = 0;
}

static rj_status start_replication(struct broker *broker, rj_error *err)
{
    struct rj_replication_setup setup = {
        .core = broker->core,
        .address = broker->bound,
        .ha_address = broker->ha_address.text,
        .credentials = &broker->settings.credentials,
        .tls_for_slaves = rj_tls_keeper_source(broker->tls, RJ_TLS_TO_ACCEPT),
        .tls_to_master = rj_tls_keeper_source(broker->tls, RJ_TLS_TO_DIAL_MASTER),
        .tls_for_polls = rj_tls_keeper_source(broker->tls, RJ_TLS_TO_DIAL),
        .announce = announce_soon,
        .seek_master = seek_master,
        .restart = restart,
        .keep_role = keep_role,
        .context = broker};
    rj_address_set_port(&setup.address, (int)RJ_MAX(broker->settings.ha.port, 0));
    return rj_replication_start(&setup, &broker->replication, err);
}

static void stop_replication(struct broker *broker)
{
    rj_replication_stop(broker->replication);
}

static rj_status resolve(const char *key, const char *host, int port, struct rj_address *out,
                         rj_error *err)
{
    rj_status rc = rj_address_resolve(rj_str_of(host), port, out, err);
    return rc == RJ_OK ? RJ_OK : rj_error_wrap(err, rc, "%s", key);
}

static bool is_routable(void *context)
{
    return rj_registrar_wait_routable(((struct broker *)context)->registrar, 0);
}

static rj_status start_http(struct broker *broker, rj_error *err)
{
    const struct rj_http_conf *conf = &broker->settings.http;
    broker->http = NULL;
    if (conf->port < 0)
        return RJ_OK;
    struct rj_address address;
    int port = (int)(conf->port > 0 ? conf->port : broker->settings.native.port + 2), fd;
    RJ_TRY(resolve("httpBindAddress", conf->bind_host, port, &address, err));
    rj_status rc = rj_listening_socket(&address, &fd, err);
    if (rc == RJ_EBUSY && conf->port == 0) { /* A broker.conf of Apache's leaves no room for it. */
        rj_log(&broker->logger, RJ_LOG_WARN,
               "running without console and metrics: %s; choose another httpListenPort", err->text);
        return RJ_OK;
    }
    if (rc != RJ_OK)
        return advise(err, rc, "choose another httpListenPort or httpBindAddress");
    struct rj_http_setup setup = {.core = broker->core,
                                  .conf = conf,
                                  .connections_max = broker->http_connections,
                                  .client_count = &broker->admission.population,
                                  .clients_max = broker->admission.limit,
                                  .advertised_host = broker->settings.native.advertised_host,
                                  .address = broker->address.text,
                                  .language_name = rj_language_name,
                                  .is_routable = is_routable,
                                  .context = broker};
    RJ_TRY(rj_http_start(&setup, fd, &broker->http, err));
    struct rj_address_text text;
    rj_log(&broker->logger, RJ_LOG_INFO, "console and metrics at http://%s/",
           rj_address_format(&address, &text));
    if (!rj_address_is_loopback(&address))
        rj_log(&broker->logger, RJ_LOG_WARN, "%s; see httpBindAddress",
               rj_access_is_on(broker->core)
                   ? "the HTTP port has no TLS, so secrets reach it in the clear"
                   : "without aclEnable, whoever reaches the HTTP port may read and send messages");
    return RJ_OK;
}

static void stop_http(struct broker *broker)
{
    rj_http_stop(broker->http);
}

/* Started in this order and stopped in reverse. One that the settings turn off does nothing. */
static const struct frontend {
    rj_status (*start)(struct broker *broker, rj_error *err);
    void (*stop)(struct broker *broker);
} frontends[] = {
    {start_namesrv, stop_namesrv}, {start_replication, stop_replication},
    {start_native, stop_native},   {start_registrar, stop_registrar},
    {start_http, stop_http},
};

static rj_status find_addresses(struct broker *broker, rj_error *err)
{
    const struct rj_native_conf *conf = &broker->settings.native;
    const struct rj_ha_conf *ha = &broker->settings.ha;
    RJ_TRY(resolve("bindAddress", conf->bind_host, (int)conf->port, &broker->bound, err));
    int port = (int)(conf->advertised_port ? conf->advertised_port : conf->port);
    int ha_port = (int)(ha->advertised_port ? ha->advertised_port : ha->port);
    RJ_TRY(resolve("brokerIP1", conf->advertised_host, port, &broker->advertised, err));
    rj_path_format(&broker->address, "%s:%d", conf->advertised_host, port);
    if (ha->port > 0)
        rj_path_format(&broker->ha_address, "%s:%d", ha->advertised_host, ha_port);
    /* The few of a master that may have no slave fit among the process's own. */
    bool has_peers = ha->role != RJ_ASYNC_MASTER || rj_ha_fails_over(ha);
    int reserved = RJ_STORE_DESCRIPTORS_MAX + rj_native_descriptors(conf) +
                   (has_peers ? RJ_REPLICATION_DESCRIPTORS : 0) + OWN_DESCRIPTORS;
    RJ_TRY(rj_admission_init(&broker->admission, reserved, err));
    /* Set apart, so that a crowd of clients does not shut out the monitoring. */
    if (broker->settings.http.port >= 0)
        broker->http_connections = RJ_MIN(RJ_HTTP_CONNECTIONS_MAX, broker->admission.limit / 8);
    broker->admission.limit -= broker->http_connections;
    return RJ_OK;
}

static rj_status set_store_aside(struct broker *broker, rj_error *err)
{
    rj_log(&broker->logger, RJ_LOG_WARN,
           "starting with an empty store; the old one stays in directories named " RJ_ASIDE_PREFIX
           "* until this slave has caught up");
    return rj_store_set_aside(broker->settings.native.store_directory, &broker->settings.store,
                              err);
}

static rj_status open_store(struct broker *broker, rj_error *err)
{
    struct rj_broker_settings *settings = &broker->settings;
    const char *directory = settings->native.store_directory;
    rj_ha_configure_store(&settings->ha, &settings->store);
    rj_status rc = rj_store_open_live(directory, &settings->store, &broker->store, err);
    if (rc == RJ_ECORRUPT && rj_ha_may_start_over(&settings->ha, directory)) {
        rj_log(&broker->logger, RJ_LOG_ERROR, "%s", err->text);
        RJ_TRY(set_store_aside(broker, err));
        rc = rj_store_open_live(directory, &settings->store, &broker->store, err);
    }
    if (rc == RJ_EIO && access(directory, W_OK) != 0)
        return advise(err, rc, "set storePathRootDir to a directory that this user may write to");
    return rc;
}

static rj_status open_core(struct broker *broker, rj_error *err)
{
    struct rj_broker_settings *settings = &broker->settings;
    RJ_TRY(open_store(broker, err));
    struct rj_ha_setup ha_setup = {.conf = &settings->ha,
                                   .store_conf = &settings->store,
                                   .directory = settings->native.store_directory,
                                   .store = broker->store,
                                   .logger = broker->logger,
                                   .address = broker->address.text};
    RJ_TRY(rj_ha_open(&ha_setup, &broker->ha, err));
    struct rj_core_setup setup = {.conf = &settings->core,
                                  .store_conf = &settings->store,
                                  .store = broker->store,
                                  .ha = broker->ha,
                                  .acl = broker->acl,
                                  .logger = broker->logger,
                                  .store_host = rj_address_host(&broker->advertised),
                                  .announce = announce,
                                  .announce_context = broker};
    return rj_core_open(&setup, &broker->core, err);
}

/* True after a signal to stop; false once it is to restart. */
static bool serve(struct broker *broker, int64_t started_ms)
{
    const struct rj_broker_settings *settings = &broker->settings;
    int64_t serving_ms = rj_monotonic_ms();
    bool complained = false;
    while (!broker->restart && !rj_registrar_wait_routable(broker->registrar, ROUTABLE_POLL_MS)) {
        if (rj_daemon_wait_for_stop(0))
            return true;
        if (!complained && rj_monotonic_ms() - serving_ms > ROUTABLE_COMPLAINT_MS) {
            rj_log(&broker->logger, RJ_LOG_WARN,
                   "serving, but no name server routes to this broker yet");
            /* Another machine's outage must not hold up this one's boot, or an upgrade. */
            rj_service_ready("Serving, but no name server routes to this broker yet");
            complained = true;
        }
    }
    if (!broker->restart) {
        rj_log(&broker->logger, RJ_LOG_INFO,
               "ramjet-broker ready in %d ms: %s of cluster %s at %s, store %s",
               (int)(rj_monotonic_ms() - started_ms), settings->core.broker_name,
               settings->core.cluster_name, broker->address.text, settings->native.store_directory);
        rj_service_ready("Serving");
    }
    while (!broker->restart) { /* One that starts as master has no cause to. */
        if (rj_daemon_wait_for_stop(settings->store.is_replica ? RESTART_POLL_MS : -1))
            return true;
    }
    return false;
}

static rj_status run_once(struct broker *broker, bool *is_stopped, rj_error *err)
{
    int64_t started_ms = rj_monotonic_ms();
    size_t started = 0;
    broker->store = NULL;
    broker->ha = NULL;
    broker->core = NULL;
    rj_service_starting("Opening the store");
    rj_status rc = open_core(broker, err);
    while (rc == RJ_OK && started < RJ_COUNT(frontends))
        rc = frontends[started++].start(broker, err);
    *is_stopped = rc != RJ_OK || serve(broker, started_ms);
    if (*is_stopped)
        rj_service_stopping();
    while (started > 0)
        frontends[--started].stop(broker);
    rj_core_close(broker->core);
    rj_ha_close(broker->ha);
    rj_error why;
    rj_status closed = rj_store_close(broker->store, &why);
    if (rc != RJ_OK || closed == RJ_OK)
        return rc;
    if (*is_stopped)
        return rj_error_set(err, closed, "%s", why.text);
    rj_log(&broker->logger, RJ_LOG_WARN, "%s", why.text);
    return RJ_OK;
}

static rj_status run(struct broker *broker, rj_error *err)
{
    RJ_TRY(find_addresses(broker, err));
    RJ_TRY(rj_acl_open(&broker->settings.acl, &broker->logger, &broker->acl, err));
    RJ_TRY(rj_tls_keeper_start(&broker->settings.tls_server, &broker->settings.tls_client,
                               broker->logger, &broker->tls, err));
    for (bool is_stopped = false; !is_stopped;) {
        RJ_TRY(run_once(broker, &is_stopped, err));
        if (atomic_exchange(&broker->restart, NO_RESTART) == RESTART_EMPTY)
            RJ_TRY(set_store_aside(broker, err));
    }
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
    rj_acl_close(broker.acl);
    rj_tls_keeper_stop(broker.tls);
    rj_broker_settings_free(&broker.settings);
    return rc == RJ_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
