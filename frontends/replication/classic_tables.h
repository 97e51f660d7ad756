/* Making a slave's topics, groups and consumer offsets those of its Apache master, which can only
 * be asked for whole tables. One thread at a time, and none that appends meanwhile. */
#ifndef RJ_REPLICATION_CLASSIC_TABLES_H
#define RJ_REPLICATION_CLASSIC_TABLES_H

#include "common/record.h"
#include "storage/mirror.h"

/* The master had its log up to `log_offset` before it listed the topics. `*is_settled` is false if
 * a topic that it lacks has to stay for now. */
rj_status rj_classic_mirror_topics(struct rj_mirror *mirror, json_t *table, int64_t log_offset,
                                   bool *is_settled, rj_error *err);
rj_status rj_classic_mirror_groups(struct rj_mirror *mirror, json_t *table, rj_error *err);

/* This one may run beside appends. It leaves out those that are progress on the halves. */
rj_status rj_classic_mirror_offsets(rj_store *store, json_t *table, rj_error *err);

/* Whether a record that is about to be appended needs the next call first. */
bool rj_classic_is_unforeseen(rj_store *store, const struct rj_record *record);

/* Gives a record its topic and its queue, with settings that are a guess, and then sets
 * `*is_guess`. Empties a queue that it begins anew. */
rj_status rj_classic_provide(struct rj_mirror *mirror, const struct rj_record *record,
                             int64_t master_min_log_offset, bool *is_guess, rj_error *err);

#endif
