/* What brokers know of a consumer group. */
#ifndef RJ_CLI_GROUPS_H
#define RJ_CLI_GROUPS_H

#include "cli/topics.h"
#include "common/revival.h"

/* An object with Apache's SubscriptionGroupConfig for each name: of all groups, or of those that
 * users made. Brokers that do not answer are tolerated. */
rj_status rj_find_groups(struct rj_admin *admin, bool all, json_t **out);
/* Checks the name, and fails if no broker has the group. `config` may be NULL. */
rj_status rj_find_group(struct rj_admin *admin, const char *group, json_t **config);

/* One broker's ConsumerConnection, or NULL if the group has no member there. */
rj_status rj_find_connections(struct rj_admin *admin, const char *address, const char *group,
                              json_t **out);

/* Over all brokers, tolerantly: {members: [{clientId, address, language, conflict?, refused?}],
 * subscriptions: [{topic, type, expression}], model?}. */
rj_status rj_find_members(struct rj_admin *admin, const char *group, json_t **out);

/* Appends a row for each queue on a broker: topic, broker, queueId, offset, maxOffset, lag and
 * perhaps consumedTimestamp. A NULL `topic` stands for those in which the group has offsets. */
rj_status rj_add_progress(struct rj_admin *admin, const struct rj_route_broker *broker,
                          const char *group, const char *topic, json_t *rows);
/* Over all brokers, tolerantly and in order; also for the topics that `members` subscribe to. */
rj_status rj_find_progress(struct rj_admin *admin, const char *group, const json_t *members,
                           json_t **rows);

/* The topics of such rows, but for the retry topic, as a new array. */
json_t *rj_own_topics(const json_t *rows);

/* The queues of the group's dead letters, as rj_add_queues gives them, each also with `offset`, the
 * first that has not been resent, and `waiting`. `*route` is NULL if it never had any. */
rj_status rj_find_dead_letters(struct rj_admin *admin, const char *group,
                               const struct rj_route **route, json_t **rows);

#endif
