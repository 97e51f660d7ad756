/* How full the store's disks are, against the watermarks, the floor in free bytes and the cap. */
#ifndef RJ_STORAGE_SPACE_H
#define RJ_STORAGE_SPACE_H

#include <ramjet/store.h>
#include <stdbool.h>

struct rj_pressure {
    bool crowded; /* Expired segments go now, not only at deleteWhen. */
    bool forcing; /* The oldest segment goes whatever its age. */
};

/* Looks at the disks, and starts or ends the refusal of appends. Any thread; may block. */
struct rj_pressure rj_space_measure(rj_store *store);

/* The log's disk as last measured, and the watermarks in force, whichever settings they follow
 * from. Never blocks. */
struct rj_disk_use {
    int64_t used_bytes, total_bytes;
    double used_percent, clean_percent, force_percent, refuse_percent;
};
struct rj_disk_use rj_space_disk_use(const rj_store *store);

/* RJ_ENOSPC with the cause while appends are refused. */
rj_status rj_space_admit(rj_store *store, rj_error *err);

/* What the cap is held against: segments, queue entries and the key index. */
int64_t rj_space_store_bytes(const rj_store *store);

#endif
