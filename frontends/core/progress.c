#include "frontends/core/progress.h"

#include "frontends/core/fences.h"
#include "frontends/core/members.h"
#include "frontends/core/topics.h"
#include "storage/offsets.h"

/* A queue that a lowered count has hidden still takes its consumers' last commits. */
static bool is_known_queue(rj_core *core, struct rj_topic *topic, int32_t queue_id)
{
    return queue_id >= 0 && (queue_id < RJ_MAX(topic->read_queue_count, topic->write_queue_count) ||
                             rj_store_range(core->store, topic, queue_id).max > 0);
}

rj_refusal rj_progress_commit(rj_core *core, struct rj_place place, int64_t queue_offset,
                              rj_error *err)
{
    if (queue_offset < 0)
        return rj_refuse(err, RJ_REFUSED_INVALID, "an offset cannot be negative");
    RJ_REQUIRE(rj_groups_find(core, place.group, NULL, err));
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(core, place.topic, &topic, err));
    rj_refusal refusal;
    if (is_known_queue(core, topic, place.queue_id))
        refusal = rj_fences_commit(core, (struct rj_course){place.group, topic},
                                   (struct rj_position){place.queue_id, queue_offset}, err);
    else
        refusal = rj_refuse(err, RJ_REFUSED_INVALID, "topic %s has no queue %d", topic->name.data,
                            place.queue_id);
    rj_topic_release(topic);
    return refusal;
}

int64_t rj_progress_merge(rj_core *core, struct rj_place place, int64_t queue_offset)
{
    rj_store *store = core->store;
    struct rj_topic *topic = rj_store_topic(store, place.topic);
    if (!topic)
        return -1;
    /* The slave may have had messages that this log has lost. */
    struct rj_position theirs = {
        place.queue_id, RJ_MIN(queue_offset, rj_store_queue_end(store, topic, place.queue_id))};
    if (theirs.queue_offset > rj_store_committed_offset(store, place.group, topic, place.queue_id))
        (void)rj_fences_commit(core, (struct rj_course){place.group, topic}, theirs, NULL);
    int64_t merged = rj_store_committed_offset(store, place.group, topic, place.queue_id);
    rj_topic_release(topic);
    return merged;
}

static bool is_young(rj_core *core, struct rj_topic *topic, int32_t queue_id)
{
    if (rj_store_range(core->store, topic, queue_id).min > 0)
        return false;
    /* An empty queue is young, and so is one that cannot be read: starting at 0 skips nothing. */
    int64_t bytes;
    return rj_store_bytes_behind(core->store, topic, queue_id, 0, &bytes, NULL) != RJ_OK ||
           bytes <= core->memory_bytes / 100 * core->conf->young_memory_percent;
}

rj_refusal rj_progress_query(rj_client *client, struct rj_place place, bool may_guess,
                             int64_t *queue_offset, rj_error *err)
{
    rj_core *core = client->lane->core;
    struct rj_topic *topic = rj_store_topic(core->store, place.topic);
    *queue_offset =
        topic ? rj_store_committed_offset(core->store, place.group, topic, place.queue_id) : -1;
    /* A consumer that asked to start from a time gets that, except for its retries. */
    if (topic && *queue_offset < 0 && may_guess &&
        (rj_str_starts_with(place.topic, RJ_RETRY_PREFIX) ||
         !rj_members_start_by_time(client, place.group)) &&
        is_young(core, topic, place.queue_id))
        *queue_offset = 0;
    rj_topic_release(topic);
    if (*queue_offset < 0)
        return rj_refuse(err, RJ_REFUSED_NO_OFFSET, "group %.*s has no offset in queue %d of %.*s",
                         RJ_SHOW(place.group), place.queue_id, RJ_SHOW(place.topic));
    return RJ_ACCEPTED;
}

struct topics_of_group {
    rj_str group;
    rj_buf *names;
    const char *last;
};

static void note_topic(void *context, rj_str group, rj_str topic, int32_t queue_id,
                       int64_t queue_offset)
{
    (void)queue_id, (void)queue_offset;
    struct topics_of_group *topics = context;
    if (topic.data == topics->last || !rj_str_equal(group, topics->group))
        return;
    if (topics->last)
        rj_buf_add_text(topics->names, ";");
    rj_buf_add_str(topics->names, topic);
    topics->last = topic.data;
}

void rj_progress_topics(rj_core *core, rj_str group, rj_buf *names)
{
    rj_store_each_offset(core->store, note_topic, &(struct topics_of_group){group, names, NULL});
}

static void forget_if_subscribed(void *context, const struct rj_member *member)
{
    rj_str *topic = context;
    if (topic->data && rj_member_subscription(member, *topic))
        *topic = RJ_NO_STR;
}

bool rj_progress_is_abandoned(rj_core *core, rj_str group, rj_str topic)
{
    return !rj_members_each(core, group, forget_if_subscribed, &topic, NULL) && topic.data;
}
