/* The way of a send: it waits for its topic's route, takes a queue, perhaps joins a batch, and goes
 * on to its attempts. That happens on the I/O thread, except that a thread which would only wait
 * makes the first attempt itself when it can. */
#ifndef RJ_CLIENT_SENDER_H
#define RJ_CLIENT_SENDER_H

#include "client/avoidance.h"
#include "client/lines.h"
#include "client/send_queue.h"
#include "common/hash.h"

struct rj_sender_topic {
    UT_hash_handle hh;
    struct rj_route *route; /* Or NULL. */
    size_t turn;
    rj_list parked; /* Sends that wait for a route with a writable queue. */
    /* The open batch of each writable queue, then of the messages that go in turn. Or NULL. */
    struct rj_send **batches;
    struct rj_lane *lanes;
    char name[];
};

struct rj_sender {
    rj_client *client;
    rj_send_queue *queue;
    rj_lines *lines; /* Owned, or NULL. */
    _Atomic int hurriers;

    /* Guards these two, and the topics' routes and turns. Only the I/O thread changes the table and
     * the routes, so it reads them freely. */
    pthread_mutex_t lock;
    struct rj_sender_topic *topics;
    struct rj_avoidance avoidance;

    /* For the I/O thread. */
    rj_list open_batches;
    rj_list finished; /* In this turn. */
};

/* Before the client starts; `client`, `queue` and `lines` are set before the first send. */
void rj_sender_init(struct rj_sender *sender);
void rj_sender_destroy(struct rj_sender *sender); /* All sends have ended. */

/* When the send has ended, its waiter is posted, or else the queue takes it. With a waiter, this
 * may block until then. */
void rj_sender_send(struct rj_sender *sender, struct rj_send *send);
/* Between these two, batches go without waiting to fill. Not from the I/O thread. */
void rj_sender_hurry(struct rj_sender *sender);
void rj_sender_relax(struct rj_sender *sender);

/* The client's hooks. */
void rj_sender_on_route(struct rj_sender *sender, struct rj_route *route);
void rj_sender_on_lookup(struct rj_sender *sender, const char *name, rj_status status,
                         const rj_error *why);
void rj_sender_end_turn(struct rj_sender *sender);

static inline bool rj_sender_topic_is_writable(const struct rj_sender_topic *topic)
{
    return topic->route && topic->route->write_queue_count > 0;
}

static inline const rj_client_conf *rj_send_conf(const struct rj_send *send)
{
    return send->sender->client->conf;
}

static inline void rj_send_start_timer(struct rj_send *send,
                                       void (*expire)(struct ev_loop *, ev_timer *, int),
                                       int64_t after_ms)
{
    ev_timer_init(&send->timer, expire, (double)after_ms / 1e3, 0);
    ev_timer_start(send->sender->client->loop->ev, &send->timer);
}

#endif
