/* Keeps one pull under way for each claim that has room for more messages. */
#include <inttypes.h>

#include "client/consumer/claim.h"
#include "common/clock.h"

enum {
    MAY_BE_HELD = 0x2,
    /* Each pull bears its own subscription, so it is never filtered by another member's. */
    HAS_SUBSCRIPTION = 0x4,
    REPLY_FLOW_CONTROL = 215,
    HOLD_MARGIN_MS = 15000, /* Apache looks for pulls whose time is up only every 5 s. */
    IDLE_PULL_GAP_MS = 100, /* Between pulls that a broker answers at once, with nothing. */
    DETOUR_MS = 10000,      /* How long a node that has failed is passed over. */
    BUSY_COMMIT_GAP_MS = 1000,
};

static size_t limit_for(const struct rj_claim *claim, int64_t for_queue, int64_t for_topic)
{
    if (for_topic <= 0)
        return (size_t)for_queue;
    return RJ_MAX(1, (size_t)for_topic / RJ_MAX(1, HASH_COUNT(claim->subscription->claims)));
}

bool rj_pulling_has_room(const struct rj_claim *claim)
{
    const rj_client_conf *conf = claim->consumer->conf;
    const struct rj_backlog *backlog = &claim->backlog;
    size_t max_count = limit_for(claim, conf->ahead_max_count, conf->topic_ahead_max_count);
    size_t max_bytes = limit_for(claim, conf->ahead_max_mib, conf->topic_ahead_max_mib) << 20;
    bool spans_too_far = claim->consumer->style == RJ_STYLE_CONCURRENT &&
                         backlog->tail - backlog->head > (uint64_t)conf->span_max;
    return backlog->open_count <= max_count && backlog->open_bytes <= max_bytes && !spans_too_far;
}

void rj_pulling_fail(struct rj_claim *claim, bool unreachable, struct rj_fault *fault)
{
    rj_consumer *consumer = claim->consumer;
    int64_t now_ms = rj_monotonic_ms();
    claim->stored_offset = RJ_NO_OFFSET; /* A broker that crashed may have lost it. */
    (void)rj_client_refresh_route(consumer->client, claim->subscription->topic, NULL);
    claim->detour_until_ms = now_ms + DETOUR_MS;
    if (claim->suggested_node != 0) {
        claim->suggested_node = 0;
        return;
    }
    if (unreachable && ++claim->detours < rj_claim_node_count(claim))
        return;
    claim->detours = 0;
    claim->pause_until_ms = now_ms + consumer->conf->failure_pause_ms;
    claim->settled = true;
    pthread_cond_broadcast(&consumer->progressed);
    rj_claim_blame(claim, "read", fault);
    rj_consumer_report(consumer, fault->status, &fault->error);
}

/* Commits rest on this: the messages ascend from the offset asked for, and end before the next. */
static bool lie_between(const struct rj_received_list *list, int64_t asked, int64_t next)
{
    int64_t lowest = asked;
    for (size_t i = 0; i < list->count; i++) {
        int64_t offset = list->items[i].record.queue_offset;
        if (offset < lowest || offset >= next)
            return false;
        lowest = offset + 1;
    }
    return next > asked;
}

static rj_status keep(struct rj_claim *claim, struct rj_received_list *list, int64_t next,
                      rj_error *err)
{
    rj_consumer *consumer = claim->consumer;
    const struct rj_subscription *subscription = claim->subscription;
    if (!rj_backlog_reserve(&claim->backlog, list->count)) {
        rj_received_list_release(list);
        return rj_error_nomem(err);
    }
    claim->next_offset =
        list->cut_short ? list->items[list->count - 1].record.queue_offset + 1 : next;
    bool are_retries = strcmp(subscription->topic, consumer->retry_topic) == 0;
    for (size_t i = 0; i < list->count; i++) {
        rj_received *message = &list->items[i];
        if (!rj_subscription_wants(subscription, message)) {
            rj_received_release(message);
            continue;
        }
        const char *original = are_retries ? rj_received_property(message, "RETRY_TOPIC") : NULL;
        if (original)
            message->topic = original;
        message->record.queue_id = claim->queue_id;
        rj_backlog_add(&claim->backlog, message);
        consumer->open_count++;
    }
    return RJ_OK;
}

static rj_status take_found(struct rj_errand *errand, rj_str records, int64_t next, rj_error *err)
{
    struct rj_claim *claim = errand->owner;
    rj_consumer *consumer = claim->consumer;
    struct rj_received_list list;

    /* Listeners go on meanwhile. Only this thread frees a claim, but any may move it. */
    pthread_mutex_unlock(&consumer->lock);
    rj_status rc = rj_received_decode(records, claim->broker_name,
                                      (size_t)consumer->conf->expanded_max_bytes, &list, err);
    if (rc == RJ_OK && !lie_between(&list, errand->subject, next)) {
        rj_received_list_release(&list);
        rc = rj_error_set(err, RJ_EPROTO, "the messages do not lie from %" PRId64 " to %" PRId64,
                          errand->subject, next);
    }
    pthread_mutex_lock(&consumer->lock);

    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "reply from %s", errand->address);
    if (!errand->owner) {
        rj_received_list_release(&list);
        return RJ_OK;
    }
    if (consumer->conf->pull_interval_ms > 0)
        claim->pause_until_ms = rj_monotonic_ms() + consumer->conf->pull_interval_ms;
    return keep(claim, &list, next, err);
}

/* The offset was reset, or lies outside the queue. */
static void follow_move(struct rj_errand *errand, const struct rj_command *reply, int64_t next)
{
    struct rj_claim *claim = errand->owner;
    int64_t first;
    /* A slave may merely be behind. */
    if (next == claim->next_offset || (errand->to_slave && next < claim->next_offset))
        return;
    rj_consumer_warn(claim->consumer,
                     "queue %d of %s on %s goes on at %" PRId64 ", not at %" PRId64 ": %.*s",
                     claim->queue_id, claim->subscription->topic, claim->broker_name, next,
                     claim->next_offset, RJ_SHOW(reply->remark));
    if (rj_reply_offset(reply, errand->address, "minOffset", &first, NULL) == RJ_OK &&
        claim->next_offset < first && next == first)
        claim->next_offset = next; /* The broker has deleted what the backlog still holds. */
    else
        rj_claim_move(claim, next);
    rj_offsets_catch_up(claim);
}

static rj_status read_reply(struct rj_errand *errand, const struct rj_command *reply, rj_error *err)
{
    struct rj_claim *claim = errand->owner;
    int code = reply->head.code;
    if (code == REPLY_FLOW_CONTROL) {
        claim->pause_until_ms = errand->sent_ms + IDLE_PULL_GAP_MS;
        return RJ_OK;
    }
    if (code < RJ_REPLY_PULL_NOT_FOUND || code > RJ_REPLY_PULL_OFFSET_MOVED)
        RJ_TRY(rj_reply_status(reply, errand->address, err));
    int64_t next;
    RJ_TRY(rj_reply_offset(reply, errand->address, "nextBeginOffset", &next, err));
    if (code == RJ_REPLY_SUCCESS)
        return take_found(errand, reply->body, next, err);

    if (code == RJ_REPLY_PULL_OFFSET_MOVED && errand->to_slave && next > claim->next_offset &&
        rj_claim_has_master(claim))
        return rj_error_set(err, RJ_EREFUSED,
                            "the slave %s lacks offset %" PRId64 ", which the master may have",
                            errand->address, claim->next_offset);
    if (code == RJ_REPLY_PULL_OFFSET_MOVED)
        follow_move(errand, reply, next);
    else
        claim->next_offset = RJ_MAX(claim->next_offset, next);
    if (claim->next_offset <= errand->subject)
        claim->pause_until_ms = errand->sent_ms + IDLE_PULL_GAP_MS;
    return RJ_OK;
}

/* Under slaveReadEnable, a master sends the readers of old messages to a slave. */
static int64_t suggestion_in(const struct rj_command *reply)
{
    int64_t node;
    return rj_str_to_int(rj_command_field(reply, "suggestWhichBrokerId"), &node) ? node : 0;
}

static void on_pulled(struct rj_errand *errand, const struct rj_command *reply,
                      struct rj_fault *fault)
{
    struct rj_claim *claim = errand->owner;
    if (reply)
        fault->status = read_reply(errand, reply, &fault->error);
    if (errand->owner) {
        claim->fetch = NULL;
        if (fault->status != RJ_OK)
            rj_pulling_fail(claim, !reply, fault);
        else if (reply && errand->sent_ms >= claim->detour_until_ms)
            claim->suggested_node = suggestion_in(reply);
    }
    rj_claim_advance(claim);
}

static void pull(struct rj_claim *claim)
{
    const rj_client_conf *conf = claim->consumer->conf;
    const struct rj_selection *selection = &claim->subscription->selection;
    struct rj_fault fault;
    claim->fetch = rj_claim_errand(claim, RJ_REQ_PULL_MESSAGE, claim->suggested_node,
                                   claim->detours, on_pulled, &fault);
    if (!claim->fetch) {
        rj_pulling_fail(claim, false, &fault);
        rj_claim_nudge(claim);
        return;
    }
    struct rj_request *request = &claim->fetch->request;
    claim->fetch->subject = claim->next_offset;
    request->timeout_ms = conf->pull_hold_ms + HOLD_MARGIN_MS;
    rj_claim_name_in(claim, request);
    rj_request_int(request, "queueOffset", claim->next_offset);
    rj_request_int(request, "maxMsgNums", conf->pull_max_count);
    rj_request_int(request, "maxMsgBytes", conf->pull_max_bytes);
    /* It bears no commit: Apache may store that after a later one, and so undo the later. */
    rj_request_int(request, "sysFlag", MAY_BE_HELD | HAS_SUBSCRIPTION);
    rj_request_int(request, "commitOffset", 0);
    rj_request_int(request, "suspendTimeoutMillis", conf->pull_hold_ms);
    rj_request_text(request, "subscription", selection->expression);
    rj_request_int(request, "subVersion", selection->version);
    rj_request_text(request, "expressionType", selection->is_sql ? "SQL92" : "TAG");
    rj_errand_send(claim->fetch);
}

void rj_pulling_advance(struct rj_claim *claim)
{
    rj_consumer *consumer = claim->consumer;
    if (claim->fetch || !rj_claim_reached(claim, claim->pause_until_ms))
        return;
    if (claim->now_ms >= claim->detour_until_ms)
        claim->detours = 0;
    if (claim->next_offset == RJ_NO_OFFSET) {
        rj_offsets_find_start(claim);
        return;
    }
    claim->throttled = !rj_pulling_has_room(claim);
    if (claim->throttled)
        return;
    if (consumer->style == RJ_STYLE_POLLING &&
        consumer->open_count > (size_t)consumer->conf->all_ahead_max_count) {
        rj_list_move(&consumer->starved, &claim->starved_link);
        return;
    }
    pull(claim);
    if (consumer->shares && claim->now_ms - claim->committed_ms >= BUSY_COMMIT_GAP_MS)
        rj_offsets_catch_up(claim);
}
