/* Big-endian integers at any alignment, and RocketMQ's checksum. Writers return the end. */
#ifndef RJ_COMMON_BYTES_H
#define RJ_COMMON_BYTES_H

#include <endian.h>
#include <isa-l/crc.h>
#include <stdint.h>
#include <string.h>

#include "common/str.h"

#define RJ_DEFINE_BIG_ENDIAN(bits)                                    \
    static inline uint##bits##_t rj_get_u##bits(const char *at)       \
    {                                                                 \
        uint##bits##_t value;                                         \
        memcpy(&value, at, sizeof value);                             \
        return be##bits##toh(value);                                  \
    }                                                                 \
    static inline int##bits##_t rj_get_i##bits(const char *at)        \
    {                                                                 \
        return (int##bits##_t)rj_get_u##bits(at);                     \
    }                                                                 \
    static inline char *rj_put_##bits(char *at, uint##bits##_t value) \
    {                                                                 \
        value = htobe##bits(value);                                   \
        memcpy(at, &value, sizeof value);                             \
        return at + sizeof value;                                     \
    }
RJ_DEFINE_BIG_ENDIAN(16)
RJ_DEFINE_BIG_ENDIAN(32)
RJ_DEFINE_BIG_ENDIAN(64)

static inline char *rj_put_str(char *at, rj_str str)
{
    if (str.size > 0)
        memcpy(at, str.data, str.size);
    return at + str.size;
}

/* Copies `str` to `*at`, which moves past it, and gives the copy. */
static inline rj_str rj_keep_str(char **at, rj_str str)
{
    rj_str kept = {*at, str.size};
    *at = rj_put_str(*at, str);
    return kept;
}

/* zlib's CRC-32, continued from `seed`. */
static inline uint32_t rj_crc32(uint32_t seed, const char *data, size_t size)
{
    return size == 0 ? seed : crc32_gzip_refl(seed, (const unsigned char *)data, size);
}

/* The same with the top bit cleared, as RocketMQ stores it. */
static inline uint32_t rj_crc31(const char *data, size_t size)
{
    return rj_crc32(0, data, size) & INT32_MAX;
}

#endif
