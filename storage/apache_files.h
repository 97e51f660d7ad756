/* The small files of a store that only Apache's broker uses, and how they tell that it has run.
 *
 * Apache makes `checkpoint` before its recovery and writes to `lock` before it serves. So while
 * Ramjet has the store, the first is absent and the second empty. A clean stop brings all files up
 * to date and records their fingerprints. A file that is absent says nothing. */
#ifndef RJ_STORAGE_APACHE_FILES_H
#define RJ_STORAGE_APACHE_FILES_H

#include "common/json.h"
#include "storage/engine.h"

enum rj_apache_file {
    RJ_APACHE_TOPICS,
    RJ_APACHE_GROUPS,
    RJ_APACHE_OFFSETS,
    RJ_APACHE_CHECKPOINT,
    RJ_APACHE_ABORT,
    RJ_APACHE_FINGERPRINTED,
    RJ_APACHE_DELAYS = RJ_APACHE_FINGERPRINTED, /* Read only if Apache has run. */
    RJ_APACHE_TABLES = RJ_APACHE_CHECKPOINT,    /* Those below mirror LMDB's tables. */
};

struct rj_apache_file_names {
    const char *path;   /* Within the store. */
    const char *member; /* Of a JSON file: the object that holds its table. */
};
extern const struct rj_apache_file_names rj_apache_files[];

/* The files as Ramjet last wrote or read them. Only i64, so that it is saved as a list of them. */
struct rj_apache_mark {
    int64_t is_stopped;    /* Unless so, LMDB may hold what the files lack. */
    int64_t checkpoint_ms; /* The time that Ramjet put in `checkpoint`. */
    int64_t fingerprints[RJ_APACHE_FINGERPRINTED]; /* 0 for a file that was absent. */
};

int64_t rj_apache_fingerprint(rj_str content);
/* 0 if it is absent. */
rj_status rj_apache_fingerprint_file(rj_store *store, enum rj_apache_file file,
                                     int64_t *fingerprint, rj_error *err);

rj_status rj_apache_mark_get(rj_store *store, struct rj_apache_mark *mark, rj_error *err);
void rj_apache_mark_put(rj_txn *txn, const struct rj_apache_mark *mark);

rj_status rj_apache_has_run(rj_store *store, const struct rj_apache_mark *mark, bool *has_run,
                            rj_error *err);

struct rj_apache_json {
    json_t *root;  /* The caller's to release. NULL if neither the file nor its .bak exists. */
    json_t *table; /* Within it. */
    int64_t fingerprint;
};

/* Reads a JSON file, or else its .bak. RJ_ECORRUPT if one exists and neither will do. */
rj_status rj_apache_json_load(rj_store *store, enum rj_apache_file file, const rj_logger *logger,
                              struct rj_apache_json *json, rj_error *err);

/* Whether Ramjet can hold a topic or group of that name. Apache's files may have others. */
static inline bool rj_apache_is_name(rj_str name)
{
    return rj_name_check("", name, RJ_LONG_TOPIC_MAX_BYTES, NULL) == RJ_OK;
}

/* What an import found in a table's file and has no use for waits in LMDB, to be written back.
 * `*rest` is NULL if there is none. */
rj_status rj_apache_rest_get(rj_store *store, enum rj_apache_file file, json_t **rest,
                             rj_error *err);
rj_status rj_apache_rest_put(rj_txn *txn, enum rj_apache_file file, const json_t *rest,
                             rj_error *err);

/* Adds a value to JSON text, after its key. Running out of memory fails `out`. */
void rj_apache_json_add(rj_buf *out, const json_t *value);

#endif
