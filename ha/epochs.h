/* Who wrote which part of a log. Each start as master opens an epoch at the log's end, and a slave
 * copies its master's list before its bytes. So two logs are equal for as far as both have the same
 * epoch, whatever has happened to either since.
 *
 * Nothing here locks or does I/O. */
#ifndef RJ_HA_EPOCHS_H
#define RJ_HA_EPOCHS_H

#include "common/buf.h"

enum { RJ_EPOCHS_MAX = 1024 }; /* The oldest are forgotten. */

struct rj_epoch {
    int64_t term;  /* Rises when the master changes. Name servers prefer the higher. */
    int64_t id;    /* Random, since two masters that know nothing of each other may share a term. */
    int64_t start; /* On a slave it may lie past the log's end. */
};

/* Oldest first. What lies before the first was written by Apache, or is forgotten. */
struct rj_epochs {
    size_t count;
    struct rj_epoch items[RJ_EPOCHS_MAX];
};

/* The latest; 0 if there is none. */
int64_t rj_epochs_term(const struct rj_epochs *epochs);
/* The same among those that have bytes below `end`. */
int64_t rj_epochs_term_below(const struct rj_epochs *epochs, int64_t end);

void rj_epochs_open(struct rj_epochs *epochs, struct rj_epoch epoch);

/* Takes a list from outside. False if it is too long or out of order. */
bool rj_epochs_set(struct rj_epochs *epochs, const int64_t *numbers, size_t count);

/* How far two logs are the same. If they share no epoch that is only as far as neither has one,
 * and the bytes have to show it. */
int64_t rj_epochs_common_end(const struct rj_epochs *ours, int64_t our_end,
                             const struct rj_epochs *theirs, int64_t their_end, bool *share_one);

#endif
