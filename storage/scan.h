/* Reading the log in order, and what makes a record sound. */
#ifndef RJ_STORAGE_SCAN_H
#define RJ_STORAGE_SCAN_H

#include "storage/engine.h"

/* From the first 8 bytes at `log_offset`: the size of the record there, or 0 for a sound
 * end-of-segment marker. RJ_ECORRUPT if it is neither. */
rj_status rj_scan_measure(const struct rj_commitlog *log, int64_t log_offset, const char *prefix,
                          size_t *size, rj_error *err);

/* Decodes a record and checks its checksum, and that it was written for this place. */
rj_status rj_scan_check(int64_t log_offset, rj_str bytes, bool stamped, struct rj_record *record,
                        rj_error *err);

/* Prefixes an error with the file and the byte in it. */
void rj_scan_locate(const struct rj_commitlog *log, int64_t log_offset, rj_error *err);

struct rj_scan {
    rj_store *store;
    int64_t log_offset; /* Of the next record. */
    rj_buf window;
    int64_t window_offset;
};

/* The next record, which is good until the next call. RJ_ENOTFOUND where the log ends: at zeros,
 * at `limit` or after the last segment. RJ_ECORRUPT at anything else that is no record. Either way
 * `log_offset` stays there. */
rj_status rj_scan_next(struct rj_scan *scan, int64_t limit, struct rj_record *record,
                       rj_error *err);
void rj_scan_free(struct rj_scan *scan);

#endif
