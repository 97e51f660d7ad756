#include "storage/apache_handback.h"

#include "storage/apache_ops.h"
#include "storage/apache_trail.h"
#include "storage/carry.h"
#include "storage/checkpoint.h"
#include "storage/flush.h"
#include "storage/offsets.h"

enum {
    CARRY_SLICE = 1 << 18,
    /* Apache never looks at a slot before the one that it is given, and the clock may be set. */
    CLOCK_MARGIN_MS = 3600 * 1000,
    /* After seven days Apache passes over slots, with whatever its wheel has in them. */
    WHEEL_AGE_MAX_MS = 6 * 24 * 3600 * 1000,
};

struct packer {
    rj_store *store;
    int64_t budget_bytes;
};

/* The settled records that Apache would take for pending. */
static int64_t stray_count(rj_store *store, int line)
{
    return rj_line_tally(store, line) - rj_line_front(store, line);
}

/* The place after a line's last settled record. */
static int64_t end_of_strays(rj_store *store, int line)
{
    int64_t end = rj_line_range(store, line).max;
    while (end > 0) {
        rj_pending_id last = rj_pending_id_of(line, end - 1);
        const struct rj_pending_page *page = rj_pending_page_find(&store->pending.set, last);
        if (!page || !rj_page_has(page->waiting, last))
            break;
        end -= page->count == RJ_PAGE_IDS ? RJ_PAGE_IDS : 1;
    }
    return end;
}

/* Of the waiters below `end`. It stops counting once they are over the budget. */
static rj_status measure(const struct packer *packer, int line, int64_t end, int64_t *bytes,
                         rj_error *err)
{
    rj_store *store = packer->store;
    int64_t waiter_count = end - rj_line_tally(store, line);
    *bytes = waiter_count * RJ_RECORD_MIN_BYTES;
    rj_pending_id from = rj_pending_id_of(line, 0);
    for (size_t count = 1;
         count > 0 && rj_place_of(from) < end && *bytes <= packer->budget_bytes;) {
        struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
        RJ_TRY(rj_pending_list(store, &from, waiters, &count, err));
        for (size_t i = 0; i < count && rj_place_of(waiters[i].id) < end; i++)
            *bytes += waiters[i].entry.size_bytes - RJ_RECORD_MIN_BYTES;
    }
    return RJ_OK;
}

static rj_status carry_past_strays(struct packer *packer, int line, rj_error *err)
{
    rj_store *store = packer->store;
    /* Apache delivers a level in its order, so that moves as a whole. */
    int64_t end =
        line >= RJ_LINE_FIRST_DELAY ? rj_line_range(store, line).max : end_of_strays(store, line);
    int64_t bytes;
    RJ_TRY(rj_flush(store, err)); /* What is not confirmed cannot be read. */
    RJ_TRY(measure(packer, line, end, &bytes, err));
    if (bytes > packer->budget_bytes)
        return RJ_OK;
    packer->budget_bytes -= bytes;
    for (int64_t done = rj_line_front(store, line); done < end; done += CARRY_SLICE) {
        RJ_TRY(rj_carry_line(store, line, RJ_MIN(done + CARRY_SLICE, end), INT64_MAX, err));
        RJ_TRY(rj_checkpoint_if_overdue(store, err));
    }
    return RJ_OK;
}

static rj_status write_ops(rj_store *store, rj_error *err)
{
    int64_t end = end_of_strays(store, RJ_LINE_HALVES);
    rj_buf places = {0};
    for (int64_t place = rj_line_front(store, RJ_LINE_HALVES); place < end; place++) {
        rj_pending_id id = rj_pending_id_of(RJ_LINE_HALVES, place);
        const struct rj_pending_page *page = rj_pending_page_find(&store->pending.set, id);
        if (!page || !rj_page_has(page->waiting, id))
            rj_buf_add(&places, &place, sizeof place);
    }
    rj_status rc = rj_apache_write_ops(store, &places, err);
    rj_buf_free(&places);
    return rc;
}

static void warn_of_strays(rj_store *store, int line, int64_t count, const char *cause)
{
    const char *outcome = line == RJ_LINE_HALVES
                              ? "half messages that are settled, and check them again"
                          : line == RJ_LINE_TIMERS
                              ? "timed messages that were delivered, moved or recalled, and "
                                "deliver them, the recalled ones too"
                              : "delayed messages that were delivered or moved, and deliver them";
    rj_log(store->logger, RJ_LOG_WARN,
           "Apache's broker would find %" PRId64
           " %s (%s); before going back to it, start and stop "
           "ramjet-broker with handBackMaxBytes=-1",
           count, outcome, cause);
}

/* Tells whether Apache will see exactly the line's waiters. Ramjet does either way, so a failure
 * here does not keep the stop from being clean. */
static bool pack_line(struct packer *packer, int line)
{
    rj_store *store = packer->store;
    int64_t count = stray_count(store, line);
    if (count == 0)
        return true;
    if (!store->pending.may_carry) {
        warn_of_strays(store, line, count, "only a master's broker can put that right");
        return false;
    }
    /* Ops leave each half where its producer knows it to be. */
    bool takes_ops = line == RJ_LINE_HALVES && count <= packer->budget_bytes / RJ_OP_BYTES;
    packer->budget_bytes -= takes_ops ? count * RJ_OP_BYTES : 0;
    rj_error why;
    rj_status rc = takes_ops ? write_ops(store, &why) : carry_past_strays(packer, line, &why);
    count = takes_ops && rc == RJ_OK ? 0 : stray_count(store, line);
    if (count > 0)
        warn_of_strays(store, line, count, rc == RJ_OK ? "there is too much to copy" : why.text);
    return count == 0;
}

static int64_t pack_and_tally(struct packer *packer, int line)
{
    return pack_line(packer, line) ? rj_line_tally(packer->store, line) : RJ_INEXACT;
}

static rj_status commit_checked(rj_store *store, rj_str name, int64_t queue_offset, rj_error *err)
{
    struct rj_topic *topic = rj_topic_find(store, name);
    return topic ? rj_store_commit_offset(store, RJ_CHECKING_GROUP, topic, 0, queue_offset, err)
                 : RJ_OK;
}

static rj_status prepare_halves(struct packer *packer, int64_t *tally, rj_error *err)
{
    rj_store *store = packer->store;
    rj_str halves = RJ_STR(RJ_TOPIC_HALVES), ops = RJ_STR(RJ_TOPIC_OPS);
    if (*tally == rj_line_tally(store, RJ_LINE_HALVES))
        return RJ_OK;
    int64_t first_op = rj_apache_range(store, ops, 0).max;
    *tally = pack_and_tally(packer, RJ_LINE_HALVES);
    if (*tally != RJ_INEXACT) /* Otherwise the earlier ops still spare some checks. */
        RJ_TRY(commit_checked(store, ops, first_op, err));
    return commit_checked(store, halves, rj_line_front(store, RJ_LINE_HALVES), err);
}

static void resume_timers_at_front(rj_store *store, struct rj_handback *handback)
{
    int64_t slot_ms = (rj_store_now_ms(store) - CLOCK_MARGIN_MS) / 1000 * 1000;
    handback->has_timer_progress = true;
    handback->timer_progress =
        (struct rj_timer_progress){rj_line_front(store, RJ_LINE_TIMERS), slot_ms};
}

static rj_status prepare_timers(struct packer *packer, struct rj_handback *handback, rj_error *err)
{
    rj_store *store = packer->store;
    int64_t *tally = &handback->tallies.of_line[RJ_LINE_TIMERS], now_ms = rj_store_now_ms(store);
    struct rj_timer_progress saved;
    RJ_TRY(rj_timer_progress_load(store, &saved, err));
    /* A backup has the tally, and lacks the file. */
    bool is_usable = saved.slot_ms == 0
                         ? *tally == 0
                         : saved.slot_ms > now_ms - WHEEL_AGE_MAX_MS && saved.slot_ms <= now_ms;
    if (is_usable && *tally == rj_line_tally(store, RJ_LINE_TIMERS))
        return RJ_OK;
    *tally = pack_and_tally(packer, RJ_LINE_TIMERS);
    resume_timers_at_front(store, handback);
    return RJ_OK;
}

rj_status rj_handback_prepare(rj_store *store, struct rj_handback *handback, rj_error *err)
{
    int64_t max_bytes = store->conf->hand_back_max_bytes;
    struct packer packer = {store, max_bytes < 0 ? INT64_MAX : max_bytes};
    *handback = (struct rj_handback){0};
    /* The log is an Apache master's, and so are the offsets on the halves. */
    if (rj_apache_trail_exists(store)) {
        handback->tallies = (struct rj_tallies){{RJ_INEXACT, RJ_INEXACT}};
        resume_timers_at_front(store, handback);
        return RJ_OK;
    }
    RJ_TRY(rj_tallies_get(store, &handback->tallies, err));
    /* The timers first, since among theirs are messages that must not be delivered at all. */
    RJ_TRY(prepare_timers(&packer, handback, err));
    RJ_TRY(prepare_halves(&packer, &handback->tallies.of_line[RJ_LINE_HALVES], err));
    for (int line = RJ_LINE_FIRST_DELAY; line < RJ_LINE_COUNT; line++)
        pack_line(&packer, line);
    return RJ_OK;
}

rj_status rj_handback_save_files(rj_store *store, const struct rj_handback *handback, rj_error *err)
{
    RJ_TRY(rj_delay_progress_save(store, err));
    return handback->has_timer_progress
               ? rj_timer_progress_save(store, handback->timer_progress, err)
               : RJ_OK;
}
