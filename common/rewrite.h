/* Changing a file that belongs to the operator. */
#ifndef RJ_COMMON_REWRITE_H
#define RJ_COMMON_REWRITE_H

#include "common/log.h"
#include "common/str.h"

/* Replaces a file that may be written to, atomically, and keeps its owner and mode; a symbolic link
 * stays one. With a `suffix` that is not empty, a file of that longer name is written in its stead.
 * Errors speak of it as "it". */
rj_status rj_rewrite(const char *path, const char *suffix, rj_str content, const rj_logger *logger,
                     rj_error *err);

#endif
