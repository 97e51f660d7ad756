/* Making LMDB's tables from a survey, Apache's JSON files and what Ramjet knew before.
 *
 * A file that is absent, or as Ramjet last saw it, leaves its table alone. Another replaces it, if
 * Ramjet had stopped cleanly. If not, Apache began from stale files, and the two are merged: what
 * only Ramjet knew is kept, Apache's settings win, and so does the higher consumer offset. */
#ifndef RJ_STORAGE_APACHE_TABLES_H
#define RJ_STORAGE_APACHE_TABLES_H

#include "storage/apache_files.h"
#include "storage/apache_survey.h"

struct rj_apache_tables {
    struct rj_apache_json files[RJ_APACHE_TABLES]; /* With no root if a file has no news. */
    bool merges;
};

/* Reads and checks the files, and tells the survey which topics are listed. */
rj_status rj_apache_tables_load(struct rj_apache_tables *tables, const struct rj_apache_mark *mark,
                                struct rj_apache_survey *survey, rj_error *err);
void rj_apache_tables_free(struct rj_apache_tables *tables);

/* Goes on numbering the queues whose end Apache could not know, since it was in no file. */
rj_status rj_apache_tables_keep_numbering(const struct rj_apache_tables *tables,
                                          struct rj_apache_survey *survey, rj_error *err);

/* Replaces the topics, queues, groups and offsets. It takes the files apart, so call it once. */
rj_status rj_apache_tables_put(struct rj_apache_tables *tables,
                               const struct rj_apache_survey *survey, rj_txn *txn, rj_error *err);

/* Reads a TopicConfig. Its attributes replace what `text` holds, which may fail. */
struct rj_topic_conf rj_apache_topic_conf(rj_str name, const json_t *json, rj_buf *text);

/* Reads one member of a group's offsets. Negative if it is not a queue's id with an offset. */
int64_t rj_apache_queue_offset(const json_t *offsets, const char *key, int32_t *queue_id);

#endif
