/* Who is asking. */
#ifndef RJ_ACL_CALLER_H
#define RJ_ACL_CALLER_H

#include "acl/rules.h"

/* Holds on to the rules as they were when it was authenticated. All zeros may do nothing. */
struct rj_caller {
    struct rj_rules *rules;
    const struct rj_account *account;
    bool is_unrestricted; /* Access control is off, or the address is allow-listed. */
};

extern const struct rj_caller rj_unrestricted_caller;

/* The copy is released on its own. */
struct rj_caller rj_caller_copy(const struct rj_caller *caller);
void rj_caller_release(struct rj_caller *caller);

/* Valid until the release. RJ_NO_STR for a caller that needed no account. */
rj_str rj_caller_name(const struct rj_caller *caller);

static inline bool rj_caller_is_admin(const struct rj_caller *caller)
{
    return caller->is_unrestricted || (caller->account && caller->account->is_admin);
}

/* RJ_EDENIED unless it is one. */
rj_status rj_caller_need_admin(const struct rj_caller *caller, rj_error *err);

#endif
