#include "storage/clean.h"

#include <time.h>

#include "common/json.h"
#include "common/time_lists.h"
#include "storage/carry.h"
#include "storage/checkpoint.h"
#include "storage/floors.h"
#include "storage/keys.h"
#include "storage/segments.h"
#include "storage/space.h"

enum { HOUR_MS = 3600000, CAP_MIN_SEGMENTS = 3 };

struct own_retention {
    struct rj_topic *topic;
    int64_t hours;
};

struct round {
    rj_store *store;
    int64_t now_ms;
    rj_buf topics;
    rj_buf retentions;
    bool floors_moved, is_asked;
};

rj_status rj_clean_configure(rj_store *store, rj_error *err)
{
    const rj_store_conf *conf = store->conf;
    RJ_TRY(rj_hours_parse("deleteWhen", conf->clean_hours, &store->clean_hours, err));
    if (conf->max_bytes > 0 && conf->max_bytes < CAP_MIN_SEGMENTS * store->log.segment_bytes)
        return rj_error_set(err, RJ_EINVAL,
                            "storeMaxBytes must hold %d segments, which is %" PRId64 " bytes",
                            CAP_MIN_SEGMENTS, CAP_MIN_SEGMENTS * store->log.segment_bytes);
    return RJ_OK;
}

static size_t topic_count(const struct round *round)
{
    return RJ_BUF_COUNT(&round->topics, struct rj_topic *);
}

static struct rj_topic *topic_at(const struct round *round, size_t position)
{
    return RJ_BUF_ITEMS(&round->topics, struct rj_topic *)[position];
}

static rj_status note_own_retention(struct round *round, struct rj_topic *topic, rj_error *err)
{
    rj_state_lock(round->store);
    bool has_one = strstr(topic->attributes, "\"" RJ_ATTRIBUTE_RETENTION "\"");
    json_t *attributes = NULL;
    rj_status rc = has_one ? rj_json_parse(rj_str_of(topic->attributes), &attributes, err) : RJ_OK;
    rj_state_unlock(round->store);
    struct own_retention own = {topic, rj_json_int(attributes, RJ_ATTRIBUTE_RETENTION, -1)};
    json_decref(attributes);
    own.hours = RJ_MIN(own.hours, INT32_MAX);
    if (own.hours >= 0 && topic->first_line < 0)
        rj_buf_add(&round->retentions, &own, sizeof own);
    return rc == RJ_OK && round->retentions.failed ? rj_error_nomem(err) : rc;
}

static void report_unconsumed(rj_store *store, int64_t count, const struct rj_topic *topic,
                              const char *cause)
{
    if (count == 0 || topic->first_line >= 0 || rj_str_equal(topic->name, RJ_STR(RJ_TOPIC_SETTLED)))
        return;
    store->unconsumed_deleted_count += count;
    rj_log_limited(store->logger, &store->loss_reports, RJ_LOG_WARN,
                   "deleting %" PRId64 " unconsumed messages of %s: %s", count, topic->name.data,
                   cause);
}

static rj_status apply_own_retentions(struct round *round, rj_error *err)
{
    rj_store *store = round->store;
    for (size_t i = 0; i < topic_count(round); i++)
        RJ_TRY(note_own_retention(round, topic_at(round, i), err));
    const struct own_retention *own = RJ_BUF_ITEMS(&round->retentions, struct own_retention);
    for (size_t i = 0; i < RJ_BUF_COUNT(&round->retentions, struct own_retention); i++) {
        int64_t unconsumed = 0;
        if (own[i].hours >= store->conf->retention_hours)
            continue;
        rj_error why;
        /* One damaged record must not keep the disk from being cleaned. */
        rj_status rc = rj_floors_raise_to_time(
            store, own[i].topic, round->now_ms - own[i].hours * HOUR_MS, &unconsumed, &why);
        report_unconsumed(store, unconsumed, own[i].topic,
                          "they are older than its " RJ_ATTRIBUTE_RETENTION);
        if (rc == RJ_ECORRUPT)
            rj_log_limited(store->logger, &store->complaints, RJ_LOG_WARN,
                           "cannot expire messages: %s", why.text);
        else if (rc != RJ_OK)
            return rj_error_set(err, rc, "%s", why.text);
        round->floors_moved = true;
    }
    return RJ_OK;
}

static bool is_clean_hour(const struct round *round)
{
    time_t seconds = round->now_ms / 1000;
    struct tm local;
    return round->store->clean_hours >> localtime_r(&seconds, &local)->tm_hour & 1;
}

/* A segment that is dated in the future, by a clock that has since been set right, is at least as
 * old as the ones after it. */
static rj_status age_of(const struct round *round, int64_t log_offset, int64_t *age_ms,
                        rj_error *err)
{
    const struct rj_commitlog *log = &round->store->log;
    for (*age_ms = -1;
         *age_ms < 0 && log_offset <= round->store->written && log_offset < log->allocated;
         log_offset += log->segment_bytes) {
        struct rj_segment_info info;
        RJ_TRY(rj_commitlog_segment_info(log, log_offset, &info, err));
        *age_ms = round->now_ms - info.modified_ms;
    }
    *age_ms = RJ_MAX(*age_ms, 0);
    return RJ_OK;
}

/* Whether the first segment has outlived the store's retention, and that of each topic in it. */
static rj_status has_expired(struct round *round, bool *expired, rj_error *err)
{
    rj_store *store = round->store;
    int64_t age_ms;
    rj_status rc = age_of(round, store->log.start, &age_ms, err);
    *expired = rc == RJ_ENOTFOUND; /* An operator has removed it. */
    if (rc != RJ_OK)
        return *expired ? RJ_OK : rc;
    *expired = age_ms >= store->conf->retention_hours * HOUR_MS;
    const struct own_retention *own = RJ_BUF_ITEMS(&round->retentions, struct own_retention);
    for (size_t i = 0; *expired && i < RJ_BUF_COUNT(&round->retentions, struct own_retention);
         i++) {
        bool held = false;
        if (age_ms < own[i].hours * HOUR_MS)
            RJ_TRY(rj_floors_reach_below(store, own[i].topic,
                                         store->log.start + store->log.segment_bytes, &held, err));
        *expired = !held;
    }
    return RJ_OK;
}

/* The floors need not be saved first, since opening raises them to the log's start. That matters
 * on a full disk, where no checkpoint may be possible until a segment has gone. */
static rj_status drop_first_segment(struct round *round, const char *cause, rj_error *err)
{
    rj_store *store = round->store;
    int64_t start = store->log.start, end = start + store->log.segment_bytes;
    if (store->checkpoint_offset < end)
        RJ_TRY(rj_checkpoint(store, RJ_FILE_LONG_TAILS, err));
    for (size_t i = 0; i < topic_count(round); i++) {
        int64_t unconsumed = 0;
        rj_status rc = rj_floors_raise_to_log(store, topic_at(round, i), end, &unconsumed, err);
        report_unconsumed(store, unconsumed, topic_at(round, i), cause);
        RJ_TRY(rc);
    }
    round->floors_moved = true;
    RJ_TRY(rj_commitlog_drop_first(&store->log, store->conf->reader_patience_ms, err));
    store->deleted_segment_count++;
    rj_log(store->logger, RJ_LOG_INFO, "deleted segment " RJ_POSITION_NAME ": %s", start, cause);
    return RJ_OK;
}

/* `limit` is where the log was confirmed when the round's topics were listed. */
static rj_status drop_segments(struct round *round, int64_t limit, rj_error *err)
{
    rj_store *store = round->store;
    struct rj_commitlog *log = &store->log;
    RJ_TRY(rj_commitlog_finish_drops(log, err));
    for (int64_t dropped = 0;; dropped++) {
        struct rj_pressure pressure = rj_space_measure(store);
        int64_t end = log->start + log->segment_bytes;
        if (end > limit || end >= log->allocated)
            return RJ_OK;
        bool expired = false;
        if (round->is_asked || pressure.crowded || is_clean_hour(round))
            RJ_TRY(has_expired(round, &expired, err));
        bool has_had_enough = !round->is_asked && dropped >= store->conf->clean_batch_max;
        if (!pressure.forcing && (!expired || has_had_enough))
            return RJ_OK;
        if (dropped > 0 && !rj_worker_pause(&store->cleaner, store->conf->clean_pause_ms) &&
            !store->conf->no_threads)
            return RJ_OK;
        bool is_clear;
        RJ_TRY(rj_carry_past(store, end, &is_clear, err));
        if (!is_clear)
            return RJ_OK;
        RJ_TRY(drop_first_segment(round, expired ? "it has expired" : "the store needs room", err));
    }
}

static rj_status trim_derived_files(struct round *round, rj_error *err)
{
    rj_store *store = round->store;
    if (round->floors_moved)
        RJ_TRY(rj_checkpoint(store, RJ_FILE_LONG_TAILS, err));
    int64_t bytes = 0;
    for (size_t i = 0; i < topic_count(round); i++)
        RJ_TRY(rj_floors_trim_files(store, topic_at(round, i), &bytes, err));
    store->queue_bytes = bytes;
    return rj_keys_drop_expired(store, err);
}

static rj_status compress_segments(struct round *round, rj_error *err)
{
    rj_store *store = round->store;
    struct rj_commitlog *log = &store->log;
    const atomic_bool *wanted = store->conf->no_threads ? NULL : &store->cleaner.running;
    int64_t *next = &store->cold_log_offset;
    for (*next = RJ_MAX(*next, log->start);; *next += log->segment_bytes) {
        int64_t age_seconds = store->conf->cold_age_seconds, end = *next + log->segment_bytes;
        /* A kick means that room is short, which is the more urgent. */
        if (age_seconds < 0 || end > store->checkpoint_offset || end >= log->allocated ||
            store->full || store->cleaner.kicked)
            return RJ_OK;
        int64_t age_ms;
        RJ_TRY(age_of(round, *next, &age_ms, err));
        if (age_ms < age_seconds * 1000)
            return RJ_OK;
        rj_status rc = rj_commitlog_compress(log, *next, wanted, err);
        if (rc != RJ_OK)
            return rc == RJ_EAGAIN ? RJ_OK : rc;
    }
}

rj_status rj_clean(rj_store *store, rj_error *err)
{
    pthread_mutex_lock(&store->clean_lock);
    struct round round = {.store = store,
                          .now_ms = rj_fs_now_ms(store->fs),
                          .is_asked = atomic_exchange(&store->clean_asked, false)};
    int64_t limit = store->confirmed; /* A topic that the list lacks has nothing below this. */
    rj_status rc = rj_topics_snapshot(store, &round.topics, err);
    if (rc == RJ_OK)
        rc = apply_own_retentions(&round, err);
    if (rc == RJ_OK)
        rc = drop_segments(&round, limit, err);
    if (rc == RJ_OK)
        rc = trim_derived_files(&round, err);
    if (rc == RJ_OK)
        rc = compress_segments(&round, err);
    pthread_mutex_unlock(&store->clean_lock);
    rj_topics_release(&round.topics);
    rj_buf_free(&round.retentions);
    return rc;
}

void rj_clean_step(void *context)
{
    rj_store *store = context;
    rj_error why;
    if (rj_clean(store, &why) != RJ_OK)
        rj_log_limited(store->logger, &store->complaints, RJ_LOG_WARN,
                       "cleaning will be tried again: %s", why.text);
}

void rj_clean_soon(rj_store *store, bool all_expired)
{
    if (all_expired)
        store->clean_asked = true;
    rj_worker_kick(&store->cleaner);
}

rj_status rj_store_purge_topic(rj_store *store, const char *name, rj_error *err)
{
    if (rj_first_line_of(rj_str_of(name)) >= 0)
        return rj_error_set(err, RJ_EINVAL, "topic %s is the broker's own", name);
    struct rj_topic *topic = rj_store_topic(store, rj_str_of(name));
    if (!topic)
        return rj_error_set(err, RJ_ENOTFOUND, "topic %s does not exist", name);
    int64_t unconsumed = 0;
    pthread_mutex_lock(&store->clean_lock);
    rj_status rc = rj_floors_raise_to_log(store, topic, store->confirmed, &unconsumed, err);
    pthread_mutex_unlock(&store->clean_lock);
    report_unconsumed(store, unconsumed, topic, "it is being purged");
    rj_topic_release(topic);
    return rc == RJ_OK ? rj_checkpoint(store, RJ_FILE_LONG_TAILS, err) : rc;
}
