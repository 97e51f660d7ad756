#include "frontends/core/health.h"

#include "frontends/core/role.h"
#include "frontends/core/vitals.h"
#include "ha/status.h"
#include "storage/flush.h"

/* A slave of a busy master is always a little behind. */
enum { READY_LAG_MAX_BYTES = 64 << 20 };

rj_refusal rj_health_check_alive(rj_core *core, rj_error *err)
{
    return rj_store_health(core->store, err) == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_UNAVAILABLE;
}

static rj_refusal check_disk(rj_core *core, rj_error *err)
{
    if (rj_vitals_admit(core, err) != RJ_OK)
        return RJ_REFUSED_UNAVAILABLE;
    int64_t stall_ms = rj_vitals_stall_ms(core);
    if (stall_ms <= core->conf->sync_timeout_ms)
        return RJ_ACCEPTED;
    return rj_refuse(err, RJ_REFUSED_UNAVAILABLE,
                     "the log has been waiting for its disk for %" PRId64
                     " ms, longer than syncFlushTimeout",
                     stall_ms);
}

rj_refusal rj_health_check_ready(rj_core *core, rj_error *err)
{
    RJ_REQUIRE(check_disk(core, err));
    if (rj_role_is_master(core))
        return rj_role_admit(core, err);
    return rj_ha_check_following(core->setup.ha, READY_LAG_MAX_BYTES, err) == RJ_OK
               ? RJ_ACCEPTED
               : RJ_REFUSED_UNAVAILABLE;
}
