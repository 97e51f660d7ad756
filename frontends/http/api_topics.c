/* The routes that show topics and their queues. */
#include "frontends/core/lag.h"
#include "frontends/core/meters.h"
#include "frontends/core/topics.h"
#include "frontends/http/listing.h"
#include "frontends/http/routes.h"
#include "storage/fetch.h"

/* Also those that a lowered count has hidden. */
static int32_t queue_count(rj_store *store, struct rj_topic *topic)
{
    int32_t configured = RJ_MAX(topic->read_queue_count, topic->write_queue_count);
    int32_t used = rj_store_queue_count(store, topic);
    return RJ_MAX(configured, used);
}

static int64_t message_count(rj_store *store, struct rj_topic *topic)
{
    int64_t count = 0;
    for (int32_t id = rj_store_queue_count(store, topic) - 1; id >= 0; id--) {
        struct rj_range range = rj_store_range(store, topic, id);
        count += range.max - range.min;
    }
    return count;
}

static double rate_of(const struct rj_traffic *traffic)
{
    return traffic->last[RJ_SPAN_MINUTE].messages_per_second;
}

static void put_summary(struct rj_exchange *exchange, struct rj_topic *topic)
{
    rj_core *core = exchange->core;
    rj_buf *out = &exchange->out;
    struct rj_in_out traffic = rj_meters_of_topic(core, topic->name);
    rj_json_put_bool(out, "system", rj_topics_is_system(core, topic->name));
    rj_json_put_int(out, "readQueues", topic->read_queue_count);
    rj_json_put_int(out, "writeQueues", topic->write_queue_count);
    rj_json_put_bool(out, "readable", !rj_topics_permit(core, topic, RJ_PERM_READ, NULL));
    rj_json_put_bool(out, "writable",
                     !rj_topics_permit(core, topic, RJ_PERM_WRITE, NULL) &&
                         !rj_topics_is_closed(topic->name));
    rj_json_put_int(out, "messages", message_count(core->store, topic));
    rj_json_put_real(out, "inRate", rate_of(&traffic.in));
    rj_json_put_real(out, "outRate", rate_of(&traffic.out));
}

static void put_row(void *context, rj_str name)
{
    struct rj_exchange *exchange = context;
    struct rj_topic *topic = rj_store_topic(exchange->core->store, name);
    if (topic)
        put_summary(exchange, topic);
    rj_topic_release(topic);
}

enum order { BY_MESSAGES, BY_IN_RATE, BY_OUT_RATE };
static const char *const orders[] = {"messages", "inRate", "outRate", NULL};

static double weigh(void *context, rj_str name, int order)
{
    rj_core *core = ((struct rj_exchange *)context)->core;
    if (order != BY_MESSAGES) {
        struct rj_in_out traffic = rj_meters_of_topic(core, name);
        return rate_of(order == BY_IN_RATE ? &traffic.in : &traffic.out);
    }
    struct rj_topic *topic = rj_store_topic(core->store, name);
    int64_t count = topic ? message_count(core->store, topic) : 0;
    rj_topic_release(topic);
    return (double)count;
}

static void offer(void *context, const struct rj_topic_conf *topic)
{
    struct rj_api_listing *listing = context;
    if (!rj_access_use_topic(&listing->exchange->caller, topic->name, NULL))
        rj_api_listing_offer(listing, topic->name,
                             rj_topics_is_system(listing->exchange->core, topic->name));
}

rj_refusal rj_api_topics(struct rj_exchange *exchange)
{
    struct rj_api_listing listing;
    RJ_REQUIRE(rj_api_listing_begin(exchange, orders, &listing));
    rj_store_each_topic(exchange->core->store, RJ_NO_STR, offer, &listing);
    rj_api_listing_end(&listing, "topics", weigh, put_row, exchange);
    return RJ_ACCEPTED;
}

static void put_queues(rj_store *store, struct rj_topic *topic, rj_buf *out)
{
    rj_json_open_array(out, "queues");
    for (int32_t id = 0, count = queue_count(store, topic); id < count; id++) {
        struct rj_range range = rj_store_range(store, topic, id);
        int64_t last_ms;
        rj_json_open_object(out, NULL);
        rj_json_put_int(out, "queueId", id);
        rj_json_put_offset(out, "minOffset", range.min);
        rj_json_put_offset(out, "maxOffset", range.max);
        rj_json_put_int(out, "messages", range.max - range.min);
        if (rj_store_time_at(store, topic, id, range.max - 1, &last_ms, NULL) == RJ_OK)
            rj_json_put_int(out, "lastMs", last_ms);
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
}

struct readers {
    struct rj_exchange *exchange;
    int64_t lag;
};

static void put_reader(void *context, const struct rj_lag *lag)
{
    struct readers *readers = context;
    rj_buf *out = &readers->exchange->out;
    readers->lag += lag->lag;
    if (!lag->is_last)
        return;
    if (!rj_access_subscribe(&readers->exchange->caller, RJ_NO_STR, lag->group, NULL)) {
        rj_json_open_object(out, NULL);
        rj_json_put_str(out, "name", lag->group);
        rj_json_put_int(out, "lag", readers->lag);
        rj_json_close_object(out);
    }
    readers->lag = 0;
}

rj_refusal rj_api_topic(struct rj_exchange *exchange)
{
    rj_str name = rj_required_text(exchange, "name");
    RJ_REQUIRE_PARAMETERS(exchange);
    RJ_REQUIRE(rj_access_use_topic(&exchange->caller, name, &exchange->err));
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(exchange->core, name, &topic, &exchange->err));
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_put_str(out, "name", name);
    put_summary(exchange, topic);
    put_queues(exchange->core->store, topic, out);
    rj_topic_release(topic);
    rj_json_open_array(out, "groups");
    rj_status rc = rj_lag_each(exchange->core, RJ_NO_STR, name, put_reader,
                               &(struct readers){.exchange = exchange}, &exchange->err);
    rj_json_close_array(out);
    rj_json_close_object(out);
    return rj_refusal_of(rc);
}
