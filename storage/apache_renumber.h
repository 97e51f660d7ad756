/* Following an Apache master that has forgotten queues.
 *
 * Its log does not say that a topic was deleted. Either the topic is missing from its table, or a
 * queue counts from 0 again. For the thread that appends the master's records, or one that keeps it
 * from doing so. */
#ifndef RJ_STORAGE_APACHE_RENUMBER_H
#define RJ_STORAGE_APACHE_RENUMBER_H

#include "storage/engine.h"

/* Before a record numbered 0 is appended. If its queue has had messages, empties it, and with it
 * the queues that must be of the same deleted topic. Where it cannot tell, it keeps them. */
rj_status rj_apache_renumber(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                             int64_t master_min_log_offset, rj_error *err);

/* For a topic that the master's table lacked when its log had reached `log_offset`: deletes it,
 * unless it has later records. One that had messages leaves an unlisted topic behind, from which a
 * successor learns where in the log it begins. */
rj_status rj_apache_retire(rj_store *store, rj_str name, int64_t log_offset, bool *is_deleted,
                           rj_error *err);

/* rj_store_put_topics, but a topic that succeeds none owns the log from its start, as after an
 * import. So all slaves of one master agree on that, whenever they hear of it. */
rj_status rj_apache_put_topics(rj_store *store, struct rj_topic_conf *confs, size_t count,
                               rj_error *err);

#endif
