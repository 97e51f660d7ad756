#include "frontends/core/lag.h"

#include <stdlib.h>

#include "frontends/core/member.h"
#include "storage/engine.h"
#include "storage/fetch.h"

/* A name in a buffer that is still growing; pin() makes it a string. */
struct name {
    rj_str text;
    size_t at;
};

struct interest {
    struct name topic, group;
};

/* A commit; or with a negative queue, a subscription. */
struct bookmark {
    struct name group;
    int32_t queue_id;
    int64_t queue_offset;
};

struct survey {
    rj_core *core;
    rj_str group, topic;
    rj_lag_visitor *visit;
    void *context;
    rj_buf interests, interest_names;         /* By topic. */
    rj_buf bookmarks, bookmark_names, ranges; /* Of one topic. */
};

static struct name keep(rj_buf *names, rj_str text)
{
    struct name name = {{NULL, text.size}, names->size};
    rj_buf_add_str(names, text);
    return name;
}

static void pin(struct name *name, const rj_buf *names)
{
    name->text.data = names->data + name->at;
}

static bool is_wanted(rj_str only, rj_str name)
{
    return !only.data || rj_str_equal(only, name);
}

static void note_interests(struct survey *survey, const struct rj_group *group)
{
    const struct rj_member *before = NULL;
    RJ_LIST_EACH (struct rj_member, member, &group->members, group_link) {
        if (before && before->fingerprint == member->fingerprint)
            continue;
        before = member;
        for (size_t i = 0; i < member->subscription_count; i++) {
            rj_str topic = member->subscriptions[i].topic;
            if (!is_wanted(survey->topic, topic))
                continue;
            struct interest interest = {.topic = keep(&survey->interest_names, topic)};
            interest.group = keep(&survey->interest_names, group->name);
            rj_buf_add(&survey->interests, &interest, sizeof interest);
        }
    }
}

static rj_status list_interests(struct survey *survey, rj_error *err)
{
    rj_core *core = survey->core;
    pthread_mutex_lock(&core->groups_lock);
    struct rj_group *group =
        survey->group.data ? rj_group_entry(core, survey->group) : core->groups;
    for (; group; group = survey->group.data ? NULL : group->hh.next)
        note_interests(survey, group);
    pthread_mutex_unlock(&core->groups_lock);
    if (survey->interests.failed || survey->interest_names.failed)
        return rj_error_nomem(err);
    struct interest *interests = RJ_BUF_ITEMS(&survey->interests, struct interest);
    size_t count = RJ_BUF_COUNT(&survey->interests, struct interest);
    for (size_t i = 0; i < count; i++) {
        pin(&interests[i].topic, &survey->interest_names);
        pin(&interests[i].group, &survey->interest_names);
    }
    if (count > 1)
        qsort(interests, count, sizeof *interests, rj_str_order);
    return RJ_OK;
}

/* The first of a topic's, or NULL. */
static const struct interest *interest_in(const struct survey *survey, rj_str topic)
{
    const struct interest *all = RJ_BUF_ITEMS(&survey->interests, struct interest);
    size_t count = RJ_BUF_COUNT(&survey->interests, struct interest);
    const struct interest *found =
        count > 0 ? bsearch(&topic, all, count, sizeof *all, rj_str_order) : NULL;
    while (found && found > all && rj_str_equal(found[-1].topic.text, topic))
        found--;
    return found;
}

static void add_bookmark(struct survey *survey, rj_str group, int32_t queue_id,
                         int64_t queue_offset)
{
    if (!is_wanted(survey->group, group))
        return;
    struct bookmark bookmark = {keep(&survey->bookmark_names, group), queue_id, queue_offset};
    rj_buf_add(&survey->bookmarks, &bookmark, sizeof bookmark);
}

/* Commits and ranges are of one moment, or a quick consumer would seem to be ahead. */
static void copy_topic(struct survey *survey, const struct rj_topic *topic)
{
    rj_store *store = survey->core->store;
    rj_state_lock(store);
    RJ_QUEUES_EACH (queue, topic) {
        for (const struct rj_cursor *cursor = queue->cursors; cursor; cursor = cursor->next)
            add_bookmark(survey, (rj_str){cursor->group, cursor->group_size}, queue->id,
                         cursor->queue_offset);
    }
    size_t count = survey->bookmarks.size > 0 ? RJ_BUF_COUNT(&topic->queues, struct rj_queue *) : 0;
    for (size_t id = 0; id < count; id++) {
        struct rj_range range = rj_queue_range(store, rj_queue_find(topic, (int32_t)id));
        rj_buf_add(&survey->ranges, &range, sizeof range);
    }
    rj_state_unlock(store);
}

static bool commits_here(rj_core *core, rj_str name)
{
    pthread_mutex_lock(&core->groups_lock);
    struct rj_group *group = rj_group_entry(core, name);
    bool commits = group && group->exists && rj_list_empty(&group->members);
    if (group && group->exists) {
        RJ_LIST_EACH (struct rj_member, member, &group->members, group_link) {
            if ((commits = member->message_model == RJ_CLUSTERING))
                break;
        }
    }
    pthread_mutex_unlock(&core->groups_lock);
    return commits;
}

/* A queue that a lowered count has hidden is visited only if the group has committed there. */
static void visit_group(const struct survey *survey, const struct rj_topic *topic,
                        const struct bookmark *bookmark, const struct bookmark *end)
{
    struct rj_lag lag = {.group = bookmark->group.text, .topic = topic->name};
    int32_t readable = topic->read_queue_count, last_id = RJ_MAX(readable - 1, end[-1].queue_id);
    for (; lag.queue_id <= last_id; lag.queue_id++) {
        while (bookmark < end && bookmark->queue_id < lag.queue_id)
            bookmark++;
        bool has_commit = bookmark < end && bookmark->queue_id == lag.queue_id;
        if (!has_commit && lag.queue_id >= readable)
            continue;
        struct rj_range range = {0, 0};
        if ((size_t)lag.queue_id < RJ_BUF_COUNT(&survey->ranges, struct rj_range))
            range = RJ_BUF_ITEMS(&survey->ranges, struct rj_range)[lag.queue_id];
        lag.min_offset = range.min;
        lag.max_offset = range.max;
        lag.committed_offset = has_commit ? bookmark->queue_offset : -1;
        lag.lag = RJ_MAX(0, range.max - RJ_MAX(lag.committed_offset, range.min));
        lag.expired = has_commit ? RJ_MAX(0, range.min - lag.committed_offset) : 0;
        lag.is_last = lag.queue_id == last_id;
        survey->visit(survey->context, &lag);
    }
}

static int by_group_and_queue(const void *a, const void *b)
{
    const struct bookmark *left = a, *right = b;
    int order = rj_str_order(&left->group.text, &right->group.text);
    return order != 0 ? order : left->queue_id - right->queue_id;
}

static rj_status visit_topic(struct survey *survey, const struct rj_topic *topic, rj_error *err)
{
    rj_buf_clear(&survey->bookmarks);
    rj_buf_clear(&survey->bookmark_names);
    rj_buf_clear(&survey->ranges);
    const struct interest *interest = interest_in(survey, topic->name);
    for (; interest && (const char *)interest < survey->interests.data + survey->interests.size &&
           rj_str_equal(interest->topic.text, topic->name);
         interest++)
        add_bookmark(survey, interest->group.text, -1, -1);
    copy_topic(survey, topic);
    if (survey->bookmarks.failed || survey->bookmark_names.failed || survey->ranges.failed)
        return rj_error_nomem(err);
    struct bookmark *bookmarks = RJ_BUF_ITEMS(&survey->bookmarks, struct bookmark);
    size_t count = RJ_BUF_COUNT(&survey->bookmarks, struct bookmark);
    for (size_t i = 0; i < count; i++)
        pin(&bookmarks[i].group, &survey->bookmark_names);
    if (count > 1)
        qsort(bookmarks, count, sizeof *bookmarks, by_group_and_queue);
    for (size_t first = 0, end = 0; first < count; first = end) {
        rj_str group = bookmarks[first].group.text;
        while (end < count && rj_str_equal(bookmarks[end].group.text, group))
            end++;
        if (commits_here(survey->core, group))
            visit_group(survey, topic, bookmarks + first, bookmarks + end);
    }
    return RJ_OK;
}

static bool may_be_read(void *survey, const struct rj_topic *topic)
{
    return topic->queues.size > 0 || interest_in(survey, topic->name);
}

static rj_status visit_topics(struct survey *survey, rj_error *err)
{
    rj_store *store = survey->core->store;
    if (survey->topic.data) {
        struct rj_topic *topic = rj_store_topic(store, survey->topic);
        rj_status rc = topic ? visit_topic(survey, topic, err) : RJ_OK;
        rj_topic_release(topic);
        return rc;
    }
    rj_buf topics = {0};
    rj_status rc = rj_store_pick_topics(store, may_be_read, survey, &topics, err);
    for (size_t i = 0; i < RJ_BUF_COUNT(&topics, struct rj_topic *) && rc == RJ_OK; i++)
        rc = visit_topic(survey, RJ_BUF_ITEMS(&topics, struct rj_topic *)[i], err);
    rj_topic_list_release(&topics);
    return rc;
}

rj_status rj_lag_each(rj_core *core, rj_str group, rj_str topic, rj_lag_visitor *visit,
                      void *context, rj_error *err)
{
    struct survey survey = {
        .core = core, .group = group, .topic = topic, .visit = visit, .context = context};
    rj_status rc = list_interests(&survey, err);
    if (rc == RJ_OK)
        rc = visit_topics(&survey, err);
    rj_buf_free(&survey.interests);
    rj_buf_free(&survey.interest_names);
    rj_buf_free(&survey.bookmarks);
    rj_buf_free(&survey.bookmark_names);
    rj_buf_free(&survey.ranges);
    return rc;
}

static void add_up(void *sum, const struct rj_lag *lag)
{
    *(int64_t *)sum += lag->lag;
}

int64_t rj_lag_sum(rj_core *core, rj_str group, rj_str topic)
{
    int64_t sum = 0;
    return rj_lag_each(core, group, topic, add_up, &sum, NULL) == RJ_OK ? sum : -1;
}
