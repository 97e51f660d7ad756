#include "storage/scan.h"

#include "storage/meta.h"

enum { WINDOW_BYTES = 256 << 10 };

rj_status rj_scan_measure(const struct rj_commitlog *log, int64_t log_offset, const char *prefix,
                          size_t *size, rj_error *err)
{
    int64_t claimed = rj_get_u32(prefix), left = rj_segment_end(log, log_offset) - log_offset;
    uint32_t magic = rj_get_u32(prefix + 4);
    *size = 0;
    if (magic == RJ_SEGMENT_END_MAGIC && claimed == left)
        return RJ_OK;
    if (magic != RJ_RECORD_MAGIC && magic != RJ_RECORD_MAGIC_LONG_TOPIC)
        return rj_error_set(err, RJ_ECORRUPT, "no record begins here");
    if (claimed < RJ_RECORD_MIN_BYTES || claimed + RJ_RECORD_PREFIX_BYTES > left)
        return rj_error_set(err, RJ_ECORRUPT, "a record cannot have %" PRId64 " bytes here",
                            claimed);
    *size = (size_t)claimed;
    return RJ_OK;
}

rj_status rj_scan_check(int64_t log_offset, rj_str bytes, bool stamped, struct rj_record *record,
                        rj_error *err)
{
    RJ_TRY(rj_record_decode(bytes, record, err));
    RJ_TRY(rj_record_verify(bytes.data, record, stamped, err));
    if (record->log_offset != log_offset)
        return rj_error_set(err, RJ_ECORRUPT, "the record was written for log offset %" PRId64,
                            record->log_offset);
    return RJ_OK;
}

void rj_scan_locate(const struct rj_commitlog *log, int64_t log_offset, rj_error *err)
{
    rj_path path;
    rj_error_prefix(err, "%s, byte %" PRId64, rj_segment_path(log, log_offset, &path),
                    log_offset - rj_segment_start(log, log_offset));
}

/* Points `*out` at `size` bytes of the log at the scan's offset, all within one segment. */
static rj_status look(struct rj_scan *scan, size_t size, const char **out, rj_error *err)
{
    struct rj_commitlog *log = &scan->store->log;
    int64_t at = scan->log_offset;
    if (at < scan->window_offset ||
        at + (int64_t)size > scan->window_offset + (int64_t)scan->window.size) {
        size_t left = (size_t)(rj_segment_end(log, at) - at);
        struct rj_extent extent = {at, RJ_MIN(left, RJ_MAX(size, WINDOW_BYTES))};
        rj_buf_clear(&scan->window);
        char *into = rj_buf_reserve(&scan->window, extent.size);
        if (!into)
            return rj_error_nomem(err);
        /* Trouble with a file must not pass for the end of the log. */
        rj_status rc = rj_commitlog_gather(log, into, &extent, 1, true, err);
        if (rc == RJ_ECORRUPT) { /* A cold block that is damaged may lie past what is wanted. */
            extent.size = size;
            rc = rj_commitlog_gather(log, into, &extent, 1, true, err);
        }
        if (rc != RJ_OK)
            return rc == RJ_ENOMEM || (rc == RJ_ECORRUPT && at < scan->store->checkpoint.durable)
                       ? rc
                       : RJ_EIO;
        scan->window.size = extent.size;
        scan->window_offset = at;
    }
    *out = scan->window.data + (at - scan->window_offset);
    return RJ_OK;
}

rj_status rj_scan_next(struct rj_scan *scan, int64_t limit, struct rj_record *record, rj_error *err)
{
    struct rj_commitlog *log = &scan->store->log;
    const char *bytes;
    size_t size = 0;
    while (size == 0) {
        int64_t segment_end = rj_segment_end(log, scan->log_offset);
        if (scan->log_offset >= RJ_MIN(limit, log->allocated))
            return rj_error_set(err, RJ_ENOTFOUND, "the log ends here");
        if (segment_end - scan->log_offset < RJ_RECORD_PREFIX_BYTES)
            return rj_error_set(err, RJ_ECORRUPT, "no record can begin here");
        RJ_TRY(look(scan, RJ_RECORD_PREFIX_BYTES, &bytes, err));
        if (rj_get_u64(bytes) == 0)
            return rj_error_set(err, RJ_ENOTFOUND, "only zeros are here");
        RJ_TRY(rj_scan_measure(log, scan->log_offset, bytes, &size, err));
        if (size == 0)
            scan->log_offset = segment_end;
    }
    RJ_TRY(look(scan, size, &bytes, err));
    bool stamped = rj_stamps_cover(scan->store, scan->log_offset);
    RJ_TRY(rj_scan_check(scan->log_offset, (rj_str){bytes, size}, stamped, record, err));
    scan->log_offset += (int64_t)size;
    return RJ_OK;
}

void rj_scan_free(struct rj_scan *scan)
{
    rj_buf_free(&scan->window);
}
