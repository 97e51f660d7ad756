/* Who may ask: no web page of another site through an operator's browser, and under ACL no
 * stranger. */
#ifndef RJ_HTTP_GUARDS_H
#define RJ_HTTP_GUARDS_H

#include "frontends/http/exchange.h"

/* Refuses a Host that is a name which the broker was not told of. Anyone can point a name of theirs
 * at this address, and their pages would then count as the console's own. */
rj_refusal rj_guard_host(struct rj_exchange *exchange);

/* Refuses what a browser says that another site has asked for. */
rj_refusal rj_guard_site(struct rj_exchange *exchange);

/* Refuses a body that is not declared as JSON, which a form cannot do. */
rj_refusal rj_guard_content_type(struct rj_exchange *exchange);

/* Sets the exchange's caller. */
rj_refusal rj_guard_account(struct rj_exchange *exchange);

#endif
