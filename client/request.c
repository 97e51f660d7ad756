#include "client/request.h"

#include "common/bytes.h"

void rj_request_add_str(struct rj_request *request, rj_str key, rj_str value)
{
    char *at = value.size > 0 ? rj_buf_extend(&request->fields, 6 + key.size + value.size) : NULL;
    if (at)
        rj_put_str(rj_put_32(rj_put_str(rj_put_16(at, key.size), key), value.size), value);
}

void rj_request_add_int(struct rj_request *request, rj_str key, int64_t value)
{
    char digits[RJ_INT_TEXT_MAX];
    rj_request_add_str(request, key,
                       (rj_str){digits, (size_t)(rj_put_int(digits, value) - digits)});
}

static rj_status status_of(const struct rj_command *reply)
{
    switch (reply->head.code) {
    case RJ_REPLY_TOPIC_NOT_EXIST:
    case RJ_REPLY_QUERY_NOT_FOUND:
    case RJ_REPLY_SUBSCRIPTION_GROUP_NOT_EXIST:
    case RJ_REPLY_CONSUMER_NOT_ONLINE:
        return RJ_ENOTFOUND;
    case RJ_REPLY_NO_PERMISSION:
        return RJ_EDENIED;
    default: /* Apache 4.9 has no code for what its ACL refuses. */
        return rj_str_starts_with(reply->remark, RJ_STR("org.apache.rocketmq.acl.")) ? RJ_EDENIED
                                                                                     : RJ_EREFUSED;
    }
}

rj_status rj_reply_status(const struct rj_command *reply, const char *address, rj_error *err)
{
    if (reply->head.code == RJ_REPLY_SUCCESS)
        return RJ_OK;
    /* An error is one line, and may be printed as it is. */
    char remark[320];
    size_t size = RJ_MIN(reply->remark.size, sizeof remark);
    for (size_t i = 0; i < size; i++) {
        remark[i] = reply->remark.data[i];
        if ((unsigned char)remark[i] < ' ' || remark[i] == 0x7F)
            remark[i] = ' ';
    }
    rj_error_format(err, "%s answered with code %d%s%.*s", address ? address : "the name server",
                    reply->head.code, size > 0 ? ": " : "", (int)size, remark);
    return status_of(reply);
}
