/* The calls of a consumer that has no listener. */
#include "client/consumer/claim.h"
#include "client/consumer/local_offsets.h"
#include "common/clock.h"

static rj_status check_polling(const rj_consumer *consumer, rj_error *err)
{
    if (consumer->running && consumer->style == RJ_STYLE_POLLING)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL, "the consumer was not started for polling");
}

static size_t take_from(struct rj_claim *claim, const rj_received **messages, size_t capacity)
{
    rj_consumer *consumer = claim->consumer;
    if (claim->poll_number != consumer->poll_number || claim->polled_offset == RJ_NO_OFFSET) {
        claim->poll_number = consumer->poll_number;
        claim->polled_offset = rj_claim_position(claim);
    }
    uint64_t first;
    size_t count = rj_backlog_take(&claim->backlog, capacity, 0, (rj_received **)messages, &first);
    for (size_t i = 0; i < count; i++)
        rj_claim_finish_slot(claim, first + i);
    rj_claim_offer(claim, 0);
    return count;
}

static size_t take(rj_consumer *consumer, const rj_received **messages, size_t capacity)
{
    size_t count = 0;
    while (count < capacity && !rj_list_empty(&consumer->ready)) {
        struct rj_claim *claim = RJ_CONTAINER(consumer->ready.next, struct rj_claim, ready_link);
        count += take_from(claim, messages + count, capacity - count);
    }
    if (!rj_list_empty(&consumer->starved) &&
        consumer->open_count <= (size_t)consumer->conf->all_ahead_max_count)
        rj_consumer_alert(consumer);
    return count;
}

static void await_news(rj_consumer *consumer, int32_t timeout_ms)
{
    int64_t deadline_ms = 0;
    while (timeout_ms != 0 && rj_list_empty(&consumer->ready) && consumer->fault.status == RJ_OK) {
        if (timeout_ms < 0) {
            pthread_cond_wait(&consumer->offered, &consumer->lock);
            continue;
        }
        if (deadline_ms == 0)
            deadline_ms = rj_monotonic_ms() + timeout_ms;
        if (!rj_cond_wait_until(&consumer->offered, &consumer->lock, deadline_ms))
            return;
    }
}

rj_status rj_consumer_poll(rj_consumer *consumer, int32_t timeout_ms, const rj_received **messages,
                           size_t capacity, size_t *count, rj_error *err)
{
    *count = 0;
    if (capacity == 0)
        return rj_error_set(err, RJ_EINVAL, "a poll needs room for a message");
    pthread_mutex_lock(&consumer->lock);
    rj_status rc = check_polling(consumer, err);
    if (rc == RJ_OK) {
        consumer->poll_number++;
        await_news(consumer, timeout_ms);
        /* Errors and messages take turns, so that a broken queue cannot shut out the others. */
        consumer->poll_failed = consumer->fault.status != RJ_OK &&
                                (!consumer->poll_failed || rj_list_empty(&consumer->ready));
        if (consumer->poll_failed) {
            rc = rj_error_set(err, consumer->fault.status, "%s", consumer->fault.error.text);
            consumer->fault.status = RJ_OK;
        } else {
            *count = take(consumer, messages, capacity);
        }
    }
    pthread_mutex_unlock(&consumer->lock);
    return rc;
}

static rj_status commit_through(rj_consumer *consumer, const rj_received *message, rj_error *err)
{
    const struct rj_record *record = &message->record;
    struct rj_claim *claim;
    RJ_TRY(rj_claim_find_held(consumer, record->topic, rj_str_of(message->broker_name),
                              record->queue_id, &claim, err));
    int64_t offset = record->queue_offset + 1;
    if (claim->polled_offset != RJ_NO_OFFSET) /* Or autoCommit would take it back. */
        claim->polled_offset = RJ_MAX(claim->polled_offset, offset);
    rj_offsets_commit(claim, offset);
    return RJ_OK;
}

static void commit_all(rj_consumer *consumer)
{
    consumer->poll_number++;
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
            int64_t offset = rj_claim_position(claim);
            bool is_stored = offset == claim->stored_offset && offset == claim->commit_offset;
            if (!claim->leaving && offset != RJ_NO_OFFSET && !is_stored)
                rj_offsets_commit(claim, offset);
        }
    }
}

static rj_status commit(rj_consumer *consumer, const rj_received *through, rj_error *err)
{
    RJ_TRY(check_polling(consumer, err));
    if (!consumer->has_group)
        return rj_error_set(err, RJ_EINVAL, "a commit needs a consumerGroup");
    uint64_t failed_before = consumer->failed_commits;
    if (through)
        RJ_TRY(commit_through(consumer, through, err));
    else
        commit_all(consumer);
    while (consumer->pending_commits > 0)
        pthread_cond_wait(&consumer->progressed, &consumer->lock);
    return rj_consumer_check_commits(consumer, failed_before, err);
}

rj_status rj_consumer_commit(rj_consumer *consumer, const rj_received *through, rj_error *err)
{
    pthread_mutex_lock(&consumer->lock);
    rj_status rc = commit(consumer, through, err);
    pthread_mutex_unlock(&consumer->lock);
    if (rc == RJ_OK && consumer->local_offsets)
        rc = rj_local_offsets_save(consumer->local_offsets, err);
    return rc;
}
