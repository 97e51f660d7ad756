/* A cold segment: a sealed segment rewritten as LZ4 blocks, each with a checksum, behind a table
 * that finds any of them with one read. docs/store-format.md has the layout. */
#ifndef RJ_STORAGE_COLD_H
#define RJ_STORAGE_COLD_H

#include <stdatomic.h>

#include "common/fs.h"

#define RJ_COLD_SUFFIX ".lz4"
enum { RJ_COLD_BLOCK_BYTES = 64 << 10 };

/* Which segment a file holds. */
struct rj_segment_span {
    int64_t start, size_bytes;
};

/* Reads ascending extents of the segment, back to back. RJ_ECORRUPT names a damaged block. */
rj_status rj_cold_gather(rj_file *cold, struct rj_segment_span span, char *out,
                         const struct rj_extent *extents, size_t count, rj_error *err);

rj_status rj_cold_check_header(rj_file *cold, struct rj_segment_span span, rj_error *err);

/* Each fills an empty file from the other form; the caller syncs it. RJ_EAGAIN once `*wanted` is
 * false; it may be NULL. */
typedef rj_status rj_cold_rewrite(rj_file *from, rj_file *to, struct rj_segment_span span,
                                  const atomic_bool *wanted, rj_error *err);
rj_cold_rewrite rj_cold_compress, rj_cold_expand;

#endif
