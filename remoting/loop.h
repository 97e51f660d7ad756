/* An event loop on a thread of its own. A turn reads every ready connection, runs the posted
 * tasks and the owner's end-of-turn hook, and then writes each connection's output once. */
#ifndef RJ_REMOTING_LOOP_H
#define RJ_REMOTING_LOOP_H

#include <ev.h>

#include "common/log.h"
#include "common/task.h"
#include "remoting/pace.h"

typedef struct rj_loop rj_loop;

/* Only the loop's thread touches these, but for `mailbox`, to which any thread may post. */
struct rj_loop {
    struct ev_loop *ev;
    rj_mailbox mailbox;
    rj_logger logger;
    /* The owner may set these before rj_loop_start. */
    void (*end_turn)(rj_loop *loop);
    void *owner;

    /* The rest belongs to remoting/. */
    pthread_t thread;
    bool started;
    ev_async wakeup;
    ev_prepare before_sleep;
    ev_timer sweep;
    rj_list conns;
    rj_list touched;           /* Connections with something to do before the loop sleeps. */
    rj_list starved;           /* Connections that wait for buffer memory. */
    rj_list handshakes_wanted; /* Accepted connections that wait to begin theirs, */
    rj_list handshakes_due;    /* and for its next step. */
    int handshake_count;       /* Begun and not finished. */
    struct rj_conn *favoured;  /* The one that may go over the budget, to finish its frame. */
    int favoured_seconds;      /* Since it last came a good step closer to that. */
    size_t buffered_bytes;     /* The capacity of all connections' buffers. */
    size_t turn_bytes;         /* The output that this turn's reads have caused. */
    char *scratch;             /* Where sockets are read to. */
    struct rj_pace pace;
    rj_log_limit complaints;
};

rj_status rj_loop_new(rj_logger logger, rj_loop **out, rj_error *err);
rj_status rj_loop_start(rj_loop *loop, const char *thread_name, rj_error *err);

/* Runs `call` on the loop's thread and waits for it. Before rj_loop_start, just calls it. Not
 * from that thread itself. */
void rj_loop_call(rj_loop *loop, void (*call)(void *context), void *context);

/* Closes the connections that are left, ends the thread and frees the loop. The owner has stopped
 * its own watchers, and nobody posts any more. Takes NULL. */
void rj_loop_free(rj_loop *loop);

#endif
