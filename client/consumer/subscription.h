/* What the consumer wants of one topic, and its share of that topic's queues. */
#ifndef RJ_CONSUMER_SUBSCRIPTION_H
#define RJ_CONSUMER_SUBSCRIPTION_H

#include "client/consumer/errand.h"

enum { RJ_EXPRESSION_MAX_BYTES = 65536 };

struct rj_selection {
    char *expression;
    bool is_sql;
    rj_buf tags; /* Of rj_str, into `expression`, by rj_str_order. Empty for all. */
    int64_t version;
};

struct rj_subscription {
    rj_consumer *consumer;
    rj_list link;
    struct rj_selection selection;
    bool active;            /* It may take queues. Otherwise it has yet to join, or has ended. */
    bool ended;             /* It is freed when its last claim has gone. */
    struct rj_route *route; /* Or NULL. */
    struct rj_route *first_route; /* What there was when it joined, or NULL. */
    int64_t joined_ms;
    struct rj_claim *claims;

    /* For rebalance.c. */
    bool unbalanced; /* The share must be worked out again. */
    bool considered; /* That was tried at least once. */
    struct rj_errand *census;
    size_t census_failures;
    ev_timer timer;

    char topic[];
};

/* Also finds one that has ended. */
struct rj_subscription *rj_subscription_find(rj_consumer *consumer, rj_str topic);
/* It must have no claims. On the I/O thread. */
void rj_subscription_free(struct rj_subscription *subscription);
void rj_subscription_end(struct rj_subscription *subscription);

/* Brokers compare only the hashes of tags. */
bool rj_subscription_wants(const struct rj_subscription *subscription, const rj_received *message);

/* Adds the array `key` of SubscriptionData. */
void rj_subscriptions_describe(rj_consumer *consumer, const char *key, rj_buf *json);

/* Subscribes to the group's retry topic. Needs `changing`, and not the mutex. */
rj_status rj_subscriptions_add_retries(rj_consumer *consumer, rj_error *err);

/* Checks the subscriptions that are not yet active with the servers, joins the group, and waits
 * until they have settled. Needs `changing`, and not the mutex. */
rj_status rj_subscriptions_join(rj_consumer *consumer, rj_error *err);

/* rebalance.c */

void rj_rebalance_init(struct rj_subscription *subscription);
/* Any thread. */
void rj_rebalance_soon(struct rj_subscription *subscription);
/* On the I/O thread. Frees a subscription that has ended and has no claims. */
void rj_rebalance_advance(struct rj_subscription *subscription);

#endif
