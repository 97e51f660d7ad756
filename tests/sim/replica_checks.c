/* A store must agree with its own log, and a slave that has caught up with its master. */
#include "storage/fetch.h"
#include "storage/keys.h"
#include "storage/leases.h"
#include "storage/offsets.h"
#include "storage/pending.h"
#include "storage/scan.h"
#include "tests/sim/replicas.h"

int64_t queue_end(const struct member *member, int topic, int queue_id)
{
    struct rj_topic *found = rj_store_topic(member->store, rj_str_of(topic_names[topic]));
    int64_t end = found ? rj_store_queue_end(member->store, found, queue_id) : -1;
    rj_topic_release(found);
    return end;
}

static struct rj_topic *topic_of(const struct member *member, int topic)
{
    return rj_topic_find(member->store, rj_str_of(topic_names[topic]));
}

/* Decodes one message of a queue, in `bytes`. */
static struct rj_record fetch_one(const struct member *member, int topic, int queue_id,
                                  int64_t queue_offset, rj_buf *bytes)
{
    struct rj_fetch fetch = {.topic = topic_of(member, topic),
                             .queue_id = queue_id,
                             .queue_offset = queue_offset,
                             .max_count = 1,
                             .max_examined = 1,
                             .may_wait = true};
    struct rj_record record;
    rj_buf_clear(bytes);
    REQUIRE(member,
            rj_store_fetch(member->store, &fetch, bytes, &err) == RJ_OK &&
                rj_record_decode(rj_buf_str(bytes), &record, &err) == RJ_OK,
            "message %" PRId64 " of %s %d cannot be read", queue_offset, topic_names[topic],
            queue_id);
    return record;
}

/* What a scan of the log has found of one topic. */
struct findings {
    struct {
        int64_t next, shown_count;
    } queues[QUEUES];
    int64_t key_counts[KEYS];
};

static void check_record(const struct member *member, int topic, const struct rj_record *record,
                         struct findings *findings, rj_buf *bytes)
{
    const char *name = topic_names[topic];
    int id = record->queue_id;
    int64_t place = record->queue_offset, *next = &findings->queues[id].next;
    REQUIRE(member, *next == 0 || place == *next, "in the log, %s %d has %" PRId64 " for %" PRId64,
            name, id, place, *next);
    *next = place + 1;
    struct rj_range range = rj_store_range(member->store, topic_of(member, topic), id);
    /* A store that has reopened may show more than is confirmed, if that once was. */
    bool is_confirmed = record->log_offset < member->store->confirmed;
    if (place >= range.max) {
        REQUIRE(member, !is_confirmed, "%s %d does not show %" PRId64, name, id, place);
        return;
    }
    REQUIRE(member, record->log_offset < member->limit, "%s %d shows %" PRId64 ", past its limit",
            name, id, place);
    if (place < range.min) {
        REQUIRE(member,
                record->born_ms < group.purged_id[topic] || record->log_offset < group.expired,
                "%s %d has dropped %" PRId64 ", which nobody purged", name, id, place);
        return;
    }
    REQUIRE(member, fetch_one(member, topic, id, place, bytes).log_offset == record->log_offset,
            "%s %d has another message at %" PRId64, name, id, place);
    findings->queues[id].shown_count++;
    rj_str key = rj_properties_find(record->properties, RJ_STR("KEYS"));
    for (int i = 0; i < KEYS && is_confirmed; i++)
        findings->key_counts[i] += rj_str_equal(key, rj_str_of(key_names[i]));
}

static void check_findings(const struct member *member, int topic, const struct findings *findings,
                           rj_buf *bytes)
{
    const char *name = topic_names[topic];
    for (int id = 0; id < QUEUES; id++) {
        struct rj_range range = rj_store_range(member->store, topic_of(member, topic), id);
        int64_t next = findings->queues[id].next, end = queue_end(member, topic, id);
        REQUIRE(member, range.max - range.min == findings->queues[id].shown_count,
                "%s %d shows %" PRId64 " to %" PRId64 ", which the log lacks", name, id, range.min,
                range.max);
        REQUIRE(member, next == 0 || next == end, "%s %d goes on at %" PRId64 ", not %" PRId64,
                name, id, end, next);
    }
    for (int i = 0; i < KEYS && member->conf->index_enabled; i++) {
        struct rj_key_query query = {.topic = rj_str_of(name),
                                     .key = rj_str_of(key_names[i]),
                                     .end_ms = INT64_MAX,
                                     .max_count = SIZE_MAX,
                                     .max_bytes = SIZE_MAX};
        rj_buf_clear(bytes);
        succeeded(member, rj_store_query_keys(member->store, &query, bytes, &err));
        REQUIRE(member, (int64_t)query.count == findings->key_counts[i],
                "key %s of %s finds %zu messages, not %" PRId64, key_names[i], name, query.count,
                findings->key_counts[i]);
    }
}

static void note_waiters(const struct rj_record *record, struct rj_pending_set *waiters)
{
    rj_str marker = rj_properties_find(record->properties, RJ_PROPERTY_SETTLES), word;
    int64_t place;
    if (rj_str_split(&marker, RJ_STR(" "), &word) && rj_str_split(&marker, RJ_STR(" "), &word) &&
        rj_str_to_int(word, &place))
        rj_pending_set_put(waiters, rj_pending_id_of(RJ_LINE_TIMERS, place), false, 0);
    rj_pending_id id = rj_pending_id_of(RJ_LINE_TIMERS, record->queue_offset);
    if (rj_str_equal(record->topic, RJ_STR(RJ_TOPIC_TIMERS)) && rj_pending_page_get(waiters, id))
        rj_pending_set_put(waiters, id, true, 0);
}

static void compare_waiters(const struct member *member, const struct rj_pending_set *wanted,
                            const char *whose)
{
    for (rj_pending_id id = 0; id < RJ_PENDING_END; id++) {
        rj_pending_id ours = rj_pending_next(member->store, id);
        id = rj_pending_set_next(wanted, id);
        REQUIRE(member, ours == id, "unlike in %s, message %" PRId64 " %s", whose,
                rj_place_of(RJ_MIN(ours, id)), ours < id ? "waits" : "does not wait");
    }
}

void check_against_log(struct member *member)
{
    rj_store *store = member->store;
    struct findings findings[TOPICS] = {0};
    struct rj_pending_set waiters = {0};
    struct rj_scan scan = {.store = store, .log_offset = store->log.start};
    rj_buf bytes = {0};
    for (struct rj_record record; rj_scan_next(&scan, store->written, &record, &err) == RJ_OK;) {
        note_waiters(&record, &waiters);
        for (int i = 0; i < TOPICS; i++) {
            const struct rj_topic *topic = topic_of(member, i);
            if (topic && rj_str_equal(topic->name, record.topic) &&
                record.log_offset >= topic->created_log_offset)
                check_record(member, i, &record, &findings[i], &bytes);
        }
        tally.records++;
    }
    REQUIRE(member, scan.log_offset == store->written, "its log cannot be read to the end");
    for (int i = 0; i < TOPICS; i++) {
        if (topic_of(member, i))
            check_findings(member, i, &findings[i], &bytes);
    }
    /* One that expired while it was settled stays gone; catching up then finds it missing. */
    if (group.has_cut_confirmed && !member->was_level && topic_of(member, TIMERS)) {
        for (int64_t place = rj_store_range(store, topic_of(member, TIMERS), 0).min; place-- > 0;)
            rj_pending_set_put(&waiters, rj_pending_id_of(RJ_LINE_TIMERS, place), false, 0);
    }
    compare_waiters(member, &waiters, "its log");
    rj_pending_set_free(&waiters);
    rj_scan_free(&scan);
    rj_buf_free(&bytes);
}

static void describe_topic(void *text, const struct rj_topic_conf *topic)
{
    rj_buf_printf(text, "created %" PRId64 " ", topic->created_log_offset);
    rj_topic_conf_put_members(text, topic);
    rj_buf_printf(text, "\n");
}

static rj_status describe_group(void *text, rj_str name, rj_str json, rj_error *unused)
{
    (void)unused;
    rj_buf_printf(text, "group %.*s %.*s\n", RJ_SHOW(name), RJ_SHOW(json));
    return RJ_OK;
}

static void describe_lease(void *text, const struct rj_lease *lease)
{
    rj_buf_printf(text, "lease %" PRIu64 " %" PRId64 "\n", lease->id, lease->until_ms);
}

/* A line for each thing that must be the very same on master and slave. */
static void describe(const struct member *member, rj_buf *text)
{
    rj_store *store = member->store;
    rj_buf_printf(text, "log to %" PRId64 ", confirmed %" PRId64 "\n%" PRId64 " bytes wait\n",
                  (int64_t)store->written, (int64_t)store->confirmed,
                  (int64_t)store->pending.bytes);
    for (int i = 0; i < TOPICS; i++) {
        struct rj_topic *topic = topic_of(member, i);
        rj_store_each_topic(store, rj_str_of(topic_names[i]), describe_topic, text);
        for (int id = 0; topic && id < QUEUES; id++) {
            rj_buf_printf(text, "%s %d ends at %" PRId64 ", offsets", topic_names[i], id,
                          queue_end(member, i, id));
            for (int j = 0; j < GROUPS; j++)
                rj_buf_printf(
                    text, " %" PRId64,
                    rj_store_committed_offset(store, rj_str_of(group_names[j]), topic, id));
            rj_buf_printf(text, "\n");
        }
    }
    succeeded(member, rj_store_each_group(store, RJ_NO_STR, describe_group, text, &err));
    succeeded(member, rj_store_each_lease(store, describe_lease, text, &err));
    rj_buf_printf(text, "no more\n");
}

/* Each deletes segments in its own time, so one may have older messages than the other. */
static void compare_queue(const struct member *slave, int topic, int id, rj_buf *our_bytes,
                          rj_buf *their_bytes)
{
    const struct member *master = group.master;
    struct rj_range ours = rj_store_range(slave->store, topic_of(slave, topic), id);
    struct rj_range theirs = rj_store_range(master->store, topic_of(master, topic), id);
    REQUIRE(slave, ours.min >= theirs.min && ours.max == theirs.max,
            "%s %d has %" PRId64 " to %" PRId64 ", and on the master %" PRId64 " to %" PRId64,
            topic_names[topic], id, ours.min, ours.max, theirs.min, theirs.max);
    for (int64_t place = ours.min; place < ours.max; place++) {
        fetch_one(slave, topic, id, place, our_bytes);
        fetch_one(master, topic, id, place, their_bytes);
        REQUIRE(slave, rj_str_equal(rj_buf_str(our_bytes), rj_buf_str(their_bytes)),
                "message %" PRId64 " of %s %d is not the master's", place, topic_names[topic], id);
    }
}

void check_against_master(struct member *slave)
{
    rj_buf ours = {0}, theirs = {0};
    describe(slave, &ours);
    describe(group.master, &theirs);
    rj_str our_rest = rj_buf_str(&ours), their_rest = rj_buf_str(&theirs), our_line, their_line;
    while (rj_str_split(&our_rest, RJ_STR("\n"), &our_line) &&
           rj_str_split(&their_rest, RJ_STR("\n"), &their_line))
        REQUIRE(slave, rj_str_equal(our_line, their_line), "it has \"%.*s\", the master \"%.*s\"",
                RJ_SHOW(our_line), RJ_SHOW(their_line));
    for (int topic = 0; topic < TOPICS; topic++) {
        for (int id = 0; topic_of(slave, topic) && id < QUEUES; id++)
            compare_queue(slave, topic, id, &ours, &theirs);
    }
    compare_waiters(slave, &group.master->store->pending.set, "the master");
    rj_buf_free(&ours);
    rj_buf_free(&theirs);
    tally.comparisons++;
}
