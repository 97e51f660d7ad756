#include "frontends/core/core.h"

#include <stdlib.h>
#include <unistd.h>

#include "frontends/core/courier.h"
#include "frontends/core/fences.h"
#include "frontends/core/groups.h"
#include "frontends/core/history.h"
#include "frontends/core/meters.h"
#include "frontends/core/properties.h"
#include "frontends/core/queue_locks.h"
#include "frontends/core/role.h"
#include "frontends/core/topics.h"
#include "frontends/core/windows.h"

enum { READER_THREADS = 4, READER_NICENESS = 10 };

rj_status rj_core_lead(rj_core *core, rj_error *err)
{
    RJ_TRY(rj_queue_locks_open(core, err));
    RJ_TRY(rj_topics_make_built_in(core, err));
    return rj_couriers_start(core, err);
}

static rj_status start(rj_core *core, rj_error *err)
{
    rj_properties_of_broker(core->conf, &core->added_properties);
    if (core->added_properties.failed)
        return rj_error_nomem(err);
    RJ_TRY(rj_durations_parse("messageDelayLevel", core->conf->delay_levels, &core->delay_levels,
                              err));
    RJ_TRY(rj_meters_open(core, err));
    RJ_TRY(rj_history_open(core, err));
    RJ_TRY(rj_groups_load(core, err));
    RJ_TRY(rj_fences_open(core, err));
    RJ_TRY(rj_windows_open(core, err));
    /* Consumers that are catching up must not slow the sends. */
    RJ_TRY(rj_pool_start_nice("rj-read", READER_THREADS, READER_NICENESS, &core->readers, err));
    return rj_role_is_master(core) ? rj_core_lead(core, err) : RJ_OK;
}

rj_status rj_core_open(const struct rj_core_setup *setup, rj_core **out, rj_error *err)
{
    *out = NULL;
    rj_core *core = malloc(sizeof *core);
    if (!core)
        return rj_error_nomem(err);
    *core = (rj_core){.setup = *setup,
                      .store = setup->store,
                      .conf = setup->conf,
                      .memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
    pthread_mutex_init(&core->change_lock, NULL);
    pthread_mutex_init(&core->resend_lock, NULL);
    pthread_mutex_init(&core->groups_lock, NULL);
    rj_status rc = start(core, err);
    if (rc == RJ_OK)
        *out = core;
    else
        rj_core_close(core);
    return rc;
}

void rj_core_close(rj_core *core)
{
    if (!core)
        return;
    rj_couriers_stop(core);
    rj_pool_stop(core->readers);
    rj_groups_free(core);
    rj_queue_locks_close(core);
    rj_fences_close(core);
    rj_windows_close(core);
    rj_history_close(core);
    rj_meters_close(core);
    rj_buf_free(&core->added_properties);
    pthread_mutex_destroy(&core->change_lock);
    pthread_mutex_destroy(&core->resend_lock);
    pthread_mutex_destroy(&core->groups_lock);
    free(core);
}
