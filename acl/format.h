/* plain_acl.yml. */
#ifndef RJ_ACL_FORMAT_H
#define RJ_ACL_FORMAT_H

#include "acl/rules.h"

/* Adds what one file has. `err` is required. It names the line and the cause, and quotes nothing;
 * after an error, `rules` are fit only to be released. */
rj_status rj_rules_read(struct rj_rules *rules, rj_str text, size_t file_index, rj_error *err);

/* Adds a file that reads as `rules`. */
rj_status rj_rules_write(const struct rj_rules *rules, rj_buf *out, rj_error *err);

#endif
