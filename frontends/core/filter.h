/* A subscription's expression, compiled. It never changes, and any thread may hold a reference. */
#ifndef RJ_CORE_FILTER_H
#define RJ_CORE_FILTER_H

#include "frontends/core/refusal.h"
#include "storage/fetch.h"

enum { RJ_EXPRESSION_MAX_BYTES = 64 << 10 };

typedef struct rj_filter rj_filter;

/* `type` is "TAG" or empty. The expression is tags joined by "||"; an empty one or "*" takes every
 * message, and gives NULL. Tags are compared as text, not only by their hashes. */
rj_refusal rj_filter_compile(rj_str type, rj_str expression, rj_filter **out, rj_error *err);

/* All of these take NULL. */
rj_filter *rj_filter_retain(rj_filter *filter);
void rj_filter_release(rj_filter *filter);
const struct rj_sieve *rj_filter_sieve(const rj_filter *filter);
rj_str rj_filter_expression(const rj_filter *filter);
size_t rj_filter_bytes(const rj_filter *filter);
size_t rj_filter_tag_count(const rj_filter *filter);
rj_str rj_filter_tag(const rj_filter *filter, size_t index);

#endif
