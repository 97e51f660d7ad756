/* Handing work between threads. A task is embedded in what it works on, so posting cannot fail
 * and a queue is as bounded as its posters are. */
#ifndef RJ_COMMON_TASK_H
#define RJ_COMMON_TASK_H

#include <pthread.h>
#include <stdint.h>

#include "common/error.h"
#include "common/list.h"

typedef struct rj_task {
    rj_list link;
    void (*run)(struct rj_task *task); /* May free or post the task again. */
    int64_t posted_ms;                 /* To a pool. */
} rj_task;

/* Tasks for one thread that has its own way of sleeping, such as an event loop. */
typedef struct rj_mailbox {
    pthread_mutex_t lock;
    rj_list tasks;
    void (*wake)(struct rj_mailbox *mailbox); /* Called by a poster that found it empty. */
} rj_mailbox;

void rj_mailbox_init(rj_mailbox *mailbox, void (*wake)(rj_mailbox *));
void rj_mailbox_destroy(rj_mailbox *mailbox);
/* Any thread. The task must not be queued already. */
void rj_mailbox_post(rj_mailbox *mailbox, rj_task *task);
/* The owner: runs the tasks queued so far, in order, and tells whether there were any. */
bool rj_mailbox_run(rj_mailbox *mailbox);

/* Threads for tasks that may block. */
typedef struct rj_pool rj_pool;

rj_status rj_pool_start(const char *name, int threads, rj_pool **out, rj_error *err);
/* Its threads are that much nicer than the caller, and so give way to the others. */
rj_status rj_pool_start_nice(const char *name, int threads, int niceness, rj_pool **out,
                             rj_error *err);
void rj_pool_post(rj_pool *pool, rj_task *task);
/* The tasks that no thread has begun, and how long the first of them has waited. */
struct rj_pool_backlog {
    int64_t count, wait_ms;
};
struct rj_pool_backlog rj_pool_backlog(rj_pool *pool);
/* Runs what is queued, then ends the threads and frees the pool. Takes NULL. */
void rj_pool_stop(rj_pool *pool);

/* Starts a thread that takes no signals. `name` has at most 15 bytes. */
rj_status rj_thread_start(pthread_t *thread, const char *name, void *(*main)(void *),
                          void *argument, rj_error *err);

#endif
