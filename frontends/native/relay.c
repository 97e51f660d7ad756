/* Requests 324 and 325, which bring a reply, and 326, which takes it to the requester. */
#include "frontends/core/relay.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "common/bytes.h"
#include "frontends/core/properties.h"
#include "frontends/native/handlers.h"

static rj_str field(const struct rj_call *call, const char *name, const char *letter)
{
    bool is_short = call->command->head.code == RJ_REQ_SEND_REPLY_MESSAGE_V2;
    return rj_command_field(call->command, is_short ? letter : name);
}

static int32_t read_i32(struct rj_call *call, const char *name, const char *letter)
{
    rj_str value = field(call, name, letter);
    return value.size > 0 ? (int32_t)rj_read_number(&call->in, name, value, INT32_MIN, INT32_MAX)
                          : 0;
}

/* A reply has the fields of a send. As one it is oneway, since the relay decides the answer. */
static rj_refusal as_send(const struct rj_call *call, rj_handler *handle)
{
    struct rj_command command = *call->command;
    bool is_short = command.head.code == RJ_REQ_SEND_REPLY_MESSAGE_V2;
    command.head.code = is_short ? RJ_REQ_SEND_MESSAGE_V2 : RJ_REQ_SEND_MESSAGE;
    command.head.flag |= RJ_FLAG_ONEWAY;
    struct rj_call send = *call;
    send.command = send.in.command = &command;
    return handle(&send);
}

rj_refusal rj_handle_reply(struct rj_call *call)
{
    struct rj_record message = {
        .topic = rj_read_required(&call->in, "topic", field(call, "topic", "b")),
        .queue_id = read_i32(call, "queueId", "e"),
        .sys_flag = read_i32(call, "sysFlag", "f"),
        .born_ms = rj_read_number(&call->in, "bornTimestamp", field(call, "bornTimestamp", "g"),
                                  INT64_MIN, INT64_MAX),
        .flag = read_i32(call, "flag", "h"),
        .properties = field(call, "properties", "i"),
        .reconsume_times = read_i32(call, "reconsumeTimes", "j"),
        .body = call->command->body,
    };
    RJ_REQUIRE_FIELDS(call);
    if (rj_value_is_true(field(call, "batch", "m")))
        return rj_refuse(call->err, RJ_REFUSED_MESSAGE, "a reply cannot be a batch");
    if (call->core->conf->stores_replies)
        RJ_REQUIRE(as_send(call, rj_handle_send));
    return rj_relay_reply(&call->session->client, field(call, "producerGroup", "a"), &message,
                          rj_ticket_of(call->command->head), call->err);
}

rj_refusal rj_provide_reply_topic(struct rj_call *call)
{
    return as_send(call, rj_provide_topic);
}

/* With no brackets around an IPv6 address: clients cut at the last colon. */
static void add_host(struct rj_frame *frame, rj_str key, rj_str host)
{
    char address[INET6_ADDRSTRLEN], text[sizeof address + RJ_INT_TEXT_MAX];
    inet_ntop(host.size == RJ_HOST_V4_BYTES ? AF_INET : AF_INET6, host.data, address,
              sizeof address);
    snprintf(text, sizeof text, "%s:%d", address, rj_get_i32(host.data + host.size - 4));
    rj_frame_add_str(frame, key, rj_str_of(text));
}

int32_t rj_on_reply(rj_client *client, rj_str producer_group, const struct rj_record *message)
{
    struct rj_session *session = rj_session_of(client);
    int32_t opaque = rj_session_next_opaque(session);
    struct rj_frame frame = rj_frame_request(rj_conn_output(session->conn),
                                             RJ_REQ_PUSH_REPLY_MESSAGE_TO_CLIENT, opaque, false);
    rj_frame_str(&frame, "producerGroup", producer_group);
    rj_frame_str(&frame, "topic", message->topic);
    /* No client reads these two, but Java's complains without them. */
    rj_frame_str(&frame, "defaultTopic", RJ_STR("TBW102"));
    rj_frame_int(&frame, "defaultTopicQueueNums", 4);
    rj_frame_int(&frame, "queueId", message->queue_id);
    rj_frame_int(&frame, "sysFlag", message->sys_flag);
    rj_frame_int(&frame, "bornTimestamp", message->born_ms);
    rj_frame_int(&frame, "flag", message->flag);
    rj_frame_str(&frame, "properties", message->properties);
    rj_frame_int(&frame, "reconsumeTimes", message->reconsume_times);
    add_host(&frame, RJ_STR("bornHost"), message->born_host);
    add_host(&frame, RJ_STR("storeHost"), message->store_host);
    rj_frame_int(&frame, "storeTimestamp", message->store_ms);
    rj_frame_end(&frame, message->body);
    return opaque;
}

void rj_on_relayed(rj_client *client, rj_ticket ticket, int32_t queue_id, const char *failure)
{
    struct rj_head request = rj_head_of(ticket);
    rj_buf *out = rj_conn_output(rj_session_of(client)->conn);
    if (failure) {
        rj_reply_refusal(out, &request, RJ_REFUSED_FAULT, failure);
        return;
    }
    /* Clients read this as the answer to a send, and fail unless it has all of these. */
    struct rj_frame frame = rj_frame_reply(out, &request, RJ_REPLY_SUCCESS, NULL);
    rj_frame_str(&frame, "msgId", RJ_STR("0"));
    rj_frame_int(&frame, "queueId", queue_id);
    rj_frame_int(&frame, "queueOffset", 0);
    rj_frame_str(&frame, "MSG_REGION", RJ_STR(RJ_REGION));
    rj_frame_str(&frame, "TRACE_ON", RJ_STR("true"));
    rj_frame_end(&frame, RJ_NO_STR);
}
