/* A stored message, as the API shows it. */
#ifndef RJ_HTTP_MESSAGE_JSON_H
#define RJ_HTTP_MESSAGE_JSON_H

#include "frontends/core/core.h"

/* Adds its members to an open object. Unless `is_whole`, only the start of the body. */
void rj_message_put_members(rj_core *core, const struct rj_record *record, bool is_whole,
                            rj_buf *out);

void rj_json_put_offset_id(rj_buf *out, rj_str store_host, int64_t log_offset);

#endif
