#include "common/worker.h"

#include "common/clock.h"
#include "common/task.h"

static void *worker_main(void *argument)
{
    rj_worker *worker = argument;
    for (int64_t due_ms = rj_monotonic_ms() + worker->interval_ms;;) {
        pthread_mutex_lock(&worker->lock);
        while (worker->running && !worker->kicked &&
               rj_cond_wait_until(&worker->changed, &worker->lock, due_ms))
            continue;
        pthread_mutex_unlock(&worker->lock);
        if (!worker->running)
            return NULL;
        worker->kicked = false;
        int64_t began_ms = rj_monotonic_ms();
        worker->step(worker->context);
        due_ms = began_ms + worker->interval_ms;
    }
}

rj_status rj_worker_start(rj_worker *worker, const char *name, int64_t interval_ms,
                          void (*step)(void *), void *context, rj_error *err)
{
    pthread_mutex_init(&worker->lock, NULL);
    rj_cond_init(&worker->changed);
    worker->step = step;
    worker->context = context;
    worker->interval_ms = interval_ms;
    worker->running = true;
    rj_status rc = rj_thread_start(&worker->thread, name, worker_main, worker, err);
    if (rc != RJ_OK)
        worker->running = false;
    return rc;
}

/* Passing through the lock puts the signal after the worker's test of its flags. */
static void wake(rj_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

void rj_worker_kick(rj_worker *worker)
{
    if (worker->running && !atomic_exchange(&worker->kicked, true))
        wake(worker);
}

bool rj_worker_pause(rj_worker *worker, int64_t pause_ms)
{
    if (!worker->running)
        return false;
    int64_t until_ms = rj_monotonic_ms() + pause_ms;
    pthread_mutex_lock(&worker->lock);
    while (worker->running && rj_cond_wait_until(&worker->changed, &worker->lock, until_ms))
        continue;
    pthread_mutex_unlock(&worker->lock);
    return worker->running;
}

void rj_worker_stop(rj_worker *worker)
{
    if (!atomic_exchange(&worker->running, false))
        return;
    wake(worker);
    pthread_join(worker->thread, NULL);
}
