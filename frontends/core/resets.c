#include "frontends/core/resets.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "frontends/core/letters.h"
#include "frontends/core/members.h"
#include "frontends/core/meters.h"
#include "frontends/core/pull.h"
#include "frontends/core/role.h"
#include "frontends/core/topics.h"
#include "storage/offsets.h"

enum { CONSUMES_BY_PUSH = 1 }; /* Apache's ordinal. */

/* With no positions, it only has the member's waiting pulls look at their fences. */
struct notice {
    struct rj_letter letter;
    struct rj_course course; /* The topic is retained. */
    int language;
    size_t count;
    struct rj_position positions[]; /* The group's bytes follow. */
};

static void notice_arrives(struct rj_letter *letter)
{
    struct notice *notice = RJ_CONTAINER(letter, struct notice, letter);
    rj_client *client = letter->to;
    struct rj_reset_notice told = {notice->course.group, notice->course.topic->name,
                                   notice->language, notice->positions, notice->count};
    if (!client->closed && notice->count == 0)
        rj_pulls_wake(client, notice->course);
    else if (!client->closed && !client->lane->handler->is_congested(client))
        client->lane->handler->on_reset(client, &told);
    rj_topic_release(notice->course.topic);
    free(notice);
}

struct round {
    struct rj_course course;
    const struct rj_position *positions;
    size_t count;
    bool reached_any;
};

static bool takes_notices(const struct rj_member *member, const struct rj_topic *topic)
{
    for (size_t i = 0; i < member->subscription_count; i++) {
        if (rj_str_equal(member->subscriptions[i].topic, topic->name))
            return member->consume_type == CONSUMES_BY_PUSH;
    }
    return false;
}

static void post_notice(void *context, const struct rj_member *member)
{
    struct round *round = context;
    struct rj_course course = round->course;
    if (round->count > 0 && !takes_notices(member, course.topic))
        return;
    size_t position_bytes = round->count * sizeof *round->positions;
    size_t bytes = sizeof(struct notice) + position_bytes + course.group.size;
    bool fits = member->client->lane->core->letter_bytes < RJ_RESET_NOTICES_MAX_BYTES;
    struct notice *notice = fits ? malloc(bytes) : NULL;
    if (!notice)
        return;
    char *group = (char *)&notice->positions[round->count];
    *notice = (struct notice){.letter = {.bytes = bytes, .arrive = notice_arrives},
                              .course = {{group, course.group.size}, rj_topic_retain(course.topic)},
                              .language = member->language,
                              .count = round->count};
    if (round->count > 0)
        memcpy(notice->positions, round->positions, position_bytes);
    rj_put_str(group, course.group);
    rj_letter_post(&notice->letter, member->client);
    round->reached_any = true;
}

static bool notify(rj_core *core, struct rj_course course, const struct rj_position *positions,
                   size_t count)
{
    struct round round = {.course = course, .positions = positions, .count = count};
    (void)rj_members_each(core, course.group, post_notice, &round, NULL);
    return round.reached_any;
}

enum { OFFLINE = -1 };

static void note_model(void *model, const struct rj_member *member)
{
    if (*(int *)model != RJ_CLUSTERING)
        *(int *)model = member->message_model;
}

/* Clustering if any member is, or OFFLINE. */
static int model_of(rj_core *core, rj_str group)
{
    int model = OFFLINE;
    (void)rj_members_each(core, group, note_model, &model, NULL);
    return model;
}

static bool is_clustering(rj_core *core, rj_str group)
{
    return model_of(core, group) == RJ_CLUSTERING;
}

void rj_resets_follow_up(rj_core *core, int64_t now_ms)
{
    static const struct rj_fence_keeper keeper = {.is_followed = is_clustering, .tell = notify};
    rj_fences_sweep(core, &keeper, now_ms);
}

static rj_refusal find_offset(rj_core *core, const struct rj_reset *reset, struct rj_topic *topic,
                              struct rj_position *position, rj_error *err)
{
    struct rj_range range = rj_store_range(core->store, topic, position->queue_id);
    position->queue_offset = reset->queue_offset >= 0 ? reset->queue_offset : range.max;
    if (position->queue_offset < range.min || position->queue_offset > range.max)
        return rj_refuse(err, RJ_REFUSED_INVALID,
                         "offset %" PRId64 " is outside queue %d, which runs from %" PRId64
                         " to %" PRId64,
                         position->queue_offset, position->queue_id, range.min, range.max);
    if (reset->queue_offset >= 0 || reset->time_ms < 0)
        return RJ_ACCEPTED;
    return rj_refusal_of(rj_store_search_time(core->store, topic, position->queue_id,
                                              reset->time_ms, &position->queue_offset, err));
}

/* `moves` gets those of `positions` that are not left as they were. */
static rj_refusal plan(rj_core *core, const struct rj_reset *reset, struct rj_topic *topic,
                       rj_buf *positions, rj_buf *moves, rj_error *err)
{
    int32_t only = reset->place.queue_id, count = topic->read_queue_count;
    if (only >= count)
        return rj_refuse(err, RJ_REFUSED_INVALID,
                         "topic %s has no queue %d; it has %d to read from", topic->name.data, only,
                         count);
    if (only < 0 && reset->queue_offset >= 0)
        return rj_refuse(err, RJ_REFUSED_INVALID, "an offset needs a queue id");
    if (!reset->may_skip && reset->queue_offset < 0 &&
        model_of(core, reset->place.group) == RJ_BROADCASTING)
        return rj_refuse(err, RJ_REFUSED_INVALID,
                         "the members of a broadcasting group keep their own offsets, so a reset "
                         "may skip messages; force it");
    for (int32_t id = RJ_MAX(only, 0); id < (only < 0 ? count : only + 1); id++) {
        struct rj_position position = {.queue_id = id};
        RJ_REQUIRE(find_offset(core, reset, topic, &position, err));
        int64_t committed = rj_store_committed_offset(core->store, reset->place.group, topic, id);
        if (reset->may_skip || reset->queue_offset >= 0 || committed < 0 ||
            position.queue_offset < committed)
            rj_buf_add(moves, &position, sizeof position);
        else
            position.queue_offset = committed;
        rj_buf_add(positions, &position, sizeof position);
    }
    return positions->failed || moves->failed ? rj_refuse_nomem(err) : RJ_ACCEPTED;
}

static rj_refusal move(rj_core *core, struct rj_course course, const struct rj_position *moves,
                       size_t count, rj_error *err)
{
    int model = model_of(core, course.group);
    if (model == RJ_BROADCASTING)
        return notify(core, course, moves, count)
                   ? RJ_ACCEPTED
                   : rj_refuse(
                         err, RJ_REFUSED_INVALID,
                         "group %.*s broadcasts, and has no push consumer of that topic to tell",
                         RJ_SHOW(course.group));
    RJ_REQUIRE(rj_fences_raise(core, course, moves, count, model == OFFLINE, err));
    rj_meters_note_reset(course, moves, count);
    notify(core, course, NULL, 0);
    if (rj_store_save_offsets(core->store, err) == RJ_OK)
        return RJ_ACCEPTED;
    (void)rj_error_wrap(err, RJ_EIO, "the offsets are reset, but not saved");
    return RJ_REFUSED_FAULT;
}

rj_refusal rj_reset(rj_core *core, const struct rj_reset *reset, rj_buf *positions, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit_change(core, err));
    struct rj_course course = {.group = reset->place.group};
    RJ_REQUIRE(rj_groups_find(core, course.group, NULL, err));
    RJ_REQUIRE(rj_topics_find(core, reset->place.topic, &course.topic, err));
    rj_buf moves = {0};
    rj_refusal refusal = plan(core, reset, course.topic, positions, &moves, err);
    size_t count = RJ_BUF_COUNT(&moves, struct rj_position);
    if (!refusal && !reset->is_dry_run && count > 0)
        refusal = move(core, course, RJ_BUF_ITEMS(&moves, struct rj_position), count, err);
    if (!refusal && !reset->is_dry_run)
        rj_log(&core->setup.logger, RJ_LOG_INFO, "reset group %.*s in %zu queues of topic %s",
               RJ_SHOW(course.group), count, course.topic->name.data);
    rj_buf_free(&moves);
    rj_topic_release(course.topic);
    return refusal;
}

rj_refusal rj_reset_like(rj_core *core, rj_str group, rj_str topic, rj_str source, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit_change(core, err));
    RJ_REQUIRE(rj_groups_ensure(core, group, NULL, err));
    struct rj_course course = {.group = group};
    RJ_REQUIRE(rj_topics_find(core, topic, &course.topic, err));
    rj_buf moves = {0};
    for (int32_t id = 0; id < course.topic->read_queue_count; id++) {
        struct rj_position position = {
            id, rj_store_committed_offset(core->store, source, course.topic, id)};
        if (position.queue_offset >= 0)
            rj_buf_add(&moves, &position, sizeof position);
    }
    size_t count = RJ_BUF_COUNT(&moves, struct rj_position);
    rj_refusal refusal = moves.failed ? rj_refuse_nomem(err) : RJ_ACCEPTED;
    if (!refusal && count > 0)
        refusal = move(core, course, RJ_BUF_ITEMS(&moves, struct rj_position), count, err);
    if (!refusal)
        rj_log(&core->setup.logger, RJ_LOG_INFO,
               "gave group %.*s the offsets of %.*s in %zu queues of topic %s", RJ_SHOW(group),
               RJ_SHOW(source), count, course.topic->name.data);
    rj_buf_free(&moves);
    rj_topic_release(course.topic);
    return refusal;
}
