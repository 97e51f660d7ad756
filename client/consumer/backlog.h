/* The messages of one queue from the oldest that is not consumed to the newest that was pulled:
 * Java's ProcessQueue, as a ring. A slot is named by a number that is never used again, so one who
 * comes back to it late finds it gone, and never finds another message there. */
#ifndef RJ_CONSUMER_BACKLOG_H
#define RJ_CONSUMER_BACKLOG_H

#include "client/received.h"

enum rj_slot_state {
    RJ_SLOT_FRESH,
    RJ_SLOT_RUNNING,   /* A listener has it. */
    RJ_SLOT_RETURNING, /* It is being sent back to the broker. */
    RJ_SLOT_RESTING,   /* It has failed, and waits here for another attempt. */
    RJ_SLOT_DONE,
};

struct rj_slot {
    rj_received *message; /* The slot's own reference; NULL while and after a listener keeps it. */
    int64_t queue_offset, log_offset;
    int64_t taken_ms;
    uint32_t size_bytes;
    enum rj_slot_state state;
};

/* All zeros is an empty one. */
struct rj_backlog {
    struct rj_slot *slots;
    size_t capacity; /* A power of two. */
    uint64_t head;   /* The first slot that is not done. */
    uint64_t cursor; /* No slot before this is fresh. */
    uint64_t tail;   /* One past the last. */
    size_t fresh_count;
    size_t open_count; /* Of the slots that are not done. */
    size_t open_bytes;
};

/* NULL if the slot is gone. The pointer lasts until the next rj_backlog_reserve. */
static inline struct rj_slot *rj_backlog_at(const struct rj_backlog *backlog, uint64_t number)
{
    if (number < backlog->head || number >= backlog->tail)
        return NULL;
    return &backlog->slots[number & (backlog->capacity - 1)];
}

/* False if memory runs out. */
bool rj_backlog_reserve(struct rj_backlog *backlog, size_t more);
/* Takes over a reference, into room that was reserved. */
void rj_backlog_add(struct rj_backlog *backlog, rj_received *message);

/* Marks the first run of fresh slots as running, up to `max` of them, and hands over their
 * messages. Returns how many; the slots are numbered from `*first`. */
size_t rj_backlog_take(struct rj_backlog *backlog, size_t max, int64_t now_ms,
                       rj_received **messages, uint64_t *first);

/* These two are for a slot that is there, and neither fresh nor done. */
void rj_backlog_finish(struct rj_backlog *backlog, uint64_t number);
void rj_backlog_refresh(struct rj_backlog *backlog, uint64_t number);

/* Drops every slot, and frees the memory. The numbering goes on. */
void rj_backlog_clear(struct rj_backlog *backlog);

#endif
