/* The route table as clients read it. Members are in fastjson's order, by name. */
#include "namesrv/routes_internal.h"

#include "common/json.h"

static void put_group(rj_buf *out, struct group *group, bool quoted_ids)
{
    rj_json_open_object(out, NULL);
    rj_json_open_object(out, "brokerAddrs");
    RJ_LIST_EACH (struct broker, broker, &group->brokers, group_link) {
        char id[RJ_INT_TEXT_MAX];
        if (quoted_ids)
            rj_json_key(out, (rj_str){id, (size_t)(rj_put_int(id, broker->id) - id)});
        else
            rj_json_bare_key(out, broker->id);
        rj_json_put_str(out, NULL, broker->address);
    }
    rj_json_close_object(out);
    rj_json_put_str(out, "brokerName", group->name);
    rj_json_put_str(out, "cluster", group->cluster->name);
    rj_json_close_object(out);
}

static void put_queues(rj_buf *out, const struct route *route)
{
    int32_t withheld = route->writes_withheld ? PERMISSION_WRITE : 0;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "brokerName", route->group->name);
    rj_json_put_int(out, "perm", route->queues.permission & ~withheld);
    rj_json_put_int(out, "readQueueNums", route->queues.read_queue_count);
    rj_json_put_int(out, "topicSysFlag", route->queues.sys_flag);
    rj_json_put_int(out, "writeQueueNums", route->queues.write_queue_count);
    rj_json_close_object(out);
}

bool rj_routes_put_route(const rj_routes *routes, rj_str topic, bool quoted_ids, rj_str order_conf,
                         rj_buf *out)
{
    struct topic *found;
    RJ_HASH_FIND(routes->topics, topic, found);
    if (!found)
        return false;
    rj_json_begin(out);
    rj_json_open_array(out, "brokerDatas");
    RJ_LIST_EACH (struct route, route, &found->routes, topic_link)
        put_group(out, route->group, quoted_ids);
    rj_json_close_array(out);
    rj_json_put_raw(out, "filterServerTable", RJ_STR("{}"));
    if (order_conf.size > 0)
        rj_json_put_str(out, "orderTopicConf", order_conf);
    rj_json_open_array(out, "queueDatas");
    RJ_LIST_EACH (struct route, route, &found->routes, topic_link)
        put_queues(out, route);
    rj_json_close_array(out);
    rj_json_close_object(out);
    return true;
}

void rj_routes_put_clusters(const rj_routes *routes, rj_buf *out)
{
    rj_json_begin(out);
    rj_json_open_object(out, "brokerAddrTable");
    RJ_HASH_EACH (struct group, group, routes->groups) {
        rj_json_key(out, group->name);
        put_group(out, group, false);
    }
    rj_json_close_object(out);
    rj_json_open_object(out, "clusterAddrTable");
    RJ_HASH_EACH (struct cluster, cluster, routes->clusters) {
        rj_json_key(out, cluster->name);
        rj_json_open_array(out, NULL);
        RJ_LIST_EACH (struct group, group, &cluster->groups, cluster_link)
            rj_json_put_str(out, NULL, group->name);
        rj_json_close_array(out);
    }
    rj_json_close_object(out);
    rj_json_close_object(out);
}

static bool is_in_cluster(struct topic *topic, rj_str cluster)
{
    RJ_LIST_EACH (struct route, route, &topic->routes, topic_link) {
        if (rj_str_equal(route->group->cluster->name, cluster))
            return true;
    }
    return false;
}

void rj_routes_put_topics(const rj_routes *routes, rj_str cluster, rj_buf *out)
{
    rj_json_begin(out);
    rj_json_open_array(out, "topicList");
    RJ_HASH_EACH (struct topic, topic, routes->topics) {
        if (cluster.size == 0 || is_in_cluster(topic, cluster))
            rj_json_put_str(out, NULL, topic->name);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
}

void rj_routes_put_system_topics(const rj_routes *routes, rj_buf *out)
{
    rj_json_begin(out);
    if (routes->groups)
        rj_json_put_str(out, "brokerAddr", group_leader(routes->groups)->address);
    rj_json_open_array(out, "topicList");
    RJ_HASH_EACH (struct cluster, cluster, routes->clusters)
        rj_json_put_str(out, NULL, cluster->name);
    RJ_HASH_EACH (struct group, group, routes->groups)
        rj_json_put_str(out, NULL, group->name);
    rj_json_close_array(out);
    rj_json_close_object(out);
}
