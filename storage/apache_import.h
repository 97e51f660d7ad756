/* Taking over a store that Apache's broker has run on. docs/migrating.md has the rules.
 *
 * Nothing changes until the store is known to be usable. What changes then, before the one commit
 * that is the import, is what Apache's own recovery would drop; so after a crash at any point
 * either broker can go on. The engine's recovery does the rest. */
#ifndef RJ_STORAGE_APACHE_IMPORT_H
#define RJ_STORAGE_APACHE_IMPORT_H

#include <ramjet/store.h>

/* Called with the store locked and LMDB open, before anything is loaded from it. */
rj_status rj_apache_take_over(rj_store *store, rj_error *err);

/* Called once the state is loaded, before recovery changes the log or the queues. */
rj_status rj_apache_mark_running(rj_store *store, rj_error *err);

#endif
