#include "frontends/native/grants.h"

static rj_str field(const struct rj_command *request, const char *key)
{
    return key ? rj_command_field(request, key) : RJ_NO_STR;
}

rj_refusal rj_grant_admit(const struct rj_grant *grant, const rj_core *core,
                          const struct rj_command *request, const struct rj_caller *caller,
                          rj_error *err)
{
    rj_str topic = field(request, grant->topic_field);
    switch (grant->to) {
    case RJ_TO_ADMIN:
        return rj_access_admin(caller, err);
    case RJ_TO_ANY_ACCOUNT:
        return RJ_ACCEPTED;
    case RJ_TO_PUBLISHER:
        return rj_access_publish(caller, topic, err);
    case RJ_TO_RESPONDER:
        return rj_access_reply(core, caller, topic, err);
    case RJ_TO_SUBSCRIBER:
        return rj_access_subscribe(caller, topic, field(request, grant->group_field), err);
    case RJ_TO_TOPIC_USER:
        return rj_access_use_topic(caller, topic, err);
    case RJ_TO_NOBODY:
        break;
    }
    return rj_refuse(err, RJ_REFUSED_PERMISSION, "request code %d is open to nobody",
                     request->head.code);
}
