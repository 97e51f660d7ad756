/* Who is asking, and what they may do. A frontend authenticates each request, asks about each thing
 * that the request touches, and releases the caller. With access control off, all of it accepts.
 *
 * Any thread, and nothing blocks. Every refusal is RJ_REFUSED_PERMISSION, with a text that is fit
 * to show to the caller. */
#ifndef RJ_CORE_ACCESS_H
#define RJ_CORE_ACCESS_H

#include "acl/acl.h"
#include "frontends/core/core.h"

bool rj_access_is_on(const rj_core *core);

/* For a frontend that is sent the secret itself. Both may be RJ_NO_STR, which only an allow-listed
 * `peer` gets by with; its port is not looked at. The comparison takes constant time, and an
 * unknown key gets the same refusal as a wrong secret. Release `*out` whatever comes of it. */
rj_refusal rj_access_authenticate(const rj_core *core, const struct rj_host *peer,
                                  rj_str access_key, rj_str secret, struct rj_caller *out,
                                  rj_error *err);

/* `err` may be NULL in these, as when a list is filtered. An admin may do everything. */
rj_refusal rj_access_admin(const struct rj_caller *caller, rj_error *err);

/* A group's retry and dead-letter topics go by the right to the group, here and below. */
rj_refusal rj_access_publish(const struct rj_caller *caller, rj_str topic, rj_error *err);

/* The same for the answer to a request, which any account may send by way of the cluster's topic
 * for replies. */
rj_refusal rj_access_reply(const rj_core *core, const struct rj_caller *caller, rj_str topic,
                           rj_error *err);

/* Either may be empty, and then only the other counts. With both empty it takes an admin. */
rj_refusal rj_access_subscribe(const struct rj_caller *caller, rj_str topic, rj_str group,
                               rj_error *err);

/* Either right to the topic will do. With an empty name it takes an admin. */
rj_refusal rj_access_use_topic(const struct rj_caller *caller, rj_str topic, rj_error *err);

#endif
