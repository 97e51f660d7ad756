#include "frontends/native/settings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/time_lists.h"
#include "frontends/native/apache_keys.h"
#include "remoting/address.h"

#define RJ_OPTION_OWNER struct rj_native_conf
static const struct rj_option rows[] = {RJ_NATIVE_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_native_options = {rows, RJ_COUNT(rows)};

#define DIGITS "0123456789"
#define HOST_NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS ".-_"

enum { HOST_MAX_BYTES = 253 };
enum host_kind { NOT_A_HOST, HOST_NAME, HOST_LITERAL };

/* `value` may point into the old text. */
static rj_status replace(char **field, rj_str value, rj_error *err)
{
    char *copy = rj_str_copy(value);
    if (!copy)
        return rj_error_nomem(err);
    free(*field);
    *field = copy;
    return RJ_OK;
}

/* Frees `text`. */
static rj_status replace_with_buf(char **field, rj_buf *text, rj_error *err)
{
    rj_status rc = text->failed ? rj_error_nomem(err) : replace(field, rj_buf_str(text), err);
    rj_buf_free(text);
    return rc;
}

static rj_status finish_directory(const char *key, char **field, const char *parent,
                                  const char *name, rj_error *err)
{
    if ((*field)[0] == '~' || (*field)[0] == '$')
        return rj_error_set(
            err, RJ_EINVAL,
            "%s is \"%s\", but ~ and variables are not expanded; write the full path", key, *field);
    if ((*field)[0])
        return RJ_OK;
    if (!parent || !parent[0])
        return rj_error_set(err, RJ_EINVAL, "neither %s nor HOME is set; set %s", key, key);
    rj_buf path = {0};
    rj_buf_printf(&path, "%s%s%s", parent, parent[strlen(parent) - 1] == '/' ? "" : "/", name);
    return replace_with_buf(field, &path, err);
}

static rj_status finish_store_directory(struct rj_broker_settings *s, const char *key,
                                        rj_error *err)
{
    return finish_directory(key, &s->native.store_directory, getenv("HOME"), "store", err);
}

static rj_status finish_log_directory(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    /* The default stays whole even under a root that has a comma in its name. */
    rj_buf usual = {0};
    rj_buf_printf(&usual, "%s/commitlog", s->native.store_directory);
    bool is_usual = rj_str_equal(rj_buf_str(&usual),
                                 (rj_str){s->store.log_directory, strlen(s->store.log_directory)});
    rj_buf_free(&usual);
    if (!is_usual && strchr(s->store.log_directory, ','))
        return rj_error_set(err, RJ_EINVAL,
                            "%s lists several directories, but Ramjet keeps the log in one; move "
                            "the segments together and name that directory",
                            key);
    return finish_directory(key, &s->store.log_directory, s->native.store_directory, "commitlog",
                            err);
}

/* These names go into routes, which some clients cut up by hand, and become system topics. */
static rj_status check_name(const char *key, const char *text, rj_error *err)
{
    rj_str name = rj_str_of(text);
    for (size_t at = 0; at < name.size;) {
        if (rj_str_next_char(name, &at) == 0xFFFD)
            return rj_error_set(err, RJ_EINVAL, "%s is not UTF-8; save the file as UTF-8", key);
    }
    if (name.size == 0 || name.size > RJ_TOPIC_MAX_BYTES || strpbrk(text, " \"'\\/,{}"))
        return rj_error_set(err, RJ_EINVAL,
                            "%s is \"%.*s\", but must have 1 to %d bytes and no blank, quote, "
                            "slash, comma or brace",
                            key, RJ_SHOW(name), RJ_TOPIC_MAX_BYTES);
    return RJ_OK;
}

static rj_status finish_cluster_name(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    return check_name(key, s->core.cluster_name, err);
}

static rj_status finish_broker_name(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    if (!s->core.broker_name[0]) {
        char host[HOST_NAME_MAX + 1];
        if (gethostname(host, sizeof host) != 0)
            return rj_error_errno(err, errno, "set %s, as the host name is unknown", key);
        RJ_TRY(replace(&s->core.broker_name, rj_str_of(host), err));
    }
    return check_name(key, s->core.broker_name, err);
}

static rj_str without_brackets(rj_str host)
{
    bool bracketed = host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    return bracketed ? (rj_str){host.data + 1, host.size - 2} : host;
}

/* By form alone: a name server's name may well resolve only later. */
static enum host_kind kind_of(rj_str host)
{
    char text[HOST_MAX_BYTES + 1];
    struct in6_addr address;
    host = without_brackets(host);
    if (host.size > HOST_MAX_BYTES)
        return NOT_A_HOST;
    *(char *)mempcpy(text, host.data, host.size) = '\0';
    if (strspn(text, DIGITS ".") == host.size)
        return inet_pton(AF_INET, text, &address) == 1 ? HOST_LITERAL : NOT_A_HOST;
    if (strspn(text, HOST_NAME_BYTES) == host.size)
        return HOST_NAME;
    char *zone = strchr(text, '%');
    if (zone && zone[1] && zone[1 + strspn(zone + 1, HOST_NAME_BYTES)] == '\0')
        *zone = '\0';
    return inet_pton(AF_INET6, text, &address) == 1 ? HOST_LITERAL : NOT_A_HOST;
}

static rj_status finish_name_servers(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    rj_str rest = rj_str_of(s->native.name_servers), entry, host;
    if (rest.size == 0) {
        key = "NAMESRV_ADDR";
        rest = rj_str_of(getenv(key));
    }
    rj_buf list = {0};
    while (rj_str_split(&rest, RJ_STR(";"), &entry)) {
        entry = rj_str_trim(entry);
        int port;
        if (entry.size == 0)
            continue;
        if (rj_address_split(entry, &host, &port, NULL) != RJ_OK || kind_of(host) == NOT_A_HOST) {
            rj_buf_free(&list);
            return rj_error_set(err, RJ_EINVAL,
                                "%s has \"%.*s\"; write each name server as host:port, with ';' "
                                "between them",
                                key, RJ_SHOW(entry));
        }
        rj_buf_printf(&list, "%s%.*s:%d", list.size > 0 ? ";" : "", (int)host.size, host.data,
                      port);
    }
    return replace_with_buf(&s->native.name_servers, &list, err);
}

static rj_status check_host(const char *key, char **field, rj_error *err)
{
    rj_str host = rj_str_of(*field);
    if (host.size > 0 && kind_of(host) == NOT_A_HOST)
        return rj_error_set(err, RJ_EINVAL,
                            "%s is \"%.*s\", but must be one IP address or host name, with no port",
                            key, RJ_SHOW(host));
    return replace(field, without_brackets(host), err);
}

static bool is_wildcard(const char *host)
{
    struct rj_address address;
    return kind_of(rj_str_of(host)) == HOST_LITERAL &&
           rj_address_resolve(rj_str_of(host), 0, &address, NULL) == RJ_OK &&
           rj_address_is_wildcard(&address);
}

static rj_status finish_bind_host(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    struct rj_native_conf *conf = &s->native;
    RJ_TRY(check_host(key, &conf->bind_host, err));
    if (!conf->advertised_host[0] && is_wildcard(conf->bind_host))
        return rj_error_set(err, RJ_EINVAL,
                            "%s=%s listens everywhere, but clients need one address to be sent "
                            "to; set brokerIP1 to it",
                            key, conf->bind_host);
    return RJ_OK;
}

static rj_status finish_advertised_host(struct rj_broker_settings *s, const char *key,
                                        rj_error *err)
{
    struct rj_native_conf *conf = &s->native;
    RJ_TRY(check_host(key, &conf->advertised_host, err));
    if (!conf->advertised_host[0]) {
        const char *host = conf->bind_host[0] ? conf->bind_host : "127.0.0.1";
        RJ_TRY(replace(&conf->advertised_host, rj_str_of(host), err));
    }
    const char *host = conf->advertised_host;
    if (is_wildcard(host))
        return rj_error_set(err, RJ_EINVAL,
                            "%s is %s, which clients cannot be sent to; give the address at "
                            "which they reach this machine",
                            key, host);
    if (conf->bind_host[0])
        return RJ_OK;
    struct rj_address address;
    if (rj_address_resolve(rj_str_of(host), 0, &address, err) != RJ_OK)
        return rj_error_wrap(err, RJ_EINVAL, "%s must be an address, or a name that has one", key);
    /* Behind NAT the advertised address is none of this machine's, so it cannot be bound. */
    if (!rj_address_is_loopback(&address))
        host = address.any.sa_family == AF_INET6 ? "::" : "0.0.0.0";
    return replace(&conf->bind_host, rj_str_of(host), err);
}

static rj_status check_clean_hours(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    return rj_hours_parse(key, s->store.clean_hours, &(uint32_t){0}, err);
}

static rj_status check_delay_levels(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    return rj_durations_parse(key, s->core.delay_levels, &(struct rj_durations){0}, err);
}

static rj_status finish_broker_id(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    if (s->ha.role == RJ_SLAVE && s->ha.broker_id == 0)
        return rj_error_set(err, RJ_EINVAL,
                            "%s is 0, but a slave needs a number of its own, from 1", key);
    if (s->ha.role != RJ_SLAVE && s->ha.broker_id != 0 && !rj_ha_fails_over(&s->ha))
        return rj_error_set(err, RJ_EINVAL,
                            "%s is %d, but a master's is 0; for a slave, set brokerRole=SLAVE", key,
                            (int)s->ha.broker_id);
    return RJ_OK;
}

static rj_status finish_ha_port(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    if (s->ha.port == 0)
        s->ha.port = s->native.port + 1;
    if (s->ha.port < 0 && (s->ha.role == RJ_SYNC_MASTER || rj_ha_fails_over(&s->ha)))
        return rj_error_set(err, RJ_EINVAL, "%s is -1, but this broker needs its slaves", key);
    return RJ_OK;
}

static rj_status finish_ha_host(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    if (s->ha.advertised_host[0])
        return check_host(key, &s->ha.advertised_host, err);
    return replace(&s->ha.advertised_host, rj_str_of(s->native.advertised_host), err);
}

static rj_status finish_http_host(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    if (s->http.bind_host[0])
        return check_host(key, &s->http.bind_host, err);
    return replace(&s->http.bind_host, RJ_STR("127.0.0.1"), err);
}

static rj_status check_http_names(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    for (rj_str rest = rj_str_of(s->http.allowed_hosts), name;
         rj_str_split(&rest, RJ_STR(","), &name);) {
        name = rj_str_trim(name);
        if (name.size > 0 && kind_of(name) == NOT_A_HOST)
            return rj_error_set(err, RJ_EINVAL,
                                "%s has \"%.*s\"; write host names with no scheme or port, and "
                                "',' between them",
                                key, RJ_SHOW(name));
    }
    return RJ_OK;
}

static rj_status check_master_address(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    rj_str address = rj_str_of(s->ha.master_address), host;
    if (s->ha.role != RJ_SLAVE || rj_ha_fails_over(&s->ha))
        return RJ_OK;
    if (address.size == 0 && !s->native.name_servers[0])
        return rj_error_set(err, RJ_EINVAL, "a slave needs namesrvAddr or %s to find its master",
                            key);
    if (address.size > 0 &&
        (rj_address_split(address, &host, &(int){0}, NULL) != RJ_OK || kind_of(host) == NOT_A_HOST))
        return rj_error_set(err, RJ_EINVAL, "%s is \"%.*s\"; write it as host:port", key,
                            RJ_SHOW(address));
    return RJ_OK;
}

static rj_status check_secret(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    if (strcmp(s->ha.secret, RJ_HIDDEN_VALUE) == 0)
        return rj_error_set(err, RJ_EINVAL,
                            "%s is what -p prints in its place; write the secret itself", key);
    return RJ_OK;
}

static rj_status read_credentials(struct rj_broker_settings *s, const char *key, rj_error *err)
{
    return rj_credentials_parse(key, s->native.credentials, &s->credentials, err);
}

static rj_status finish(const rj_settings *source, void *context, rj_error *err)
{
    /* In order: a step may use what an earlier one has settled. */
    static const struct {
        const char *key;
        rj_status (*run)(struct rj_broker_settings *s, const char *key, rj_error *err);
    } steps[] = {
        {"storePathRootDir", finish_store_directory},
        {"storePathCommitLog", finish_log_directory},
        {"brokerClusterName", finish_cluster_name},
        {"brokerName", finish_broker_name},
        {"namesrvAddr", finish_name_servers},
        {"bindAddress", finish_bind_host},
        {"brokerIP1", finish_advertised_host},
        {"deleteWhen", check_clean_hours},
        {"messageDelayLevel", check_delay_levels},
        {"brokerId", finish_broker_id},
        {"haListenPort", finish_ha_port},
        {"brokerIP2", finish_ha_host},
        {"haMasterAddress", check_master_address},
        {"haSecret", check_secret},
        {"innerClientAuthenticationCredentials", read_credentials},
        {"httpBindAddress", finish_http_host},
        {"httpAllowedHosts", check_http_names},
    };
    for (size_t i = 0; i < RJ_COUNT(steps); i++) {
        rj_status rc = steps[i].run(context, steps[i].key, err);
        if (rc != RJ_OK) {
            rj_settings_blame(source, steps[i].key, err);
            return rc;
        }
    }
    struct rj_broker_settings *s = context;
    RJ_TRY(rj_acl_conf_finish(&s->acl, source, err));
    return rj_tls_conf_finish(&s->tls_server, &s->tls_client, source, err);
}

rj_status rj_broker_settings_load(struct rj_broker_settings *settings, int argc, char **argv,
                                  const rj_logger *logger, bool *run, rj_error *err)
{
    *settings = (struct rj_broker_settings){.store.logger = *logger};
    const struct rj_settings_section sections[] = {
        {&rj_native_options, &settings->native},
        {&rj_http_options, &settings->http},
        {&rj_acl_options, &settings->acl},
        {&rj_tls_server_options, &settings->tls_server},
        {&rj_tls_client_options, &settings->tls_client},
        {&rj_core_options, &settings->core},
        {&rj_ha_options, &settings->ha},
        {&rj_store_options, &settings->store},
    };
    const struct rj_settings_spec spec = {
        .program = "ramjet-broker",
        .summary = "Runs a message broker for Apache RocketMQ's clients, in the foreground.",
        .sections = sections,
        .section_count = RJ_COUNT(sections),
        .judge = rj_apache_key_judge,
        .judged_key = rj_apache_key,
        .second_file_key = RJ_TLS_FILE_KEY,
        .finish = finish,
        .context = settings,
    };
    return rj_settings_load(&spec, argc, argv, logger, &settings->source, run, err);
}

void rj_broker_settings_free(struct rj_broker_settings *settings)
{
    rj_settings_free(settings->source);
    settings->source = NULL;
}

void rj_broker_settings_print(struct rj_broker_settings *settings, rj_buf *out)
{
    rj_settings_print(settings->source, out);
}

rj_status rj_broker_settings_update(struct rj_broker_settings *settings, rj_str properties,
                                    rj_error *err)
{
    return rj_settings_update(settings->source, properties, err);
}
