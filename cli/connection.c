#include "cli/connection.h"

#include <stdlib.h>

#include "client/conf.h"

#define NAME_SERVER_PORT "9876"
enum { DEFAULT_TIMEOUT_MS = 10000 };

const struct rj_cli_flag rj_cli_namesrv_flag = {"namesrv", 'n', "HOST:PORT",
                                                "Name servers; else NAMESRV_ADDR, else localhost"};
static const struct rj_cli_flag timeout_flag = {"timeout", 0, "DURATION",
                                                "How long to wait for each answer (10s)"};
static const struct rj_cli_flag access_key_flag = {"access-key", 0, "KEY",
                                                   "The ACL user; else RAMJET_ACCESS_KEY"};
static const struct rj_cli_flag secret_key_flag = {"secret-key", 0, "KEY",
                                                   "Its secret; safer in RAMJET_SECRET_KEY"};
static const struct rj_cli_flag tls_flag = {"tls", 0, NULL, "Use TLS; the next three imply it"};
static const struct rj_cli_flag tls_ca_flag = {"tls-ca", 0, "FILE",
                                               "Trust these authorities, not the system's"};
static const struct rj_cli_flag tls_certificate_flag = {"tls-cert", 0, "FILE",
                                                        "Show this certificate to servers"};
static const struct rj_cli_flag tls_key_flag = {"tls-key", 0, "FILE", "Its private key"};
static const struct rj_cli_flag option_flag = {"option", 'X', "KEY=VALUE",
                                               "Any setting of libramjet-client; may be repeated"};

const struct rj_cli_flag *const rj_cli_cluster_flags[] = {
    &rj_cli_namesrv_flag, &rj_cli_json_flag, &timeout_flag, &access_key_flag,
    &secret_key_flag,     &tls_flag,         &tls_ca_flag,  &tls_certificate_flag,
    &tls_key_flag,        &option_flag,      NULL};

static const char *flag_or_variable(const struct rj_admin *admin, const struct rj_cli_flag *flag,
                                    const char *variable)
{
    const char *value = rj_flag(admin, flag);
    if (value || !variable)
        return value;
    value = getenv(variable);
    return value && *value ? value : NULL;
}

const char *rj_connection_origin(const struct rj_admin *admin)
{
    if (rj_flag(admin, &rj_cli_namesrv_flag))
        return "-n";
    return flag_or_variable(admin, &rj_cli_namesrv_flag, "NAMESRV_ADDR")
               ? "NAMESRV_ADDR"
               : "the default, as there is neither -n nor NAMESRV_ADDR";
}

static rj_status set(struct rj_admin *admin, const char *key, const char *value)
{
    return rj_client_conf_set(admin->conf, key, value, admin->err);
}

/* Commas part them as well as semicolons, which a shell wants quoted. The port may be left out. */
static rj_status set_name_servers(struct rj_admin *admin)
{
    const char *at = flag_or_variable(admin, &rj_cli_namesrv_flag, "NAMESRV_ADDR"), *list = "";
    if (!at)
        return RJ_OK;
    for (size_t size; *at; at += size + (at[size] != '\0')) {
        size = strcspn(at, ",;");
        rj_str host = rj_str_trim((rj_str){at, size});
        if (host.size == 0)
            continue;
        bool has_port = memchr(host.data, ':', host.size) && host.data[host.size - 1] != ']';
        list = rj_keep_text(admin, "%s%s%.*s%s", list, *list ? ";" : "", (int)host.size, host.data,
                            has_port ? "" : ":" NAME_SERVER_PORT);
    }
    if (!*list)
        return rj_fail(admin, "%s names no name server", rj_connection_origin(admin));
    return set(admin, "namesrvAddr", list);
}

static rj_status set_timeouts(struct rj_admin *admin)
{
    int64_t ms = DEFAULT_TIMEOUT_MS;
    RJ_TRY(rj_flag_duration(admin, &timeout_flag, &ms));
    if (ms < 1 || ms > INT32_MAX)
        return rj_fail(admin, "--timeout must be from 1ms to 24d");
    RJ_TRY(set(admin, "mqClientApiTimeout", rj_int_text(ms).text));
    RJ_TRY(set(admin, "sendMsgTimeout", rj_int_text(ms).text));
    return rj_flag(admin, &timeout_flag) ? set(admin, "connectTimeoutMillis", rj_int_text(ms).text)
                                         : RJ_OK;
}

static rj_status set_security(struct rj_admin *admin)
{
    static const struct {
        const struct rj_cli_flag *flag;
        const char *key, *variable; /* Those with no variable are TLS's. */
    } settings[] = {
        {&access_key_flag, "accessKey", "RAMJET_ACCESS_KEY"},
        {&secret_key_flag, "secretKey", "RAMJET_SECRET_KEY"},
        {&tls_ca_flag, "tls.client.trustCertPath", NULL},
        {&tls_certificate_flag, "tls.client.certPath", NULL},
        {&tls_key_flag, "tls.client.keyPath", NULL},
    };
    bool uses_tls = rj_flag(admin, &tls_flag);
    for (size_t i = 0; i < RJ_COUNT(settings); i++) {
        const char *value = flag_or_variable(admin, settings[i].flag, settings[i].variable);
        if (value)
            RJ_TRY(set(admin, settings[i].key, value));
        uses_tls |= value && !settings[i].variable;
    }
    return uses_tls ? set(admin, "useTLS", "true") : RJ_OK;
}

rj_status rj_connection_configure(struct rj_admin *admin)
{
    RJ_TRY(set_name_servers(admin));
    RJ_TRY(set_timeouts(admin));
    RJ_TRY(set_security(admin));
    int at = 0;
    for (const char *pair, *key, *value;
         (pair = rj_cli_next_value(admin->call, &option_flag, &at));) {
        RJ_TRY(rj_split_pair(admin, "-X", pair, &key, &value));
        RJ_TRY(set(admin, key, value));
    }
    if (!*admin->conf->access_key != !*admin->conf->secret_key)
        return rj_fail(admin, "an access key and a secret key go together");
    return RJ_OK;
}
