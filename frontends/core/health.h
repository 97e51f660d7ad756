/* Two verdicts for whatever supervises the broker. Each refuses as unavailable, with the cause.
 * Any thread; neither waits for the disk. */
#ifndef RJ_CORE_HEALTH_H
#define RJ_CORE_HEALTH_H

#include "frontends/core/core.h"

/* Refuses only for what a restart may mend. */
rj_refusal rj_health_check_alive(rj_core *core, rj_error *err);

/* Refuses unless it does what its role is for: a master stores sends, and a slave keeps up. */
rj_refusal rj_health_check_ready(rj_core *core, rj_error *err);

#endif
