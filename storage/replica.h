/* The log as replication sees it: bytes to copy out and in, and a limit on what is confirmed. */
#ifndef RJ_STORAGE_REPLICA_H
#define RJ_STORAGE_REPLICA_H

#include <ramjet/store.h>

#include "common/fs.h"

/* The layer above's, in the store's directory. What may lose messages removes it. */
#define RJ_MEMBER_FILE "ramjet/member"

/* Left by a repair: the log has holes that a master may not have. */
#define RJ_REPAIRED_FILE "ramjet/repaired"

struct rj_log_state {
    int64_t start, written, confirmed;
    int64_t kept; /* What the flush mode promises, whatever the limit. */
    int64_t segment_bytes;
    bool is_damaged; /* A read has met a bad record. */
    bool was_torn;   /* It ended in one when it was opened, which may have been damage too. */
};

/* These two never block. */
struct rj_log_state rj_store_log_state(const rj_store *store);
/* Confirms nothing more past `log_offset`, where a record begins; INT64_MAX for no limit. */
void rj_store_limit_confirmed(rj_store *store, int64_t log_offset);

/* The calls below may block. */

/* Ends a replica's time as one: it writes records of its own from now on. */
rj_status rj_store_lead(rj_store *store, rj_error *err);
/* Has a master write nothing of its own any more, not even as it closes. */
void rj_store_resign(rj_store *store);

/* Adds the log's bytes from `log_offset` on, short of `end`: as many as lie in one segment and are
 * all stamped or all not. */
rj_status rj_store_read_raw(rj_store *store, int64_t log_offset, int64_t end, rj_buf *out,
                            bool *stamped, rj_error *err);
rj_status rj_store_checksum(rj_store *store, int64_t from, int64_t to, uint32_t *crc,
                            rj_error *err);
/* Checks each record that begins in the segments of that range, and before its end. */
rj_status rj_store_verify(rj_store *store, int64_t from, int64_t to, rj_error *err);

/* Copies the log from `log_offset` on to a new file in ramjet/, durably, and names that. */
rj_status rj_store_copy_tail(rj_store *store, int64_t log_offset, rj_path *path, rj_error *err);

/* Moves a log that is empty to the start of another segment. */
rj_status rj_store_begin_at(rj_store *store, int64_t log_offset, rj_error *err);

/* Takes a master's log in pieces that are cut anywhere. Set the first fields, and zero the rest. */
struct rj_inflow {
    rj_store *store;
    int64_t received; /* The log offset of the next piece: at first, the log's end. */
    /* Optional. Sees bytes that begin at the log's end, and may lower `*size`, the number that
     * are offered to the log now. The others come again. */
    rj_status (*vet)(void *context, rj_str bytes, size_t *size, rj_error *err);
    void *context;

    rj_buf partial; /* The beginning of a record. */
};

/* Appends what is whole. RJ_ECORRUPT at a bad record, or if the piece is not the next. */
rj_status rj_inflow_add(struct rj_inflow *inflow, int64_t log_offset, rj_str bytes, bool stamped,
                        rj_error *err);
void rj_inflow_free(struct rj_inflow *inflow);

/* One list of i64 that the layer above keeps in the store. Saving is durable. */
rj_status rj_store_load_history(rj_store *store, rj_buf *numbers, rj_error *err);
rj_status rj_store_save_history(rj_store *store, const rj_buf *numbers, rj_error *err);

#endif
