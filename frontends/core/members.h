/* Who is in each consumer group, and what each member subscribes to.
 *
 * A member is a connection. Its subscriptions are its own and each heartbeat replaces them, so a
 * change applies even if the client's clock, which numbers the versions, has gone back. */
#ifndef RJ_CORE_MEMBERS_H
#define RJ_CORE_MEMBERS_H

#include "frontends/core/filter.h"
#include "frontends/core/groups.h"
#include "frontends/core/lane.h"

enum {
    RJ_CLIENT_ID_MAX_BYTES = 1024,
    RJ_MEMBERSHIP_MAX_BYTES = 8 << 20, /* Of all that one connection has subscribed to. */
    RJ_MEMBER_TIMEOUT_MS = 120000,
};

/* The values are Apache's ordinals. */
enum rj_message_model { RJ_BROADCASTING, RJ_CLUSTERING };
enum { RJ_CONSUME_FROM_TIMESTAMP = 5 };

struct rj_subscription_spec {
    rj_str topic, type, expression;
    int64_t version;
};

/* One group's part of a heartbeat. The core only reports the last three. */
struct rj_member_spec {
    rj_str group, client_id;
    const struct rj_subscription_spec *subscriptions;
    size_t subscription_count;
    int message_model;
    int consume_from;
    int consume_type, language, version;
};

struct rj_subscription {
    rj_str topic;
    int64_t version;
    bool usable; /* The expression compiled. */
    rj_filter *filter;
};

/* Under the groups lock. */
struct rj_member {
    struct rj_group *group;
    rj_client *client;
    rj_list group_link, client_link;
    rj_str client_id;
    int message_model, consume_from, consume_type, language, version;
    int64_t heard_ms;
    bool notice_due;
    size_t bytes;
    size_t subscription_count;
    struct rj_subscription subscriptions[]; /* By topic. The strings follow. */
};

/* Joins or refreshes a group, creating it and its retry topic where that is allowed. May block;
 * any thread, as long as the client is retained. */
rj_refusal rj_members_join(rj_client *client, const struct rj_member_spec *spec, rj_error *err);
void rj_members_leave(rj_client *client, rj_str group);

/* Visits a group's members under the groups lock; RJ_REFUSED_OFFLINE if it has none. Any thread. */
typedef void rj_member_visitor(void *context, const struct rj_member *member);
rj_refusal rj_members_each(rj_core *core, rj_str group, rj_member_visitor *visit, void *context,
                           rj_error *err);

/* The filter for a pull that relies on heartbeats: the client's own, or else the group's newest.
 * The caller releases it. */
rj_refusal rj_members_filter(rj_client *client, rj_str group, rj_str topic, int64_t version,
                             rj_filter **out, rj_error *err);

/* Whether the client starts new queues from a time; if it is no member, whether the group's latest
 * heartbeat said so. Any thread. */
bool rj_members_start_by_time(rj_client *client, rj_str name);

/* For the lane. */
void rj_members_expire(rj_client *client, int64_t now_ms);
void rj_members_close(rj_client *client);

#endif
