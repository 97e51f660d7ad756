#include "storage/apache_index.h"

#include "storage/apache_log.h"
#include "storage/meta.h"

static struct rj_index_geometry geometry_of(const rj_store *store)
{
    return (struct rj_index_geometry){store->conf->index_slot_count,
                                      store->conf->index_entry_count};
}

/* Apache syncs a file only when it is full, and does not cut it with the log. After a kill of
 * Ramjet it removes them all, and 5.5 indexes only the last ten segments again. */
static rj_status is_safe(const struct rj_apache_survey *survey, const char *path,
                         int64_t indexed_ms, bool *safe, rj_error *err)
{
    struct rj_index_geometry geometry = geometry_of(survey->known);
    struct rj_index_header header;
    rj_file *file;
    RJ_TRY(rj_file_open(survey->known->fs, path, RJ_OPEN_READ, &file, err));
    rj_status rc = rj_index_header_read(file, geometry, &header, err);
    rj_file_close(file);
    *safe = rc == RJ_OK && !survey->follows_kill && header.last_log_offset < survey->log_end &&
            (survey->is_clean ||
             (header.next_entry == geometry.entry_count && header.last_ms <= indexed_ms));
    if (!*safe || header.last_log_offset < survey->known->log.start)
        return rc == RJ_ECORRUPT ? RJ_OK : rc;
    int64_t store_ms;
    RJ_TRY(rj_apache_survey_time_at(survey, header.last_log_offset, &store_ms, err));
    *safe = store_ms >= 0;
    return RJ_OK;
}

rj_status rj_apache_index_tidy(const struct rj_apache_survey *survey, int64_t indexed_ms,
                               bool *is_whole, rj_error *err)
{
    rj_store *known = survey->known;
    rj_buf texts = {0}, names = {0};
    rj_status rc = rj_fs_list(known->fs, known->index_directory, &texts, err);
    RJ_NAMES_EACH (text, &texts) {
        int64_t name;
        if (rj_index_name_parse(text, &name))
            rj_buf_add(&names, &name, sizeof name);
    }
    if (rc == RJ_OK && names.failed)
        rc = rj_error_nomem(err);
    rj_buf_sort_i64(&names);
    *is_whole = true;
    for (size_t i = 0; i < RJ_BUF_COUNT(&names, int64_t) && rc == RJ_OK; i++) {
        rj_path path;
        rj_path_format(&path, "%s/%" PRId64, known->index_directory,
                       RJ_BUF_ITEMS(&names, int64_t)[i]);
        if (*is_whole)
            rc = is_safe(survey, path.text, indexed_ms, is_whole, err);
        if (rc == RJ_OK && !*is_whole)
            rc = rj_fs_remove(known->fs, path.text, err);
    }
    rj_buf_free(&names);
    rj_buf_free(&texts);
    return rc;
}

/* With no row, recovery reads the log from the last key on, which may lie far back. */
rj_status rj_apache_index_put(const struct rj_apache_survey *survey, bool is_whole, rj_txn *txn,
                              rj_error *err)
{
    rj_txn_delete(txn, RJ_TABLE_META, RJ_STR(RJ_META_INDEX));
    if (!is_whole || !survey->is_clean)
        return RJ_OK;
    rj_store *known = survey->known;
    struct rj_key_index index = {
        .fs = known->fs, .directory = known->index_directory, .read_only = true};
    rj_status rc = rj_key_index_load(&index, geometry_of(known), NULL, &(rj_logger){0}, err);
    struct rj_key_index_state state = index.state;
    rj_key_index_free(&index);
    /* A later key means that Apache ran with no index. */
    if (rc != RJ_OK || state.file_count == 0 || survey->last_keyed > state.indexed_log_offset)
        return rc;
    int64_t words[sizeof state / sizeof(int64_t)];
    state.indexed_log_offset = survey->log_end;
    memcpy(words, &state, sizeof words);
    rj_meta_put(txn, RJ_META_INDEX, words, RJ_COUNT(words));
    return RJ_OK;
}
