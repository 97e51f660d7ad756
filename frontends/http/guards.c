#include "frontends/http/guards.h"

#include <arpa/inet.h>
#include <microhttpd.h>

static bool equal_in_any_case(rj_str a, rj_str b)
{
    return a.size > 0 && rj_str_equal_in_any_case(a, b);
}

static bool is_address(rj_str host, int family)
{
    char text[INET6_ADDRSTRLEN] = "";
    if (host.size < sizeof text)
        memcpy(text, host.data, host.size);
    return inet_pton(family, text, &(struct in6_addr){0}) == 1;
}

static bool is_own_host(const struct rj_http_setup *setup, const char *authority)
{
    if (*authority == '[')
        return is_address((rj_str){authority + 1, strcspn(authority + 1, "]")}, AF_INET6);
    rj_str host = {authority, strcspn(authority, ":")};
    if (host.size > 0 && host.data[host.size - 1] == '.')
        host.size--;
    bool is_own = is_address(host, AF_INET) || equal_in_any_case(host, RJ_STR("localhost")) ||
                  equal_in_any_case(host, rj_str_of(setup->advertised_host)) ||
                  equal_in_any_case(host, rj_str_of(setup->conf->bind_host));
    for (rj_str rest = rj_str_of(setup->conf->allowed_hosts), name;
         !is_own && rj_str_split(&rest, RJ_STR(","), &name);)
        is_own = equal_in_any_case(host, rj_str_trim(name));
    return is_own;
}

rj_refusal rj_guard_host(struct rj_exchange *exchange)
{
    const char *host = rj_exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    if (!host || is_own_host(exchange->setup, host)) /* No browser leaves it out. */
        return RJ_ACCEPTED;
    exchange->status = MHD_HTTP_MISDIRECTED_REQUEST;
    return rj_refuse(&exchange->err, RJ_REFUSED_PERMISSION,
                     "this broker does not go by \"%.*s\"; add the name to httpAllowedHosts",
                     RJ_SHOW(rj_str_of(host)));
}

/* The scheme is not compared: a proxy in front may have TLS. */
static bool is_own_origin(const char *origin, const char *host)
{
    const char *authority = strstr(origin, "://");
    return authority && equal_in_any_case(rj_str_of(authority + 3), rj_str_of(host));
}

rj_refusal rj_guard_site(struct rj_exchange *exchange)
{
    const char *site = rj_exchange_header(exchange, "Sec-Fetch-Site");
    const char *origin = rj_exchange_header(exchange, MHD_HTTP_HEADER_ORIGIN);
    if (site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0)
        return rj_refuse(&exchange->err, RJ_REFUSED_PERMISSION,
                         "requests from other sites are refused");
    if (origin && !is_own_origin(origin, rj_exchange_header(exchange, MHD_HTTP_HEADER_HOST)))
        return rj_refuse(&exchange->err, RJ_REFUSED_PERMISSION,
                         "requests from other sites are refused: the Origin is \"%.*s\"; a proxy "
                         "must pass Host on unchanged",
                         RJ_SHOW(rj_str_of(origin)));
    return RJ_ACCEPTED;
}

rj_refusal rj_guard_content_type(struct rj_exchange *exchange)
{
    const char *type = rj_exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (type && equal_in_any_case(rj_str_trim((rj_str){type, strcspn(type, ";")}),
                                  RJ_STR("application/json")))
        return RJ_ACCEPTED;
    exchange->status = MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
    return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "Content-Type must be application/json");
}

rj_refusal rj_guard_account(struct rj_exchange *exchange)
{
    char *secret = NULL;
    char *key = MHD_basic_auth_get_username_password(exchange->connection, &secret);
    rj_refusal refusal =
        rj_access_authenticate(exchange->core, &exchange->peer, rj_str_of(key), rj_str_of(secret),
                               &exchange->caller, &exchange->err);
    char peer[RJ_HOST_TEXT_MAX];
    if (refusal && key) /* A browser first asks with none. */
        rj_log_limited(&exchange->core->setup.logger, &exchange->core->complaints, RJ_LOG_WARN,
                       "an HTTP request from %s is denied: %s",
                       rj_host_format(rj_host_str(&exchange->peer), peer), exchange->err.text);
    MHD_free(key);
    MHD_free(secret);
    if (refusal)
        exchange->status = MHD_HTTP_UNAUTHORIZED;
    return refusal;
}
