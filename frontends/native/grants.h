/* Whom a request is open to while access control is on. */
#ifndef RJ_NATIVE_GRANTS_H
#define RJ_NATIVE_GRANTS_H

#include "frontends/core/access.h"
#include "remoting/command.h"

/* What a request names outside its header, its handler has to ask about. */
struct rj_grant {
    enum rj_grantee {
        RJ_TO_NOBODY = 0,
        RJ_TO_ADMIN,
        RJ_TO_ANY_ACCOUNT,
        RJ_TO_PUBLISHER,  /* Of the topic. */
        RJ_TO_RESPONDER,  /* Who may send a reply by way of the topic. */
        RJ_TO_SUBSCRIBER, /* Of the topic and the group. If it names neither, it takes an admin. */
        RJ_TO_TOPIC_USER, /* Who may publish to the topic or subscribe to it. */
    } to;
    const char *topic_field, *group_field; /* Either may be NULL. */
};

/* For a caller that has been identified. */
rj_refusal rj_grant_admit(const struct rj_grant *grant, const rj_core *core,
                          const struct rj_command *request, const struct rj_caller *caller,
                          rj_error *err);

#endif
