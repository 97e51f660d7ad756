/* Where a claim starts, and how its progress is stored. A claim has one commit under way at most,
 * since Apache may serve two in either order. */
#include "client/consumer/claim.h"
#include "client/consumer/local_offsets.h"
#include "common/clock.h"

static void start_at(struct rj_claim *claim, int64_t offset)
{
    claim->next_offset = offset;
    claim->settled = true;
    pthread_cond_broadcast(&claim->consumer->progressed);
    rj_offsets_catch_up(claim); /* Or the next member would start at a later "last". */
    rj_claim_nudge(claim);
}

static void on_answer(struct rj_errand *errand, const struct rj_command *reply,
                      struct rj_fault *fault);

static void ask(struct rj_claim *claim, int code, int64_t time_ms)
{
    struct rj_fault fault;
    claim->fetch = rj_claim_errand(claim, code, 0, claim->detours, on_answer, &fault);
    if (!claim->fetch) {
        rj_pulling_fail(claim, false, &fault);
        rj_claim_nudge(claim);
        return;
    }
    struct rj_request *request = &claim->fetch->request;
    rj_claim_name_in(claim, request);
    if (code == RJ_REQ_SEARCH_OFFSET_BY_TIMESTAMP)
        rj_request_int(request, "timestamp", time_ms);
    /* Else a broker answers 0 for a young queue, and the time would count for nothing. */
    if (code == RJ_REQ_QUERY_CONSUMER_OFFSET && claim->consumer->conf->consume_from == RJ_FROM_TIME)
        rj_request_bool(request, "setZeroIfNotFound", false);
    rj_errand_send(claim->fetch);
}

static bool came_after_joining(const struct rj_claim *claim)
{
    const struct rj_route *route = claim->subscription->first_route;
    const struct rj_route_broker *broker =
        route ? rj_route_broker(route, claim->broker_name) : NULL;
    return !broker || claim->queue_id >= broker->read_queue_count;
}

static void start_afresh(struct rj_claim *claim)
{
    rj_consumer *consumer = claim->consumer;
    const struct rj_subscription *subscription = claim->subscription;
    if (consumer->conf->consume_from == RJ_FROM_FIRST ||
        strcmp(subscription->topic, consumer->retry_topic) == 0)
        ask(claim, RJ_REQ_GET_MIN_OFFSET, 0);
    else if (consumer->conf->consume_from == RJ_FROM_TIME)
        ask(claim, RJ_REQ_SEARCH_OFFSET_BY_TIMESTAMP, consumer->from_ms);
    else if (came_after_joining(claim)) /* What it got before it was noticed is wanted. */
        ask(claim, RJ_REQ_SEARCH_OFFSET_BY_TIMESTAMP, subscription->joined_ms);
    else
        ask(claim, RJ_REQ_GET_MAX_OFFSET, 0);
}

/* A slave may not have heard of the master's offset yet, which a later start would overwrite. */
static bool may_start_afresh(const struct rj_errand *errand)
{
    return !errand->to_slave || !rj_claim_has_master(errand->owner);
}

rj_status rj_offsets_read_answer(const struct rj_request *request, const struct rj_command *reply,
                                 int64_t *offset, rj_error *err)
{
    *offset = 0;
    /* Apache's answer about a queue that never had a message. */
    if (request->code == RJ_REQ_GET_MIN_OFFSET &&
        rj_str_equal(rj_command_field(reply, "offset"), RJ_STR("-1")))
        return RJ_OK;
    return rj_reply_offset(reply, request->address, "offset", offset, err);
}

static void on_answer(struct rj_errand *errand, const struct rj_command *reply,
                      struct rj_fault *fault)
{
    struct rj_claim *claim = errand->owner;
    int64_t offset;
    claim->fetch = NULL;
    /* No other failure means "none": to start afresh after one could skip messages. */
    if (errand->request.code == RJ_REQ_QUERY_CONSUMER_OFFSET && reply &&
        reply->head.code == RJ_REPLY_QUERY_NOT_FOUND && may_start_afresh(errand)) {
        start_afresh(claim);
        return;
    }
    if (reply && rj_errand_succeeded(errand, reply, fault)) {
        fault->status = rj_offsets_read_answer(&errand->request, reply, &offset, &fault->error);
        if (fault->status == RJ_OK) {
            start_at(claim, offset);
            return;
        }
    }
    rj_pulling_fail(claim, !reply, fault);
    rj_claim_advance(claim);
}

void rj_offsets_find_start(struct rj_claim *claim)
{
    rj_consumer *consumer = claim->consumer;
    rj_message_queue queue = rj_claim_queue(claim);
    int64_t offset;
    if (consumer->shares)
        ask(claim, RJ_REQ_QUERY_CONSUMER_OFFSET, 0);
    else if (consumer->local_offsets &&
             rj_local_offsets_get(consumer->local_offsets, &queue, &offset))
        start_at(claim, offset);
    else
        start_afresh(claim);
}

static void note_failure(struct rj_claim *claim, struct rj_fault *fault)
{
    rj_consumer *consumer = claim->consumer;
    rj_claim_blame(claim, "commit", fault);
    rj_consumer_warn(consumer, "%s", fault->error.text);
    consumer->failed_commits++;
    consumer->commit_fault = *fault;
}

void rj_offsets_commit(struct rj_claim *claim, int64_t offset)
{
    rj_consumer *consumer = claim->consumer;
    claim->commit_offset = offset;
    claim->committed_ms = rj_monotonic_ms();
    if (consumer->shares) {
        consumer->pending_commits += !claim->commit_pending;
        claim->commit_pending = true;
        rj_claim_nudge(claim);
    } else if (consumer->local_offsets) {
        rj_message_queue queue = rj_claim_queue(claim);
        struct rj_fault fault;
        fault.status = rj_local_offsets_set(consumer->local_offsets, &queue, offset, &fault.error);
        if (fault.status == RJ_OK)
            claim->stored_offset = offset;
        else
            note_failure(claim, &fault);
    }
}

void rj_offsets_catch_up(struct rj_claim *claim)
{
    rj_consumer *consumer = claim->consumer;
    int64_t offset = claim->commit_offset;
    if (rj_consumer_commits_itself(consumer)) {
        /* The caller may still be at work on what the latest poll gave. */
        bool unconfirmed =
            claim->polled_offset != RJ_NO_OFFSET && claim->poll_number == consumer->poll_number;
        offset = unconfirmed ? claim->polled_offset : rj_claim_position(claim);
    }
    int64_t known = claim->commit_pending ? claim->commit_offset : claim->stored_offset;
    if (offset != RJ_NO_OFFSET && offset != known)
        rj_offsets_commit(claim, offset);
}

static void conclude(struct rj_claim *claim)
{
    claim->commit_pending = false;
    claim->commit_detours = 0;
    claim->consumer->pending_commits--;
    pthread_cond_broadcast(&claim->consumer->progressed);
}

static void on_committed(struct rj_errand *errand, const struct rj_command *reply,
                         struct rj_fault *fault)
{
    struct rj_claim *claim = errand->owner;
    claim->commit = NULL;
    claim->stored_offset = RJ_NO_OFFSET;
    if (rj_errand_succeeded(errand, reply, fault)) {
        if (!errand->to_slave) /* Or it is repeated until the master is back. */
            claim->stored_offset = errand->subject;
        if (errand->subject == claim->commit_offset)
            conclude(claim);
    } else if (reply || ++claim->commit_detours >= rj_claim_node_count(claim)) {
        note_failure(claim, fault);
        conclude(claim);
    }
    rj_claim_advance(claim);
}

void rj_offsets_advance(struct rj_claim *claim)
{
    if (!claim->commit_pending || claim->commit)
        return;
    struct rj_fault fault;
    claim->commit = rj_claim_errand(claim, RJ_REQ_UPDATE_CONSUMER_OFFSET, 0, claim->commit_detours,
                                    on_committed, &fault);
    if (!claim->commit) {
        note_failure(claim, &fault);
        conclude(claim);
        return;
    }
    claim->commit->subject = claim->commit_offset;
    rj_claim_name_in(claim, &claim->commit->request);
    rj_request_int(&claim->commit->request, "commitOffset", claim->commit_offset);
    rj_errand_send(claim->commit);
}
