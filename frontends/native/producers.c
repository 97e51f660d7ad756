/* What the broker asks of producers, and tells of them. */
#include "frontends/core/producers.h"

#include "common/clock.h"
#include "common/json.h"
#include "frontends/native/handlers.h"

void rj_on_check(rj_client *client, rj_str bytes)
{
    struct rj_record record;
    RJ_ASSERT(rj_record_decode(bytes, &record, NULL) == RJ_OK);
    char offset_id[RJ_OFFSET_ID_MAX_BYTES];
    char *end = rj_put_offset_id(offset_id, record.store_host, record.log_offset);
    rj_str unique_key = rj_properties_find(record.properties, RJ_PROPERTY_UNIQUE_KEY);
    struct rj_frame frame =
        rj_session_notify(rj_session_of(client), RJ_REQ_CHECK_TRANSACTION_STATE);
    rj_frame_int(&frame, "tranStateTableOffset", record.queue_offset);
    rj_frame_int(&frame, "commitLogOffset", record.log_offset);
    rj_frame_str(&frame, "offsetMsgId", ((rj_str){offset_id, (size_t)(end - offset_id)}));
    rj_frame_str(&frame, "msgId", unique_key);
    rj_frame_str(&frame, "transactionId", unique_key);
    rj_frame_str(&frame, "bname", rj_str_of(client->lane->core->conf->broker_name));
    rj_frame_str(&frame, "topic", record.topic);
    rj_frame_end(&frame, bytes);
}

/* Leaves the object open. */
static void put_producer(rj_buf *out, const char *address_key, const rj_client *client,
                         const struct rj_producer_info *info)
{
    struct rj_address_text address;
    rj_json_open_object(out, NULL);
    rj_json_put_str(out, address_key,
                    rj_str_of(rj_address_format(&rj_session_of(client)->conn->peer, &address)));
    rj_json_put_str(out, "clientId", info->client_id);
    rj_json_put_str(out, "language", rj_str_of(rj_language_name(info->language)));
    rj_json_put_int(out, "version", info->version);
}

static void put_connection(void *out, const rj_client *client, const struct rj_producer_info *info,
                           int64_t silent_ms)
{
    (void)silent_ms;
    put_producer(out, "clientAddr", client, info);
    rj_json_close_object(out);
}

rj_refusal rj_handle_producer_connections(struct rj_call *call)
{
    rj_str group = rj_need_str(&call->in, "producerGroup");
    RJ_REQUIRE_FIELDS(call);
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_array(&body, "connectionSet");
    rj_refusal refusal = RJ_ACCEPTED;
    if (!rj_producers_each(call->core, group, put_connection, &body))
        refusal = rj_refuse(call->err, RJ_REFUSED_FAULT, "group %.*s has no producer online",
                            RJ_SHOW(group));
    rj_json_close_array(&body);
    rj_json_close_object(&body);
    return rj_reply_body_unless(call, refusal, &body);
}

struct listing {
    rj_buf body;
    rj_str group; /* Whose array is open. Good only during the visit. */
};

static void list_producer(void *context, const rj_client *client,
                          const struct rj_producer_info *info, int64_t silent_ms)
{
    struct listing *listing = context;
    rj_buf *out = &listing->body;
    if (!rj_str_equal(listing->group, info->group)) {
        if (listing->group.data)
            rj_json_close_array(out);
        listing->group = info->group;
        rj_json_key(out, info->group);
        rj_json_open_array(out, NULL);
    }
    put_producer(out, "remoteIP", client, info);
    rj_json_put_int(out, "lastUpdateTimestamp", rj_wall_ms() - silent_ms);
    rj_json_close_object(out);
}

rj_refusal rj_handle_all_producers(struct rj_call *call)
{
    struct listing listing = {0};
    rj_json_begin(&listing.body);
    rj_json_open_object(&listing.body, "data");
    if (rj_producers_each(call->core, RJ_NO_STR, list_producer, &listing))
        rj_json_close_array(&listing.body);
    rj_json_close_object(&listing.body);
    rj_json_close_object(&listing.body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &listing.body);
}
