#include "client/consumer/listeners.h"

#include <stdlib.h>

#include "client/consumer/claim.h"
#include "common/clock.h"

enum {
    NS_PER_MS = 1000000,
    SLOW_CALL_NS = 10000,
    /* A call counts for no more than this, so that one that was preempted is soon forgotten. */
    LONGEST_CALL_NS = 5 * SLOW_CALL_NS,
    CALLS_AVERAGED = 8,
    STALL_NS = NS_PER_MS,
    STALL_CHECK_MS = 2,
};

struct rj_listeners {
    rj_consumer *consumer;
    rj_listener_fn *listener;
    void *context;
    size_t sleeping;
    bool waking; /* One has been signalled, and has yet to look. */
    int64_t call_ns;
    int64_t last_taken_ns;
    ev_timer stall_timer;
    size_t thread_count;
    pthread_t threads[];
};

struct rj_delivery {
    size_t consumed;
    int32_t delay_level;
};

void rj_delivery_set_consumed(rj_delivery *delivery, size_t count)
{
    delivery->consumed = count;
}

void rj_delivery_set_delay_level(rj_delivery *delivery, int32_t level)
{
    delivery->delay_level = RJ_MAX(level, RJ_DELAY_GROWING);
}

/* Whether the caller is to signal. */
static bool wake_one(struct rj_listeners *listeners)
{
    if (listeners->sleeping == 0 || listeners->waking || rj_list_empty(&listeners->consumer->ready))
        return false;
    listeners->waking = true;
    return true;
}

static bool has_stalled(const struct rj_listeners *listeners)
{
    return rj_monotonic_ns() - listeners->last_taken_ns >= STALL_NS;
}

static void on_stall_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    struct rj_listeners *listeners = RJ_CONTAINER(timer, struct rj_listeners, stall_timer);
    rj_consumer *consumer = listeners->consumer;
    pthread_mutex_lock(&consumer->lock);
    if (!rj_list_empty(&consumer->ready) && listeners->sleeping > 0) {
        if (has_stalled(listeners) && wake_one(listeners)) {
            listeners->call_ns = LONGEST_CALL_NS;
            pthread_cond_signal(&consumer->offered);
        }
        rj_consumer_set_timer(consumer, timer, STALL_CHECK_MS);
    }
    pthread_mutex_unlock(&consumer->lock);
}

bool rj_listeners_notice(struct rj_listeners *listeners, size_t count)
{
    bool wakes = (listeners->sleeping == listeners->thread_count ||
                  listeners->call_ns >= SLOW_CALL_NS || has_stalled(listeners)) &&
                 wake_one(listeners);
    if ((!wakes || count > 1) && !ev_is_active(&listeners->stall_timer))
        rj_consumer_set_timer(listeners->consumer, &listeners->stall_timer, STALL_CHECK_MS);
    return wakes;
}

/* `messages` are the caller's still, or NULL where they were consumed. A slot that no longer runs
 * was dropped, or ran out of time. */
static void settle(struct rj_claim *claim, uint64_t first, rj_received **messages, size_t count,
                   int32_t delay_level)
{
    for (size_t i = 0; i < count; i++) {
        struct rj_slot *slot = rj_backlog_at(&claim->backlog, first + i);
        if (!slot || slot->state != RJ_SLOT_RUNNING) {
            rj_received_release(messages[i]);
        } else if (!messages[i]) {
            rj_claim_finish_slot(claim, first + i);
        } else {
            slot->message = messages[i];
            rj_retries_fail(claim, first + i, delay_level);
        }
    }
}

/* Makes one call, without the mutex. Returns the time at its end. */
static int64_t deliver(struct rj_listeners *listeners, struct rj_claim *claim, int64_t now_ns)
{
    rj_consumer *consumer = listeners->consumer;
    rj_received *messages[RJ_DELIVERY_MAX_COUNT];
    uint64_t first;
    size_t count = rj_backlog_take(&claim->backlog, (size_t)consumer->conf->delivery_max_count,
                                   now_ns / NS_PER_MS, messages, &first);
    claim->running++;
    rj_claim_offer(claim, now_ns / NS_PER_MS);
    listeners->last_taken_ns = now_ns;
    bool wakes = listeners->call_ns >= SLOW_CALL_NS && wake_one(listeners);
    pthread_mutex_unlock(&consumer->lock);
    if (wakes) {
        pthread_cond_signal(&consumer->offered);
        now_ns = rj_monotonic_ns(); /* Or the waking itself would make the call look slow. */
    }

    rj_delivery delivery = {.delay_level = RJ_DELAY_GROWING};
    rj_consume_result result = listeners->listener(
        listeners->context, (const rj_received *const *)messages, count, &delivery);
    int64_t call_ns = rj_monotonic_ns() - now_ns;
    size_t consumed = result == RJ_CONSUMED ? count : RJ_MIN(delivery.consumed, count);
    for (size_t i = 0; i < consumed; i++) {
        rj_received_release(messages[i]);
        messages[i] = NULL;
    }

    pthread_mutex_lock(&consumer->lock);
    now_ns = rj_monotonic_ns();
    listeners->call_ns += (RJ_MIN(call_ns, LONGEST_CALL_NS) - listeners->call_ns) / CALLS_AVERAGED;
    settle(claim, first, messages, count,
           result == RJ_CONSUME_NEVER ? RJ_DELAY_FOREVER : delivery.delay_level);
    rj_claim_stop_running(claim, now_ns / NS_PER_MS);
    return now_ns;
}

static void *serve(void *argument)
{
    struct rj_listeners *listeners = argument;
    rj_consumer *consumer = listeners->consumer;
    pthread_mutex_lock(&consumer->lock);
    int64_t now_ns = rj_monotonic_ns();
    while (!consumer->closing) {
        struct rj_claim *claim = RJ_LIST_FIRST(struct rj_claim, &consumer->ready, ready_link);
        if (!claim) {
            listeners->sleeping++;
            pthread_cond_wait(&consumer->offered, &consumer->lock);
            listeners->sleeping--;
            listeners->waking = false;
            now_ns = rj_monotonic_ns();
        } else if (rj_claim_is_held(claim, now_ns / NS_PER_MS)) {
            now_ns = deliver(listeners, claim, now_ns);
        } else {
            rj_list_remove(&claim->ready_link); /* Until its lock is renewed. */
        }
    }
    pthread_mutex_unlock(&consumer->lock);
    return NULL;
}

rj_status rj_listeners_start(rj_consumer *consumer, rj_listener_fn *listener, void *context,
                             rj_error *err)
{
    size_t count = (size_t)consumer->conf->consume_threads;
    struct rj_listeners *listeners = malloc(sizeof *listeners + count * sizeof(pthread_t));
    if (!listeners)
        return rj_error_nomem(err);
    *listeners = (struct rj_listeners){
        .consumer = consumer, .listener = listener, .context = context, .call_ns = LONGEST_CALL_NS};
    ev_timer_init(&listeners->stall_timer, on_stall_timer, 0, 0);

    rj_status rc = RJ_OK;
    pthread_mutex_lock(&consumer->lock);
    consumer->listeners = listeners;
    while (rc == RJ_OK && listeners->thread_count < count) {
        rc = rj_thread_start(&listeners->threads[listeners->thread_count], "rj-listener", serve,
                             listeners, err);
        listeners->thread_count += rc == RJ_OK;
    }
    pthread_mutex_unlock(&consumer->lock);
    return rc;
}

bool rj_listeners_include_caller(const struct rj_listeners *listeners)
{
    for (size_t i = 0; i < listeners->thread_count; i++) {
        if (pthread_equal(listeners->threads[i], pthread_self()))
            return true;
    }
    return false;
}

static void detach(void *context)
{
    rj_consumer *consumer = context;
    pthread_mutex_lock(&consumer->lock);
    ev_timer_stop(consumer->client->loop->ev, &consumer->listeners->stall_timer);
    consumer->listeners = NULL;
    pthread_mutex_unlock(&consumer->lock);
}

void rj_listeners_stop(rj_consumer *consumer)
{
    struct rj_listeners *listeners = consumer->listeners;
    if (!listeners)
        return;
    pthread_cond_broadcast(&consumer->offered);
    for (size_t i = 0; i < listeners->thread_count; i++)
        pthread_join(listeners->threads[i], NULL);
    rj_loop_call(consumer->client->loop, detach, consumer);
    free(listeners);
}
