#include "storage/apache_wheel.h"

#include "storage/append.h"
#include "storage/pending_state.h"

enum {
    SLOT_MS = 1000,
    ROLL_WINDOW_MS = 2 * 24 * 3600 * 1000, /* Apache's default timerRollWindowSlot. */
    CLOCK_MARGIN_MS = 60 * 1000,
    RECALLS_PER_STEP_MAX = 16384,
};

struct turn {
    rj_store *store;
    struct rj_topic *topic;
    rj_batch *batch;
    rj_buf bytes, key;
    int64_t now_ms;
};

static rj_status begin(struct turn *turn, rj_store *store, rj_str topic, rj_error *err)
{
    *turn = (struct turn){
        .store = store, .topic = rj_store_topic(store, topic), .now_ms = rj_store_now_ms(store)};
    RJ_TRY(rj_batch_new(store, &turn->batch, err));
    turn->batch->ignores_watermarks = true;
    return RJ_OK;
}

static void end(struct turn *turn)
{
    rj_batch_free(turn->batch);
    rj_topic_release(turn->topic);
    rj_buf_free(&turn->bytes);
    rj_buf_free(&turn->key);
}

/* To Ramjet it is a timer that is due at once, and goes where nobody reads. */
static rj_status add_cancel(struct turn *turn, int64_t slot_ms, rj_str key, rj_error *err)
{
    rj_buf *properties = &turn->batch->properties;
    rj_buf_clear(properties);
    rj_properties_add(properties, RJ_PROPERTY_TIMER_CANCELS, key);
    rj_properties_add_int(properties, RJ_STR("TIMER_OUT_MS"), slot_ms);
    rj_properties_add(properties, RJ_STR("REAL_TOPIC"), RJ_STR(RJ_TOPIC_SETTLED));
    rj_properties_add_int(properties, RJ_STR("REAL_QID"), 0);
    rj_properties_add_int(properties, RJ_PROPERTY_DUE, turn->now_ms);
    struct rj_record cancel = {.born_ms = turn->now_ms,
                               .born_host = RJ_NO_HOST,
                               .store_host = RJ_NO_HOST,
                               .body = RJ_STR("0"),
                               .topic = RJ_STR(RJ_TOPIC_TIMERS)};
    return rj_batch_add_addressed(turn->batch, cancel, properties, err);
}

static rj_status cancel_timer(struct turn *turn, rj_pending_id id, rj_error *err)
{
    struct rj_record timer;
    rj_status rc = rj_pending_read(turn->store, id, true, &turn->bytes, &timer, err);
    if (rc != RJ_OK)
        return rc == RJ_ENOTFOUND || rc == RJ_ECORRUPT ? RJ_OK : rc;
    rj_str key = rj_properties_find(timer.properties, RJ_PROPERTY_UNIQUE_KEY);
    int64_t slot_ms = rj_timer_slot_of(&timer);
    if (!key.data || slot_ms < turn->now_ms - CLOCK_MARGIN_MS ||
        rj_properties_find(timer.properties, RJ_PROPERTY_TIMER_CANCELS).data)
        return RJ_OK;
    /* Apache looks for a key or for "topic+key", depending on its release and settings. */
    rj_buf_clear(&turn->key);
    rj_buf_add_str(&turn->key, rj_properties_find(timer.properties, RJ_STR("REAL_TOPIC")));
    rj_buf_add_text(&turn->key, "+");
    rj_buf_add_str(&turn->key, key);
    if (turn->key.failed)
        return rj_error_nomem(err);
    RJ_TRY(add_cancel(turn, slot_ms, key, err));
    return add_cancel(turn, slot_ms, rj_buf_str(&turn->key), err);
}

static rj_status cancel_if_recall(struct turn *turn, int64_t place, rj_error *err)
{
    struct rj_fetch fetch = {.topic = turn->topic,
                             .queue_offset = place,
                             .max_count = 1,
                             .max_examined = 1,
                             .may_wait = true};
    rj_buf_clear(&turn->bytes);
    rj_status rc = rj_store_fetch(turn->store, &fetch, &turn->bytes, err);
    if (rc != RJ_OK || fetch.count == 0)
        return rc == RJ_ECORRUPT ? RJ_OK : rc;
    struct rj_record record;
    struct rj_digest digest = {0};
    RJ_TRY(rj_record_decode(rj_buf_str(&turn->bytes), &record, err));
    rj_pending_digest(NULL, &record, &digest);
    bool is_recall = digest.settles && rj_line_of(digest.settled_id) == RJ_LINE_TIMERS;
    return is_recall ? cancel_timer(turn, digest.settled_id, err) : RJ_OK;
}

static rj_status cancel_some(struct turn *turn, int64_t *place, rj_error *err)
{
    struct rj_range range = rj_store_range(turn->store, turn->topic, 0);
    int64_t next = RJ_MAX(*place, range.min), stop = RJ_MIN(range.max, next + RECALLS_PER_STEP_MAX);
    for (; next < stop; next++)
        RJ_TRY(cancel_if_recall(turn, next, err));
    if (rj_batch_count(turn->batch) > 0)
        RJ_TRY(rj_store_write(turn->store, turn->batch, err));
    *place = next;
    return RJ_OK;
}

rj_status rj_apache_wheel_cancel_recalled(rj_store *store, int64_t *place, rj_error *err)
{
    struct turn turn;
    rj_status rc = begin(&turn, store, RJ_STR(RJ_TOPIC_SETTLED), err);
    if (rc == RJ_OK && turn.topic)
        rc = cancel_some(&turn, place, err);
    end(&turn);
    return rc;
}

/* The slave parks a far timer one window after it has read it, or half a window if little more
 * would remain. It loses the timer when its master's progress passes that slot without a copy. */
static bool needs_roll(int64_t store_ms, int64_t due_ms, int64_t now_ms)
{
    const int64_t window_ms = ROLL_WINDOW_MS;
    int64_t parked_ms =
        RJ_MIN(RJ_MAX(due_ms - window_ms * 5 / 6, store_ms + window_ms / 2), store_ms + window_ms);
    return due_ms - store_ms >= window_ms - CLOCK_MARGIN_MS &&
           now_ms >= parked_ms - CLOCK_MARGIN_MS;
}

static rj_status roll_if_needed(struct turn *turn, struct rj_waiter waiter, rj_error *err)
{
    struct rj_record timer;
    rj_status rc = rj_pending_read(turn->store, waiter.id, true, &turn->bytes, &timer, err);
    if (rc == RJ_OK && needs_roll(timer.store_ms, waiter.entry.tag_code, turn->now_ms)) {
        rj_pending_lock_moves(turn->store);
        rc = rj_pending_move(turn->batch, waiter.id, &timer, RJ_NO_STR, err);
        if (rc == RJ_OK)
            rc = rj_store_write(turn->store, turn->batch, err);
        rj_batch_clear(turn->batch);
        rj_pending_unlock_moves(turn->store);
    }
    /* The first two are being settled, and the last could not be delivered anyway. */
    return rc == RJ_ENOTFOUND || rc == RJ_EBUSY || rc == RJ_ECORRUPT ? RJ_OK : rc;
}

static rj_status look_at(struct turn *turn, const struct rj_waiter *waiters, size_t count,
                         int64_t *first_due_ms, rj_error *err)
{
    int64_t oldest_ms; /* It spares reading the others. */
    if (rj_store_time_at(turn->store, turn->topic, 0, rj_place_of(waiters[0].id), &oldest_ms,
                         NULL) != RJ_OK)
        oldest_ms = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t due_ms = waiters[i].entry.tag_code;
        *first_due_ms = RJ_MIN(*first_due_ms, due_ms);
        if (due_ms > INT32_MAX && needs_roll(oldest_ms, due_ms, turn->now_ms))
            RJ_TRY(roll_if_needed(turn, waiters[i], err));
    }
    return RJ_OK;
}

static rj_status pass_over_timers(struct turn *turn, struct rj_timer_progress *progress,
                                  rj_error *err)
{
    int64_t stop = rj_store_range(turn->store, turn->topic, 0).max, first_due_ms = turn->now_ms;
    rj_pending_id from = rj_pending_id_of(RJ_LINE_TIMERS, 0);
    for (size_t count = 1; count > 0 && rj_place_of(from) < stop;) {
        struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
        RJ_TRY(rj_pending_list(turn->store, &from, waiters, &count, err));
        if (count > 0)
            RJ_TRY(look_at(turn, waiters, count, &first_due_ms, err));
    }
    /* The entry of one that Apache wrote has no time, until it is copied a moment later. */
    if (first_due_ms > INT32_MAX)
        *progress = (struct rj_timer_progress){stop, (first_due_ms - 1) / SLOT_MS * SLOT_MS};
    return RJ_OK;
}

rj_status rj_apache_wheel_turn(rj_store *store, struct rj_timer_progress *progress, rj_error *err)
{
    struct turn turn;
    rj_status rc = begin(&turn, store, RJ_STR(RJ_TOPIC_TIMERS), err);
    if (rc == RJ_OK && turn.topic)
        rc = pass_over_timers(&turn, progress, err);
    end(&turn);
    return rc;
}
