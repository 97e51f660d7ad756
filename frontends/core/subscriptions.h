/* Which filter a pull gets. Clients do not check SQL92 themselves, so a pull whose filter is in
 * doubt is refused until its heartbeat comes. */
#ifndef RJ_CORE_SUBSCRIPTIONS_H
#define RJ_CORE_SUBSCRIPTIONS_H

#include "frontends/core/filter.h"
#include "frontends/core/pull.h"

/* The pull's own, or else that of its connection's heartbeat, or else that of its group. Whatever
 * it returns, the caller releases `*out`. */
rj_refusal rj_subscriptions_choose(rj_client *client, const struct rj_pull_request *request,
                                   rj_filter **out, rj_error *err);

#endif
