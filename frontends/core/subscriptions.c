#include "frontends/core/subscriptions.h"

#include "frontends/core/conflicts.h"

/* For a connection that has sent no heartbeat: the member whose subscription it may use. That is
 * the same client on another connection, known by the version; or, for tags, which clients check
 * again, the newest of a group that agrees on them. */
static const struct rj_member *find_lender(const struct rj_group *group,
                                           const struct rj_pull_request *request)
{
    bool by_tags = !request->type_is_unreliable && rj_filter_type_is_tag(request->expression_type);
    const struct rj_member *lender = NULL;
    const struct rj_subscription *newest = NULL;
    bool agreed = true;
    RJ_LIST_EACH (struct rj_member, member, &group->members, group_link) {
        const struct rj_subscription *each = rj_member_subscription(member, request->place.topic);
        if (!each)
            continue;
        if (each->version == request->subscription_version &&
            (by_tags || rj_filter_is_sql(each->filter)))
            return member;
        agreed &= !newest || newest->fingerprint == each->fingerprint;
        if (!newest || each->version >= newest->version) {
            lender = member;
            newest = each;
        }
    }
    return by_tags && agreed ? lender : NULL;
}

static rj_refusal refuse_if_barred(const struct rj_member *member, rj_error *err)
{
    const struct rj_member *rival = member && member->barred ? rj_conflicts_rival(member) : NULL;
    return rival ? rj_conflicts_refuse(member, rival, err) : RJ_ACCEPTED;
}

/* Under the groups lock. */
static rj_refusal from_heartbeats(const rj_client *client, const struct rj_pull_request *request,
                                  rj_filter **out, rj_error *err)
{
    rj_str name = request->place.group, topic = request->place.topic;
    const struct rj_group *group = rj_group_entry(client->lane->core, name);
    const struct rj_member *member = rj_member_of(client, group);
    RJ_REQUIRE(refuse_if_barred(member, err));
    if (request->has_expression)
        return RJ_ACCEPTED;
    if (!member && group)
        member = find_lender(group, request);
    const struct rj_subscription *subscription =
        member ? rj_member_subscription(member, topic) : NULL;
    if (!subscription)
        return rj_refuse(err, RJ_REFUSED_NO_SUBSCRIPTION,
                         "no heartbeat has subscribed this member of group %.*s to %.*s yet",
                         RJ_SHOW(name), RJ_SHOW(topic));
    if (member->message_model == RJ_BROADCASTING && !member->group->conf.may_broadcast)
        return rj_refuse(err, RJ_REFUSED_PERMISSION,
                         "group %.*s may not consume by broadcast (consumeBroadcastEnable)",
                         RJ_SHOW(name));
    /* A client whose clock has gone back can change from tags to SQL92 with no higher version. */
    if (subscription->version < request->subscription_version ||
        (!rj_filter_type_is_tag(request->expression_type) && !subscription->fault &&
         !rj_filter_is_sql(subscription->filter)))
        return rj_refuse(err, RJ_REFUSED_OLD_SUBSCRIPTION,
                         "no heartbeat has brought this version of the subscription yet");
    if (subscription->fault)
        return rj_refuse(err, RJ_REFUSED_EXPRESSION, "%s", subscription->fault);
    *out = rj_filter_retain(subscription->filter);
    return RJ_ACCEPTED;
}

rj_refusal rj_subscriptions_choose(rj_client *client, const struct rj_pull_request *request,
                                   rj_filter **out, rj_error *err)
{
    rj_core *core = client->lane->core;
    *out = NULL;
    if (!request->has_expression || core->conf->refuses_conflicts) {
        pthread_mutex_lock(&core->groups_lock);
        rj_refusal refusal = from_heartbeats(client, request, out, err);
        pthread_mutex_unlock(&core->groups_lock);
        RJ_REQUIRE(refusal);
    }
    if (request->has_expression)
        RJ_REQUIRE(rj_filter_compile(request->expression_type, request->expression, out, err));
    return rj_filter_permit(*out, core->conf, err);
}
