#include "frontends/core/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "frontends/core/topics.h"

/* Apache's clients send their traces there under whatever account they have. */
#define TRACE_TOPIC RJ_STR("RMQ_SYS_TRACE_TOPIC")

bool rj_access_is_on(const rj_core *core)
{
    return core->setup.acl != NULL;
}

/* By digests, so that the time tells nothing of the length either. */
static bool is_same_secret(void *context, rj_str secret)
{
    const rj_str *given = context;
    unsigned char theirs[SHA256_DIGEST_LENGTH], ours[SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)given->data, given->size, theirs) &&
           SHA256((const unsigned char *)secret.data, secret.size, ours) &&
           CRYPTO_memcmp(theirs, ours, sizeof ours) == 0;
}

rj_refusal rj_access_authenticate(const rj_core *core, const struct rj_host *peer,
                                  rj_str access_key, rj_str secret, struct rj_caller *out,
                                  rj_error *err)
{
    if (rj_access_is_on(core))
        return rj_refusal_of(
            rj_acl_identify(core->setup.acl, peer, access_key, is_same_secret, &secret, out, err));
    *out = rj_unrestricted_caller;
    return RJ_ACCEPTED;
}

rj_refusal rj_access_admin(const struct rj_caller *caller, rj_error *err)
{
    return rj_refusal_of(rj_caller_need_admin(caller, err));
}

/* `is_open` lets in all accounts that have no permission for this very name. */
static rj_refusal need(const struct rj_caller *caller, enum rj_scope scope, rj_str name, int right,
                       bool is_open, rj_error *err)
{
    if (rj_caller_is_admin(caller))
        return RJ_ACCEPTED;
    const struct rj_account *account = caller->account;
    if (account) {
        const struct rj_permission *named = rj_account_permission(account, scope, name);
        if (named ? named->rights & right : is_open || account->default_rights[scope] & right)
            return RJ_ACCEPTED;
    }
    return rj_refuse(err, RJ_REFUSED_PERMISSION,
                     "the account %.*s has no %s permission for %s %.*s",
                     RJ_SHOW(rj_caller_name(caller)), right == RJ_RIGHT_PUB ? "PUB" : "SUB",
                     scope == RJ_TOPIC_SCOPE ? "topic" : "group", RJ_SHOW(name));
}

/* RJ_NO_STR unless it is a retry or dead-letter topic. */
static rj_str owner_of(rj_str topic)
{
    rj_str group = rj_str_after(topic, RJ_RETRY_PREFIX);
    return group.data ? group : rj_str_after(topic, RJ_DEAD_LETTER_PREFIX);
}

static rj_refusal need_topic(const struct rj_caller *caller, rj_str topic, int right, bool is_open,
                             rj_error *err)
{
    if (rj_caller_is_admin(caller))
        return RJ_ACCEPTED;
    /* The broker's own topics hold the waiting messages of all others. */
    if (!caller->account || rj_topics_is_closed(topic))
        return rj_access_admin(caller, err);
    rj_str group = owner_of(topic);
    if (group.data && !rj_account_permission(caller->account, RJ_TOPIC_SCOPE, topic))
        return need(caller, RJ_GROUP_SCOPE, group, RJ_RIGHT_SUB, false, err);
    return need(caller, RJ_TOPIC_SCOPE, topic, right, is_open, err);
}

rj_refusal rj_access_publish(const struct rj_caller *caller, rj_str topic, rj_error *err)
{
    return need_topic(caller, topic, RJ_RIGHT_PUB, rj_str_equal(topic, TRACE_TOPIC), err);
}

rj_refusal rj_access_reply(const rj_core *core, const struct rj_caller *caller, rj_str topic,
                           rj_error *err)
{
    return need_topic(caller, topic, RJ_RIGHT_PUB, rj_topics_is_for_replies(core, topic), err);
}

rj_refusal rj_access_subscribe(const struct rj_caller *caller, rj_str topic, rj_str group,
                               rj_error *err)
{
    if (topic.size == 0 && group.size == 0)
        return rj_access_admin(caller, err);
    if (topic.size > 0)
        RJ_REQUIRE(need_topic(caller, topic, RJ_RIGHT_SUB, false, err));
    return group.size > 0 ? need(caller, RJ_GROUP_SCOPE, group, RJ_RIGHT_SUB, false, err)
                          : RJ_ACCEPTED;
}

rj_refusal rj_access_use_topic(const struct rj_caller *caller, rj_str topic, rj_error *err)
{
    if (topic.size > 0 && !rj_access_publish(caller, topic, NULL))
        return RJ_ACCEPTED;
    return rj_access_subscribe(caller, topic, RJ_NO_STR, err);
}
