/* The files that hold the rules, where Apache has them: plain_acl.yml, and each *.yml and *.yaml
 * under the directory "acl" beside it. */
#ifndef RJ_ACL_FILES_H
#define RJ_ACL_FILES_H

#include "acl/rules.h"

enum { RJ_ACL_FILES_MAX = 256, RJ_ACL_MAX_BYTES = 4 << 20 }; /* The second is for all together. */

/* All zeros is an empty one. */
struct rj_acl_files {
    size_t count, size_bytes;
    struct rj_acl_file {
        char *path;
        rj_buf text;
    } items[RJ_ACL_FILES_MAX];
};

/* Fills an empty `files`, with one at least. Free them whatever it returns. */
rj_status rj_acl_files_load(struct rj_acl_files *files, const char *path, rj_error *err);
bool rj_acl_files_equal(const struct rj_acl_files *a, const struct rj_acl_files *b);
/* Leaves an empty one. */
void rj_acl_files_free(struct rj_acl_files *files);

/* An error names the file. Release `*out` whatever it returns. */
rj_status rj_acl_files_parse(const struct rj_acl_files *files, struct rj_rules **out,
                             rj_error *err);

#endif
