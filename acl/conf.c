#include "acl/conf.h"

#include <stdlib.h>

#define RJ_OPTION_OWNER struct rj_acl_conf
static const struct rj_option rows[] = {RJ_ACL_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_acl_options = {rows, RJ_COUNT(rows)};

rj_status rj_acl_conf_finish(struct rj_acl_conf *conf, const rj_settings *settings, rj_error *err)
{
    if (!conf->is_on || *conf->path)
        return RJ_OK;
    const char *home = getenv("ROCKETMQ_HOME"), *beside = rj_settings_path(settings);
    rj_buf path = {0};
    if (home && *home)
        rj_buf_printf(&path, "%s/conf/", home);
    else if (!beside)
        return rj_error_set(err, RJ_EINVAL, "aclEnable is true, so set aclFile to plain_acl.yml");
    else if (strchr(beside, '/'))
        rj_buf_add(&path, beside, (size_t)(strrchr(beside, '/') + 1 - beside));
    rj_buf_add(&path, "plain_acl.yml", sizeof "plain_acl.yml");
    if (path.failed) {
        rj_buf_free(&path);
        return rj_error_nomem(err);
    }
    free(conf->path);
    conf->path = path.data;
    return RJ_OK;
}
