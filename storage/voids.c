#include "storage/voids.h"

#include <stdlib.h>

#include "storage/meta.h"

enum { FILLING_MAX_BYTES = 1 << 20 }; /* Readers hold a whole record in memory. */

/* A part of a wound that no void covers yet. */
struct gap {
    struct rj_log_range range;
    size_t last_void; /* The position of one that was put right before it, or NO_VOID. */
};
#define NO_VOID SIZE_MAX

struct plan {
    struct rj_survey *survey;
    rj_buf *voids;
    rj_buf gaps;
};

/* All but the body, which makes up the size. */
static struct rj_record bare_record(const struct rj_queue *queue)
{
    static const char no_host[RJ_HOST_V4_BYTES];
    /* Apache, like Ramjet, gives a record that was rolled back no entry. */
    return (struct rj_record){.queue_id = queue ? queue->id : 0,
                              .sys_flag = RJ_SYS_VOID | (queue ? 0 : RJ_SYS_TRANSACTION_ROLLBACK),
                              .born_host = {no_host, sizeof no_host},
                              .store_host = {no_host, sizeof no_host},
                              .topic = queue ? queue->topic->name : RJ_STR(""),
                              .properties = RJ_STR("")};
}

/* No larger than the record that was there, which had a stamp only in a stamped range. */
static int64_t least_bytes(rj_store *store, const struct rj_queue *queue, int64_t log_offset)
{
    struct rj_record record = bare_record(queue);
    return (int64_t)rj_record_encoded_size(&record) -
           (rj_stamps_cover(store, log_offset) ? 0 : RJ_STAMP_BYTES);
}

static bool ends_segment(const rj_store *store, struct rj_log_range range)
{
    return range.to == rj_segment_end(&store->log, range.from);
}

static void add_void(struct plan *plan, struct rj_extent extent, const struct rj_casualty *of)
{
    const struct rj_wound *wound = rj_survey_wound_after(plan->survey, extent.offset);
    struct rj_void each = {extent, of ? of->queue : NULL, of ? of->queue_offset : 0,
                           wound->store_ms};
    rj_buf_add(plan->voids, &each, sizeof each);
}

static int order_of(int64_t left, int64_t right)
{
    return (left > right) - (left < right);
}

static int compare_voids(const void *a, const void *b)
{
    return order_of(((const struct rj_void *)a)->extent.offset,
                    ((const struct rj_void *)b)->extent.offset);
}

static rj_status sort_voids(rj_buf *voids, rj_error *err)
{
    if (voids->size > 0)
        qsort(voids->data, RJ_BUF_COUNT(voids, struct rj_void), sizeof(struct rj_void),
              compare_voids);
    return voids->failed ? rj_error_nomem(err) : RJ_OK;
}

static rj_status does_not_fit(const struct plan *plan, int64_t log_offset, rj_error *err)
{
    return rj_error_set(err, RJ_ECORRUPT,
                        "the lost messages near log offset %" PRId64 " do not fit there; if the "
                        "queues are damaged too, remove %s and repair again",
                        log_offset, plan->survey->store->queue_directory);
}

/* What the voids so far, which are sorted, leave of the wounds. */
static rj_status find_gaps(struct plan *plan, rj_error *err)
{
    rj_store *store = plan->survey->store;
    const struct rj_wound *wounds = RJ_BUF_ITEMS(&plan->survey->wounds, struct rj_wound);
    const struct rj_void *voids = RJ_BUF_ITEMS(plan->voids, struct rj_void);
    size_t next = 0, count = RJ_BUF_COUNT(plan->voids, struct rj_void);
    for (size_t i = 0; i < RJ_BUF_COUNT(&plan->survey->wounds, struct rj_wound); i++) {
        struct gap rest = {wounds[i].range, NO_VOID};
        for (; next < count && voids[next].extent.offset < rest.range.to; next++) {
            struct rj_extent taken = voids[next].extent;
            if (taken.offset < rest.range.from ||
                (int64_t)taken.size < least_bytes(store, voids[next].queue, taken.offset))
                return does_not_fit(plan, taken.offset, err);
            if (taken.offset > rest.range.from)
                rj_buf_add(&plan->gaps, &(struct gap){{rest.range.from, taken.offset}, NO_VOID},
                           sizeof rest);
            rest.range.from = taken.offset + (int64_t)taken.size;
        }
        if (rest.range.from < rest.range.to && !wounds[i].ends_log)
            rj_buf_add(&plan->gaps, &rest, sizeof rest);
    }
    return plan->gaps.failed ? rj_error_nomem(err) : RJ_OK;
}

/* Gives a message whose entry is lost too the first room that keeps its queue in order. */
static rj_status place_anew(struct plan *plan, const struct rj_casualty *casualty, rj_error *err)
{
    rj_store *store = plan->survey->store;
    struct gap *gaps = RJ_BUF_ITEMS(&plan->gaps, struct gap);
    for (size_t i = 0; i < RJ_BUF_COUNT(&plan->gaps, struct gap); i++) {
        struct rj_log_range *range = &gaps[i].range;
        if (range->from < casualty->within.from || range->from == range->to)
            continue;
        int64_t size = least_bytes(store, casualty->queue, range->from);
        int64_t end = range->to - (ends_segment(store, *range) ? RJ_RECORD_PREFIX_BYTES : 0);
        if (range->from + size > RJ_MIN(end, casualty->within.to))
            continue;
        gaps[i].last_void = RJ_BUF_COUNT(plan->voids, struct rj_void);
        add_void(plan, (struct rj_extent){range->from, (size_t)size}, casualty);
        range->from += size;
        return plan->voids->failed ? rj_error_nomem(err) : RJ_OK;
    }
    return does_not_fit(plan, casualty->within.from, err);
}

static rj_status fill(struct plan *plan, struct gap gap, rj_error *err)
{
    rj_store *store = plan->survey->store;
    for (struct rj_log_range rest = gap.range; rest.from < rest.to;) {
        int64_t size = rest.to - rest.from;
        bool marker = ends_segment(store, rest);
        if (size < (marker ? RJ_RECORD_PREFIX_BYTES : least_bytes(store, NULL, rest.from))) {
            if (gap.last_void == NO_VOID)
                return does_not_fit(plan, rest.from, err);
            RJ_BUF_ITEMS(plan->voids, struct rj_void)[gap.last_void].extent.size += (size_t)size;
            break;
        }
        if (!marker && size > FILLING_MAX_BYTES)
            size = FILLING_MAX_BYTES / 2;
        add_void(plan, (struct rj_extent){rest.from, (size_t)size}, NULL);
        rest.from += size;
    }
    return RJ_OK;
}

/* Those with the least choice go first. */
static int compare_casualties(const void *a, const void *b)
{
    const struct rj_casualty *left = a, *right = b;
    int order = order_of(left->within.to, right->within.to);
    return order != 0 ? order : order_of(left->queue_offset, right->queue_offset);
}

static rj_status lay_out(struct plan *plan, rj_error *err)
{
    struct rj_casualty *casualties = RJ_BUF_ITEMS(&plan->survey->casualties, struct rj_casualty);
    size_t count = RJ_BUF_COUNT(&plan->survey->casualties, struct rj_casualty);
    /* One whose entry survives stays where that points, and its forerunner must come before. */
    for (size_t i = count; i-- > 0;) {
        struct rj_casualty *each = &casualties[i];
        if (each->extent.size > 0)
            add_void(plan, each->extent, each);
        if (i > 0 && each[-1].queue == each->queue)
            each[-1].within.to = RJ_MIN(
                each[-1].within.to, each->extent.size > 0 ? each->extent.offset : each->within.to);
    }
    RJ_TRY(sort_voids(plan->voids, err));
    RJ_TRY(find_gaps(plan, err));
    if (count > 0)
        qsort(casualties, count, sizeof *casualties, compare_casualties);
    for (size_t i = 0; i < count; i++) {
        if (casualties[i].extent.size == 0)
            RJ_TRY(place_anew(plan, &casualties[i], err));
    }
    for (size_t i = 0; i < RJ_BUF_COUNT(&plan->gaps, struct gap); i++)
        RJ_TRY(fill(plan, RJ_BUF_ITEMS(&plan->gaps, struct gap)[i], err));
    return sort_voids(plan->voids, err);
}

rj_status rj_voids_plan(struct rj_survey *survey, rj_buf *voids, rj_error *err)
{
    struct plan plan = {.survey = survey, .voids = voids};
    rj_status rc = lay_out(&plan, err);
    rj_buf_free(&plan.gaps);
    return rc;
}

rj_status rj_void_write(rj_store *store, const struct rj_void *each, rj_file *segment,
                        rj_error *err)
{
    int64_t at = each->extent.offset, position = at - rj_segment_start(&store->log, at);
    size_t size = each->extent.size;
    if (!each->queue && ends_segment(store, (struct rj_log_range){at, at + (int64_t)size})) {
        char marker[RJ_RECORD_PREFIX_BYTES];
        rj_put_32(rj_put_32(marker, size), RJ_SEGMENT_END_MAGIC);
        return rj_file_write(segment, marker, sizeof marker, position, err);
    }
    char *bytes = calloc(2, size + RJ_STAMP_BYTES);
    if (!bytes)
        return rj_error_nomem(err);
    struct rj_record record = bare_record(each->queue);
    record.born_ms = each->store_ms;
    record.body =
        (rj_str){bytes + size + RJ_STAMP_BYTES, size - (size_t)least_bytes(store, each->queue, at)};
    rj_record_encode(bytes, &record);
    rj_record_stamp(bytes, each->queue_offset, at, each->store_ms);
    if (!rj_stamps_cover(store, at)) { /* Cut off the stamp, its only property. */
        rj_put_32(bytes, size);
        rj_put_16(bytes + size - 2, 0);
    }
    rj_status rc = rj_file_write(segment, bytes, size, position, err);
    free(bytes);
    return rc;
}
