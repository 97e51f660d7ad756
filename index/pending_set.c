#include "index/pending_set.h"

#include <stdlib.h>

/* Of the id's page, or else of the next one. */
static size_t position_of(const struct rj_pending_set *set, rj_pending_id id)
{
    size_t low = 0, high = rj_pending_page_count(set);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rj_pending_page_at(set, middle)->first + RJ_PAGE_IDS <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct rj_pending_page *rj_pending_page_find(const struct rj_pending_set *set, rj_pending_id id)
{
    size_t position = position_of(set, id);
    if (position == rj_pending_page_count(set) || rj_pending_page_at(set, position)->first > id)
        return NULL;
    return rj_pending_page_at(set, position);
}

struct rj_pending_page *rj_pending_page_get(struct rj_pending_set *set, rj_pending_id id)
{
    struct rj_pending_page *page = rj_pending_page_find(set, id);
    if (page)
        return page;
    size_t position = position_of(set, id), later = rj_pending_page_count(set) - position;
    page = calloc(1, sizeof *page);
    if (!page || !RJ_BUF_PUSH(&set->pages, struct rj_pending_page *)) {
        set->pages.failed = false;
        free(page);
        return NULL;
    }
    page->first = id - id % RJ_PAGE_IDS;
    struct rj_pending_page **slot = RJ_BUF_ITEMS(&set->pages, struct rj_pending_page *) + position;
    memmove(slot + 1, slot, later * sizeof(struct rj_pending_page *));
    return *slot = page;
}

bool rj_pending_set_put(struct rj_pending_set *set, rj_pending_id id, bool waits,
                        int64_t log_offset)
{
    struct rj_pending_page *page = rj_pending_page_find(set, id);
    RJ_ASSERT(page || !waits);
    if (!page || rj_page_has(page->waiting, id) == waits)
        return false;
    rj_page_flip(page->waiting, id);
    if (rj_page_has(page->claimed, id))
        rj_page_flip(page->claimed, id);
    page->count += waits ? 1 : -1;
    set->count += waits ? 1 : -1;
    page->changed_log_offset = log_offset;
    return true;
}

rj_pending_id rj_pending_set_next(const struct rj_pending_set *set, rj_pending_id id)
{
    for (size_t position = position_of(set, id); position < rj_pending_page_count(set);
         position++) {
        const struct rj_pending_page *page = rj_pending_page_at(set, position);
        for (id = RJ_MAX(id, page->first); id < page->first + RJ_PAGE_IDS; id += 64 - id % 64) {
            uint64_t rest = page->waiting[id % RJ_PAGE_IDS / 64] >> (id % 64);
            if (rest != 0)
                return id + __builtin_ctzll(rest);
        }
    }
    return RJ_PENDING_END;
}

int64_t rj_pending_set_count_from(const struct rj_pending_set *set, rj_pending_id id)
{
    int64_t count = 0;
    for (size_t i = 0; i < rj_pending_page_count(set); i++) {
        const struct rj_pending_page *page = rj_pending_page_at(set, i);
        if (rj_line_of(page->first) != rj_line_of(id) || page->first + RJ_PAGE_IDS <= id)
            continue;
        count += page->count;
        for (rj_pending_id earlier = page->first; earlier < id; earlier++)
            count -= rj_page_has(page->waiting, earlier);
    }
    return count;
}

void rj_pending_set_prune(struct rj_pending_set *set, int64_t log_offset)
{
    size_t kept = 0;
    for (size_t i = 0; i < rj_pending_page_count(set); i++) {
        struct rj_pending_page *page = rj_pending_page_at(set, i);
        if (page->count > 0 || page->pins > 0 || page->changed_log_offset >= log_offset)
            RJ_BUF_ITEMS(&set->pages, struct rj_pending_page *)[kept++] = page;
        else
            free(page);
    }
    set->pages.size = kept * sizeof(struct rj_pending_page *);
}

void rj_pending_set_free(struct rj_pending_set *set)
{
    for (size_t i = 0; i < rj_pending_page_count(set); i++)
        free(rj_pending_page_at(set, i));
    rj_buf_free(&set->pages);
    set->count = 0;
}
