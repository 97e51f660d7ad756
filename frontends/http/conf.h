/* The settings of the HTTP port. */
#ifndef RJ_HTTP_CONF_H
#define RJ_HTTP_CONF_H

#include "common/options.h"

/* clang-format off */
#define RJ_HTTP_OPTIONS(X) \
    X(INT, port, "httpListenPort", "0", \
      "The port of the console, the API and the metrics; 0 for two above listenPort, -1 for none", \
      .min = -1, .max = 65535) \
    X(TEXT, bind_host, "httpBindAddress", "127.0.0.1", "The address on which that port listens") \
    X(TEXT, allowed_hosts, "httpAllowedHosts", "", \
      "Further host names by which that port may be asked for, separated by ','") \
    X(INT, series_max, "metricsMaxSeries", "10000", \
      "The most series of one metric; of more, those with the greatest values are given", \
      .min = 10, .max = 1000000)
/* clang-format on */

struct rj_http_conf {
    RJ_HTTP_OPTIONS(RJ_OPTION_FIELD)
};

extern const struct rj_option_table rj_http_options;

#endif
