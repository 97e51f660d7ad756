/* What becomes of a message's properties on its way in. */
#ifndef RJ_CORE_PROPERTIES_H
#define RJ_CORE_PROPERTIES_H

#include "frontends/core/core.h"

/* What the broker needs to know of them. */
struct rj_property_facts {
    rj_str unique_key;
    bool waits; /* The sender wants the flush mode's promise before its answer. */
    int64_t delay_level;
    bool is_timed, was_timed; /* The second: it has waited for that time once already. */
    bool is_half, is_sharded, is_retry;
};

/* Adds to `out` the properties that a client may set, leaving out those that the broker writes.
 * `facts` is updated where they say something. Refuses what asks for a kind of delivery that this
 * broker lacks: storing it as a plain message would deliver it wrongly. */
rj_refusal rj_properties_admit(rj_str sent, rj_buf *out, struct rj_property_facts *facts,
                               rj_error *err);

struct rj_property_facts rj_properties_facts(rj_str stored);

/* What the broker adds to every message. */
void rj_properties_of_broker(const struct rj_core_conf *conf, rj_buf *out);

#define RJ_REGION "DefaultRegion"

#endif
