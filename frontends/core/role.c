#include "frontends/core/role.h"

#include "frontends/core/groups.h"
#include "ha/acks.h"
#include "storage/flush.h"
#include "storage/replica.h"

rj_status rj_role_confirm(rj_core *core, rj_error *err)
{
    int64_t written = rj_store_log_state(core->store).written;
    if (core->setup.store_conf->flush_mode == RJ_FLUSH_SYNC)
        RJ_TRY(rj_flush(core->store, err));
    return core->setup.ha ? rj_acks_await(core->setup.ha, written, err) : RJ_OK;
}

int64_t rj_role_suggest(rj_core *core, rj_str group, rj_str records)
{
    const rj_ha *ha = core->setup.ha;
    struct rj_group_conf conf;
    struct rj_record first;
    /* A slave that has nothing may merely lack it. */
    if (!ha || !ha->conf->reads_from_slaves || records.size == 0 ||
        (rj_ha_is_master(ha) && !ha->has_slave) || rj_groups_find(core, group, &conf, NULL) ||
        rj_record_decode(records, &first, NULL) != RJ_OK)
        return 0;
    int64_t behind_bytes = rj_store_log_state(core->store).written - first.log_offset;
    bool is_cold = behind_bytes > core->memory_bytes / 100 * core->conf->young_memory_percent;
    return is_cold ? conf.cold_broker_id : conf.broker_id;
}
