/* A key finds exactly the messages that have it and that their queues still offer. */
#include <stdio.h>

#include "storage/fetch.h"
#include "storage/keys.h"
#include "tests/sim/world.h"

enum { EVERY_ID = -1 };

static bool is_offered(struct sim_world *world, struct rj_topic *topic,
                       const struct sim_message *message)
{
    struct rj_range range = rj_store_range(world->store, topic, message->queue_id);
    return message->queue_offset >= range.min && message->queue_offset < range.max;
}

/* The ids' number, and a sum that does not depend on their order. */
struct tally {
    size_t count;
    uint64_t sum;
};

static void count_in(struct tally *tally, int64_t id)
{
    tally->count++;
    tally->sum += (uint64_t)id * (uint64_t)id * UINT64_C(0x9E3779B97F4A7C15);
}

static struct tally expected_of(struct sim_world *world, int index, int64_t id)
{
    struct tally tally = {0};
    struct rj_topic *topic = rj_store_topic(world->store, rj_str_of(world->topics[index].name));
    for (size_t i = 0; topic && i < world->log.count; i++) {
        const struct sim_message *message = &world->log.items[i];
        if (message->topic == index && message->generation == world->topics[index].generation &&
            sim_has_keys(message) && (id == EVERY_ID || id == message->id) &&
            is_offered(world, topic, message))
            count_in(&tally, message->id);
    }
    rj_topic_release(topic);
    return tally;
}

static void check_key(struct sim_world *world, int topic, int64_t id)
{
    char key[32] = "all";
    if (id != EVERY_ID)
        snprintf(key, sizeof key, "key%" PRId64, id);
    struct rj_key_query query = {.topic = rj_str_of(world->topics[topic].name),
                                 .key = rj_str_of(key),
                                 .end_ms = INT64_MAX,
                                 .max_count = SIZE_MAX,
                                 .max_bytes = SIZE_MAX};
    rj_buf bytes = {0};
    rj_status rc = rj_store_query_keys(world->store, &query, &bytes, &world->err);
    struct tally found = {0}, expected = expected_of(world, topic, id);
    struct rj_record record;
    for (rj_str rest = rj_buf_str(&bytes); rj_record_decode(rest, &record, NULL) == RJ_OK;
         rest = (rj_str){rest.data + record.size_bytes, rest.size - record.size_bytes})
        count_in(&found, record.born_ms);
    rj_buf_free(&bytes);
    /* Unsynced records may be gone already, though only the next sync will tell the store. */
    if (sim_lost_writes(world) || !sim_succeeded(world, rc))
        return;
    SIM_REQUIRE(world, found.count == expected.count && found.sum == expected.sum,
                "key %s of topic %d finds %zu messages, not the %zu that have it", key, topic,
                found.count, expected.count);
    world->outcome->keys_found += (int64_t)found.count;
}

void sim_check_keys(struct sim_world *world, int topic)
{
    check_key(world, topic, EVERY_ID);
    check_key(world, topic, sim_pick(world, world->next_id + 1));
}
