/* The routes for a supervisor's probes. */
#include "frontends/core/health.h"
#include "frontends/http/routes.h"

static rj_refusal answer(struct rj_exchange *exchange, const char *status)
{
    rj_json_begin(&exchange->out);
    rj_json_put_str(&exchange->out, "status", rj_str_of(status));
    rj_json_close_object(&exchange->out);
    return RJ_ACCEPTED;
}

rj_refusal rj_probe_alive(struct rj_exchange *exchange)
{
    RJ_REQUIRE(rj_health_check_alive(exchange->core, &exchange->err));
    return answer(exchange, "alive");
}

rj_refusal rj_check_serving(const struct rj_http_setup *setup, rj_error *err)
{
    RJ_REQUIRE(rj_health_check_ready(setup->core, err));
    if (!setup->is_routable(setup->context))
        return rj_refuse(err, RJ_REFUSED_UNAVAILABLE, "no name server routes to this broker");
    return RJ_ACCEPTED;
}

rj_refusal rj_probe_ready(struct rj_exchange *exchange)
{
    RJ_REQUIRE(rj_check_serving(exchange->setup, &exchange->err));
    return answer(exchange, "ready");
}
