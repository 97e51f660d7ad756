#include "common/hash.h"

#include <sys/auxv.h>

static uint64_t mix(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

unsigned rj_hash_bytes(const void *key, size_t size)
{
    uint64_t seed[2];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds an address. */
    memcpy(seed, (const void *)getauxval(AT_RANDOM), sizeof seed);
    uint64_t hash = seed[0] ^ size;
    const unsigned char *at = key;
    for (; size >= 8; at += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, at, 8);
        hash = mix(hash ^ word, seed[1] | 1);
    }
    uint64_t last = 0;
    while (size > 0)
        last = last << 8 | at[--size];
    return (unsigned)mix(mix(hash ^ last, seed[1] | 1), 0x9E3779B97F4A7C15);
}
