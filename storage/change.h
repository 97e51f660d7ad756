/* A change to what the log cannot say, as it travels from a master's store (feed.h) to a replica's
 * (mirror.h). docs/replication-protocol.md has the bytes. */
#ifndef RJ_STORAGE_CHANGE_H
#define RJ_STORAGE_CHANGE_H

#include "storage/topic_conf.h"

/* Each with its name, its text and its numbers. */
enum rj_change_kind {
    RJ_CHANGE_BEGIN,        /* A listing: what it has not named by its end is gone. */
    RJ_CHANGE_END,          /* Its end. */
    RJ_CHANGE_TOPIC,        /* See rj_change_of_topic. */
    RJ_CHANGE_TOPIC_GONE,   /* Topic. */
    RJ_CHANGE_GROUP,        /* Group; JSON. */
    RJ_CHANGE_GROUP_GONE,   /* Group; -; whether its offsets go too. */
    RJ_CHANGE_OFFSET,       /* Topic; group; queue id, queue offset. */
    RJ_CHANGE_OFFSET_TAKEN, /* The same: the master has saved what the replica told it. */
    RJ_CHANGE_LEASE,        /* -; note; id, time. */
    RJ_CHANGE_FLOOR,        /* Topic; -; queue id, floor, the topic's creation offset, end. */
    RJ_CHANGE_PENDING,      /* -; a row of the set of waiting records. */
    RJ_CHANGE_LEVEL,        /* -; -; the log offset of those rows, the bytes that wait. */
    RJ_CHANGE_KINDS,
};

enum { RJ_CHANGE_NUMBERS_MAX = 6 };

struct rj_change {
    enum rj_change_kind kind;
    rj_str name, text;
    int64_t numbers[RJ_CHANGE_NUMBERS_MAX];
};

void rj_change_put(rj_buf *out, const struct rj_change *change);

/* Takes one from the front of `*rest`, into which its strings point. RJ_ECORRUPT if it is cut
 * short, or has a name or a number that its kind cannot have. */
rj_status rj_change_take(rj_str *rest, struct rj_change *change, rj_error *err);

/* Of one that rj_change_put has written. */
size_t rj_change_size(const char *at);

struct rj_change rj_change_of_topic(const struct rj_topic_conf *topic);
struct rj_topic_conf rj_change_topic(const struct rj_change *change);

static inline struct rj_change rj_change_of_offset(rj_str topic, rj_str group, int32_t queue_id,
                                                   int64_t queue_offset)
{
    return (struct rj_change){RJ_CHANGE_OFFSET, topic, group, {queue_id, queue_offset}};
}

#endif
