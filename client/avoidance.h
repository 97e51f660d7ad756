/* The brokers that a producer keeps away from for a while, and the choice of a queue in turn. */
#ifndef RJ_CLIENT_AVOIDANCE_H
#define RJ_CLIENT_AVOIDANCE_H

#include "client/route.h"

/* All zeros avoids nobody. */
struct rj_avoidance {
    rj_buf brokers;
};

/* How long the Java client avoids a broker that took this long to answer. */
int64_t rj_avoidance_for_latency(int64_t latency_ms);

/* Never shortens an earlier term. Does nothing if memory runs out. */
void rj_avoid(struct rj_avoidance *avoidance, const char *broker_name, int64_t until_ms);

/* The first writable queue from `*turn` on whose broker is not avoided, or else the one that is
 * avoided for the least time. `failed_broker`, unless NULL, is the last choice of all. Moves
 * `*turn` past it. The route has writable queues. */
const rj_message_queue *rj_next_queue(struct rj_avoidance *avoidance, const struct rj_route *route,
                                      size_t *turn, const char *failed_broker, int64_t now_ms);

void rj_avoidance_free(struct rj_avoidance *avoidance);

#endif
