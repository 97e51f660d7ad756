#include "storage/apache_tables.h"

#include "storage/apache_kinds.h"
#include "storage/checkpoint.h"
#include "storage/meta.h"
#include "storage/offsets.h"

enum { APACHE_QUEUE_COUNT = 16, APACHE_PERMISSIONS = 15 };

static bool keeps_known(const struct rj_apache_tables *tables, enum rj_apache_file file)
{
    return tables->merges || !tables->files[file].root;
}

static rj_status list_topic(struct rj_apache_survey *survey, rj_str name, rj_error *err)
{
    struct rj_found_topic *topic = rj_found_topic_get(survey, name);
    if (!topic)
        return rj_error_nomem(err);
    topic->is_listed = true;
    return RJ_OK;
}

rj_status rj_apache_tables_load(struct rj_apache_tables *tables, const struct rj_apache_mark *mark,
                                struct rj_apache_survey *survey, rj_error *err)
{
    rj_store *known = survey->known;
    tables->merges = !mark->is_stopped;
    for (enum rj_apache_file file = 0; file < RJ_APACHE_TABLES; file++) {
        struct rj_apache_json *json = &tables->files[file];
        RJ_TRY(rj_apache_json_load(known, file, known->logger, json, err));
        if (json->fingerprint == mark->fingerprints[file]) {
            json_decref(json->root);
            json->root = json->table = NULL;
        }
    }
    const char *name;
    json_t *conf;
    json_object_foreach (tables->files[RJ_APACHE_TOPICS].table, name, conf) {
        /* Apache names topics after its broker and cluster, dots and all. */
        if (!rj_apache_is_name(rj_str_of(name)) || !json_is_object(conf))
            continue;
        RJ_TRY(rj_apache_check_topic(name, conf, err));
        RJ_TRY(list_topic(survey, rj_str_of(name), err));
    }
    RJ_HASH_EACH (struct rj_topic, topic, known->topics) {
        if (keeps_known(tables, RJ_APACHE_TOPICS) && topic->permission != RJ_PERM_UNLISTED)
            RJ_TRY(list_topic(survey, topic->name, err));
    }
    return RJ_OK;
}

void rj_apache_tables_free(struct rj_apache_tables *tables)
{
    for (size_t i = 0; i < RJ_COUNT(tables->files); i++)
        json_decref(tables->files[i].root);
}

rj_status rj_apache_tables_keep_numbering(const struct rj_apache_tables *tables,
                                          struct rj_apache_survey *survey, rj_error *err)
{
    RJ_HASH_EACH (struct rj_found_topic, topic, survey->topics) {
        const struct rj_topic *known = rj_topic_find(survey->known, topic->name);
        if (!known || !topic->is_listed || !survey->is_intact)
            continue;
        RJ_QUEUES_EACH (was, known) {
            if (was->entries.filed > was->entries.origin && !tables->merges)
                continue;
            struct rj_found_queue *queue = rj_found_queue_get(topic, was->id);
            if (!queue)
                return rj_error_nomem(err);
            if (queue->next > queue->filed || queue->next >= was->entries.next ||
                rj_entry_end(queue->last) > survey->known->log.start)
                continue;
            queue->origin = queue->filed = queue->next = was->entries.next;
            queue->has_litter = queue->has_files;
        }
    }
    return RJ_OK;
}

struct writer {
    struct rj_apache_tables *tables;
    const struct rj_apache_survey *survey;
    rj_txn *txn;
    rj_buf text;
    struct rj_topic topic; /* Only the name and the id of the one being written. */
};

/* What Ramjet knew of a queue, unless Apache has since begun it anew. */
static const struct rj_queue *known_queue(const struct rj_apache_survey *survey,
                                          const struct rj_found_topic *topic, int32_t queue_id)
{
    const struct rj_topic *known = rj_topic_find(survey->known, topic->name);
    const struct rj_queue *was = known ? rj_queue_find(known, queue_id) : NULL;
    if (!was || queue_id >= rj_found_queue_count(topic))
        return was && was->entries.next == 0 ? was : NULL;
    const struct rj_found_queue *queue = rj_found_queue_at(topic, queue_id);
    int64_t first = queue->filed > queue->origin ? queue->first.log_offset : queue->run.log.from;
    bool is_renumbered =
        first >= survey->known->checkpoint.applied && queue->origin < was->entries.next;
    bool is_shorter = survey->is_intact && queue->next < was->entries.next;
    return is_renumbered || is_shorter ? NULL : was;
}

static void put_known_topic(void *context, const struct rj_topic_conf *conf)
{
    struct writer *writer = context;
    rj_catalog_put_row(writer->txn, &writer->topic, writer->topic.created_log_offset, conf);
}

static int32_t queue_count_in(const json_t *json, const char *key)
{
    return (int32_t)RJ_MAX(0, rj_json_int(json, key, APACHE_QUEUE_COUNT));
}

struct rj_topic_conf rj_apache_topic_conf(rj_str name, const json_t *json, rj_buf *text)
{
    static const char *const filter_types[] = {"SINGLE_TAG", "MULTI_TAG"};
    text->size = 0;
    const json_t *attributes = json_object_get(json, "attributes");
    if (json_object_size(attributes) > 0)
        rj_apache_json_add(text, attributes);
    return (struct rj_topic_conf){
        .name = name,
        .read_queue_count = queue_count_in(json, "readQueueNums"),
        .write_queue_count = queue_count_in(json, "writeQueueNums"),
        .permission =
            (int32_t)(rj_json_int(json, "perm", RJ_PERM_READ | RJ_PERM_WRITE) & APACHE_PERMISSIONS),
        .sys_flag = (int32_t)rj_json_int(json, "topicSysFlag", 0),
        .ordered = rj_json_bool(json, "order", false),
        .multi_tag = rj_json_enum(json, "topicFilterType", filter_types, 2, 0) == 1,
        .attributes = rj_buf_str(text)};
}

/* Leaves in `json` the members that Ramjet does not know. */
static void put_listed_topic(struct writer *writer, json_t *json)
{
    static const char *const members[] = {"attributes",    "order",           "perm",
                                          "readQueueNums", "topicFilterType", "topicName",
                                          "topicSysFlag",  "writeQueueNums"};
    struct rj_topic_conf conf = rj_apache_topic_conf(writer->topic.name, json, &writer->text);
    put_known_topic(writer, &conf);
    for (size_t i = 0; i < RJ_COUNT(members); i++)
        json_object_del(json, members[i]);
}

static void put_topic_row(struct writer *writer, const struct rj_found_topic *topic)
{
    rj_store *known = writer->survey->known;
    json_t *table = writer->tables->files[RJ_APACHE_TOPICS].table;
    json_t *json = json_object_get(table, topic->name.data);
    if (json_is_object(json)) {
        put_listed_topic(writer, json);
        if (json_object_size(json) == 0)
            json_object_del(table, topic->name.data);
    } else if (topic->is_listed) {
        rj_store_each_topic(known, topic->name, put_known_topic, writer);
    } else {
        rj_log_limited(known->logger, &known->complaints, RJ_LOG_WARN,
                       "topics.json lacks %s; its queues are kept, and creating it shows them",
                       topic->name.data);
        put_known_topic(writer, &(struct rj_topic_conf){.permission = RJ_PERM_UNLISTED});
    }
}

static void put_queue(struct writer *writer, const struct rj_found_topic *topic, int32_t queue_id)
{
    const struct rj_found_queue *found = rj_found_queue_at(topic, queue_id);
    const struct rj_queue *was = known_queue(writer->survey, topic, queue_id);
    /* Apache knows no floors, and has been showing what Ramjet had purged or expired. */
    int64_t floor = was && writer->survey->is_intact ? was->entries.floor : 0;
    struct rj_queue queue = {
        .entries = {.origin = found->origin,
                    .floor = RJ_MAX(found->origin, RJ_MIN(floor, found->filed)),
                    .filed = found->filed},
        .topic = &writer->topic,
        .id = queue_id};
    if (found->filed == found->origin) /* Its replay may as well begin at the floor. */
        rj_consume_queue_restart(&queue.entries, RJ_MAX(found->origin, RJ_MIN(floor, found->next)));
    if (queue.entries.filed > 0)
        rj_checkpoint_put_row(writer->txn, &queue);
}

static bool keeps_known_offsets(const struct writer *writer)
{
    return !writer->tables->files[RJ_APACHE_OFFSETS].root ||
           (writer->tables->merges && writer->survey->is_intact);
}

static void put_known_offsets(struct writer *writer, const struct rj_found_topic *topic)
{
    const struct rj_topic *known = rj_topic_find(writer->survey->known, topic->name);
    if (!known || !keeps_known_offsets(writer))
        return;
    RJ_QUEUES_EACH (was, known) {
        const struct rj_cursor *cursor =
            known_queue(writer->survey, topic, was->id) ? was->cursors : NULL;
        for (; cursor; cursor = cursor->next)
            rj_offsets_put_row(writer->txn,
                               &(struct rj_queue){.topic = &writer->topic, .id = was->id},
                               (rj_str){cursor->group, cursor->group_size}, cursor->queue_offset);
    }
}

int64_t rj_apache_queue_offset(const json_t *offsets, const char *key, int32_t *queue_id)
{
    int64_t id;
    if (!rj_str_to_int(rj_str_of(key), &id) || id < 0 || id >= RJ_QUEUES_MAX)
        return -1;
    *queue_id = (int32_t)id;
    return rj_json_int(offsets, key, -1);
}

static void put_group_offsets(struct writer *writer, const struct rj_found_topic *topic,
                              rj_str group, json_t *offsets)
{
    writer->topic.id = topic->id;
    const char *key;
    json_t *value;
    json_object_foreach (offsets, key, value) {
        int32_t id;
        int64_t offset = rj_apache_queue_offset(offsets, key, &id);
        if (offset < 0)
            continue;
        const struct rj_queue *was =
            keeps_known_offsets(writer) ? known_queue(writer->survey, topic, id) : NULL;
        if (was &&
            rj_store_committed_offset(writer->survey->known, group, was->topic, was->id) > offset)
            continue;
        rj_offsets_put_row(writer->txn, &(struct rj_queue){.topic = &writer->topic, .id = id},
                           group, offset);
    }
}

/* Offsets on a topic of which nothing is left are dropped. */
static void put_offsets(struct writer *writer)
{
    json_t *table = writer->tables->files[RJ_APACHE_OFFSETS].table, *offsets;
    const char *key;
    void *next;
    json_object_foreach_safe (table, next, key, offsets) {
        rj_str group = rj_str_of(key), name;
        if (!rj_str_split(&group, RJ_STR("@"), &name) || !rj_apache_is_name(name) ||
            !rj_apache_is_name(group))
            continue;
        struct rj_found_topic *topic;
        RJ_HASH_FIND(writer->survey->topics, name, topic);
        if (topic && topic->id != 0)
            put_group_offsets(writer, topic, group, offsets);
        json_object_del(table, key);
    }
}

static void put_groups(struct writer *writer)
{
    if (!keeps_known(writer->tables, RJ_APACHE_GROUPS))
        rj_txn_delete_prefix(writer->txn, RJ_TABLE_GROUPS, RJ_NO_STR);
    json_t *table = writer->tables->files[RJ_APACHE_GROUPS].table, *conf;
    const char *name;
    void *next;
    json_object_foreach_safe (table, next, name, conf) {
        if (!rj_apache_is_name(rj_str_of(name)) || !json_is_object(conf))
            continue;
        writer->text.size = 0;
        rj_apache_json_add(&writer->text, conf);
        rj_txn_put_buf(writer->txn, RJ_TABLE_GROUPS, rj_str_of(name), &writer->text);
        json_object_del(table, name);
    }
}

static bool has_messages(const struct rj_found_topic *topic)
{
    for (int32_t id = 0; id < rj_found_queue_count(topic); id++) {
        if (rj_found_queue_at(topic, id)->next > 0)
            return true;
    }
    return false;
}

rj_status rj_apache_tables_put(struct rj_apache_tables *tables,
                               const struct rj_apache_survey *survey, rj_txn *txn, rj_error *err)
{
    static const enum rj_table rewritten[] = {RJ_TABLE_TOPICS, RJ_TABLE_DOOMED, RJ_TABLE_QUEUES,
                                              RJ_TABLE_JOURNAL, RJ_TABLE_OFFSETS};
    for (size_t i = 0; i < RJ_COUNT(rewritten); i++)
        rj_txn_delete_prefix(txn, rewritten[i], RJ_NO_STR);
    struct writer writer = {.tables = tables, .survey = survey, .txn = txn};
    uint64_t next_id = survey->known->next_topic_id;
    RJ_HASH_EACH (struct rj_found_topic, topic, survey->topics) {
        if (!topic->is_listed && !has_messages(topic))
            continue;
        writer.topic.name = topic->name;
        writer.topic.id = topic->id = next_id++;
        writer.topic.created_log_offset = topic->created_log_offset;
        put_topic_row(&writer, topic);
        for (int32_t id = 0; id < rj_found_queue_count(topic); id++)
            put_queue(&writer, topic, id);
        put_known_offsets(&writer, topic);
    }
    rj_meta_put(txn, RJ_META_NEXT_TOPIC_ID, &(int64_t){(int64_t)next_id}, 1);
    put_offsets(&writer);
    put_groups(&writer);
    rj_status rc = writer.text.failed ? rj_error_nomem(err) : RJ_OK;
    rj_buf_free(&writer.text);
    for (enum rj_apache_file file = 0; file < RJ_APACHE_TABLES && rc == RJ_OK; file++) {
        json_t *rest = tables->files[file].root;
        json_object_del(rest, "dataVersion");
        rc = rest ? rj_apache_rest_put(txn, file, rest, err) : RJ_OK;
    }
    return rc;
}
