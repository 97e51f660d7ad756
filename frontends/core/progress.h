/* A group's place in a queue: committing it, and where a group that has none should start. */
#ifndef RJ_CORE_PROGRESS_H
#define RJ_CORE_PROGRESS_H

#include "frontends/core/lane.h"

struct rj_place {
    rj_str group, topic;
    int32_t queue_id;
};

/* The offset may go backwards. It is on disk within a second, unless a reset has outdated it. */
rj_refusal rj_progress_commit(rj_core *core, struct rj_place place, int64_t queue_offset,
                              rj_error *err);

/* Takes over an offset that was committed on a slave, if it is further on. Gives the one that then
 * stands, or -1. */
int64_t rj_progress_merge(rj_core *core, struct rj_place place, int64_t queue_offset);

/* The committed offset. Failing that, and if `may_guess`, 0 for a queue that is still young, so
 * that a new group gets what was sent just before it joined. The only refusal is
 * RJ_REFUSED_NO_OFFSET: on any error, some clients skip to the queue's end. May block; any thread,
 * as long as the client is retained. */
rj_refusal rj_progress_query(rj_client *client, struct rj_place place, bool may_guess,
                             int64_t *queue_offset, rj_error *err);

/* Adds the names of the topics in which a group has offsets, with ';' between them. May block. */
void rj_progress_topics(rj_core *core, rj_str group, rj_buf *names);

/* Whether the group has members, and none of them subscribes to the topic. Any thread. */
bool rj_progress_is_abandoned(rj_core *core, rj_str group, rj_str topic);

#endif
