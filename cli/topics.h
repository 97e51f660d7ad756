/* What servers know of a topic. */
#ifndef RJ_CLI_TOPICS_H
#define RJ_CLI_TOPICS_H

#include "cli/question.h"

#define RJ_RETRY_TOPIC "%RETRY%"
#define RJ_DEAD_LETTER_TOPIC "%DLQ%"

static inline bool rj_has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* An object whose keys are the topics that have a route: all, or only those that users made. */
rj_status rj_find_topic_names(struct rj_admin *admin, bool all, json_t **out);

/* `*out` is NULL if the topic has no route. */
rj_status rj_look_for_topic(struct rj_admin *admin, const char *topic, const struct rj_route **out);
/* Checks the name, and fails if it has no route. */
rj_status rj_find_topic(struct rj_admin *admin, const char *topic, const struct rj_route **out);

/* Apache's TopicConfig, or NULL if that broker lacks the topic. */
rj_status rj_find_topic_config(struct rj_admin *admin, const char *address, const char *topic,
                               json_t **out);

/* Appends a row for each queue on a broker: broker, queueId, minOffset, maxOffset, messages and,
 * unless it is empty, lastTimestamp. */
rj_status rj_add_queues(struct rj_admin *admin, const struct rj_route_broker *broker,
                        const char *topic, json_t *rows);
/* Those of all the route's brokers, in order. If `tolerant`, as far as they answer. */
rj_status rj_find_queues(struct rj_admin *admin, const struct rj_route *route, bool tolerant,
                         json_t **rows);

/* The queue that a key of an offsetTable names, as a row with topic, broker and queueId. */
rj_status rj_parse_queue_key(struct rj_admin *admin, const struct rj_route_broker *broker,
                             const char *key, json_t **row);

/* "read-write", "read-only", "write-only" or "none". */
const char *rj_permission_name(int64_t permission);

/* From all the route's masters, and then from every name server. */
rj_status rj_delete_topic(struct rj_admin *admin, const struct rj_route *route);

#endif
