#include "frontends/core/member.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "frontends/core/fingerprint.h"
#include "frontends/core/topics.h"

void rj_member_free(struct rj_member *member)
{
    for (size_t i = 0; member && i < member->subscription_count; i++) {
        rj_filter_release(member->subscriptions[i].filter);
        free(member->subscriptions[i].fault);
    }
    free(member);
}

rj_refusal rj_member_refuse_too_much(rj_error *err)
{
    return rj_refuse(err, RJ_REFUSED_INVALID,
                     "this connection's subscriptions pass the limit of %d bytes",
                     RJ_MEMBERSHIP_MAX_BYTES);
}

/* A bad expression fails its own pulls, not the heartbeat that other groups share. */
static rj_refusal compile(const struct rj_subscription_spec *from, struct rj_subscription *to,
                          rj_error *err)
{
    rj_error why;
    rj_refusal refusal = rj_filter_compile(from->type, from->expression, &to->filter, &why);
    if (refusal == RJ_REFUSED_FAULT || (refusal && !(to->fault = strdup(why.text))))
        return rj_refuse_nomem(err);
    /* Clients add the retry topic by themselves, and not all at the same moment. */
    if (!rj_str_starts_with(to->topic, RJ_RETRY_PREFIX))
        to->fingerprint = rj_fingerprint_add(rj_fingerprint_add(0, rj_fingerprint_of(to->topic)),
                                             refusal ? rj_fingerprint_of(from->expression)
                                                     : rj_filter_fingerprint(to->filter));
    return RJ_ACCEPTED;
}

rj_refusal rj_member_new(const struct rj_member_spec *spec, struct rj_member **out, rj_error *err)
{
    size_t count = spec->subscription_count;
    size_t bytes = sizeof **out + count * sizeof(struct rj_subscription) + spec->client_id.size;
    for (size_t i = 0; i < count; i++)
        bytes += spec->subscriptions[i].topic.size;
    struct rj_member *member = *out = calloc(1, bytes);
    if (!member)
        return rj_refuse_nomem(err);
    char *at = (char *)&member->subscriptions[count];
    *member = (struct rj_member){.client_id = rj_keep_str(&at, spec->client_id),
                                 .message_model = spec->message_model,
                                 .consume_from = spec->consume_from,
                                 .consume_type = spec->consume_type,
                                 .language = spec->language,
                                 .version = spec->version,
                                 .fingerprint = (uint64_t)spec->message_model,
                                 .bytes = bytes,
                                 .subscription_count = count};
    for (size_t i = 0; i < count; i++) {
        const struct rj_subscription_spec *from = &spec->subscriptions[i];
        struct rj_subscription *to = &member->subscriptions[i];
        *to = (struct rj_subscription){.topic = rj_keep_str(&at, from->topic),
                                       .version = from->version};
        RJ_REQUIRE(compile(from, to, err));
        member->fingerprint += to->fingerprint;
        member->bytes += rj_filter_bytes(to->filter) + rj_str_of(to->fault).size;
        if (member->bytes > RJ_MEMBERSHIP_MAX_BYTES)
            return rj_member_refuse_too_much(err);
    }
    qsort(member->subscriptions, count, sizeof(struct rj_subscription), rj_str_order);
    return RJ_ACCEPTED;
}

const struct rj_subscription *rj_member_subscription(const struct rj_member *member, rj_str topic)
{
    return bsearch(&topic, member->subscriptions, member->subscription_count,
                   sizeof(struct rj_subscription), rj_str_order);
}

struct rj_member *rj_member_of(const rj_client *client, const struct rj_group *group)
{
    RJ_LIST_EACH (struct rj_member, member, &client->memberships, client_link) {
        if (member->group == group)
            return member;
    }
    return NULL;
}
