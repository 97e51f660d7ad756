/* Ramjet's own requests about replication. */
#include "common/json.h"
#include "frontends/native/handlers.h"
#include "ha/status.h"

rj_refusal rj_handle_replica_status(struct rj_call *call)
{
    rj_buf body = {0};
    rj_ha_describe(call->core->setup.ha, rj_json_put_int, &body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

rj_refusal rj_handle_promote(struct rj_call *call)
{
    const struct rj_native_setup *setup = &call->session->home->server->setup;
    bool force = rj_optional_bool(&call->in, "force", false);
    return rj_reply_unless(call, setup->promote(setup->context, force, call->err));
}
