/* Which records still wait: for their time, or for a transaction's verdict.
 *
 * Such a record is an entry in a queue of a system topic. Those queues are the lines, numbered from
 * 0, and a line and a queue offset make an id. Ids are dense, so the set is a bitmap, of which only
 * the pages that have a bit exist.
 *
 * Nothing here locks or does I/O. */
#ifndef RJ_INDEX_PENDING_SET_H
#define RJ_INDEX_PENDING_SET_H

#include "common/buf.h"

enum {
    RJ_LINE_HALVES,
    RJ_LINE_TIMERS,
    RJ_LINE_FIRST_DELAY, /* One for each level. */
    RJ_LINE_COUNT = 256,
    RJ_DELAY_LEVELS_MAX = RJ_LINE_COUNT - RJ_LINE_FIRST_DELAY,
};

typedef int64_t rj_pending_id;
#define RJ_LINE_LENGTH (INT64_C(1) << 48)
#define RJ_PENDING_END (RJ_LINE_COUNT * RJ_LINE_LENGTH)

static inline rj_pending_id rj_pending_id_of(int line, int64_t queue_offset)
{
    return line * RJ_LINE_LENGTH + queue_offset;
}

static inline int rj_line_of(rj_pending_id id)
{
    return (int)(id / RJ_LINE_LENGTH);
}

static inline int64_t rj_place_of(rj_pending_id id)
{
    return id % RJ_LINE_LENGTH;
}

enum { RJ_PAGE_IDS = 4096, RJ_PAGE_WORDS = RJ_PAGE_IDS / 64 };

struct rj_pending_page {
    rj_pending_id first;
    int64_t changed_log_offset; /* Of the last record that changed it. */
    int count;
    int pins; /* Records that are about to be added. */
    uint64_t waiting[RJ_PAGE_WORDS];
    uint64_t claimed[RJ_PAGE_WORDS]; /* Someone is writing the record that settles it. */
};

static inline bool rj_page_has(const uint64_t *bits, rj_pending_id id)
{
    return bits[id % RJ_PAGE_IDS / 64] >> (id % 64) & 1;
}

static inline void rj_page_flip(uint64_t *bits, rj_pending_id id)
{
    bits[id % RJ_PAGE_IDS / 64] ^= UINT64_C(1) << (id % 64);
}

/* All zeros is an empty set. */
struct rj_pending_set {
    rj_buf pages; /* Pointers, by their first id. */
    int64_t count;
};

static inline size_t rj_pending_page_count(const struct rj_pending_set *set)
{
    return RJ_BUF_COUNT(&set->pages, struct rj_pending_page *);
}

static inline struct rj_pending_page *rj_pending_page_at(const struct rj_pending_set *set,
                                                         size_t position)
{
    return RJ_BUF_ITEMS(&set->pages, struct rj_pending_page *)[position];
}

struct rj_pending_page *rj_pending_page_find(const struct rj_pending_set *set, rj_pending_id id);
/* Makes the page if need be. NULL when memory runs out. */
struct rj_pending_page *rj_pending_page_get(struct rj_pending_set *set, rj_pending_id id);

/* Adds an id, whose page must exist, or takes one out. Tells whether that changed the set. */
bool rj_pending_set_put(struct rj_pending_set *set, rj_pending_id id, bool waits,
                        int64_t log_offset);

/* The least id in the set from `id` on, or RJ_PENDING_END. */
rj_pending_id rj_pending_set_next(const struct rj_pending_set *set, rj_pending_id id);

/* How many are in the set from `id` to the end of its line. */
int64_t rj_pending_set_count_from(const struct rj_pending_set *set, rj_pending_id id);

/* Frees the empty pages that have not changed since `log_offset`. */
void rj_pending_set_prune(struct rj_pending_set *set, int64_t log_offset);
void rj_pending_set_free(struct rj_pending_set *set);

#endif
