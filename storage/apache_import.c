#include "storage/apache_import.h"

#include "storage/apache_adopt.h"
#include "storage/apache_index.h"
#include "storage/apache_kinds.h"
#include "storage/apache_log.h"
#include "storage/apache_tables.h"
#include "storage/meta.h"
#include "storage/segments.h"

enum { CHECKPOINT_MAX_BYTES = 1 << 20 };

struct import {
    rj_store *store;
    struct rj_apache_mark mark;
    int64_t geometry[2];
    int64_t indexed_ms; /* From Apache's checkpoint: its full index files are on disk up to here. */
    bool is_index_whole;
    struct rj_apache_survey survey;
    struct rj_apache_tables tables;
};

/* Only the files' lengths record it. 0 if there is no segment. */
static rj_status find_segment_bytes(rj_store *store, int64_t *segment_bytes, rj_error *err)
{
    *segment_bytes = 0;
    rj_buf names = {0};
    rj_status rc = rj_fs_list(store->fs, store->log_directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        int64_t position;
        if (rc != RJ_OK || !rj_position_of_name(name, &position))
            continue;
        rj_path path;
        struct rj_file_info info = {0};
        rc = rj_fs_stat(store->fs, rj_path_format(&path, "%s/%s", store->log_directory, name),
                        &info, err);
        *segment_bytes = RJ_MAX(*segment_bytes, info.size_bytes);
    }
    rj_buf_free(&names);
    return rc;
}

static rj_status load_log(struct import *import, rj_error *err)
{
    int64_t found;
    RJ_TRY(find_segment_bytes(import->store, &found, err));
    if (found > 0)
        import->geometry[0] = found;
    if (import->geometry[0] <= 0)
        return rj_error_set(err, RJ_ECORRUPT, "its file sizes are recorded as zero");
    struct rj_commitlog *log = &import->survey.known->log;
    log->read_only = false; /* Or a hole would pass. The store's own loading has the warnings. */
    return rj_commitlog_load(log, import->geometry[0], &(rj_logger){0}, err);
}

static rj_status read_how_it_stopped(struct import *import, rj_error *err)
{
    rj_store *store = import->store;
    struct rj_apache_survey *survey = &import->survey;
    int64_t abort_print;
    RJ_TRY(rj_apache_fingerprint_file(store, RJ_APACHE_ABORT, &abort_print, err));
    survey->is_clean = abort_print == 0;
    rj_path path;
    rj_buf bytes = {0};
    rj_status rc = rj_fs_load(store->fs, rj_store_path(store, "checkpoint", &path),
                              CHECKPOINT_MAX_BYTES, &bytes, err);
    if (rc == RJ_OK && bytes.size >= 24) {
        survey->flushed_ms = RJ_MAX(0, rj_get_i64(bytes.data));
        survey->queued_ms = RJ_MIN(survey->flushed_ms, RJ_MAX(0, rj_get_i64(bytes.data + 8)));
        import->indexed_ms = rj_get_i64(bytes.data + 16);
    }
    rj_buf_free(&bytes);
    if (survey->flushed_ms == import->mark.checkpoint_ms) /* Ramjet's, and the time of no record. */
        survey->flushed_ms = 0;
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

static rj_status look(struct import *import, rj_error *err)
{
    rj_store *store = import->store;
    struct rj_apache_survey *survey = &import->survey;
    RJ_TRY(rj_apache_check_kind(store, err));
    RJ_TRY(rj_store_open_twin(store, &survey->known, err));
    RJ_TRY(rj_apache_tables_load(&import->tables, &import->mark, survey, err));
    struct rj_apache_json delays;
    RJ_TRY(rj_apache_json_load(store, RJ_APACHE_DELAYS, store->logger, &delays, err));
    json_decref(delays.root);
    RJ_TRY(load_log(import, err));
    RJ_TRY(read_how_it_stopped(import, err));
    rj_log(store->logger, RJ_LOG_INFO, "taking over from Apache's broker, which %s",
           survey->is_clean ? "stopped cleanly" : "did not stop cleanly");
    RJ_TRY(rj_apache_survey_stamps(survey, err));
    survey->follows_kill = !import->mark.is_stopped;
    RJ_TRY(rj_apache_survey_take(survey, err));
    survey->is_intact &= survey->log_end >= survey->known->checkpoint.applied;
    if (!survey->is_intact)
        rj_log(store->logger, RJ_LOG_WARN, "Apache's broker has cut off records that Ramjet had");
    if (survey->entries_per_file > 0)
        import->geometry[1] = survey->entries_per_file;
    survey->known->queue_files.entries_per_file = import->geometry[1];
    return rj_apache_tables_keep_numbering(&import->tables, survey, err);
}

static rj_status erase_litter(const struct rj_apache_survey *survey, rj_error *err)
{
    RJ_HASH_EACH (struct rj_found_topic, topic, survey->topics) {
        for (int32_t id = 0; id < rj_found_queue_count(topic); id++) {
            const struct rj_found_queue *queue = rj_found_queue_at(topic, id);
            if (queue->has_litter)
                RJ_TRY(rj_queue_files_cut(&survey->known->queue_files,
                                          rj_found_queue_name(topic, id),
                                          queue->filed > queue->origin ? queue->filed : -1, err));
        }
    }
    return RJ_OK;
}

/* The engine would take that record for sound. */
static rj_status erase_torn_record(const struct rj_apache_survey *survey, rj_error *err)
{
    const struct rj_commitlog *log = &survey->known->log;
    rj_path path;
    rj_file *file;
    rj_log(survey->known->logger, RJ_LOG_WARN,
           "dropping a torn write at the end of the log, at offset %" PRId64, survey->log_end);
    RJ_TRY(rj_file_open(log->fs, rj_segment_path(log, survey->log_end, &path), RJ_OPEN_WRITE, &file,
                        err));
    rj_status rc = rj_file_erase(
        file, (struct rj_extent){survey->log_end % log->segment_bytes, RJ_RECORD_PREFIX_BYTES},
        err);
    rj_file_close(file);
    return rc;
}

/* Even a clean stop of Apache's leaves files that are not synced. */
static rj_status tidy(struct import *import, rj_error *err)
{
    rj_store *store = import->store;
    RJ_TRY(erase_litter(&import->survey, err));
    if (import->survey.is_end_torn)
        RJ_TRY(erase_torn_record(&import->survey, err));
    RJ_TRY(rj_apache_index_tidy(&import->survey, import->indexed_ms, &import->is_index_whole, err));
    const char *directories[] = {store->directory, store->log_directory, store->queue_directory,
                                 store->index_directory};
    for (size_t i = 0; i < RJ_COUNT(directories); i++)
        RJ_TRY(rj_fs_sync_all(store->fs, directories[i], err));
    return RJ_OK;
}

static rj_status commit(struct import *import, rj_error *err)
{
    const struct rj_apache_survey *survey = &import->survey;
    const rj_buf *stamped = &survey->known->stamped;
    struct rj_apache_mark mark = import->mark;
    for (enum rj_apache_file file = 0; file < RJ_APACHE_FINGERPRINTED; file++)
        RJ_TRY(rj_apache_fingerprint_file(import->store, file, &mark.fingerprints[file], err));
    rj_txn txn = rj_txn_write(import->store->kv);
    rj_status rc = rj_apache_tables_put(&import->tables, survey, &txn, err);
    if (rc == RJ_OK)
        rc = rj_apache_index_put(survey, import->is_index_whole, &txn, err);
    if (rc == RJ_OK)
        rc = rj_apache_adoption_put(survey, &txn, err);
    if (rc != RJ_OK) {
        rj_txn_abort(&txn);
        return rc;
    }
    rj_meta_put(&txn, RJ_META_FORMAT, &(int64_t){RJ_FORMAT_VERSION}, 1);
    rj_meta_put(&txn, RJ_META_GEOMETRY, import->geometry, 2);
    rj_meta_put_checkpoint(&txn, (struct rj_checkpoint){survey->applied, survey->log_end});
    /* A fetch would refuse a stamped record that it finds under another number. */
    rj_meta_put(&txn, RJ_META_STAMPED, RJ_BUF_ITEMS(stamped, int64_t),
                survey->has_misfiled ? 0 : RJ_BUF_COUNT(stamped, int64_t));
    rj_apache_mark_put(&txn, &mark);
    return rj_txn_commit(&txn, err);
}

static rj_status run(struct import *import, rj_error *err)
{
    rj_store *store = import->store;
    const struct rj_apache_survey *survey = &import->survey;
    RJ_TRY(look(import, err));
    RJ_TRY(tidy(import, err));
    RJ_TRY(commit(import, err));
    rj_log(store->logger, RJ_LOG_INFO,
           "took over a log of %" PRId64 " bytes, having read the last %" PRId64,
           survey->log_end - survey->known->log.start, survey->log_end - survey->scan_from);
    RJ_TRY(rj_file_resize(store->lock_file, 0, err));
    return rj_file_sync(store->lock_file, err);
}

rj_status rj_apache_take_over(rj_store *store, rj_error *err)
{
    const rj_store_conf *conf = store->conf;
    struct import import = {
        .store = store,
        .geometry = {conf->segment_bytes,
                     (conf->queue_file_bytes + RJ_ENTRY_BYTES - 1) / RJ_ENTRY_BYTES}};
    int64_t version = 0, segment_bytes = 0;
    rj_txn txn = rj_txn_read(store->kv);
    rj_status rc = rj_meta_get(&txn, RJ_META_FORMAT, &version, 1, err);
    if (rc == RJ_OK)
        rc = rj_meta_get(&txn, RJ_META_GEOMETRY, import.geometry, 2, err);
    rj_txn_abort(&txn);
    if (rc != RJ_OK || version > RJ_FORMAT_VERSION) /* Loading refuses that. */
        return rc;

    bool has_run;
    RJ_TRY(rj_apache_mark_get(store, &import.mark, err));
    RJ_TRY(rj_apache_has_run(store, &import.mark, &has_run, err));
    if (version == 0)
        RJ_TRY(find_segment_bytes(store, &segment_bytes, err));
    if (!has_run && segment_bytes == 0)
        return RJ_OK;
    rc = run(&import, err);
    rj_apache_tables_free(&import.tables);
    rj_apache_survey_free(&import.survey);
    rj_store_close_twin(import.survey.known);
    return rc;
}

/* Should Apache come next, `abort` tells it that the queues may lag behind the log, and the lack of
 * a checkpoint that they may do so anywhere. */
rj_status rj_apache_mark_running(rj_store *store, rj_error *err)
{
    struct rj_apache_mark mark;
    RJ_TRY(rj_apache_mark_get(store, &mark, err));
    rj_path path;
    if (mark.is_stopped || mark.fingerprints[RJ_APACHE_CHECKPOINT] != 0) {
        /* The signs of Apache's last run must not come back. */
        RJ_TRY(rj_file_sync(store->lock_file, err));
        RJ_TRY(rj_fs_remove(store->fs, rj_store_path(store, "checkpoint", &path), err));
        RJ_TRY(rj_fs_sync_directory(store->fs, store->directory, err));
        mark.is_stopped = false;
        mark.fingerprints[RJ_APACHE_CHECKPOINT] = 0;
        rj_txn txn = rj_txn_write(store->kv);
        rj_apache_mark_put(&txn, &mark);
        RJ_TRY(rj_txn_commit(&txn, err));
    }
    rj_file *file;
    RJ_TRY(
        rj_file_open(store->fs, rj_store_path(store, "abort", &path), RJ_OPEN_CREATE, &file, err));
    rj_file_close(file);
    return rj_fs_sync_directory(store->fs, store->directory, err);
}
