#include "acl/caller.h"

const struct rj_caller rj_unrestricted_caller = {.is_unrestricted = true};

struct rj_caller rj_caller_copy(const struct rj_caller *caller)
{
    if (caller->rules)
        rj_rules_retain(caller->rules);
    return *caller;
}

void rj_caller_release(struct rj_caller *caller)
{
    rj_rules_release(caller->rules);
    *caller = (struct rj_caller){0};
}

rj_str rj_caller_name(const struct rj_caller *caller)
{
    return caller->account ? rj_str_of(caller->account->credentials.access_key) : RJ_NO_STR;
}

rj_status rj_caller_need_admin(const struct rj_caller *caller, rj_error *err)
{
    if (rj_caller_is_admin(caller))
        return RJ_OK;
    return rj_error_set(err, RJ_EDENIED, "that takes an admin, and the account %.*s is none",
                        RJ_SHOW(rj_caller_name(caller)));
}
