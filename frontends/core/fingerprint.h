/* A fingerprint tells cheaply whether two subscriptions are the same. It holds within one process,
 * and all zeros is that of nothing. */
#ifndef RJ_CORE_FINGERPRINT_H
#define RJ_CORE_FINGERPRINT_H

#include "common/hash.h"

/* The order of the parts matters. */
static inline uint64_t rj_fingerprint_add(uint64_t fingerprint, uint64_t part)
{
    uint64_t mixed = (fingerprint + part + 1) * 0x9E3779B97F4A7C15U;
    return mixed ^ mixed >> 32;
}

static inline uint64_t rj_fingerprint_of(rj_str text)
{
    return text.size > 0 ? rj_hash_bytes(text.data, text.size) : 0;
}

#endif
