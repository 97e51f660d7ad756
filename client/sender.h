/* The producer's part on the I/O thread. A send waits for its topic's route, perhaps joins a batch,
 * takes a queue, and is tried until it is stored or its attempts or its time are used up. */
#ifndef RJ_CLIENT_SENDER_H
#define RJ_CLIENT_SENDER_H

#include "client/avoidance.h"
#include "client/send_queue.h"

struct rj_sender {
    rj_client *client;
    rj_send_queue *queue;
    _Atomic int hurriers;

    /* For the I/O thread. */
    struct rj_sender_topic *topics;
    struct rj_avoidance avoidance;
    rj_list open_batches;
    rj_list finished; /* In this turn. */
};

/* Before the client starts; `client` and `queue` are set before the first send. */
void rj_sender_init(struct rj_sender *sender);
void rj_sender_destroy(struct rj_sender *sender); /* All sends have ended. */

/* Any thread. When the send has ended, its waiter is posted, or else the queue takes it. */
void rj_sender_post(struct rj_sender *sender, struct rj_send *send);
/* Between these two, batches go without waiting to fill. Not from the I/O thread. */
void rj_sender_hurry(struct rj_sender *sender);
void rj_sender_relax(struct rj_sender *sender);

/* The client's hooks. */
void rj_sender_on_route(struct rj_sender *sender, struct rj_route *route);
void rj_sender_on_lookup(struct rj_sender *sender, const char *topic, rj_status status,
                         const rj_error *why);
void rj_sender_end_turn(struct rj_sender *sender);

#endif
