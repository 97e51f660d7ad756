/* Showing messages. In JSON each is a line, with the keys of `ramjet store dump` and more. */
#ifndef RJ_CLI_MESSAGE_OUTPUT_H
#define RJ_CLI_MESSAGE_OUTPUT_H

#include "cli/report.h"
#include "client/received.h"

/* A new reference. A message whose body cannot be read has `fault` in its place. */
json_t *rj_message_json(const rj_received *message);

/* The body and a newline: as it is, or escaped for a terminal. Warns if it cannot be read. */
void rj_print_body(struct rj_admin *admin, const rj_received *message, bool escaped);

/* All that there is to tell of it. */
void rj_print_message(struct rj_admin *admin, const rj_received *message);

/* A table of messages, or JSON lines, which ends after --count of them. */
extern const struct rj_cli_flag rj_cli_listed_count_flag;
struct rj_listing {
    int64_t count, count_max;
    bool has_more, shows_origin;
    json_t *rows;
};
rj_status rj_listing_begin(struct rj_admin *admin, struct rj_listing *listing);
/* An rj_visit_fn, whose context is the listing. */
rj_status rj_listing_add(struct rj_admin *admin, void *context, const rj_received *message);
void rj_listing_end(struct rj_admin *admin, const struct rj_listing *listing);

#endif
