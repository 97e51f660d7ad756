#include "ha/ha.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "ha/acks.h"
#include "ha/token.h"
#include "storage/replica.h"

/* The saved history is these, and then the epochs. */
enum { FLAGS, TOKEN, HEAD_NUMBERS };
enum { WAS_SLAVE = 1, HAD_SLAVE = 2, WAS_IN_GROUP = 4, HAD_SYNC_MASTER = 8 };

enum { SPARE_ID_MIN = 1000, SPARE_IDS = 9000 };

void rj_ha_configure_store(const struct rj_ha_conf *conf, rj_store_conf *store_conf)
{
    store_conf->awaits_replicas = rj_ha_fails_over(conf);
    store_conf->is_replica = rj_ha_fails_over(conf) || conf->role == RJ_SLAVE;
}

static bool has_file(const char *directory, const char *name)
{
    rj_path path;
    return access(rj_path_format(&path, "%s/%s", directory, name), F_OK) == 0;
}

bool rj_ha_may_start_over(const struct rj_ha_conf *conf, const char *directory)
{
    /* One that is about to found a group has the only copy. */
    return conf->role == RJ_SLAVE ||
           (rj_ha_fails_over(conf) && has_file(directory, RJ_MEMBER_FILE));
}

static rj_status load_history(rj_ha *ha, rj_error *err)
{
    rj_buf list = {0};
    rj_status rc = rj_store_load_history(ha->store, &list, err);
    const int64_t *numbers = RJ_BUF_ITEMS(&list, int64_t);
    size_t count = RJ_BUF_COUNT(&list, int64_t);
    if (rc == RJ_OK && count > 0) {
        if (count < HEAD_NUMBERS ||
            !rj_epochs_set(&ha->epochs, numbers + HEAD_NUMBERS, count - HEAD_NUMBERS)) {
            rc = rj_error_set(err, RJ_ECORRUPT, "the store's list of epochs is damaged");
        } else {
            ha->was_slave = numbers[FLAGS] & WAS_SLAVE;
            ha->had_slave = numbers[FLAGS] & HAD_SLAVE;
            ha->was_in_group = ha->fails_over && numbers[FLAGS] & WAS_IN_GROUP;
            ha->upstream.role = numbers[FLAGS] & HAD_SYNC_MASTER ? RJ_SYNC_MASTER : RJ_ASYNC_MASTER;
            ha->self.token = ha->fails_over ? numbers[TOKEN] : 0;
        }
    }
    ha->term = rj_epochs_term(&ha->epochs);
    rj_buf_free(&list);
    return rc;
}

/* Under the history lock. */
static rj_status save_history(rj_ha *ha, rj_error *err)
{
    int64_t head[HEAD_NUMBERS] = {[FLAGS] =
                                      ha->was_slave * WAS_SLAVE | ha->had_slave * HAD_SLAVE |
                                      ha->was_in_group * WAS_IN_GROUP |
                                      (rj_ha_upstream(ha).role == RJ_SYNC_MASTER) * HAD_SYNC_MASTER,
                                  [TOKEN] = ha->self.token};
    rj_buf list = {0};
    rj_buf_add(&list, head, sizeof head);
    rj_buf_add(&list, ha->epochs.items, ha->epochs.count * sizeof *ha->epochs.items);
    rj_status rc = rj_store_save_history(ha->store, &list, err);
    rj_buf_free(&list);
    ha->term = rj_epochs_term(&ha->epochs);
    return rc;
}

rj_status rj_ha_open_epoch(rj_ha *ha, int64_t term, rj_error *err)
{
    if (ha->setup.store_conf->is_replica)
        RJ_TRY(rj_store_lead(ha->store, err));
    rj_path path;
    if (ha->was_repaired) /* Its holes are the group's from now on. */
        unlink(rj_path_format(&path, "%s/" RJ_REPAIRED_FILE, ha->setup.directory));
    struct rj_epoch epoch = {term, rj_token_new(), rj_store_log_state(ha->store).written};
    pthread_mutex_lock(&ha->history_lock);
    rj_epochs_open(&ha->epochs, epoch);
    ha->was_slave = false;
    ha->was_in_group = ha->fails_over;
    rj_status rc = save_history(ha, err);
    pthread_mutex_unlock(&ha->history_lock);
    pthread_mutex_lock(&ha->lock);
    ha->epoch_start = epoch.start;
    pthread_mutex_unlock(&ha->lock);
    return rc;
}

void rj_ha_assume(rj_ha *ha, enum rj_role role)
{
    ha->acked = role == RJ_SYNC_MASTER && !ha->fails_over ? 0 : INT64_MAX;
    ha->role = (int)role;
    rj_ha_report(ha, RJ_PROBLEM_MASTER, NULL);
    rj_acks_review(ha);
}

static rj_status start(rj_ha *ha, rj_error *err)
{
    RJ_TRY(load_history(ha, err));
    ha->was_repaired = has_file(ha->setup.directory, RJ_REPAIRED_FILE);
    if (ha->fails_over)
        RJ_TRY(rj_token_check_in(&ha->setup, &ha->self.token, err));
    if (ha->setup.store_conf->is_replica) {
        ha->was_slave = true;
        return save_history(ha, err);
    }
    rj_error why;
    rj_status rc = rj_ha_open_epoch(ha, ha->term + ha->was_slave, &why);
    /* A store on a full disk must still open. Its slaves are told of the epoch all the same, and
     * are cut back to its start if it is forgotten. */
    if (rc != RJ_OK)
        rj_log(&ha->setup.logger, RJ_LOG_WARN, "the new epoch is not saved: %s", why.text);
    rj_ha_assume(ha, ha->conf->role);
    return RJ_OK;
}

static void ha_free(rj_ha *ha)
{
    pthread_cond_destroy(&ha->acks_moved);
    pthread_mutex_destroy(&ha->lock);
    pthread_mutex_destroy(&ha->history_lock);
    free(ha);
}

rj_status rj_ha_open(const struct rj_ha_setup *setup, rj_ha **out, rj_error *err)
{
    rj_ha *ha = *out = calloc(1, sizeof *ha);
    if (!ha)
        return rj_error_nomem(err);
    ha->setup = *setup;
    ha->conf = setup->conf;
    ha->store = setup->store;
    ha->fails_over = rj_ha_fails_over(setup->conf);
    ha->role = RJ_SLAVE;
    snprintf(ha->self.address, sizeof ha->self.address, "%s", setup->address);
    pthread_mutex_init(&ha->history_lock, NULL);
    pthread_mutex_init(&ha->lock, NULL);
    rj_cond_init(&ha->acks_moved);
    rj_list_init(&ha->followers);
    rj_status rc = start(ha, err);
    if (rc != RJ_OK) {
        ha_free(ha);
        *out = NULL;
    }
    return rc;
}

void rj_ha_close(rj_ha *ha)
{
    if (!ha)
        return;
    if (ha->fails_over) {
        rj_store_resign(ha->store);
        rj_token_check_out(&ha->setup, ha->self.token);
    } else {
        rj_store_limit_confirmed(ha->store, INT64_MAX);
    }
    ha_free(ha);
}

int64_t rj_ha_broker_id(const rj_ha *ha)
{
    if (rj_ha_is_master(ha))
        return 0;
    if (ha->conf->broker_id > 0)
        return ha->conf->broker_id;
    /* The broker that was set up as master, while another is. */
    return SPARE_ID_MIN + rj_crc31(ha->self.address, strlen(ha->self.address)) % SPARE_IDS;
}

rj_status rj_ha_admit(const rj_ha *ha, rj_error *err)
{
    if (!rj_ha_is_master(ha))
        return rj_error_set(err, RJ_EAGAIN, "this broker is a slave; only its master takes writes");
    if (ha->fails_over && !ha->has_quorum)
        return rj_error_set(err, RJ_EAGAIN,
                            "fewer than %d replicas are in sync (minInSyncReplicas)",
                            (int)ha->conf->set_min);
    return RJ_OK;
}

void rj_ha_copy_epochs(rj_ha *ha, struct rj_epochs *out)
{
    pthread_mutex_lock(&ha->history_lock);
    *out = ha->epochs;
    pthread_mutex_unlock(&ha->history_lock);
}

rj_status rj_ha_adopt_epochs(rj_ha *ha, const struct rj_epochs *epochs, rj_error *err)
{
    pthread_mutex_lock(&ha->history_lock);
    ha->epochs.count = 0;
    if (epochs)
        ha->epochs = *epochs;
    ha->was_in_group = ha->fails_over;
    rj_status rc = save_history(ha, err);
    pthread_mutex_unlock(&ha->history_lock);
    return rc;
}

rj_status rj_ha_note_slave(rj_ha *ha, bool has_one, rj_error *err)
{
    pthread_mutex_lock(&ha->history_lock);
    bool is_news = ha->had_slave != has_one;
    ha->had_slave = has_one;
    rj_status rc = is_news ? save_history(ha, err) : RJ_OK;
    pthread_mutex_unlock(&ha->history_lock);
    return rc;
}

void rj_ha_distrust(rj_ha *ha, int64_t term)
{
    ha->distrusted_term = term;
    pthread_mutex_lock(&ha->lock);
    if (ha->elector)
        rj_worker_kick(ha->elector);
    pthread_mutex_unlock(&ha->lock);
}

struct rj_upstream rj_ha_upstream(rj_ha *ha)
{
    pthread_mutex_lock(&ha->lock);
    struct rj_upstream upstream = ha->upstream;
    pthread_mutex_unlock(&ha->lock);
    return upstream;
}

void rj_ha_set_upstream(rj_ha *ha, const struct rj_upstream *upstream)
{
    pthread_mutex_lock(&ha->lock);
    ha->upstream = *upstream;
    pthread_mutex_unlock(&ha->lock);
}

void rj_ha_report(rj_ha *ha, enum rj_problem problem, const char *text)
{
    rj_error *kept = &ha->problems[problem];
    pthread_mutex_lock(&ha->lock);
    bool is_news = text && strncmp(kept->text, text, sizeof kept->text - 1) != 0;
    rj_error_format(kept, "%s", text ? text : "");
    pthread_mutex_unlock(&ha->lock);
    if (is_news)
        rj_log(&ha->setup.logger, RJ_LOG_WARN, "%s", text);
}
