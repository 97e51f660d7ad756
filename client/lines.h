/* Lines: plain connections on which a thread makes a request itself and waits for the reply. That
 * takes two system calls, where going through the I/O thread takes several more and two switches of
 * thread. A line has one request at a time, and is closed after any failure. */
#ifndef RJ_CLIENT_LINES_H
#define RJ_CLIENT_LINES_H

#include "client/request.h"

typedef struct rj_lines rj_lines;
typedef struct rj_line rj_line;

/* `conf` must outlive the calls on them. */
rj_status rj_lines_new(const rj_client_conf *conf, rj_lines **out, rj_error *err);
void rj_lines_free(rj_lines *lines); /* Takes NULL. */

/* NULL if all are in use or lead elsewhere, or if the address would have to be looked up. */
rj_line *rj_lines_take(rj_lines *lines, const char *address, int64_t now_ms);
void rj_lines_give_back(rj_lines *lines, rj_line *line);

/* Connects if need be. The errors are those of client/request.h. The reply lasts until the line is
 * given back. */
rj_status rj_line_call(rj_line *line, struct rj_request *request, struct rj_command *reply,
                       rj_error *err);

#endif
