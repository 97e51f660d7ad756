/* A letter carries work from any thread to a client, on the client's own loop. The client is kept
 * until its letters have arrived, even if its connection closes first. */
#ifndef RJ_CORE_LETTERS_H
#define RJ_CORE_LETTERS_H

#include "frontends/core/lane.h"

/* Embed it in what it carries, and set `bytes` and `arrive`. */
struct rj_letter {
    rj_task task;
    rj_client *to;
    size_t bytes; /* Above 0. It counts against the client and the core while on its way. */
    void (*arrive)(struct rj_letter *letter); /* May free the letter or post it again. */
};

/* Under the groups lock, to a client that is not closed. The poster sets its own limits. */
void rj_letter_post(struct rj_letter *letter, rj_client *to);

/* Tells posters on other threads whether the client is congested now. */
void rj_letters_note_congestion(rj_client *client);

/* For the lane, once the client is marked closed. */
void rj_letters_close(rj_client *client);

#endif
