/* Which handler serves which path, and for whom. */
#ifndef RJ_HTTP_ROUTES_H
#define RJ_HTTP_ROUTES_H

#include "frontends/http/exchange.h"

struct rj_http_route {
    const char *method, *path;
    rj_route_handler *handle;
    bool is_open; /* Needs no account, even under ACL. */
};

/* Finds the route of a request whose headers have come, and passes it through the guards. A file of
 * the console is answered at once, and has no route. */
rj_refusal rj_http_admit(struct rj_exchange *exchange, const char *method, const char *path,
                         const struct rj_http_route **route);

/* The handlers, by the file that has them. */

/* api_broker.c */
rj_route_handler rj_api_session, rj_api_overview, rj_api_history, rj_api_replicas;
/* api_topics.c */
rj_route_handler rj_api_topics, rj_api_topic;
/* api_groups.c */
rj_route_handler rj_api_groups, rj_api_group, rj_api_reset;
/* api_messages.c */
rj_route_handler rj_api_messages, rj_api_message, rj_api_trace;
/* api_dead_letters.c */
rj_route_handler rj_api_dead_letters, rj_api_resend;
/* api_send.c */
rj_route_handler rj_api_send;
/* metrics.c */
rj_route_handler rj_serve_metrics;
/* probes.c */
rj_route_handler rj_probe_alive, rj_probe_ready;
rj_refusal rj_check_serving(const struct rj_http_setup *setup, rj_error *err); /* As /readyz. */

#endif
