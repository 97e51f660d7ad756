/* A running total that can also tell how much of it came in the last minute, hour or day.
 *
 * It keeps marks: what the total was when a stretch of ten seconds began. Only a stretch in which
 * something was added has one, and older ones are thinned out, so a tally that rests costs no time.
 * All zeros is an empty tally. Its owner provides the lock, and times in seconds since a start. */
#ifndef RJ_CORE_TALLY_H
#define RJ_CORE_TALLY_H

#include <stdint.h>

struct rj_flow {
    int64_t messages;
    int64_t bytes; /* Of the records, as they are stored. */
};

enum rj_span { RJ_SPAN_MINUTE, RJ_SPAN_HOUR, RJ_SPAN_DAY, RJ_SPAN_COUNT };

/* A span reaches back to a mark, so it is up to a sixth longer than its name says. It never reaches
 * before the start. */
struct rj_traffic {
    struct rj_flow total;
    struct rj_recent {
        struct rj_flow flow;
        double messages_per_second, bytes_per_second;
    } last[RJ_SPAN_COUNT];
};

struct rj_tally {
    struct rj_flow total;
    struct rj_mark *marks; /* Oldest first. */
    uint32_t mark_count;
    uint32_t next_mark_s;
};

void rj_tally_mark(struct rj_tally *tally, uint32_t now_s);

static inline void rj_tally_add(struct rj_tally *tally, struct rj_flow flow, uint32_t now_s)
{
    if (now_s >= tally->next_mark_s)
        rj_tally_mark(tally, now_s);
    tally->total.messages += flow.messages;
    tally->total.bytes += flow.bytes;
}

struct rj_traffic rj_tally_read(const struct rj_tally *tally, double now_s);
void rj_tally_free(struct rj_tally *tally);

#endif
