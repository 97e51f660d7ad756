#include "storage/conf.h"

#include <ramjet/store.h>
#include <stdlib.h>

#define RJ_OPTION_OWNER struct rj_store_conf
static const struct rj_option rows[] = {RJ_STORE_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_store_options = {rows, RJ_COUNT(rows)};

rj_status rj_store_conf_new(rj_store_conf **out, rj_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rj_error_nomem(err);
    rj_status rc = rj_options_init(&rj_store_options, *out, err);
    if (rc != RJ_OK) {
        rj_store_conf_free(*out);
        *out = NULL;
    }
    return rc;
}

rj_status rj_store_conf_set(rj_store_conf *conf, const char *key, const char *value, rj_error *err)
{
    const struct rj_option *option = rj_options_find(&rj_store_options, rj_str_of(key));
    if (!option)
        return rj_error_set(err, RJ_EINVAL, "the store has no setting \"%s\"", key);
    return rj_option_set(option, conf, rj_str_of(value), err);
}

void rj_store_conf_set_log(rj_store_conf *conf, rj_log_fn *log, void *context)
{
    conf->logger = (rj_logger){log, context};
}

void rj_store_conf_free(rj_store_conf *conf)
{
    if (conf)
        rj_options_free(&rj_store_options, conf);
    free(conf);
}
