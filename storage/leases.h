/* Numbered notes that the layer above wants back after a restart, each for a limited time. The
 * broker keeps its queue locks in them. The store does not read them. Both calls may block. */
#ifndef RJ_STORAGE_LEASES_H
#define RJ_STORAGE_LEASES_H

#include <ramjet/store.h>

#include "storage/change.h"

struct rj_lease {
    uint64_t id;
    int64_t until_ms; /* By the wall clock. */
    rj_str note;      /* Empty to delete the lease. */
};

static inline struct rj_change rj_lease_change(const struct rj_lease *lease)
{
    return (struct rj_change){
        RJ_CHANGE_LEASE, RJ_NO_STR, lease->note, {(int64_t)lease->id, lease->until_ms}};
}

/* Adds to a list of changes. */
void rj_leases_add_change(rj_buf *changes, const struct rj_lease *lease);
/* Applies such a list in order, all or none. On RJ_OK it is on disk. */
rj_status rj_store_change_leases(rj_store *store, const rj_buf *changes, rj_error *err);

/* By rising id, expired ones included. */
typedef void rj_lease_visitor(void *context, const struct rj_lease *lease);
rj_status rj_store_each_lease(rj_store *store, rj_lease_visitor *visit, void *context,
                              rj_error *err);

#endif
