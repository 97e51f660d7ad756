#include "storage/apache_import.h"

#include "storage/meta.h"

static rj_status refuse_foreign_log(rj_store *store, rj_error *err)
{
    rj_buf names = {0};
    rj_status rc = rj_fs_list(store->fs, store->log_directory, &names, err);
    RJ_NAMES_EACH (name, &names) {
        int64_t position;
        if (rj_position_of_name(name, &position))
            rc =
                rj_error_set(err, RJ_EINVAL,
                             "%s has a log, but Ramjet's state for it is not in %s/ramjet; a store "
                             "that Apache wrote cannot be opened yet",
                             store->log_directory, store->directory);
    }
    rj_buf_free(&names);
    return rc;
}

rj_status rj_apache_take_over(rj_store *store, rj_error *err)
{
    rj_txn txn = rj_txn_read(store->kv);
    bool known = rj_txn_get(&txn, RJ_TABLE_META, RJ_STR(RJ_META_FORMAT)).data;
    rj_txn_abort(&txn);
    RJ_TRY(rj_txn_status(&txn, err));
    return known ? RJ_OK : refuse_foreign_log(store, err);
}

/* Tells Apache, should it come next, that the queues may lag behind the log. */
rj_status rj_apache_mark_running(rj_store *store, rj_error *err)
{
    rj_path path;
    rj_file *file;
    RJ_TRY(
        rj_file_open(store->fs, rj_store_path(store, "abort", &path), RJ_OPEN_CREATE, &file, err));
    rj_file_close(file);
    return rj_fs_sync_directory(store->fs, store->directory, err);
}
