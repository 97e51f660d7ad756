#include "storage/apache_adopt.h"

#include "storage/apache_files.h"
#include "storage/apache_settled.h"
#include "storage/apache_trail.h"
#include "storage/meta.h"
#include "storage/pending_state.h"
#include "storage/scan.h"

#define META_ADOPTION "apache_adoption"

enum { NOTES_MAX = 2 << 20, ABSENT = -1 };

/* Only i64, so that it is saved as a list of them. */
struct adoption {
    int64_t known_end;    /* The saved set is that of the log below this. */
    int64_t own_end;      /* Ramjet has written nothing from here on. */
    int64_t is_mixed;     /* Between the two, only the stamped records are Ramjet's. */
    int64_t follows_stop; /* Apache began with the progress that Ramjet handed back. */
};
enum { ADOPTION_WORDS = sizeof(struct adoption) / sizeof(int64_t) };

static rj_status get_adoption(rj_txn *txn, struct adoption *adoption, rj_error *err)
{
    int64_t words[ADOPTION_WORDS] = {ABSENT};
    rj_status rc = rj_meta_get(txn, META_ADOPTION, words, ADOPTION_WORDS, err);
    memcpy(adoption, words, sizeof words);
    return rc;
}

rj_status rj_apache_adoption_put(const struct rj_apache_survey *survey, rj_txn *txn, rj_error *err)
{
    const rj_store *known = survey->known;
    size_t range_count = RJ_BUF_COUNT(&known->stamped, struct rj_log_range);
    int64_t own_end = range_count > 0
                          ? RJ_BUF_ITEMS(&known->stamped, struct rj_log_range)[range_count - 1].to
                          : 0;
    bool holds = survey->is_intact && known->pending.saved_log_offset <= survey->log_end;
    struct adoption adoption; /* One that was interrupted still stands. */
    RJ_TRY(get_adoption(txn, &adoption, err));
    if (!holds)
        adoption = (struct adoption){.own_end = own_end, .is_mixed = true};
    else if (adoption.known_end == ABSENT)
        adoption = (struct adoption){.known_end = known->pending.saved_log_offset,
                                     .own_end = own_end,
                                     .follows_stop = !survey->follows_kill};
    if (!holds)
        rj_apache_trail_forget(txn);
    int64_t words[ADOPTION_WORDS];
    memcpy(words, &adoption, sizeof words);
    rj_meta_put(txn, META_ADOPTION, words, ADOPTION_WORDS);
    /* As of the log's end, which keeps the replay from changing it. */
    const struct rj_pending_set none = {0};
    rj_pending_put_all(holds ? &known->pending.set : &none, survey->log_end, 0, txn);
    return RJ_OK;
}

/* Of the line's first record from `log_offset` on. */
static rj_status place_at(rj_store *store, int line, int64_t log_offset, int64_t *place,
                          rj_error *err)
{
    struct rj_topic *topic = rj_topic_find(store, rj_topic_of_line(line));
    *place = 0;
    return topic ? rj_store_search_log_offset(store, topic, rj_queue_of_line(line), log_offset,
                                              place, err)
                 : RJ_OK;
}

static void drop_below(rj_store *store, int line, int64_t place)
{
    struct rj_pending_set *set = &store->pending.set;
    for (rj_pending_id id = rj_pending_id_of(line, 0);
         (id = rj_pending_set_next(set, id)) < rj_pending_id_of(line, place);)
        rj_pending_set_put(set, id, false, -1);
}

/* Drops the waiters below `passed`, and has all later records wait that the set knows nothing of.
 */
static rj_status open_line(rj_store *store, const struct adoption *adoption, int line,
                           int64_t passed, rj_error *err)
{
    struct rj_pending_set *set = &store->pending.set;
    int64_t end = RJ_MIN(rj_line_range(store, line).max, RJ_LINE_LENGTH), place;
    passed = RJ_MIN(RJ_MAX(passed, 0), end);
    drop_below(store, line, passed);
    RJ_TRY(place_at(store, line, adoption->known_end, &place, err));
    for (place = RJ_MAX(place, passed); place < end; place++) {
        if (!rj_pending_page_get(set, rj_pending_id_of(line, place)))
            return rj_error_nomem(err);
        rj_pending_set_put(set, rj_pending_id_of(line, place), true, -1);
    }
    return RJ_OK;
}

/* Apache takes an offset past the end for the end. But what is not due has not been delivered. */
static rj_status drop_those_due(rj_store *store, int line, rj_error *err)
{
    int64_t now_ms = rj_store_now_ms(store);
    rj_pending_id from = rj_pending_id_of(line, rj_line_range(store, line).min);
    size_t count;
    do {
        struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
        RJ_TRY(rj_pending_list(store, &from, waiters, &count, err));
        for (size_t i = 0; i < count; i++) {
            if (waiters[i].entry.tag_code > now_ms)
                return RJ_OK;
            rj_pending_set_put(&store->pending.set, waiters[i].id, false, -1);
        }
    } while (count > 0);
    return RJ_OK;
}

static rj_status open_level(rj_store *store, const struct adoption *adoption, int line,
                            const json_t *offsets, rj_error *err)
{
    struct rj_range range = rj_line_range(store, line);
    int64_t passed = rj_delay_progress_of(offsets, line);
    if (passed <= range.max)
        return open_line(store, adoption, line, passed, err);
    rj_log(store->logger, RJ_LOG_WARN,
           "delayOffset.json has %" PRId64 " for level %d, whose queue ends at %" PRId64
           "; correcting it",
           passed, rj_queue_of_line(line) + 1, range.max);
    RJ_TRY(open_line(store, adoption, line, range.min, err));
    return drop_those_due(store, line, err);
}

static rj_status open_lines(rj_store *store, const struct adoption *adoption, rj_error *err)
{
    int64_t checked = rj_apache_checked_offset(store, RJ_STR(RJ_TOPIC_HALVES));
    RJ_TRY(open_line(store, adoption, RJ_LINE_HALVES, checked, err));
    RJ_TRY(open_line(store, adoption, RJ_LINE_TIMERS, 0, err));
    struct rj_apache_json delays; /* The import has warned of a fault in it. */
    rj_status rc = rj_apache_json_load(store, RJ_APACHE_DELAYS, &(rj_logger){0}, &delays, err);
    for (int line = RJ_LINE_FIRST_DELAY; line < RJ_LINE_COUNT && rc == RJ_OK; line++)
        rc = open_level(store, adoption, line, delays.table, err);
    json_decref(delays.root);
    return rc;
}

static rj_status drop_what_ramjet_settled(rj_store *store, const struct adoption *adoption,
                                          rj_error *err)
{
    int64_t own_ends[RJ_LINE_COUNT]; /* Apache may have given later places to records of its own. */
    for (int line = 0; line < RJ_LINE_COUNT; line++)
        RJ_TRY(place_at(store, line, adoption->own_end, &own_ends[line], err));
    struct rj_scan scan = {.store = store,
                           .log_offset = RJ_MAX(adoption->known_end, store->log.start)};
    struct rj_record record;
    rj_status rc;
    while ((rc = rj_scan_next(&scan, adoption->own_end, &record, err)) == RJ_OK) {
        struct rj_digest digest = {0};
        rj_pending_digest(NULL, &record, &digest);
        if (digest.settles &&
            rj_place_of(digest.settled_id) < own_ends[rj_line_of(digest.settled_id)] &&
            (!adoption->is_mixed || rj_stamps_cover(store, record.log_offset)))
            rj_pending_set_put(&store->pending.set, digest.settled_id, false, -1);
    }
    rj_scan_free(&scan);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

static rj_status add_up_bytes(rj_store *store, int64_t *bytes, rj_error *err)
{
    *bytes = 0;
    for (int line = 0; line < RJ_LINE_COUNT; line++) {
        rj_pending_id from = rj_pending_id_of(line, rj_line_range(store, line).min);
        size_t count;
        do {
            struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
            RJ_TRY(rj_pending_list(store, &from, waiters, &count, err));
            for (size_t i = 0; i < count; i++)
                *bytes += waiters[i].entry.size_bytes;
        } while (count > 0);
    }
    return RJ_OK;
}

static rj_status commit(rj_store *store, bool follows_stop, rj_error *err)
{
    struct rj_pending *pending = &store->pending;
    struct rj_tallies tallies;
    int64_t bytes;
    RJ_TRY(add_up_bytes(store, &bytes, err));
    RJ_TRY(rj_tallies_get(store, &tallies, err));
    for (int line = 0; line < RJ_TALLIED_LINES; line++) {
        bool is_exact = follows_stop && tallies.of_line[line] != RJ_INEXACT;
        tallies.of_line[line] = is_exact ? rj_line_tally(store, line) : RJ_INEXACT;
    }
    rj_txn txn = rj_txn_write(store->kv);
    rj_pending_put_all(&pending->set, store->written, bytes, &txn);
    rj_tallies_put(&txn, &tallies);
    rj_txn_delete(&txn, RJ_TABLE_META, RJ_STR(META_ADOPTION));
    rj_apache_trail_forget(&txn);
    RJ_TRY(rj_txn_commit(&txn, err));
    pending->bytes = bytes;
    pending->saved_log_offset = store->written;
    rj_pending_set_prune(&pending->set, store->written);
    return RJ_OK;
}

static void report(rj_store *store)
{
    const struct rj_pending_set *set = &store->pending.set;
    int64_t halves = rj_line_waiter_count(set, RJ_LINE_HALVES),
            timers = rj_line_waiter_count(set, RJ_LINE_TIMERS);
    if (set->count > 0)
        rj_log(store->logger, RJ_LOG_INFO,
               "took over %" PRId64 " delayed, %" PRId64 " timed and %" PRId64 " half messages",
               set->count - timers - halves, timers, halves);
}

/* The set has every record that came from the master, so there is only dropping to do. */
static rj_status follow_trail(rj_store *store, const struct rj_apache_trail *trail, rj_error *err)
{
    const struct rj_apache_progress *progress = &trail->progress;
    for (int line = 0; line < RJ_LINE_COUNT; line++) {
        if (line != RJ_LINE_TIMERS)
            drop_below(store, line, progress->passed[line]);
    }
    struct rj_apache_turn turn = {store,
                                  RJ_MAX(trail->log_offset, store->log.start),
                                  NOTES_MAX,
                                  {progress->passed[RJ_LINE_TIMERS], progress->timer_slot_ms},
                                  true};
    RJ_TRY(rj_apache_drop_settled_timers(turn, err));
    return rj_apache_drop_settled_halves(turn, err);
}

static rj_status follow_import(rj_store *store, const struct adoption *adoption, rj_error *err)
{
    struct rj_apache_turn turn = {.store = store,
                                  .log_offset = RJ_MAX(adoption->known_end, store->log.start),
                                  .notes_max = NOTES_MAX};
    RJ_TRY(rj_timer_progress_load(store, &turn.fired, err));
    RJ_TRY(open_lines(store, adoption, err));
    RJ_TRY(drop_what_ramjet_settled(store, adoption, err));
    RJ_TRY(rj_apache_drop_settled_timers(turn, err));
    return rj_apache_drop_settled_halves(turn, err);
}

rj_status rj_apache_adopt(rj_store *store, rj_error *err)
{
    struct adoption adoption;
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = get_adoption(&txn, &adoption, err);
    rj_txn_abort(&txn);
    RJ_TRY(rc);
    struct rj_apache_trail trail;
    rc = rj_apache_trail_get(store, &trail, err);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return rc;
    bool has_trail = rc == RJ_OK, has_import = adoption.known_end != ABSENT;
    if (!has_trail && !has_import)
        return RJ_OK;
    if (has_trail) /* With both, Apache has run on the store of a slave. */
        RJ_TRY(follow_trail(store, &trail, err));
    if (has_import)
        RJ_TRY(follow_import(store, &adoption, err));
    /* Now, or after a kill an offset past the end would pass over the messages to come. */
    RJ_TRY(rj_delay_progress_save(store, err));
    RJ_TRY(commit(store, adoption.follows_stop && !has_trail, err));
    report(store);
    return RJ_OK;
}
