/* The route table: which brokers are alive, and which queues each has of each topic.
 *
 * Brokers of one name, a master and its slaves, form a group. Queues belong to the group, come
 * from its member with the lowest id, and stay until its last member leaves. The table knows no
 * socket and no clock, and belongs to one thread. */
#ifndef RJ_NAMESRV_ROUTES_H
#define RJ_NAMESRV_ROUTES_H

#include "common/buf.h"
#include "common/log.h"

typedef struct rj_routes rj_routes;

struct rj_routes_limits {
    size_t brokers;
    size_t routes; /* Pairs of a topic and a group. */
};

/* Names one state of a broker's topics. Versions are only ever compared for equality, so a
 * broker's clock may do as it likes. */
struct rj_data_version {
    int64_t counter;
    int64_t timestamp;
    int64_t state_version; /* The epoch of an elected master; this part only grows. */
};

struct rj_queue_data {
    int32_t read_queue_count;
    int32_t write_queue_count;
    int32_t permission;
    int32_t sys_flag;
};

struct rj_listed_topic {
    rj_str name;
    struct rj_queue_data queues;
};

/* Borrowed for the call. The names have been checked. */
struct rj_registration {
    rj_str cluster, name, address, ha_address;
    int64_t id; /* 0 for a master. */
    int64_t timeout_ms;
    void *channel; /* Stands for the connection that it came on. */
    struct rj_data_version version;
    /* Under the version that the table already has, only missing topics are added. */
    const struct rj_listed_topic *topics;
    size_t topic_count;

    /* Ramjet's additions. Topics that a master lists in no part, from the first to the last, are
     * removed after the last. */
    const rj_str *removed;
    size_t removed_count;
    bool first_part, last_part;
};

/* The strings are good until the table changes. */
struct rj_broker_state {
    struct rj_data_version version;
    bool intact; /* It listed all its topics, and nobody else has deleted one since. */
    rj_str master_address, master_ha_address; /* For a slave whose master is alive. */
};

rj_status rj_routes_new(struct rj_routes_limits limits, rj_logger logger, rj_routes **out,
                        rj_error *err);
void rj_routes_free(rj_routes *routes); /* Takes NULL. */

/* A refusal changes nothing. After RJ_ENOMEM some of the topics may be missing. */
rj_status rj_routes_register(rj_routes *routes, const struct rj_registration *registration,
                             int64_t now_ms, rj_error *err);

/* Counts as a sign of life. False if no broker is registered at `address`. */
bool rj_routes_hear_from(rj_routes *routes, rj_str address, int64_t now_ms,
                         struct rj_broker_state *state);

void rj_routes_unregister(rj_routes *routes, rj_str name, rj_str address);
void rj_routes_drop_channel(rj_routes *routes, const void *channel);
/* Removes the brokers that have been silent too long, and passes on the channel of each. */
void rj_routes_expire(rj_routes *routes, int64_t now_ms, void (*expired)(void *channel));

/* From the groups of `cluster`, or from all if that is empty. */
void rj_routes_delete_topic(rj_routes *routes, rj_str topic, rj_str cluster);

/* Withholds or gives back the write permission of a group's topics, and returns their number. A
 * topic that is registered under a new version has its broker's permission again. */
size_t rj_routes_allow_writes(rj_routes *routes, rj_str name, bool allowed);

/* Each of these adds one reply body to `out`. */

/* False, with nothing added, if the topic has no route. `order_conf` may be absent. */
bool rj_routes_put_route(const rj_routes *routes, rj_str topic, bool quoted_ids, rj_str order_conf,
                         rj_buf *out);
void rj_routes_put_clusters(const rj_routes *routes, rj_buf *out);
/* The topics of `cluster`, or all if that is empty. */
void rj_routes_put_topics(const rj_routes *routes, rj_str cluster, rj_buf *out);
/* The names of clusters and groups, which are topics too, and a broker that knows the rest. */
void rj_routes_put_system_topics(const rj_routes *routes, rj_buf *out);

#endif
