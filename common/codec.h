/* Compressed bodies, in the formats of the Java client: an LZ4 frame, zstd, or zlib. */
#ifndef RJ_COMMON_CODEC_H
#define RJ_COMMON_CODEC_H

#include "common/buf.h"

/* As a record's system flag has them. With no codec named, a compressed body is zlib. */
enum rj_codec { RJ_CODEC_LZ4 = 1, RJ_CODEC_ZSTD = 2, RJ_CODEC_ZLIB = 3 };
enum { RJ_SYS_COMPRESSED = 1, RJ_SYS_CODEC_SHIFT = 8, RJ_SYS_CODEC_MASK = 0x700 };

/* Replaces what `out` holds. False if that fails, or saves nothing. */
bool rj_compress(enum rj_codec codec, int level, rj_str body, rj_buf *out);

/* Adds to the empty `out`, which grows with the bytes that come, not with the size that is claimed.
 * Errors: RJ_ECORRUPT, RJ_ETOOBIG (past `max_bytes`), RJ_ENOMEM. */
rj_status rj_decompress(int32_t sys_flag, rj_str stored, size_t max_bytes, rj_buf *out);

#endif
