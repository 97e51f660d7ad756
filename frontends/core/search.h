/* Finding a topic's messages for an operator, newest first. All of it may block. */
#ifndef RJ_CORE_SEARCH_H
#define RJ_CORE_SEARCH_H

#include "frontends/core/core.h"

struct rj_search {
    rj_str topic;
    rj_str key;               /* Absent for all messages. */
    bool unique_only;         /* The key must be the message's own id. */
    int64_t begin_ms, end_ms; /* Of the store time, both included. */
    int64_t below_log_offset; /* To go on after the last message of an earlier search. */
    size_t max_count;
};

/* The record dies when this returns. False ends the search. */
typedef bool rj_record_visitor(void *context, const struct rj_record *record);

rj_refusal rj_search(rj_core *core, const struct rj_search *search, rj_record_visitor *visit,
                     void *context, rj_error *err);

/* Reads the message of an offset id into `bytes`, which the caller frees whatever this returns.
 * RJ_REFUSED_INVALID if the text is no such id; RJ_REFUSED_NO_OFFSET if this log has no such
 * message. */
rj_refusal rj_search_offset_id(rj_core *core, rj_str id, rj_buf *bytes, struct rj_record *record,
                               rj_error *err);

#endif
