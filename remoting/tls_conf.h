/* A server's TLS settings, under Apache's names. */
#ifndef RJ_REMOTING_TLS_CONF_H
#define RJ_REMOTING_TLS_CONF_H

#include "common/settings.h"

#define RJ_TLS_FILE_KEY "tls.config.file"

enum rj_tls_mode { RJ_TLS_DISABLED, RJ_TLS_PERMISSIVE, RJ_TLS_ENFORCING };
enum rj_tls_demand { RJ_TLS_NO_CERTIFICATE, RJ_TLS_OPTIONAL_CERTIFICATE, RJ_TLS_NEEDS_CERTIFICATE };

/* clang-format off */
#define RJ_TLS_SERVER_OPTIONS(X) \
    X(TEXT, file, RJ_TLS_FILE_KEY, "/etc/rocketmq/tls.properties", \
      "A file for the keys that nothing else sets; the default one need not exist") \
    X(ENUM, mode, "tls.server.mode", "permissive", "Whether clients may use TLS, or must", \
      .choices = "disabled|permissive|enforcing") \
    X(BOOL, signs_itself, "tls.test.mode.enable", "true", \
      "With no tls.server.certPath, make a self-signed certificate") \
    X(TEXT, certificate_path, "tls.server.certPath", "", "A PEM file of this server's certificate chain") \
    X(TEXT, key_path, "tls.server.keyPath", "", "A PEM file of its private key") \
    X(TEXT, key_password, "tls.server.keyPassword", "", "That key's password, if it has one", \
      .is_secret = true) \
    X(ENUM, demand, "tls.server.need.client.auth", "none", "Whether TLS clients must show a certificate", \
      .choices = "none|optional|require") \
    X(BOOL, verifies, "tls.server.authClient", "true", "Verify the certificates that clients show") \
    X(TEXT, authority_path, "tls.server.trustCertPath", "", "A PEM file of the authorities that sign those")

#define RJ_TLS_CLIENT_OPTIONS(X) \
    X(BOOL, is_enabled, "useTLS", "false", \
      "Use TLS to name servers and to a master; if not set, true under enforcing", .alias = "tls.enable") \
    X(BOOL, verifies, "tls.client.authServer", "false", "Verify their certificates and names") \
    X(TEXT, authority_path, "tls.client.trustCertPath", "", \
      "A PEM file of the authorities that sign those; empty for the system's") \
    X(TEXT, server_name, "tls.client.serverName", "", \
      "The name that they must bear; empty for the host that was dialled") \
    X(TEXT, certificate_path, "tls.client.certPath", "", \
      "A PEM file of the certificate chain to show a server that asks for one") \
    X(TEXT, key_path, "tls.client.keyPath", "", "A PEM file of its private key") \
    X(TEXT, key_password, "tls.client.keyPassword", "", "That key's password, if it has one", \
      .is_secret = true)
/* clang-format on */

struct rj_tls_server_conf {
    RJ_TLS_SERVER_OPTIONS(RJ_OPTION_FIELD)
};

struct rj_tls_client_conf {
    RJ_TLS_CLIENT_OPTIONS(RJ_OPTION_FIELD)
};

extern const struct rj_option_table rj_tls_server_options, rj_tls_client_options;

/* For a spec's `finish`: settles useTLS, and refuses settings that do not go together. It opens no
 * file. A server that dials nobody has no `client`. */
rj_status rj_tls_conf_finish(const struct rj_tls_server_conf *server,
                             struct rj_tls_client_conf *client, const rj_settings *source,
                             rj_error *err);

#endif
