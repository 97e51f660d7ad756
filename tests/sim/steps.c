/* What the simulator does to a store. */
#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/flush.h"
#include "storage/offsets.h"
#include "storage/recovery.h"
#include "tests/sim/world.h"

enum { LONG_TAIL_MESSAGES = 2100, COPY_MAX_BYTES = 3000 };

int sim_pick_topic(struct sim_world *world)
{
    int first = sim_pick(world, SIM_TOPICS);
    for (int i = 0; i < SIM_TOPICS; i++) {
        if (world->topics[(first + i) % SIM_TOPICS].exists)
            return (first + i) % SIM_TOPICS;
    }
    return -1;
}

/* Half of the time the first, so that even among many queues one grows long. */
static int pick_queue(struct sim_world *world, int topic)
{
    return sim_one_in(world, 2) ? 0 : sim_pick(world, world->topics[topic].queue_count);
}

struct sending {
    rj_batch *batch;
    SIM_ARRAY(struct sim_message) messages;
};

static void add(struct sim_world *world, struct sending *sending, int topic, int queue_id,
                int body_bytes, bool joined)
{
    struct sim_message message = {.id = ++world->next_id,
                                  .topic = topic,
                                  .generation = world->topics[topic].generation,
                                  .queue_id = queue_id,
                                  .body_bytes = (size_t)body_bytes};
    struct sim_content content;
    sim_content_of(world, &message, &content);
    struct rj_topic *found;
    if (!sending->batch &&
        !sim_succeeded(world, rj_batch_new(world->store, &sending->batch, &world->err)))
        return;
    rj_status rc = rj_batch_topic(sending->batch, content.record.topic, &found, &world->err);
    if (rc == RJ_OK)
        rc = rj_batch_add_record(sending->batch, found, &content.record, joined, &world->err);
    if (sim_succeeded(world, rc))
        SIM_PUSH(&sending->messages, message);
}

/* One fault cannot both fail a write and keep it from being undone. */
static bool failure_may_linger(const struct sim_world *world)
{
    return sim_faults(world) > 1;
}

static void note_item(struct sim_world *world, const struct rj_batch_item *item, bool is_first,
                      struct sim_message message)
{
    const struct rj_entry *entry = &item->digest.entry;
    if (item->joined && !is_first) {
        const struct rj_entry *before = &item[-1].digest.entry;
        SIM_REQUIRE(world,
                    item->status == item[-1].status &&
                        (item->status != RJ_OK ||
                         entry->log_offset == before->log_offset + before->size_bytes),
                    "joined messages were parted");
    }
    if (item->status != RJ_OK) {
        if (failure_may_linger(world))
            SIM_PUSH(&world->doubtful, message);
        return;
    }
    message.queue_offset = item->queue_offset;
    message.log_offset = entry->log_offset;
    message.log_end = entry->log_offset + entry->size_bytes;
    world->doubtful.count = 0;
    world->outcome->messages++;
    sim_model_add(world, message);
}

static void send_all(struct sim_world *world, struct sending *sending)
{
    if (sending->messages.count > 0) {
        bool waits = sim_one_in(world, 2), had_failed = world->store->failed;
        rj_status rc =
            (waits ? rj_store_append : rj_store_write)(world->store, sending->batch, &world->err);
        const struct rj_batch_item *items = rj_batch_items(sending->batch);
        for (size_t i = 0; i < sending->messages.count; i++) {
            note_item(world, &items[i], i == 0, sending->messages.items[i]);
            if (items[i].status == RJ_OK ? had_failed : rc == RJ_OK)
                sim_fail(world, "a message has status %d, its batch %d", items[i].status, rc);
        }
        if (sim_succeeded(world, rc) && waits && world->conf->flush_mode == RJ_FLUSH_SYNC)
            world->synced = world->written;
    }
    rj_batch_free(sending->batch);
    sim_free(sending->messages.items);
}

static void append(struct sim_world *world)
{
    struct sending sending = {0};
    for (int runs = 1 + sim_pick(world, 5), topic; runs > 0 && (topic = sim_pick_topic(world)) >= 0;
         runs--) {
        int queue_id = pick_queue(world, topic);
        int count = sim_one_in(world, 3) ? 2 + sim_pick(world, 4) : 1;
        int limit = count == 1 && sim_one_in(world, 3) ? SIM_BODY_MAX_BYTES : 100;
        for (int i = 0; i < count && sim_faults(world) == 0; i++)
            add(world, &sending, topic, queue_id, sim_pick(world, limit), i > 0);
    }
    send_all(world, &sending);
}

static void append_to_every_queue(struct sim_world *world)
{
    struct sending sending = {0};
    for (int topic = 0; topic < SIM_TOPICS; topic++) {
        for (int id = 0; id < world->topics[topic].queue_count; id++)
            add(world, &sending, topic, id, sim_pick(world, 20), false);
    }
    send_all(world, &sending);
}

/* Enough for a checkpoint to file the tail rather than journal it. Rare, since it is slow. */
static void append_long_tail(struct sim_world *world)
{
    struct sending sending = {0};
    int topic = sim_pick_topic(world);
    if (topic < 0 || !world->plan->random_faults || !sim_one_in(world, 4))
        return;
    for (int i = 0; i < LONG_TAIL_MESSAGES; i++)
        add(world, &sending, topic, 0, 0, false);
    send_all(world, &sending);
}

static void copy_from_master(struct sim_world *world)
{
    struct sim_world *master = world->master;
    struct rj_commitlog *log = &master->store->log;
    sim_begin(master, "append to the master");
    append(master);
    sim_begin(world, world->step);
    char bytes[COPY_MAX_BYTES];
    int64_t from = world->store->written, to = from + 1 + sim_pick(world, sizeof bytes), taken;
    to = RJ_MIN(to, RJ_MIN(master->store->written, rj_segment_end(log, from)));
    struct rj_extent extent = {from, (size_t)(to - from)};
    if (to <= from ||
        !sim_succeeded(world, rj_commitlog_gather(log, bytes, &extent, 1, true, &world->err)))
        return;
    bool whole =
        sim_succeeded(world, rj_store_write_raw(world->store, from, (rj_str){bytes, extent.size},
                                                true, &taken, &world->err));
    for (size_t i = world->log.count; i < master->log.count; i++) {
        struct sim_message message = master->log.items[i];
        if (message.log_end <= from + taken) {
            world->doubtful.count = 0;
            sim_model_add(world, message);
        } else if (message.log_end <= to) {
            SIM_REQUIRE(world, !whole, "a whole record was not taken");
            if (failure_may_linger(world))
                SIM_PUSH(&world->doubtful, message);
        }
    }
}

static void promote(struct sim_world *world)
{
    world->next_id = world->master->next_id;
    world->master = NULL;
}

static void flush(struct sim_world *world)
{
    if (sim_succeeded(world, rj_flush(world->store, &world->err)))
        world->synced = world->written;
}

static void checkpoint(struct sim_world *world, enum rj_filing filing)
{
    if (sim_succeeded(world, rj_checkpoint(world->store, filing, &world->err)))
        world->synced = world->written;
}

static void file_long_tails(struct sim_world *world)
{
    checkpoint(world, RJ_FILE_LONG_TAILS);
}

static void file_all_tails(struct sim_world *world)
{
    checkpoint(world, RJ_FILE_ALL_TAILS);
}

static void prepare(struct sim_world *world)
{
    rj_prepare_step(world->store);
}

static void read_queue(struct sim_world *world)
{
    int topic = sim_pick_topic(world);
    if (topic < 0)
        return;
    int queue_id = pick_queue(world, topic);
    int64_t count = (int64_t)world->topics[topic].queues[queue_id].messages.count;
    sim_check_queue(world, topic, queue_id, count - sim_pick(world, RJ_MIN(count, 50) + 1));
}

static void query(struct sim_world *world)
{
    int topic = sim_pick_topic(world);
    if (topic >= 0)
        sim_check_keys(world, topic);
}

static void commit_offset(struct sim_world *world)
{
    int index = sim_pick_topic(world);
    if (index < 0)
        return;
    int queue_id = pick_queue(world, index), group = sim_pick(world, SIM_GROUPS);
    struct sim_queue *queue = &world->topics[index].queues[queue_id];
    int64_t offset = (int64_t)queue->messages.count;
    if (sim_one_in(world, 3))
        offset = sim_pick(world, offset + 1);
    struct rj_topic *topic = rj_store_topic(world->store, rj_str_of(world->topics[index].name));
    SIM_REQUIRE(world, topic, "topic %d is gone", index);
    if (sim_succeeded(world, rj_store_commit_offset(world->store, sim_group(group), topic, queue_id,
                                                    offset, &world->err)))
        queue->committed[group] = offset;
    rj_topic_release(topic);
}

static void save_offsets(struct sim_world *world)
{
    if (sim_succeeded(world, rj_store_save_offsets(world->store, &world->err)))
        sim_model_save_offsets(world);
}

void sim_create_topic(struct sim_world *world, int topic, int queue_count)
{
    struct sim_topic *model = &world->topics[topic];
    if (!sim_succeeded(world,
                       rj_store_create_topic(world->store, model->name, queue_count, &world->err)))
        return;
    model->exists = true;
    model->queue_count = queue_count;
}

static void create_or_widen_topic(struct sim_world *world)
{
    int topic = sim_pick(world, SIM_TOPICS);
    int queue_count = world->topics[topic].queue_count + 1 + sim_pick(world, 2);
    sim_create_topic(world, topic, RJ_MIN(queue_count, SIM_QUEUES_MAX));
}

static void delete_topic(struct sim_world *world)
{
    int topic = sim_pick(world, SIM_TOPICS);
    struct sim_topic *model = &world->topics[topic];
    int queue_count = RJ_MAX(model->queue_count, 1);
    if (!sim_succeeded(world,
                       rj_store_delete_topic(world->store, rj_str_of(model->name), &world->err)))
        return;
    sim_model_empty_topic(model);
    if (!sim_one_in(world, 4))
        sim_create_topic(world, topic, queue_count);
}

static void truncate_log(struct sim_world *world)
{
    if (world->log.count == 0)
        return;
    int64_t count = (int64_t)world->log.count;
    int back = sim_pick(world, sim_one_in(world, 3) ? count : RJ_MIN(count, 20));
    const struct sim_message *message = &world->log.items[count - 1 - back];
    int64_t at = back > 0 && sim_one_in(world, 2) ? message->log_end : message->log_offset;
    if (at < world->store->log.start)
        return;
    rj_status rc = rj_store_truncate(world->store, at, &world->err);
    if ((rc == RJ_EINVAL && sim_lost_writes(world)) || !sim_succeeded(world, rc)) {
        if (!world->store->failed)
            return;
        world->is_indeterminate = world->must_restart = true;
        for (size_t i = 0; i < world->log.count; i++)
            world->log.items[i].purged &= world->log.items[i].log_offset < at;
        world->synced = RJ_MIN(world->synced, at);
        world->written = RJ_MIN(world->written, at);
        if (!world->master) /* The one kind of change that does not go through the log. */
            delete_topic(world);
        return;
    }
    sim_model_cut(world, at);
    struct sim_world *master = world->master;
    if (!master)
        return;
    sim_begin(master, world->step); /* So that what the replica copies next is new to it. */
    if (sim_succeeded(master, rj_store_truncate(master->store, at, &master->err)))
        sim_model_cut(master, at);
    else
        promote(world);
}

static void close_cleanly(struct sim_world *world)
{
    rj_status rc = rj_store_close(world->store, &world->err);
    bool may_fail = sim_lost_writes(world);
    world->store = NULL;
    world->must_restart = world->perhaps_saved = true;
    if ((rc != RJ_OK && may_fail) || !sim_succeeded(world, rc))
        return;
    world->synced = world->written;
    world->doubtful.count = 0;
    sim_model_save_offsets(world);
    sim_check_closed(world);
}

static void die(struct sim_world *world)
{
    world->must_restart = true;
}

static const struct step {
    const char *name;
    void (*take)(struct sim_world *world);
    int weight, replica_weight;
} steps[] = {
    {"append", append, 36, 0},
    {"append to every queue", append_to_every_queue, 4, 0},
    {"append a long tail", append_long_tail, 1, 0},
    {"copy from the master", copy_from_master, 0, 44},
    {"flush", flush, 6, 6},
    {"checkpoint long tails", file_long_tails, 5, 5},
    {"checkpoint all tails", file_all_tails, 5, 5},
    {"prepare", prepare, 6, 6},
    {"read", read_queue, 8, 8},
    {"query", query, 3, 3},
    {"let an hour pass", sim_let_an_hour_pass, 3, 3},
    {"clean", sim_clean, 12, 12},
    {"expand a segment", sim_expand, 2, 2},
    {"purge", sim_purge, 2, 2},
    {"commit an offset", commit_offset, 8, 8},
    {"save offsets", save_offsets, 4, 4},
    {"create or widen a topic", create_or_widen_topic, 3, 0},
    {"delete a topic", delete_topic, 4, 0},
    {"truncate", truncate_log, 4, 5},
    {"die", die, 3, 3},
    {"promote", promote, 0, 1},
    {"close", close_cleanly, 2, 2},
};

static int weight_of(const struct sim_world *world, const struct step *step)
{
    return world->master ? step->replica_weight : step->weight;
}

static void take(struct sim_world *world, const struct step *step)
{
    sim_begin(world, step->name);
    step->take(world);
}

void sim_take_random_step(struct sim_world *world)
{
    int total = 0;
    for (size_t i = 0; i < RJ_COUNT(steps); i++)
        total += weight_of(world, &steps[i]);
    const struct step *step = steps;
    for (int lot = sim_pick(world, total); lot >= weight_of(world, step); step++)
        lot -= weight_of(world, step);
    take(world, step);
}

bool sim_take_tour_step(struct sim_world *world, size_t number)
{
    if (number >= 2 * RJ_COUNT(steps))
        return false;
    const struct step *step = &steps[number / 2], *growth = steps;
    while (weight_of(world, growth) == 0)
        growth++;
    if (weight_of(world, step) > 0)
        take(world, number % 2 ? step : growth);
    return true;
}
