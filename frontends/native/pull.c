/* The requests that return messages. */
#include "frontends/core/pull.h"

#include "common/clock.h"
#include "frontends/core/groups.h"
#include "frontends/native/handlers.h"
#include "storage/keys.h"

enum { COMMITS = 0x1, MAY_BE_HELD = 0x2, HAS_SUBSCRIPTION = 0x4, CLASS_FILTER = 0x8 };

rj_refusal rj_handle_pull(struct rj_call *call)
{
    struct rj_reader *in = &call->in;
    int32_t flags = rj_optional_i32(in, "sysFlag", 0);
    struct rj_pull_request request = {
        .place = {rj_need_str(in, "consumerGroup"), rj_need_str(in, "topic"),
                  rj_need_i32(in, "queueId")},
        .queue_offset = rj_need_i64(in, "queueOffset"),
        .max_count = rj_need_i32(in, "maxMsgNums"),
        .max_bytes = rj_optional_i64(in, "maxMsgBytes", 0),
        .hold_ms = flags & MAY_BE_HELD ? rj_optional_i64(in, "suspendTimeoutMillis", 0) : 0,
        .commit_offset = flags & COMMITS ? rj_need_i64(in, "commitOffset") : -1,
        .has_expression = flags & HAS_SUBSCRIPTION,
        .expression_type = rj_command_field(call->command, "expressionType"),
        .expression = rj_command_field(call->command, "subscription"),
        .subscription_version = rj_optional_i64(in, "subVersion", 0),
        .type_is_unreliable = call->command->head.language == RJ_LANGUAGE_GO,
    };
    RJ_REQUIRE_FIELDS(call);
    if (flags & CLASS_FILTER)
        return rj_refuse(call->err, RJ_REFUSED_EXPRESSION, "class filters are not supported");
    return rj_pull(&call->session->client, &request, rj_ticket_of(call->command->head), call->err);
}

rj_refusal rj_provide_group(struct rj_call *call)
{
    return rj_groups_ensure(call->core, rj_command_field(call->command, "consumerGroup"), NULL,
                            call->err);
}

rj_buf *rj_room_for_records(rj_client *client, size_t *gap_bytes)
{
    struct rj_session *session = rj_session_of(client);
    *gap_bytes = session->pull_header_bytes;
    return rj_conn_output(session->conn);
}

void rj_on_pulled(rj_client *client, rj_ticket ticket, const struct rj_pulled *pulled)
{
    static const struct {
        int code;
        const char *remark;
    } outcomes[] = {
        [RJ_PULL_FOUND] = {RJ_REPLY_SUCCESS, "FOUND"},
        [RJ_PULL_NO_MATCH] = {RJ_REPLY_PULL_RETRY_IMMEDIATELY, "NO_MATCHED_MESSAGE"},
        [RJ_PULL_AT_END] = {RJ_REPLY_PULL_NOT_FOUND, "OFFSET_OVERFLOW_ONE"},
        [RJ_PULL_TOO_EARLY] = {RJ_REPLY_PULL_OFFSET_MOVED, "OFFSET_TOO_SMALL"},
        [RJ_PULL_TOO_LATE] = {RJ_REPLY_PULL_OFFSET_MOVED, "OFFSET_OVERFLOW_BADLY"},
        [RJ_PULL_RESET] = {RJ_REPLY_PULL_OFFSET_MOVED, "OFFSET_RESET"},
    };
    struct rj_head request = rj_head_of(ticket);
    struct rj_session *session = rj_session_of(client);
    rj_buf *out = rj_conn_output(session->conn), *header = &session->home->pull_header;
    if (pulled->refusal) {
        rj_reply_refusal(out, &request, pulled->refusal, pulled->why);
        return;
    }
    const char *remark =
        pulled->range.max == 0 ? "NO_MESSAGE_IN_QUEUE" : outcomes[pulled->outcome].remark;
    rj_buf_clear(header);
    struct rj_frame frame =
        rj_frame_reply(header, &request, outcomes[pulled->outcome].code, remark);
    rj_frame_int(&frame, "nextBeginOffset", pulled->next_offset);
    rj_frame_int(&frame, "minOffset", pulled->range.min);
    rj_frame_int(&frame, "maxOffset", pulled->range.max);
    rj_frame_int(&frame, "suggestWhichBrokerId", pulled->next_broker_id);
    rj_frame_end(&frame, RJ_NO_STR);
    rj_frame_join(out, header, pulled->records);
    if (pulled->records.size > 0)
        session->pull_header_bytes = header->size;
}

rj_refusal rj_handle_view_message(struct rj_call *call)
{
    int64_t log_offset = rj_need_i64(&call->in, "offset");
    RJ_REQUIRE_FIELDS(call);
    rj_buf body = {0};
    struct rj_record record;
    rj_status rc = rj_store_fetch_at(call->core->store, log_offset, &body, &record, call->err);
    rj_refusal refusal = rc == RJ_OK
                             ? rj_access_subscribe(call->caller, record.topic, RJ_NO_STR, call->err)
                             : RJ_REFUSED_FAULT;
    return rj_reply_body_unless(call, refusal, &body);
}

rj_refusal rj_handle_query_message(struct rj_call *call)
{
    enum { COUNT_MAX = 64, UNIQUE_COUNT = 32, REPLY_MAX_BYTES = 8 << 20 };
    struct rj_reader *in = &call->in;
    struct rj_key_query query = {
        .topic = rj_need_str(in, "topic"),
        .key = rj_need_str(in, "key"),
        .unique_only = rj_optional_bool(in, "_UNIQUE_KEY_QUERY", false),
        .begin_ms = rj_optional_i64(in, "beginTimestamp", 0),
        .end_ms = rj_optional_i64(in, "endTimestamp", INT64_MAX),
        .max_bytes = REPLY_MAX_BYTES,
    };
    int32_t asked = query.unique_only ? UNIQUE_COUNT : rj_optional_i32(in, "maxNum", COUNT_MAX);
    RJ_REQUIRE_FIELDS(call);
    query.max_count = (size_t)RJ_MAX(0, RJ_MIN(asked, COUNT_MAX));
    rj_buf body = {0};
    rj_status rc = rj_store_query_keys(call->core->store, &query, &body, call->err);
    if (rc == RJ_OK) {
        bool found = query.count > 0;
        struct rj_frame frame = rj_frame_reply(
            call->out, &call->command->head, found ? RJ_REPLY_SUCCESS : RJ_REPLY_QUERY_NOT_FOUND,
            found ? NULL : "no message has that key in that time");
        rj_frame_int(&frame, "indexLastUpdateTimestamp", rj_wall_ms());
        rj_frame_int(&frame, "indexLastUpdatePhyoffset", query.indexed_log_offset);
        rj_frame_end(&frame, rj_buf_str(&body));
    }
    rj_buf_free(&body);
    return rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT;
}
