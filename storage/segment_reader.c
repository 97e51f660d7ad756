#include "storage/segment_reader.h"

#include <stdlib.h>

enum { PAGE_BYTES = 4096 };

static void note_flaw(struct rj_segment_reader *reader, const rj_error *why)
{
    if (!reader->flawed)
        reader->flaw = *why;
    reader->flawed = true;
}

static rj_status open_form(struct rj_segment_reader *reader, rj_fs *fs, const char *path,
                           rj_error *err)
{
    RJ_TRY(rj_fs_stat(fs, path, &reader->info, err));
    return rj_file_open(fs, path, RJ_OPEN_READ, &reader->file, err);
}

rj_status rj_segment_reader_open(struct rj_segment_reader *reader, rj_store *store, int64_t start,
                                 rj_error *err)
{
    *reader = (struct rj_segment_reader){.span = {start, store->log.segment_bytes}};
    rj_path plain, cold;
    rj_path_format(&cold, "%s" RJ_COLD_SUFFIX, rj_segment_path(&store->log, start, &plain));
    /* In this order, a segment that is being compressed is found in one form or the other. */
    rj_status rc = open_form(reader, store->fs, plain.text, err);
    if (rc == RJ_ENOTFOUND) {
        rc = open_form(reader, store->fs, cold.text, err);
        reader->cold = rc == RJ_OK;
    }
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return rc;

    rj_error why;
    if (rc == RJ_ENOTFOUND)
        rj_error_format(&why, "%s is missing", plain.text);
    else if (reader->cold)
        rc = rj_cold_check_header(reader->file, reader->span, &why);
    else if (reader->info.size_bytes != reader->span.size_bytes)
        rc = rj_error_set(&why, RJ_ECORRUPT, "%s has %" PRId64 " bytes, not %" PRId64, plain.text,
                          reader->info.size_bytes, reader->span.size_bytes);
    if (rc != RJ_OK)
        note_flaw(reader, &why);
    return RJ_OK;
}

void rj_segment_reader_close(struct rj_segment_reader *reader)
{
    rj_file_close(reader->file);
    reader->file = NULL;
}

static rj_status try_read(struct rj_segment_reader *reader, struct rj_extent extent, char *out,
                          rj_error *err)
{
    if (reader->cold)
        return rj_cold_gather(reader->file, reader->span, out, &extent, 1, err);
    size_t held = (size_t)RJ_MAX(reader->info.size_bytes - extent.offset, 0);
    held = reader->file ? RJ_MIN(held, extent.size) : 0;
    memset(out + held, 0, extent.size - held);
    return held > 0 ? rj_file_read(reader->file, out, held, extent.offset, err) : RJ_OK;
}

rj_status rj_segment_read(struct rj_segment_reader *reader, int64_t log_offset, size_t size,
                          char *out, rj_error *err)
{
    struct rj_extent rest = {log_offset - reader->span.start, size};
    if (try_read(reader, rest, out, NULL) == RJ_OK)
        return RJ_OK;
    /* Again in the smallest units that can fail, to lose no more than is lost. */
    int64_t unit = reader->cold ? RJ_COLD_BLOCK_BYTES : PAGE_BYTES;
    while (rest.size > 0) {
        struct rj_extent part = {rest.offset,
                                 RJ_MIN((size_t)(unit - rest.offset % unit), rest.size)};
        rj_error why;
        rj_status rc = try_read(reader, part, out, &why);
        if (rc == RJ_ENOMEM)
            return rj_error_nomem(err);
        if (rc != RJ_OK) {
            memset(out, 0, part.size);
            note_flaw(reader, &why);
        }
        out += part.size;
        rest = (struct rj_extent){rest.offset + (int64_t)part.size, rest.size - part.size};
    }
    return RJ_OK;
}

rj_status rj_segment_copy_range(struct rj_segment_reader *reader, struct rj_log_range range,
                                rj_file *to, int64_t position, rj_error *err)
{
    char *bytes = malloc(RJ_READ_CHUNK_BYTES);
    rj_status rc = bytes ? RJ_OK : rj_error_nomem(err);
    for (int64_t at = range.from; at < range.to && rc == RJ_OK; at += RJ_READ_CHUNK_BYTES) {
        size_t size = (size_t)RJ_MIN(range.to - at, RJ_READ_CHUNK_BYTES);
        rc = rj_segment_read(reader, at, size, bytes, err);
        if (rc == RJ_OK && (bytes[0] != 0 || memcmp(bytes, bytes + 1, size - 1) != 0))
            rc = rj_file_write(to, bytes, size, position + at - range.from, err);
    }
    free(bytes);
    return rc;
}

rj_status rj_segment_copy_file(struct rj_segment_reader *reader, const char *path, rj_error *err)
{
    /* Whatever its form, the file is read as a plain segment of its own size. */
    struct rj_segment_reader stored = {.file = reader->file, .info = reader->info};
    rj_file *copy;
    RJ_TRY(rj_file_open(reader->file->fs, path, RJ_OPEN_CREATE, &copy, err));
    rj_status rc = rj_file_resize(copy, stored.info.size_bytes, err);
    if (rc == RJ_OK)
        rc = rj_segment_copy_range(&stored, (struct rj_log_range){0, stored.info.size_bytes}, copy,
                                   0, err);
    if (rc == RJ_OK)
        rc = rj_file_set_modified(copy, stored.info.modified_ms, err);
    if (rc == RJ_OK)
        rc = rj_file_sync(copy, err);
    rj_file_close(copy);
    if (stored.flawed)
        note_flaw(reader, &stored.flaw);
    return rc;
}
