#include "frontends/core/tally.h"

#include <stdbool.h>
#include <stdlib.h>

#include "common/error.h"

struct rj_mark {
    uint32_t at_s;
    struct rj_flow total;
};

/* Each step divides the next. */
static const struct {
    uint32_t length_s, step_s;
} spans[RJ_SPAN_COUNT] = {{60, 10}, {3600, 600}, {86400, 3600}};

static uint32_t start_of(enum rj_span span, uint32_t now_s)
{
    uint32_t start_s = now_s - RJ_MIN(now_s, spans[span].length_s);
    return start_s - start_s % spans[span].step_s;
}

/* A mark is needed while it is the first in a step of some span. */
static bool is_needed(uint32_t at_s, const struct rj_mark *before, uint32_t now_s)
{
    for (enum rj_span span = 0; span < RJ_SPAN_COUNT; span++) {
        uint32_t step_s = spans[span].step_s;
        if (at_s >= start_of(span, now_s) && (!before || before->at_s / step_s != at_s / step_s))
            return true;
    }
    return false;
}

void rj_tally_mark(struct rj_tally *tally, uint32_t now_s)
{
    uint32_t kept = 0, step_s = spans[RJ_SPAN_MINUTE].step_s, at_s = now_s - now_s % step_s;
    for (uint32_t i = 0; i < tally->mark_count; i++) {
        if (is_needed(tally->marks[i].at_s, kept > 0 ? &tally->marks[kept - 1] : NULL, now_s))
            tally->marks[kept++] = tally->marks[i];
    }
    tally->mark_count = kept;
    tally->next_mark_s = at_s + step_s;
    struct rj_mark *marks = realloc(tally->marks, (kept + 1) * sizeof *marks);
    if (!marks) /* The stretch then counts as older than it is. */
        return;
    tally->marks = marks;
    marks[tally->mark_count++] = (struct rj_mark){at_s, tally->total};
}

static struct rj_flow total_at(const struct rj_tally *tally, uint32_t at_s)
{
    for (uint32_t i = 0; i < tally->mark_count; i++) {
        if (tally->marks[i].at_s >= at_s)
            return tally->marks[i].total;
    }
    return tally->total;
}

struct rj_traffic rj_tally_read(const struct rj_tally *tally, double now_s)
{
    struct rj_traffic traffic = {.total = tally->total};
    for (enum rj_span span = 0; span < RJ_SPAN_COUNT; span++) {
        uint32_t start_s = start_of(span, (uint32_t)now_s);
        struct rj_flow then = total_at(tally, start_s);
        struct rj_flow flow = {tally->total.messages - then.messages,
                               tally->total.bytes - then.bytes};
        double seconds = RJ_MAX(now_s - start_s, 1.0);
        traffic.last[span] =
            (struct rj_recent){flow, (double)flow.messages / seconds, (double)flow.bytes / seconds};
    }
    return traffic;
}

void rj_tally_free(struct rj_tally *tally)
{
    free(tally->marks);
}
