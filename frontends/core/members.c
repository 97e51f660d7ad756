#include "frontends/core/members.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/core/topics.h"

static void member_free(struct rj_member *member)
{
    for (size_t i = 0; member && i < member->subscription_count; i++)
        rj_filter_release(member->subscriptions[i].filter);
    free(member);
}

static int compare_subscriptions(const void *a, const void *b)
{
    rj_str left = ((const struct rj_subscription *)a)->topic;
    rj_str right = ((const struct rj_subscription *)b)->topic;
    if (left.size != right.size)
        return left.size < right.size ? -1 : 1;
    return memcmp(left.data, right.data, left.size);
}

static rj_str keep(char **at, rj_str str)
{
    rj_str kept = {*at, str.size};
    *at = rj_put_str(*at, str);
    return kept;
}

static rj_refusal refuse_too_much(rj_error *err)
{
    return rj_refuse(err, RJ_REFUSED_INVALID,
                     "this connection's subscriptions pass the limit of %d bytes",
                     RJ_MEMBERSHIP_MAX_BYTES);
}

static rj_refusal member_new(const struct rj_member_spec *spec, struct rj_member **out,
                             rj_error *err)
{
    size_t count = spec->subscription_count;
    size_t bytes = sizeof **out + count * sizeof(struct rj_subscription) + spec->client_id.size;
    for (size_t i = 0; i < count; i++)
        bytes += spec->subscriptions[i].topic.size;
    struct rj_member *member = *out = calloc(1, bytes);
    if (!member)
        return rj_refuse_nomem(err);
    char *at = (char *)&member->subscriptions[count];
    *member = (struct rj_member){.client_id = keep(&at, spec->client_id),
                                 .message_model = spec->message_model,
                                 .consume_from = spec->consume_from,
                                 .consume_type = spec->consume_type,
                                 .language = spec->language,
                                 .version = spec->version,
                                 .heard_ms = rj_monotonic_ms(),
                                 .bytes = bytes,
                                 .subscription_count = count};
    for (size_t i = 0; i < count; i++) {
        const struct rj_subscription_spec *from = &spec->subscriptions[i];
        struct rj_subscription *to = &member->subscriptions[i];
        *to = (struct rj_subscription){.topic = keep(&at, from->topic), .version = from->version};
        /* A bad expression fails its own pulls, not the heartbeat that other groups share. */
        rj_refusal refusal = rj_filter_compile(from->type, from->expression, &to->filter, err);
        if (refusal == RJ_REFUSED_FAULT)
            return refusal;
        to->usable = !refusal;
        member->bytes += rj_filter_bytes(to->filter);
        if (member->bytes > RJ_MEMBERSHIP_MAX_BYTES)
            return refuse_too_much(err);
    }
    qsort(member->subscriptions, count, sizeof(struct rj_subscription), compare_subscriptions);
    return RJ_ACCEPTED;
}

static void deliver_notices(rj_task *task)
{
    rj_client *client = RJ_CONTAINER(task, rj_client, notice);
    rj_lane *lane = client->lane;
    pthread_mutex_lock(&lane->core->groups_lock);
    client->notice_posted = false;
    RJ_LIST_EACH (struct rj_member, member, &client->memberships, client_link) {
        if (member->notice_due)
            lane->handler->on_rebalance(client, member->group->name);
        member->notice_due = false;
    }
    pthread_mutex_unlock(&lane->core->groups_lock);
    if (client->closed) /* Closing kept it alive for this task. */
        rj_client_release(client);
}

/* Notices that come together merge, so a slow loop owes each member one at most. */
static void ask_to_rebalance(const struct rj_group *group)
{
    RJ_LIST_EACH (struct rj_member, member, &group->members, group_link) {
        rj_client *client = member->client;
        if (!group->conf.notifies || member->message_model == RJ_BROADCASTING)
            continue;
        member->notice_due = true;
        if (!client->notice_posted) {
            client->notice_posted = true;
            client->notice.run = deliver_notices;
            rj_mailbox_post(client->lane->mailbox, &client->notice);
        }
    }
}

static struct rj_member *member_of(const rj_client *client, const struct rj_group *group)
{
    RJ_LIST_EACH (struct rj_member, member, &client->memberships, client_link) {
        if (member->group == group)
            return member;
    }
    return NULL;
}

static void unlink_member(struct rj_member *member)
{
    rj_list_remove(&member->group_link);
    rj_list_remove(&member->client_link);
    member->client->membership_bytes -= member->bytes;
}

static void remove_member(struct rj_member *member)
{
    unlink_member(member);
    ask_to_rebalance(member->group);
    rj_group_prune(member->client->lane->core, member->group);
    member_free(member);
}

static bool divides_alike(const struct rj_member *a, const struct rj_member *b)
{
    bool alike =
        a->subscription_count == b->subscription_count && rj_str_equal(a->client_id, b->client_id);
    for (size_t i = 0; alike && i < a->subscription_count; i++)
        alike = rj_str_equal(a->subscriptions[i].topic, b->subscriptions[i].topic);
    return alike;
}

/* Under the groups lock. Leaves in `*member` whatever the caller should free. */
static rj_refusal install(rj_client *client, rj_str name, struct rj_member **member, rj_error *err)
{
    struct rj_group *group = rj_group_entry(client->lane->core, name);
    if (!group)
        return rj_groups_refuse_absent(name, err);
    if (client->closed)
        return RJ_ACCEPTED;
    struct rj_member *fresh = *member, *old = member_of(client, group);
    if (client->membership_bytes - (old ? old->bytes : 0) + fresh->bytes > RJ_MEMBERSHIP_MAX_BYTES)
        return refuse_too_much(err);
    if (old) {
        fresh->notice_due = old->notice_due;
        unlink_member(old);
    }
    fresh->group = group;
    fresh->client = client;
    rj_list_append(&group->members, &fresh->group_link);
    rj_list_append(&client->memberships, &fresh->client_link);
    client->membership_bytes += fresh->bytes;
    if (!old || !divides_alike(old, fresh))
        ask_to_rebalance(group);
    *member = old;
    return RJ_ACCEPTED;
}

rj_refusal rj_members_join(rj_client *client, const struct rj_member_spec *spec, rj_error *err)
{
    rj_core *core = client->lane->core;
    if (spec->client_id.size == 0 || spec->client_id.size > RJ_CLIENT_ID_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_INVALID, "a client id must have 1 to %d bytes",
                         RJ_CLIENT_ID_MAX_BYTES);
    struct rj_group_conf conf;
    RJ_REQUIRE(rj_groups_ensure(core, spec->group, &conf, err));
    rj_error why;
    if (rj_topics_ensure_retry(core, spec->group, conf.retry_queue_count, &why) != RJ_ACCEPTED)
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                       "group %.*s has no retry topic: %s", RJ_SHOW(spec->group), why.text);
    struct rj_member *member;
    rj_refusal refusal = member_new(spec, &member, err);
    pthread_mutex_lock(&core->groups_lock);
    if (!refusal)
        refusal = install(client, spec->group, &member, err);
    pthread_mutex_unlock(&core->groups_lock);
    member_free(member);
    return refusal;
}

void rj_members_leave(rj_client *client, rj_str group)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    struct rj_member *member = member_of(client, rj_group_entry(core, group));
    if (member)
        remove_member(member);
    pthread_mutex_unlock(&core->groups_lock);
}

void rj_members_expire(rj_client *client, int64_t now_ms)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    RJ_LIST_EACH (struct rj_member, member, &client->memberships, client_link) {
        if (now_ms - member->heard_ms > RJ_MEMBER_TIMEOUT_MS)
            remove_member(member);
    }
    pthread_mutex_unlock(&core->groups_lock);
}

void rj_members_close(rj_client *client)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    client->closed = true;
    RJ_LIST_EACH (struct rj_member, member, &client->memberships, client_link)
        remove_member(member);
    if (client->notice_posted)
        rj_client_retain(client);
    pthread_mutex_unlock(&core->groups_lock);
}

rj_refusal rj_members_each(rj_core *core, rj_str name, rj_member_visitor *visit, void *context,
                           rj_error *err)
{
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_group *group = rj_group_entry(core, name);
    bool online = group && !rj_list_empty(&group->members);
    if (online) {
        RJ_LIST_EACH (struct rj_member, member, &group->members, group_link)
            visit(context, member);
    }
    pthread_mutex_unlock(&core->groups_lock);
    if (!online)
        return rj_refuse(err, RJ_REFUSED_OFFLINE, "group %.*s has no member online", RJ_SHOW(name));
    return RJ_ACCEPTED;
}

static const struct rj_subscription *subscription_to(const struct rj_member *member, rj_str topic)
{
    return bsearch(&(struct rj_subscription){.topic = topic}, member->subscriptions,
                   member->subscription_count, sizeof(struct rj_subscription),
                   compare_subscriptions);
}

/* For a connection that pulls before its first heartbeat. */
static const struct rj_member *newest_subscriber(const struct rj_group *group, rj_str topic)
{
    const struct rj_member *newest = NULL;
    int64_t newest_version = INT64_MIN;
    RJ_LIST_EACH (struct rj_member, member, &group->members, group_link) {
        const struct rj_subscription *subscription = subscription_to(member, topic);
        if (subscription && subscription->version >= newest_version) {
            newest = member;
            newest_version = subscription->version;
        }
    }
    return newest;
}

static rj_refusal find_filter(const rj_client *client, rj_str name, rj_str topic, int64_t version,
                              rj_filter **out, rj_error *err)
{
    const struct rj_group *group = rj_group_entry(client->lane->core, name);
    const struct rj_member *member = member_of(client, group);
    if (!member && group)
        member = newest_subscriber(group, topic);
    const struct rj_subscription *subscription = member ? subscription_to(member, topic) : NULL;
    if (!subscription)
        return rj_refuse(err, RJ_REFUSED_NO_SUBSCRIPTION,
                         "no heartbeat has subscribed group %.*s to %.*s yet", RJ_SHOW(name),
                         RJ_SHOW(topic));
    if (member->message_model == RJ_BROADCASTING && !member->group->conf.may_broadcast)
        return rj_refuse(err, RJ_REFUSED_PERMISSION,
                         "group %.*s may not consume by broadcast (consumeBroadcastEnable)",
                         RJ_SHOW(name));
    if (subscription->version < version)
        return rj_refuse(err, RJ_REFUSED_OLD_SUBSCRIPTION,
                         "no heartbeat has brought this version of the subscription yet");
    if (!subscription->usable)
        return rj_refuse(err, RJ_REFUSED_EXPRESSION,
                         "the subscription of group %.*s to %.*s is not a list of tags",
                         RJ_SHOW(name), RJ_SHOW(topic));
    *out = rj_filter_retain(subscription->filter);
    return RJ_ACCEPTED;
}

rj_refusal rj_members_filter(rj_client *client, rj_str group, rj_str topic, int64_t version,
                             rj_filter **out, rj_error *err)
{
    rj_core *core = client->lane->core;
    *out = NULL;
    pthread_mutex_lock(&core->groups_lock);
    rj_refusal refusal = find_filter(client, group, topic, version, out, err);
    pthread_mutex_unlock(&core->groups_lock);
    return refusal;
}

bool rj_members_start_by_time(rj_client *client, rj_str name)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_group *group = rj_group_entry(core, name);
    const struct rj_member *member = member_of(client, group);
    /* A client may ask on another connection than that of its heartbeats. */
    if (!member && group && !rj_list_empty(&group->members))
        member = RJ_CONTAINER(group->members.prev, struct rj_member, group_link);
    bool by_time = member && member->consume_from == RJ_CONSUME_FROM_TIMESTAMP;
    pthread_mutex_unlock(&core->groups_lock);
    return by_time;
}
