/* A topic's attributes: which exist, and how they are changed. */
#ifndef RJ_CORE_ATTRIBUTES_H
#define RJ_CORE_ATTRIBUTES_H

#include "common/buf.h"
#include "frontends/core/refusal.h"

/* Applies `changes`, of the form "+key=value,-key", to the JSON object `current`, which may be
 * empty, and adds the result to `out`. */
rj_refusal rj_attributes_change(rj_str current, rj_str changes, rj_buf *out, rj_error *err);

#endif
