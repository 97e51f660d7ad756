/* Pacing a loop under a stream of small writes, as a network card holds back interrupts.
 *
 * A wake-up and its system calls cost several times what a request does. So while a peer goes on
 * sending without waiting for its replies, the loop spaces its turns a little and finds more
 * requests in each. Once the peer is seen to wait, the spacing goes, faster than it came. */
#ifndef RJ_REMOTING_PACE_H
#define RJ_REMOTING_PACE_H

#include <ev.h>
#include <stddef.h>

struct rj_pace {
    size_t most_commands; /* That one read has brought in this turn, */
    int fd;               /* and from where. */
    int credit;           /* Turns are paced while this is positive. */
};

static inline void rj_pace_note_read(struct rj_pace *pace, int fd, size_t commands)
{
    if (commands > pace->most_commands) {
        pace->most_commands = commands;
        pace->fd = fd;
    }
}

/* Once the turn's work is done, but before any reply is sent or connection closed. */
void rj_pace_adjust(struct rj_pace *pace, struct ev_loop *ev);

#endif
