/* Requests 10, 310 and 320. */
#include "common/bytes.h"
#include "frontends/core/admission.h"
#include "frontends/core/properties.h"
#include "frontends/core/retries.h"
#include "frontends/native/handlers.h"

/* In the order of the letters that name them in the short form, from 'a'. */
enum field {
    PRODUCER_GROUP,
    TOPIC,
    TEMPLATE,
    TEMPLATE_QUEUES,
    QUEUE_ID,
    SYS_FLAG,
    BORN_TIME,
    FLAG,
    PROPERTIES,
    RECONSUME_TIMES,
    UNIT_MODE,
    RECONSUME_MAX,
    BATCH,
    FIELD_COUNT
};

static const char *const long_names[FIELD_COUNT] = {
    "producerGroup", "topic",          "defaultTopic",  "defaultTopicQueueNums",
    "queueId",       "sysFlag",        "bornTimestamp", "flag",
    "properties",    "reconsumeTimes", "unitMode",      "maxReconsumeTimes",
    "batch"};

static void collect_fields(const struct rj_command *command, rj_str values[FIELD_COUNT])
{
    if (command->head.code == RJ_REQ_SEND_MESSAGE) {
        for (int i = 0; i < FIELD_COUNT; i++)
            values[i] = rj_command_field(command, long_names[i]);
        return;
    }
    memset(values, 0, FIELD_COUNT * sizeof *values);
    const struct rj_field *end = command->fields + command->field_count;
    for (const struct rj_field *field = command->fields; field < end; field++) {
        size_t letter = field->key.size == 1 ? (size_t)(field->key.data[0] - 'a') : FIELD_COUNT;
        if (letter < FIELD_COUNT)
            values[letter] = field->value;
    }
}

static int32_t read_i32(struct rj_call *call, const rj_str *values, enum field field,
                        int32_t otherwise)
{
    if (values[field].size == 0)
        return otherwise;
    return (int32_t)rj_read_number(&call->in, long_names[field], values[field], INT32_MIN,
                                   INT32_MAX);
}

/* Each message is: size, two unused words, flag, the body and the properties with their lengths.
 * Like Apache, we go by the inner lengths. */
static rj_refusal split_batch(rj_str rest, rj_buf *parts, rj_error *err)
{
    enum { AT_FLAG = 12, AT_BODY_SIZE = 16, AT_BODY = 20, FIXED_BYTES = 22 };
    rj_buf_clear(parts);
    while (rest.size > 0) {
        size_t body_size =
            rest.size >= FIXED_BYTES ? rj_get_u32(rest.data + AT_BODY_SIZE) : SIZE_MAX / 2;
        size_t size = FIXED_BYTES + body_size;
        if (size <= rest.size)
            size += rj_get_u16(rest.data + AT_BODY + body_size);
        if (size > rest.size)
            return rj_refuse(err, RJ_REFUSED_MESSAGE,
                             "the lengths of message %zu overrun the batch",
                             RJ_BUF_COUNT(parts, struct rj_send_part) + 1);
        struct rj_send_part part = {
            .flag = rj_get_i32(rest.data + AT_FLAG),
            .body = {rest.data + AT_BODY, body_size},
            .properties = {rest.data + FIXED_BYTES + body_size, size - FIXED_BYTES - body_size},
        };
        rj_buf_add(parts, &part, sizeof part);
        rest = (rj_str){rest.data + size, rest.size - size};
    }
    return parts->failed ? rj_refuse_nomem(err) : RJ_ACCEPTED;
}

/* The part that says where a message is bound. */
static struct rj_send read_address(struct rj_call *call, const rj_str *values)
{
    return (struct rj_send){
        .topic = rj_read_required(&call->in, "topic", values[TOPIC]),
        .queue_id = read_i32(call, values, QUEUE_ID, -1),
        .reconsume_times = read_i32(call, values, RECONSUME_TIMES, 0),
        .reconsume_max = read_i32(call, values, RECONSUME_MAX, RJ_GROUP_LIMIT),
        .counts_short = call->command->head.version < RJ_VERSION_5_0_0,
    };
}

void rj_session_throttle(struct rj_session *session)
{
    if (rj_intake_is_full(&session->home->lane) && rj_list_empty(&session->throttled_link)) {
        rj_list_append(&session->home->throttled, &session->throttled_link);
        rj_conn_hold(session->conn);
    }
}

rj_refusal rj_handle_send(struct rj_call *call)
{
    struct rj_session *session = call->session;
    struct rj_worker_loop *home = session->home;
    rj_str values[FIELD_COUNT], payload = call->command->body;
    collect_fields(call->command, values);
    struct rj_send_part single = {read_i32(call, values, FLAG, 0), payload, values[PROPERTIES]};
    struct rj_send send = read_address(call, values);
    send.sys_flag = read_i32(call, values, SYS_FLAG, 0);
    send.born_ms =
        rj_read_number(&call->in, "bornTimestamp", values[BORN_TIME], INT64_MIN, INT64_MAX);
    send.parts = &single;
    send.part_count = 1;
    send.payload_bytes = payload.size;
    RJ_REQUIRE_FIELDS(call);
    if (rj_value_is_true(values[BATCH])) {
        RJ_REQUIRE(split_batch(payload, &home->parts, call->err));
        send.shared_properties = values[PROPERTIES];
        send.parts = RJ_BUF_ITEMS(&home->parts, struct rj_send_part);
        send.part_count = RJ_BUF_COUNT(&home->parts, struct rj_send_part);
    }
    RJ_REQUIRE(
        rj_intake_add(&session->client, &send, rj_ticket_of(call->command->head), call->err));
    rj_session_throttle(session);
    return RJ_ACCEPTED;
}

rj_refusal rj_provide_topic(struct rj_call *call)
{
    rj_str values[FIELD_COUNT];
    collect_fields(call->command, values);
    int32_t queue_count = read_i32(call, values, TEMPLATE_QUEUES, INT32_MAX);
    struct rj_send send = read_address(call, values);
    RJ_REQUIRE_FIELDS(call);
    return rj_admit_topic(call->core, &send, values[TEMPLATE], queue_count, call->err);
}

static void add_offset_ids(struct rj_frame *frame, rj_str store_host,
                           const struct rj_receipt *receipt)
{
    char *ids = rj_frame_open_field(frame, RJ_STR("msgId"),
                                    receipt->item_count * (RJ_OFFSET_ID_MAX_BYTES + 1));
    if (!ids)
        return;
    char *at = ids;
    for (size_t i = 0; i < receipt->item_count; i++) {
        if (i > 0)
            *at++ = ',';
        at = rj_put_offset_id(at, store_host, receipt->items[i].digest.entry.log_offset);
    }
    rj_frame_close_field(frame, ids, at);
}

void rj_on_stored(rj_client *client, rj_ticket ticket, const struct rj_receipt *receipt)
{
    struct rj_head request = rj_head_of(ticket);
    if (request.flag & RJ_FLAG_ONEWAY)
        return;
    rj_buf *out = rj_conn_output(rj_session_of(client)->conn);
    if (receipt->refusal) {
        rj_reply_refusal(out, &request, receipt->refusal, receipt->why);
        return;
    }
    static const int codes[] = {[RJ_NO_SHORTFALL] = RJ_REPLY_SUCCESS,
                                [RJ_DISK_TIMED_OUT] = RJ_REPLY_FLUSH_DISK_TIMEOUT,
                                [RJ_NO_SLAVE] = RJ_REPLY_SLAVE_NOT_AVAILABLE,
                                [RJ_SLAVE_TIMED_OUT] = RJ_REPLY_FLUSH_SLAVE_TIMEOUT};
    int code = codes[receipt->shortfall];
    if (request.code == RJ_REQ_END_TRANSACTION) {
        rj_reply_plain(out, &request, code, NULL);
        return;
    }
    struct rj_frame frame = rj_frame_reply(out, &request, code, NULL);
    add_offset_ids(&frame, rj_host_str(&client->lane->core->setup.store_host), receipt);
    rj_frame_int(&frame, "queueId", receipt->queue_id);
    rj_frame_int(&frame, "queueOffset", receipt->items[0].queue_offset);
    rj_frame_str(&frame, "transactionId", receipt->unique_key);
    if (receipt->timer_ms > 0)
        rj_add_recall_handle(&frame, client->lane->core, receipt->topic, receipt->timer_ms,
                             receipt->unique_key);
    rj_frame_literal(&frame, "MSG_REGION", RJ_REGION);
    rj_frame_literal(&frame, "TRACE_ON", "true");
    rj_frame_end(&frame, RJ_NO_STR);
}
