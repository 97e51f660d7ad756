#include "frontends/replication/copier.h"

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/core/groups.h"
#include "frontends/replication/follow.h"
#include "frontends/replication/frames.h"
#include "storage/flush.h"

enum {
    GREETING_PATIENCE_MS = 1000,
    RETRY_MS = 100,
    RETRY_AFTER_REFUSAL_MS = 1000,
    SEEK_INTERVAL_MS = 500,
};

static void on_topic(void *context, rj_str name)
{
    const struct rj_replication_setup *setup = context;
    setup->announce(setup->context, name);
}

static rj_status on_group(void *context, rj_str name, rj_error *err)
{
    return rj_groups_reload(((const struct rj_replication_setup *)context)->core, name, err);
}

static rj_status follow(struct rj_following *following, struct rj_bell *bell, rj_error *err)
{
    const rj_ha *ha = following->ha;
    struct rj_channel *channel = &following->channel;
    RJ_TRY(rj_store_health(following->store, err));
    RJ_TRY(rj_channel_dial(channel, following->ha_address, bell, err));
    char probe[sizeof(int64_t)];
    rj_put_64(probe, RJ_PROBE);
    rj_buf_add(&channel->out, probe, sizeof probe);
    int64_t deadline_ms = rj_monotonic_ms() + GREETING_PATIENCE_MS;
    while (rj_channel_input(channel).size == 0 && rj_monotonic_ms() < deadline_ms)
        RJ_TRY(rj_channel_turn(channel, RETRY_MS, err));
    if (rj_channel_input(channel).size > 0 || ha->fails_over)
        return rj_follow_ramjet(following, err);
    if (following->tls && !ha->conf->allows_classic)
        return rj_error_set(err, RJ_EINVAL,
                            "it does not greet; if it is Apache's, which sends its log with no "
                            "TLS, see haAllowClassic");
    if (!*ha->conf->secret || ha->conf->allows_classic)
        return rj_follow_classic(following, err);
    return rj_error_set(
        err, RJ_EINVAL,
        "it does not greet; if it is Apache's, which has no haSecret, see haAllowClassic");
}

/* Tells how long to wait before the next attempt. */
static int64_t try_master(struct rj_copier *copier, const struct rj_master_at *master)
{
    const struct rj_replication_setup *setup = copier->setup;
    rj_core *core = setup->core;
    rj_ha *ha = core->setup.ha;
    struct rj_following following = {
        .core = core,
        .ha = ha,
        .store = core->store,
        .group = copier->group,
        .credentials = setup->credentials,
        .term = master->term,
        .is_seated = master->is_seated,
        .tls = setup->tls_to_master,
        .tls_for_polls = setup->tls_for_polls,
        .channel.fd = -1,
        .mirror = {.store = core->store,
                   .on_topic = on_topic,
                   .on_group = on_group,
                   .context = (void *)setup},
        .upstream = rj_ha_upstream(ha),
    };
    memcpy(following.ha_address, master->ha_address, sizeof master->ha_address);
    memcpy(following.client_address, master->client_address, sizeof master->client_address);
    rj_error why;
    rj_status rc = follow(&following, &copier->bell, &why);
    rj_channel_close(&following.channel);
    rj_mirror_free(&following.mirror);
    following.upstream.is_connected = false;
    rj_ha_set_upstream(ha, &following.upstream);
    rj_error_prefix(&why, "not copying the master at %s", master->ha_address);
    if (following.must_start_over || !copier->bell.is_stopping)
        rj_ha_report(ha, RJ_PROBLEM_MASTER, why.text);
    copier->has_given_up = following.must_start_over;
    /* Each handshake costs the master a listing, so a fault that will last is not hurried. */
    bool will_last = rc == RJ_ECORRUPT || rc == RJ_ENOSPC || (rc == RJ_EINVAL && !ha->fails_over);
    return will_last ? RETRY_AFTER_REFUSAL_MS : RETRY_MS;
}

static void *run(void *context)
{
    struct rj_copier *copier = context;
    const struct rj_replication_setup *setup = copier->setup;
    for (int64_t sought_ms = 0; !copier->has_given_up;) {
        pthread_mutex_lock(&copier->lock);
        struct rj_master_at master = copier->master;
        bool is_ending = copier->is_ending;
        copier->bell.is_stopping = is_ending;
        pthread_mutex_unlock(&copier->lock);
        if (is_ending)
            return NULL;
        int64_t pause_ms = *master.ha_address ? try_master(copier, &master) : SEEK_INTERVAL_MS;
        if (copier->seeks && rj_monotonic_ms() - sought_ms >= SEEK_INTERVAL_MS) {
            sought_ms = rj_monotonic_ms();
            setup->seek_master(setup->context);
        }
        if (!copier->has_given_up)
            rj_bell_wait(&copier->bell, pause_ms);
    }
    setup->restart(setup->context, false);
    return NULL;
}

rj_status rj_copier_start(struct rj_copier *copier, rj_error *err)
{
    pthread_mutex_init(&copier->lock, NULL);
    RJ_TRY(rj_bell_open(&copier->bell, err));
    RJ_TRY(rj_thread_start(&copier->thread, "rj-copy", run, copier, err));
    copier->is_running = true;
    return RJ_OK;
}

void rj_copier_aim(struct rj_copier *copier, const struct rj_master_at *master)
{
    pthread_mutex_lock(&copier->lock);
    if (strcmp(copier->master.ha_address, master->ha_address) != 0 ||
        copier->master.term != master->term)
        rj_bell_stop(&copier->bell);
    copier->master = *master;
    pthread_mutex_unlock(&copier->lock);
}

void rj_copier_stop(struct rj_copier *copier)
{
    if (!copier->is_running)
        return;
    pthread_mutex_lock(&copier->lock);
    copier->is_ending = true;
    rj_bell_stop(&copier->bell);
    pthread_mutex_unlock(&copier->lock);
    pthread_join(copier->thread, NULL);
    copier->is_running = false;
}

void rj_copier_free(struct rj_copier *copier)
{
    rj_copier_stop(copier);
    rj_bell_close(&copier->bell);
    pthread_mutex_destroy(&copier->lock);
}
