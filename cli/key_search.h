/* Searching brokers' key indexes. */
#ifndef RJ_CLI_KEY_SEARCH_H
#define RJ_CLI_KEY_SEARCH_H

#include "cli/reading.h"

struct rj_key_search {
    const char *key;
    bool by_id; /* The key is a message's id. */
    int64_t from_ms, until_ms;
    int64_t wanted; /* The search may end once a broker has given more than this many. */
};

/* Visits a topic's messages that have the key, newest first. */
rj_status rj_search_key(struct rj_admin *admin, const struct rj_route *route,
                        const struct rj_key_search *search, rj_visit_fn *visit, void *context);

#endif
