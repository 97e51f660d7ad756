/* A send is tried until it is stored, or its attempts or its time are used up. Each send here has
 * its topic and a route. */
#ifndef RJ_CLIENT_ATTEMPTS_H
#define RJ_CLIENT_ATTEMPTS_H

#include "client/sender.h"

/* On the I/O thread. */
void rj_attempt(struct rj_send *send);

/* On the thread that waits for the send. It makes the first attempt itself if it can get a line,
 * and leaves what remains to the I/O thread. */
void rj_attempt_directly(struct rj_send *send);

/* Tells whoever is to be told. `send->why` has the cause of a failure. */
void rj_send_finish(struct rj_send *send, rj_status status);

#endif
