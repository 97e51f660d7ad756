#include "remoting/tls_conf.h"

#define RJ_OPTION_OWNER struct rj_tls_server_conf
static const struct rj_option server_rows[] = {RJ_TLS_SERVER_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_tls_server_options = {server_rows, RJ_COUNT(server_rows)};
#undef RJ_OPTION_OWNER

#define RJ_OPTION_OWNER struct rj_tls_client_conf
static const struct rj_option client_rows[] = {RJ_TLS_CLIENT_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_tls_client_options = {client_rows, RJ_COUNT(client_rows)};

rj_status rj_tls_conf_finish(const struct rj_tls_server_conf *server,
                             struct rj_tls_client_conf *client, const rj_settings *source,
                             rj_error *err)
{
    if (client && !rj_settings_is_given(source, "useTLS"))
        client->is_enabled = server->mode == RJ_TLS_ENFORCING;
    bool serves = server->mode != RJ_TLS_DISABLED;
    bool needs_certificate = server->demand == RJ_TLS_NEEDS_CERTIFICATE;
    const struct {
        bool is_broken;
        const char *key, *complaint;
    } rules[] = {
        {serves && *server->certificate_path && !*server->key_path, "tls.server.certPath",
         "needs tls.server.keyPath too"},
        {serves && *server->key_path && !*server->certificate_path, "tls.server.keyPath",
         "needs tls.server.certPath too"},
        {server->mode == RJ_TLS_ENFORCING && !server->signs_itself && !*server->certificate_path,
         "tls.server.mode", "is enforcing, which needs tls.server.certPath and tls.server.keyPath"},
        {serves && needs_certificate && server->verifies && !*server->authority_path,
         "tls.server.need.client.auth",
         "is require, but nothing says whose certificates to take; set tls.server.trustCertPath"},
        {client && *client->certificate_path && !*client->key_path, "tls.client.certPath",
         "needs tls.client.keyPath too"},
        {client && *client->key_path && !*client->certificate_path, "tls.client.keyPath",
         "needs tls.client.certPath too"},
    };
    for (size_t i = 0; i < RJ_COUNT(rules); i++) {
        if (!rules[i].is_broken)
            continue;
        rj_error_format(err, "%s %s", rules[i].key, rules[i].complaint);
        rj_settings_blame(source, rules[i].key, err);
        return RJ_EINVAL;
    }
    return RJ_OK;
}
