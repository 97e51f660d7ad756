/* A thread that runs one step at an interval, or sooner when it is kicked. */
#ifndef RJ_COMMON_WORKER_H
#define RJ_COMMON_WORKER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* All zeros is a worker that is not running: kicking or stopping it does nothing. */
typedef struct rj_worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    void (*step)(void *context);
    void *context;
    int64_t interval_ms; /* From the start of one step to that of the next. A step may set it. */
    atomic_bool running;
    atomic_bool kicked;
} rj_worker;

rj_status rj_worker_start(rj_worker *worker, const char *name, int64_t interval_ms,
                          void (*step)(void *), void *context, rj_error *err);

/* Any thread. A step will begin after this call; kicks that come together merge. */
void rj_worker_kick(rj_worker *worker);

/* For the step itself: sleeps, unless the worker is stopped, and tells whether it still runs. */
bool rj_worker_pause(rj_worker *worker, int64_t pause_ms);

/* Waits for the step under way. Others may go on kicking. */
void rj_worker_stop(rj_worker *worker);

#endif
