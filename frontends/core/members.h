/* Who is in each consumer group, and what each member subscribes to.
 *
 * A member is a connection. Its subscriptions are its own and each heartbeat replaces them, so a
 * change applies even if the client's clock, which numbers the versions, has gone back.
 *
 * Under refuseConflictingConsumers, a member that conflicts with an earlier one (conflicts.h) is
 * barred: it gets no queues until the conflict is over. A group with barred members always has an
 * admitted one. */
#ifndef RJ_CORE_MEMBERS_H
#define RJ_CORE_MEMBERS_H

#include "frontends/core/member.h"

/* Joins or refreshes a group, creating it and its retry topic where that is allowed. May block;
 * any thread, as long as the client is retained. RJ_REFUSED_PERMISSION means barred. */
rj_refusal rj_members_join(rj_client *client, const struct rj_member_spec *spec, rj_error *err);
void rj_members_leave(rj_client *client, rj_str group);

/* Visits a group's admitted members under the groups lock; RJ_REFUSED_OFFLINE if it has none.
 * Any thread. */
typedef void rj_member_visitor(void *context, const struct rj_member *member);
rj_refusal rj_members_each(rj_core *core, rj_str group, rj_member_visitor *visit, void *context,
                           rj_error *err);
/* The same, with the barred members first. */
rj_refusal rj_members_each_with_barred(rj_core *core, rj_str group, rj_member_visitor *visit,
                                       void *context, rj_error *err);

/* Visits the ids among which `asker` is to divide the group's queues, under the groups lock. */
typedef void rj_id_visitor(void *context, rj_str client_id);
rj_refusal rj_members_each_id(rj_client *asker, rj_str name, rj_id_visitor *visit, void *context,
                              rj_error *err);

/* Whether the client starts new queues from a time; if it is no member, whether the group's latest
 * heartbeat said so. Any thread. */
bool rj_members_start_by_time(rj_client *client, rj_str name);

/* For the lane. */
void rj_members_expire(rj_client *client, int64_t now_ms);
void rj_members_close(rj_client *client);

#endif
