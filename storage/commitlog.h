/* The CommitLog's files: equal segments, each named by the log offset of its first byte. This
 * layer knows bytes, not records; segments.h has the files' comings and goings.
 *
 * Everything past the log's end reads as zeros, so that a stale record can never be taken for a
 * live one. A segment is durable, at full size, before a byte is written to it.
 *
 * One thread at a time writes, rolls or cuts; any thread may read, sync or prepare. */
#ifndef RJ_STORAGE_COMMITLOG_H
#define RJ_STORAGE_COMMITLOG_H

#include "common/file_cache.h"
#include "common/log.h"

enum { RJ_UNSYNCED_SEGMENTS_MAX = 16 };

struct rj_commitlog {
    rj_fs *fs;
    const char *directory; /* Borrowed. */
    bool read_only;
    int64_t segment_bytes;
    _Atomic int64_t saved_bytes; /* By the segments that are cold. */
    _Atomic int64_t start;       /* Of the first segment. */
    _Atomic int64_t allocated;   /* The end of the last segment. */
    int64_t dropped_bytes;       /* Just below the start: segments that may still have files. */
    rj_file_cache segments;

    /* The writer's. */
    rj_cached_file *active;
    struct rj_extent litter; /* What a failed write left behind and could not erase. */

    /* Segments stay open from their first write until a sync after their last, since the kernel
     * may forget a write-back error once nobody has the file open. */
    pthread_mutex_t unsynced_lock;
    rj_cached_file *unsynced[RJ_UNSYNCED_SEGMENTS_MAX];
    size_t unsynced_count;

    pthread_mutex_t prepare_lock; /* For making segments and writing zeros. */
    _Atomic int64_t zeroed;       /* Zeros are written only past here, records only before. */
};

void rj_commitlog_init(struct rj_commitlog *log, rj_fs *fs, const char *directory);
void rj_commitlog_destroy(struct rj_commitlog *log);

static inline int64_t rj_segment_start(const struct rj_commitlog *log, int64_t log_offset)
{
    return log_offset - log_offset % log->segment_bytes;
}

static inline int64_t rj_segment_end(const struct rj_commitlog *log, int64_t log_offset)
{
    return rj_segment_start(log, log_offset) + log->segment_bytes;
}

const char *rj_segment_path(const struct rj_commitlog *log, int64_t log_offset, rj_path *path);

/* Reads ascending extents of the log, none of which crosses a segment's end, back to back. Unless
 * `may_wait`, RJ_EAGAIN stands for anything that needs the disk. */
rj_status rj_commitlog_gather(struct rj_commitlog *log, char *out, const struct rj_extent *extents,
                              size_t count, bool may_wait, rj_error *err);

/* Makes segments until one holds `log_offset`. */
rj_status rj_commitlog_prepare(struct rj_commitlog *log, int64_t log_offset, rj_error *err);

/* Writes some zeros ahead of `written`, if few are left. A sync of blocks that were written
 * before needs no commit of the file system's journal, which makes it much faster. */
void rj_commitlog_zero_ahead(struct rj_commitlog *log, int64_t written);

/* Whether a write at `log_offset` must wait for a sync, since too many segments lack one. */
bool rj_commitlog_needs_sync(struct rj_commitlog *log, int64_t log_offset);

/* Writes within one prepared segment. After a failure the bytes are zeros again, or else no later
 * write succeeds until they are. */
rj_status rj_commitlog_write(struct rj_commitlog *log, int64_t log_offset, rj_str bytes,
                             rj_error *err);

/* The writer's: erases what a failed write has left behind the log's end, if anything. */
rj_status rj_commitlog_erase_litter(struct rj_commitlog *log, rj_error *err);

/* Syncs all that was written below `written`. One thread at a time. */
rj_status rj_commitlog_sync(struct rj_commitlog *log, int64_t written, rj_error *err);

/* Syncs a range that an earlier process may have written. It is written again first: after a failed
 * sync the kernel keeps showing pages that the disk lacks, and counts them as clean. */
rj_status rj_commitlog_sync_range(struct rj_commitlog *log, int64_t from, int64_t to,
                                  rj_error *err);

/* The writer has ended its segment. */
void rj_commitlog_seal(struct rj_commitlog *log);

/* Lets go of the segments that were written, synced or not. No write or sync may be under way. */
void rj_commitlog_forget_writes(struct rj_commitlog *log);

#endif
