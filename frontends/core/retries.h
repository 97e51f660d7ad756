/* Messages that a consumer has failed. Each comes back through its group's retry topic after a
 * longer delay, until its tries are used up and it goes to the group's dead letter topic. */
#ifndef RJ_CORE_RETRIES_H
#define RJ_CORE_RETRIES_H

#include "frontends/core/access.h"

enum { RJ_GROUP_LIMIT = -1 }; /* In place of a client's limit on tries. */

struct rj_send_back {
    rj_str group;
    int64_t log_offset;
    int32_t delay_level; /* 0 for the next step; negative for no further try. */
    int32_t reconsume_max;
    const struct rj_caller *caller; /* Must be one that may read the message. */
};

/* May block. The copy is stored when it returns. */
rj_refusal rj_retries_send_back(rj_core *core, const struct rj_send_back *request, rj_error *err);

/* Clients also send failed messages to the retry topic themselves. Gives the limit for those. */
int32_t rj_retries_limit(rj_core *core, rj_str retry_topic, int32_t reconsume_max);

struct rj_topic_name {
    char text[RJ_LONG_TOPIC_MAX_BYTES + 8];
};
/* `prefix` is that of retry or of dead letter topics. */
rj_str rj_group_topic(rj_str prefix, rj_str group, struct rj_topic_name *name);
rj_str rj_dead_letter_topic(rj_str retry_topic, struct rj_topic_name *name);

#endif
