/* The parts of /metrics. Names that begin with "rocketmq_" are Apache 5's, and so are their labels.
 * A series that names a topic or a group is shown only to a caller with a right to it. */
#ifndef RJ_HTTP_METRICS_H
#define RJ_HTTP_METRICS_H

#include "frontends/http/exchange.h"
#include "frontends/http/exposition.h"

struct rj_scrape {
    struct rj_exposition page;
    struct rj_exchange *exchange;
    rj_core *core;
};

/* metrics_traffic.c */
rj_status rj_expose_traffic(struct rj_scrape *scrape, rj_error *err);
/* metrics_clients.c */
rj_status rj_expose_clients(struct rj_scrape *scrape, rj_error *err);
/* metrics_lag.c */
rj_status rj_expose_lag(struct rj_scrape *scrape, rj_error *err);

static inline struct rj_label rj_flag_label(const char *name, bool is_set)
{
    return (struct rj_label){name, is_set ? RJ_STR("true") : RJ_STR("false")};
}

#endif
