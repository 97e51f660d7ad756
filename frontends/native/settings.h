/* All the settings of ramjet-broker. */
#ifndef RJ_NATIVE_SETTINGS_H
#define RJ_NATIVE_SETTINGS_H

#include "acl/conf.h"
#include "acl/credentials.h"
#include "common/settings.h"
#include "frontends/core/conf.h"
#include "frontends/http/conf.h"
#include "frontends/native/conf.h"
#include "ha/conf.h"
#include "remoting/tls_conf.h"
#include "storage/conf.h"

/* Must not move once loaded. */
struct rj_broker_settings {
    struct rj_native_conf native;
    struct rj_http_conf http;
    struct rj_acl_conf acl;
    struct rj_core_conf core;
    struct rj_ha_conf ha;
    struct rj_store_conf store;
    struct rj_credentials credentials;
    struct rj_tls_server_conf tls_server;
    struct rj_tls_client_conf tls_client;
    rj_settings *source;
};

/* Reads the arguments and the file, checks them, and computes the defaults that depend on the
 * machine or on each other. Afterwards no text of the first two tables is empty but the name
 * servers, which are host:port joined by ';' with no blanks; brokerIP1 and bindAddress have no
 * brackets; store.logger is `logger`. `*run` is false after -p, --help or --version has been
 * served. May wait for DNS. Whatever it returns, `settings` may be passed to
 * rj_broker_settings_free. */
rj_status rj_broker_settings_load(struct rj_broker_settings *settings, int argc, char **argv,
                                  const rj_logger *logger, bool *run, rj_error *err);
void rj_broker_settings_free(struct rj_broker_settings *settings);

/* See rj_settings_print and rj_settings_update. Any thread. */
void rj_broker_settings_print(struct rj_broker_settings *settings, rj_buf *out);
rj_status rj_broker_settings_update(struct rj_broker_settings *settings, rj_str properties,
                                    rj_error *err);

#endif
