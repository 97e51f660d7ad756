/* What becomes of a message that a listener has failed. It keeps its slot, and so holds back the
 * commit, until a broker has stored its next attempt or its dead letter. */
#include <inttypes.h>

#include "client/consumer/claim.h"
#include "common/clock.h"

enum {
    CONCURRENT_RECONSUME_MAX = 16,
    RETURN_AGAIN_MS = 5000, /* After a broker has not taken a message back. */
    TIMEOUT_DELAY_LEVEL = 3,
};

static int64_t reconsume_max(const rj_consumer *consumer)
{
    if (consumer->conf->reconsume_max >= 0)
        return consumer->conf->reconsume_max;
    return consumer->style == RJ_STYLE_ORDERLY ? INT32_MAX : CONCURRENT_RECONSUME_MAX;
}

static void rest(struct rj_claim *claim, struct rj_slot *slot)
{
    rj_consumer *consumer = claim->consumer;
    int64_t pause_ms =
        consumer->style == RJ_STYLE_ORDERLY ? consumer->conf->suspend_ms : RETURN_AGAIN_MS;
    slot->state = RJ_SLOT_RESTING;
    if (claim->rest_until_ms == 0)
        claim->rest_until_ms = rj_monotonic_ms() + pause_ms + 1; /* The clock rounds down. */
    rj_claim_nudge(claim);
}

static void keep_after(struct rj_claim *claim, struct rj_slot *slot, struct rj_fault *fault)
{
    rj_claim_blame(claim, "send back a message of", fault);
    rj_consumer_warn(claim->consumer, "%s", fault->error.text);
    rest(claim, slot);
}

static void on_returned(struct rj_errand *errand, const struct rj_command *reply,
                        struct rj_fault *fault)
{
    struct rj_claim *claim = errand->owner;
    uint64_t number = (uint64_t)errand->subject;
    struct rj_slot *slot = rj_backlog_at(&claim->backlog, number);
    claim->returning--;
    if (slot && rj_errand_succeeded(errand, reply, fault))
        rj_claim_finish_slot(claim, number);
    else if (slot)
        keep_after(claim, slot, fault);
    rj_claim_advance(claim);
}

static void send_back(struct rj_claim *claim, uint64_t number, struct rj_slot *slot,
                      int32_t delay_level)
{
    rj_consumer *consumer = claim->consumer;
    if (!consumer->shares) {
        rj_consumer_warn(consumer,
                         "dropped the failed message at %" PRId64 " in queue %d of %s on %s: only "
                         "a clustering group has retries and dead letters",
                         slot->queue_offset, claim->queue_id, claim->subscription->topic,
                         claim->broker_name);
        rj_claim_finish_slot(claim, number);
        return;
    }
    struct rj_fault fault;
    struct rj_errand *errand =
        rj_claim_errand(claim, RJ_REQ_CONSUMER_SEND_MSG_BACK, 0, 0, on_returned, &fault);
    if (!errand) {
        keep_after(claim, slot, &fault);
        return;
    }
    struct rj_request *request = &errand->request;
    const rj_received *message = slot->message;
    errand->subject = (int64_t)number;
    rj_request_int(request, "offset", slot->log_offset);
    rj_request_text(request, "group", consumer->group);
    rj_request_int(request, "delayLevel", delay_level);
    rj_request_text(request, "originMsgId", message ? rj_received_id(message) : NULL);
    rj_request_text(request, "originTopic", message ? message->topic : claim->subscription->topic);
    rj_request_bool(request, "unitMode", false);
    rj_request_int(request, "maxReconsumeTimes", reconsume_max(consumer));
    rj_request_text(request, "bname", claim->broker_name);
    slot->state = RJ_SLOT_RETURNING;
    claim->returning++;
    rj_errand_send(errand);
}

void rj_retries_fail(struct rj_claim *claim, uint64_t number, int32_t delay_level)
{
    rj_consumer *consumer = claim->consumer;
    struct rj_slot *slot = rj_backlog_at(&claim->backlog, number);
    RJ_ASSERT(slot && slot->message);
    bool is_spent = delay_level == RJ_DELAY_FOREVER ||
                    slot->message->record.reconsume_times >= reconsume_max(consumer);
    if (claim->committed_last || (consumer->style == RJ_STYLE_ORDERLY && !is_spent))
        rest(claim, slot);
    else
        send_back(claim, number, slot, is_spent ? RJ_DELAY_FOREVER : delay_level);
}

void rj_retries_advance(struct rj_claim *claim)
{
    if (claim->rest_until_ms == 0 || !rj_claim_reached(claim, claim->rest_until_ms))
        return;
    claim->rest_until_ms = 0;
    struct rj_backlog *backlog = &claim->backlog;
    for (uint64_t number = backlog->head; number < backlog->tail; number++) {
        struct rj_slot *slot = rj_backlog_at(backlog, number);
        if (!slot || slot->state != RJ_SLOT_RESTING)
            continue;
        if (!slot->message) { /* The listener that ran out of time has it. */
            send_back(claim, number, slot, TIMEOUT_DELAY_LEVEL);
            continue;
        }
        int32_t *times = &slot->message->record.reconsume_times;
        *times += *times < INT32_MAX;
        rj_backlog_refresh(backlog, number);
    }
}

void rj_retries_expire(struct rj_claim *claim, int64_t before_ms)
{
    struct rj_backlog *backlog = &claim->backlog;
    if (claim->running == 0 || claim->leaving)
        return;
    for (uint64_t number = backlog->head; number < backlog->tail; number++) {
        struct rj_slot *slot = rj_backlog_at(backlog, number);
        if (!slot || slot->state != RJ_SLOT_RUNNING || slot->taken_ms >= before_ms)
            continue;
        rj_consumer_warn(claim->consumer,
                         "the listener has had the message at %" PRId64 " in queue %d of %s on %s "
                         "for longer than consumeTimeout",
                         slot->queue_offset, claim->queue_id, claim->subscription->topic,
                         claim->broker_name);
        send_back(claim, number, slot, TIMEOUT_DELAY_LEVEL);
    }
}
