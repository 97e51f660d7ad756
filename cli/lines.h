/* Reading lines in bounded memory, and knowing when the next would have to be waited for. */
#ifndef RJ_CLI_LINES_H
#define RJ_CLI_LINES_H

#include "common/buf.h"

struct rj_lines {
    int fd;
    size_t line_max_bytes;
    int64_t number; /* Of the last line given, from 1. */
    rj_buf buffer;  /* For the owner to free. */
    size_t taken, searched;
    bool ended;
};

/* The next line, without its LF or CRLF, or the byte order mark before the first. It lasts until
 * the next call. RJ_ENOTFOUND at the end; RJ_EAGAIN if none has come and not `may_wait`. */
rj_status rj_lines_next(struct rj_lines *lines, bool may_wait, rj_str *line, rj_error *err);

#endif
