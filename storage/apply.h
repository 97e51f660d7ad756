/* The one step by which a record becomes derived state: the same after an append, after a raw
 * append and in recovery. It comes in two halves, so that all that can fail happens before the
 * record is written. Both halves need the state lock, and the append lock or an unopened store. */
#ifndef RJ_STORAGE_APPLY_H
#define RJ_STORAGE_APPLY_H

#include "storage/engine.h"

/* What applying needs to know of a record. */
struct rj_digest {
    struct rj_queue *queue; /* NULL if the record gets no entry. */
    struct rj_entry entry;
    bool reserved;
    bool waits, pinned, settles;
    int32_t settled_bytes;
    rj_pending_id waiting_id, settled_id;
    uint32_t first_key, key_count; /* In a buffer of i32 hashes that the caller keeps. */
};

/* The parts that follow from the record alone. The caller checks `hashes` for failure. Needs no
 * lock. */
struct rj_digest rj_digest_of(const rj_store *store, const struct rj_topic *topic,
                              const struct rj_record *record, uint32_t size_bytes, rj_buf *hashes);

/* False for the kinds of record that get neither an entry nor keys. Needs no lock. */
bool rj_belongs_in_a_queue(const struct rj_record *record);

/* For a new record: reserves its queue's next offset. Negative when memory runs out. */
int64_t rj_apply_reserve(rj_store *store, struct rj_topic *topic, int32_t queue_id,
                         struct rj_digest *digest);

/* For a record that has its offsets already. It gets no entry if its topic was deleted or the
 * queue has it; RJ_ECORRUPT if it would leave a gap in its queue. */
rj_status rj_apply_admit(rj_store *store, const struct rj_record *record, struct rj_digest *digest,
                         rj_buf *hashes, rj_error *err);

/* Takes back either call, for a record that could not be written. */
void rj_apply_cancel(rj_store *store, struct rj_digest *digest);

void rj_apply(rj_store *store, const struct rj_digest *digest, const rj_buf *hashes,
              int64_t store_ms);

/* The topic in whose queues a record of the log belongs, or NULL. */
struct rj_topic *rj_apply_topic_of(rj_store *store, const struct rj_record *record);

#endif
