/* uthash as Ramjet uses it. Include this, never <uthash.h>.
 *
 * A failed allocation is reported, not fatal. Clients choose most of our keys, so the hash is
 * seeded with the random bytes that the kernel gives each process. */
#ifndef RJ_COMMON_HASH_H
#define RJ_COMMON_HASH_H

#include "common/str.h"

unsigned rj_hash_bytes(const void *key, size_t size);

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
