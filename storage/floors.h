/* Raising queues' floors, which is how a message leaves its queue. Its bytes go later, with their
 * segment. Any thread; these may block. */
#ifndef RJ_STORAGE_FLOORS_H
#define RJ_STORAGE_FLOORS_H

#include "storage/change.h"
#include "storage/engine.h"

/* References to all topics, so that a long walk needs no lock. */
rj_status rj_topics_snapshot(rj_store *store, rj_buf *topics, rj_error *err);
void rj_topics_release(rj_buf *topics);

/* Each adds to `*unconsumed` the messages that go and that some group, or every group, has not
 * consumed. A topic that is deleted meanwhile is no error. */
rj_status rj_floors_raise_to_log(rj_store *store, struct rj_topic *topic, int64_t log_offset,
                                 int64_t *unconsumed, rj_error *err);
rj_status rj_floors_raise_to_time(rj_store *store, struct rj_topic *topic, int64_t store_ms,
                                  int64_t *unconsumed, rj_error *err);

/* Under the state lock. */
static inline struct rj_change rj_floor_change(const struct rj_queue *queue)
{
    const struct rj_topic *topic = queue->topic;
    return (struct rj_change){
        RJ_CHANGE_FLOOR,
        topic->name,
        RJ_NO_STR,
        {queue->id, queue->entries.floor, topic->created_log_offset, queue->entries.next}};
}

/* On a replica: takes over such a floor of the master's. */
rj_status rj_floors_follow(rj_store *store, const struct rj_change *change, rj_error *err);

/* Whether any queue of the topic still has a message below `log_offset`. */
rj_status rj_floors_reach_below(rj_store *store, struct rj_topic *topic, int64_t log_offset,
                                bool *reach, rj_error *err);

/* Removes the topic's queue files that lie wholly below a saved floor, but never a queue's last,
 * from which Apache learns its next offset. Adds the bytes of the entries above the floors to
 * `*bytes`. */
rj_status rj_floors_trim_files(rj_store *store, struct rj_topic *topic, int64_t *bytes,
                               rj_error *err);

#endif
