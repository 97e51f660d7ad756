#include "client/send.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/codec.h"

enum {
    ENTRY_FIXED_BYTES = 22,
    FIELDS_USUAL_BYTES = 256,
    REPLY_SLAVE_NOT_AVAILABLE = 11,
    REPLY_FLUSH_SLAVE_TIMEOUT = 12,
};

static struct rj_send *allocate(size_t text_bytes)
{
    struct rj_send *send = malloc(sizeof *send + text_bytes);
    if (!send)
        return NULL;
    memset(send, 0, offsetof(struct rj_send, why));
    rj_list_init(&send->task.link);
    rj_list_init(&send->members);
    return send;
}

static char *put_property(char *at, rj_str name, rj_str value)
{
    if (value.size == 0)
        return at;
    at = rj_put_str(at, name);
    *at++ = '\1';
    at = rj_put_str(at, value);
    *at++ = '\2';
    return at;
}

static bool is_retry(const rj_outgoing *message)
{
    return rj_str_starts_with(rj_str_of(message->topic), RJ_STR("%RETRY%"));
}

static rj_status check(const rj_client_conf *conf, const rj_outgoing *message,
                       enum rj_send_form form, rj_error *err)
{
    RJ_TRY(rj_outgoing_check(message, err));
    if (message->body.size > (size_t)conf->message_max_bytes)
        return rj_error_set(err, RJ_ETOOBIG, "a body of %zu bytes is over maxMessageSize, %lld",
                            message->body.size, (long long)conf->message_max_bytes);
    if ((form == RJ_SEND_IN_BATCH || form == RJ_SEND_HALF) &&
        (message->delayed || is_retry(message)))
        return rj_error_set(err, RJ_EINVAL, "a message in a %s cannot be %s",
                            form == RJ_SEND_HALF ? "transaction" : "batch",
                            message->delayed ? "delayed" : "a retry");
    return RJ_OK;
}

rj_status rj_send_new(const rj_client_conf *conf, struct rj_message_ids *ids, rj_outgoing *message,
                      enum rj_send_form form, struct rj_send **out, rj_error *err)
{
    *out = NULL;
    rj_outgoing_forget_receipt(message);
    RJ_TRY(check(conf, message, form, err));
    int64_t now_ms = rj_wall_ms();
    if (!*message->id)
        rj_message_ids_next(ids, now_ms, message->id);

    /* A batch has one system flag for all, so its messages are never compressed. */
    rj_str body = rj_buf_str(&message->body);
    int32_t sys_flag = form == RJ_SEND_HALF ? RJ_SYS_TRANSACTION_PREPARED : 0;
    enum rj_codec codec = RJ_CODEC_LZ4 + conf->codec;
    if (form != RJ_SEND_IN_BATCH && body.size >= (size_t)conf->compress_from_bytes &&
        rj_compress(codec, (int)conf->compress_level, body, &message->compressed)) {
        body = rj_buf_str(&message->compressed);
        sys_flag |= RJ_SYS_COMPRESSED | (int32_t)codec << RJ_SYS_CODEC_SHIFT;
    }

    rj_str topic = rj_str_of(message->topic), id = rj_str_of(message->id);
    rj_str group = form == RJ_SEND_HALF ? rj_str_of(conf->producer_group) : RJ_NO_STR;
    size_t properties_max = message->properties.size + message->keys.size + id.size + group.size +
                            sizeof "KEYS..UNIQ_KEY..TRAN_MSG.true.PGROUP..";
    size_t copied_bytes = form == RJ_SEND_QUEUED ? body.size : 0;
    struct rj_send *send = allocate(topic.size + 1 + id.size + 1 + properties_max + copied_bytes);
    if (!send)
        return rj_error_nomem(err);
    char *at = (char *)(send + 1);
    send->topic = at;
    send->receipt.id = at = mempcpy(at, topic.data, topic.size + 1);
    send->properties.data = at = mempcpy(at, id.data, id.size + 1);
    at = rj_put_str(at, rj_buf_str(&message->properties));
    at = put_property(at, RJ_PROPERTY_KEYS, rj_buf_str(&message->keys));
    at = put_property(at, RJ_PROPERTY_UNIQUE_KEY, id);
    if (form == RJ_SEND_HALF)
        at = put_property(put_property(at, RJ_STR("TRAN_MSG"), RJ_STR("true")), RJ_STR("PGROUP"),
                          group);
    size_t properties_size = send->properties.size = (size_t)(at - send->properties.data);
    if (properties_size > RJ_PROPERTIES_MAX_BYTES) {
        free(send);
        return rj_error_set(err, RJ_ETOOBIG, "properties of %zu bytes are over the limit of %d",
                            properties_size, RJ_PROPERTIES_MAX_BYTES);
    }
    send->body = copied_bytes > 0 ? (rj_str){memcpy(at, body.data, body.size), body.size} : body;
    send->flag = message->flag;
    send->sys_flag = sys_flag;
    send->born_ms = now_ms;
    send->timeout_ms = message->timeout_ms > 0 ? message->timeout_ms : conf->send_timeout_ms;
    send->placement = message->placement;
    send->may_join =
        sys_flag == 0 && !message->delayed && message->timeout_ms == 0 && !is_retry(message);
    *out = send;
    return RJ_OK;
}

void rj_send_free(struct rj_send *send)
{
    if (!send)
        return;
    rj_route_release(send->receipt.route);
    rj_route_release(send->route);
    rj_buf_free(&send->entries);
    rj_buf_free(&send->request.fields);
    free(send);
}

struct rj_send *rj_send_new_batch(const struct rj_send *first)
{
    struct rj_send *batch = allocate(0);
    if (!batch)
        return NULL;
    batch->topic = first->topic;
    batch->properties = RJ_STR("WAIT\1true\2");
    batch->born_ms = first->born_ms;
    batch->timeout_ms = first->timeout_ms;
    batch->placement = first->placement;
    return batch;
}

size_t rj_send_entry_size(const struct rj_send *send)
{
    return ENTRY_FIXED_BYTES + send->body.size + send->properties.size;
}

void rj_send_join(struct rj_send *batch, struct rj_send *member)
{
    rj_list_append(&batch->members, &member->task.link);
    batch->member_count++;
    char *at = rj_buf_extend(&batch->entries, rj_send_entry_size(member));
    if (!at)
        return;
    at = rj_put_64(rj_put_32(at, rj_send_entry_size(member)), 0); /* No magic, and no CRC. */
    at = rj_put_str(rj_put_32(rj_put_32(at, member->flag), member->body.size), member->body);
    rj_put_str(rj_put_16(at, member->properties.size), member->properties);
    batch->body = rj_buf_str(&batch->entries);
}

void rj_send_set_queue(struct rj_send *send, struct rj_route *route, const rj_message_queue *queue)
{
    if (route != send->route) {
        rj_route_release(send->route);
        send->route = rj_route_retain(route);
    }
    send->queue = queue;
}

void rj_send_make_request(struct rj_send *send, const rj_client_conf *conf)
{
    struct rj_request *request = &send->request;
    bool is_batch = send->member_count > 0;
    request->code = is_batch ? RJ_REQ_SEND_BATCH_MESSAGE : RJ_REQ_SEND_MESSAGE_V2;
    request->body = send->body;
    rj_buf_clear(&request->fields);
    request->fields.failed = send->entries.failed;
    (void)rj_buf_reserve(&request->fields, FIELDS_USUAL_BYTES + send->properties.size);
    rj_request_text(request, "a", conf->producer_group);
    rj_request_text(request, "b", send->topic);
    rj_request_text(request, "c", conf->template_topic);
    rj_request_int(request, "d", conf->new_topic_queues);
    rj_request_int(request, "e", send->queue->queue_id);
    rj_request_int(request, "f", send->sys_flag);
    rj_request_int(request, "g", send->born_ms);
    rj_request_int(request, "h", send->flag);
    rj_request_str(request, "i", send->properties);
    if (is_batch)
        rj_request_bool(request, "m", true);
    rj_request_text(request, "n", send->queue->broker_name);
}

/* Takes the next of the ids that commas join. RJ_NO_STR if it is malformed. */
static rj_str take_offset_id(rj_str *list)
{
    enum { V4_BYTES = 2 * (RJ_HOST_V4_BYTES + 8) };
    bool is_v4 = list->size == V4_BYTES || (list->size > V4_BYTES && list->data[V4_BYTES] == ',');
    rj_str id = {list->data, is_v4 ? V4_BYTES : RJ_OFFSET_ID_MAX_BYTES};
    if (list->size < id.size || (list->size > id.size && list->data[id.size] != ','))
        return RJ_NO_STR;
    size_t taken = RJ_MIN(list->size, id.size + 1);
    *list = (rj_str){list->data + taken, list->size - taken};
    return id;
}

/* 0 if the list is malformed. */
static size_t count_offset_ids(rj_str list)
{
    static const bool is_digit[256] = {
        ['0'] = 1, ['1'] = 1, ['2'] = 1, ['3'] = 1, ['4'] = 1, ['5'] = 1, ['6'] = 1, ['7'] = 1,
        ['8'] = 1, ['9'] = 1, ['A'] = 1, ['B'] = 1, ['C'] = 1, ['D'] = 1, ['E'] = 1, ['F'] = 1};
    size_t count = 0;
    for (; list.size > 0; count++) {
        rj_str id = take_offset_id(&list);
        size_t digits = 0;
        for (size_t i = 0; i < id.size; i++)
            digits += is_digit[(unsigned char)id.data[i]];
        if (id.size == 0 || digits < id.size)
            return 0;
    }
    return count;
}

static void give_receipt(struct rj_send *send, const struct rj_receipt *model, rj_str offset_id)
{
    struct rj_receipt *receipt = &send->receipt;
    rj_route_release(receipt->route);
    receipt->route = rj_route_retain(model->route);
    receipt->broker_name = model->broker_name;
    receipt->status = model->status;
    receipt->queue_id = model->queue_id;
    receipt->queue_offset = model->queue_offset;
    *rj_put_str(receipt->offset_id, offset_id) = '\0';
}

rj_status rj_send_read_reply(struct rj_send *send, const struct rj_command *reply)
{
    struct rj_receipt model = {.route = send->route, .broker_name = send->queue->broker_name};
    const char *address = send->request.address;
    if (reply->head.code == RJ_REPLY_FLUSH_DISK_TIMEOUT)
        model.status = RJ_SEND_FLUSH_DISK_TIMEOUT;
    else if (reply->head.code == REPLY_FLUSH_SLAVE_TIMEOUT)
        model.status = RJ_SEND_FLUSH_SLAVE_TIMEOUT;
    else if (reply->head.code == REPLY_SLAVE_NOT_AVAILABLE)
        model.status = RJ_SEND_SLAVE_NOT_AVAILABLE;
    else
        RJ_TRY(rj_reply_status(reply, address, &send->why));

    /* The values are not quoted in the error, which must stay one clean line. */
    struct rj_reader in = {.command = reply};
    rj_str ids = rj_command_field(reply, "msgId");
    model.queue_id = rj_need_i32(&in, "queueId");
    model.queue_offset = rj_read_number(&in, "queueOffset", rj_command_field(reply, "queueOffset"),
                                        -1, INT64_MAX / 2);
    size_t count = count_offset_ids(ids);
    /* An Apache topic that keeps batches whole has one id for all. */
    if (in.failed || (count != 1 && count != RJ_MAX(send->member_count, 1)))
        return rj_error_set(&send->why, RJ_EPROTO, "%s: its answer has no proper %s", address,
                            in.failed ? "queueId or queueOffset" : "msgId");
    rj_str id = take_offset_id(&ids);
    give_receipt(send, &model, id);
    RJ_LIST_EACH (struct rj_send, member, &send->members, task.link) {
        give_receipt(member, &model, id);
        model.queue_offset++;
        if (ids.size > 0)
            id = take_offset_id(&ids);
    }
    return RJ_OK;
}
