#include "ha/election.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "ha/register.h"
#include "ha/token.h"
#include "storage/flush.h"
#include "storage/replica.h"

enum {
    ROUND_MS = 200,
    UNFIT_MS = 5000, /* A master that is unfit for this long lets another try, */
    YIELD_MS = 1500, /* for this long. */
};

struct rj_election {
    struct rj_election_setup setup;
    rj_ha *ha;
    rj_worker worker;

    pthread_mutex_t lock; /* For all that follows; held across I/O. */
    struct rj_register etcd;
    int64_t run;
    struct rj_group_view view;
    struct rj_group_view ruled; /* As of the master's last look at its own state. */
    int64_t fit_ms, kept;       /* A master's, as of the last round. */
    int64_t leased_ms;          /* When a slave last saw a master's lease. */
    int64_t outage_ms;          /* When etcd last failed to answer. */
    bool is_deposed;
};

static void depose(rj_election *election, const char *why)
{
    rj_log(&election->ha->setup.logger, RJ_LOG_WARN, "starting again as a slave: %s", why);
    election->is_deposed = true;
    election->setup.depose(election->setup.context);
}

static void log_set(const rj_election *election, const struct rj_set *set)
{
    rj_buf names = {0};
    for (size_t i = 0; i < set->count; i++)
        rj_buf_printf(&names, " %s", set->members[i].address);
    rj_log(&election->ha->setup.logger, RJ_LOG_INFO, "in sync:%.*s", (int)names.size, names.data);
    rj_buf_free(&names);
}

/* The view is of this run's own state. */
static void seat_set(rj_election *election)
{
    if (election->view.revision == election->ruled.revision)
        return;
    election->ruled = election->view;
    rj_acks_seat(election->ha, &election->view.state.in_sync);
    log_set(election, &election->view.state.in_sync);
}

static rj_status assume(rj_election *election, rj_error *err)
{
    seat_set(election);
    election->fit_ms = rj_monotonic_ms();
    rj_status rc = election->setup.lead(election->setup.context, election->view.state.term, err);
    if (rc != RJ_OK)
        depose(election, err->text);
    return rc;
}

/* etcd has been emptied, or put back to an earlier epoch. Its set may name replicas that have since
 * fallen behind. */
static bool is_forgotten(const rj_election *election)
{
    return election->view.revision == 0 || election->view.state.term < election->ha->term;
}

static bool is_eligible(const rj_election *election)
{
    return !is_forgotten(election) &&
           rj_set_has(&election->view.state.in_sync, &election->ha->self);
}

static rj_status campaign(rj_election *election, bool needs_vacancy, rj_error *err)
{
    rj_ha *ha = election->ha;
    const struct rj_group_state *old = &election->view.state;
    int64_t term = ha->term;
    struct rj_group_state state = {.term = RJ_MAX(old->term, term) + 1,
                                   .master = ha->self,
                                   .run = election->run,
                                   .in_sync = {1, {ha->self}}};
    snprintf(state.ha_address, sizeof state.ha_address, "%s", election->setup.ha_address);
    /* Leaving the old master out at once spares waiting for it. */
    bool keeps_old_master = (int64_t)old->in_sync.count <= ha->conf->set_min;
    for (size_t i = 0; is_eligible(election) && i < old->in_sync.count; i++) {
        const struct rj_replica *member = &old->in_sync.members[i];
        if (!rj_set_has(&state.in_sync, member) &&
            (keeps_old_master || !rj_replica_equal(member, &old->master)))
            state.in_sync.members[state.in_sync.count++] = *member;
    }
    RJ_TRY(rj_store_health(ha->store, err));
    RJ_TRY(rj_register_write(&election->etcd, &election->view, &state, needs_vacancy, err));
    return assume(election, err);
}

static bool is_in_doubt(rj_ha *ha)
{
    struct rj_log_state log = rj_store_log_state(ha->store);
    return log.is_damaged || (log.was_torn && !rj_ha_upstream(ha).is_level);
}

/* After an outage of etcd's, the master may be well, and merely have lost its lease. */
static bool lets_others_go_first(const rj_election *election)
{
    int64_t since_ms = is_in_doubt(election->ha) ? election->leased_ms : 0;
    return rj_monotonic_ms() - RJ_MAX(since_ms, election->outage_ms) < YIELD_MS;
}

static rj_status watch(rj_election *election, rj_error *err)
{
    rj_ha *ha = election->ha;
    const struct rj_group_view *view = &election->view;
    if (view->revision && view->state.run == election->run) /* A write that had timed out. */
        return assume(election, err);
    if (is_forgotten(election)) {
        election->setup.follow(election->setup.context, NULL, 0, false);
        pthread_mutex_lock(&ha->history_lock);
        bool is_new = !ha->was_in_group;
        pthread_mutex_unlock(&ha->history_lock);
        if (is_new && !view->revision && ha->conf->role != RJ_SLAVE)
            return campaign(election, false, err);
        return rj_error_set(
            err, RJ_ENOTFOUND,
            is_new ? "waiting for the broker that is set up as master to found the group"
                   : "etcd has lost the group's state; if no master restores it, force the "
                     "promotion of the replica with the highest epoch and the longest log");
    }
    bool was_here = strcmp(view->state.master.address, ha->self.address) == 0;
    election->setup.follow(election->setup.context, was_here ? "" : view->state.ha_address,
                           view->state.term, is_eligible(election));
    if (view->master_lease)
        election->leased_ms = rj_monotonic_ms();
    /* The run that had this store before has ended, so its lease need not. */
    bool needs_vacancy = ha->distrusted_term != view->state.term &&
                         (is_in_doubt(ha) || !rj_replica_equal(&view->state.master, &ha->self));
    if (needs_vacancy && (view->master_lease || lets_others_go_first(election)))
        return RJ_OK;
    if (is_eligible(election))
        return campaign(election, needs_vacancy, err);
    if (view->master_lease)
        return RJ_OK;
    return rj_error_set(err, RJ_ENOTFOUND,
                        "the group has no master, and this slave is not in sync");
}

/* With the whole set connected there can be no successor: it would have come from the set, and
 * would not be copying this master. */
static rj_status restore_state(rj_election *election, bool force, rj_error *err)
{
    struct rj_attendance attendance = rj_acks_attendance(election->ha);
    struct rj_group_state state = election->ruled.state;
    if (force)
        state.in_sync = (struct rj_set){1, {election->ha->self}};
    else if (attendance.seats_connected < attendance.seats)
        return rj_error_set(err, RJ_ENOTFOUND,
                            "etcd has lost the group's state; it is restored once all slaves of "
                            "the in-sync set are connected, or this master's promotion is forced");
    RJ_TRY(rj_register_write(&election->etcd, &election->view, &state, false, err));
    election->ruled.revision = 0;
    seat_set(election);
    return RJ_OK;
}

/* Slaves that do not reach it may well reach each other; and their disks may be sound. */
static bool should_yield(rj_election *election)
{
    struct rj_attendance attendance = rj_acks_attendance(election->ha);
    struct rj_log_state log = rj_store_log_state(election->ha->store);
    bool disk_hangs = log.kept < log.written && log.kept == election->kept;
    bool is_unfit = attendance.followers == 0 || log.is_damaged || disk_hangs;
    int64_t now_ms = rj_monotonic_ms();
    election->kept = log.kept;
    if (!is_unfit || attendance.seats == 0 || now_ms - election->fit_ms > UNFIT_MS + YIELD_MS)
        election->fit_ms = now_ms;
    return now_ms - election->fit_ms > UNFIT_MS;
}

static rj_status rule(rj_election *election, rj_error *err)
{
    struct rj_group_view *view = &election->view;
    if (is_forgotten(election))
        return restore_state(election, false, err);
    if (view->state.run != election->run) {
        rj_error why;
        rj_error_format(&why, "%s has become master", view->state.master.address);
        depose(election, why.text);
        return RJ_OK;
    }
    seat_set(election);
    rj_status health = rj_store_health(election->ha->store, err);
    if (health != RJ_OK || should_yield(election)) {
        rj_register_release(&election->etcd);
        return health;
    }
    struct rj_group_state state = view->state;
    if (!rj_acks_propose(election->ha, &state.in_sync)) {
        if (view->master_lease && view->master_lease == election->etcd.lease)
            return RJ_OK;
        state = view->state; /* Its lease ran out, and nobody has come. */
    }
    RJ_TRY(rj_register_write(&election->etcd, view, &state, false, err));
    seat_set(election);
    return RJ_OK;
}

static rj_status look(rj_election *election, rj_error *err)
{
    RJ_TRY(rj_register_renew(&election->etcd, err));
    return rj_register_read(&election->etcd, &election->view, err);
}

static void make_round(void *context)
{
    rj_election *election = context;
    rj_ha *ha = election->ha;
    rj_acks_review(ha);
    if (rj_store_health(ha->store, NULL) != RJ_OK)
        rj_token_revoke(&ha->setup);
    pthread_mutex_lock(&election->lock);
    rj_error why;
    rj_status rc = election->is_deposed ? RJ_OK : look(election, &why);
    if (rc != RJ_OK)
        election->outage_ms = rj_monotonic_ms();
    else if (!election->is_deposed)
        rc = rj_ha_is_master(ha) ? rule(election, &why) : watch(election, &why);
    rj_ha_report(ha, RJ_PROBLEM_ETCD, rc == RJ_OK || rc == RJ_EBUSY ? NULL : why.text);
    pthread_mutex_unlock(&election->lock);
}

static rj_status take_over(rj_election *election, bool force, rj_error *err)
{
    RJ_TRY(look(election, err));
    if (election->is_deposed)
        return rj_error_set(err, RJ_EINVAL, "its role is changing already");
    if (rj_ha_is_master(election->ha))
        return force && is_forgotten(election)
                   ? restore_state(election, true, err)
                   : rj_error_set(err, RJ_EINVAL, "it is the master already");
    if (!force && !is_eligible(election))
        return rj_error_set(err, RJ_EINVAL, "it is not in the in-sync set, so it may be behind");
    return campaign(election, false, err);
}

rj_status rj_election_take_over(rj_election *election, bool force, rj_error *err)
{
    pthread_mutex_lock(&election->lock);
    rj_status rc = take_over(election, force, err);
    pthread_mutex_unlock(&election->lock);
    return rc;
}

static void set_elector(rj_ha *ha, rj_worker *worker)
{
    pthread_mutex_lock(&ha->lock);
    ha->elector = worker;
    pthread_mutex_unlock(&ha->lock);
}

rj_status rj_election_start(const struct rj_election_setup *setup, rj_election **out, rj_error *err)
{
    rj_election *election = *out = calloc(1, sizeof *election);
    if (!election)
        return rj_error_nomem(err);
    election->setup = *setup;
    election->ha = setup->ha;
    election->run = rj_token_new();
    election->leased_ms = rj_monotonic_ms();
    pthread_mutex_init(&election->lock, NULL);
    RJ_TRY(rj_register_open(&election->etcd, setup->ha->conf, setup->group, err));
    RJ_TRY(rj_worker_start(&election->worker, "rj-elect", ROUND_MS, make_round, election, err));
    set_elector(election->ha, &election->worker);
    rj_worker_kick(&election->worker);
    return RJ_OK;
}

void rj_election_stop(rj_election *election)
{
    if (!election)
        return;
    set_elector(election->ha, NULL);
    rj_worker_stop(&election->worker);
    rj_register_release(&election->etcd);
    rj_register_close(&election->etcd);
    pthread_mutex_destroy(&election->lock);
    free(election);
}
