/* In place of gateway.c, for a build without libcurl. */
#include "ha/gateway.h"

static rj_status refuse(rj_error *err)
{
    return rj_error_set(err, RJ_EINVAL,
                        "etcdEndpoints is set, but this ramjet-broker was built --without-etcd");
}

rj_status rj_gateway_open(const struct rj_ha_conf *conf, rj_gateway **out, rj_error *err)
{
    (void)conf;
    *out = NULL;
    return refuse(err);
}

void rj_gateway_close(rj_gateway *gateway)
{
    (void)gateway;
}

rj_status rj_gateway_call(rj_gateway *gateway, const char *path, json_t *request, json_t **reply,
                          rj_error *err)
{
    (void)gateway, (void)path;
    json_decref(request);
    *reply = NULL;
    return refuse(err);
}
