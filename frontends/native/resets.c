/* Requests 222 and 314, which reset a group's offsets, and 220, which tells a consumer so. */
#include "frontends/core/resets.h"

#include "common/clock.h"
#include "common/json.h"
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"

static void put_table(const rj_core *core, rj_buf *out, const struct rj_reset_notice *notice)
{
    rj_json_begin(out);
    rj_json_open_object(out, "offsetTable");
    for (size_t i = 0; i < notice->count; i++) {
        rj_put_message_queue(core, out, notice->topic, notice->positions[i].queue_id);
        rj_json_object_is_key(out);
        rj_json_put_int(out, NULL, notice->positions[i].queue_offset);
    }
    rj_json_close_object(out);
    rj_json_close_object(out);
}

/* The C++ client cannot read objects as keys, and no other can read this. */
static void put_list(const rj_core *core, rj_buf *out, const struct rj_reset_notice *notice)
{
    rj_json_begin(out);
    rj_json_open_array(out, "offsetTable");
    for (size_t i = 0; i < notice->count; i++) {
        rj_json_open_object(out, NULL);
        rj_json_put_str(out, "brokerName", rj_str_of(core->conf->broker_name));
        rj_json_put_int(out, "offset", notice->positions[i].queue_offset);
        rj_json_put_int(out, "queueId", notice->positions[i].queue_id);
        rj_json_put_str(out, "topic", notice->topic);
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
}

rj_refusal rj_handle_reset(struct rj_call *call)
{
    struct rj_reader *in = &call->in;
    struct rj_reset reset = {
        .place = {rj_need_str(in, "group"), rj_need_str(in, "topic"),
                  rj_optional_i32(in, "queueId", -1)},
        .queue_offset = rj_optional_i64(in, "offset", -1),
        .time_ms = rj_need_i64(in, "timestamp"),
        .may_skip = rj_optional_bool(in, "isForce", true),
    };
    RJ_REQUIRE_FIELDS(call);
    if (reset.queue_offset < -1)
        return rj_refuse(call->err, RJ_REFUSED_INVALID, "an offset cannot be negative");
    rj_buf positions = {0}, body = {0};
    rj_refusal refusal = rj_reset(call->core, &reset, &positions, call->err);
    struct rj_reset_notice done = {.topic = reset.place.topic,
                                   .positions = RJ_BUF_ITEMS(&positions, struct rj_position),
                                   .count = RJ_BUF_COUNT(&positions, struct rj_position)};
    put_table(call->core, &body, &done);
    rj_buf_free(&positions);
    return rj_reply_body_unless(call, refusal, &body);
}

rj_refusal rj_handle_clone_offsets(struct rj_call *call)
{
    rj_str source = rj_need_str(&call->in, "srcGroup"), group = rj_need_str(&call->in, "destGroup");
    bool with_abandoned = rj_optional_bool(&call->in, "offline", false);
    RJ_REQUIRE_FIELDS(call);
    rj_buf all = {0};
    rj_str names = rj_command_field(call->command, "topic");
    if (names.size == 0) {
        rj_progress_topics(call->core, source, &all);
        names = rj_buf_str(&all);
    }
    rj_refusal refusal = all.failed ? rj_refuse_nomem(call->err) : RJ_ACCEPTED;
    for (rj_str name; !refusal && names.size > 0 && rj_str_split(&names, RJ_STR(";"), &name);) {
        /* No other group reads the source's retries. */
        if (!rj_str_starts_with(name, RJ_RETRY_PREFIX) &&
            (with_abandoned || !rj_progress_is_abandoned(call->core, source, name)))
            refusal = rj_reset_like(call->core, group, name, source, call->err);
    }
    rj_buf_free(&all);
    return rj_reply_unless(call, refusal);
}

void rj_on_reset(rj_client *client, const struct rj_reset_notice *notice)
{
    enum { HEADER_ROOM_BYTES = 4096 };
    rj_buf body = {0};
    (notice->language == RJ_LANGUAGE_CPP ? put_list : put_table)(client->lane->core, &body, notice);
    if (!body.failed && body.size < RJ_FRAME_MAX_BYTES - HEADER_ROOM_BYTES) {
        struct rj_frame frame =
            rj_session_notify(rj_session_of(client), RJ_REQ_RESET_CONSUMER_CLIENT_OFFSET);
        rj_frame_str(&frame, "topic", notice->topic);
        rj_frame_str(&frame, "group", notice->group);
        rj_frame_int(&frame, "timestamp", rj_wall_ms()); /* Clients only log it. */
        rj_frame_str(&frame, "isForce", RJ_STR("true"));
        rj_frame_end(&frame, rj_buf_str(&body));
    }
    rj_buf_free(&body);
}
