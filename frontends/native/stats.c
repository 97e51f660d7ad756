/* The requests that report how far queues and groups have come. */
#include "common/json.h"
#include "frontends/core/members.h"
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"
#include "storage/offsets.h"

/* The store time of the message before an offset, or 0. */
static int64_t time_before(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                           int64_t queue_offset)
{
    int64_t store_ms;
    return rj_store_time_at(store, topic, queue_id, queue_offset - 1, &store_ms, NULL) == RJ_OK
               ? store_ms
               : 0;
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
        rj_json_put_int(&body, "lastUpdateTimestamp", time_before(store, topic, id, range.max));
        rj_json_put_int(&body, "maxOffset", range.max);
        rj_json_put_int(&body, "minOffset", range.min);
        rj_json_close_object(&body);
    }
    rj_json_close_object(&body);
    rj_json_close_object(&body);
    rj_topic_release(topic);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

static void put_progress(rj_core *core, rj_str group, rj_str name, rj_buf *out)
{
    struct rj_topic *topic = rj_store_topic(core->store, name);
    for (int32_t id = 0; topic && id < topic->read_queue_count && out->size < RJ_FRAME_MAX_BYTES;
         id++) {
        int64_t committed = rj_store_committed_offset(core->store, group, topic, id);
        committed = RJ_MAX(committed, 0);
        open_queue_entry(core, out, topic, id);
        rj_json_put_int(out, "brokerOffset", rj_store_range(core->store, topic, id).max);
        rj_json_put_int(out, "consumerOffset", committed);
        rj_json_put_int(out, "lastTimestamp", time_before(core->store, topic, id, committed));
        rj_json_close_object(out);
    }
    rj_topic_release(topic);
}

struct topics_of_group {
    rj_str group;
    rj_buf names; /* Each followed by ';'. */
    const char *last;
};

static void note_topic(void *context, rj_str group, rj_str topic, int32_t queue_id,
                       int64_t queue_offset)
{
    (void)queue_id, (void)queue_offset;
    struct topics_of_group *topics = context;
    if (topic.data == topics->last || !rj_str_equal(group, topics->group))
        return;
    topics->last = topic.data;
    rj_buf_add_str(&topics->names, topic);
    rj_buf_add_text(&topics->names, ";");
}

rj_refusal rj_handle_consume_stats(struct rj_call *call)
{
    struct topics_of_group topics = {.group = rj_need_str(&call->in, "consumerGroup")};
    RJ_REQUIRE_FIELDS(call);
    rj_str names = rj_command_field(call->command, "topicList");
    if (names.size == 0)
        names = rj_command_field(call->command, "topic");
    if (names.size == 0) {
        rj_store_each_offset(call->core->store, note_topic, &topics);
        names = rj_buf_str(&topics.names);
    }
    rj_buf body = {.failed = topics.names.failed};
    rj_json_begin(&body);
    rj_json_open_object(&body, "offsetTable");
    for (rj_str name; rj_str_split(&names, RJ_STR(";"), &name);)
        put_progress(call->core, topics.group, name, &body);
    rj_json_close_object(&body);
    rj_json_close_object(&body);
    rj_buf_free(&topics.names);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}
