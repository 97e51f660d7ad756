/* The scanner for JSON request headers, which is most of the cost of parsing a send. */
#ifndef RJ_REMOTING_JSON_HEADER_H
#define RJ_REMOTING_JSON_HEADER_H

#include "remoting/command.h"

/* Fills in the head, the remark and the fields. Strings are unescaped where they stand. A field
 * whose value is a number or a boolean gets that value's text. */
rj_status rj_json_header_scan(char *header, size_t size, struct rj_command *command, rj_error *err);

#endif
