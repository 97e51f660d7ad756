/* What clients, operators and background threads do to the stores. */
#include <stdio.h>

#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/clean.h"
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/leases.h"
#include "storage/offsets.h"
#include "storage/pending.h"
#include "storage/recovery.h"
#include "tests/sim/replicas.h"

enum { BODY_MAX_BYTES = 900, LEASES = 3 };

const char *const topic_names[TOPICS] = {"A", "B", "C", RJ_TOPIC_TIMERS, RJ_TOPIC_SETTLED};
const char *const group_names[GROUPS] = {"g", "h"};
const char *const key_names[KEYS] = {"k0", "k1", "k2", "k3"};

/* The last of a few is seldom picked, so that all its messages expire. */
static int pick_unevenly(int bound)
{
    return pick(pick(5) == 0 ? bound : bound - 1);
}

/* Its properties begin with what the batch has in its scratch. */
static void add_message(struct member *master, rj_batch *batch, int topic)
{
    static const char body[BODY_MAX_BYTES] = "body";
    const rj_str nowhere = RJ_STR("\0\0\0\0\0\0\0\0");
    struct rj_record record = {.topic = rj_str_of(topic_names[topic]),
                               .queue_id = topic == TIMERS ? 0 : pick_unevenly(QUEUES),
                               .born_ms = group.next_id++,
                               .born_host = nowhere,
                               .store_host = nowhere,
                               .body = {body, (size_t)pick(pick(3) ? 50 : BODY_MAX_BYTES)}};
    rj_properties_add(&batch->properties, RJ_STR("KEYS"), rj_str_of(key_names[pick(KEYS)]));
    if (queue_end(master, topic, 0) >= 0)
        succeeded(master, rj_batch_add_addressed(batch, record, &batch->properties, &err));
    rj_buf_clear(&batch->properties);
}

static void add_settlement(struct member *master, rj_batch *batch)
{
    int64_t place = pick(2) ? 0 : pick(queue_end(master, TIMERS, 0) + 1);
    rj_pending_id id = rj_pending_next(master->store, rj_pending_id_of(RJ_LINE_TIMERS, place));
    struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
    size_t count;
    if (id == RJ_PENDING_END ||
        !succeeded(master, rj_pending_list(master->store, &id, waiters, &count, &err)) ||
        count == 0)
        return;
    uint32_t size_bytes = (uint32_t)waiters[0].entry.size_bytes;
    if (pick(3) == 0) {
        succeeded(master, rj_pending_drop(batch, waiters[0].id, size_bytes, &err));
        return;
    }
    rj_pending_name(&batch->properties, waiters[0].id, size_bytes);
    add_message(master, batch, pick(USER_TOPICS));
}

static void send_messages(struct member *master)
{
    rj_batch *batch;
    if (!succeeded(master, rj_batch_new(master->store, &batch, &err)))
        return;
    for (int count = pick(5); count > 0; count--)
        add_message(master, batch, pick(8) == 0 ? TIMERS : pick_unevenly(USER_TOPICS));
    if (pick(3) == 0)
        add_settlement(master, batch);
    succeeded(master, (pick(2) ? rj_store_append : rj_store_write)(master->store, batch, &err));
    rj_batch_free(batch);
    trace(master, "has written");
}

static void put_topic(struct member *master, int topic)
{
    struct rj_topic_conf conf = {.name = rj_str_of(topic_names[topic]),
                                 .read_queue_count = QUEUES + pick(2),
                                 .write_queue_count = QUEUES,
                                 .permission = RJ_PERM_READ | RJ_PERM_WRITE,
                                 .ordered = pick(2),
                                 .attributes = pick(2) ? RJ_STR("{\"a\":\"b\"}") : RJ_STR("")};
    trace(master, "puts topic %s", topic_names[topic]);
    succeeded(master, rj_store_put_topics(master->store, &conf, 1, &err));
}

static void delete_topic(struct member *master, int topic)
{
    trace(master, "deletes topic %s", topic_names[topic]);
    succeeded(master, rj_store_delete_topic(master->store, rj_str_of(topic_names[topic]), &err));
    if (pick(3) > 0)
        put_topic(master, topic);
}

static void purge(struct member *master, int topic)
{
    if (queue_end(master, topic, 0) < 0)
        return;
    trace(master, "purges %s", topic_names[topic]);
    group.purged_id[topic] = group.next_id;
    succeeded(master, rj_store_purge_topic(master->store, topic_names[topic], &err));
}

static void change_group(struct member *master)
{
    rj_str name = rj_str_of(group_names[pick(GROUPS)]);
    char json[32];
    snprintf(json, sizeof json, "{\"retryMaxTimes\":%d}", pick(3));
    trace(master, "changes or deletes group %s", name.data);
    succeeded(master, pick(2) ? rj_store_put_group(master->store, name, rj_str_of(json), &err)
                              : rj_store_delete_group(master->store, name, pick(2), &err));
}

static void change_lease(struct member *master)
{
    rj_buf changes = {0};
    rj_leases_add_change(&changes, &(struct rj_lease){(uint64_t)pick(LEASES), group.next_id++,
                                                      pick(3) ? RJ_STR("note") : RJ_STR("")});
    succeeded(master, rj_store_change_leases(master->store, &changes, &err));
    rj_buf_free(&changes);
}

void work_as_master(struct member *master)
{
    int lot = pick(100), topic = pick(USER_TOPICS);
    if (lot < 80)
        send_messages(master);
    else if (lot < 86)
        put_topic(master, topic);
    else if (lot < 90)
        delete_topic(master, topic);
    else if (lot < 93)
        purge(master, topic);
    else if (lot < 98)
        change_group(master);
    else
        change_lease(master);
}

static void commit_offset(struct member *member)
{
    int topic = pick(USER_TOPICS), queue_id = pick(QUEUES);
    int64_t end = queue_end(member, topic, queue_id), queue_offset = pick(2) ? end : pick(end + 2);
    if (end < 0 || queue_offset > end)
        return;
    const char *name = group_names[pick(GROUPS)];
    trace(member, "commits %" PRId64 " for %s in %s %d", queue_offset, name, topic_names[topic],
          queue_id);
    succeeded(member, rj_store_set_group_offset(member->store, name, topic_names[topic], queue_id,
                                                queue_offset, &err));
}

void work_as_any(struct member *member)
{
    rj_store *store = member->store;
    int lot = pick(100);
    if (lot < 30) {
        commit_offset(member);
    } else if (lot < 42) {
        succeeded(member, rj_store_save_offsets(store, &err));
    } else if (lot < 52) {
        succeeded(member, rj_flush(store, &err));
    } else if (lot < 58) {
        rj_prepare_step(store);
    } else if (lot < 75) {
        trace(member, "checkpoints");
        succeeded(member,
                  rj_checkpoint(store, pick(2) ? RJ_FILE_LONG_TAILS : RJ_FILE_ALL_TAILS, &err));
    } else {
        /* Floors rise before the segment goes. */
        int64_t ahead = succeeded(member, rj_clean(store, &err)) ? 0 : store->log.segment_bytes;
        group.expired = RJ_MAX(group.expired, store->log.start + ahead);
        trace(member, "has cleaned");
    }
}
