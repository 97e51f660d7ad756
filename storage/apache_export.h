/* The files that only Apache's broker reads: config/ and the checkpoint. A clean stop writes them,
 * and removes `abort`, so that Apache can open the store. */
#ifndef RJ_STORAGE_APACHE_EXPORT_H
#define RJ_STORAGE_APACHE_EXPORT_H

#include <ramjet/store.h>

#include "common/buf.h"

/* Every tail has been filed, and no other thread uses the store. */
struct rj_handback;
rj_status rj_apache_export(rj_store *store, const struct rj_handback *handback, rj_error *err);

/* Apache's tables have one form in their files and on the wire. Any thread; may block. */
typedef rj_status rj_apache_table(rj_store *store, rj_buf *out, rj_error *err);
rj_apache_table rj_apache_topics, rj_apache_groups;
/* For slaves. Those on the halves are of rj_apache_echo_progress. */
rj_apache_table rj_apache_offsets;
rj_status rj_apache_table_json(rj_store *store, rj_apache_table *table, rj_buf *out, rj_error *err);

#endif
