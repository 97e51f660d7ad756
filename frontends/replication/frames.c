#include "frontends/replication/frames.h"

#include <lz4.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "storage/change.h"

enum { AT_KIND = 4, AT_FLAGS = 5, AT_CRC = 8, RAW_SIZE_BYTES = 4 };
enum { COMPRESS_MIN_BYTES = 256, WAIT_MAX_MS = 30000 };

static uint32_t crc_of(const char *frame, size_t payload_size)
{
    return rj_crc32(rj_crc32(0, frame, AT_CRC), frame + RJ_FRAME_HEAD_BYTES, payload_size);
}

size_t rj_frames_begin(rj_buf *out)
{
    size_t start = out->size;
    rj_buf_extend(out, RJ_FRAME_HEAD_BYTES);
    return start;
}

/* Returns the new size, which is the old one unless it has helped. */
static size_t compress(char *payload, size_t size, rj_buf *scratch)
{
    rj_buf_clear(scratch);
    char *packed = size >= COMPRESS_MIN_BYTES ? rj_buf_reserve(scratch, size) : NULL;
    int packed_size =
        packed ? LZ4_compress_default(payload, packed, (int)size, (int)size - RAW_SIZE_BYTES - 1)
               : 0;
    if (packed_size <= 0)
        return size;
    memcpy(rj_put_32(payload, (uint32_t)size), packed, (size_t)packed_size);
    return RAW_SIZE_BYTES + (size_t)packed_size;
}

void rj_frames_end(rj_buf *out, size_t start, enum rj_frame_kind kind, int flags, rj_buf *scratch)
{
    if (out->failed)
        return;
    char *frame = out->data + start;
    size_t raw_size = out->size - start - RJ_FRAME_HEAD_BYTES;
    size_t size = scratch ? compress(frame + RJ_FRAME_HEAD_BYTES, raw_size, scratch) : raw_size;
    out->size -= raw_size - size;
    rj_put_32(rj_put_32(frame, (uint32_t)size), 0);
    frame[AT_KIND] = (char)kind;
    frame[AT_FLAGS] = (char)(flags | (size < raw_size ? RJ_FLAG_LZ4 : 0));
    rj_put_32(frame + AT_CRC, crc_of(frame, size));
}

void rj_frames_put(rj_buf *out, enum rj_frame_kind kind, int flags, rj_str payload)
{
    size_t start = rj_frames_begin(out);
    rj_buf_add_str(out, payload);
    rj_frames_end(out, start, kind, flags, NULL);
}

void rj_frames_put_number(rj_buf *out, enum rj_frame_kind kind, int flags, int64_t number)
{
    char bytes[sizeof number];
    rj_put_64(bytes, number);
    rj_frames_put(out, kind, flags, (rj_str){bytes, sizeof bytes});
}

void rj_frames_put_changes(rj_buf *out, rj_str changes, rj_buf *scratch)
{
    while (changes.size > 0) {
        size_t size = 0, start = rj_frames_begin(out);
        while (size < changes.size && size < RJ_PIECE_BYTES)
            size += rj_change_size(changes.data + size);
        rj_buf_add(out, changes.data, size);
        rj_frames_end(out, start, RJ_FRAME_CHANGES, 0, scratch);
        changes = (rj_str){changes.data + size, changes.size - size};
    }
}

static rj_status expand(rj_str *payload, rj_buf *scratch, rj_error *err)
{
    size_t size = payload->size > RAW_SIZE_BYTES ? rj_get_u32(payload->data) : SIZE_MAX;
    rj_buf_clear(scratch);
    if (size <= RJ_PAYLOAD_MAX_BYTES && !rj_buf_extend(scratch, size))
        return rj_error_nomem(err);
    if (size > RJ_PAYLOAD_MAX_BYTES ||
        LZ4_decompress_safe(payload->data + RAW_SIZE_BYTES, scratch->data,
                            (int)payload->size - RAW_SIZE_BYTES, (int)size) != (int)size)
        return rj_error_set(err, RJ_ECORRUPT, "a frame cannot be expanded");
    *payload = rj_buf_str(scratch);
    return RJ_OK;
}

rj_status rj_frames_decode(rj_str input, rj_buf *scratch, struct rj_replica_frame *frame,
                           size_t *size, rj_error *err)
{
    *frame = (struct rj_replica_frame){0};
    *size = 0;
    if (input.size < RJ_FRAME_HEAD_BYTES)
        return RJ_OK;
    size_t payload_size = rj_get_u32(input.data);
    if (payload_size > RJ_PAYLOAD_MAX_BYTES || input.data[AT_KIND] == 0)
        return rj_error_set(err, RJ_ECORRUPT, "it has sent something that is no frame");
    if (input.size - RJ_FRAME_HEAD_BYTES < payload_size)
        return RJ_OK;
    if (rj_get_u32(input.data + AT_CRC) != crc_of(input.data, payload_size))
        return rj_error_set(err, RJ_ECORRUPT, "a frame has failed its checksum");
    *size = RJ_FRAME_HEAD_BYTES + payload_size;
    *frame = (struct rj_replica_frame){(uint8_t)input.data[AT_KIND],
                                       (uint8_t)input.data[AT_FLAGS],
                                       {input.data + RJ_FRAME_HEAD_BYTES, payload_size}};
    return frame->flags & RJ_FLAG_LZ4 ? expand(&frame->payload, scratch, err) : RJ_OK;
}

rj_status rj_frames_take(struct rj_channel *channel, bool waits, rj_buf *scratch,
                         struct rj_replica_frame *frame, rj_error *err)
{
    size_t size;
    for (int64_t began_ms = waits ? rj_monotonic_ms() : 0;;) {
        RJ_TRY(rj_frames_decode(rj_channel_input(channel), scratch, frame, &size, err));
        if (size > 0 || !waits)
            break;
        if (rj_monotonic_ms() - began_ms > WAIT_MAX_MS)
            return rj_error_set(err, RJ_EIO, "it takes too long over a frame");
        RJ_TRY(rj_channel_turn(channel, RJ_BEAT_MS, err));
    }
    rj_channel_consume(channel, size);
    if (frame->kind == RJ_FRAME_REFUSAL)
        return rj_error_set(err, RJ_EINVAL, "it refuses: %.*s",
                            (int)RJ_MIN(frame->payload.size, sizeof *err), frame->payload.data);
    return RJ_OK;
}

rj_status rj_frames_refuse(struct rj_channel *channel, rj_status rc, const rj_error *why)
{
    rj_frames_put(&channel->out, RJ_FRAME_REFUSAL, 0, rj_str_of(why->text));
    (void)rj_channel_flush(channel, NULL);
    return rc;
}
