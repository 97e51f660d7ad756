#include "frontends/replication/classic_tables.h"

#include "frontends/core/topics.h"
#include "storage/apache_kinds.h"
#include "storage/apache_pending.h"
#include "storage/apache_renumber.h"
#include "storage/apache_tables.h"
#include "storage/offsets.h"

static void announce(const struct rj_mirror *mirror, rj_str name)
{
    if (mirror->on_topic)
        mirror->on_topic(mirror->context, name);
}

struct comparison {
    const struct rj_topic_conf *theirs;
    bool is_same;
};

static void compare_topic(void *context, const struct rj_topic_conf *ours)
{
    struct comparison *comparison = context;
    const struct rj_topic_conf *theirs = comparison->theirs;
    comparison->is_same = ours->read_queue_count == theirs->read_queue_count &&
                          ours->write_queue_count == theirs->write_queue_count &&
                          ours->permission == theirs->permission &&
                          ours->sys_flag == theirs->sys_flag && ours->ordered == theirs->ordered &&
                          ours->multi_tag == theirs->multi_tag &&
                          rj_str_equal(ours->attributes, theirs->attributes);
}

/* Adds those that differ from ours, as changes. */
static rj_status list_changed_topics(rj_store *store, json_t *table, rj_buf *changes, rj_error *err)
{
    rj_buf attributes = {0};
    rj_status rc = RJ_OK;
    const char *name;
    json_t *json;
    json_object_foreach (table, name, json) {
        if (!rj_apache_is_name(rj_str_of(name)) || !json_is_object(json))
            continue;
        if ((rc = rj_apache_check_topic(name, json, err)) != RJ_OK)
            break;
        struct rj_topic_conf conf = rj_apache_topic_conf(rj_str_of(name), json, &attributes);
        struct comparison comparison = {.theirs = &conf};
        rj_store_each_topic(store, conf.name, compare_topic, &comparison);
        struct rj_change change = rj_change_of_topic(&conf);
        if (!comparison.is_same)
            rj_change_put(changes, &change);
    }
    if (attributes.failed || changes->failed)
        rc = rj_error_nomem(err);
    rj_buf_free(&attributes);
    return rc;
}

static rj_status put_topics(const struct rj_mirror *mirror, rj_str changes, rj_error *err)
{
    rj_buf list = {0};
    for (struct rj_change change; rj_change_take(&changes, &change, NULL) == RJ_OK;) {
        struct rj_topic_conf conf = rj_change_topic(&change);
        rj_buf_add(&list, &conf, sizeof conf);
    }
    struct rj_topic_conf *confs = RJ_BUF_ITEMS(&list, struct rj_topic_conf);
    size_t count = RJ_BUF_COUNT(&list, struct rj_topic_conf);
    rj_status rc = list.failed ? rj_error_nomem(err) : RJ_OK;
    if (rc == RJ_OK && count > 0)
        rc = rj_apache_put_topics(mirror->store, confs, count, err);
    for (size_t i = 0; i < count && rc == RJ_OK; i++)
        announce(mirror, confs[i].name);
    rj_buf_free(&list);
    return rc;
}

struct leftovers {
    const json_t *table;
    rj_buf names; /* Each is terminated. */
};

static void note_if_lacking(struct leftovers *leftovers, rj_str name)
{
    if (json_object_getn(leftovers->table, name.data, name.size))
        return;
    rj_buf_add_str(&leftovers->names, name);
    rj_buf_add(&leftovers->names, "", 1);
}

/* Apache writes to some system topics without listing them, and lacks others. */
static void note_topic(void *leftovers, const struct rj_topic_conf *topic)
{
    if (!rj_topics_is_closed(topic->name) && !rj_str_starts_with(topic->name, RJ_STR("rmq_sys_")))
        note_if_lacking(leftovers, topic->name);
}

static rj_status retire_topics(const struct rj_mirror *mirror, const json_t *table,
                               int64_t log_offset, bool *is_settled, rj_error *err)
{
    struct leftovers leftovers = {.table = table};
    rj_store_each_topic(mirror->store, RJ_NO_STR, note_topic, &leftovers);
    rj_status rc = leftovers.names.failed ? rj_error_nomem(err) : RJ_OK;
    *is_settled = true;
    RJ_NAMES_EACH (name, &leftovers.names) {
        bool is_deleted = false;
        if (rc == RJ_OK)
            rc = rj_apache_retire(mirror->store, rj_str_of(name), log_offset, &is_deleted, err);
        if (is_deleted)
            announce(mirror, rj_str_of(name));
        *is_settled &= is_deleted;
    }
    rj_buf_free(&leftovers.names);
    return rc;
}

rj_status rj_classic_mirror_topics(struct rj_mirror *mirror, json_t *table, int64_t log_offset,
                                   bool *is_settled, rj_error *err)
{
    rj_buf changes = {0};
    rj_status rc = list_changed_topics(mirror->store, table, &changes, err);
    if (rc == RJ_OK)
        rc = put_topics(mirror, rj_buf_str(&changes), err);
    rj_buf_free(&changes);
    return rc == RJ_OK ? retire_topics(mirror, table, log_offset, is_settled, err) : rc;
}

static rj_status note_group(void *leftovers, rj_str name, rj_str json, rj_error *err)
{
    (void)json, (void)err;
    note_if_lacking(leftovers, name);
    return RJ_OK;
}

rj_status rj_classic_mirror_groups(struct rj_mirror *mirror, json_t *table, rj_error *err)
{
    struct leftovers leftovers = {.table = table};
    rj_status rc = rj_store_each_group(mirror->store, RJ_NO_STR, note_group, &leftovers, err);
    rj_buf changes = {0}, text = {0};
    const char *key;
    json_t *json;
    json_object_foreach (table, key, json) {
        if (!rj_apache_is_name(rj_str_of(key)) || !json_is_object(json))
            continue;
        text.size = 0;
        rj_apache_json_add(&text, json);
        rj_change_put(&changes,
                      &(struct rj_change){RJ_CHANGE_GROUP, rj_str_of(key), rj_buf_str(&text), {0}});
    }
    if (leftovers.names.failed)
        rc = rj_error_nomem(err);
    RJ_NAMES_EACH (name, &leftovers.names) {
        if (rc == RJ_OK)
            rj_change_put(&changes, &(struct rj_change){.kind = RJ_CHANGE_GROUP_GONE,
                                                        .name = rj_str_of(name)});
    }
    if (rc == RJ_OK)
        rc = changes.failed || text.failed ? rj_error_nomem(err)
                                           : rj_mirror_apply(mirror, rj_buf_str(&changes), err);
    rj_buf_free(&leftovers.names);
    rj_buf_free(&changes);
    rj_buf_free(&text);
    return rc;
}

static rj_status follow_group(rj_store *store, rj_str topic, rj_str group, json_t *offsets,
                              rj_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (offsets, key, value) {
        int32_t id;
        int64_t offset = rj_apache_queue_offset(offsets, key, &id);
        if (offset < 0)
            continue;
        struct rj_change change = rj_change_of_offset(topic, group, id, offset);
        RJ_TRY(rj_offsets_follow(store, &change, err));
    }
    return RJ_OK;
}

/* It moves only with the rest of the progress. This keeps it from being dropped. */
static rj_status keep_checked(rj_store *store, rj_str name, rj_error *err)
{
    struct rj_topic *topic = rj_store_topic(store, name);
    int64_t offset = topic ? rj_store_committed_offset(store, RJ_CHECKING_GROUP, topic, 0) : -1;
    rj_topic_release(topic);
    struct rj_change change = rj_change_of_offset(name, RJ_CHECKING_GROUP, 0, offset);
    return offset < 0 ? RJ_OK : rj_offsets_follow(store, &change, err);
}

rj_status rj_classic_mirror_offsets(rj_store *store, json_t *table, rj_error *err)
{
    rj_offsets_doubt(store);
    const char *key;
    json_t *offsets;
    json_object_foreach (table, key, offsets) {
        rj_str group = rj_str_of(key), topic;
        if (rj_str_split(&group, RJ_STR("@"), &topic) && rj_apache_is_name(group) &&
            !rj_apache_checks_topic(topic))
            RJ_TRY(follow_group(store, topic, group, offsets, err));
    }
    RJ_TRY(keep_checked(store, RJ_STR(RJ_TOPIC_HALVES), err));
    RJ_TRY(keep_checked(store, RJ_STR(RJ_TOPIC_OPS), err));
    return rj_offsets_drop_doubted(store, err);
}

static bool has_queue(const struct rj_topic *topic, int32_t queue_id)
{
    return topic && (queue_id < topic->read_queue_count || queue_id < topic->write_queue_count);
}

bool rj_classic_is_unforeseen(rj_store *store, const struct rj_record *record)
{
    if (!rj_belongs_in_a_queue(record))
        return false;
    struct rj_topic *topic = rj_store_topic(store, record->topic);
    bool is_unforeseen = topic ? !has_queue(topic, record->queue_id) || record->queue_offset == 0
                               : rj_apache_is_name(record->topic);
    rj_topic_release(topic);
    return is_unforeseen;
}

static void copy_topic(void *changes, const struct rj_topic_conf *topic)
{
    struct rj_change change = rj_change_of_topic(topic);
    rj_change_put(changes, &change);
}

static rj_status guess_topic(const struct rj_mirror *mirror, const struct rj_record *record,
                             rj_error *err)
{
    struct rj_topic_conf conf = {.name = record->topic, .permission = RJ_PERM_READ | RJ_PERM_WRITE};
    rj_buf known = {0};
    rj_store_each_topic(mirror->store, record->topic, copy_topic, &known);
    rj_str rest = rj_buf_str(&known);
    struct rj_change change;
    if (rj_change_take(&rest, &change, NULL) == RJ_OK)
        conf = rj_change_topic(&change);
    conf.read_queue_count = conf.write_queue_count = record->queue_id + 1;
    rj_status rc =
        known.failed ? rj_error_nomem(err) : rj_apache_put_topics(mirror->store, &conf, 1, err);
    rj_buf_free(&known);
    if (rc == RJ_OK)
        announce(mirror, record->topic);
    return rc;
}

rj_status rj_classic_provide(struct rj_mirror *mirror, const struct rj_record *record,
                             int64_t master_min_log_offset, bool *is_guess, rj_error *err)
{
    rj_store *store = mirror->store;
    struct rj_topic *topic = rj_store_topic(store, record->topic);
    bool lacks_queue = !has_queue(topic, record->queue_id);
    rj_topic_release(topic);
    *is_guess |= lacks_queue;
    if (lacks_queue)
        RJ_TRY(guess_topic(mirror, record, err));
    if (record->queue_offset > 0)
        return RJ_OK;
    topic = rj_store_topic(store, record->topic);
    rj_status rc =
        topic ? rj_apache_renumber(store, topic, record->queue_id, master_min_log_offset, err)
              : RJ_OK;
    rj_topic_release(topic);
    return rc;
}
