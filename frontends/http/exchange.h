/* One request and its answer, as a route's handler sees them. */
#ifndef RJ_HTTP_EXCHANGE_H
#define RJ_HTTP_EXCHANGE_H

#include "common/json.h"
#include "frontends/core/access.h"
#include "frontends/http/server.h"

struct MHD_Connection;

struct rj_exchange {
    const struct rj_http_setup *setup;
    rj_core *core;
    struct MHD_Connection *connection;
    struct rj_host peer;
    struct rj_caller caller; /* May do nothing on an open route. */
    json_t *document;        /* The body of a POST, which then holds the parameters. */

    rj_buf out;
    const char *content_type;   /* JSON, unless the handler says otherwise. */
    unsigned status;            /* If left at 0, it follows from the handler's result. */
    const char *allowed_method; /* After 405. */
    rj_error err;
    bool has_bad_parameter;
};

/* Writes the answer to `out`, or refuses, and the refusal takes its place. May block. */
typedef rj_refusal rj_route_handler(struct rj_exchange *exchange);

/* A header's value, or NULL. */
const char *rj_exchange_header(const struct rj_exchange *exchange, const char *name);

/* Parameters. One that is absent, empty or null is not given. The first that is missing or
 * malformed is named in `err`; read them all, then RJ_REQUIRE_PARAMETERS. */
rj_str rj_optional_text(struct rj_exchange *exchange, const char *name);
rj_str rj_required_text(struct rj_exchange *exchange, const char *name);
int64_t rj_optional_number(struct rj_exchange *exchange, const char *name, int64_t otherwise,
                           int64_t min, int64_t max);
bool rj_optional_switch(struct rj_exchange *exchange, const char *name);
/* Of a POST: an array or an object, or NULL. */
json_t *rj_optional_json(struct rj_exchange *exchange, const char *name, json_type type);

#define RJ_REQUIRE_PARAMETERS(exchange) \
    RJ_REQUIRE((exchange)->has_bad_parameter ? RJ_REFUSED_INVALID : RJ_ACCEPTED)

/* As a string, since JavaScript's numbers do not hold 64 bits. */
void rj_json_put_offset(rj_buf *out, const char *key, int64_t offset);
void rj_json_put_real(rj_buf *out, const char *key, double value);
/* Leaves an empty text out. */
void rj_json_put_given(rj_buf *out, const char *key, rj_str text);
/* As "1.2.3.4:5" or "[::1]:5", from the bytes of an rj_host. */
void rj_json_put_host(rj_buf *out, const char *key, rj_str host);

#endif
