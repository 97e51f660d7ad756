#include "client/route.h"

#include <stdlib.h>

#include "common/json.h"

enum { VALUES_MAX = 400000, NODES_MAX = 64 };

#define malformed(err, ...) rj_error_set(err, RJ_EPROTO, __VA_ARGS__)

/* Names and addresses end up in errors, logs and file names. NULL unless it is plain text. */
static const char *plain_text(const json_t *value)
{
    const char *text = json_string_value(value);
    size_t size = json_string_length(value);
    if (!text || size == 0 || size > RJ_BROKER_TEXT_MAX_BYTES)
        return NULL;
    for (size_t i = 0; i < size; i++) {
        if ((unsigned char)text[i] < ' ' || text[i] == 0x7F)
            return NULL;
    }
    return text;
}

static int by_id(const void *a, const void *b)
{
    int64_t left = ((const struct rj_route_node *)a)->id;
    int64_t right = ((const struct rj_route_node *)b)->id;
    return (left > right) - (left < right);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct rj_route_broker *)a)->name,
                  ((const struct rj_route_broker *)b)->name);
}

static rj_status add_broker(struct rj_route *route, const json_t *data, rj_error *err)
{
    json_t *addresses = json_object_get(data, "brokerAddrs"), *address;
    const char *name = plain_text(json_object_get(data, "brokerName"));
    const char *cluster = plain_text(json_object_get(data, "cluster")), *key;
    if (!name)
        return malformed(err, "a broker has no proper name");
    if (json_object_size(addresses) > NODES_MAX)
        return malformed(err, "broker %s has more than %d addresses", name, NODES_MAX);
    if (json_object_size(addresses) == 0)
        return RJ_OK;
    struct rj_route_broker *broker = &route->brokers[route->broker_count++];
    *broker = (struct rj_route_broker){
        .name = name,
        .cluster = cluster ? cluster : "",
        .nodes = calloc(json_object_size(addresses), sizeof(struct rj_route_node))};
    if (!broker->nodes)
        return rj_error_nomem(err);
    json_object_foreach (addresses, key, address) {
        struct rj_route_node *node = &broker->nodes[broker->node_count++];
        node->address = plain_text(address);
        if (!node->address || !rj_str_to_int(rj_str_of(key), &node->id))
            return malformed(err, "broker %s has a malformed id or address", name);
        if (node->id == 0)
            broker->master = node->address;
    }
    qsort(broker->nodes, broker->node_count, sizeof *broker->nodes, by_id);
    return RJ_OK;
}

/* `all` is an array, or an object whose values count. */
static rj_status add_brokers(struct rj_route *route, json_t *all, rj_error *err)
{
    size_t count = json_array_size(all) + json_object_size(all), index;
    if (!json_is_array(all) && !json_is_object(all))
        return malformed(err, "the brokers are missing");
    if (count > RJ_ROUTE_BROKERS_MAX)
        return malformed(err, "more than %d brokers", RJ_ROUTE_BROKERS_MAX);
    route->brokers = calloc(count + 1, sizeof *route->brokers);
    if (!route->brokers)
        return rj_error_nomem(err);
    const char *key;
    json_t *data;
    json_array_foreach (all, index, data)
        RJ_TRY(add_broker(route, data, err));
    json_object_foreach (all, key, data)
        RJ_TRY(add_broker(route, data, err));
    qsort(route->brokers, route->broker_count, sizeof *route->brokers, by_name);
    for (size_t i = 1; i < route->broker_count; i++) {
        if (by_name(&route->brokers[i - 1], &route->brokers[i]) == 0)
            return malformed(err, "broker %s is listed twice", route->brokers[i].name);
    }
    return RJ_OK;
}

const struct rj_route_broker *rj_route_broker(const struct rj_route *route, const char *name)
{
    struct rj_route_broker wanted = {.name = name};
    return bsearch(&wanted, route->brokers, route->broker_count, sizeof wanted, by_name);
}

static rj_status read_queue_counts(struct rj_route *route, int32_t queues_max, rj_error *err)
{
    json_t *all = json_object_get(route->tree, "queueDatas"), *data;
    if (!json_is_array(all))
        return malformed(err, "the queues are missing");
    size_t index;
    json_array_foreach (all, index, data) {
        const char *name = plain_text(json_object_get(data, "brokerName"));
        int64_t reads = rj_json_int(data, "readQueueNums", -1);
        int64_t writes = rj_json_int(data, "writeQueueNums", -1);
        if (!name || reads < 0 || writes < 0)
            return malformed(err, "a broker's queues have no proper name or count");
        struct rj_route_broker *broker = (struct rj_route_broker *)rj_route_broker(route, name);
        if (!broker)
            continue;
        broker->read_queue_count = (int32_t)RJ_MIN(reads, queues_max);
        broker->write_queue_count = (int32_t)RJ_MIN(writes, queues_max);
        broker->permission = (int32_t)(rj_json_int(data, "perm", 0) & 0xFF);
    }
    return RJ_OK;
}

static rj_status add_queues(const struct rj_route *route, const struct rj_route_broker *broker,
                            int64_t count, rj_buf *queues, rj_error *err)
{
    if (count > (int64_t)(RJ_ROUTE_QUEUES_MAX - RJ_BUF_COUNT(queues, rj_message_queue)))
        return malformed(err, "more than %d queues", RJ_ROUTE_QUEUES_MAX);
    for (int32_t id = 0; id < count; id++) {
        rj_message_queue queue = {route->topic, broker->name, id};
        rj_buf_add(queues, &queue, sizeof queue);
    }
    return queues->failed ? rj_error_nomem(err) : RJ_OK;
}

/* An ordered topic lists its queues itself, as "broker-a:8;broker-b:8", so that they keep their
 * places while a broker is away. */
static rj_status add_ordered_queues(struct rj_route *route, rj_str list, rj_buf *queues,
                                    rj_error *err)
{
    json_t *names = json_array();
    if (json_object_set_new(route->tree, "orderedBrokers", names) != 0)
        return rj_error_nomem(err);
    for (rj_str entry; rj_str_split(&list, RJ_STR(";"), &entry);) {
        rj_str name;
        int64_t count;
        if (entry.size == 0)
            continue;
        if (!rj_str_split(&entry, RJ_STR(":"), &name) || !rj_str_to_int(entry, &count) ||
            json_array_size(names) == RJ_ROUTE_BROKERS_MAX)
            return malformed(err, "orderTopicConf is not of the form broker:count;broker:count");
        json_t *kept = json_stringn_nocheck(name.data, name.size);
        if (json_array_append_new(names, kept) != 0)
            return rj_error_nomem(err);
        struct rj_route_broker absent = {.name = plain_text(kept)};
        if (!absent.name)
            return malformed(err, "orderTopicConf has a broker with no proper name");
        const struct rj_route_broker *broker = rj_route_broker(route, absent.name);
        RJ_TRY(add_queues(route, broker ? broker : &absent, count, queues, err));
    }
    return RJ_OK;
}

static rj_status list_queues(struct rj_route *route, rj_error *err)
{
    rj_str ordered = rj_json_str(route->tree, "orderTopicConf");
    rj_buf reads = {0}, writes = {0};
    rj_status rc = ordered.size > 0 ? add_ordered_queues(route, ordered, &writes, err) : RJ_OK;
    for (size_t i = 0; i < route->broker_count && rc == RJ_OK; i++) {
        const struct rj_route_broker *broker = &route->brokers[i];
        if (broker->permission & RJ_ROUTE_READABLE)
            rc = add_queues(route, broker, broker->read_queue_count, &reads, err);
        if (rc == RJ_OK && broker->permission & RJ_ROUTE_WRITABLE && broker->master &&
            ordered.size == 0)
            rc = add_queues(route, broker, broker->write_queue_count, &writes, err);
    }
    route->read_queues = RJ_BUF_ITEMS(&reads, rj_message_queue);
    route->read_queue_count = RJ_BUF_COUNT(&reads, rj_message_queue);
    route->write_queues = RJ_BUF_ITEMS(&writes, rj_message_queue);
    route->write_queue_count = RJ_BUF_COUNT(&writes, rj_message_queue);
    return rc;
}

static rj_status fill(struct rj_route *route, rj_str body, int32_t queues_max, rj_error *err)
{
    rj_status rc = rj_json_parse_within(body, VALUES_MAX, &route->tree, err);
    if (rc != RJ_OK)
        return rc == RJ_ENOMEM ? rc : RJ_EPROTO;
    if (queues_max < 0)
        return add_brokers(route, json_object_get(route->tree, "brokerAddrTable"), err);
    RJ_TRY(add_brokers(route, json_object_get(route->tree, "brokerDatas"), err));
    RJ_TRY(read_queue_counts(route, queues_max, err));
    return list_queues(route, err);
}

rj_status rj_route_parse(const char *topic, rj_str body, int32_t queues_max, struct rj_route **out,
                         rj_error *err)
{
    *out = NULL;
    size_t topic_size = strlen(topic) + 1;
    struct rj_route *route = calloc(1, sizeof *route + topic_size);
    if (!route)
        return rj_error_nomem(err);
    route->topic = memcpy(route + 1, topic, topic_size);
    route->references = 1;
    rj_status rc = fill(route, body, queues_max, err);
    if (rc != RJ_OK) {
        rj_route_release(route);
        return rj_error_wrap(err, rc, "cannot read the name server's answer");
    }
    *out = route;
    return RJ_OK;
}

rj_status rj_route_parse_clusters(rj_str body, struct rj_route **out, rj_error *err)
{
    return rj_route_parse("", body, -1, out, err);
}

struct rj_route *rj_route_retain(struct rj_route *route)
{
    atomic_fetch_add_explicit(&route->references, 1, memory_order_relaxed);
    return route;
}

void rj_route_release(struct rj_route *route)
{
    if (!route || --route->references > 0)
        return;
    for (size_t i = 0; i < route->broker_count; i++)
        free(route->brokers[i].nodes);
    free(route->brokers);
    free(route->read_queues);
    free(route->write_queues);
    json_decref(route->tree);
    free(route);
}

static bool same_broker(const struct rj_route_broker *a, const struct rj_route_broker *b)
{
    bool same = by_name(a, b) == 0 && a->node_count == b->node_count &&
                a->read_queue_count == b->read_queue_count &&
                a->write_queue_count == b->write_queue_count && a->permission == b->permission;
    for (size_t i = 0; same && i < a->node_count; i++)
        same = a->nodes[i].id == b->nodes[i].id &&
               strcmp(a->nodes[i].address, b->nodes[i].address) == 0;
    return same;
}

bool rj_route_equal(const struct rj_route *a, const struct rj_route *b)
{
    bool same =
        a->broker_count == b->broker_count && rj_str_equal(rj_json_str(a->tree, "orderTopicConf"),
                                                           rj_json_str(b->tree, "orderTopicConf"));
    for (size_t i = 0; same && i < a->broker_count; i++)
        same = same_broker(&a->brokers[i], &b->brokers[i]);
    return same;
}

const struct rj_route_node *rj_route_node(const struct rj_route_broker *broker, int64_t id)
{
    for (size_t i = 0; i < broker->node_count; i++) {
        if (broker->nodes[i].id == id)
            return &broker->nodes[i];
    }
    return &broker->nodes[0];
}
