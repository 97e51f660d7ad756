#include "frontends/core/access.h"

bool rj_access_is_on(const rj_core *core)
{
    return core->setup.acl != NULL;
}

rj_refusal rj_access_authenticate(const rj_core *core, const struct rj_host *peer,
                                  rj_str access_key, rj_str secret, struct rj_caller *out,
                                  rj_error *err)
{
    (void)peer, (void)access_key, (void)secret;
    *out = (struct rj_caller){.is_unrestricted = !rj_access_is_on(core)};
    return rj_access_admin(out, err);
}

void rj_caller_release(struct rj_caller *caller)
{
    *caller = (struct rj_caller){0};
}

rj_str rj_caller_name(const struct rj_caller *caller)
{
    (void)caller;
    return RJ_NO_STR;
}

rj_refusal rj_access_admin(const struct rj_caller *caller, rj_error *err)
{
    return caller->is_unrestricted ? RJ_ACCEPTED
                                   : rj_refuse(err, RJ_REFUSED_PERMISSION, "no permission");
}

rj_refusal rj_access_publish(const struct rj_caller *caller, rj_str topic, rj_error *err)
{
    (void)topic;
    return rj_access_admin(caller, err);
}

rj_refusal rj_access_subscribe(const struct rj_caller *caller, rj_str topic, rj_str group,
                               rj_error *err)
{
    (void)topic, (void)group;
    return rj_access_admin(caller, err);
}
