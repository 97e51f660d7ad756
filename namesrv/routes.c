#include "namesrv/routes_internal.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/bytes.h"

/* A zeroed struct with room for `text_size` bytes of names behind it. */
#define NEW_WITH_TEXT(type, text_size) ((type *)calloc(1, sizeof(type) + (text_size)))

static rj_str keep(void *at, rj_str text)
{
    rj_put_str(at, text);
    return (rj_str){at, text.size};
}

static struct topic *find_topic(const rj_routes *routes, rj_str name)
{
    struct topic *topic;
    RJ_HASH_FIND(routes->topics, name, topic);
    return topic;
}

static struct group *find_group(const rj_routes *routes, rj_str name)
{
    struct group *group;
    RJ_HASH_FIND(routes->groups, name, group);
    return group;
}

static struct broker *find_broker(const rj_routes *routes, rj_str address)
{
    struct broker *broker;
    RJ_HASH_FIND(routes->brokers, address, broker);
    return broker;
}

static struct broker *find_member(struct group *group, int64_t id)
{
    if (!group)
        return NULL;
    RJ_LIST_EACH (struct broker, broker, &group->brokers, group_link) {
        if (broker->id == id)
            return broker;
    }
    return NULL;
}

static struct route *find_route(struct topic *topic, const struct group *group)
{
    if (!topic)
        return NULL;
    RJ_LIST_EACH (struct route, route, &topic->routes, topic_link) {
        if (route->group == group)
            return route;
    }
    return NULL;
}

/* `topic` is the one of that name, or NULL if there is none yet. */
static struct route *add_route(rj_routes *routes, struct topic *topic, rj_str name,
                               struct group *group)
{
    struct route *route = calloc(1, sizeof *route);
    if (route && !topic && (topic = NEW_WITH_TEXT(struct topic, name.size))) {
        topic->name = keep(topic + 1, name);
        rj_list_init(&topic->routes);
        if (!RJ_HASH_ADD(routes->topics, topic->name, topic)) {
            free(topic);
            topic = NULL;
        }
    }
    if (!route || !topic) {
        free(route);
        return NULL;
    }
    route->topic = topic;
    route->group = group;
    rj_list_append(&topic->routes, &route->topic_link);
    rj_list_append(&group->routes, &route->group_link);
    routes->route_count++;
    return route;
}

static void remove_route(rj_routes *routes, struct route *route)
{
    struct topic *topic = route->topic;
    rj_list_remove(&route->topic_link);
    rj_list_remove(&route->group_link);
    free(route);
    routes->route_count--;
    if (rj_list_empty(&topic->routes)) {
        RJ_ASSERT(routes->topics);
        HASH_DEL(routes->topics, topic);
        free(topic);
    }
}

static void leave_cluster(rj_routes *routes, struct group *group)
{
    struct cluster *cluster = group->cluster;
    rj_list_remove(&group->cluster_link);
    if (cluster && rj_list_empty(&cluster->groups)) {
        RJ_ASSERT(routes->clusters);
        HASH_DEL(routes->clusters, cluster);
        free(cluster);
    }
}

static bool join_cluster(rj_routes *routes, struct group *group, rj_str name)
{
    struct cluster *cluster;
    RJ_HASH_FIND(routes->clusters, name, cluster);
    if (cluster && cluster == group->cluster)
        return true;
    if (!cluster) {
        if (!(cluster = NEW_WITH_TEXT(struct cluster, name.size)))
            return false;
        cluster->name = keep(cluster + 1, name);
        rj_list_init(&cluster->groups);
        if (!RJ_HASH_ADD(routes->clusters, cluster->name, cluster)) {
            free(cluster);
            return false;
        }
    }
    leave_cluster(routes, group);
    group->cluster = cluster;
    rj_list_append(&cluster->groups, &group->cluster_link);
    return true;
}

static struct group *add_group(rj_routes *routes, rj_str name)
{
    struct group *group = NEW_WITH_TEXT(struct group, name.size);
    if (!group)
        return NULL;
    group->name = keep(group + 1, name);
    rj_list_init(&group->cluster_link);
    rj_list_init(&group->brokers);
    rj_list_init(&group->routes);
    if (RJ_HASH_ADD(routes->groups, group->name, group))
        return group;
    free(group);
    return NULL;
}

static void remove_group_if_empty(rj_routes *routes, struct group *group)
{
    if (!rj_list_empty(&group->brokers))
        return;
    RJ_LIST_EACH (struct route, route, &group->routes, group_link)
        remove_route(routes, route);
    leave_cluster(routes, group);
    RJ_ASSERT(routes->groups);
    HASH_DEL(routes->groups, group);
    free(group);
}

static void report(rj_routes *routes, const struct broker *broker, const char *what)
{
    rj_log_limited(&routes->logger, &routes->complaints, RJ_LOG_INFO,
                   "broker %.*s, id %" PRId64 ", at %.*s %s", RJ_SHOW(broker->group->name),
                   broker->id, RJ_SHOW(broker->address), what);
}

/* Its group goes with its last member, unless that is `spared`. */
static void remove_broker(rj_routes *routes, struct broker *broker, const struct group *spared,
                          const char *why)
{
    struct group *group = broker->group;
    if (why)
        report(routes, broker, why);
    rj_list_remove(&broker->group_link);
    RJ_ASSERT(routes->brokers && (routes->brokers == broker) == !broker->hh.prev);
    HASH_DEL(routes->brokers, broker);
    free(broker);
    if (group != spared)
        remove_group_if_empty(routes, group);
}

/* An address has one broker and so has an id within a group: the newcomer takes both over. */
static struct broker *add_broker(rj_routes *routes, struct group *group,
                                 const struct rj_registration *with)
{
    struct broker *old = find_broker(routes, with->address);
    if (old)
        remove_broker(routes, old, group, "came back in another role");
    if ((old = find_member(group, with->id)))
        remove_broker(routes, old, group, "was replaced by another of the same name and id");

    struct broker *broker =
        NEW_WITH_TEXT(struct broker, with->address.size + with->ha_address.size);
    if (!broker)
        return NULL;
    broker->address = keep(broker + 1, with->address);
    broker->ha_address = keep((char *)(broker + 1) + with->address.size, with->ha_address);
    broker->id = with->id;
    broker->group = group;
    if (!RJ_HASH_ADD(routes->brokers, broker->address, broker)) {
        free(broker);
        return NULL;
    }
    rj_list *successor = group->brokers.next;
    while (successor != &group->brokers &&
           RJ_CONTAINER(successor, struct broker, group_link)->id < broker->id)
        successor = successor->next;
    rj_list_append(successor, &broker->group_link);
    report(routes, broker, "registered");
    return broker;
}

static rj_status check_registration(const rj_routes *routes, const struct rj_registration *with,
                                    rj_error *err)
{
    struct group *group = find_group(routes, with->name);
    const struct broker *holder = find_member(group, with->id);
    if (holder && !rj_str_equal(holder->address, with->address) &&
        holder->version.state_version > with->version.state_version)
        return rj_error_set(err, RJ_EBUSY, "%.*s holds that name and id with a later stateVersion",
                            RJ_SHOW(holder->address));
    if (!holder && !find_broker(routes, with->address) &&
        HASH_COUNT(routes->brokers) >= routes->limits.brokers)
        return rj_error_set(err, RJ_ETOOBIG, "the name server has its limit of %zu brokers",
                            routes->limits.brokers);

    size_t room = routes->limits.routes - routes->route_count;
    if (with->topic_count <= room || (group && group_leader(group)->id < with->id))
        return RJ_OK;
    size_t added = 0;
    for (size_t i = 0; i < with->topic_count; i++)
        added += !find_route(find_topic(routes, with->topics[i].name), group);
    if (added > room)
        return rj_error_set(err, RJ_ETOOBIG, "%zu more routes would pass the limit of %zu", added,
                            routes->limits.routes);
    return RJ_OK;
}

static bool add_topics(rj_routes *routes, struct group *group, const struct rj_registration *with,
                       bool changed)
{
    for (size_t i = 0; i < with->topic_count; i++) {
        const struct rj_listed_topic *listed = &with->topics[i];
        struct topic *topic = find_topic(routes, listed->name);
        struct route *route = find_route(topic, group);
        if (!route || changed) {
            if (!route && !(route = add_route(routes, topic, listed->name, group)))
                return false;
            route->queues = listed->queues;
            route->writes_withheld = false;
        }
        route->listing = group->listing;
    }
    return true;
}

static void remove_topics(rj_routes *routes, struct broker *master,
                          const struct rj_registration *with)
{
    struct group *group = master->group;
    for (size_t i = 0; i < with->removed_count; i++) {
        struct route *route = find_route(find_topic(routes, with->removed[i]), group);
        if (route)
            remove_route(routes, route);
    }
    if (!with->last_part || !master->listing)
        return;
    master->listing = false;
    RJ_LIST_EACH (struct route, route, &group->routes, group_link) {
        if (route->listing != group->listing)
            remove_route(routes, route);
    }
}

rj_status rj_routes_register(rj_routes *routes, const struct rj_registration *registration,
                             int64_t now_ms, rj_error *err)
{
    const struct rj_registration *with = registration;
    RJ_TRY(check_registration(routes, with, err));
    struct group *group = find_group(routes, with->name);
    if (!group && !(group = add_group(routes, with->name)))
        return rj_error_nomem(err);
    bool leads = !group_leader(group) || with->id <= group_leader(group)->id;
    struct broker *broker = find_broker(routes, with->address);
    bool known = broker && broker->group == group && broker->id == with->id &&
                 rj_str_equal(broker->ha_address, with->ha_address);
    if ((leads && !join_cluster(routes, group, with->cluster)) ||
        (!known && !(broker = add_broker(routes, group, with)))) {
        remove_group_if_empty(routes, group);
        return rj_error_nomem(err);
    }

    bool changed = !known || memcmp(&broker->version, &with->version, sizeof with->version) != 0;
    broker->channel = with->channel;
    broker->heard_ms = now_ms;
    broker->timeout_ms = with->timeout_ms;
    if (with->first_part) {
        broker->intact = broker->listing = true;
        group->listing += broker->id == 0;
    }
    if (broker == group_leader(group) && !add_topics(routes, group, with, changed)) {
        broker->intact = broker->listing = false;
        return rj_error_nomem(err);
    }
    if (broker->id == 0)
        remove_topics(routes, broker, with);
    broker->version = with->version;
    return RJ_OK;
}

bool rj_routes_hear_from(rj_routes *routes, rj_str address, int64_t now_ms,
                         struct rj_broker_state *state)
{
    struct broker *broker = find_broker(routes, address);
    if (!broker)
        return false;
    broker->heard_ms = now_ms;
    *state = (struct rj_broker_state){.version = broker->version, .intact = broker->intact};
    const struct broker *master = find_member(broker->group, 0);
    if (master && master != broker) {
        state->master_address = master->address;
        state->master_ha_address = master->ha_address;
    }
    return true;
}

void rj_routes_unregister(rj_routes *routes, rj_str name, rj_str address)
{
    struct broker *broker = find_broker(routes, address);
    if (broker && rj_str_equal(broker->group->name, name))
        remove_broker(routes, broker, NULL, "unregistered");
}

void rj_routes_drop_channel(rj_routes *routes, const void *channel)
{
    RJ_HASH_EACH (struct broker, broker, routes->brokers) {
        if (broker->channel == channel)
            remove_broker(routes, broker, NULL, "is gone: its connection closed");
    }
}

void rj_routes_expire(rj_routes *routes, int64_t now_ms, void (*expired)(void *channel))
{
    RJ_HASH_EACH (struct broker, broker, routes->brokers) {
        if (now_ms - broker->heard_ms <= broker->timeout_ms)
            continue;
        void *channel = broker->channel;
        remove_broker(routes, broker, NULL, "is gone: it has been silent too long");
        expired(channel);
    }
}

void rj_routes_delete_topic(rj_routes *routes, rj_str topic, rj_str cluster)
{
    struct topic *found = find_topic(routes, topic);
    if (!found)
        return;
    /* The topic goes with its last route, so its list is not read after that one. */
    rj_list *head = &found->routes, *last = head->prev;
    for (rj_list *link = head->next, *next; link; link = next) {
        next = link == last ? NULL : link->next;
        struct route *route = RJ_CONTAINER(link, struct route, topic_link);
        if (cluster.size > 0 && !rj_str_equal(route->group->cluster->name, cluster))
            continue;
        RJ_LIST_EACH (struct broker, broker, &route->group->brokers, group_link)
            broker->intact = false;
        remove_route(routes, route);
    }
}

size_t rj_routes_allow_writes(rj_routes *routes, rj_str name, bool allowed)
{
    struct group *group = find_group(routes, name);
    if (!group)
        return 0;
    size_t count = 0;
    RJ_LIST_EACH (struct route, route, &group->routes, group_link) {
        route->writes_withheld = !allowed;
        count++;
    }
    return count;
}

rj_status rj_routes_new(struct rj_routes_limits limits, rj_logger logger, rj_routes **out,
                        rj_error *err)
{
    if (!(*out = calloc(1, sizeof **out)))
        return rj_error_nomem(err);
    (*out)->limits = limits;
    (*out)->logger = logger;
    return RJ_OK;
}

void rj_routes_free(rj_routes *routes)
{
    if (!routes)
        return;
    RJ_HASH_EACH (struct broker, broker, routes->brokers)
        remove_broker(routes, broker, NULL, NULL);
    free(routes);
}
