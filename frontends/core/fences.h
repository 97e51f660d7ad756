/* A fence keeps a group's offset in one queue where a reset has put it, until the consumer, which
 * has its own idea of that offset, has followed. A fence goes through three stages:
 *
 *   untold    The next pull is sent to the new offset, even if it asks for just that: the consumer
 *             has to drop what it has fetched. Commits are discarded.
 *   told      Pulls are sent to the new offset until one asks for it. Commits are discarded.
 *   followed  Commits count only if they lie between the new offset and what has been pulled since.
 *             The first that has moved on ends the fence, as does a pull from elsewhere.
 *
 * Fences are in memory only. Their lock comes before the groups lock and the store's. Any thread.
 */
#ifndef RJ_CORE_FENCES_H
#define RJ_CORE_FENCES_H

#include "frontends/core/core.h"
#include "storage/catalog.h"

enum {
    RJ_FENCES_MAX = 1000000,
    RJ_FENCES_MIN_PER_TOPIC = 64, /* What a group's fences in one topic count as, at least. */
    RJ_FENCE_REDIRECTS_MAX = 3,   /* Then a consumer that keeps its own offsets has its way. */
    RJ_FENCE_UNTOLD_MS = 3000,
    RJ_FENCE_OFFLINE_MS = 60000, /* Time for a consumer that has lost its connection to return. */
};

/* A group's way through a topic. */
struct rj_course {
    rj_str group;
    struct rj_topic *topic;
};

struct rj_position {
    int32_t queue_id;
    int64_t queue_offset;
};

rj_status rj_fences_open(rj_core *core, rj_error *err);
void rj_fences_close(rj_core *core);

/* Commits these offsets and fences them. With `told` they start at the second stage. */
rj_refusal rj_fences_raise(rj_core *core, struct rj_course course,
                           const struct rj_position *positions, size_t count, bool told,
                           rj_error *err);

/* Commits an offset, or discards it and says nothing. */
rj_refusal rj_fences_commit(rj_core *core, struct rj_course course, struct rj_position position,
                            rj_error *err);

/* Where a pull must go instead, or -1. */
int64_t rj_fences_redirect(rj_core *core, struct rj_course course, struct rj_position asked);
/* A pull has been answered with this as its next offset. */
void rj_fences_note_pulled(rj_core *core, struct rj_course course, struct rj_position next);

/* Both are called under the fences' lock. */
struct rj_fence_keeper {
    /* Whether consumers are online that go by the broker's offsets. */
    bool (*is_followed)(rj_core *core, rj_str group);
    /* Once, for the queues that no pull has come for in RJ_FENCE_UNTOLD_MS. Tells whether it has
     * told their consumers in some other way. */
    bool (*tell)(rj_core *core, struct rj_course course, const struct rj_position *positions,
                 size_t count);
};

/* Also ends the fences that nobody has followed for RJ_FENCE_OFFLINE_MS. */
void rj_fences_sweep(rj_core *core, const struct rj_fence_keeper *keeper, int64_t now_ms);

#endif
