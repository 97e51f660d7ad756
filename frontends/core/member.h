/* One member of a consumer group: what its last heartbeat said, compiled. */
#ifndef RJ_CORE_MEMBER_H
#define RJ_CORE_MEMBER_H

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
    rj_str topic; /* First, so that rj_str_order serves. */
    int64_t version;
    rj_filter *filter;
    char *fault;          /* Why the expression did not compile, or NULL. */
    uint64_t fingerprint; /* Of topic and filter; 0 for one in which members may differ. */
};

/* Under the groups lock. */
struct rj_member {
    struct rj_group *group;
    rj_client *client;
    rj_list group_link, client_link;
    rj_str client_id;
    int message_model, consume_from, consume_type, language, version;
    uint64_t fingerprint; /* Of the model and all subscriptions. */
    int64_t heard_ns;
    int64_t named_ns, subscribed_ns; /* Since when it has had this id, and this fingerprint. */
    bool barred;                     /* It is in the group's `barred`, not in its `members`. */
    bool contested;                  /* Unless this is set, it conflicts with no other. */
    bool notice_due;
    size_t bytes;
    size_t subscription_count;
    struct rj_subscription subscriptions[]; /* By topic. The strings follow. */
};

/* Makes one that is in no group yet. Whatever it returns, the caller frees `*out`. */
rj_refusal rj_member_new(const struct rj_member_spec *spec, struct rj_member **out, rj_error *err);
void rj_member_free(struct rj_member *member); /* Takes NULL. */
rj_refusal rj_member_refuse_too_much(rj_error *err);

/* Both may give NULL. */
struct rj_member *rj_member_of(const rj_client *client, const struct rj_group *group);
const struct rj_subscription *rj_member_subscription(const struct rj_member *member, rj_str topic);

#endif
