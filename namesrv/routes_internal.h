/* The route table's structures, which routes.c changes and routes_json.c prints. None is ever left
 * empty: a cluster has a group, a group has a broker, a topic has a route. */
#ifndef RJ_NAMESRV_ROUTES_INTERNAL_H
#define RJ_NAMESRV_ROUTES_INTERNAL_H

#include "common/hash.h"
#include "common/list.h"
#include "namesrv/routes.h"

enum { PERMISSION_WRITE = 2 };

struct cluster {
    UT_hash_handle hh;
    rj_str name;
    rj_list groups;
};

struct group {
    UT_hash_handle hh;
    rj_str name;
    struct cluster *cluster;
    rj_list cluster_link;
    rj_list brokers; /* By ascending id. */
    rj_list routes;
    uint32_t listing; /* Counts the first parts that its masters have sent. */
};

struct broker {
    UT_hash_handle hh;
    rj_str address, ha_address;
    int64_t id;
    struct group *group;
    rj_list group_link;
    void *channel;
    int64_t heard_ms, timeout_ms;
    struct rj_data_version version;
    bool intact;
    bool listing; /* Between a first part and a last. */
};

struct topic {
    UT_hash_handle hh;
    rj_str name;
    rj_list routes;
};

struct route {
    rj_list topic_link, group_link;
    struct topic *topic;
    struct group *group;
    struct rj_queue_data queues;
    uint32_t listing; /* The group's, when the topic was last listed. */
    bool writes_withheld;
};

struct rj_routes {
    struct cluster *clusters;
    struct group *groups;
    struct broker *brokers; /* By address. */
    struct topic *topics;
    size_t route_count;
    struct rj_routes_limits limits;
    rj_logger logger;
    rj_log_limit complaints;
};

static inline struct broker *group_leader(struct group *group)
{
    return RJ_LIST_FIRST(struct broker, &group->brokers, group_link);
}

#endif
