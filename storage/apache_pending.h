/* Apache's delayed, timed and transactional messages, which Ramjet keeps and does not deliver. */
#ifndef RJ_STORAGE_APACHE_PENDING_H
#define RJ_STORAGE_APACHE_PENDING_H

#include "storage/engine.h"

#define RJ_SCHEDULE_TOPIC RJ_STR("SCHEDULE_TOPIC_XXXX")

/* What Apache expects as the tag code of a record in that topic, given its default delay levels. */
int64_t rj_apache_due_ms(const struct rj_record *record);

/* Once the store has recovered: warns of such messages, and of those that apacheCompatibility would
 * have kept out. */
void rj_apache_warn_of_pending(rj_store *store);

#endif
