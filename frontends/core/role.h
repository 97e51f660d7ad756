/* What the broker's role means for its rules. A core without an rj_ha is a master on its own. */
#ifndef RJ_CORE_ROLE_H
#define RJ_CORE_ROLE_H

#include "frontends/core/core.h"

/* Why a send that is stored is not as safe as the settings promise. */
enum rj_shortfall { RJ_NO_SHORTFALL, RJ_DISK_TIMED_OUT, RJ_NO_SLAVE, RJ_SLAVE_TIMED_OUT };

static inline bool rj_role_is_master(const rj_core *core)
{
    return !core->setup.ha || rj_ha_is_master(core->setup.ha);
}

/* Refuses unless it may add to the log now. */
static inline rj_refusal rj_role_admit(const rj_core *core, rj_error *err)
{
    return !core->setup.ha || rj_ha_admit(core->setup.ha, err) == RJ_OK ? RJ_ACCEPTED
                                                                        : RJ_REFUSED_UNAVAILABLE;
}

/* Refuses a change to topics, groups or offsets on a slave. */
static inline rj_refusal rj_role_admit_change(const rj_core *core, rj_error *err)
{
    return rj_role_is_master(core) ? RJ_ACCEPTED : rj_role_admit(core, err);
}

/* Waits until all that is written is confirmed, and so can be read. May block. */
rj_status rj_role_confirm(rj_core *core, rj_error *err);

/* The broker that a group should pull from next, after these records; 0 for the master. */
int64_t rj_role_suggest(rj_core *core, rj_str group, rj_str records);

#endif
