/* How far consumer groups are behind, by their committed offsets. Any thread but an event loop's.
 *
 * A group reads a topic if it has committed an offset in any of its queues, or a member subscribes
 * to it. A group that has been deleted reads nothing, and neither does one while it broadcasts:
 * those consumers keep their offsets to themselves. Filters are not applied, so lag counts messages
 * that the group may pass over. */
#ifndef RJ_CORE_LAG_H
#define RJ_CORE_LAG_H

#include "frontends/core/core.h"

struct rj_lag {
    rj_str group, topic;
    int32_t queue_id;
    int64_t min_offset, max_offset;
    int64_t committed_offset; /* -1 if there is none. */
    int64_t lag;              /* What is left to read; with no commit, all that the queue has. */
    int64_t expired;          /* What has been deleted ahead of the commit. It is not in `lag`. */
    bool is_last;             /* Of this group's queues in this topic. */
};

/* Visits by topic, then by group, then by queue, under no lock. RJ_NO_STR stands for every group,
 * or every topic. */
typedef void rj_lag_visitor(void *context, const struct rj_lag *lag);
rj_status rj_lag_each(rj_core *core, rj_str group, rj_str topic, rj_lag_visitor *visit,
                      void *context, rj_error *err);

/* Their sum; -1 when memory runs out. */
int64_t rj_lag_sum(rj_core *core, rj_str group, rj_str topic);

#endif
