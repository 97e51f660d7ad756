/* Adopting the delayed, timed and half messages that wait in a store on which Apache has run.
 *
 * A record waits unless either broker has settled it. Ramjet's part is the set that it last saved,
 * and the records that it wrote after that. Apache's part can only be read once the queues are
 * complete; so the import's commit leaves a note, and the commit of the new set removes it. */
#ifndef RJ_STORAGE_APACHE_ADOPT_H
#define RJ_STORAGE_APACHE_ADOPT_H

#include "storage/apache_survey.h"

/* Part of the import's commit. */
rj_status rj_apache_adoption_put(const struct rj_apache_survey *survey, rj_txn *txn, rj_error *err);

/* Once the log has been replayed. Does nothing unless an import has left its note, or following
 * an Apache master its trail (apache_trail.h). */
rj_status rj_apache_adopt(rj_store *store, rj_error *err);

#endif
