/* The settings of replication and failover. */
#ifndef RJ_HA_CONF_H
#define RJ_HA_CONF_H

#include "common/options.h"

enum rj_role { RJ_ASYNC_MASTER, RJ_SYNC_MASTER, RJ_SLAVE };
enum { RJ_REPLICAS_MAX = 16 }; /* In one group, its master included. */

/* clang-format off */
#define RJ_HA_OPTIONS(X) \
    X(ENUM, role, "brokerRole", "ASYNC_MASTER", \
      "A SYNC_MASTER acknowledges what a slave has too; a SLAVE copies the master of its brokerName", \
      .choices = "ASYNC_MASTER|SYNC_MASTER|SLAVE") \
    X(INT, broker_id, "brokerId", "0", "A slave's number in routes, from 1; a master's is 0", \
      .min = 0, .max = INT32_MAX) \
    X(INT, port, "haListenPort", "0", "The slaves' port; 0 for the one above listenPort, -1 for none", \
      .min = -1, .max = 65535) \
    X(INT, advertised_port, "haAdvertisedPort", "0", \
      "The port that slaves are sent to, behind a port mapping; 0 for haListenPort", .min = 0, .max = 65535) \
    X(TEXT, advertised_host, "brokerIP2", "", "The address that slaves are sent to; empty for brokerIP1") \
    X(TEXT, master_address, "haMasterAddress", "", \
      "A slave's master, as host:haListenPort; empty to ask the name servers") \
    X(TEXT, secret, "haSecret", "", "What master and slaves must both know; empty for none", \
      .is_secret = true) \
    X(BOOL, allows_classic, "haAllowClassic", "false", \
      "Despite haSecret or TLS, replicate by Apache's protocol, which has neither") \
    X(BOOL, compresses, "haCompress", "false", "On either side: send the log compressed with LZ4") \
    X(INT, copies_needed, "inSyncReplicas", "1", \
      "The copies that a SYNC_MASTER waits for, its own included; never fewer than 2", .min = 1, \
      .max = RJ_REPLICAS_MAX, .live = true) \
    X(INT, slave_timeout_ms, "slaveTimeout", "3000", "Milliseconds that a send waits for slaves", \
      .min = 1, .max = INT32_MAX, .live = true) \
    X(BOOL, reads_from_slaves, "slaveReadEnable", "false", \
      "Send consumers that are far behind to a slave", .live = true) \
    X(TEXT, etcd_endpoints, "etcdEndpoints", "", \
      "Turns failover on: etcd's client URLs, separated by ';'") \
    X(TEXT, etcd_ca_file, "etcdCaFile", "", "For https, the authority to trust; empty for the system's") \
    X(TEXT, etcd_cert_file, "etcdCertFile", "", "The certificate to show etcd, if it asks for one") \
    X(TEXT, etcd_key_file, "etcdKeyFile", "", "That certificate's key") \
    X(INT, lease_seconds, "failoverLeaseSeconds", "3", \
      "Under failover, the silence after which a master is replaced", .min = 2, .max = 3600) \
    X(INT, set_min, "minInSyncReplicas", "2", \
      "Under failover, the fewest copies of an acknowledged message", .min = 1, \
      .max = RJ_REPLICAS_MAX) \
    X(INT, lag_max_ms, "haMaxTimeSlaveNotCatchup", "1500", \
      "Under failover, the milliseconds of lag after which a slave leaves the in-sync set", \
      .min = 1, .max = INT32_MAX, .live = true)
/* clang-format on */

struct rj_ha_conf {
    RJ_HA_OPTIONS(RJ_OPTION_FIELD)
};

extern const struct rj_option_table rj_ha_options;

static inline bool rj_ha_fails_over(const struct rj_ha_conf *conf)
{
    return *conf->etcd_endpoints;
}

static inline const char *rj_role_name(enum rj_role role)
{
    return role == RJ_SLAVE ? "SLAVE" : role == RJ_SYNC_MASTER ? "SYNC_MASTER" : "ASYNC_MASTER";
}

#endif
