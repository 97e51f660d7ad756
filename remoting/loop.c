#include "remoting/loop.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "remoting/conn.h"

enum { ROUNDS_PER_TURN = 16 };

/* Tells whether work is left. */
static bool finish_turn(rj_loop *loop)
{
    /* Each part can make work for the others: an append wakes a poll, a write lets a held
     * connection go on. That may never end, and sockets and timers must have their turn too. */
    bool more = true;
    for (int round = 0; more && round < ROUNDS_PER_TURN; round++) {
        if (loop->end_turn)
            loop->end_turn(loop);
        if (round == 0)
            rj_pace_adjust(&loop->pace, loop->ev);
        more = rj_mailbox_run(&loop->mailbox);
        more |= rj_conns_finish_turn(loop);
    }
    return more;
}

static void wind_up(rj_loop *loop)
{
    do {
        rj_mailbox_run(&loop->mailbox);
        RJ_LIST_EACH (rj_conn, conn, &loop->conns, link)
            rj_conn_close(conn, NULL);
    } while (finish_turn(loop) || !rj_list_empty(&loop->conns));
}

static void on_before_sleep(struct ev_loop *ev, ev_prepare *watcher, int events)
{
    (void)events;
    rj_loop *loop = RJ_CONTAINER(watcher, rj_loop, before_sleep);
    rj_conns_shake_hands(loop);
    if (finish_turn(loop) || rj_conns_owe_handshakes(loop))
        ev_async_send(ev, &loop->wakeup);
}

static void on_wakeup(struct ev_loop *ev, ev_async *watcher, int events)
{
    (void)ev, (void)watcher, (void)events; /* The end of the turn runs the mailbox. */
}

static void on_sweep(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)ev, (void)events;
    rj_conns_sweep(RJ_CONTAINER(watcher, rj_loop, sweep));
}

static void wake(rj_mailbox *mailbox)
{
    rj_loop *loop = RJ_CONTAINER(mailbox, rj_loop, mailbox);
    if (!loop->started || !pthread_equal(pthread_self(), loop->thread))
        ev_async_send(loop->ev, &loop->wakeup);
}

rj_status rj_loop_new(rj_logger logger, rj_loop **out, rj_error *err)
{
    *out = NULL;
    rj_loop *loop = calloc(1, sizeof *loop);
    char *scratch = malloc(RJ_SCRATCH_BYTES);
    struct ev_loop *ev = NULL;
    if (loop && scratch)
        ev = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV | EVFLAG_NOSIGMASK);
    if (!ev) {
        int errnum = errno;
        free(loop);
        free(scratch);
        return rj_error_errno(err, errnum, "create an event loop");
    }
    loop->ev = ev;
    loop->scratch = scratch;
    loop->logger = logger;
    rj_mailbox_init(&loop->mailbox, wake);
    rj_list_init(&loop->conns);
    rj_list_init(&loop->touched);
    rj_list_init(&loop->starved);
    rj_list_init(&loop->handshakes_wanted);
    rj_list_init(&loop->handshakes_due);
    ev_async_init(&loop->wakeup, on_wakeup);
    ev_async_start(ev, &loop->wakeup);
    ev_prepare_init(&loop->before_sleep, on_before_sleep);
    ev_prepare_start(ev, &loop->before_sleep);
    ev_timer_init(&loop->sweep, on_sweep, 1., 1.);
    ev_timer_start(ev, &loop->sweep);
    *out = loop;
    return RJ_OK;
}

static void *loop_main(void *argument)
{
    rj_loop *loop = argument;
    /* Waits until rj_loop_start has recorded this thread. */
    pthread_mutex_lock(&loop->mailbox.lock);
    pthread_mutex_unlock(&loop->mailbox.lock);
    ev_run(loop->ev, 0);
    wind_up(loop);
    return NULL;
}

rj_status rj_loop_start(rj_loop *loop, const char *thread_name, rj_error *err)
{
    pthread_mutex_lock(&loop->mailbox.lock);
    rj_status rc = rj_thread_start(&loop->thread, thread_name, loop_main, loop, err);
    loop->started = rc == RJ_OK;
    pthread_mutex_unlock(&loop->mailbox.lock);
    return rc;
}

struct call {
    rj_task task;
    void (*function)(void *context);
    void *context;
    sem_t done;
};

static void run_call(rj_task *task)
{
    struct call *call = RJ_CONTAINER(task, struct call, task);
    call->function(call->context);
    sem_post(&call->done);
}

void rj_loop_call(rj_loop *loop, void (*call)(void *context), void *context)
{
    if (!loop->started) {
        call(context);
        return;
    }
    struct call posted = {.task.run = run_call, .function = call, .context = context};
    sem_init(&posted.done, 0, 0);
    rj_mailbox_post(&loop->mailbox, &posted.task);
    while (sem_wait(&posted.done) != 0)
        continue;
    sem_destroy(&posted.done);
}

static void break_loop(void *context)
{
    rj_loop *loop = context;
    ev_break(loop->ev, EVBREAK_ALL);
}

void rj_loop_free(rj_loop *loop)
{
    if (!loop)
        return;
    rj_loop_call(loop, break_loop, loop);
    if (loop->started)
        pthread_join(loop->thread, NULL);
    else
        wind_up(loop);
    rj_mailbox_destroy(&loop->mailbox);
    ev_loop_destroy(loop->ev);
    free(loop->scratch);
    free(loop);
}
