/* Saying again, in Apache's terms, what a master has settled, for as long as it has Apache slaves.
 *
 * They know nothing of the records that settle. So the log gains an op for each settled half, a
 * cancel for each recalled timer, and a copy of each far timer when Apache's own master would roll
 * it. The rest is progress through the lines, which the slaves ask for. */
#ifndef RJ_STORAGE_APACHE_ECHO_H
#define RJ_STORAGE_APACHE_ECHO_H

#include "storage/apache_pending.h"

struct rj_apache_echo *rj_apache_echo_new(void); /* NULL when memory runs out. */
void rj_apache_echo_free(struct rj_apache_echo *echo);

/* About twice a second, from one thread, which may block. Every Apache slave has the log below
 * `slaves_log_offset`. After a pause of some seconds it begins afresh. */
rj_status rj_apache_echo_step(rj_store *store, int64_t slaves_log_offset, rj_error *err);

/* The newest progress whose deliveries all those slaves have; false if there is none. Any thread.
 */
bool rj_apache_echo_progress(rj_store *store, struct rj_apache_progress *progress);

#endif
