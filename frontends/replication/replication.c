#include "frontends/replication/replication.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/replication/copier.h"
#include "frontends/replication/handshake.h"
#include "frontends/replication/port.h"
#include "ha/acks.h"
#include "ha/election.h"
#include "ha/status.h"
#include "storage/apache_trail.h"
#include "storage/offsets.h"
#include "storage/replica.h"

enum { SLAVE_RETURN_MS = 700, DRAIN_MS = 2000, LAST_CHANGES_MS = 20, POLL_US = 2000 };

struct rj_replication {
    struct rj_replication_setup setup;
    rj_ha *ha;
    char group[RJ_GROUP_NAME_MAX_BYTES];
    rj_port *port;
    bool has_copier;
    struct rj_copier copier;
    rj_election *election;
    pthread_mutex_t promotion_lock;
    bool is_promoted; /* By command, without failover. */
};

static void aim(rj_replication *replication, rj_str ha_address, rj_str client_address,
                struct rj_master_at master)
{
    if (ha_address.size >= RJ_ADDRESS_MAX_BYTES || client_address.size >= RJ_ADDRESS_MAX_BYTES)
        return;
    rj_put_str(master.ha_address, ha_address);
    rj_put_str(master.client_address, client_address);
    rj_copier_aim(&replication->copier, &master);
}

void rj_replication_hear_of_master(rj_replication *replication, rj_str client_address,
                                   rj_str ha_address)
{
    const rj_ha *ha = replication->ha;
    if (replication->copier.seeks && ha_address.size > 0)
        aim(replication, ha_address, client_address,
            (struct rj_master_at){.term = ha->fails_over ? ha->term : 0});
}

static rj_status become_master(rj_replication *replication, enum rj_role role, int64_t term,
                               rj_error *err)
{
    const struct rj_replication_setup *setup = &replication->setup;
    RJ_TRY(rj_ha_open_epoch(replication->ha, term, err));
    RJ_TRY(rj_core_lead(setup->core, err));
    rj_ha_assume(replication->ha, role);
    setup->announce(setup->context, RJ_NO_STR);
    rj_log(&replication->ha->setup.logger, RJ_LOG_INFO,
           "this broker is now master, in epoch %" PRId64, term);
    return RJ_OK;
}

static rj_status stop_copying(rj_replication *replication, rj_error *err)
{
    rj_copier_stop(&replication->copier);
    return replication->copier.has_given_up
               ? rj_error_set(err, RJ_ECORRUPT, "its store is being set aside")
               : RJ_OK;
}

static void follow_elected(void *context, const char *ha_address, int64_t term, bool is_seated)
{
    rj_replication *replication = context;
    replication->copier.seeks = !ha_address;
    if (ha_address)
        aim(replication, rj_str_of(ha_address), RJ_NO_STR,
            (struct rj_master_at){.term = term, .is_seated = is_seated});
}

static rj_status lead_as_elected(void *context, int64_t term, rj_error *err)
{
    RJ_TRY(stop_copying(context, err));
    return become_master(context, RJ_SYNC_MASTER, term, err);
}

static void start_again(void *context)
{
    const rj_replication *replication = context;
    const rj_ha *ha = replication->ha;
    bool is_replaced_for_damage =
        ha->fails_over && rj_ha_is_master(ha) && rj_store_log_state(ha->store).is_damaged;
    replication->setup.restart(replication->setup.context, !is_replaced_for_damage);
}

static rj_status promote_unelected(rj_replication *replication, bool force, rj_error *err)
{
    rj_ha *ha = replication->ha;
    struct rj_upstream master = rj_ha_upstream(ha);
    if (replication->is_promoted)
        return rj_error_set(err, RJ_EBUSY, "it is becoming master already");
    if (master.is_connected && !force)
        return rj_error_set(err, RJ_EINVAL, "its master at %s is still up; stop that first",
                            master.address);
    if (!force)
        RJ_TRY(rj_ha_check_complete(ha, err));
    RJ_TRY(stop_copying(replication, err));
    replication->is_promoted = true;
    enum rj_role role = master.role == RJ_SYNC_MASTER ? RJ_SYNC_MASTER : RJ_ASYNC_MASTER;
    replication->setup.keep_role(replication->setup.context, role);
    /* What waited under an Apache master is worked out only as a store opens. */
    bool must_reopen = rj_apache_trail_exists(ha->store);
    rj_status rc = must_reopen ? RJ_OK : become_master(replication, role, ha->term + 1, err);
    if (must_reopen || rc != RJ_OK)
        start_again(replication);
    return rc;
}

static rj_status promote(rj_replication *replication, bool force, rj_error *err)
{
    rj_ha *ha = replication->ha;
    if (rj_ha_is_master(ha) && !(force && ha->fails_over))
        return rj_error_set(err, RJ_EBUSY, "it is the master already");
    if (!ha->fails_over)
        return promote_unelected(replication, force, err);
    if (!force)
        RJ_TRY(rj_ha_check_complete(ha, err));
    return rj_election_take_over(replication->election, force, err);
}

rj_refusal rj_replication_promote(rj_replication *replication, bool force, rj_error *err)
{
    pthread_mutex_lock(&replication->promotion_lock);
    rj_status rc = promote(replication, force, err);
    pthread_mutex_unlock(&replication->promotion_lock);
    if (rc == RJ_OK)
        return RJ_ACCEPTED;
    rj_error_prefix(err, "%s is not promoted", replication->ha->self.address);
    return rc == RJ_EINVAL || rc == RJ_EBUSY ? RJ_REFUSED_IMPOSSIBLE : RJ_REFUSED_FAULT;
}

static rj_status open_port(rj_replication *replication, rj_error *err)
{
    const struct rj_replication_setup *setup = &replication->setup;
    const rj_ha *ha = replication->ha;
    if (rj_address_port(&setup->address) == 0)
        return RJ_OK;
    rj_error why;
    rj_status rc = rj_port_open(setup->core, replication->group, &setup->address,
                                setup->tls_for_slaves, &replication->port, &why);
    if (rc == RJ_OK)
        return RJ_OK;
    rj_error_format(err, "%s (the slaves' port); choose another haListenPort", why.text);
    if (ha->role != RJ_ASYNC_MASTER)
        return rc;
    rj_log(&ha->setup.logger, RJ_LOG_WARN, "%s", err->text); /* It may well have no slave. */
    return RJ_OK;
}

static void await_slave(rj_ha *ha)
{
    pthread_mutex_lock(&ha->history_lock);
    bool had_slave = ha->had_slave;
    pthread_mutex_unlock(&ha->history_lock);
    for (int64_t deadline_ms = rj_monotonic_ms() + SLAVE_RETURN_MS;
         had_slave && !ha->has_slave && rj_monotonic_ms() < deadline_ms;)
        usleep(POLL_US);
    if (had_slave && rj_acks_attendance(ha).followers == 0)
        (void)rj_ha_note_slave(ha, false, NULL); /* The next start need not wait in vain. */
}

rj_status rj_replication_start(const struct rj_replication_setup *setup, rj_replication **out,
                               rj_error *err)
{
    rj_replication *replication = *out = calloc(1, sizeof *replication);
    if (!replication)
        return rj_error_nomem(err);
    rj_ha *ha = replication->ha = setup->core->setup.ha;
    replication->setup = *setup;
    pthread_mutex_init(&replication->promotion_lock, NULL);
    snprintf(replication->group, sizeof replication->group, "%s/%s",
             setup->core->conf->cluster_name, setup->core->conf->broker_name);
    if (setup->tls_to_master && ha->conf->allows_classic)
        rj_log(&ha->setup.logger, RJ_LOG_WARN,
               "haAllowClassic lets the log travel in plain text, since Apache's replication has "
               "no TLS");
    RJ_TRY(open_port(replication, err));
    if (rj_ha_is_master(ha)) {
        await_slave(ha);
        return RJ_OK;
    }
    replication->has_copier = true;
    replication->copier =
        (struct rj_copier){.setup = &replication->setup, .group = replication->group};
    RJ_TRY(rj_copier_start(&replication->copier, err));
    if (!ha->fails_over) {
        replication->copier.seeks = !*ha->conf->master_address;
        aim(replication, rj_str_of(ha->conf->master_address), RJ_NO_STR, (struct rj_master_at){0});
        return RJ_OK;
    }
    struct rj_election_setup election = {.ha = ha,
                                         .group = replication->group,
                                         .ha_address = setup->ha_address,
                                         .follow = follow_elected,
                                         .lead = lead_as_elected,
                                         .depose = start_again,
                                         .context = replication};
    return rj_election_start(&election, &replication->election, err);
}

static void drain(rj_ha *ha)
{
    if (!ha->has_slave)
        return;
    (void)rj_store_save_offsets(ha->store, NULL); /* Which tells the slaves too. */
    usleep(LAST_CHANGES_MS * 1000);
    for (int64_t deadline_ms = rj_monotonic_ms() + DRAIN_MS;
         !rj_acks_is_drained(ha) && rj_monotonic_ms() < deadline_ms;)
        usleep(POLL_US);
}

void rj_replication_stop(rj_replication *replication)
{
    if (!replication)
        return;
    drain(replication->ha);
    rj_election_stop(replication->election);
    if (replication->has_copier)
        rj_copier_free(&replication->copier);
    rj_port_close(replication->port);
    pthread_mutex_destroy(&replication->promotion_lock);
    free(replication);
}
