/* Giving dead letters back to their group, through its retry topic, so that no other group sees
 * them. Which have been resent is kept as an offset of RJ_TOOLS_GROUP, as the command does. */
#ifndef RJ_CORE_DEAD_LETTERS_H
#define RJ_CORE_DEAD_LETTERS_H

#include "frontends/core/access.h"

enum { RJ_RESEND_ROUND_MAX_MS = 5000 }; /* Each letter may wait for a sync, or a slave. */

struct rj_dead_letter_count {
    int64_t waiting, resent;
};

/* Zeros for a group that has never had one. */
struct rj_dead_letter_count rj_dead_letters_count(rj_core *core, rj_str group);

/* For a record of a dead letter topic. */
bool rj_dead_letter_is_resent(rj_core *core, const struct rj_record *letter);

/* A resend reads one of the group's topics and writes the other, and an account may list either. */
rj_refusal rj_dead_letters_permit_resend(const struct rj_caller *caller, rj_str group,
                                         rj_error *err);

/* These may block. `sender` becomes the born host. */

/* Resends one of the group's dead letters, and does not mark it. */
rj_refusal rj_dead_letter_resend(rj_core *core, struct rj_host sender, rj_str group,
                                 const struct rj_record *letter, rj_error *err);

/* Resends and marks the oldest that wait, for a few seconds at most. `*count` says how many, after
 * a refusal too. */
rj_refusal rj_dead_letters_resend_waiting(rj_core *core, struct rj_host sender, rj_str group,
                                          int64_t max_count, int64_t *count, rj_error *err);

#endif
