/* Members of a group that cannot share its queues: they subscribe differently, so each passes over
 * messages that the other wants; or they have one client id, so both take the same share.
 *
 * A rolling change and a reconnection look the same for a while. So a conflict is logged only once
 * both members have been heard after the grace period, and an id counts as shared only once the
 * older connection has been heard after the newer came.
 *
 * All of these need the groups lock. */
#ifndef RJ_CORE_CONFLICTS_H
#define RJ_CORE_CONFLICTS_H

#include "frontends/core/member.h"

/* Compares a member with those that are admitted to its group, and marks all that conflict as
 * contested. Returns the one that it must give way to under refuseConflictingConsumers, or NULL.
 * `*lasting` is one with which a conflict has outlived the grace period, or NULL. */
const struct rj_member *rj_conflicts_survey(struct rj_member *member,
                                            const struct rj_member **lasting);

/* An admitted member that this one conflicts with now, or NULL. */
const struct rj_member *rj_conflicts_rival(const struct rj_member *member);

/* One line that names both clients and what is wrong between them. */
void rj_conflicts_describe(const struct rj_member *member, const struct rj_member *rival,
                           rj_error *out);

/* RJ_REFUSED_PERMISSION, with that line. */
rj_refusal rj_conflicts_refuse(const struct rj_member *member, const struct rj_member *rival,
                               rj_error *err);

/* Whether the group's log line for this kind of conflict is due. If so, the next is not for
 * ten minutes. */
bool rj_conflicts_take_log_turn(const struct rj_member *member, const struct rj_member *rival);

#endif
