/* Makes a replica's store follow its master's changes (change.h). One thread; all of it may block.
 *
 * An offset that a consumer commits on a replica is *local*: a lower one from the master does not
 * replace it, and no listing removes it, until the master says that it has taken it. */
#ifndef RJ_STORAGE_MIRROR_H
#define RJ_STORAGE_MIRROR_H

#include <jansson.h>
#include <ramjet/store.h>

#include "storage/change.h"

/* Set the first fields, and zero the rest. */
struct rj_mirror {
    rj_store *store;
    /* Optional. Told of each topic and group that has been made, changed or deleted. */
    void (*on_topic)(void *context, rj_str name);
    rj_status (*on_group)(void *context, rj_str name, rj_error *err);
    void *context;

    bool is_level; /* It has had a whole listing, and the log up to where that was made. */

    /* The mirror's own. */
    bool is_listing;
    json_t *unlisted_topics, *unlisted_groups;
    rj_buf latecomers;
    rj_buf pending_rows;
};

/* Applies whole changes, in order. After a failure, free the mirror and begin with a new listing.
 *
 * A topic whose creation offset differs from the replica's is another topic of the same name, and
 * replaces it. If that happens in a listing, the records of it that the log has already are put in
 * its queues; outside one, the log must have none yet. */
rj_status rj_mirror_apply(struct rj_mirror *mirror, rj_str changes, rj_error *err);

void rj_mirror_free(struct rj_mirror *mirror);

#endif
