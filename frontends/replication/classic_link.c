#include "frontends/replication/classic_link.h"

#include "common/bytes.h"
#include "common/clock.h"
#include "remoting/codes.h"

struct rj_frame rj_classic_begin(struct rj_classic_link *link, int code)
{
    link->opaque = link->opaque % INT32_MAX + 1;
    link->code = code;
    return rj_frame_request(&link->channel.out, code, link->opaque, false);
}

static rj_status take_reply(struct rj_classic_link *link, rj_error *err)
{
    struct rj_channel *channel = &link->channel;
    channel->heard_ms = rj_monotonic_ms();
    RJ_TRY(rj_channel_need(channel, sizeof(uint32_t), err));
    size_t size = rj_get_u32(rj_channel_input(channel).data);
    if (size > RJ_FRAME_MAX_BYTES || size < sizeof(uint32_t))
        return rj_error_set(err, RJ_EIO, "a reply cannot have %zu bytes", size);
    size += sizeof(uint32_t);
    RJ_TRY(rj_channel_need(channel, size, err));
    char *frame = channel->in.data + channel->taken;
    rj_channel_consume(channel, size);
    RJ_TRY(rj_command_decode(frame, size, &link->reply, err));
    if (!(link->reply.head.flag & RJ_FLAG_REPLY) || link->reply.head.opaque != link->opaque)
        return rj_error_set(err, RJ_EIO, "what came is not its reply");
    return RJ_OK;
}

rj_status rj_classic_finish(struct rj_classic_link *link, struct rj_frame *frame, rj_error *err)
{
    rj_frame_end_signed(frame, RJ_NO_STR, link->credentials);
    if (take_reply(link, err) != RJ_OK)
        return rj_error_wrap(err, RJ_EIO, "request %d", link->code);
    return RJ_OK;
}

rj_status rj_classic_ask(struct rj_classic_link *link, int code, rj_error *err)
{
    struct rj_frame frame = rj_classic_begin(link, code);
    RJ_TRY(rj_classic_finish(link, &frame, err));
    if (link->reply.head.code == RJ_REPLY_SUCCESS)
        return RJ_OK;
    return rj_error_set(err, RJ_EIO, "request %d is refused with code %d: %.*s", code,
                        link->reply.head.code, RJ_SHOW(link->reply.remark));
}

rj_status rj_classic_table(const struct rj_classic_link *link, const char *member, json_t **table,
                           rj_error *err)
{
    json_t *root;
    *table = NULL;
    if (rj_json_parse(link->reply.body, &root, err) != RJ_OK)
        return rj_error_wrap(err, RJ_EIO, "the reply to request %d", link->code);
    if (json_is_object(json_object_get(root, member)))
        *table = json_incref(json_object_get(root, member));
    json_decref(root);
    return *table
               ? RJ_OK
               : rj_error_set(err, RJ_EIO, "the reply to request %d has no %s", link->code, member);
}
