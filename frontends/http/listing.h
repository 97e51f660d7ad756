/* Names for a list of topics or groups: those that match `search`, as `order` says, cut at `limit`.
 */
#ifndef RJ_HTTP_LISTING_H
#define RJ_HTTP_LISTING_H

#include "frontends/http/exchange.h"

struct rj_api_listing {
    struct rj_exchange *exchange;
    rj_str search;
    bool with_system;
    int order; /* An index into the orders; negative for by name. */
    size_t limit;
    rj_buf names; /* Each terminated. */
    size_t count;
};

/* Reads the parameters. `orders` ends in NULL, and names the members that rows may be ordered by.
 */
rj_refusal rj_api_listing_begin(struct rj_exchange *exchange, const char *const *orders,
                                struct rj_api_listing *listing);

/* Copies the name if it matches. It takes no lock, so a visitor may call it. */
void rj_api_listing_offer(struct rj_api_listing *listing, rj_str name, bool is_system);

/* Writes the whole answer, in which `put` adds the members of each name's object. The heaviest come
 * first. Frees the listing. */
typedef double rj_row_scale(void *context, rj_str name, int order);
typedef void rj_row_writer(void *context, rj_str name);
void rj_api_listing_end(struct rj_api_listing *listing, const char *key, rj_row_scale *weigh,
                        rj_row_writer *put, void *context);

#endif
