#include "frontends/core/pull.h"

#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/groups.h"
#include "frontends/core/meters.h"
#include "frontends/core/role.h"
#include "frontends/core/subscriptions.h"
#include "frontends/core/topics.h"
#include "ha/status.h"

enum {
    READS_PER_CLIENT_MAX = 4,
    FILTER_BYTES_PER_PULL = 512, /* A pull with a filter counts for more, by its size. */
    PULLS_SWEPT_PER_MS = 100,
    SWEEP_PAUSE_MAX_MS = 1000,
};

enum state {
    PARKED,  /* Its watch is set, or has fired. */
    STALLED, /* In its client's list. */
    READING, /* With a reader thread, or on its way back. */
};

struct pull {
    rj_client *client;
    rj_ticket ticket;
    rj_str group; /* Its bytes follow, once the pull is kept. */
    rj_filter *filter;
    struct rj_fetch fetch;
    int64_t asked_offset;
    int64_t deadline_ms; /* 0 once it may wait no longer. */
    bool was_parked;
    size_t weight;

    enum state state;
    struct rj_watch watch; /* Its task also carries the pull to a reader and back. */
    rj_list client_link;
    rj_list state_link;
    struct cold_read *read;
};

struct cold_read {
    rj_buf records;
    rj_status status;
    rj_error why;
};

static void release_holdings(struct pull *pull)
{
    rj_topic_release(pull->fetch.topic);
    rj_filter_release(pull->filter);
}

static void end_pull(struct pull *pull)
{
    rj_client *client = pull->client;
    rj_list_remove(&pull->client_link);
    rj_list_remove(&pull->state_link);
    client->pull_count -= pull->weight;
    client->lane->pull_count -= pull->weight;
    release_holdings(pull);
    free(pull);
    rj_client_release(client);
}

static void refuse(const struct pull *pull, rj_refusal refusal, const char *why)
{
    struct rj_pulled pulled = {.refusal = refusal, .why = why};
    pull->client->lane->handler->on_pulled(pull->client, pull->ticket, &pulled);
}

static struct rj_course course_of(const struct pull *pull)
{
    return (struct rj_course){pull->group, pull->fetch.topic};
}

/* Answers a pull that a reset has outdated. Tells whether it did. */
static bool redirect(const struct pull *pull)
{
    rj_lane *lane = pull->client->lane;
    struct rj_position asked = {pull->fetch.queue_id, pull->asked_offset};
    int64_t offset = rj_fences_redirect(lane->core, course_of(pull), asked);
    if (offset < 0)
        return false;
    struct rj_pulled pulled = {
        .outcome = RJ_PULL_RESET,
        .range = rj_store_range(lane->core->store, pull->fetch.topic, asked.queue_id),
        .next_offset = offset};
    lane->handler->on_pulled(pull->client, pull->ticket, &pulled);
    return true;
}

/* An offset outside the range is not the consumer's mistake if another replica may have it, or if
 * this one only waits to have it confirmed again. Moving it would skip or repeat messages. */
static bool is_elsewhere(const struct pull *pull)
{
    const struct rj_fetch *fetch = &pull->fetch;
    rj_core *core = pull->client->lane->core;
    if (fetch->next_offset < fetch->range.min)
        return !rj_role_is_master(core) && fetch->next_offset >= 0 &&
               rj_ha_lacks_history(core->setup.ha);
    return fetch->next_offset > fetch->range.max &&
           (!rj_role_is_master(core) ||
            fetch->next_offset <= rj_store_queue_end(core->store, fetch->topic, fetch->queue_id));
}

static struct rj_pulled outcome_of(const struct pull *pull, rj_str records)
{
    const struct rj_fetch *fetch = &pull->fetch;
    struct rj_pulled pulled = {
        .range = fetch->range, .next_offset = fetch->next_offset, .records = records};
    if (fetch->count > 0) {
        pulled.outcome = RJ_PULL_FOUND;
        pulled.next_broker_id = rj_role_suggest(pull->client->lane->core, pull->group, records);
    } else if (is_elsewhere(pull)) {
        pulled.outcome = RJ_PULL_AT_END;
    } else if (fetch->next_offset < fetch->range.min) {
        pulled.outcome = RJ_PULL_TOO_EARLY;
        pulled.next_offset = fetch->range.min;
    } else if (fetch->next_offset > fetch->range.max) {
        pulled.outcome = RJ_PULL_TOO_LATE;
        pulled.next_offset = fetch->range.max;
    } else {
        pulled.outcome =
            fetch->next_offset > pull->asked_offset ? RJ_PULL_NO_MATCH : RJ_PULL_AT_END;
    }
    return pulled;
}

/* A parked pull passes over messages that it does not want without troubling its client. */
static bool should_park(const struct pull *pull)
{
    const struct rj_fetch *fetch = &pull->fetch;
    return pull->deadline_ms > 0 && fetch->count == 0 &&
           (fetch->next_offset == fetch->range.max ||
            (fetch->next_offset > fetch->range.max && is_elsewhere(pull))) &&
           (pull->was_parked || fetch->next_offset == pull->asked_offset);
}

/* Answers a finished fetch, unless the pull should wait. Tells whether it did. */
static bool conclude(struct pull *pull, rj_status status, rj_str records, const rj_error *why)
{
    rj_lane *lane = pull->client->lane;
    if (status == RJ_ENOTFOUND) {
        refuse(pull, RJ_REFUSED_NO_TOPIC, why->text);
    } else if (status != RJ_OK) {
        rj_log_limited(&lane->core->setup.logger, &lane->core->complaints, RJ_LOG_ERROR,
                       "a pull failed: %s", why->text);
        refuse(pull, RJ_REFUSED_FAULT, why->text);
    } else if (should_park(pull)) {
        return false;
    } else {
        struct rj_pulled pulled = outcome_of(pull, records);
        struct rj_position next = {pull->fetch.queue_id, pulled.next_offset};
        rj_fences_note_pulled(lane->core, course_of(pull), next);
        rj_meters_note_pulled(lane->core, pull->group, pull->fetch.topic, next,
                              (struct rj_flow){(int64_t)pull->fetch.count, (int64_t)records.size});
        lane->handler->on_pulled(pull->client, pull->ticket, &pulled);
    }
    return true;
}

enum progress { ANSWERED, MUST_PARK, MUST_READ };

/* What a filter reads in vain must not swell the buffers of many clients. */
static rj_buf *choose_room(const struct pull *pull, size_t *gap_bytes)
{
    rj_lane *lane = pull->client->lane;
    rj_buf *room =
        pull->fetch.sieve ? NULL : lane->handler->room_for_records(pull->client, gap_bytes);
    if (room && rj_buf_reserve(room, *gap_bytes))
        return room;
    *gap_bytes = 0;
    rj_buf_clear(&lane->records);
    return &lane->records;
}

static enum progress try_from_memory(struct pull *pull)
{
    rj_error why;
    if (redirect(pull))
        return ANSWERED;
    size_t gap_bytes;
    rj_buf *room = choose_room(pull, &gap_bytes);
    size_t size_before = room->size, first = room->size += gap_bytes;
    pull->fetch.may_wait = false;
    rj_status status = rj_store_fetch(pull->client->lane->core->store, &pull->fetch, room, &why);
    rj_str records =
        room->size > first ? (rj_str){room->data + first, room->size - first} : RJ_NO_STR;
    room->size = size_before;
    if (status == RJ_EAGAIN)
        return MUST_READ;
    return conclude(pull, status, records, &why) ? ANSWERED : MUST_PARK;
}

static void stall(struct pull *pull)
{
    pull->state = STALLED;
    rj_list_move(&pull->client->stalled_pulls, &pull->state_link);
}

static void on_woken(rj_task *task);
static void on_read(rj_task *task);

static void park(struct pull *pull)
{
    rj_lane *lane = pull->client->lane;
    struct rj_fetch *fetch = &pull->fetch;
    pull->state = PARKED;
    pull->was_parked = true;
    fetch->queue_offset = fetch->next_offset;
    rj_list_move(&lane->parked, &pull->state_link);
    lane->first_deadline_ms = RJ_MIN(lane->first_deadline_ms, pull->deadline_ms);
    rj_watch_init(&pull->watch, lane->mailbox, on_woken);
    if (!rj_store_watch_queue(lane->core->store, fetch->topic, fetch->queue_id, fetch->queue_offset,
                              &pull->watch)) {
        refuse(pull, RJ_REFUSED_FAULT, "out of memory");
        end_pull(pull);
    }
}

/* On a reader thread. */
static void read_from_disk(rj_task *task)
{
    struct pull *pull = RJ_CONTAINER(task, struct pull, watch.task);
    rj_lane *lane = pull->client->lane;
    struct cold_read *read = pull->read;
    pull->fetch.may_wait = true;
    read->status = rj_store_fetch(lane->core->store, &pull->fetch, &read->records, &read->why);
    task->run = on_read;
    rj_mailbox_post(lane->mailbox, task);
}

static void start_reading(struct pull *pull)
{
    rj_client *client = pull->client;
    if (client->reads_in_flight >= READS_PER_CLIENT_MAX) {
        stall(pull);
    } else if (!(pull->read = calloc(1, sizeof *pull->read))) {
        refuse(pull, RJ_REFUSED_FAULT, "out of memory");
        end_pull(pull);
    } else {
        client->reads_in_flight++;
        pull->state = READING;
        pull->watch.task.run = read_from_disk;
        rj_pool_post(client->lane->core->readers, &pull->watch.task);
    }
}

static void proceed(struct pull *pull, enum progress progress)
{
    if (progress == ANSWERED)
        end_pull(pull);
    else if (progress == MUST_PARK)
        park(pull);
    else
        start_reading(pull);
}

static void try_again(struct pull *pull)
{
    rj_client *client = pull->client;
    rj_error why;
    rj_list_remove(&pull->state_link);
    if (client->closed) {
        end_pull(pull);
    } else if (client->lane->handler->is_congested(client)) {
        stall(pull);
    } else if (rj_topics_permit(client->lane->core, pull->fetch.topic, RJ_PERM_READ, &why)) {
        refuse(pull, RJ_REFUSED_PERMISSION, why.text);
        end_pull(pull);
    } else {
        proceed(pull, try_from_memory(pull));
    }
}

static void on_woken(rj_task *task)
{
    try_again(RJ_CONTAINER(task, struct pull, watch.task));
}

static void on_read(rj_task *task)
{
    struct pull *pull = RJ_CONTAINER(task, struct pull, watch.task);
    rj_client *client = pull->client;
    struct cold_read *read = pull->read;
    client->reads_in_flight--;
    bool answered =
        client->closed || conclude(pull, read->status, rj_buf_str(&read->records), &read->why);
    rj_buf_free(&read->records);
    free(read);
    rj_pulls_resume(client); /* First, since ending the pull may free the client. */
    proceed(pull, answered ? ANSWERED : MUST_PARK);
}

void rj_pulls_resume(rj_client *client)
{
    struct pull *pull;
    while ((pull = RJ_LIST_FIRST(struct pull, &client->stalled_pulls, state_link)) &&
           client->reads_in_flight < READS_PER_CLIENT_MAX &&
           !client->lane->handler->is_congested(client))
        try_again(pull); /* NOLINT(clang-analyzer-unix.Malloc): an ended pull has left the list. */
}

void rj_pulls_wake(rj_client *client, struct rj_course course)
{
    RJ_LIST_EACH (struct pull, pull, &client->pulls, client_link) {
        if (pull->state == PARKED && pull->fetch.topic == course.topic &&
            rj_str_equal(pull->group, course.group) &&
            rj_store_unwatch(client->lane->core->store, &pull->watch))
            try_again(pull);
    }
}

void rj_pulls_expire(rj_lane *lane, int64_t now_ms)
{
    if (now_ms < lane->first_deadline_ms)
        return;
    lane->first_deadline_ms = INT64_MAX;
    int64_t pause_ms = (int64_t)RJ_MIN(lane->pull_count / PULLS_SWEPT_PER_MS, SWEEP_PAUSE_MAX_MS);
    RJ_LIST_EACH (struct pull, pull, &lane->parked, state_link) {
        if (pull->deadline_ms > now_ms) {
            lane->first_deadline_ms = RJ_MIN(lane->first_deadline_ms, pull->deadline_ms);
            continue;
        }
        pull->deadline_ms = 0;
        rj_list_remove(&pull->state_link);
        if (rj_store_unwatch(lane->core->store, &pull->watch))
            try_again(pull);
    }
    /* Among many pulls one is always due, and each sweep visits them all. */
    lane->first_deadline_ms = RJ_MAX(lane->first_deadline_ms, now_ms + pause_ms);
}

void rj_pulls_cancel(rj_client *client)
{
    RJ_LIST_EACH (struct pull, pull, &client->pulls, client_link) {
        /* Any other has a task on its way, which will find the client closed. */
        if (pull->state == STALLED ||
            (pull->state == PARKED && rj_store_unwatch(client->lane->core->store, &pull->watch)))
            end_pull(pull);
    }
}

static rj_refusal check_access(rj_core *core, struct rj_place place, struct rj_topic **topic,
                               rj_error *err)
{
    struct rj_group_conf group;
    RJ_REQUIRE(rj_groups_find(core, place.group, &group, err));
    if (!group.may_consume)
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "group %.*s may not consume (consumeEnable)",
                         RJ_SHOW(place.group));
    RJ_REQUIRE(rj_topics_find(core, place.topic, topic, err));
    RJ_REQUIRE(rj_topics_permit(core, *topic, RJ_PERM_READ, err));
    int32_t queue_count = (*topic)->read_queue_count;
    if (place.queue_id < 0 || place.queue_id >= queue_count)
        return rj_refuse(err, RJ_REFUSED_INVALID,
                         "topic %s has no queue %d; it has %d to read from", (*topic)->name.data,
                         place.queue_id, queue_count);
    return RJ_ACCEPTED;
}

/* Whatever it returns, the caller releases the pull's holdings. */
static rj_refusal admit(rj_client *client, const struct rj_pull_request *request, struct pull *pull,
                        rj_error *err)
{
    rj_core *core = client->lane->core;
    struct rj_place place = request->place;
    struct rj_fetch *fetch = &pull->fetch;
    RJ_REQUIRE(check_access(core, place, &fetch->topic, err));
    RJ_REQUIRE(rj_subscriptions_choose(client, request, &pull->filter, err));
    if (request->commit_offset >= 0)
        RJ_REQUIRE(rj_fences_commit(core, course_of(pull),
                                    (struct rj_position){place.queue_id, request->commit_offset},
                                    err));
    int64_t max_count = core->conf->pull_max_count, max_bytes = core->conf->pull_max_bytes;
    fetch->queue_id = place.queue_id;
    fetch->queue_offset = pull->asked_offset = request->queue_offset;
    /* Go's pull consumer asks for 0 by default, and Apache then gives one. */
    fetch->max_count = (size_t)RJ_MAX(1, RJ_MIN(request->max_count, max_count));
    fetch->max_bytes =
        (size_t)(request->max_bytes > 0 ? RJ_MIN(request->max_bytes, max_bytes) : max_bytes);
    fetch->max_examined = rj_filter_stride(pull->filter);
    fetch->sieve = rj_filter_sieve(pull->filter);
    if (request->hold_ms > 0)
        pull->deadline_ms = rj_monotonic_ms() + RJ_MIN(request->hold_ms, RJ_PULL_HOLD_MAX_MS);
    /* A heartbeat's filter counts too: after the next heartbeat, only pulls keep it alive. */
    pull->weight = 1 + rj_filter_bytes(pull->filter) / FILTER_BYTES_PER_PULL;
    return RJ_ACCEPTED;
}

/* Moves a pull that could not be answered at once off the stack. */
static rj_refusal keep(const struct pull *pull, enum progress progress, rj_error *err)
{
    rj_client *client = pull->client;
    bool crowded = client->lane->pull_count >= RJ_PULLS_PER_LANE_MAX;
    int limit = crowded ? RJ_PULLS_PER_CLIENT_MIN : RJ_PULLS_PER_CLIENT_MAX;
    if (client->pull_count + pull->weight > (size_t)limit)
        return rj_refuse(err, RJ_REFUSED_FAULT,
                         "this connection has too many pulls waiting; the limit is %d%s", limit,
                         crowded ? " while others have many" : "");
    struct pull *kept = malloc(sizeof *kept + pull->group.size);
    if (!kept)
        return rj_refuse_nomem(err);
    *kept = *pull;
    kept->group.data = memcpy(kept + 1, pull->group.data, pull->group.size);
    rj_list_init(&kept->state_link);
    rj_list_append(&client->pulls, &kept->client_link);
    client->pull_count += kept->weight;
    client->lane->pull_count += kept->weight;
    rj_client_retain(client);
    proceed(kept, progress);
    return RJ_ACCEPTED;
}

rj_refusal rj_pull(rj_client *client, const struct rj_pull_request *request, rj_ticket ticket,
                   rj_error *err)
{
    struct pull pull = {.client = client, .ticket = ticket, .group = request->place.group};
    rj_refusal refusal = admit(client, request, &pull, err);
    enum progress progress = refusal ? ANSWERED : try_from_memory(&pull);
    if (progress != ANSWERED)
        refusal = keep(&pull, progress, err);
    if (progress == ANSWERED || refusal)
        release_holdings(&pull);
    return refusal;
}
