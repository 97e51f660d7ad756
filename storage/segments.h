/* The life of the CommitLog's files: finding them, changing their form, and removing the oldest.
 *
 * A segment is plain or cold. Its other form is made under a temporary name, synced and renamed,
 * and only then is the first removed; so a crash leaves one or both, and each is whole.
 *
 * One thread at a time calls those that change files. */
#ifndef RJ_STORAGE_SEGMENTS_H
#define RJ_STORAGE_SEGMENTS_H

#include "storage/commitlog.h"

#define RJ_DRAFT_SUFFIX ".tmp" /* Loading discards such a file. */

/* Finds the segments. Stray files draw a warning; a hole or a wrong size is RJ_ECORRUPT,
 * unless the log is read-only: then they are left for a tool to report. */
rj_status rj_commitlog_load(struct rj_commitlog *log, int64_t segment_bytes,
                            const rj_logger *logger, rj_error *err);

struct rj_segment_info {
    bool is_cold;
    int64_t disk_bytes;
    int64_t modified_ms; /* Its age, which a change of form keeps. */
};

rj_status rj_commitlog_segment_info(const struct rj_commitlog *log, int64_t log_offset,
                                    struct rj_segment_info *info, rj_error *err);
bool rj_commitlog_is_cold(const struct rj_commitlog *log, int64_t log_offset);

/* For a sealed and synced segment. Each does nothing if it has that form already. Compressing
 * gives up with RJ_EAGAIN once `*wanted` is false; that may be NULL. */
rj_status rj_commitlog_compress(struct rj_commitlog *log, int64_t log_offset,
                                const atomic_bool *wanted, rj_error *err);
rj_status rj_commitlog_expand(struct rj_commitlog *log, int64_t log_offset, rj_error *err);

/* Durably removes the first segment. It waits up to `patience_ms` for reads that are under way; one
 * that takes longer still gets its bytes, since it has the file open. After a failure the
 * segment has left the log all the same, and the second call removes what is left of it. */
rj_status rj_commitlog_drop_first(struct rj_commitlog *log, int64_t patience_ms, rj_error *err);
rj_status rj_commitlog_finish_drops(struct rj_commitlog *log, rj_error *err);

/* Removes the segments of a log that holds nothing, and makes its first one at `start`. */
rj_status rj_commitlog_move(struct rj_commitlog *log, int64_t start, rj_error *err);

/* Durably makes `end` the end of the log. No write or sync may be under way. */
rj_status rj_commitlog_cut(struct rj_commitlog *log, int64_t end, rj_error *err);

#endif
