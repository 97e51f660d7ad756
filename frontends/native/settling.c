/* The requests that decide what becomes of a stored message: 36, 37 and 370. */
#include <openssl/evp.h>
#include <stdio.h>

#include "frontends/core/retries.h"
#include "frontends/core/verdicts.h"
#include "frontends/core/waiting.h"
#include "frontends/native/handlers.h"

enum { HANDLE_MAX_BYTES = 768, HANDLE_TEXT_MAX_BYTES = HANDLE_MAX_BYTES / 3 * 4 };

rj_refusal rj_handle_send_back(struct rj_call *call)
{
    struct rj_reader *in = &call->in;
    struct rj_send_back request = {
        .group = rj_need_str(in, "group"),
        .log_offset = rj_need_i64(in, "offset"),
        .delay_level = rj_optional_i32(in, "delayLevel", 0),
        .reconsume_max = rj_optional_i32(in, "maxReconsumeTimes", RJ_GROUP_LIMIT),
        .caller = call->caller,
    };
    RJ_REQUIRE_FIELDS(call);
    return rj_reply_unless(call, rj_retries_send_back(call->core, &request, call->err));
}

/* False if the producer does not know yet. */
static bool read_verdict(struct rj_call *call, struct rj_verdict *verdict)
{
    struct rj_reader *in = &call->in;
    int32_t outcome = rj_need_i32(in, "commitOrRollback");
    *verdict =
        (struct rj_verdict){.group = rj_need_str(in, "producerGroup"),
                            .unique_key = rj_command_field(call->command, "msgId"),
                            .log_offset = rj_need_i64(in, "commitLogOffset"),
                            .queue_offset = rj_need_i64(in, "tranStateTableOffset"),
                            .commits = outcome == RJ_SYS_TRANSACTION_COMMIT,
                            .answers_check = rj_optional_bool(in, "fromTransactionCheck", false),
                            .caller = call->caller};
    return verdict->commits || outcome == RJ_SYS_TRANSACTION_ROLLBACK;
}

rj_refusal rj_handle_verdict(struct rj_call *call)
{
    struct rj_verdict verdict;
    bool is_known = read_verdict(call, &verdict);
    RJ_REQUIRE_FIELDS(call);
    if (!is_known)
        return rj_reply_unless(call, RJ_ACCEPTED);
    RJ_REQUIRE(rj_verdict_add(&call->session->client, &verdict, rj_ticket_of(call->command->head),
                              call->err));
    rj_session_throttle(call->session);
    return RJ_ACCEPTED;
}

rj_refusal rj_handle_verdict_slowly(struct rj_call *call)
{
    struct rj_verdict verdict;
    read_verdict(call, &verdict);
    return rj_reply_unless(call, rj_verdict_apply(call->core, &verdict, call->err));
}

/* Between Base64's two alphabets. */
static void replace(char *text, size_t size, const char from[2], const char to[2])
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == from[0] || text[i] == from[1])
            text[i] = to[text[i] == from[1]];
    }
}

/* Clients take it apart to find the broker, so it has Apache's form. */
void rj_add_recall_handle(struct rj_frame *frame, const rj_core *core, rj_str topic, int64_t due_ms,
                          rj_str unique_key)
{
    char plain[HANDLE_MAX_BYTES], text[HANDLE_TEXT_MAX_BYTES + 1];
    int size = snprintf(plain, sizeof plain, "v1 %.*s %s %" PRId64 " %.*s", (int)topic.size,
                        topic.data, core->conf->broker_name, rj_timer_slot_ms(due_ms) + 1,
                        (int)unique_key.size, unique_key.data);
    if (size >= HANDLE_MAX_BYTES)
        return;
    size = EVP_EncodeBlock((unsigned char *)text, (unsigned char *)plain, size);
    replace(text, (size_t)size, "+/", "-_");
    rj_frame_str(frame, "recallHandle", ((rj_str){text, (size_t)size}));
}

static rj_str decode_handle(rj_str handle, char plain[HANDLE_MAX_BYTES])
{
    char text[HANDLE_TEXT_MAX_BYTES];
    if (handle.size > sizeof text)
        return RJ_NO_STR;
    rj_put_str(text, handle);
    replace(text, handle.size, "-_", "+/");
    int size = EVP_DecodeBlock((unsigned char *)plain, (unsigned char *)text, (int)handle.size);
    /* Padding comes out as zeros. */
    return size < 0 ? RJ_NO_STR : (rj_str){plain, strnlen(plain, (size_t)size)};
}

rj_refusal rj_handle_recall(struct rj_call *call)
{
    rj_str topic = rj_need_str(&call->in, "topic"), handle = rj_need_str(&call->in, "recallHandle");
    RJ_REQUIRE_FIELDS(call);
    char plain[HANDLE_MAX_BYTES];
    rj_str key = decode_handle(handle, plain), words[4] = {{0}};
    for (size_t i = 0; i < RJ_COUNT(words); i++)
        rj_str_split(&key, RJ_STR(" "), &words[i]);
    int64_t time_ms;
    if (!rj_str_equal(words[0], RJ_STR("v1")) || key.size == 0 ||
        !rj_str_to_int(words[3], &time_ms) || time_ms < 1)
        return rj_refuse(call->err, RJ_REFUSED_IMPOSSIBLE, "that is no recall handle");
    if (!rj_str_equal(words[1], topic) ||
        !rj_str_equal(words[2], rj_str_of(call->core->conf->broker_name)))
        return rj_refuse(call->err, RJ_REFUSED_IMPOSSIBLE,
                         "the recall handle is for another topic or broker");
    RJ_REQUIRE(rj_timer_recall(call->core, topic, key, time_ms - 1, call->err));
    struct rj_frame frame = rj_frame_reply(call->out, &call->command->head, RJ_REPLY_SUCCESS, NULL);
    rj_frame_str(&frame, "msgId", key);
    rj_frame_end(&frame, RJ_NO_STR);
    return RJ_ACCEPTED;
}
