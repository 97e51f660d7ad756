#include "common/codec.h"

#define ZLIB_CONST
#include <lz4frame.h>
#include <zlib.h>
#include <zstd.h>

bool rj_compress(enum rj_codec codec, int level, rj_str body, rj_buf *out)
{
    /* Java cannot read blocks that refer to each other. */
    LZ4F_preferences_t lz4 = {.frameInfo.blockMode = LZ4F_blockIndependent};
    size_t room = codec == RJ_CODEC_LZ4 ? LZ4F_compressFrameBound(body.size, &lz4) : body.size;
    rj_buf_clear(out);
    char *into = rj_buf_reserve(out, room);
    if (!into)
        return false;
    size_t size; /* The libraries' error codes are huge sizes. */
    if (codec == RJ_CODEC_LZ4) {
        size = LZ4F_compressFrame(into, room, body.data, body.size, &lz4);
    } else if (codec == RJ_CODEC_ZSTD) {
        size = ZSTD_compress(into, room, body.data, body.size, level);
    } else {
        uLongf made = room;
        int outcome = compress2((Bytef *)into, &made, (const Bytef *)body.data, body.size,
                                RJ_MIN(level, Z_BEST_COMPRESSION));
        size = outcome == Z_OK ? made : SIZE_MAX;
    }
    out->size = size < body.size ? size : 0;
    return out->size > 0;
}

enum progress { MORE, ENDED, DAMAGED };

/* Takes from `*in`, writes at most `*size` bytes, and says how many in `*size`. */
typedef enum progress step_fn(void *state, rj_str *in, char *into, size_t *size);

static void skip(rj_str *in, size_t size)
{
    *in = (rj_str){in->data + size, in->size - size};
}

static enum progress step_zlib(void *state, rj_str *in, char *into, size_t *size)
{
    z_stream *stream = state;
    stream->next_in = (const Bytef *)in->data;
    stream->avail_in = (uInt)in->size;
    stream->next_out = (Bytef *)into;
    stream->avail_out = (uInt)*size;
    int outcome = inflate(stream, Z_NO_FLUSH);
    skip(in, in->size - stream->avail_in);
    *size -= stream->avail_out;
    return outcome == Z_STREAM_END ? ENDED : outcome == Z_OK ? MORE : DAMAGED;
}

static enum progress step_lz4(void *state, rj_str *in, char *into, size_t *size)
{
    size_t taken = in->size;
    size_t outcome = LZ4F_decompress(state, into, size, in->data, &taken, NULL);
    if (LZ4F_isError(outcome))
        return DAMAGED;
    skip(in, taken);
    return outcome == 0 && in->size == 0 ? ENDED : MORE;
}

static enum progress step_zstd(void *state, rj_str *in, char *into, size_t *size)
{
    ZSTD_inBuffer input = {in->data, in->size, 0};
    ZSTD_outBuffer output = {.size = *size};
    output.dst = into;
    size_t outcome = ZSTD_decompressStream(state, &output, &input);
    if (ZSTD_isError(outcome))
        return DAMAGED;
    skip(in, input.pos);
    *size = output.pos;
    return outcome == 0 && in->size == 0 ? ENDED : MORE;
}

static rj_status expand(step_fn *step, void *state, rj_str in, size_t max_bytes, rj_buf *out)
{
    for (size_t first_guess = 4 * in.size + 4096;;) {
        size_t size = RJ_MIN(RJ_MAX(out->size, first_guess), max_bytes + 1 - out->size);
        size_t left_before = in.size;
        char *into = rj_buf_reserve(out, size);
        if (!into)
            return RJ_ENOMEM;
        enum progress progress = step(state, &in, into, &size);
        if (progress == DAMAGED || (progress == MORE && size == 0 && in.size == left_before))
            return RJ_ECORRUPT;
        out->size += size;
        if (out->size > max_bytes)
            return RJ_ETOOBIG;
        if (progress == ENDED)
            return RJ_OK;
    }
}

rj_status rj_decompress(int32_t sys_flag, rj_str stored, size_t max_bytes, rj_buf *out)
{
    int codec = (sys_flag & RJ_SYS_CODEC_MASK) >> RJ_SYS_CODEC_SHIFT;
    rj_status rc = RJ_ENOMEM;
    if (codec == RJ_CODEC_LZ4) {
        LZ4F_dctx *state = NULL;
        if (!LZ4F_isError(LZ4F_createDecompressionContext(&state, LZ4F_VERSION)))
            rc = expand(step_lz4, state, stored, max_bytes, out);
        LZ4F_freeDecompressionContext(state);
    } else if (codec == RJ_CODEC_ZSTD) {
        ZSTD_DCtx *state = ZSTD_createDCtx();
        if (state)
            rc = expand(step_zstd, state, stored, max_bytes, out);
        ZSTD_freeDCtx(state);
    } else if (codec == RJ_CODEC_ZLIB || codec == 0) {
        z_stream state = {0};
        if (inflateInit(&state) == Z_OK)
            rc = expand(step_zlib, &state, stored, max_bytes, out);
        inflateEnd(&state);
    } else {
        rc = RJ_ECORRUPT;
    }
    return rc;
}
