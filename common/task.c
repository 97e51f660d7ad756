#include "common/task.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"

rj_status rj_thread_start(pthread_t *thread, const char *name, void *(*main)(void *),
                          void *argument, rj_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int errnum = pthread_create(thread, NULL, main, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (errnum != 0)
        return rj_error_errno(err, errnum, "start thread %s", name);
    pthread_setname_np(*thread, name);
    return RJ_OK;
}

void rj_mailbox_init(rj_mailbox *mailbox, void (*wake)(rj_mailbox *))
{
    pthread_mutex_init(&mailbox->lock, NULL);
    rj_list_init(&mailbox->tasks);
    mailbox->wake = wake;
}

void rj_mailbox_destroy(rj_mailbox *mailbox)
{
    /* The last poster may still be inside its wake call. */
    pthread_mutex_lock(&mailbox->lock);
    pthread_mutex_unlock(&mailbox->lock);
    pthread_mutex_destroy(&mailbox->lock);
}

void rj_mailbox_post(rj_mailbox *mailbox, rj_task *task)
{
    pthread_mutex_lock(&mailbox->lock);
    bool was_empty = rj_list_empty(&mailbox->tasks);
    rj_list_append(&mailbox->tasks, &task->link);
    if (was_empty)
        mailbox->wake(mailbox);
    pthread_mutex_unlock(&mailbox->lock);
}

bool rj_mailbox_run(rj_mailbox *mailbox)
{
    rj_list due;
    rj_list_init(&due);
    pthread_mutex_lock(&mailbox->lock);
    rj_list_take_all(&due, &mailbox->tasks);
    pthread_mutex_unlock(&mailbox->lock);
    bool any = !rj_list_empty(&due);
    RJ_LIST_EACH (rj_task, task, &due, link) {
        rj_list_remove(&task->link);
        task->run(task);
    }
    return any;
}

struct rj_pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    rj_list tasks;
    bool stopping;
    int thread_count, niceness;
    pthread_t threads[];
};

static void *pool_main(void *argument)
{
    rj_pool *pool = argument;
    if (pool->niceness > 0) /* On Linux it is the thread's own. A refusal costs only latency. */
        (void)!nice(pool->niceness);
    pthread_mutex_lock(&pool->lock);
    for (;;) {
        rj_task *task = RJ_LIST_FIRST(rj_task, &pool->tasks, link);
        if (task) {
            rj_list_remove(&task->link);
            pthread_mutex_unlock(&pool->lock);
            task->run(task);
            pthread_mutex_lock(&pool->lock);
        } else if (pool->stopping) {
            break;
        } else {
            pthread_cond_wait(&pool->changed, &pool->lock);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

rj_status rj_pool_start(const char *name, int threads, rj_pool **out, rj_error *err)
{
    return rj_pool_start_nice(name, threads, 0, out, err);
}

rj_status rj_pool_start_nice(const char *name, int threads, int niceness, rj_pool **out,
                             rj_error *err)
{
    *out = NULL;
    rj_pool *pool = calloc(1, sizeof *pool + (size_t)threads * sizeof(pthread_t));
    if (!pool)
        return rj_error_nomem(err);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    rj_list_init(&pool->tasks);
    pool->niceness = niceness;
    for (; pool->thread_count < threads; pool->thread_count++) {
        pthread_t *thread = &pool->threads[pool->thread_count];
        rj_status rc = rj_thread_start(thread, name, pool_main, pool, err);
        if (rc != RJ_OK) {
            rj_pool_stop(pool);
            return rc;
        }
    }
    *out = pool;
    return RJ_OK;
}

void rj_pool_post(rj_pool *pool, rj_task *task)
{
    task->posted_ms = rj_monotonic_ms();
    pthread_mutex_lock(&pool->lock);
    rj_list_append(&pool->tasks, &task->link);
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

struct rj_pool_backlog rj_pool_backlog(rj_pool *pool)
{
    struct rj_pool_backlog backlog = {0};
    pthread_mutex_lock(&pool->lock);
    RJ_LIST_EACH (rj_task, task, &pool->tasks, link) {
        if (backlog.count++ == 0)
            backlog.wait_ms = rj_monotonic_ms() - task->posted_ms;
    }
    pthread_mutex_unlock(&pool->lock);
    return backlog;
}

void rj_pool_stop(rj_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
