/* uthash as Ramjet uses it. Include this, never <uthash.h>.
 *
 * A failed allocation is reported, not fatal. Clients choose most of our keys, so the hash is
 * seeded with the random bytes that the kernel gives each process. */
#ifndef RJ_COMMON_HASH_H
#define RJ_COMMON_HASH_H

#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

#include "common/str.h"

static inline uint64_t rj_hash_mix(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline unsigned rj_hash_bytes(const void *key, size_t size)
{
    uint64_t seed[2];
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds an address. */
    memcpy(seed, (const void *)getauxval(AT_RANDOM), sizeof seed);
    uint64_t hash = seed[0] ^ size;
    const unsigned char *at = key;
    for (; size >= 8; at += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, at, 8);
        hash = rj_hash_mix(hash ^ word, seed[1] | 1);
    }
    uint64_t last = 0;
    while (size > 0)
        last = last << 8 | at[--size];
    return (unsigned)rj_hash_mix(rj_hash_mix(hash ^ last, seed[1] | 1), 0x9E3779B97F4A7C15);
}

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = rj_hash_bytes(key, size))
#include <uthash.h>

/* For items with a `hh` handle. `key` is an rj_str that lives as long as the item. ADD tells
 * whether there was memory; the caller has made sure that the key is new. */
#define RJ_HASH_FIND(head, key, out) HASH_FIND(hh, head, (key).data, (unsigned)(key).size, out)
#define RJ_HASH_ADD(head, key, item)                                       \
    __extension__({                                                        \
        HASH_ADD_KEYPTR(hh, head, (key).data, (unsigned)(key).size, item); \
        (item)->hh.tbl != NULL;                                            \
    })

/* Declares `item` and visits each in order of insertion. The body may delete `item`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` are names. */
#define RJ_HASH_EACH(type, item, head)                                                \
    for (type *item = (head), *item##_next; item && (item##_next = item->hh.next, 1); \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
