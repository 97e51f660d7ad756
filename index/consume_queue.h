/* A ConsumeQueue: the numbered entries that point from one queue into the log. The older ones are
 * in files (queue_files.h); the newer ones, the tail, are in memory, in the same 20-byte form.
 *
 *     origin <= filed <= journaled <= next,  and  origin <= floor <= next
 *
 * Nothing here locks or does I/O. */
#ifndef RJ_INDEX_CONSUME_QUEUE_H
#define RJ_INDEX_CONSUME_QUEUE_H

#include "common/buf.h"
#include "common/bytes.h"

enum { RJ_ENTRY_BYTES = 20 };

struct rj_entry {
    int64_t log_offset;
    int32_t size_bytes;
    int64_t tag_code;
};

static inline struct rj_entry rj_entry_get(const char *at)
{
    return (struct rj_entry){rj_get_i64(at), rj_get_i32(at + 8), rj_get_i64(at + 12)};
}

static inline char *rj_entry_put(char *at, struct rj_entry entry)
{
    return rj_put_64(rj_put_32(rj_put_64(at, entry.log_offset), entry.size_bytes), entry.tag_code);
}

/* Whether a waiting record's tag code is its due time; a tag's hash is too small to be one. */
static inline bool rj_tag_code_is_time(int64_t tag_code)
{
    return tag_code > INT32_MAX;
}

/* What Apache puts before the first entry of a queue that does not begin at 0. */
#define RJ_BLANK_ENTRY ((struct rj_entry){0, INT32_MAX, 0})

/* Whether it could point at a record; zeros and blanks cannot. */
static inline bool rj_entry_is_set(struct rj_entry entry)
{
    return entry.log_offset >= 0 && entry.size_bytes > 0 && entry.size_bytes != INT32_MAX;
}

/* All zeros is an empty queue. */
struct rj_consume_queue {
    int64_t origin;    /* The first entry that the files were given. */
    int64_t floor;     /* The first that may be read: the queue's minimum offset. */
    int64_t filed;     /* Those below are durable in the files; the rest are the tail. */
    int64_t journaled; /* Those below are durable in the files or in the journal. */
    int64_t next;
    int64_t floor_log_offset; /* No entry from the floor on points below this. */
    int64_t reserved;         /* Entries that have room in the tail and are about to be pushed. */
    rj_buf tail;
};

/* Makes room for one more entry, so that pushing it cannot fail, and gives its queue offset.
 * Negative when memory runs out. */
static inline int64_t rj_consume_queue_reserve(struct rj_consume_queue *queue)
{
    if (!rj_buf_reserve(&queue->tail, (size_t)(queue->reserved + 1) * RJ_ENTRY_BYTES)) {
        queue->tail.failed = false;
        return -1;
    }
    /* Among thousands of queues, the place is in no cache. The log is written meanwhile. */
    __builtin_prefetch(queue->tail.data + queue->tail.size + RJ_ENTRY_BYTES - 1, 1);
    return queue->next + queue->reserved++;
}

static inline void rj_consume_queue_push(struct rj_consume_queue *queue, struct rj_entry entry)
{
    RJ_ASSERT(queue->reserved > 0);
    rj_entry_put(queue->tail.data + queue->tail.size, entry);
    queue->tail.size += RJ_ENTRY_BYTES;
    queue->reserved--;
    queue->next++;
}

/* The bytes of a tail entry and those after it. */
static inline const char *rj_consume_queue_at(const struct rj_consume_queue *queue,
                                              int64_t queue_offset)
{
    RJ_ASSERT(queue_offset >= queue->filed && queue_offset < queue->next);
    return queue->tail.data + (queue_offset - queue->filed) * RJ_ENTRY_BYTES;
}

/* The first tail entry that points at or past `log_offset`, or `next`. */
int64_t rj_consume_queue_end_below(const struct rj_consume_queue *queue, int64_t log_offset);

/* Lets go of the tail's entries below `filed`, which the files now have. */
void rj_consume_queue_set_filed(struct rj_consume_queue *queue, int64_t filed);

/* Drops the tail and goes on from `filed`, which may be lower than before. */
void rj_consume_queue_rewind(struct rj_consume_queue *queue, int64_t filed);

/* Forgets every entry and goes on from `origin`. */
void rj_consume_queue_restart(struct rj_consume_queue *queue, int64_t origin);

#endif
