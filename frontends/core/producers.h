/* The producers that heartbeats have announced, found by group for transaction checks and by
 * client id for replies. A producer is one group on one connection. It ends when it unregisters,
 * when the connection closes, or after RJ_MEMBER_TIMEOUT_MS with no heartbeat. */
#ifndef RJ_CORE_PRODUCERS_H
#define RJ_CORE_PRODUCERS_H

#include "frontends/core/access.h"
#include "frontends/core/lane.h"

enum {
    RJ_PRODUCERS_PER_CLIENT_MAX = 4096,
    RJ_PRODUCERS_MAX = 200000,
    /* With this much on its way to one client, or to all, no further check is sent. */
    RJ_CHECKS_PER_CLIENT_MAX_BYTES = 512 << 10,
    RJ_CHECKS_MAX_BYTES = 64 << 20,
};

struct rj_producer_info {
    rj_str group, client_id;
    int language, version; /* The core only reports these. */
};

/* Adds or refreshes a producer. It is asked only about topics that `caller` may publish to. Any
 * thread, as long as the client is retained. */
rj_refusal rj_producers_join(rj_client *client, const struct rj_producer_info *info,
                             const struct rj_caller *caller, rj_error *err);
void rj_producers_leave(rj_client *client, rj_str group);

/* Whether a check could be sent now, after others of `promised_bytes`. Any thread. */
enum rj_readiness { RJ_PRODUCERS_ABSENT, RJ_PRODUCERS_BUSY, RJ_PRODUCERS_READY };
enum rj_readiness rj_producers_readiness(rj_core *core, rj_str group, rj_str topic,
                                         size_t promised_bytes);

/* Copies one encoded record and hands it to on_check for the group's next producer in turn,
 * preferring those with room. Only the caller's look at readiness bounds what is under way. Any
 * thread. */
void rj_producers_check(rj_core *core, rj_str group, rj_str topic, rj_str record);

/* Under the groups lock. The connection on which that id was heard last, or NULL. */
rj_client *rj_producers_find(const rj_core *core, rj_str client_id);

/* Visits under the groups lock the producers of `group`, or of all groups, one group after
 * another, for RJ_NO_STR. Tells whether there was any. Any thread. */
typedef void rj_producer_visitor(void *context, const rj_client *client,
                                 const struct rj_producer_info *info, int64_t silent_ms);
bool rj_producers_each(rj_core *core, rj_str group, rj_producer_visitor *visit, void *context);

/* For the lane. INT64_MAX ends them all. */
void rj_producers_expire(rj_client *client, int64_t now_ms);

#endif
