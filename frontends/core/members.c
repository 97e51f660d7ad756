#include "frontends/core/members.h"

#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/conflicts.h"
#include "frontends/core/topics.h"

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
static void notify(struct rj_member *member)
{
    rj_client *client = member->client;
    if (!member->group->conf.notifies || member->message_model == RJ_BROADCASTING)
        return;
    member->notice_due = true;
    if (!client->notice_posted) {
        client->notice_posted = true;
        client->notice.run = deliver_notices;
        rj_mailbox_post(client->lane->mailbox, &client->notice);
    }
}

static void ask_to_rebalance(const struct rj_group *group)
{
    RJ_LIST_EACH (struct rj_member, member, &group->members, group_link)
        notify(member);
}

/* After a change among the admitted. */
static void admit_the_unopposed(struct rj_group *group)
{
    RJ_LIST_EACH (struct rj_member, member, &group->barred, group_link) {
        const struct rj_member *lasting;
        if (rj_conflicts_survey(member, &lasting))
            continue;
        member->barred = false;
        rj_list_move(&group->members, &member->group_link);
    }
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
    if (!member->barred) {
        admit_the_unopposed(member->group);
        ask_to_rebalance(member->group);
    }
    rj_group_prune(member->client->lane->core, member->group);
    rj_member_free(member);
}

static bool divides_alike(const struct rj_member *a, const struct rj_member *b)
{
    bool alike =
        a->subscription_count == b->subscription_count && rj_str_equal(a->client_id, b->client_id);
    for (size_t i = 0; alike && i < a->subscription_count; i++)
        alike = rj_str_equal(a->subscriptions[i].topic, b->subscriptions[i].topic);
    return alike;
}

static void take_over(struct rj_member *fresh, const struct rj_member *old)
{
    fresh->heard_ns = fresh->named_ns = fresh->subscribed_ns = rj_monotonic_ns();
    if (!old)
        return;
    fresh->notice_due = old->notice_due;
    fresh->barred = old->barred;
    if (rj_str_equal(fresh->client_id, old->client_id))
        fresh->named_ns = old->named_ns;
    if (fresh->fingerprint == old->fingerprint)
        fresh->subscribed_ns = old->subscribed_ns;
}

/* Admits or bars a member that is in neither list. Fills in `warning` if one is due. */
static rj_refusal judge(struct rj_member *member, rj_error *warning, rj_error *err)
{
    struct rj_group *group = member->group;
    const struct rj_member *lasting, *senior = rj_conflicts_survey(member, &lasting);
    member->barred = senior && member->client->lane->core->conf->refuses_conflicts;
    rj_list_append(member->barred ? &group->barred : &group->members, &member->group_link);
    if (member->barred) {
        if (rj_conflicts_take_log_turn(member, senior))
            rj_conflicts_refuse(member, senior, warning);
        return rj_conflicts_refuse(member, senior, err);
    }
    if (lasting && rj_conflicts_take_log_turn(member, lasting)) {
        rj_conflicts_describe(member, lasting, warning);
        rj_error_prefix(warning, "members conflict");
    }
    return RJ_ACCEPTED;
}

/* Under the groups lock. Leaves in `*member` whatever the caller should free. */
static rj_refusal install(rj_client *client, rj_str name, struct rj_member **member,
                          rj_error *warning, rj_error *err)
{
    struct rj_group *group = rj_group_entry(client->lane->core, name);
    if (!group)
        return rj_groups_refuse_absent(name, err);
    if (client->closed)
        return RJ_ACCEPTED;
    struct rj_member *fresh = *member, *old = rj_member_of(client, group);
    if (client->membership_bytes - (old ? old->bytes : 0) + fresh->bytes > RJ_MEMBERSHIP_MAX_BYTES)
        return rj_member_refuse_too_much(err);
    *member = old;
    take_over(fresh, old);
    if (old)
        unlink_member(old);
    fresh->group = group;
    fresh->client = client;
    rj_list_append(&client->memberships, &fresh->client_link);
    client->membership_bytes += fresh->bytes;
    rj_refusal refusal = judge(fresh, warning, err);

    bool was_in = old && !old->barred, is_in = !fresh->barred;
    if (was_in && !is_in)
        notify(fresh);
    bool regrouped = was_in != is_in || (is_in && !divides_alike(old, fresh));
    if (regrouped ||
        (is_in && !rj_list_empty(&group->barred) && old->fingerprint != fresh->fingerprint)) {
        admit_the_unopposed(group);
        ask_to_rebalance(group);
    }
    return refusal;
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
    rj_error warning = {""};
    rj_refusal refusal = rj_member_new(spec, &member, err);
    pthread_mutex_lock(&core->groups_lock);
    if (!refusal)
        refusal = install(client, spec->group, &member, &warning, err);
    pthread_mutex_unlock(&core->groups_lock);
    rj_member_free(member);
    if (warning.text[0])
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN, "group %.*s: %s",
                       RJ_SHOW(spec->group), warning.text);
    return refusal;
}

void rj_members_leave(rj_client *client, rj_str group)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    struct rj_member *member = rj_member_of(client, rj_group_entry(core, group));
    if (member)
        remove_member(member);
    pthread_mutex_unlock(&core->groups_lock);
}

void rj_members_expire(rj_client *client, int64_t now_ms)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    RJ_LIST_EACH (struct rj_member, member, &client->memberships, client_link) {
        if (now_ms - member->heard_ns / 1000000 > RJ_MEMBER_TIMEOUT_MS)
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

static rj_refusal refuse_offline(rj_str name, rj_error *err)
{
    return rj_refuse(err, RJ_REFUSED_OFFLINE, "group %.*s has no member online", RJ_SHOW(name));
}

static rj_refusal visit_members(rj_core *core, rj_str name, bool with_barred,
                                rj_member_visitor *visit, void *context, rj_error *err)
{
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_group *group = rj_group_entry(core, name);
    bool online = group && !rj_list_empty(&group->members);
    if (online && with_barred) {
        RJ_LIST_EACH (struct rj_member, member, &group->barred, group_link)
            visit(context, member);
    }
    if (online) {
        RJ_LIST_EACH (struct rj_member, member, &group->members, group_link)
            visit(context, member);
    }
    pthread_mutex_unlock(&core->groups_lock);
    return online ? RJ_ACCEPTED : refuse_offline(name, err);
}

rj_refusal rj_members_each(rj_core *core, rj_str group, rj_member_visitor *visit, void *context,
                           rj_error *err)
{
    return visit_members(core, group, false, visit, context, err);
}

rj_refusal rj_members_each_with_barred(rj_core *core, rj_str group, rj_member_visitor *visit,
                                       void *context, rj_error *err)
{
    return visit_members(core, group, true, visit, context, err);
}

/* An id that is listed twice would get two shares, of which its owners take only the first. */
static rj_refusal visit_ids_once(const struct rj_group *group, rj_id_visitor *visit, void *context,
                                 rj_error *err)
{
    rj_buf list = {0};
    RJ_LIST_EACH (struct rj_member, member, &group->members, group_link)
        rj_buf_add(&list, &member->client_id, sizeof(rj_str));
    rj_refusal refusal = list.failed ? rj_refuse_nomem(err) : RJ_ACCEPTED;
    rj_str *ids = RJ_BUF_ITEMS(&list, rj_str);
    size_t count = RJ_BUF_COUNT(&list, rj_str);
    if (count > 0)
        qsort(ids, count, sizeof *ids, rj_str_order);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || !rj_str_equal(ids[i], ids[i - 1]))
            visit(context, ids[i]);
    }
    rj_buf_free(&list);
    return refusal;
}

rj_refusal rj_members_each_id(rj_client *asker, rj_str name, rj_id_visitor *visit, void *context,
                              rj_error *err)
{
    rj_core *core = asker->lane->core;
    rj_refusal refusal = RJ_ACCEPTED;
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_group *group = rj_group_entry(core, name);
    const struct rj_member *member = rj_member_of(asker, group);
    if (!group || rj_list_empty(&group->members))
        refusal = refuse_offline(name, err);
    else if (member && member->barred)
        /* Given an error or no id at all, a client keeps the queues that it has. */
        visit(context, RJ_STR("(this client is refused: see refuseConflictingConsumers)"));
    else
        refusal = visit_ids_once(group, visit, context, err);
    pthread_mutex_unlock(&core->groups_lock);
    return refusal;
}

bool rj_members_start_by_time(rj_client *client, rj_str name)
{
    rj_core *core = client->lane->core;
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_group *group = rj_group_entry(core, name);
    const struct rj_member *member = rj_member_of(client, group);
    /* A client may ask on another connection than that of its heartbeats. */
    if (!member && group && !rj_list_empty(&group->members))
        member = RJ_CONTAINER(group->members.prev, struct rj_member, group_link);
    bool by_time = member && member->consume_from == RJ_CONSUME_FROM_TIMESTAMP;
    pthread_mutex_unlock(&core->groups_lock);
    return by_time;
}
