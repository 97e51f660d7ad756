#include "storage/apache_files.h"

#include "storage/meta.h"

#define META_MARK "apache"

enum { FILE_MAX_BYTES = 1 << 30, MARK_WORDS = sizeof(struct rj_apache_mark) / sizeof(int64_t) };

const struct rj_apache_file_names rj_apache_files[] = {
    [RJ_APACHE_TOPICS] = {"config/topics.json", "topicConfigTable"},
    [RJ_APACHE_GROUPS] = {"config/subscriptionGroup.json", "subscriptionGroupTable"},
    [RJ_APACHE_OFFSETS] = {"config/consumerOffset.json", "offsetTable"},
    [RJ_APACHE_CHECKPOINT] = {"checkpoint", NULL},
    [RJ_APACHE_ABORT] = {"abort", NULL},
    [RJ_APACHE_DELAYS] = {"config/delayOffset.json", "offsetTable"},
};

int64_t rj_apache_fingerprint(rj_str content)
{
    return (int64_t)(content.size + 1) << 32 | rj_crc32(0, content.data, content.size);
}

rj_status rj_apache_fingerprint_file(rj_store *store, enum rj_apache_file file,
                                     int64_t *fingerprint, rj_error *err)
{
    rj_path path;
    rj_buf content = {0};
    rj_status rc = rj_fs_load(store->fs, rj_store_path(store, rj_apache_files[file].path, &path),
                              FILE_MAX_BYTES, &content, err);
    *fingerprint = rc == RJ_OK ? rj_apache_fingerprint(rj_buf_str(&content)) : 0;
    rj_buf_free(&content);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

rj_status rj_apache_mark_get(rj_store *store, struct rj_apache_mark *mark, rj_error *err)
{
    rj_txn txn = rj_txn_read(store->kv);
    bool is_known = rj_txn_get(&txn, RJ_TABLE_META, RJ_STR(RJ_META_FORMAT)).data;
    int64_t words[MARK_WORDS] = {!is_known};
    rj_status rc = rj_meta_get(&txn, META_MARK, words, MARK_WORDS, err);
    rj_txn_abort(&txn);
    memcpy(mark, words, sizeof words);
    return rc;
}

void rj_apache_mark_put(rj_txn *txn, const struct rj_apache_mark *mark)
{
    int64_t words[MARK_WORDS];
    memcpy(words, mark, sizeof words);
    rj_meta_put(txn, META_MARK, words, MARK_WORDS);
}

rj_status rj_apache_has_run(rj_store *store, const struct rj_apache_mark *mark, bool *has_run,
                            rj_error *err)
{
    rj_path path;
    struct rj_file_info lock = {0};
    rj_status rc = rj_fs_stat(store->fs, rj_store_path(store, "lock", &path), &lock, err);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND) /* A tool may look at a copy that has none. */
        return rc;
    *has_run = lock.size_bytes > 0;
    for (enum rj_apache_file file = 0; file < RJ_APACHE_FINGERPRINTED && !*has_run; file++) {
        /* A stop that was interrupted may have changed any of the others. */
        if (!mark->is_stopped && file != RJ_APACHE_CHECKPOINT)
            continue;
        int64_t found;
        RJ_TRY(rj_apache_fingerprint_file(store, file, &found, err));
        *has_run = found != 0 && found != mark->fingerprints[file];
    }
    return RJ_OK;
}

/* RJ_ECORRUPT and RJ_ENOTFOUND come with words that follow the file's name. */
static rj_status load_one(rj_fs *fs, const char *path, enum rj_apache_file file,
                          struct rj_apache_json *json, rj_error *err)
{
    rj_buf text = {0};
    rj_status rc = rj_fs_load(fs, path, FILE_MAX_BYTES, &text, err);
    if (rc == RJ_OK) {
        json->fingerprint = rj_apache_fingerprint(rj_buf_str(&text));
        rc = rj_json_parse_within(rj_buf_str(&text), FILE_MAX_BYTES, &json->root, err);
        if (rc != RJ_OK && rc != RJ_ENOMEM)
            rc = text.size == 0 ? rj_error_set(err, RJ_ECORRUPT, "is empty")
                                : rj_error_wrap(err, RJ_ECORRUPT, "is damaged");
    }
    rj_buf_free(&text);
    json->table = json_object_get(json->root, rj_apache_files[file].member);
    if (rc == RJ_OK && !json_is_object(json->table))
        rc = rj_error_set(err, RJ_ECORRUPT, "has no %s", rj_apache_files[file].member);
    if (rc != RJ_OK) {
        json_decref(json->root);
        *json = (struct rj_apache_json){0};
    }
    return rc == RJ_ENOTFOUND ? rj_error_set(err, rc, "is missing") : rc;
}

rj_status rj_apache_json_load(rj_store *store, enum rj_apache_file file, const rj_logger *logger,
                              struct rj_apache_json *json, rj_error *err)
{
    *json = (struct rj_apache_json){0};
    const char *name = rj_apache_files[file].path;
    rj_path path;
    rj_error why, backup_why;
    rj_status rc = load_one(store->fs, rj_store_path(store, name, &path), file, json, &why);
    if (rc != RJ_ENOTFOUND && rc != RJ_ECORRUPT)
        return rc == RJ_OK ? RJ_OK : rj_error_set(err, rc, "%s", why.text);

    rj_path_format(&path, "%s/%s.bak", store->directory, name);
    rj_status backup_rc = load_one(store->fs, path.text, file, json, &backup_why);
    if (backup_rc == RJ_OK)
        rj_log(logger, RJ_LOG_WARN, "using %s.bak, which may lack the last change, since %s %s",
               name, name, why.text);
    if (backup_rc == RJ_OK || (rc == RJ_ENOTFOUND && backup_rc == RJ_ENOTFOUND))
        return RJ_OK;
    if (backup_rc != RJ_ENOTFOUND && backup_rc != RJ_ECORRUPT)
        return rj_error_set(err, backup_rc, "%s", backup_why.text);
    return rj_error_set(err, RJ_ECORRUPT,
                        "%s %s, and its .bak %s; restore one, or remove both to go without", name,
                        why.text, backup_why.text);
}

rj_status rj_apache_rest_get(rj_store *store, enum rj_apache_file file, json_t **rest,
                             rj_error *err)
{
    *rest = NULL;
    rj_txn txn = rj_txn_read(store->kv);
    rj_str text = rj_txn_get(&txn, RJ_TABLE_META, rj_str_of(rj_apache_files[file].path));
    rj_status rc = text.data ? rj_json_parse_within(text, FILE_MAX_BYTES, rest, err)
                             : rj_txn_status(&txn, err);
    rj_txn_abort(&txn);
    return rc;
}

static int add_text(const char *text, size_t size, void *out)
{
    rj_buf_add(out, text, size);
    return 0;
}

void rj_apache_json_add(rj_buf *out, const json_t *value)
{
    if (json_dump_callback(value, add_text, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

rj_status rj_apache_rest_put(rj_txn *txn, enum rj_apache_file file, const json_t *rest,
                             rj_error *err)
{
    rj_buf text = {0};
    rj_apache_json_add(&text, rest);
    rj_txn_put_buf(txn, RJ_TABLE_META, rj_str_of(rj_apache_files[file].path), &text);
    rj_buf_free(&text);
    return rj_txn_status(txn, err);
}
