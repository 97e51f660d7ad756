#include "frontends/http/routes.h"

#include <microhttpd.h>

#include "frontends/http/console_files.h"
#include "frontends/http/guards.h"

static const struct rj_http_route routes[] = {
    {"GET", "/healthz", rj_probe_alive, true},
    {"GET", "/readyz", rj_probe_ready, true},
    {"GET", "/metrics", rj_serve_metrics, false},
    {"GET", "/api/session", rj_api_session, false},
    {"GET", "/api/overview", rj_api_overview, false},
    {"GET", "/api/history", rj_api_history, false},
    {"GET", "/api/replicas", rj_api_replicas, false},
    {"GET", "/api/topics", rj_api_topics, false},
    {"GET", "/api/topic", rj_api_topic, false},
    {"GET", "/api/groups", rj_api_groups, false},
    {"GET", "/api/group", rj_api_group, false},
    {"GET", "/api/messages", rj_api_messages, false},
    {"GET", "/api/message", rj_api_message, false},
    {"GET", "/api/trace", rj_api_trace, false},
    {"GET", "/api/dead-letters", rj_api_dead_letters, false},
    {"POST", "/api/resend", rj_api_resend, false},
    {"POST", "/api/reset", rj_api_reset, false},
    {"POST", "/api/send", rj_api_send, false},
};

static rj_refusal require_method(struct rj_exchange *exchange, const char *method,
                                 const char *allowed)
{
    if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, allowed) == 0)
        return RJ_ACCEPTED;
    exchange->status = MHD_HTTP_METHOD_NOT_ALLOWED;
    exchange->allowed_method = allowed;
    return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "this path takes only %s", allowed);
}

static rj_refusal serve_file(struct rj_exchange *exchange, const char *method, rj_str path)
{
    rj_str content;
    if (!rj_console_file(path, &content, &exchange->content_type)) {
        exchange->status = MHD_HTTP_NOT_FOUND;
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "there is nothing at %.*s",
                         RJ_SHOW(path));
    }
    RJ_REQUIRE(require_method(exchange, method, "GET"));
    /* Other sites may link to the page, which no frame shows. */
    if (!rj_str_equal(path, RJ_STR("/")))
        RJ_REQUIRE(rj_guard_site(exchange));
    rj_buf_add_str(&exchange->out, content);
    return RJ_ACCEPTED;
}

rj_refusal rj_http_admit(struct rj_exchange *exchange, const char *method, const char *path,
                         const struct rj_http_route **route)
{
    *route = NULL;
    RJ_REQUIRE(rj_guard_host(exchange));
    const struct rj_http_route *found = routes;
    while (found < routes + RJ_COUNT(routes) && strcmp(found->path, path) != 0)
        found++;
    if (found == routes + RJ_COUNT(routes))
        return serve_file(exchange, method, rj_str_of(path));
    RJ_REQUIRE(rj_guard_site(exchange));
    RJ_REQUIRE(require_method(exchange, method, found->method));
    if (strcmp(method, "POST") == 0)
        RJ_REQUIRE(rj_guard_content_type(exchange));
    if (!found->is_open)
        RJ_REQUIRE(rj_guard_account(exchange));
    *route = found;
    return RJ_ACCEPTED;
}
