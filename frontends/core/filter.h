/* A subscription's expression, compiled. It never changes, and any thread may hold a reference. */
#ifndef RJ_CORE_FILTER_H
#define RJ_CORE_FILTER_H

#include "frontends/core/conf.h"
#include "frontends/core/refusal.h"
#include "storage/fetch.h"

enum { RJ_EXPRESSION_MAX_BYTES = 64 << 10 };

typedef struct rj_filter rj_filter;

static inline bool rj_filter_type_is_tag(rj_str type)
{
    return type.size == 0 || rj_str_equal(type, RJ_STR("TAG"));
}

/* `type` is "SQL92", "TAG" or empty. Tags are joined by "||" and compared as text, not only by
 * their hashes; none, or "*", takes every message and gives NULL. */
rj_refusal rj_filter_compile(rj_str type, rj_str expression, rj_filter **out, rj_error *err);

/* All of these take NULL. */
rj_filter *rj_filter_retain(rj_filter *filter);
void rj_filter_release(rj_filter *filter);
const struct rj_sieve *rj_filter_sieve(const rj_filter *filter);
/* Refuses a filter of a type that the settings have turned off. */
rj_refusal rj_filter_permit(const rj_filter *filter, const struct rj_core_conf *conf,
                            rj_error *err);
/* How many entries one pull may examine with it, given that an event loop is waiting. */
size_t rj_filter_stride(const rj_filter *filter);
/* Equal for the same tags in any order, and for the same SQL92 in another spelling. */
uint64_t rj_filter_fingerprint(const rj_filter *filter);
bool rj_filter_is_sql(const rj_filter *filter);
rj_str rj_filter_expression(const rj_filter *filter);
size_t rj_filter_bytes(const rj_filter *filter);
size_t rj_filter_tag_count(const rj_filter *filter);
rj_str rj_filter_tag(const rj_filter *filter, size_t index);

#endif
