#include "frontends/native/replies.h"

#include "common/json.h"

void rj_reply_refusal(rj_buf *out, const struct rj_head *request, rj_refusal refusal,
                      const char *why)
{
    static const int codes[] = {
        [RJ_REFUSED_FAULT] = RJ_REPLY_SYSTEM_ERROR,
        [RJ_REFUSED_INVALID] = RJ_REPLY_INVALID_PARAMETER,
        [RJ_REFUSED_MESSAGE] = RJ_REPLY_MESSAGE_ILLEGAL,
        [RJ_REFUSED_UNAVAILABLE] = RJ_REPLY_SERVICE_NOT_AVAILABLE,
        [RJ_REFUSED_PERMISSION] = RJ_REPLY_NO_PERMISSION,
        [RJ_REFUSED_NO_TOPIC] = RJ_REPLY_TOPIC_NOT_EXIST,
        [RJ_REFUSED_NO_GROUP] = RJ_REPLY_SUBSCRIPTION_GROUP_NOT_EXIST,
        [RJ_REFUSED_NO_SUBSCRIPTION] = RJ_REPLY_SUBSCRIPTION_NOT_EXIST,
        [RJ_REFUSED_OLD_SUBSCRIPTION] = RJ_REPLY_SUBSCRIPTION_NOT_LATEST,
        [RJ_REFUSED_EXPRESSION] = RJ_REPLY_SUBSCRIPTION_PARSE_FAILED,
        [RJ_REFUSED_NO_OFFSET] = RJ_REPLY_QUERY_NOT_FOUND,
        [RJ_REFUSED_OFFLINE] = RJ_REPLY_CONSUMER_NOT_ONLINE,
        [RJ_REFUSED_NO_ANSWER] = RJ_REPLY_CONSUME_MSG_TIMEOUT,
        [RJ_REFUSED_IMPOSSIBLE] = RJ_REPLY_ILLEGAL_OPERATION,
    };
    RJ_ASSERT(refusal != RJ_ACCEPTED && refusal < RJ_COUNT(codes));
    rj_reply_plain(out, request, codes[refusal], why);
}

rj_refusal rj_reply_unless(struct rj_call *call, rj_refusal refusal)
{
    if (!refusal)
        rj_reply_plain(call->out, &call->command->head, RJ_REPLY_SUCCESS, NULL);
    return refusal;
}

rj_refusal rj_reply_body_unless(struct rj_call *call, rj_refusal refusal, rj_buf *body)
{
    if (!refusal)
        rj_reply_body(call->out, &call->command->head, body);
    rj_buf_free(body);
    return refusal;
}

rj_refusal rj_reply_number(struct rj_call *call, const char *key, int64_t value)
{
    struct rj_frame frame = rj_frame_reply(call->out, &call->command->head, RJ_REPLY_SUCCESS, NULL);
    rj_frame_add_int(&frame, rj_str_of(key), value);
    rj_frame_end(&frame, RJ_NO_STR);
    return RJ_ACCEPTED;
}

void rj_put_message_queue(const rj_core *core, rj_buf *out, rj_str topic, int32_t queue_id)
{
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "brokerName", rj_str_of(core->conf->broker_name));
    rj_json_put_int(out, "queueId", queue_id);
    rj_json_put_str(out, "topic", topic);
    rj_json_close_object(out);
}
