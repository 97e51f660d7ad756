/* The settings of ramjet-broker itself: where its store is and how it is reached. */
#ifndef RJ_NATIVE_CONF_H
#define RJ_NATIVE_CONF_H

#include "common/options.h"

/* clang-format off */
#define RJ_NATIVE_OPTIONS(X) \
    X(TEXT, store_directory, "storePathRootDir", "", "The store's directory; empty for ~/store") \
    X(TEXT, name_servers, "namesrvAddr", "", \
      "Name servers as host:port, separated by ';'; empty for NAMESRV_ADDR or, without that, to run one inside") \
    X(TEXT, credentials, "innerClientAuthenticationCredentials", "", \
      "The admin account that signs requests to name servers and to an Apache master, as JSON with accessKey and secretKey", \
      .is_secret = true) \
    X(INT, name_server_port, "namesrvListenPort", "9876", \
      "The port of the name server that runs inside", .min = 1, .max = 65535) \
    X(INT, register_interval_ms, "registerNameServerPeriod", "30000", \
      "Milliseconds between registrations when nothing changes", .min = 100, .max = 60000) \
    X(TEXT, advertised_host, "brokerIP1", "", \
      "The address or host name that clients are sent to; empty for bindAddress") \
    X(TEXT, bind_host, "bindAddress", "", \
      "The address to listen on; empty for loopback, or for all once brokerIP1 is not loopback") \
    X(INT, port, "listenPort", "10911", \
      "The clients' port; the one two below it is served too", .min = 3, .max = 65533) \
    X(INT, advertised_port, "advertisedPort", "0", \
      "The port that clients are sent to, behind a port mapping; 0 for listenPort", .min = 0, .max = 65535) \
    X(INT, idle_seconds, "serverChannelMaxIdleTimeSeconds", "120", \
      "Seconds of silence after which a connection is closed; 0 for never", .min = 0, .max = INT32_MAX) \
    X(INT, loop_count, "eventLoops", "0", \
      "Threads that serve connections; 0 for one a core, up to 16", .min = 0, .max = 256)
/* clang-format on */

struct rj_native_conf {
    RJ_NATIVE_OPTIONS(RJ_OPTION_FIELD)
};

extern const struct rj_option_table rj_native_options;

#endif
