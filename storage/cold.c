#include "storage/cold.h"

#include <lz4.h>
#include <stdlib.h>

#include "common/bytes.h"

#define MAGIC RJ_STR("RJCOLD\0\1") /* The last byte is the version. */

enum {
    HEADER_BYTES = 32,
    ROW_BYTES = 16,
    ROW_CHECKED_BYTES = 12,
    STORED_MAX_BYTES = LZ4_COMPRESSBOUND(RJ_COLD_BLOCK_BYTES),
};

struct block {
    int64_t number; /* Of the one in `plain`, or -1. */
    char plain[RJ_COLD_BLOCK_BYTES];
    char stored[STORED_MAX_BYTES];
};

static int64_t block_count(struct rj_segment_span span)
{
    return (span.size_bytes + RJ_COLD_BLOCK_BYTES - 1) / RJ_COLD_BLOCK_BYTES;
}

static int plain_bytes(struct rj_segment_span span, int64_t number)
{
    return (int)RJ_MIN(RJ_COLD_BLOCK_BYTES, span.size_bytes - number * RJ_COLD_BLOCK_BYTES);
}

static void put_header(char header[HEADER_BYTES], struct rj_segment_span span)
{
    char *at = rj_put_64(rj_put_64(rj_put_str(header, MAGIC), span.start), span.size_bytes);
    at = rj_put_32(at, RJ_COLD_BLOCK_BYTES);
    rj_put_32(at, rj_crc32(0, header, HEADER_BYTES - 4));
}

/* It covers the block's place in the log too, so a block that lands elsewhere does not pass. */
static uint32_t block_crc(struct rj_segment_span span, int64_t number, const char *row,
                          rj_str stored)
{
    char place[8];
    rj_put_64(place, span.start + number * RJ_COLD_BLOCK_BYTES);
    return rj_crc32(rj_crc32(rj_crc32(0, place, sizeof place), row, ROW_CHECKED_BYTES), stored.data,
                    stored.size);
}

rj_status rj_cold_check_header(rj_file *cold, struct rj_segment_span span, rj_error *err)
{
    char found[HEADER_BYTES], expected[HEADER_BYTES];
    RJ_TRY(rj_file_read(cold, found, sizeof found, 0, err));
    put_header(expected, span);
    if (memcmp(found, expected, sizeof found) != 0)
        return rj_error_set(err, RJ_ECORRUPT, "%s has a damaged header, or is another log's",
                            cold->path);
    return RJ_OK;
}

static rj_status read_block(rj_file *cold, struct rj_segment_span span, int64_t number,
                            struct block *block, rj_error *err)
{
    char row[ROW_BYTES];
    RJ_TRY(rj_file_read(cold, row, sizeof row, HEADER_BYTES + number * ROW_BYTES, err));
    int64_t position = rj_get_i64(row);
    uint32_t size = rj_get_u32(row + 8);
    bool sound = position >= HEADER_BYTES && position < INT64_MAX / 2 && size <= STORED_MAX_BYTES;
    if (sound)
        RJ_TRY(rj_file_read(cold, block->stored, size, position, err));
    sound = sound &&
            block_crc(span, number, row, (rj_str){block->stored, size}) ==
                rj_get_u32(row + ROW_CHECKED_BYTES) &&
            LZ4_decompress_safe(block->stored, block->plain, (int)size, RJ_COLD_BLOCK_BYTES) ==
                plain_bytes(span, number);
    if (!sound)
        return rj_error_set(err, RJ_ECORRUPT,
                            "%s: block %" PRId64 ", at log offset %" PRId64 ", is damaged",
                            cold->path, number, span.start + number * RJ_COLD_BLOCK_BYTES);
    block->number = number;
    return RJ_OK;
}

static rj_status copy_extent(rj_file *cold, struct rj_segment_span span, struct rj_extent extent,
                             struct block *block, char *out, rj_error *err)
{
    RJ_ASSERT(extent.offset + (int64_t)extent.size <= span.size_bytes);
    while (extent.size > 0) {
        int64_t number = extent.offset / RJ_COLD_BLOCK_BYTES;
        size_t at = (size_t)(extent.offset % RJ_COLD_BLOCK_BYTES);
        size_t size = RJ_MIN(extent.size, RJ_COLD_BLOCK_BYTES - at);
        if (block->number != number)
            RJ_TRY(read_block(cold, span, number, block, err));
        out = mempcpy(out, block->plain + at, size);
        extent = (struct rj_extent){extent.offset + (int64_t)size, extent.size - size};
    }
    return RJ_OK;
}

rj_status rj_cold_gather(rj_file *cold, struct rj_segment_span span, char *out,
                         const struct rj_extent *extents, size_t count, rj_error *err)
{
    struct block *block = malloc(sizeof *block);
    if (!block)
        return rj_error_nomem(err);
    block->number = -1;
    rj_status rc = RJ_OK;
    for (size_t i = 0; i < count && rc == RJ_OK; out += extents[i++].size)
        rc = copy_extent(cold, span, extents[i], block, out, err);
    free(block);
    return rc;
}

static rj_status go_on(const atomic_bool *wanted, rj_error *err)
{
    return !wanted || *wanted ? RJ_OK : rj_error_set(err, RJ_EAGAIN, "interrupted");
}

static rj_status compress_blocks(rj_file *from, rj_file *to, struct rj_segment_span span,
                                 const atomic_bool *wanted, struct block *block, char *head,
                                 size_t head_bytes, rj_error *err)
{
    int64_t position = (int64_t)head_bytes;
    for (int64_t number = 0; number < block_count(span); number++) {
        RJ_TRY(go_on(wanted, err));
        int plain = plain_bytes(span, number);
        RJ_TRY(rj_file_read(from, block->plain, (size_t)plain, number * RJ_COLD_BLOCK_BYTES, err));
        int size = LZ4_compress_default(block->plain, block->stored, plain, STORED_MAX_BYTES);
        RJ_ASSERT(size > 0);
        char *row = head + HEADER_BYTES + number * ROW_BYTES;
        char *crc_at = rj_put_32(rj_put_64(row, position), size);
        rj_put_32(crc_at, block_crc(span, number, row, (rj_str){block->stored, (size_t)size}));
        RJ_TRY(rj_file_write(to, block->stored, (size_t)size, position, err));
        position += size;
    }
    put_header(head, span);
    return rj_file_write(to, head, head_bytes, 0, err);
}

rj_status rj_cold_compress(rj_file *from, rj_file *to, struct rj_segment_span span,
                           const atomic_bool *wanted, rj_error *err)
{
    size_t head_bytes = HEADER_BYTES + (size_t)block_count(span) * ROW_BYTES;
    struct block *block = malloc(sizeof *block + head_bytes);
    if (!block)
        return rj_error_nomem(err);
    rj_status rc =
        compress_blocks(from, to, span, wanted, block, (char *)(block + 1), head_bytes, err);
    free(block);
    return rc;
}

rj_status rj_cold_expand(rj_file *from, rj_file *to, struct rj_segment_span span,
                         const atomic_bool *wanted, rj_error *err)
{
    struct block *block = malloc(sizeof *block);
    rj_status rc = block ? rj_file_reserve(to, span.size_bytes, err) : rj_error_nomem(err);
    for (int64_t number = 0; number < block_count(span) && rc == RJ_OK; number++) {
        rc = go_on(wanted, err);
        if (rc == RJ_OK)
            rc = read_block(from, span, number, block, err);
        if (rc == RJ_OK)
            rc = rj_file_write(to, block->plain, (size_t)plain_bytes(span, number),
                               number * RJ_COLD_BLOCK_BYTES, err);
    }
    free(block);
    return rc;
}
