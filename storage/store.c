/* Opening and closing a store. */
#include "storage/store.h"

#include <stdlib.h>

#include "storage/apache_echo.h"
#include "storage/apache_export.h"
#include "storage/apache_handback.h"
#include "storage/apache_import.h"
#include "storage/apache_pending.h"
#include "storage/checkpoint.h"
#include "storage/clean.h"
#include "storage/flush.h"
#include "storage/keys.h"
#include "storage/meta.h"
#include "storage/offsets.h"
#include "storage/pending_state.h"
#include "storage/recovery.h"
#include "storage/segments.h"
#include "storage/set_aside.h"

enum {
    DIRECTORY_MAX_BYTES = 2048, /* Leaves room in a path for any name below it. */
    PREPARE_INTERVAL_MS = 1000,
    ZERO_AHEAD_INTERVAL_MS = 100,
};

static const char *const table_names[] = {
    [RJ_TABLE_META] = "meta",       [RJ_TABLE_TOPICS] = "topics",   [RJ_TABLE_DOOMED] = "doomed",
    [RJ_TABLE_QUEUES] = "queues",   [RJ_TABLE_JOURNAL] = "journal", [RJ_TABLE_GROUPS] = "groups",
    [RJ_TABLE_OFFSETS] = "offsets", [RJ_TABLE_PENDING] = "pending", [RJ_TABLE_LEASES] = "leases",
};

static char *copy_directory(const char *path)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    return rj_str_copy((rj_str){path, size});
}

static rj_store *store_new(const char *directory, const rj_store_conf *conf)
{
    rj_store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    store->conf = conf;
    store->logger = &conf->logger;
    store->real_fs.ops = &rj_posix_fs_ops;
    store->fs = conf->fs ? conf->fs : &store->real_fs;
    store->directory = copy_directory(directory);
    if (store->directory) {
        rj_path path;
        const char *log_directory = conf->log_directory;
        store->log_directory = copy_directory(
            *log_directory ? log_directory : rj_store_path(store, "commitlog", &path));
        store->queue_directory = copy_directory(rj_store_path(store, "consumequeue", &path));
        store->index_directory = copy_directory(rj_store_path(store, "index", &path));
    }
    rj_commitlog_init(&store->log, store->fs, store->log_directory);
    rj_queue_files_init(&store->queue_files, store->fs, store->queue_directory);
    pthread_mutex_init(&store->clean_lock, NULL);
    pthread_mutex_init(&store->move_lock, NULL);
    pthread_mutex_init(&store->index_lock, NULL);
    pthread_mutex_init(&store->checkpoint_lock, NULL);
    pthread_mutex_init(&store->catalog_lock, NULL);
    pthread_mutex_init(&store->append_lock, NULL);
    pthread_mutex_init(&store->sync_lock, NULL);
    pthread_cond_init(&store->sync_ended, NULL);
    pthread_mutex_init(&store->state_lock, NULL);
    rj_list_init(&store->unfiled);
    rj_list_init(&store->unsaved);
    rj_list_init(&store->ripening);
    rj_list_init(&store->feeds);
    store->stamped_from = store->room_bytes = store->confirm_limit = INT64_MAX;
    store->is_replica = store->has_local_cursors = conf->is_replica;
    store->apache_echo = rj_apache_echo_new();
    if (store->log_directory && store->queue_directory && store->index_directory &&
        store->apache_echo)
        return store;
    rj_store_abandon(store);
    return NULL;
}

static void stop_workers(rj_store *store)
{
    rj_worker_stop(&store->cleaner);
    rj_worker_stop(&store->checkpointer);
    rj_worker_stop(&store->offset_saver);
    rj_worker_stop(&store->preparer);
    rj_worker_stop(&store->flusher);
}

void rj_store_abandon(rj_store *store)
{
    stop_workers(store);
    rj_catalog_free(store);
    rj_key_index_free(&store->key_index);
    rj_buf_free(&store->new_keys);
    rj_pending_set_free(&store->pending.set);
    rj_queue_files_destroy(&store->queue_files);
    rj_commitlog_destroy(&store->log);
    rj_kv_close(store->kv);
    rj_file_close(store->lock_file);
    pthread_mutex_destroy(&store->clean_lock);
    pthread_mutex_destroy(&store->move_lock);
    pthread_mutex_destroy(&store->index_lock);
    pthread_mutex_destroy(&store->checkpoint_lock);
    pthread_mutex_destroy(&store->catalog_lock);
    pthread_mutex_destroy(&store->append_lock);
    pthread_mutex_destroy(&store->sync_lock);
    pthread_cond_destroy(&store->sync_ended);
    pthread_mutex_destroy(&store->state_lock);
    rj_buf_free(&store->stamped);
    rj_apache_echo_free(store->apache_echo);
    rj_store_conf_free(store->own_conf);
    free(store->directory);
    free(store->log_directory);
    free(store->queue_directory);
    free(store->index_directory);
    free(store);
}

static rj_status take_lock(rj_store *store, rj_error *err)
{
    rj_path path;
    RJ_TRY(rj_fs_make_directories(store->fs, store->directory, true, err));
    RJ_TRY(rj_file_open(store->fs, rj_store_path(store, "lock", &path), RJ_OPEN_CREATE,
                        &store->lock_file, err));
    rj_status rc = rj_file_lock(store->lock_file, err);
    if (rc == RJ_EBUSY)
        rj_error_format(err,
                        "another process has it open; stop that one, or choose another directory");
    return rc;
}

static rj_status open_kv(rj_store *store, enum rj_open_mode mode, rj_error *err)
{
    rj_path path;
    return rj_kv_open(store->fs, rj_store_path(store, "ramjet/state.mdb", &path), mode, table_names,
                      RJ_COUNT(table_names), &store->kv, err);
}

/* Each parent is synced even if its child exists: a process that died may have just made it. */
static rj_status open_state(rj_store *store, rj_error *err)
{
    rj_path path, parent;
    RJ_TRY(rj_fs_make_directories(store->fs, store->log_directory, true, err));
    RJ_TRY(rj_fs_make_directories(store->fs, store->queue_directory, false, err));
    RJ_TRY(rj_fs_make_directories(store->fs, store->index_directory, false, err));
    RJ_TRY(rj_fs_make_directories(store->fs, rj_store_path(store, "ramjet", &path), false, err));
    RJ_TRY(open_kv(store, RJ_OPEN_CREATE, err));
    RJ_TRY(rj_fs_sync_directory(store->fs, rj_store_path(store, "ramjet", &path), err));
    RJ_TRY(rj_fs_sync_directory(store->fs, rj_path_parent(&parent, store->log_directory), err));
    return rj_fs_sync_directory(store->fs, store->directory, err);
}

/* A new store takes its geometry from the settings; an old one keeps its own. */
static rj_status settle_format(rj_store *store, int64_t geometry[2], rj_error *err)
{
    const int64_t wanted[2] = {store->conf->segment_bytes,
                               (store->conf->queue_file_bytes + RJ_ENTRY_BYTES - 1) /
                                   RJ_ENTRY_BYTES};
    int64_t version = 0;
    memcpy(geometry, wanted, sizeof wanted);
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_meta_get(&txn, RJ_META_FORMAT, &version, 1, err);
    if (rc == RJ_OK)
        rc = rj_meta_get(&txn, RJ_META_GEOMETRY, geometry, 2, err);
    rj_txn_abort(&txn);
    RJ_TRY(rc);
    if (version > RJ_FORMAT_VERSION)
        return rj_error_set(err, RJ_EINVAL,
                            "it has format %" PRId64
                            " and this release reads up to %d; use a newer one",
                            version, RJ_FORMAT_VERSION);
    if (geometry[0] <= 0 || geometry[1] <= 0)
        return rj_error_set(err, RJ_ECORRUPT, "its file sizes are recorded as zero");
    if (store->read_only)
        return version > 0 ? RJ_OK : rj_error_set(err, RJ_ENOTFOUND, "Ramjet has never opened it");
    if (memcmp(geometry, wanted, sizeof wanted) != 0)
        rj_log(store->logger, RJ_LOG_WARN,
               "the store keeps the sizes it was made with: mappedFileSizeCommitLog=%" PRId64
               ", mappedFileSizeConsumeQueue=%" PRId64,
               geometry[0], geometry[1] * RJ_ENTRY_BYTES);
    if (version > 0)
        return RJ_OK;

    rj_path parent; /* A process that died may have made the store's directory and not synced it. */
    RJ_TRY(rj_fs_sync_directory(store->fs, rj_path_parent(&parent, store->directory), err));
    txn = rj_txn_write(store->kv);
    rj_meta_put(&txn, RJ_META_FORMAT, &(int64_t){RJ_FORMAT_VERSION}, 1);
    rj_meta_put(&txn, RJ_META_GEOMETRY, geometry, 2);
    return rj_txn_commit(&txn, err);
}

static rj_status load_tables(rj_store *store, rj_error *err)
{
    RJ_TRY(rj_catalog_load(store, err));
    rj_buf topics = {0};
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_catalog_by_id(store, &topics, err);
    if (rc == RJ_OK)
        rc = rj_checkpoint_load(store, &txn, &topics, err);
    if (rc == RJ_OK)
        rc = rj_offsets_load(&txn, &topics, err);
    if (rc == RJ_OK)
        rc = rj_stamps_load(store, &txn, err);
    if (rc == RJ_OK)
        rc = rj_pending_load(store, &txn, err);
    rj_txn_abort(&txn);
    rj_buf_free(&topics);
    return rc;
}

rj_status rj_store_open_twin(rj_store *store, rj_store **out, rj_error *err)
{
    rj_store *twin = *out = store_new(store->directory, store->conf);
    if (!twin)
        return rj_error_nomem(err);
    twin->kv = store->kv;
    twin->read_only = twin->log.read_only = true;
    return load_tables(twin, err);
}

void rj_store_close_twin(rj_store *twin)
{
    if (!twin)
        return;
    twin->kv = NULL;
    rj_store_abandon(twin);
}

static rj_status start_workers(rj_store *store, rj_error *err)
{
    bool zeroes = store->conf->flush_mode == RJ_FLUSH_SYNC;
    RJ_TRY(rj_worker_start(&store->flusher, "rj-flush", store->conf->flush_interval_ms,
                           rj_flush_step, store, err));
    RJ_TRY(rj_worker_start(&store->preparer, "rj-prepare",
                           zeroes ? ZERO_AHEAD_INTERVAL_MS : PREPARE_INTERVAL_MS, rj_prepare_step,
                           store, err));
    RJ_TRY(rj_worker_start(&store->cleaner, "rj-clean", store->conf->clean_interval_ms,
                           rj_clean_step, store, err));
    RJ_TRY(rj_worker_start(&store->checkpointer, "rj-checkpoint", RJ_CHECKPOINT_INTERVAL_MS,
                           rj_checkpoint_step, store, err));
    return rj_worker_start(&store->offset_saver, "rj-offsets", RJ_OFFSET_SAVE_INTERVAL_MS,
                           rj_offsets_step, store, err);
}

/* The log is listed after the state is read, so that in a store that is in use it covers that. */
static rj_status load(rj_store *store, rj_error *err)
{
    int64_t geometry[2];
    RJ_TRY(settle_format(store, geometry, err));
    store->queue_files.entries_per_file = geometry[1];
    RJ_TRY(load_tables(store, err));
    RJ_TRY(rj_keys_load(store, err));
    return rj_commitlog_load(&store->log, geometry[0], store->logger, err);
}

static rj_status check_not_half_aside(rj_store *store, rj_error *err)
{
    rj_path path;
    rj_store_path(store, "ramjet/" RJ_ASIDE_UNFINISHED, &path);
    rj_status rc = rj_fs_stat(store->fs, path.text, &(struct rj_file_info){0}, err);
    if (rc == RJ_OK)
        return rj_error_set(err, RJ_ECORRUPT,
                            "it was being emptied to copy its master afresh, as %s shows; start "
                            "it as a slave to go on with that",
                            path.text);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

static rj_status open_for_use(rj_store *store, rj_error *err)
{
    RJ_TRY(take_lock(store, err));
    RJ_TRY(check_not_half_aside(store, err));
    RJ_TRY(open_state(store, err));
    RJ_TRY(rj_apache_take_over(store, err));
    RJ_TRY(load(store, err));
    RJ_TRY(rj_clean_configure(store, err));
    RJ_TRY(rj_apache_mark_running(store, err));
    RJ_TRY(rj_recover(store, err));
    rj_apache_warn_of_incompatible(store);
    rj_prepare_step(store);
    return store->conf->no_threads ? RJ_OK : start_workers(store, err);
}

static rj_status open_for_looking(rj_store *store, rj_error *err)
{
    store->read_only = store->log.read_only = true;
    /* LMDB would make its lock file before it found out. */
    rj_path path;
    struct rj_file_info info;
    RJ_TRY(rj_fs_stat(store->fs, rj_store_path(store, "ramjet/state.mdb", &path), &info, err));
    RJ_TRY(open_kv(store, RJ_OPEN_READ, err));
    RJ_TRY(load(store, err));
    store->written = store->synced = store->confirmed = store->checkpoint.applied;
    return RJ_OK;
}

typedef rj_status opener(rj_store *store, rj_error *err);

static rj_status open_borrowing(const char *directory, const rj_store_conf *conf, opener *open,
                                rj_store **out, rj_error *err)
{
    *out = NULL;
    if (!*directory || strlen(directory) > DIRECTORY_MAX_BYTES ||
        strlen(conf->log_directory) > DIRECTORY_MAX_BYTES)
        return rj_error_set(err, RJ_EINVAL, "a store's path must have 1 to %d bytes",
                            DIRECTORY_MAX_BYTES);
    rj_store *store = store_new(directory, conf);
    if (!store)
        return rj_error_nomem(err);
    rj_status rc = open(store, err);
    if (rc != RJ_OK) {
        rj_store_abandon(store);
        return rj_error_wrap(err, rc, "cannot open the store %s", directory);
    }
    *out = store;
    return RJ_OK;
}

static rj_status open_copying(const char *directory, const rj_store_conf *conf, opener *open,
                              rj_store **out, rj_error *err)
{
    *out = NULL;
    rj_store_conf *copy;
    RJ_TRY(rj_store_conf_new(&copy, err));
    rj_status rc = RJ_OK;
    if (conf) {
        rj_options_free(&rj_store_options, copy);
        rc = rj_options_copy(&rj_store_options, copy, conf, err);
        copy->logger = conf->logger;
        copy->is_replica = conf->is_replica;
        copy->awaits_replicas = conf->awaits_replicas;
        copy->fs = conf->fs;
        copy->no_threads = conf->no_threads;
        copy->journal_span_bytes = conf->journal_span_bytes;
    }
    if (rc == RJ_OK)
        rc = open_borrowing(directory, copy, open, out, err);
    if (rc == RJ_OK)
        (*out)->own_conf = copy;
    else
        rj_store_conf_free(copy);
    return rc;
}

rj_status rj_store_open(const char *directory, const rj_store_conf *conf, rj_store **out,
                        rj_error *err)
{
    return open_copying(directory, conf, open_for_use, out, err);
}

rj_status rj_store_open_live(const char *directory, const rj_store_conf *conf, rj_store **out,
                             rj_error *err)
{
    return open_borrowing(directory, conf, open_for_use, out, err);
}

rj_status rj_store_inspect(const char *directory, const rj_store_conf *conf, rj_store **out,
                           rj_error *err)
{
    return open_copying(directory, conf, open_for_looking, out, err);
}

int64_t rj_store_now_ms(const rj_store *store)
{
    return rj_fs_now_ms(store->fs);
}

static rj_status finish(rj_store *store, rj_error *err)
{
    /* What the replicas may lack stays out of the queues' files, so those are not for Apache. */
    if (store->confirm_limit < store->written) {
        RJ_TRY(rj_store_save_offsets(store, err));
        return rj_checkpoint(store, RJ_FILE_LONG_TAILS, err);
    }
    struct rj_handback handback;
    rj_error handback_failure, offsets_failure;
    rj_status handback_rc = rj_handback_prepare(store, &handback, &handback_failure);
    rj_status offsets_rc = rj_store_save_offsets(store, &offsets_failure);
    RJ_TRY(rj_checkpoint(store, RJ_FILE_ALL_TAILS, err));
    if (offsets_rc != RJ_OK)
        return rj_error_set(err, offsets_rc, "%s", offsets_failure.text);
    if (handback_rc != RJ_OK)
        return rj_error_set(err, handback_rc, "%s", handback_failure.text);
    RJ_TRY(rj_commitlog_erase_litter(&store->log, err));
    return rj_apache_export(store, &handback, err);
}

rj_status rj_store_close(rj_store *store, rj_error *err)
{
    if (!store)
        return RJ_OK;
    stop_workers(store);
    rj_status rc = finish(store, err);
    if (rc != RJ_OK)
        rj_error_prefix(err, "the store %s was not closed cleanly", store->directory);
    rj_store_abandon(store);
    return rc;
}
