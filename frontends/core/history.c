#include "frontends/core/history.h"

#include <stdlib.h>
#include <time.h>

#include "common/clock.h"
#include "frontends/core/lag.h"
#include "frontends/core/meters.h"
#include "storage/space.h"

enum {
    /* Adding up the lag may take one part in so many of the time. */
    UNWATCHED_SHARE = 2000,
    WATCHED_SHARE = 50,
    WATCHED_FOR_MS = 30000,
    LAG_STALE_MS = 10000,
};

struct reading {
    int64_t at_ms;
    struct rj_throughput counts;
};

struct rj_history {
    rj_core *core;
    rj_task task;
    _Atomic int64_t due_ms; /* INT64_MAX while the task is on its way. */
    _Atomic int64_t read_ms;

    /* The task's own. */
    int64_t counts[RJ_COUNT_KINDS];
    struct rj_durations_seen sends, flushes;
    int64_t lag, lag_ms, lag_cost_ns;
    int day;

    pthread_mutex_t lock;
    struct rj_mornings mornings;
    struct reading start;
    size_t taken_count;
    struct entry {
        struct rj_sample sample;
        struct reading reading;
    } ring[RJ_SAMPLES_MAX];
};

static struct reading take_reading(const rj_core *core)
{
    return (struct reading){
        rj_monotonic_ms(),
        {.appended = (double)core->store->appended_count,
         .messages_out = (double)rj_meters_count(core, RJ_COUNT_MESSAGES_OUT),
         .pulls_found = (double)rj_meters_count(core, RJ_COUNT_PULLS_FOUND),
         .pulls_empty = (double)rj_meters_count(core, RJ_COUNT_PULLS_EMPTY),
         .timers_set = (double)rj_meters_count(core, RJ_COUNT_TIMERS_SET),
         .timers_delivered = (double)rj_meters_count(core, RJ_COUNT_TIMERS_DELIVERED)}};
}

static int local_day(int64_t wall_ms)
{
    struct tm local;
    return localtime_r(&(time_t){wall_ms / 1000}, &local) ? local.tm_yday : 0;
}

static int64_t sample_lag(struct rj_history *history, int64_t now_ms)
{
    int64_t share = now_ms < history->read_ms + WATCHED_FOR_MS ? WATCHED_SHARE : UNWATCHED_SHARE;
    int64_t pause_ms = history->lag_cost_ns * share / 1000000;
    if (now_ms >= history->lag_ms + pause_ms) {
        /* Not the time that has passed, or a busy machine would pass for a large broker. */
        int64_t began_ns = rj_thread_cpu_ns();
        history->lag = rj_lag_sum(history->core, RJ_NO_STR, RJ_NO_STR);
        history->lag_cost_ns = rj_thread_cpu_ns() - began_ns;
        history->lag_ms = now_ms;
    }
    return now_ms - history->lag_ms <= LAG_STALE_MS ? history->lag : -1;
}

static float rate_of(struct rj_history *history, enum rj_count which, int64_t passed_ms)
{
    int64_t before = history->counts[which];
    history->counts[which] = rj_meters_count(history->core, which);
    return (float)(history->counts[which] - before) * 1000 / (float)RJ_MAX(passed_ms, 1);
}

static struct rj_sample take_sample(struct rj_history *history, int64_t now_ms, int64_t passed_ms)
{
    rj_core *core = history->core;
    struct rj_durations_seen sends = rj_meters_send_latency(core),
                             flushes = rj_meters_flush_latency(core);
    struct rj_sample sample = {
        .wall_ms = rj_wall_ms(),
        .messages_in = rate_of(history, RJ_COUNT_MESSAGES_IN, passed_ms),
        .messages_out = rate_of(history, RJ_COUNT_MESSAGES_OUT, passed_ms),
        .bytes_in = rate_of(history, RJ_COUNT_BYTES_IN, passed_ms),
        .bytes_out = rate_of(history, RJ_COUNT_BYTES_OUT, passed_ms),
        .send_p50_ms = (float)rj_latencies_quantile_ms(&history->sends, &sends, 0.5),
        .send_p99_ms = (float)rj_latencies_quantile_ms(&history->sends, &sends, 0.99),
        .flush_p50_ms = (float)rj_latencies_quantile_ms(&history->flushes, &flushes, 0.5),
        .disk_ratio = (float)(rj_space_disk_use(core->store).used_percent / 100)};
    sample.lag = sample_lag(history, now_ms);
    history->sends = sends;
    history->flushes = flushes;
    return sample;
}

/* Under the lock, or in the task. The reading so many samples ago, or the oldest that is left. */
static struct reading reading_before(const struct rj_history *history, size_t age)
{
    size_t count = history->taken_count;
    age = RJ_MIN(age, RJ_SAMPLES_MAX - 1);
    return age < count ? history->ring[(count - 1 - age) % RJ_SAMPLES_MAX].reading : history->start;
}

/* On a reader thread. */
static void record(rj_task *task)
{
    struct rj_history *history = RJ_CONTAINER(task, struct rj_history, task);
    struct reading now = take_reading(history->core);
    struct rj_sample sample =
        take_sample(history, now.at_ms, now.at_ms - reading_before(history, 0).at_ms);
    int day = local_day(sample.wall_ms);
    pthread_mutex_lock(&history->lock);
    if (day != history->day)
        history->mornings = (struct rj_mornings){history->mornings.today, now.counts};
    history->ring[history->taken_count++ % RJ_SAMPLES_MAX] = (struct entry){sample, now};
    pthread_mutex_unlock(&history->lock);
    history->day = day;
    history->due_ms = now.at_ms + RJ_SAMPLE_INTERVAL_MS;
}

void rj_history_tick(rj_core *core, int64_t now_ms)
{
    struct rj_history *history = core->history;
    int64_t due_ms = history->due_ms;
    if (now_ms >= due_ms && atomic_compare_exchange_strong(&history->due_ms, &due_ms, INT64_MAX))
        rj_pool_post(core->readers, &history->task);
}

size_t rj_history_read(rj_core *core, struct rj_sample out[RJ_SAMPLES_MAX])
{
    struct rj_history *history = core->history;
    history->read_ms = rj_monotonic_ms();
    pthread_mutex_lock(&history->lock);
    size_t count = RJ_MIN(history->taken_count, RJ_SAMPLES_MAX);
    for (size_t i = 0; i < count; i++)
        out[i] = history->ring[(history->taken_count - count + i) % RJ_SAMPLES_MAX].sample;
    pthread_mutex_unlock(&history->lock);
    return count;
}

struct rj_throughput rj_history_rates(rj_core *core, int seconds)
{
    struct rj_history *history = core->history;
    pthread_mutex_lock(&history->lock);
    struct reading then = reading_before(history, (size_t)seconds * 1000 / RJ_SAMPLE_INTERVAL_MS);
    pthread_mutex_unlock(&history->lock);
    struct reading now = take_reading(core);
    double passed_s = (double)RJ_MAX(now.at_ms - then.at_ms, 1000) / 1000;
    struct rj_throughput from = then.counts, to = now.counts;
    return (struct rj_throughput){.appended = (to.appended - from.appended) / passed_s,
                                  .messages_out = (to.messages_out - from.messages_out) / passed_s,
                                  .pulls_found = (to.pulls_found - from.pulls_found) / passed_s,
                                  .pulls_empty = (to.pulls_empty - from.pulls_empty) / passed_s,
                                  .timers_set = (to.timers_set - from.timers_set) / passed_s,
                                  .timers_delivered =
                                      (to.timers_delivered - from.timers_delivered) / passed_s};
}

struct rj_mornings rj_history_mornings(rj_core *core)
{
    pthread_mutex_lock(&core->history->lock);
    struct rj_mornings mornings = core->history->mornings;
    pthread_mutex_unlock(&core->history->lock);
    return mornings;
}

rj_status rj_history_open(rj_core *core, rj_error *err)
{
    struct rj_history *history = core->history = calloc(1, sizeof *history);
    if (!history)
        return rj_error_nomem(err);
    history->core = core;
    history->task.run = record;
    history->start = take_reading(core);
    history->due_ms = history->start.at_ms + RJ_SAMPLE_INTERVAL_MS;
    history->read_ms = -WATCHED_FOR_MS;
    history->day = local_day(rj_wall_ms());
    pthread_mutex_init(&history->lock, NULL);
    return RJ_OK;
}

void rj_history_close(rj_core *core)
{
    if (core->history)
        pthread_mutex_destroy(&core->history->lock);
    free(core->history);
}
