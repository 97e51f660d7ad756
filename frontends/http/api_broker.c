/* The routes that describe the broker as a whole. */
#include "frontends/http/routes.h"
#include "ha/status.h"

rj_refusal rj_api_session(struct rj_exchange *exchange)
{
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_put_str(out, "brokerName", rj_str_of(exchange->core->conf->broker_name));
    rj_json_put_str(out, "cluster", rj_str_of(exchange->core->conf->cluster_name));
    rj_json_put_str(out, "version", RJ_STR(PACKAGE_VERSION));
    rj_json_close_object(out);
    return RJ_ACCEPTED;
}

rj_refusal rj_api_replicas(struct rj_exchange *exchange)
{
    rj_ha_describe(exchange->core->setup.ha, rj_json_put_offset, &exchange->out);
    return RJ_ACCEPTED;
}
