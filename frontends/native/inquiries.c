/* Requests 307, 309 and 223, which the broker puts to consumers as 307, 309 and 221. The header is
 * written anew, so that the operator's credentials do not reach them. */
#include "frontends/core/inquiries.h"

#include "common/json.h"
#include "frontends/core/search.h"
#include "frontends/native/handlers.h"

/* Offset tables are parsed on the event loop. This is some 50,000 queues. */
enum { TABLES_MAX_BYTES = 4 << 20 };

static rj_refusal inquire(struct rj_call *call, const struct rj_inquiry *inquiry)
{
    RJ_REQUIRE_FIELDS(call);
    return rj_inquire(&call->session->client, inquiry, rj_ticket_of(call->command->head),
                      call->err);
}

rj_refusal rj_handle_running_info(struct rj_call *call)
{
    struct rj_reader *in = &call->in;
    return inquire(
        call, &(struct rj_inquiry){.kind = RJ_INQUIRE_STATE,
                                   .group = rj_need_str(in, "consumerGroup"),
                                   .client_id = rj_need_str(in, "clientId"),
                                   .with_stacks = rj_optional_bool(in, "jstackEnable", false)});
}

rj_refusal rj_handle_client_offsets(struct rj_call *call)
{
    return inquire(
        call, &(struct rj_inquiry){.kind = RJ_INQUIRE_OFFSETS,
                                   .group = rj_need_str(&call->in, "group"),
                                   .topic = rj_need_str(&call->in, "topic"),
                                   .client_id = rj_command_field(call->command, "clientAddr")});
}

rj_refusal rj_handle_consume_directly(struct rj_call *call)
{
    struct rj_inquiry inquiry = {.kind = RJ_INQUIRE_CONSUME,
                                 .group = rj_need_str(&call->in, "consumerGroup"),
                                 .client_id = rj_need_str(&call->in, "clientId")};
    rj_str id = rj_need_str(&call->in, "msgId");
    RJ_REQUIRE_FIELDS(call);
    rj_buf bytes = {0};
    struct rj_record record;
    rj_refusal refusal = rj_search_offset_id(call->core, id, &bytes, &record, call->err);
    inquiry.record = rj_buf_str(&bytes);
    if (!refusal)
        refusal = inquire(call, &inquiry);
    rj_buf_free(&bytes);
    return refusal;
}

static void add_message_fields(struct rj_frame *frame, const rj_core *core, rj_str bytes)
{
    struct rj_record record;
    RJ_ASSERT(rj_record_decode(bytes, &record, NULL) == RJ_OK);
    char id[RJ_OFFSET_ID_MAX_BYTES];
    char *end = rj_put_offset_id(id, record.store_host, record.log_offset);
    rj_frame_str(frame, "msgId", ((rj_str){id, (size_t)(end - id)}));
    rj_frame_str(frame, "topic", record.topic);
    rj_frame_str(frame, "brokerName", rj_str_of(core->conf->broker_name));
}

int32_t rj_on_inquiry(rj_client *client, const struct rj_inquiry *inquiry)
{
    static const int codes[] = {[RJ_INQUIRE_STATE] = RJ_REQ_GET_CONSUMER_RUNNING_INFO,
                                [RJ_INQUIRE_OFFSETS] = RJ_REQ_GET_CONSUMER_STATUS_FROM_CLIENT,
                                [RJ_INQUIRE_CONSUME] = RJ_REQ_CONSUME_MESSAGE_DIRECTLY};
    struct rj_session *session = rj_session_of(client);
    int32_t opaque = rj_session_next_opaque(session);
    struct rj_frame frame =
        rj_frame_request(rj_conn_output(session->conn), codes[inquiry->kind], opaque, false);
    if (inquiry->kind == RJ_INQUIRE_OFFSETS) {
        rj_frame_str(&frame, "group", inquiry->group);
        rj_frame_str(&frame, "topic", inquiry->topic);
    } else {
        rj_frame_str(&frame, "consumerGroup", inquiry->group);
        rj_frame_str(&frame, "clientId", inquiry->client_id);
    }
    if (inquiry->kind == RJ_INQUIRE_STATE)
        rj_frame_str(&frame, "jstackEnable", rj_str_of(inquiry->with_stacks ? "true" : "false"));
    if (inquiry->kind == RJ_INQUIRE_CONSUME)
        add_message_fields(&frame, client->lane->core, inquiry->record);
    rj_frame_end(&frame, inquiry->record);
    return opaque;
}

static void put_offset(rj_buf *out, const json_t *table, const char *key)
{
    json_t *queue;
    if (rj_json_parse(rj_str_of(key), &queue, NULL) != RJ_OK)
        return;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, "brokerName", rj_json_str(queue, "brokerName"));
    rj_json_put_int(out, "queueId", rj_json_int(queue, "queueId", 0));
    rj_json_put_str(out, "topic", rj_json_str(queue, "topic"));
    rj_json_close_object(out);
    rj_json_object_is_key(out);
    rj_json_put_int(out, NULL, rj_json_int(table, key, -1));
    json_decref(queue);
}

/* A consumer that gives no table is left out, as in Apache. */
static void put_offsets(rj_buf *out, const struct rj_answer *answer)
{
    json_t *body, *unused;
    if (answer->refusal || rj_json_parse(answer->text, &body, NULL) != RJ_OK)
        return;
    json_t *table = json_object_get(body, "messageQueueTable");
    rj_json_key(out, answer->client_id);
    rj_json_open_object(out, NULL);
    const char *key;
    json_object_foreach (table, key, unused)
        put_offset(out, table, key);
    rj_json_close_object(out);
    json_decref(body);
}

static void reply_offsets(rj_buf *out, const struct rj_head *request,
                          const struct rj_answers *answers)
{
    size_t bytes = 0;
    for (size_t i = 0; i < answers->count; i++)
        bytes += answers->items[i].text.size;
    if (bytes > TABLES_MAX_BYTES) {
        rj_reply_refusal(out, request, RJ_REFUSED_FAULT,
                         "the consumers' offsets are over the limit of 4 MiB; ask for one's");
        return;
    }
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_object(&body, "consumerTable");
    for (size_t i = 0; i < answers->count; i++)
        put_offsets(&body, &answers->items[i]);
    rj_json_close_object(&body);
    rj_json_close_object(&body);
    rj_reply_body(out, request, &body);
    rj_buf_free(&body);
}

static void pass_on(rj_buf *out, const struct rj_head *request, const struct rj_answer *answer)
{
    if (answer->refusal) {
        rj_error why;
        rj_error_format(&why, "consumer %.*s: %.*s", RJ_SHOW(answer->client_id),
                        RJ_SHOW(answer->text));
        rj_reply_refusal(out, request, answer->refusal, why.text);
    } else {
        rj_reply_body(out, request,
                      &(rj_buf){.data = (char *)answer->text.data, .size = answer->text.size});
    }
}

void rj_on_answers(rj_client *client, rj_ticket ticket, const struct rj_answers *answers)
{
    struct rj_head request = rj_head_of(ticket);
    rj_buf *out = rj_conn_output(rj_session_of(client)->conn);
    if (answers->refusal)
        rj_reply_refusal(out, &request, answers->refusal, answers->why);
    else if (answers->kind == RJ_INQUIRE_OFFSETS)
        reply_offsets(out, &request, answers);
    else
        pass_on(out, &request, &answers->items[0]);
}
