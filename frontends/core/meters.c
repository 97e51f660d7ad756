#include "frontends/core/meters.h"

#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/topics.h"
#include "storage/pending.h"

struct group_meter {
    struct group_meter *next;
    struct rj_tally out;
    rj_buf next_offsets; /* By queue id. */
    uint8_t name_size;
    char name[];
};

/* Made when a topic is first used, and freed with it. */
struct topic_meter {
    struct rj_topic_annex annex;
    enum { ORDINARY, RETRIES, DEAD_LETTERS, TIMERS } purpose;
    pthread_mutex_t lock;
    struct rj_tally in, out;
    struct rj_flow arrivals[RJ_ARRIVAL_KINDS];
    struct group_meter *groups;
};

struct rj_meters {
    int64_t started_ms, started_wall_ms;
    _Atomic uint32_t
        now_s; /* Since the start, as of the last tick: a send reads no clock for it. */
    _Atomic int64_t counts[RJ_COUNT_KINDS];
    struct rj_latencies send_latency;

    /* The broker's tallies follow its counts once a second, so that traffic takes no lock. */
    pthread_mutex_t lock;
    struct rj_tally in, out;
};

rj_status rj_meters_open(rj_core *core, rj_error *err)
{
    struct rj_meters *meters = core->meters = calloc(1, sizeof *meters);
    if (!meters)
        return rj_error_nomem(err);
    meters->started_ms = rj_monotonic_ms();
    meters->started_wall_ms = rj_wall_ms();
    pthread_mutex_init(&meters->lock, NULL);
    return RJ_OK;
}

void rj_meters_close(rj_core *core)
{
    struct rj_meters *meters = core->meters;
    if (!meters)
        return;
    rj_tally_free(&meters->in);
    rj_tally_free(&meters->out);
    pthread_mutex_destroy(&meters->lock);
    free(meters);
}

void rj_meters_add(rj_core *core, enum rj_count which, int64_t amount)
{
    atomic_fetch_add_explicit(&core->meters->counts[which], amount, memory_order_relaxed);
}

int64_t rj_meters_count(const rj_core *core, enum rj_count which)
{
    return core->meters->counts[which];
}

int64_t rj_meters_started_ms(const rj_core *core)
{
    return core->meters->started_wall_ms;
}

struct rj_durations_seen rj_meters_send_latency(const rj_core *core)
{
    return rj_latencies_read(&core->meters->send_latency);
}

struct rj_durations_seen rj_meters_flush_latency(const rj_core *core)
{
    return rj_latencies_read(&core->store->sync_latency);
}

static double seconds_open(const struct rj_meters *meters)
{
    return (double)(rj_monotonic_ms() - meters->started_ms) / 1000;
}

static void catch_up(struct rj_tally *tally, int64_t messages, int64_t bytes, uint32_t now_s)
{
    struct rj_flow news = {messages - tally->total.messages, bytes - tally->total.bytes};
    if (news.messages > 0 || news.bytes > 0)
        rj_tally_add(tally, news, now_s);
}

/* Under the lock. */
static void follow_counts(struct rj_meters *meters, uint32_t now_s)
{
    const _Atomic int64_t *counts = meters->counts;
    catch_up(&meters->in, counts[RJ_COUNT_MESSAGES_IN], counts[RJ_COUNT_BYTES_IN], now_s);
    catch_up(&meters->out, counts[RJ_COUNT_MESSAGES_OUT], counts[RJ_COUNT_BYTES_OUT], now_s);
}

void rj_meters_tick(rj_core *core, int64_t now_ms)
{
    struct rj_meters *meters = core->meters;
    uint32_t now_s = (uint32_t)((now_ms - meters->started_ms) / 1000), before_s = meters->now_s;
    if (now_s <= before_s || !atomic_compare_exchange_strong(&meters->now_s, &before_s, now_s))
        return;
    pthread_mutex_lock(&meters->lock);
    follow_counts(meters, before_s);
    pthread_mutex_unlock(&meters->lock);
}

struct rj_in_out rj_meters_of_broker(rj_core *core)
{
    struct rj_meters *meters = core->meters;
    double now_s = seconds_open(meters);
    pthread_mutex_lock(&meters->lock);
    follow_counts(meters, meters->now_s);
    struct rj_in_out traffic = {rj_tally_read(&meters->in, now_s),
                                rj_tally_read(&meters->out, now_s)};
    pthread_mutex_unlock(&meters->lock);
    return traffic;
}

static void free_group(struct group_meter **link)
{
    struct group_meter *group = *link;
    *link = group->next;
    rj_tally_free(&group->out);
    rj_buf_free(&group->next_offsets);
    free(group);
}

static void free_meter(struct rj_topic_annex *annex)
{
    struct topic_meter *meter = RJ_CONTAINER(annex, struct topic_meter, annex);
    while (meter->groups)
        free_group(&meter->groups);
    rj_tally_free(&meter->in);
    rj_tally_free(&meter->out);
    pthread_mutex_destroy(&meter->lock);
    free(meter);
}

static struct topic_meter *meter_if_any(const struct rj_topic *topic)
{
    struct rj_topic_annex *annex = topic ? topic->meter : NULL;
    return annex ? RJ_CONTAINER(annex, struct topic_meter, annex) : NULL;
}

/* NULL when memory runs out; that traffic is then in the broker's counts alone. */
static struct topic_meter *meter_of(struct rj_topic *topic)
{
    struct topic_meter *meter = meter_if_any(topic);
    if (meter || !(meter = calloc(1, sizeof *meter)))
        return meter;
    meter->annex.free = free_meter;
    meter->purpose = rj_str_starts_with(topic->name, RJ_RETRY_PREFIX)         ? RETRIES
                     : rj_str_starts_with(topic->name, RJ_DEAD_LETTER_PREFIX) ? DEAD_LETTERS
                     : rj_str_equal(topic->name, RJ_STR(RJ_TOPIC_TIMERS))     ? TIMERS
                                                                              : ORDINARY;
    pthread_mutex_init(&meter->lock, NULL);
    struct rj_topic_annex *first = NULL;
    if (!atomic_compare_exchange_strong(&topic->meter, &first, &meter->annex))
        free_meter(&meter->annex);
    return meter_if_any(topic);
}

static void count_in(rj_core *core, struct rj_topic *topic, enum rj_arrival arrival,
                     struct rj_flow flow)
{
    struct topic_meter *meter = meter_of(topic);
    if (!meter)
        return;
    if (meter->purpose != ORDINARY)
        rj_meters_add(core,
                      meter->purpose == RETRIES        ? RJ_COUNT_RETRIES
                      : meter->purpose == DEAD_LETTERS ? RJ_COUNT_DEAD_LETTERS
                                                       : RJ_COUNT_TIMERS_SET,
                      flow.messages);
    pthread_mutex_lock(&meter->lock);
    rj_tally_add(&meter->in, flow, core->meters->now_s);
    meter->arrivals[arrival].messages += flow.messages;
    meter->arrivals[arrival].bytes += flow.bytes;
    pthread_mutex_unlock(&meter->lock);
}

/* A record that begins or ends a wait. One that does both has only been moved, unless it is the
 * commit of a half message that has a delay too. */
static void count_waiter(rj_core *core, const struct rj_batch_item *item)
{
    const struct rj_digest *digest = &item->digest;
    rj_pending_id id = digest->settles ? digest->settled_id : digest->waiting_id;
    bool was_half = rj_line_of(id) == RJ_LINE_HALVES;
    if (digest->waits && digest->settles &&
        (!was_half || rj_line_of(digest->waiting_id) == RJ_LINE_HALVES))
        return;
    if (rj_str_equal(item->topic->name, RJ_STR(RJ_TOPIC_SETTLED))) {
        rj_meters_add(core, RJ_COUNT_ROLLBACKS, was_half);
        return;
    }
    count_in(core, item->topic, was_half ? RJ_ARRIVED_COMMITTED : RJ_ARRIVED_DELAYED,
             (struct rj_flow){1, digest->entry.size_bytes});
    if (digest->settles && rj_line_of(id) == RJ_LINE_TIMERS)
        rj_meters_add(core, RJ_COUNT_TIMERS_DELIVERED, 1);
}

void rj_meters_note_written(rj_core *core, const rj_batch *batch)
{
    struct rj_flow all = {0};
    const struct rj_batch_item *item = rj_batch_items(batch);
    for (size_t left = rj_batch_count(batch); left > 0;) {
        struct rj_topic *topic = item->topic;
        struct rj_flow run = {0};
        for (; left > 0 && item->topic == topic; item++, left--) {
            if (item->omitted || item->status == RJ_ENOTFOUND)
                continue;
            if (item->status != RJ_OK) {
                rj_meters_add(core, RJ_COUNT_FAILED_WRITES, 1);
            } else if (!item->digest.waits && !item->digest.settles) {
                run.messages++;
                run.bytes += item->digest.entry.size_bytes;
            } else {
                count_waiter(core, item);
                all.messages += !item->digest.settles;
                all.bytes += item->digest.settles ? 0 : item->digest.entry.size_bytes;
            }
        }
        if (run.messages > 0)
            count_in(core, topic, RJ_ARRIVED_AT_ONCE, run);
        all.messages += run.messages;
        all.bytes += run.bytes;
    }
    rj_meters_add(core, RJ_COUNT_MESSAGES_IN, all.messages);
    rj_meters_add(core, RJ_COUNT_BYTES_IN, all.bytes);
}

void rj_meters_note_answered(rj_core *core, int64_t taken_ns, size_t send_count)
{
    if (send_count > 0)
        rj_latencies_add(&core->meters->send_latency, rj_monotonic_ns() - taken_ns,
                         (int64_t)send_count);
}

static rj_str name_of(const struct group_meter *group)
{
    return (rj_str){group->name, group->name_size};
}

/* Under the topic's lock. The link to the group's meter, or the list's last. */
static struct group_meter **link_to(struct topic_meter *meter, rj_str name)
{
    struct group_meter **link = &meter->groups;
    while (*link && !rj_str_equal(name_of(*link), name))
        link = &(*link)->next;
    return link;
}

static void note_position(rj_buf *offsets, struct rj_position next)
{
    while (RJ_BUF_COUNT(offsets, int64_t) <= (size_t)next.queue_id && !offsets->failed)
        rj_buf_add(offsets, &(int64_t){0}, sizeof(int64_t));
    if (RJ_BUF_COUNT(offsets, int64_t) > (size_t)next.queue_id)
        RJ_BUF_ITEMS(offsets, int64_t)[next.queue_id] = next.queue_offset;
}

void rj_meters_note_pulled(rj_core *core, rj_str group, struct rj_topic *topic,
                           struct rj_position next, struct rj_flow flow)
{
    rj_meters_add(core, flow.messages > 0 ? RJ_COUNT_PULLS_FOUND : RJ_COUNT_PULLS_EMPTY, 1);
    if (flow.messages == 0)
        return;
    rj_meters_add(core, RJ_COUNT_MESSAGES_OUT, flow.messages);
    rj_meters_add(core, RJ_COUNT_BYTES_OUT, flow.bytes);
    struct topic_meter *meter = meter_of(topic);
    if (!meter)
        return;
    uint32_t now_s = core->meters->now_s;
    pthread_mutex_lock(&meter->lock);
    rj_tally_add(&meter->out, flow, now_s);
    struct group_meter **link = link_to(meter, group);
    if (!*link && (*link = calloc(1, sizeof **link + group.size))) {
        (*link)->name_size = (uint8_t)group.size;
        memcpy((*link)->name, group.data, group.size);
    }
    if (*link) {
        rj_tally_add(&(*link)->out, flow, now_s);
        note_position(&(*link)->next_offsets, next);
    }
    pthread_mutex_unlock(&meter->lock);
}

void rj_meters_note_reset(struct rj_course course, const struct rj_position *moves, size_t count)
{
    struct topic_meter *meter = meter_if_any(course.topic);
    if (!meter)
        return;
    pthread_mutex_lock(&meter->lock);
    struct group_meter *group = *link_to(meter, course.group);
    for (size_t i = 0; group && i < count; i++)
        note_position(&group->next_offsets, moves[i]);
    pthread_mutex_unlock(&meter->lock);
}

static struct rj_in_out read_topic(const struct topic_meter *meter, double now_s)
{
    return (struct rj_in_out){rj_tally_read(&meter->in, now_s), rj_tally_read(&meter->out, now_s)};
}

struct rj_in_out rj_meters_of_topic(rj_core *core, rj_str name)
{
    struct rj_in_out traffic = {0};
    struct rj_topic *topic = rj_store_topic(core->store, name);
    struct topic_meter *meter = meter_if_any(topic);
    if (meter) {
        pthread_mutex_lock(&meter->lock);
        traffic = read_topic(meter, seconds_open(core->meters));
        pthread_mutex_unlock(&meter->lock);
    }
    rj_topic_release(topic);
    return traffic;
}

struct rj_traffic rj_meters_of_group(rj_core *core, rj_str group, rj_str name)
{
    struct rj_traffic traffic = {0};
    struct rj_topic *topic = rj_store_topic(core->store, name);
    struct topic_meter *meter = meter_if_any(topic);
    if (meter) {
        pthread_mutex_lock(&meter->lock);
        const struct group_meter *found = *link_to(meter, group);
        if (found)
            traffic = rj_tally_read(&found->out, seconds_open(core->meters));
        pthread_mutex_unlock(&meter->lock);
    }
    rj_topic_release(topic);
    return traffic;
}

int64_t rj_meters_pulled_offset(rj_str group, const struct rj_topic *topic, int32_t queue_id)
{
    struct topic_meter *meter = meter_if_any(topic);
    if (!meter)
        return 0;
    int64_t offset = 0;
    pthread_mutex_lock(&meter->lock);
    const struct group_meter *found = *link_to(meter, group);
    if (found && (size_t)queue_id < RJ_BUF_COUNT(&found->next_offsets, int64_t))
        offset = RJ_BUF_ITEMS(&found->next_offsets, int64_t)[queue_id];
    pthread_mutex_unlock(&meter->lock);
    return offset;
}

static bool has_meter(void *context, const struct rj_topic *topic)
{
    (void)context;
    return topic->meter != NULL;
}

static void visit_topic(const struct rj_topic *topic, double now_s, struct rj_meters_visitor visit,
                        void *context)
{
    struct topic_meter *meter = meter_if_any(topic);
    pthread_mutex_lock(&meter->lock);
    struct rj_in_out traffic = read_topic(meter, now_s);
    if (visit.topic)
        visit.topic(context, topic->name, &traffic, meter->arrivals);
    for (struct group_meter *group = meter->groups; group && visit.group; group = group->next) {
        struct rj_traffic out = rj_tally_read(&group->out, now_s);
        visit.group(context, name_of(group), topic->name, &out);
    }
    pthread_mutex_unlock(&meter->lock);
}

rj_status rj_meters_each(rj_core *core, struct rj_meters_visitor visit, void *context,
                         rj_error *err)
{
    rj_buf topics = {0};
    RJ_TRY(rj_store_pick_topics(core->store, has_meter, NULL, &topics, err));
    double now_s = seconds_open(core->meters);
    for (size_t i = 0; i < RJ_BUF_COUNT(&topics, struct rj_topic *); i++)
        visit_topic(RJ_BUF_ITEMS(&topics, struct rj_topic *)[i], now_s, visit, context);
    rj_topic_list_release(&topics);
    return RJ_OK;
}

void rj_meters_forget_group(rj_core *core, rj_str group)
{
    rj_buf topics = {0};
    (void)rj_store_pick_topics(core->store, has_meter, NULL, &topics, NULL);
    for (size_t i = 0; i < RJ_BUF_COUNT(&topics, struct rj_topic *); i++) {
        struct topic_meter *meter = meter_if_any(RJ_BUF_ITEMS(&topics, struct rj_topic *)[i]);
        pthread_mutex_lock(&meter->lock);
        struct group_meter **link = link_to(meter, group);
        if (*link)
            free_group(link);
        pthread_mutex_unlock(&meter->lock);
    }
    rj_topic_list_release(&topics);
}
