#include "storage/apache_echo.h"

#include <stdlib.h>

#include "common/clock.h"
#include "storage/apache_ops.h"
#include "storage/apache_wheel.h"

enum { PAUSE_MAX_MS = 10000, HALVES_PER_STEP_MAX = 1 << 18 };
enum { TIMER_PASS_SHARE = 20 }; /* It reads every waiting timer's entry. */

struct dated_progress {
    bool exists;
    int64_t log_offset; /* It is true of a log that reaches this far. */
    struct rj_apache_progress progress;
};

struct rj_apache_echo {
    pthread_mutex_t lock; /* For these two. */
    int64_t stepped_ms;
    struct dated_progress shown;

    struct dated_progress awaited;
    int64_t next_half;  /* Those below have an op, or are open. Negative before the first step. */
    rj_buf open_halves; /* Places, as i64. */
    int64_t next_recall;
    struct rj_timer_progress timers;
    int64_t next_timer_pass_ms;
};

struct rj_apache_echo *rj_apache_echo_new(void)
{
    struct rj_apache_echo *echo = calloc(1, sizeof *echo);
    if (echo) {
        pthread_mutex_init(&echo->lock, NULL);
        echo->stepped_ms = INT64_MIN;
    }
    return echo;
}

void rj_apache_echo_free(struct rj_apache_echo *echo)
{
    if (!echo)
        return;
    pthread_mutex_destroy(&echo->lock);
    rj_buf_free(&echo->open_halves);
    free(echo);
}

static bool is_paused(const struct rj_apache_echo *echo)
{
    return echo->stepped_ms < rj_monotonic_ms() - PAUSE_MAX_MS;
}

bool rj_apache_echo_progress(rj_store *store, struct rj_apache_progress *progress)
{
    struct rj_apache_echo *echo = store->apache_echo;
    pthread_mutex_lock(&echo->lock);
    bool exists = echo->shown.exists && !is_paused(echo);
    *progress = echo->shown.progress;
    pthread_mutex_unlock(&echo->lock);
    return exists;
}

static void show(struct rj_apache_echo *echo, int64_t slaves_log_offset)
{
    pthread_mutex_lock(&echo->lock);
    if (echo->awaited.exists && echo->awaited.log_offset <= slaves_log_offset) {
        echo->shown = echo->awaited;
        echo->awaited.exists = false;
    }
    echo->shown.exists &= echo->shown.log_offset <= slaves_log_offset; /* One has joined. */
    echo->stepped_ms = rj_monotonic_ms();
    pthread_mutex_unlock(&echo->lock);
}

/* The store may have been a slave meanwhile, and lost the end of its log. */
static void begin_afresh(struct rj_apache_echo *echo)
{
    pthread_mutex_lock(&echo->lock);
    echo->shown.exists = false;
    pthread_mutex_unlock(&echo->lock);
    echo->awaited.exists = false;
    echo->next_half = -1;
    rj_buf_clear(&echo->open_halves);
    echo->next_recall = echo->next_timer_pass_ms = 0;
    echo->timers = (struct rj_timer_progress){0};
}

static int64_t end_of(rj_store *store, int line)
{
    rj_state_lock(store);
    int64_t end = rj_line_range(store, line).max;
    rj_state_unlock(store);
    return end;
}

/* The end first, or a record that is added in between could be passed. */
static int64_t front_of(rj_store *store, int line)
{
    int64_t end = end_of(store, line);
    rj_pending_id first = rj_pending_next(store, rj_pending_id_of(line, 0));
    return rj_line_of(first) == line ? rj_place_of(first) : end;
}

static void sort_half(rj_store *store, int64_t place, rj_buf *open, rj_buf *settled)
{
    rj_pending_id id = rj_pending_id_of(RJ_LINE_HALVES, place);
    rj_buf_add(rj_pending_next(store, id) == id ? open : settled, &place, sizeof place);
}

static rj_status echo_verdicts(rj_store *store, struct rj_apache_echo *echo, rj_error *err)
{
    if (echo->next_half < 0)
        echo->next_half = front_of(store, RJ_LINE_HALVES);
    int64_t end = RJ_MIN(end_of(store, RJ_LINE_HALVES), echo->next_half + HALVES_PER_STEP_MAX);
    rj_buf open = {0}, settled = {0};
    for (size_t i = 0; i < RJ_BUF_COUNT(&echo->open_halves, int64_t); i++)
        sort_half(store, RJ_BUF_ITEMS(&echo->open_halves, int64_t)[i], &open, &settled);
    for (int64_t place = echo->next_half; place < end; place++)
        sort_half(store, place, &open, &settled);
    rj_status rc = open.failed ? rj_error_nomem(err) : rj_apache_write_ops(store, &settled, err);
    rj_buf_free(&settled);
    rj_buf_free(rc == RJ_OK ? &echo->open_halves : &open);
    RJ_TRY(rc);
    echo->open_halves = open;
    echo->next_half = end;
    return RJ_OK;
}

static rj_status echo_timers(rj_store *store, struct rj_apache_echo *echo, rj_error *err)
{
    RJ_TRY(rj_apache_wheel_cancel_recalled(store, &echo->next_recall, err));
    int64_t began_ms = rj_monotonic_ms();
    if (began_ms < echo->next_timer_pass_ms)
        return RJ_OK;
    RJ_TRY(rj_apache_wheel_turn(store, &echo->timers, err));
    echo->next_timer_pass_ms = began_ms + (rj_monotonic_ms() - began_ms) * TIMER_PASS_SHARE;
    return RJ_OK;
}

/* An op lies after its half in the log. */
static rj_status first_op_after(rj_store *store, int64_t half, int64_t *op, rj_error *err)
{
    struct rj_topic *halves = rj_store_topic(store, RJ_STR(RJ_TOPIC_HALVES)),
                    *ops = rj_store_topic(store, RJ_STR(RJ_TOPIC_OPS));
    int64_t log_offset = 0;
    rj_status rc = halves && ops
                       ? rj_store_log_offset_at(store, halves, 0, half - 1, &log_offset, err)
                       : RJ_OK;
    *op = 0;
    if (ops && (rc == RJ_OK || rc == RJ_ENOTFOUND))
        rc = rj_store_search_log_offset(store, ops, 0, log_offset, op, err);
    rj_topic_release(halves);
    rj_topic_release(ops);
    return rc;
}

static rj_status take_progress(rj_store *store, struct rj_apache_echo *echo, rj_error *err)
{
    struct rj_apache_progress *progress = &echo->awaited.progress;
    for (int line = 0; line < RJ_LINE_COUNT; line++)
        progress->passed[line] = front_of(store, line);
    progress->passed[RJ_LINE_TIMERS] = echo->timers.queue_offset;
    progress->timer_slot_ms = echo->timers.slot_ms;
    RJ_TRY(first_op_after(store, progress->passed[RJ_LINE_HALVES], &progress->passed_ops, err));
    echo->awaited.log_offset = store->written;
    echo->awaited.exists = true;
    return RJ_OK;
}

rj_status rj_apache_echo_step(rj_store *store, int64_t slaves_log_offset, rj_error *err)
{
    struct rj_apache_echo *echo = store->apache_echo;
    if (is_paused(echo))
        begin_afresh(echo);
    show(echo, slaves_log_offset);
    RJ_TRY(echo_verdicts(store, echo, err));
    RJ_TRY(echo_timers(store, echo, err));
    if (!echo->awaited.exists)
        RJ_TRY(take_progress(store, echo, err));
    show(echo, slaves_log_offset);
    return RJ_OK;
}
