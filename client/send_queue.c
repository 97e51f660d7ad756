#include "client/send_queue.h"

#include <stdlib.h>

#include "common/clock.h"

struct rj_send_queue {
    const rj_client_conf *conf;
    pthread_t thread;
    rj_log_limit complaints;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t has_work, has_room;
    rj_list finished;
    int64_t count, bytes;
    bool refusing, stopping;
};

static int64_t bytes_of(const struct rj_send *send)
{
    return (int64_t)(send->body.size + send->properties.size);
}

static bool in_callback(const rj_send_queue *queue)
{
    return pthread_equal(pthread_self(), queue->thread);
}

static bool fits(const rj_send_queue *queue, const struct rj_send *send, int stretch)
{
    return queue->count == 0 ||
           (queue->count / stretch < queue->conf->queue_max_count &&
            (queue->bytes + bytes_of(send)) / stretch <= queue->conf->queue_max_bytes);
}

rj_status rj_send_queue_admit(rj_send_queue *queue, const struct rj_send *send, int64_t wait_ms,
                              rj_error *err)
{
    /* A callback cannot wait for callbacks, and its own send still holds room. */
    int stretch = in_callback(queue) ? 2 : 1;
    bool may_wait = wait_ms > 0 && stretch == 1;
    int64_t deadline_ms = may_wait ? rj_monotonic_ms() + wait_ms : 0;
    pthread_mutex_lock(&queue->lock);
    while (may_wait && !queue->refusing && !fits(queue, send, stretch))
        may_wait = rj_cond_wait_until(&queue->has_room, &queue->lock, deadline_ms);
    rj_status rc = queue->refusing ? RJ_ECLOSED : fits(queue, send, stretch) ? RJ_OK : RJ_EAGAIN;
    if (rc == RJ_OK) {
        queue->count++;
        queue->bytes += bytes_of(send);
    }
    int64_t count = queue->count, bytes = queue->bytes;
    pthread_mutex_unlock(&queue->lock);
    if (rc == RJ_ECLOSED)
        rj_error_format(err, "the producer is closing");
    else if (rc == RJ_EAGAIN)
        rj_error_format(err, "the send queue is full, with %lld messages of %lld bytes",
                        (long long)count, (long long)bytes);
    return rc;
}

void rj_send_queue_finish(rj_send_queue *queue, rj_list *sends)
{
    pthread_mutex_lock(&queue->lock);
    rj_list_take_all(&queue->finished, sends);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_work);
}

static void call_back(rj_send_queue *queue, const struct rj_send *send)
{
    bool ok = send->status == RJ_OK;
    if (send->sent)
        send->sent(send->context, send->status, ok ? &send->receipt : NULL, ok ? NULL : &send->why);
    else if (!ok)
        rj_log_limited(&queue->conf->logger, &queue->complaints, RJ_LOG_WARN, "%s", send->why.text);
}

/* Room is given back once a millisecond, not once a message, which would wake a sender for each. */
static void call_back_all(rj_send_queue *queue, rj_list *sends)
{
    int64_t count = 0, bytes = 0, given_ms = rj_monotonic_ms();
    RJ_LIST_EACH (struct rj_send, send, sends, task.link) {
        call_back(queue, send);
        count++;
        bytes += bytes_of(send);
        rj_list_remove(&send->task.link);
        rj_send_free(send);
        int64_t now_ms = rj_monotonic_ms();
        if (now_ms == given_ms && !rj_list_empty(sends))
            continue;
        pthread_mutex_lock(&queue->lock);
        queue->count -= count;
        queue->bytes -= bytes;
        pthread_mutex_unlock(&queue->lock);
        pthread_cond_broadcast(&queue->has_room);
        count = bytes = 0;
        given_ms = now_ms;
    }
}

static void *run_callbacks(void *argument)
{
    rj_send_queue *queue = argument;
    rj_list due;
    rj_list_init(&due);
    for (;;) {
        pthread_mutex_lock(&queue->lock);
        while (rj_list_empty(&queue->finished) && !queue->stopping)
            pthread_cond_wait(&queue->has_work, &queue->lock);
        rj_list_take_all(&due, &queue->finished);
        pthread_mutex_unlock(&queue->lock);
        if (rj_list_empty(&due))
            return NULL;
        call_back_all(queue, &due);
    }
}

bool rj_send_queue_is_empty(rj_send_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool empty = queue->count == 0;
    pthread_mutex_unlock(&queue->lock);
    return empty;
}

void rj_send_queue_refuse_more(rj_send_queue *queue)
{
    RJ_ASSERT(!in_callback(queue));
    pthread_mutex_lock(&queue->lock);
    queue->refusing = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->has_room);
}

rj_status rj_send_queue_await_empty(rj_send_queue *queue, int64_t timeout_ms, rj_error *err)
{
    if (in_callback(queue))
        return rj_error_set(err, RJ_EINVAL, "a send's callback cannot wait for the send queue");
    int64_t deadline_ms = timeout_ms < 0 ? INT64_MAX : rj_monotonic_ms() + timeout_ms;
    pthread_mutex_lock(&queue->lock);
    while (queue->count > 0 && rj_cond_wait_until(&queue->has_room, &queue->lock, deadline_ms))
        continue;
    int64_t count = queue->count;
    pthread_mutex_unlock(&queue->lock);
    if (count > 0)
        return rj_error_set(err, RJ_ETIMEDOUT, "%lld sends have not ended", (long long)count);
    return RJ_OK;
}

static void destroy(rj_send_queue *queue)
{
    pthread_cond_destroy(&queue->has_room);
    pthread_cond_destroy(&queue->has_work);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

rj_status rj_send_queue_new(const rj_client_conf *conf, rj_send_queue **out, rj_error *err)
{
    *out = NULL;
    rj_send_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return rj_error_nomem(err);
    queue->conf = conf;
    pthread_mutex_init(&queue->lock, NULL);
    rj_cond_init(&queue->has_work);
    rj_cond_init(&queue->has_room);
    rj_list_init(&queue->finished);
    rj_status rc = rj_thread_start(&queue->thread, "rj-sent", run_callbacks, queue, err);
    if (rc == RJ_OK)
        *out = queue;
    else
        destroy(queue);
    return rc;
}

void rj_send_queue_free(rj_send_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_work);
    pthread_join(queue->thread, NULL);
    destroy(queue);
}
