#include "storage/mirror.h"

#include "storage/checkpoint.h"
#include "storage/engine.h"
#include "storage/floors.h"
#include "storage/leases.h"
#include "storage/offsets.h"
#include "storage/pending_state.h"
#include "storage/recovery.h"

/* Changes of one kind that follow each other, and so can share a commit. */
struct run {
    const struct rj_change *changes;
    size_t count;
};

static void tell_of_topic(const struct rj_mirror *mirror, rj_str name)
{
    if (mirror->on_topic)
        mirror->on_topic(mirror->context, name);
}

static rj_status tell_of_group(const struct rj_mirror *mirror, rj_str name, rj_error *err)
{
    return mirror->on_group ? mirror->on_group(mirror->context, name, err) : RJ_OK;
}

static rj_status add_name(void *names, rj_str name, rj_str value, rj_error *err)
{
    (void)value;
    int rc = json_object_setn_new_nocheck(names, name.data, name.size, json_null());
    return rc == 0 ? RJ_OK : rj_error_nomem(err);
}

static rj_status begin_listing(struct rj_mirror *mirror, rj_error *err)
{
    rj_store *store = mirror->store;
    rj_mirror_free(mirror);
    mirror->is_listing = true;
    mirror->unlisted_topics = json_object();
    mirror->unlisted_groups = json_object();
    rj_offsets_doubt(store);
    rj_txn txn = rj_txn_write(store->kv);
    rj_status rc = rj_txn_each(&txn, RJ_TABLE_TOPICS, add_name, mirror->unlisted_topics, err);
    if (rc == RJ_OK)
        rc = rj_txn_each(&txn, RJ_TABLE_GROUPS, add_name, mirror->unlisted_groups, err);
    rj_txn_delete_prefix(&txn, RJ_TABLE_LEASES, RJ_NO_STR);
    if (rc == RJ_OK)
        return rj_txn_commit(&txn, err);
    rj_txn_abort(&txn);
    return rc;
}

enum likeness { SAME, RECONFIGURED, UNKNOWN, OTHER_WITH_MESSAGES };

static enum likeness compare_topic(rj_store *store, const struct rj_change *theirs)
{
    enum likeness likeness = UNKNOWN;
    rj_state_lock(store);
    const struct rj_topic *topic = rj_topic_find(store, theirs->name);
    if (topic && topic->created_log_offset == theirs->numbers[0]) {
        struct rj_topic_conf conf = rj_topic_conf_of(topic);
        struct rj_change ours = rj_change_of_topic(&conf);
        bool same = rj_str_equal(ours.text, theirs->text) &&
                    memcmp(ours.numbers, theirs->numbers, sizeof ours.numbers) == 0;
        likeness = same ? SAME : RECONFIGURED;
    } else if (topic) {
        RJ_QUEUES_EACH (queue, topic)
            likeness = queue->entries.next > 0 ? OTHER_WITH_MESSAGES : likeness;
    }
    rj_state_unlock(store);
    return likeness;
}

static rj_status stage_topic(struct rj_mirror *mirror, const struct rj_change *change,
                             rj_buf *confs, rj_error *err)
{
    rj_store *store = mirror->store;
    json_object_deln(mirror->unlisted_topics, change->name.data, change->name.size);
    enum likeness likeness = compare_topic(store, change);
    if (likeness == SAME)
        return RJ_OK;
    if (likeness == OTHER_WITH_MESSAGES)
        RJ_TRY(rj_store_delete_topic(store, change->name, err));
    struct rj_topic_conf conf = rj_change_topic(change);
    if (likeness != RECONFIGURED && mirror->is_listing &&
        conf.created_log_offset < store->written) {
        /* Until its queues are made, so that after a crash it is still found to differ. */
        conf.created_log_offset = store->written;
        rj_change_put(&mirror->latecomers, change);
    }
    rj_buf_add(confs, &conf, sizeof conf);
    return confs->failed || mirror->latecomers.failed ? rj_error_nomem(err) : RJ_OK;
}

static rj_status put_topics(struct rj_mirror *mirror, struct run run, rj_error *err)
{
    rj_buf list = {0};
    rj_status rc = RJ_OK;
    for (size_t i = 0; i < run.count && rc == RJ_OK; i++)
        rc = stage_topic(mirror, &run.changes[i], &list, err);
    const struct rj_topic_conf *confs = RJ_BUF_ITEMS(&list, struct rj_topic_conf);
    size_t count = RJ_BUF_COUNT(&list, struct rj_topic_conf);
    if (rc == RJ_OK && count > 0)
        rc = rj_store_put_topics(mirror->store, confs, count, err);
    for (size_t i = 0; i < count && rc == RJ_OK; i++)
        tell_of_topic(mirror, confs[i].name);
    rj_buf_free(&list);
    return rc;
}

/* Gives the topics that came after their records their queues, and their true creation offsets. */
static rj_status admit_latecomers(struct rj_mirror *mirror, rj_error *err)
{
    rj_store *store = mirror->store;
    rj_buf confs = {0};
    int64_t from = INT64_MAX;
    struct rj_change change;
    for (rj_str rest = rj_buf_str(&mirror->latecomers);
         rj_change_take(&rest, &change, NULL) == RJ_OK;) {
        struct rj_topic_conf conf = rj_change_topic(&change);
        rj_buf_add(&confs, &conf, sizeof conf);
        from = RJ_MIN(from, conf.created_log_offset);
    }
    const struct rj_topic_conf *topics = RJ_BUF_ITEMS(&confs, struct rj_topic_conf);
    size_t count = RJ_BUF_COUNT(&confs, struct rj_topic_conf);
    rj_status rc = confs.failed ? rj_error_nomem(err) : RJ_OK;
    if (rc == RJ_OK && count > 0) {
        rj_state_lock(store);
        for (size_t i = 0; i < count; i++) {
            struct rj_topic *topic = rj_topic_find(store, topics[i].name);
            if (topic)
                topic->created_log_offset = topics[i].created_log_offset;
        }
        rj_state_unlock(store);
        rc = rj_store_replay(store, from, err);
        if (rc == RJ_OK)
            rc = rj_store_put_topics(store, topics, count, err);
    }
    rj_buf_free(&confs);
    rj_buf_free(&mirror->latecomers);
    return rc;
}

static rj_status delete_topic(const struct rj_mirror *mirror, rj_str name, rj_error *err)
{
    RJ_TRY(rj_store_delete_topic(mirror->store, name, err));
    tell_of_topic(mirror, name);
    return RJ_OK;
}

static rj_status delete_group(const struct rj_mirror *mirror, rj_str name, bool with_offsets,
                              rj_error *err)
{
    RJ_TRY(rj_store_delete_group(mirror->store, name, with_offsets, err));
    return tell_of_group(mirror, name, err);
}

static rj_status end_listing(struct rj_mirror *mirror, rj_error *err)
{
    if (!mirror->is_listing)
        return rj_error_set(err, RJ_ECORRUPT, "a listing ends that has not begun");
    mirror->is_listing = false;
    const char *name;
    json_t *value;
    json_object_foreach (mirror->unlisted_topics, name, value)
        RJ_TRY(delete_topic(mirror, rj_str_of(name), err));
    json_object_foreach (mirror->unlisted_groups, name, value)
        RJ_TRY(delete_group(mirror, rj_str_of(name), false, err));
    RJ_TRY(rj_offsets_drop_doubted(mirror->store, err));
    return admit_latecomers(mirror, err);
}

static rj_status put_groups(const struct rj_mirror *mirror, struct run run, rj_error *err)
{
    rj_txn txn = rj_txn_write(mirror->store->kv);
    for (size_t i = 0; i < run.count; i++) {
        const struct rj_change *group = &run.changes[i];
        json_object_deln(mirror->unlisted_groups, group->name.data, group->name.size);
        if (!rj_str_equal(rj_txn_get(&txn, RJ_TABLE_GROUPS, group->name), group->text))
            rj_txn_put(&txn, RJ_TABLE_GROUPS, group->name, group->text);
    }
    RJ_TRY(rj_txn_commit(&txn, err));
    for (size_t i = 0; i < run.count; i++)
        RJ_TRY(tell_of_group(mirror, run.changes[i].name, err));
    return RJ_OK;
}

static rj_status put_leases(const struct rj_mirror *mirror, struct run run, rj_error *err)
{
    rj_buf list = {0};
    for (const struct rj_change *at = run.changes; at < run.changes + run.count; at++)
        rj_leases_add_change(
            &list, &(struct rj_lease){(uint64_t)at->numbers[0], at->numbers[1], at->text});
    rj_status rc = rj_store_change_leases(mirror->store, &list, err);
    rj_buf_free(&list);
    return rc;
}

static rj_status reach_level(struct rj_mirror *mirror, const struct rj_change *level, rj_error *err)
{
    if (level->numbers[0] != mirror->store->written)
        return rj_error_set(err, RJ_ECORRUPT, "the waiting messages are for another log offset");
    RJ_TRY(rj_pending_replace(mirror->store, rj_buf_str(&mirror->pending_rows), level->numbers[1],
                              err));
    rj_buf_free(&mirror->pending_rows);
    /* It may be promoted from now on, and no replay would find the floors or the numbering. */
    RJ_TRY(rj_checkpoint(mirror->store, RJ_FILE_LONG_TAILS, err));
    mirror->is_level = true;
    return RJ_OK;
}

static rj_status apply_run(struct rj_mirror *mirror, struct run run, rj_error *err)
{
    const struct rj_change *change = run.changes;
    switch (change->kind) {
    case RJ_CHANGE_BEGIN:
        return begin_listing(mirror, err);
    case RJ_CHANGE_END:
        return end_listing(mirror, err);
    case RJ_CHANGE_TOPIC:
        return put_topics(mirror, run, err);
    case RJ_CHANGE_TOPIC_GONE:
        return delete_topic(mirror, change->name, err);
    case RJ_CHANGE_GROUP:
        return put_groups(mirror, run, err);
    case RJ_CHANGE_GROUP_GONE:
        return delete_group(mirror, change->name, change->numbers[0], err);
    case RJ_CHANGE_OFFSET:
    case RJ_CHANGE_OFFSET_TAKEN:
        return rj_offsets_follow(mirror->store, change, err);
    case RJ_CHANGE_LEASE:
        return put_leases(mirror, run, err);
    case RJ_CHANGE_FLOOR:
        return rj_floors_follow(mirror->store, change, err);
    case RJ_CHANGE_PENDING:
        rj_buf_add_str(&mirror->pending_rows, change->text);
        return mirror->pending_rows.failed ? rj_error_nomem(err) : RJ_OK;
    default:
        return reach_level(mirror, change, err);
    }
}

/* The topics of one commit must differ, as those of a listing do. */
static bool joins_run(const struct rj_mirror *mirror, const struct rj_change *last,
                      const struct rj_change *next)
{
    if (next->kind != last->kind)
        return false;
    if (next->kind != RJ_CHANGE_TOPIC)
        return next->kind == RJ_CHANGE_GROUP || next->kind == RJ_CHANGE_LEASE;
    return mirror->is_listing;
}

rj_status rj_mirror_apply(struct rj_mirror *mirror, rj_str changes, rj_error *err)
{
    rj_buf list = {0};
    rj_status rc = RJ_OK;
    while (changes.size > 0 && rc == RJ_OK) {
        struct rj_change *change = RJ_BUF_PUSH(&list, struct rj_change);
        rc = change ? rj_change_take(&changes, change, err) : rj_error_nomem(err);
    }
    const struct rj_change *all = RJ_BUF_ITEMS(&list, struct rj_change);
    size_t count = RJ_BUF_COUNT(&list, struct rj_change);
    for (size_t first = 0, end; first < count && rc == RJ_OK; first = end) {
        for (end = first + 1; end < count && joins_run(mirror, &all[end - 1], &all[end]);)
            end++;
        rc = apply_run(mirror, (struct run){all + first, end - first}, err);
    }
    rj_buf_free(&list);
    return rc;
}

void rj_mirror_free(struct rj_mirror *mirror)
{
    json_decref(mirror->unlisted_topics);
    json_decref(mirror->unlisted_groups);
    mirror->unlisted_topics = mirror->unlisted_groups = NULL;
    rj_buf_free(&mirror->latecomers);
    rj_buf_free(&mirror->pending_rows);
}
