/* The steps that take messages away, or change the form in which they are kept. */
#include "storage/clean.h"
#include "storage/segments.h"
#include "tests/sim/world.h"

enum { HOUR_MS = 3600000, ANY_TOPIC = -1 };

static void make_expendable(struct sim_message *messages, size_t count, int topic)
{
    for (size_t i = 0; i < count; i++)
        messages[i].expendable |= topic == ANY_TOPIC || messages[i].topic == topic;
}

void sim_let_an_hour_pass(struct sim_world *world)
{
    world->disk.now_ms += HOUR_MS;
    make_expendable(world->log.items, world->log.count, ANY_TOPIC);
    make_expendable(world->doubtful.items, world->doubtful.count, ANY_TOPIC);
}

void sim_clean(struct sim_world *world)
{
    rj_store *store = world->store;
    if (world->conf->may_force && world->disk.capacity_bytes > 0)
        make_expendable(world->log.items, world->log.count, ANY_TOPIC);
    int64_t deleted = store->deleted_segment_count, saved_bytes = store->log.saved_bytes;
    sim_succeeded(world, rj_clean(store, &world->err));
    world->outcome->segments_deleted += store->deleted_segment_count - deleted;
    world->outcome->segments_compressed += store->log.saved_bytes > saved_bytes;
}

void sim_purge(struct sim_world *world)
{
    int topic = sim_pick_topic(world);
    if (topic < 0)
        return;
    make_expendable(world->log.items, world->log.count, topic);
    int64_t confirmed = world->store->confirmed;
    if (!sim_succeeded(world,
                       rj_store_purge_topic(world->store, world->topics[topic].name, &world->err)))
        return;
    for (size_t i = 0; i < world->log.count; i++) {
        struct sim_message *message = &world->log.items[i];
        message->purged |= message->topic == topic && message->log_end <= confirmed;
    }
}

void sim_expand(struct sim_world *world)
{
    struct rj_commitlog *log = &world->store->log;
    int64_t sealed_bytes = rj_segment_start(log, world->store->checkpoint.applied) - log->start;
    if (sealed_bytes <= 0)
        return;
    int64_t log_offset = log->start + sim_pick(world, sealed_bytes);
    sim_succeeded(world, rj_commitlog_expand(log, log_offset, &world->err));
}
