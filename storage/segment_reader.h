/* One segment as a tool reads it: plain or cold, and in any state. It keeps its bytes when a broker
 * deletes or compresses the segment. Bytes that cannot be read count as zeros. */
#ifndef RJ_STORAGE_SEGMENT_READER_H
#define RJ_STORAGE_SEGMENT_READER_H

#include "storage/cold.h"
#include "storage/engine.h"

enum { RJ_READ_CHUNK_BYTES = 4 * RJ_COLD_BLOCK_BYTES };

struct rj_segment_reader {
    struct rj_segment_span span;
    rj_file *file; /* NULL if the segment is missing. */
    bool cold;
    struct rj_file_info info;
    bool flawed;   /* The file itself is not as it should be. */
    rj_error flaw; /* The first thing found wrong. */
};

/* That the segment is missing is a flaw, not an error. Close it even if this fails. */
rj_status rj_segment_reader_open(struct rj_segment_reader *reader, rj_store *store, int64_t start,
                                 rj_error *err);
void rj_segment_reader_close(struct rj_segment_reader *reader);

/* Fails only for lack of memory. */
rj_status rj_segment_read(struct rj_segment_reader *reader, int64_t log_offset, size_t size,
                          char *out, rj_error *err);

/* Copies a range of the segment's bytes into a file that holds zeros, from byte `position` on. */
rj_status rj_segment_copy_range(struct rj_segment_reader *reader, struct rj_log_range range,
                                rj_file *to, int64_t position, rj_error *err);

/* Copies the file as it is stored, with its age, and syncs the copy. */
rj_status rj_segment_copy_file(struct rj_segment_reader *reader, const char *path, rj_error *err);

#endif
