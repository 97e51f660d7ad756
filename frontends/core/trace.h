/* The trace that clients have written of a message, as far as this broker stores it. */
#ifndef RJ_CORE_TRACE_H
#define RJ_CORE_TRACE_H

#include "frontends/core/core.h"

/* A number that the event does not have is -1. */
struct rj_trace_event {
    rj_str type, group, detail;
    rj_str client_host; /* As in a record. */
    int64_t time_ms, cost_ms, retries;
    int succeeded;
    int stage; /* Puts the events of one millisecond in order. */
};

/* Whether there is a topic for traces. */
bool rj_trace_is_kept(rj_core *core);

/* Visits the events in no particular order. Clients wrote them, so none is to be trusted. The
 * strings die when `visit` returns. May block. */
typedef void rj_trace_visitor(void *context, const struct rj_trace_event *event);
rj_refusal rj_trace_each(rj_core *core, rj_str unique_key, rj_trace_visitor *visit, void *context,
                         rj_error *err);

#endif
