/* The settings of access control, which broker and name server share. */
#ifndef RJ_ACL_CONF_H
#define RJ_ACL_CONF_H

#include "common/settings.h"

/* clang-format off */
#define RJ_ACL_OPTIONS(X) \
    X(BOOL, is_on, "aclEnable", "false", "Serve only those whom plain_acl.yml lets in") \
    X(TEXT, path, "aclFile", "", \
      "The path of plain_acl.yml; empty for the one in ROCKETMQ_HOME/conf or, without that, beside the -c file")
/* clang-format on */

struct rj_acl_conf {
    RJ_ACL_OPTIONS(RJ_OPTION_FIELD)
};

extern const struct rj_option_table rj_acl_options;

/* With access control on, fills in an empty path. */
rj_status rj_acl_conf_finish(struct rj_acl_conf *conf, const rj_settings *settings, rj_error *err);

#endif
