/* The requests about one queue's offsets. As in Apache, an unknown queue reads as an empty one. */
#include "frontends/core/progress.h"
#include "frontends/native/handlers.h"
#include "storage/fetch.h"

static struct rj_place read_place(struct rj_reader *in)
{
    return (struct rj_place){rj_need_str(in, "consumerGroup"), rj_need_str(in, "topic"),
                             rj_need_i32(in, "queueId")};
}

rj_refusal rj_handle_query_offset(struct rj_call *call)
{
    struct rj_place place = read_place(&call->in);
    bool may_guess = rj_optional_bool(&call->in, "setZeroIfNotFound", true);
    RJ_REQUIRE_FIELDS(call);
    int64_t offset;
    RJ_REQUIRE(rj_progress_query(&call->session->client, place, may_guess, &offset, call->err));
    return rj_reply_number(call, "offset", offset);
}

rj_refusal rj_handle_commit_offset(struct rj_call *call)
{
    struct rj_place place = read_place(&call->in);
    int64_t offset = rj_need_i64(&call->in, "commitOffset");
    RJ_REQUIRE_FIELDS(call);
    return rj_reply_unless(call, rj_progress_commit(call->core, place, offset, call->err));
}

/* Gives a figure of a queue that exists. */
typedef rj_status figure_fn(struct rj_call *call, struct rj_topic *topic, int32_t queue_id,
                            int64_t *value);

static rj_refusal reply_figure(struct rj_call *call, figure_fn *figure, const char *key,
                               int64_t otherwise)
{
    rj_str name = rj_need_str(&call->in, "topic");
    int32_t queue_id = rj_need_i32(&call->in, "queueId");
    RJ_REQUIRE_FIELDS(call);
    struct rj_topic *topic = rj_store_topic(call->core->store, name);
    int64_t value = otherwise;
    rj_status rc = topic ? figure(call, topic, queue_id, &value) : RJ_OK;
    rj_topic_release(topic);
    RJ_REQUIRE_FIELDS(call);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return RJ_REFUSED_FAULT;
    return rj_reply_number(call, key, rc == RJ_OK ? value : otherwise);
}

static rj_status min_offset(struct rj_call *call, struct rj_topic *topic, int32_t queue_id,
                            int64_t *value)
{
    *value = rj_store_range(call->core->store, topic, queue_id).min;
    return RJ_OK;
}

static rj_status max_offset(struct rj_call *call, struct rj_topic *topic, int32_t queue_id,
                            int64_t *value)
{
    *value = rj_store_range(call->core->store, topic, queue_id).max;
    return RJ_OK;
}

static rj_status earliest_time(struct rj_call *call, struct rj_topic *topic, int32_t queue_id,
                               int64_t *value)
{
    rj_store *store = call->core->store;
    return rj_store_time_at(store, topic, queue_id, rj_store_range(store, topic, queue_id).min,
                            value, call->err);
}

/* LOWER is the first message at or after the time; UPPER is the last at or before it. */
static rj_status offset_by_time(struct rj_call *call, struct rj_topic *topic, int32_t queue_id,
                                int64_t *value)
{
    rj_store *store = call->core->store;
    int64_t time_ms = rj_need_i64(&call->in, "timestamp");
    rj_str boundary = rj_command_field(call->command, "boundaryType");
    bool upper = rj_str_equal_in_any_case(boundary, RJ_STR("UPPER"));
    RJ_TRY(rj_store_search_time(store, topic, queue_id, time_ms + (upper && time_ms < INT64_MAX),
                                value, call->err));
    if (upper && *value > rj_store_range(store, topic, queue_id).min)
        --*value;
    return RJ_OK;
}

rj_refusal rj_handle_min_offset(struct rj_call *call)
{
    return reply_figure(call, min_offset, "offset", 0);
}

rj_refusal rj_handle_max_offset(struct rj_call *call)
{
    return reply_figure(call, max_offset, "offset", 0);
}

rj_refusal rj_handle_offset_by_time(struct rj_call *call)
{
    return reply_figure(call, offset_by_time, "offset", 0);
}

rj_refusal rj_handle_earliest_time(struct rj_call *call)
{
    return reply_figure(call, earliest_time, "timestamp", -1);
}
