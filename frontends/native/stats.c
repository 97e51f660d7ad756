/* The requests that report how far queues and groups have come. */
#include "common/clock.h"
#include "common/json.h"
#include "frontends/core/lag.h"
#include "frontends/core/members.h"
#include "frontends/core/meters.h"
#include "frontends/core/progress.h"
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"
#include "index/consume_queue.h"
#include "storage/offsets.h"

enum { ENTRIES_MAX = 10000 }; /* In one reply to 321. */

static int64_t time_at(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                       int64_t queue_offset, int64_t otherwise)
{
    int64_t store_ms;
    rj_status rc = rj_store_time_at(store, topic, queue_id, queue_offset, &store_ms, NULL);
    return rc == RJ_OK ? store_ms : otherwise;
}

static void put_rate(rj_buf *out, const char *key, double per_second)
{
    rj_json_key(out, rj_str_of(key));
    rj_buf_printf(out, "%.3f", per_second);
}

static void open_queue_entry(const rj_core *core, rj_buf *out, const struct rj_topic *topic,
                             int32_t queue_id)
{
    rj_put_message_queue(core, out, topic->name, queue_id);
    rj_json_object_is_key(out);
    rj_json_open_object(out, NULL);
}

rj_refusal rj_handle_topic_stats(struct rj_call *call)
{
    rj_store *store = call->core->store;
    rj_str name = rj_need_str(&call->in, "topic");
    RJ_REQUIRE_FIELDS(call);
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(call->core, name, &topic, call->err));
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_object(&body, "offsetTable");
    for (int32_t id = 0; id < RJ_MAX(topic->read_queue_count, topic->write_queue_count); id++) {
        struct rj_range range = rj_store_range(store, topic, id);
        open_queue_entry(call->core, &body, topic, id);
        rj_json_put_int(&body, "lastUpdateTimestamp", time_at(store, topic, id, range.max - 1, 0));
        rj_json_put_int(&body, "maxOffset", range.max);
        rj_json_put_int(&body, "minOffset", range.min);
        rj_json_close_object(&body);
    }
    rj_json_close_object(&body);
    put_rate(&body, "topicPutTps",
             rj_meters_of_topic(call->core, name).in.last[RJ_SPAN_MINUTE].messages_per_second);
    rj_json_close_object(&body);
    rj_topic_release(topic);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

/* What a reply on progress adds up while it is written. */
struct report {
    rj_core *core;
    rj_buf body;
    int64_t behind, in_flight;
};

static void ignore_member(void *context, const struct rj_member *member)
{
    (void)context, (void)member;
}

static void put_queues(struct report *report, rj_str group, struct rj_topic *topic)
{
    rj_store *store = report->core->store;
    rj_buf *out = &report->body;
    /* What a member that has gone had pulled is in flight no more. */
    bool is_online = !rj_members_each(report->core, group, ignore_member, NULL, NULL);
    for (int32_t id = 0; id < topic->read_queue_count && out->size < RJ_FRAME_MAX_BYTES; id++) {
        int64_t committed = rj_store_committed_offset(store, group, topic, id);
        committed = RJ_MAX(committed, 0);
        int64_t pulled = is_online ? rj_meters_pulled_offset(group, topic, id) : 0;
        pulled = RJ_MAX(pulled, committed);
        int64_t end = rj_store_range(store, topic, id).max;
        open_queue_entry(report->core, out, topic, id);
        rj_json_put_int(out, "brokerOffset", end);
        rj_json_put_int(out, "consumerOffset", committed);
        rj_json_put_int(out, "lastTimestamp", time_at(store, topic, id, committed - 1, 0));
        rj_json_put_int(out, "pullOffset", pulled);
        rj_json_close_object(out);
        report->behind += RJ_MAX(0, end - committed);
        report->in_flight += pulled - committed;
    }
}

/* The members of a ConsumeStats, for topics with ';' between them. */
static void put_consume_stats(struct report *report, rj_str group, rj_str names)
{
    double rate = 0;
    rj_json_open_object(&report->body, "offsetTable");
    for (rj_str name; rj_str_split(&names, RJ_STR(";"), &name);) {
        struct rj_topic *topic = rj_store_topic(report->core->store, name);
        if (!topic)
            continue;
        put_queues(report, group, topic);
        rj_topic_release(topic);
        rate +=
            rj_meters_of_group(report->core, group, name).last[RJ_SPAN_MINUTE].messages_per_second;
    }
    rj_json_close_object(&report->body);
    put_rate(&report->body, "consumeTps", rate);
}

rj_refusal rj_handle_consume_stats(struct rj_call *call)
{
    rj_str group = rj_need_str(&call->in, "consumerGroup");
    RJ_REQUIRE_FIELDS(call);
    rj_buf all = {0};
    rj_str names = rj_command_field(call->command, "topicList");
    if (names.size == 0)
        names = rj_command_field(call->command, "topic");
    for (rj_str rest = names, name; rj_str_split(&rest, RJ_STR(";"), &name);)
        RJ_REQUIRE(rj_access_subscribe(call->caller, name, group, call->err));
    if (names.size == 0) {
        rj_progress_topics(call->core, group, &all);
        names = rj_buf_str(&all);
    }
    struct report report = {.core = call->core, .body.failed = all.failed};
    rj_json_begin(&report.body);
    put_consume_stats(&report, group, names);
    rj_json_close_object(&report.body);
    rj_buf_free(&all);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &report.body);
}

struct readings {
    rj_core *core;
    bool ordered_only, failed;
    json_t *topics_by_group;
};

static void note_order(void *is_ordered, const struct rj_topic_conf *topic)
{
    *(bool *)is_ordered = topic->ordered;
}

static void note_reading(void *context, const struct rj_lag *lag)
{
    struct readings *readings = context;
    bool is_wanted = lag->is_last;
    if (is_wanted && readings->ordered_only)
        rj_store_each_topic(readings->core->store, lag->topic, note_order, &is_wanted);
    if (!is_wanted)
        return;
    json_t *groups = readings->topics_by_group;
    if (!json_object_getn(groups, lag->group.data, lag->group.size))
        (void)json_object_setn_new(groups, lag->group.data, lag->group.size, json_array());
    readings->failed |=
        json_array_append_new(json_object_getn(groups, lag->group.data, lag->group.size),
                              json_stringn(lag->topic.data, lag->topic.size)) != 0;
}

static void put_group_stats(struct report *report, rj_str group, const json_t *topics)
{
    rj_buf *out = &report->body;
    rj_json_open_object(out, NULL);
    rj_json_key(out, group);
    rj_json_open_array(out, NULL);
    for (size_t i = 0; i < json_array_size(topics) && out->size < RJ_FRAME_MAX_BYTES; i++) {
        rj_json_open_object(out, NULL);
        put_consume_stats(report, group, rj_str_of(json_string_value(json_array_get(topics, i))));
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
}

rj_refusal rj_handle_all_consume_stats(struct rj_call *call)
{
    bool ordered_only = rj_optional_bool(&call->in, "isOrder", false);
    RJ_REQUIRE_FIELDS(call);
    struct readings readings = {call->core, ordered_only, false, json_object()};
    rj_status rc = rj_lag_each(call->core, RJ_NO_STR, RJ_NO_STR, note_reading, &readings, NULL);
    struct report report = {.core = call->core, .body.failed = rc != RJ_OK || readings.failed};
    rj_json_begin(&report.body);
    rj_json_put_str(&report.body, "brokerAddr",
                    rj_str_of(call->session->home->server->setup.advertised_address));
    rj_json_open_array(&report.body, "consumeStatsList");
    const char *group;
    json_t *topics;
    json_object_foreach (readings.topics_by_group, group, topics)
        put_group_stats(&report, rj_str_of(group), topics);
    json_decref(readings.topics_by_group);
    rj_json_close_array(&report.body);
    rj_json_put_int(&report.body, "totalDiff", report.behind);
    rj_json_put_int(&report.body, "totalInflightDiff", report.in_flight);
    rj_json_close_object(&report.body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &report.body);
}

rj_refusal rj_handle_group_topics(struct rj_call *call)
{
    rj_str group = rj_need_str(&call->in, "group");
    RJ_REQUIRE_FIELDS(call);
    rj_buf all = {0};
    rj_progress_topics(call->core, group, &all);
    rj_buf body = {.failed = all.failed};
    rj_json_begin(&body);
    rj_json_put_str(&body, "brokerAddr",
                    rj_str_of(call->session->home->server->setup.advertised_address));
    rj_json_open_array(&body, "topicList");
    for (rj_str names = rj_buf_str(&all), name;
         names.size > 0 && rj_str_split(&names, RJ_STR(";"), &name);)
        rj_json_put_str(&body, NULL, name);
    rj_json_close_array(&body);
    rj_json_close_object(&body);
    rj_buf_free(&all);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

static void put_time_span(rj_core *core, rj_buf *out, rj_str group, struct rj_topic *topic,
                          int32_t id)
{
    rj_store *store = core->store;
    struct rj_range range = rj_store_range(store, topic, id);
    int64_t committed = rj_store_committed_offset(store, group, topic, id);
    int64_t first_ms = time_at(store, topic, id, range.min, -1), now_ms = rj_wall_ms();
    int64_t unread_ms = time_at(store, topic, id, RJ_MAX(committed, range.min), now_ms);
    rj_json_open_object(out, NULL);
    rj_json_put_int(out, "consumeTimeStamp", time_at(store, topic, id, committed - 1, first_ms));
    rj_json_put_int(out, "delayTime", RJ_MAX(0, now_ms - unread_ms));
    rj_json_put_int(out, "maxTimeStamp", time_at(store, topic, id, range.max - 1, -1));
    rj_json_key(out, RJ_STR("messageQueue"));
    rj_put_message_queue(core, out, topic->name, id);
    rj_json_put_int(out, "minTimeStamp", first_ms);
    rj_json_close_object(out);
}

rj_refusal rj_handle_time_spans(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "topic"), group = rj_need_str(&call->in, "group");
    RJ_REQUIRE_FIELDS(call);
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(call->core, name, &topic, call->err));
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_array(&body, "consumeTimeSpanSet");
    for (int32_t id = 0; id < topic->write_queue_count; id++)
        put_time_span(call->core, &body, group, topic, id);
    rj_json_close_array(&body);
    rj_json_close_object(&body);
    rj_topic_release(topic);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

static rj_status put_entries(struct rj_call *call, struct rj_topic *topic, int32_t queue_id,
                             struct rj_range wanted, rj_buf *out)
{
    char bytes[256 * RJ_ENTRY_BYTES];
    for (size_t count = 1; count > 0 && wanted.min < wanted.max; wanted.min += (int64_t)count) {
        count = RJ_MIN(sizeof bytes / RJ_ENTRY_BYTES, (size_t)(wanted.max - wanted.min));
        RJ_TRY(rj_store_entries(call->core->store, topic, queue_id, wanted.min, bytes, &count,
                                call->err));
        for (size_t i = 0; i < count; i++) {
            struct rj_entry entry = rj_entry_get(bytes + i * RJ_ENTRY_BYTES);
            rj_json_open_object(out, NULL);
            rj_json_put_int(out, "physicOffset", entry.log_offset);
            rj_json_put_int(out, "physicSize", entry.size_bytes);
            rj_json_put_int(out, "tagsCode", entry.tag_code);
            rj_json_close_object(out);
        }
    }
    return RJ_OK;
}

rj_refusal rj_handle_queue_entries(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "topic");
    int32_t queue_id = rj_need_i32(&call->in, "queueId"), count = rj_need_i32(&call->in, "count");
    int64_t first = rj_need_i64(&call->in, "index");
    RJ_REQUIRE_FIELDS(call);
    if (queue_id < 0 || first < 0 || count < 0 || count > ENTRIES_MAX)
        return rj_refuse(call->err, RJ_REFUSED_INVALID,
                         "queueId and index cannot be negative, and count must be from 0 to %d",
                         ENTRIES_MAX);
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(call->core, name, &topic, call->err));
    struct rj_range range = rj_store_range(call->core->store, topic, queue_id);
    first = RJ_MIN(first, range.max);
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_put_int(&body, "maxQueueIndex", range.max);
    rj_json_put_int(&body, "minQueueIndex", range.min);
    rj_json_open_array(&body, "queueData");
    rj_status rc =
        put_entries(call, topic, queue_id, (struct rj_range){first, first + count}, &body);
    rj_json_close_array(&body);
    rj_json_close_object(&body);
    rj_topic_release(topic);
    return rj_reply_body_unless(call, rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT, &body);
}
