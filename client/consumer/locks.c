/* The brokers' locks that keep two orderly members off one queue. Only a master grants them. A lock
 * is trusted from when it was asked for, so the trust ends before the lock does. */
#include "client/consumer/claim.h"
#include "client/consumer/queue_json.h"
#include "common/clock.h"

enum { RETRY_MS = 500 };

static void settle(struct rj_claim *claim)
{
    claim->settled = true;
    pthread_cond_broadcast(&claim->consumer->progressed);
}

static void try_later(struct rj_claim *claim)
{
    int64_t interval_ms = claim->consumer->conf->lock_interval_ms;
    claim->lock_due_ms = rj_monotonic_ms() + RJ_MIN(interval_ms, RETRY_MS);
    settle(claim);
    rj_claim_nudge(claim);
}

static void note_grants(struct rj_errand *errand, const json_t *granted)
{
    const rj_client_conf *conf = errand->consumer->conf;
    for (size_t i = 0; i < json_array_size(granted); i++) {
        const json_t *queue = json_array_get(granted, i);
        struct rj_claim *claim = rj_claim_find(errand->owner, rj_json_str(queue, "brokerName"),
                                               (int32_t)rj_json_int(queue, "queueId", -1));
        if (!claim || claim->locking != errand)
            continue;
        claim->locking = NULL;
        claim->locked_until_ms = errand->sent_ms + conf->lock_trust_ms;
        claim->lock_due_ms = errand->sent_ms + conf->lock_interval_ms;
        rj_claim_nudge(claim);
    }
}

static void on_locked(struct rj_errand *errand, const struct rj_command *reply,
                      struct rj_fault *fault)
{
    struct rj_subscription *subscription = errand->owner;
    json_t *granted = rj_errand_read_list(errand, reply, "lockOKMQSet", fault);
    if (granted)
        note_grants(errand, granted);
    else
        rj_consumer_warn(errand->consumer, "lock the queues of %s: %s", subscription->topic,
                         fault->error.text);
    RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
        if (claim->locking != errand)
            continue;
        claim->locking = NULL;
        if (granted) { /* Another member has it, and moves its offset on. */
            claim->may_have_lock = false;
            claim->locked_until_ms = 0;
            rj_claim_move(claim, RJ_NO_OFFSET);
        }
        try_later(claim);
    }
    json_decref(granted);
}

/* NULL if there is no master, or no memory. */
static struct rj_errand *begin(struct rj_claim *claim, int code, rj_errand_fn *handle, void *owner)
{
    rj_consumer *consumer = claim->consumer;
    const struct rj_route_broker *broker =
        rj_route_broker(claim->subscription->route, claim->broker_name);
    struct rj_errand *errand = broker && broker->master
                                   ? rj_errand_new(consumer, code, broker->nodes, handle, owner)
                                   : NULL;
    if (!errand)
        return NULL;
    rj_json_begin(&errand->body);
    rj_json_put_str(&errand->body, "clientId", rj_str_of(consumer->client->id));
    rj_json_put_str(&errand->body, "consumerGroup", rj_str_of(consumer->group));
    rj_json_open_array(&errand->body, "mqSet");
    return errand;
}

static void send_off(struct rj_errand *errand)
{
    rj_json_close_array(&errand->body);
    rj_json_close_object(&errand->body);
    rj_errand_send(errand);
}

/* For `first`, and for the later claims on its broker that want a lock too. */
static void lock_from(struct rj_claim *first)
{
    struct rj_errand *errand = begin(first, RJ_REQ_LOCK_BATCH_MQ, on_locked, first->subscription);
    for (struct rj_claim *claim = first; claim; claim = claim->hh.next) {
        if (!claim->wants_lock || strcmp(claim->broker_name, first->broker_name) != 0)
            continue;
        claim->wants_lock = false;
        claim->locking = errand;
        if (errand) {
            claim->may_have_lock = true;
            rj_json_put_queue(&errand->body, rj_claim_queue(claim));
        } else {
            try_later(claim);
        }
    }
    if (errand)
        send_off(errand);
    else
        (void)rj_client_refresh_route(first->consumer->client, first->subscription->topic, NULL);
}

void rj_locks_flush(rj_consumer *consumer)
{
    consumer->wants_locks = false;
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
            if (claim->wants_lock)
                lock_from(claim);
        }
    }
}

void rj_locks_advance(struct rj_claim *claim)
{
    if (rj_consumer_locks_queues(claim->consumer) && !claim->locking && !claim->committed_last &&
        rj_claim_reached(claim, claim->lock_due_ms))
        claim->wants_lock = claim->consumer->wants_locks = true;
}

/* If it failed, the lock expires. */
static void on_unlocked(struct rj_errand *errand, const struct rj_command *reply,
                        struct rj_fault *fault)
{
    (void)reply, (void)fault;
    struct rj_claim *claim = errand->owner;
    claim->locking = NULL;
    rj_claim_advance(claim);
}

void rj_locks_release(struct rj_claim *claim)
{
    if (!claim->may_have_lock)
        return;
    claim->may_have_lock = false;
    claim->locking = begin(claim, RJ_REQ_UNLOCK_BATCH_MQ, on_unlocked, claim);
    if (claim->locking) {
        rj_json_put_queue(&claim->locking->body, rj_claim_queue(claim));
        send_off(claim->locking);
    }
}
