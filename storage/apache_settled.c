#include "storage/apache_settled.h"

#include "storage/apache_sifter.h"
#include "storage/meta.h"
#include "storage/pending_state.h"
#include "storage/scan.h"

enum { LOOK_BACK_HALVES = 1 << 18 };

struct review {
    struct rj_apache_turn turn;
    struct rj_sifter sifter;
    int64_t first_log_offset; /* Of the halves. */
    rj_buf bytes;
};

static rj_str property(const struct rj_record *record, const char *name)
{
    return rj_properties_find(record->properties, rj_str_of(name));
}

/* What all copies of a message share. */
static struct rj_likeness likeness_of(const struct rj_record *record, int64_t time_ms)
{
    char numbers[12];
    rj_put_32(rj_put_64(numbers, record->born_ms), record->body_crc);
    return rj_likeness_with(
        rj_likeness_with(rj_likeness_at(time_ms), (rj_str){numbers, sizeof numbers}),
        property(record, "UNIQ_KEY"));
}

static struct rj_likeness timer_likeness(const struct rj_record *timer)
{
    return rj_likeness_with(likeness_of(timer, rj_timer_slot_of(timer)),
                            property(timer, "REAL_TOPIC"));
}

/* A cancel names a key, or "topic+key", depending on Apache's release and settings. */
static bool is_timer_struck(struct rj_sifter *sifter, const struct rj_record *timer)
{
    struct rj_likeness slot = rj_likeness_at(rj_timer_slot_of(timer));
    struct rj_likeness topic =
        rj_likeness_with(rj_likeness_with(slot, property(timer, "REAL_TOPIC")), RJ_STR("+"));
    rj_str key = property(timer, "UNIQ_KEY");
    int64_t place = timer->queue_offset;
    return rj_sifter_strikes(sifter, timer_likeness(timer), place) ||
           (key.size > 0 && (rj_sifter_strikes(sifter, rj_likeness_with(slot, key), place) ||
                             rj_sifter_strikes(sifter, rj_likeness_with(topic, key), place)));
}

/* An Apache master passes on what Ramjet once wrote as if it were its own, so that has settled
 * nothing yet. */
static bool is_passed_on(const struct review *review, const struct rj_record *record)
{
    return review->turn.is_from_master && record->log_offset >= review->turn.log_offset &&
           !rj_stamps_cover(review->turn.store, record->log_offset);
}

static rj_status see_recall(void *context, const struct rj_record *record, rj_error *err)
{
    (void)err;
    struct review *review = context;
    struct rj_digest digest = {0};
    rj_pending_digest(NULL, record, &digest);
    if (digest.settles && rj_line_of(digest.settled_id) == RJ_LINE_TIMERS &&
        is_passed_on(review, record))
        rj_sifter_drop(&review->sifter, rj_place_of(digest.settled_id));
    return RJ_OK;
}

static rj_status drop_recalled(struct review *review, rj_error *err)
{
    rj_store *store = review->turn.store;
    struct rj_topic *topic = rj_topic_find(store, RJ_STR(RJ_TOPIC_SETTLED));
    int64_t first;
    if (!topic || !review->turn.is_from_master)
        return RJ_OK;
    RJ_TRY(rj_store_search_log_offset(store, topic, 0, review->turn.log_offset, &first, err));
    return rj_each_in_queue(store, topic->name, first, see_recall, review, err);
}

static rj_status see_timer(void *context, const struct rj_record *timer, rj_error *err)
{
    struct review *review = context;
    int64_t slot_ms = rj_timer_slot_of(timer);
    rj_str cancelled = rj_properties_find(timer->properties, RJ_PROPERTY_TIMER_CANCELS);
    bool has_fired = timer->queue_offset < review->turn.fired.queue_offset &&
                     slot_ms < review->turn.fired.slot_ms;
    if (has_fired || cancelled.data)
        rj_sifter_drop(&review->sifter, timer->queue_offset);
    if (has_fired)
        return RJ_OK;
    if (cancelled.data)
        return rj_sifter_note(&review->sifter, rj_likeness_with(rj_likeness_at(slot_ms), cancelled),
                              RJ_STRIKES_ALL, err);
    bool is_roll =
        timer->log_offset >= review->turn.log_offset && property(timer, "TIMER_ROLL_TIMES").data;
    if (is_roll || (rj_pending_origin(timer) != timer->log_offset && is_passed_on(review, timer)))
        return rj_sifter_note(&review->sifter, timer_likeness(timer), timer->queue_offset, err);
    return RJ_OK;
}

static rj_status review_timers(struct review *review, rj_error *err)
{
    rj_store *store = review->turn.store;
    /* What has left the log cannot be asked for its slot. */
    int64_t gone =
        RJ_MIN(review->turn.fired.queue_offset, rj_line_range(store, RJ_LINE_TIMERS).min);
    for (int64_t place; (place = rj_line_front(store, RJ_LINE_TIMERS)) < gone;)
        rj_sifter_drop(&review->sifter, place);
    RJ_TRY(rj_each_waiter(store, RJ_LINE_TIMERS, 0, see_timer, review, err));
    RJ_TRY(rj_sifter_sift(&review->sifter, err));
    return drop_recalled(review, err);
}

static bool is_half_struck(struct rj_sifter *sifter, const struct rj_record *half)
{
    return rj_sifter_strikes(sifter, likeness_of(half, half->born_ms), half->queue_offset);
}

static rj_status see_half(void *context, const struct rj_record *half, rj_error *err)
{
    struct review *review = context;
    review->first_log_offset = RJ_MIN(review->first_log_offset, half->log_offset);
    /* Ramjet's own copies have settled their originals. */
    if (half->log_offset < review->turn.log_offset ||
        (!property(half, "TRANSACTION_CHECK_TIMES").data &&
         !property(half, "TRAN_PREPARED_QUEUE_OFFSET").data))
        return RJ_OK;
    return rj_sifter_note(&review->sifter, likeness_of(half, half->born_ms), half->queue_offset,
                          err);
}

/* A verdict holds for every copy. Without a key, another message could pass for one. */
static rj_status note_verdict(struct review *review, const struct rj_record *message, rj_error *err)
{
    if (!property(message, "UNIQ_KEY").data)
        return RJ_OK;
    return rj_sifter_note(&review->sifter, likeness_of(message, message->born_ms), RJ_STRIKES_ALL,
                          err);
}

static rj_status see_op(void *context, const struct rj_record *op, rj_error *err)
{
    struct review *review = context;
    if (!rj_str_equal(property(op, "TAGS"), RJ_OP_TAG))
        return RJ_OK;
    bool is_verdict = !rj_properties_find(op->properties, RJ_PROPERTY_OWN_OP).data;
    for (rj_str rest = op->body, word; rj_str_split(&rest, RJ_STR(","), &word);) {
        int64_t place;
        if (!rj_str_to_int(word, &place) || place < 0 || place >= RJ_LINE_LENGTH)
            continue;
        rj_sifter_drop(&review->sifter, place);
        if (!is_verdict)
            continue;
        struct rj_record half;
        rj_status rc = rj_pending_read(review->turn.store, rj_pending_id_of(RJ_LINE_HALVES, place),
                                       true, &review->bytes, &half, err);
        if (rc == RJ_OK)
            rc = note_verdict(review, &half, err);
        if (rc != RJ_OK && rc != RJ_ENOTFOUND && rc != RJ_ECORRUPT)
            return rc;
    }
    return RJ_OK;
}

/* Apache 5 holds its ops back for some seconds, so a commit may have none. */
static rj_status note_commits(struct review *review, rj_error *err)
{
    rj_store *store = review->turn.store;
    struct rj_scan scan = {.store = store,
                           .log_offset = RJ_MAX(review->first_log_offset, review->turn.log_offset)};
    struct rj_record record;
    rj_status rc = RJ_OK;
    while (rc == RJ_OK && (rc = rj_scan_next(&scan, store->written, &record, err)) == RJ_OK) {
        if ((record.sys_flag & RJ_SYS_TRANSACTION_MASK) == RJ_SYS_TRANSACTION_COMMIT)
            rc = note_verdict(review, &record, err);
    }
    rj_scan_free(&scan);
    return rc == RJ_ENOTFOUND || rc == RJ_ECORRUPT ? RJ_OK : rc; /* At worst, one more check. */
}

/* When an op comes just as its half is copied, Apache passes over it and goes on checking the
 * copies. So the ops of the more recent halves are read again. */
static rj_status find_first_op(const struct review *review, int64_t *first, rj_error *err)
{
    rj_store *store = review->turn.store;
    struct rj_topic *halves = rj_topic_find(store, RJ_STR(RJ_TOPIC_HALVES)),
                    *ops = rj_topic_find(store, RJ_STR(RJ_TOPIC_OPS));
    *first = 0;
    if (!ops)
        return RJ_OK;
    int64_t log_offset, place = RJ_MAX(rj_line_front(store, RJ_LINE_HALVES) - LOOK_BACK_HALVES,
                                       rj_line_range(store, RJ_LINE_HALVES).min);
    RJ_TRY(rj_store_log_offset_at(store, halves, 0, place, &log_offset, err));
    if (!review->turn.is_from_master) /* A master goes on copying after a slave has looked. */
        log_offset = RJ_MAX(log_offset, review->turn.log_offset);
    RJ_TRY(rj_store_search_log_offset(store, ops, 0, log_offset, first, err));
    *first = RJ_MIN(*first, rj_apache_checked_offset(store, ops->name));
    return RJ_OK;
}

static rj_status review_halves(struct review *review, rj_error *err)
{
    rj_store *store = review->turn.store;
    review->first_log_offset = INT64_MAX;
    RJ_TRY(rj_each_waiter(store, RJ_LINE_HALVES, 0, see_half, review, err));
    if (review->first_log_offset == INT64_MAX)
        return RJ_OK;
    RJ_TRY(rj_sifter_sift(&review->sifter, err));
    int64_t first_op;
    RJ_TRY(find_first_op(review, &first_op, err));
    RJ_TRY(rj_each_in_queue(store, RJ_STR(RJ_TOPIC_OPS), first_op, see_op, review, err));
    if (rj_line_waiter_count(&store->pending.set, RJ_LINE_HALVES) > 0)
        RJ_TRY(note_commits(review, err));
    return rj_sifter_sift(&review->sifter, err);
}

static rj_status run(struct review review, rj_status (*steps)(struct review *, rj_error *),
                     rj_error *err)
{
    review.sifter.store = review.turn.store;
    review.sifter.notes_max = review.turn.notes_max;
    rj_status rc = steps(&review, err);
    rj_sifter_free(&review.sifter);
    rj_buf_free(&review.bytes);
    return rc;
}

rj_status rj_apache_drop_settled_timers(struct rj_apache_turn turn, rj_error *err)
{
    struct rj_sifter sifter = {.line = RJ_LINE_TIMERS, .is_struck = is_timer_struck};
    return run((struct review){.turn = turn, .sifter = sifter}, review_timers, err);
}

rj_status rj_apache_drop_settled_halves(struct rj_apache_turn turn, rj_error *err)
{
    struct rj_sifter sifter = {.line = RJ_LINE_HALVES, .is_struck = is_half_struck};
    return run((struct review){.turn = turn, .sifter = sifter}, review_halves, err);
}
