#include "frontends/core/conflicts.h"

#include <stdio.h>

#include "common/bytes.h"

enum { NS_PER_MS = 1000000, REMINDER_MS = 600000, QUOTED_BYTES = 64 };

/* Two clients and two expressions must fit in one rj_error. */
#define QUOTE(str) (int)RJ_MIN((str).size, QUOTED_BYTES), (str).data

enum kind { NO_CONFLICT, SAME_ID, OTHER_SUBSCRIPTIONS };

static enum kind conflict_between(const struct rj_member *a, const struct rj_member *b)
{
    /* Broadcasting members share neither queues nor offsets. */
    if (a == b || (a->message_model == RJ_BROADCASTING && b->message_model == RJ_BROADCASTING))
        return NO_CONFLICT;
    if (rj_str_equal(a->client_id, b->client_id))
        return SAME_ID;
    return a->fingerprint == b->fingerprint ? NO_CONFLICT : OTHER_SUBSCRIPTIONS;
}

static int64_t since_ns(const struct rj_member *member, enum kind kind)
{
    return kind == SAME_ID ? member->named_ns : member->subscribed_ns;
}

/* For how long both are known to have been in conflict; negative if one may have died before. */
static int64_t overlap_ns(const struct rj_member *a, const struct rj_member *b, enum kind kind)
{
    return RJ_MIN(a->heard_ns, b->heard_ns) - RJ_MAX(since_ns(a, kind), since_ns(b, kind));
}

static bool gives_way(const struct rj_member *member, const struct rj_member *other, enum kind kind)
{
    if (kind == SAME_ID && overlap_ns(member, other, kind) < 0)
        return false;
    return member->barred || since_ns(other, kind) < since_ns(member, kind);
}

const struct rj_member *rj_conflicts_survey(struct rj_member *member,
                                            const struct rj_member **lasting)
{
    int64_t grace_ns = member->client->lane->core->conf->conflict_grace_ms * NS_PER_MS;
    const struct rj_member *senior = *lasting = NULL;
    member->contested = false;
    /* Apache's tools read whatever they are asked for, all in one group, and divide nothing. */
    if (rj_groups_is_built_in(member->group->name))
        return NULL;
    RJ_LIST_EACH (struct rj_member, other, &member->group->members, group_link) {
        enum kind kind = conflict_between(member, other);
        if (kind == NO_CONFLICT)
            continue;
        member->contested = other->contested = true;
        if (gives_way(member, other, kind))
            senior = other;
        if (overlap_ns(member, other, kind) >= grace_ns)
            *lasting = other;
    }
    return senior;
}

const struct rj_member *rj_conflicts_rival(const struct rj_member *member)
{
    if (!member->contested)
        return NULL;
    RJ_LIST_EACH (struct rj_member, other, &member->group->members, group_link) {
        if (conflict_between(member, other) != NO_CONFLICT)
            return other;
    }
    return NULL;
}

bool rj_conflicts_take_log_turn(const struct rj_member *member, const struct rj_member *rival)
{
    bool same_id = conflict_between(member, rival) == SAME_ID;
    int64_t *quiet_until_ms = &member->group->conflicts_quiet_until_ms[same_id][member->barred];
    int64_t now_ms = member->heard_ns / NS_PER_MS;
    if (now_ms < *quiet_until_ms)
        return false;
    *quiet_until_ms = now_ms + REMINDER_MS;
    return true;
}

/* The address tells apart two clients with one id. */
static void name_client(const struct rj_member *member, rj_error *out)
{
    char host[RJ_HOST_TEXT_MAX];
    rj_error_format(out, "%.*s (%s)", QUOTE(member->client_id),
                    rj_host_format(rj_host_str(&member->client->host), host));
}

static void name_filter(const struct rj_member *member, rj_str topic, rj_error *out)
{
    const struct rj_subscription *subscription = rj_member_subscription(member, topic);
    if (!subscription) {
        rj_error_format(out, "nothing");
    } else if (subscription->fault) {
        rj_error_format(out, "a malformed expression");
    } else {
        rj_str expression = rj_filter_expression(subscription->filter);
        rj_error_format(out, "\"%.*s%s\"", QUOTE(expression),
                        expression.size > QUOTED_BYTES ? "..." : "");
    }
}

/* A topic that `a` subscribes to, and `b` otherwise or not at all; or RJ_NO_STR. */
static rj_str disputed_topic(const struct rj_member *a, const struct rj_member *b)
{
    for (size_t i = 0; i < a->subscription_count; i++) {
        const struct rj_subscription *mine = &a->subscriptions[i];
        const struct rj_subscription *theirs = rj_member_subscription(b, mine->topic);
        if (mine->fingerprint != (theirs ? theirs->fingerprint : 0))
            return mine->topic;
    }
    return RJ_NO_STR;
}

void rj_conflicts_describe(const struct rj_member *member, const struct rj_member *rival,
                           rj_error *out)
{
    rj_error one, other;
    name_client(member, &one);
    name_client(rival, &other);
    if (conflict_between(member, rival) == SAME_ID) {
        rj_error_format(out, "%s has the same client id as %s; give each its own instanceName",
                        one.text, other.text);
        return;
    }
    if (member->message_model != rival->message_model) {
        bool broadcasts = member->message_model == RJ_BROADCASTING;
        rj_error_format(out, "%s broadcasts, but %s shares the queues",
                        broadcasts ? one.text : other.text, broadcasts ? other.text : one.text);
        return;
    }
    rj_str topic = disputed_topic(member, rival);
    if (!topic.data)
        topic = disputed_topic(rival, member);
    rj_error mine, theirs;
    name_filter(member, topic, &mine);
    name_filter(rival, topic, &theirs);
    rj_error_format(out, "%s takes %s of topic %.*s, but %s takes %s", one.text, mine.text,
                    RJ_SHOW(topic), other.text, theirs.text);
}

rj_refusal rj_conflicts_refuse(const struct rj_member *member, const struct rj_member *rival,
                               rj_error *err)
{
    rj_conflicts_describe(member, rival, err);
    return rj_error_wrap(err, RJ_REFUSED_PERMISSION, "refused (refuseConflictingConsumers)");
}
