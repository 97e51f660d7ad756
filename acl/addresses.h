/* Apache's patterns of IP addresses: 10.0.0.1, 10.0.*.*, 10.0.1-9.*, 10.0.0.{1,2}, the same forms
 * for IPv6, lists of these with commas, and a lone star. */
#ifndef RJ_ACL_ADDRESSES_H
#define RJ_ACL_ADDRESSES_H

#include "common/buf.h"
#include "common/record.h"

/* All zeros is an empty one. */
struct rj_allow_list {
    rj_buf patterns; /* As they were written, each with its terminator. */
    rj_buf ranges;
};

/* A blank pattern adds nothing. The error does not quote it. */
rj_status rj_allow_list_add(struct rj_allow_list *list, rj_str pattern, rj_error *err);
bool rj_allow_list_has(const struct rj_allow_list *list, const struct rj_host *host);
size_t rj_allow_list_count(const struct rj_allow_list *list); /* Of ranges. */
void rj_allow_list_free(struct rj_allow_list *list);

#endif
