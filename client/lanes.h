/* Keeps queued sends that are pinned to one queue in their order: each goes only when the one
 * before it has ended. Were two under way, the first could be tried again behind the second, and
 * Apache stores a connection's sends in any order. For the I/O thread. */
#ifndef RJ_CLIENT_LANES_H
#define RJ_CLIENT_LANES_H

#include "client/sender.h"

/* Begins the attempts of a send that has its queue, now or in its turn. */
void rj_lanes_enter(struct rj_send *send);

/* The send has ended, and has its status. Any thread, if it entered no lane. */
void rj_lanes_leave(struct rj_send *send);

#endif
