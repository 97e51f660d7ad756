/* What a name server says about a topic, or about all clusters. It never changes once parsed, so
 * any thread may read it while it holds a reference. */
#ifndef RJ_CLIENT_ROUTE_H
#define RJ_CLIENT_ROUTE_H

#include <ramjet/client.h>
#include <stdatomic.h>

#include "common/buf.h"

enum {
    RJ_ROUTE_QUEUES_MAX = 1 << 20,
    RJ_ROUTE_BROKERS_MAX = 4096,
    RJ_BROKER_TEXT_MAX_BYTES = 255, /* Of a name or an address. */
    RJ_ROUTE_WRITABLE = 2,
    RJ_ROUTE_READABLE = 4,
};

struct rj_route_node {
    int64_t id; /* 0 is the master. */
    const char *address;
};

struct rj_route_broker {
    const char *name, *cluster;
    const char *master;          /* Its address, or NULL. */
    struct rj_route_node *nodes; /* By id. There is at least one. */
    size_t node_count;
    int32_t read_queue_count, write_queue_count, permission;
};

struct rj_route {
    const char *topic;
    struct rj_route_broker *brokers; /* By name. */
    size_t broker_count;
    /* By broker name, then id, as in Java. A queue's `broker_name` is the very pointer that its
     * broker has. Writable queues have a master, except that an orderTopicConf dictates them, and
     * may name brokers that are away. */
    rj_message_queue *read_queues, *write_queues;
    size_t read_queue_count, write_queue_count;

    _Atomic int references;
    struct json_t *tree; /* Holds the strings. */
};

/* From the body of a reply to GET_ROUTEINFO_BY_TOPIC. No broker gets more than `queues_max` queues.
 * Errors: RJ_EPROTO, RJ_ENOMEM. */
rj_status rj_route_parse(const char *topic, rj_str body, int32_t queues_max, struct rj_route **out,
                         rj_error *err);
/* From that of GET_BROKER_CLUSTER_INFO: all brokers, with no queues and an empty topic. */
rj_status rj_route_parse_clusters(rj_str body, struct rj_route **out, rj_error *err);

struct rj_route *rj_route_retain(struct rj_route *route);
void rj_route_release(struct rj_route *route); /* Takes NULL. */

bool rj_route_equal(const struct rj_route *a, const struct rj_route *b);

/* NULL if there is none of that name. */
const struct rj_route_broker *rj_route_broker(const struct rj_route *route, const char *name);

/* The node with that id, or else the lowest: the master if there is one. */
const struct rj_route_node *rj_route_node(const struct rj_route_broker *broker, int64_t id);

#endif
