#include "storage/apache_kinds.h"

#define DRAIN_STORE "let consumers drain it under Apache, and give Ramjet a new store"
#define DRAIN_TOPICS "drain and delete those topics under Apache first"
#define ROCKSDB_TABLES "topics, groups or offsets in RocksDB"
#define EXPORT_TABLES "write them to config/ with mqadmin rocksDBConfigToJson, and move that away"

enum { MAPPING_MAX_BYTES = 1 << 30 };

/* A directory of the store that has a name with this beginning. */
static const struct {
    const char *directory, *prefix, *kind, *remedy;
} signs[] = {
    {".", "dledger-", "a DLedger log", DRAIN_STORE},
    {"consumequeue", "CURRENT", "queues in RocksDB", "move that away to have them rebuilt"},
    {"consumequeue_rocksdb", "CURRENT", "queues in RocksDB", "move that away to have them rebuilt"},
    {"config/topics", "CURRENT", ROCKSDB_TABLES, EXPORT_TABLES},
    {"config/subscriptionGroups", "CURRENT", ROCKSDB_TABLES, EXPORT_TABLES},
    {"config/consumerOffsets", "CURRENT", ROCKSDB_TABLES, EXPORT_TABLES},
    {"config/metadata", "CURRENT", ROCKSDB_TABLES, EXPORT_TABLES},
    {"config/rdb", "CURRENT", ROCKSDB_TABLES, EXPORT_TABLES},
    {"batchconsumequeue", "", "batch queues", DRAIN_TOPICS},
    {"consumequeue", "%LMQ%", "light message queues", DRAIN_TOPICS},
};

static rj_status refuse(const char *where, const char *kind, const char *remedy, rj_error *err)
{
    return rj_error_set(err, RJ_EINVAL, "%s holds %s, which Ramjet cannot serve; %s", where, kind,
                        remedy);
}

static rj_status look_for_sign(rj_store *store, size_t sign, rj_buf *names, rj_error *err)
{
    rj_path directory;
    const char *name = signs[sign].directory;
    bool is_root = strcmp(name, ".") == 0;
    rj_status rc = rj_fs_list(
        store->fs, is_root ? store->directory : rj_store_path(store, name, &directory), names, err);
    if (rc != RJ_OK)
        return rc == RJ_ENOTFOUND ? RJ_OK : rc;
    bool wants_file = strcmp(signs[sign].prefix, "CURRENT") == 0; /* A topic may have that name. */
    RJ_NAMES_EACH (found, names) {
        if (!rj_str_starts_with(rj_str_of(found), rj_str_of(signs[sign].prefix)))
            continue;
        rj_path path;
        struct rj_file_info info;
        rj_path_format(&path, "%s/%s", is_root ? store->directory : directory.text, found);
        RJ_TRY(rj_fs_stat(store->fs, path.text, &info, err));
        if (info.is_directory != wants_file)
            return refuse(is_root ? found : name, signs[sign].kind, signs[sign].remedy, err);
    }
    return RJ_OK;
}

static rj_status check_static_topics(rj_store *store, rj_error *err)
{
    const char *name = "config/topicQueueMapping.json";
    rj_path path;
    rj_buf text = {0};
    json_t *root = NULL;
    rj_status rc =
        rj_fs_load(store->fs, rj_store_path(store, name, &path), MAPPING_MAX_BYTES, &text, err);
    if (rc == RJ_OK && rj_json_parse(rj_buf_str(&text), &root, NULL) == RJ_OK &&
        json_object_size(json_object_get(root, "topicQueueMappingInfoMap")) > 0)
        rc = refuse(name, "static topics", DRAIN_TOPICS, err);
    json_decref(root);
    rj_buf_free(&text);
    return rc == RJ_ENOTFOUND ? RJ_OK : rc;
}

rj_status rj_apache_check_kind(rj_store *store, rj_error *err)
{
    rj_buf names = {0};
    rj_status rc = RJ_OK;
    for (size_t sign = 0; sign < RJ_COUNT(signs) && rc == RJ_OK; sign++)
        rc = look_for_sign(store, sign, &names, err);
    rj_buf_free(&names);
    return rc == RJ_OK ? check_static_topics(store, err) : rc;
}

rj_status rj_apache_check_topic(const char *name, const json_t *conf, rj_error *err)
{
    const json_t *attributes = json_object_get(conf, "attributes");
    const char *trait = NULL;
    if (rj_str_equal(rj_json_str(attributes, "queue.type"), RJ_STR("BatchCQ")))
        trait = "queue.type=BatchCQ";
    if (rj_str_equal(rj_json_str(attributes, "cleanup.policy"), RJ_STR("COMPACTION")))
        trait = "cleanup.policy=COMPACTION";
    if (rj_json_int(conf, "readQueueNums", 0) > RJ_QUEUES_MAX ||
        rj_json_int(conf, "writeQueueNums", 0) > RJ_QUEUES_MAX)
        trait = "over 65536 queues";
    if (!trait)
        return RJ_OK;
    return rj_error_set(
        err, RJ_EINVAL,
        "topic %s has %s, which Ramjet cannot serve; drain and delete it under Apache first", name,
        trait);
}
