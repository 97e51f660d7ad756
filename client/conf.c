#include "client/conf.h"

#include <stdlib.h>

#define RJ_OPTION_OWNER struct rj_client_conf
static const struct rj_option rows[] = {RJ_CLIENT_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_client_options = {rows, RJ_COUNT(rows)};

rj_status rj_client_conf_copy(const rj_client_conf *from, rj_client_conf **out, rj_error *err)
{
    *out = NULL;
    rj_client_conf *conf = calloc(1, sizeof *conf);
    if (!conf)
        return rj_error_nomem(err);
    rj_status rc = from ? rj_options_copy(&rj_client_options, conf, from, err)
                        : rj_options_init(&rj_client_options, conf, err);
    if (rc != RJ_OK) {
        rj_client_conf_free(conf);
        return rc;
    }
    if (from) {
        conf->logger = from->logger;
        conf->check_transaction = from->check_transaction;
        conf->check_context = from->check_context;
    }
    *out = conf;
    return RJ_OK;
}

rj_status rj_client_conf_new(rj_client_conf **out, rj_error *err)
{
    return rj_client_conf_copy(NULL, out, err);
}

rj_status rj_client_conf_set(rj_client_conf *conf, const char *key, const char *value,
                             rj_error *err)
{
    const struct rj_option *option = rj_options_find(&rj_client_options, rj_str_of(key));
    if (!option)
        return rj_error_set(err, RJ_ENOTFOUND, "the client has no setting \"%.*s\"",
                            RJ_SHOW(rj_str_of(key)));
    rj_status rc = rj_option_set(option, conf, rj_str_of(value), err);
    bool secret = option->offset == offsetof(rj_client_conf, secret_key) ||
                  option->offset == offsetof(rj_client_conf, security_token);
    if (rc == RJ_EINVAL && secret) /* The usual text would quote it. */
        rj_error_format(err, "%s has a control character", option->key);
    return rc;
}

void rj_client_conf_set_log(rj_client_conf *conf, rj_log_fn *log, void *context)
{
    conf->logger = (rj_logger){log, context};
}

void rj_client_conf_set_transaction_check(rj_client_conf *conf, rj_check_transaction_fn *check,
                                          void *context)
{
    conf->check_transaction = check;
    conf->check_context = context;
}

void rj_client_conf_free(rj_client_conf *conf)
{
    if (conf)
        rj_options_free(&rj_client_options, conf);
    free(conf);
}
