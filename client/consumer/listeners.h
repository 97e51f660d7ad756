/* The threads that call the listener.
 *
 * To wake a thread costs more than a quick listener does, so one thread serves such a listener
 * alone. More are woken while calls are slow, and when messages wait and none has been taken for a
 * millisecond. */
#ifndef RJ_CONSUMER_LISTENERS_H
#define RJ_CONSUMER_LISTENERS_H

#include "client/consumer/consumer.h"

/* These two need no mutex. The stop follows `closing`, also after a start that failed. */
rj_status rj_listeners_start(rj_consumer *consumer, rj_listener_fn *listener, void *context,
                             rj_error *err);
void rj_listeners_stop(rj_consumer *consumer);

bool rj_listeners_include_caller(const struct rj_listeners *listeners); /* Needs no mutex. */

/* On the I/O thread, after `count` messages became ready. Tells whether to signal `offered`. */
bool rj_listeners_notice(struct rj_listeners *listeners, size_t count);

#endif
