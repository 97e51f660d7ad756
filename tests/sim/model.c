/* What the store has promised, and the comparisons with what it shows. */
#include <stdio.h>

#include "storage/fetch.h"
#include "storage/offsets.h"
#include "storage/scan.h"
#include "tests/sim/world.h"

#define HOST_V4 RJ_STR("\x7f\0\0\1\0\0\0\1")
#define HOST_V6 RJ_STR("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0\0\0\1")

void sim_content_of(const struct sim_world *world, const struct sim_message *message,
                    struct sim_content *content)
{
    int id = (int)message->id, size = 0;
    for (size_t i = 0; i < message->body_bytes; i++)
        content->body[i] = (char)(1 + (i + 7 * (size_t)id) % 251);
    if (sim_has_keys(message))
        size = snprintf(content->properties, sizeof content->properties,
                        "TAGS\1tag%d\2KEYS\1key%d all\2", id % 4, id);
    content->record = (struct rj_record){.queue_id = message->queue_id,
                                         .born_ms = message->id,
                                         .born_host = id % 5 ? HOST_V4 : HOST_V6,
                                         .store_host = HOST_V4,
                                         .body = {content->body, message->body_bytes},
                                         .topic = rj_str_of(world->topics[message->topic].name),
                                         .properties = {content->properties, (size_t)size}};
}

/* NULL if the message's topic has been deleted. */
static struct sim_queue *queue_of(struct sim_world *world, const struct sim_message *message)
{
    struct sim_topic *topic = &world->topics[message->topic];
    return topic->generation == message->generation ? &topic->queues[message->queue_id] : NULL;
}

void sim_model_add(struct sim_world *world, struct sim_message message)
{
    int64_t log_end = world->log.count ? world->log.items[world->log.count - 1].log_end : 0;
    SIM_REQUIRE(world, message.log_offset >= log_end,
                "log offset %" PRId64 " was given two messages", message.log_offset);
    struct sim_queue *queue = queue_of(world, &message);
    if (queue) {
        SIM_REQUIRE(world, message.queue_offset == (int64_t)queue->messages.count,
                    "a message got queue offset %" PRId64 " instead of %zu", message.queue_offset,
                    queue->messages.count);
        SIM_PUSH(&queue->messages, world->log.count);
    }
    SIM_PUSH(&world->log, message);
    world->written = message.log_end;
}

static void drop_messages(struct sim_world *world, int64_t log_offset)
{
    while (world->log.count > 0 && world->log.items[world->log.count - 1].log_end > log_offset) {
        struct sim_queue *queue = queue_of(world, &world->log.items[--world->log.count]);
        if (queue)
            queue->messages.count--;
    }
}

static int64_t clamped(const struct sim_queue *queue, int64_t queue_offset)
{
    return RJ_MIN(queue_offset, (int64_t)queue->messages.count);
}

void sim_model_save_offsets(struct sim_world *world)
{
    for (int topic = 0; topic < SIM_TOPICS; topic++) {
        for (int id = 0; id < world->topics[topic].queue_count; id++) {
            struct sim_queue *queue = &world->topics[topic].queues[id];
            memcpy(queue->saved, queue->committed, sizeof queue->saved);
        }
    }
}

void sim_model_cut(struct sim_world *world, int64_t log_offset)
{
    drop_messages(world, log_offset);
    world->doubtful.count = 0;
    world->synced = world->written = log_offset;
    for (int topic = 0; topic < SIM_TOPICS; topic++) {
        for (int id = 0; id < world->topics[topic].queue_count; id++) {
            struct sim_queue *queue = &world->topics[topic].queues[id];
            for (int group = 0; group < SIM_GROUPS; group++)
                queue->committed[group] = clamped(queue, queue->committed[group]);
        }
    }
    sim_model_save_offsets(world);
}

void sim_model_empty_topic(struct sim_topic *topic)
{
    topic->exists = false;
    topic->generation++;
    topic->queue_count = 0;
    for (struct sim_queue *queue = topic->queues; queue < topic->queues + SIM_QUEUES_MAX; queue++) {
        sim_free(queue->messages.items);
        *queue = (struct sim_queue){.committed = {-1, -1}, .saved = {-1, -1}};
    }
}

void sim_model_free(struct sim_world *world)
{
    for (int topic = 0; topic < SIM_TOPICS; topic++)
        sim_model_empty_topic(&world->topics[topic]);
    sim_free(world->log.items);
    sim_free(world->doubtful.items);
}

static bool has_content(const struct sim_world *world, const struct rj_record *record,
                        const struct sim_message *message)
{
    struct sim_content content;
    sim_content_of(world, message, &content);
    const struct rj_record *sent = &content.record;
    return record->born_ms == message->id && record->queue_id == sent->queue_id &&
           record->size_bytes == rj_record_encoded_size(sent) &&
           rj_str_equal(record->topic, sent->topic) && rj_str_equal(record->body, sent->body) &&
           rj_str_equal(record->born_host, sent->born_host) &&
           rj_str_starts_with(record->properties, sent->properties);
}

static void check_records(struct sim_world *world, const struct sim_queue *queue, int64_t first,
                          rj_str bytes)
{
    for (int64_t at = first; bytes.size > 0; at++) {
        struct rj_record record;
        SIM_REQUIRE(world, rj_record_decode(bytes, &record, NULL) == RJ_OK,
                    "a damaged record was served");
        SIM_REQUIRE(world, at < (int64_t)queue->messages.count,
                    "message %" PRId64 " was served, but is not in this queue", record.born_ms);
        const struct sim_message *message = &world->log.items[queue->messages.items[at]];
        SIM_REQUIRE(world,
                    has_content(world, &record, message) && record.queue_offset == at &&
                        record.log_offset == message->log_offset,
                    "queue offset %" PRId64 " has message %" PRId64 " instead of %" PRId64, at,
                    record.born_ms, message->id);
        if (world->conf->flush_mode == RJ_FLUSH_SYNC && !world->is_indeterminate)
            world->synced = RJ_MAX(world->synced, message->log_end);
        bytes = (rj_str){bytes.data + record.size_bytes, bytes.size - record.size_bytes};
    }
}

static void check_range(struct sim_world *world, const struct sim_queue *queue,
                        struct rj_range range)
{
    int64_t promised = world->conf->flush_mode == RJ_FLUSH_SYNC ? world->synced : world->written;
    int64_t most = (int64_t)queue->messages.count, least = most;
    while (least > 0 && world->log.items[queue->messages.items[least - 1]].log_end > promised)
        least--;
    SIM_REQUIRE(world, range.min <= range.max && range.max >= least && range.max <= most,
                "a queue has %" PRId64 " to %" PRId64 ", but must end from %" PRId64 " to %" PRId64,
                range.min, range.max, least, most);
    for (int64_t at = 0; at < range.max; at++) {
        const struct sim_message *message = &world->log.items[queue->messages.items[at]];
        SIM_REQUIRE(world, at < range.min ? message->expendable : !message->purged,
                    "message %" PRId64 " of a queue is %s; its floor is %" PRId64, at,
                    at < range.min ? "gone before its time" : "back from a purge", range.min);
    }
}

void sim_check_queue(struct sim_world *world, int topic, int queue_id, int64_t from)
{
    const struct sim_queue *queue = &world->topics[topic].queues[queue_id];
    struct rj_fetch fetch = {.queue_id = queue_id, .next_offset = from};
    fetch.topic = rj_store_topic(world->store, rj_str_of(world->topics[topic].name));
    SIM_REQUIRE(world, fetch.topic, "topic %d is gone", topic);
    struct rj_range range = rj_store_range(world->store, fetch.topic, queue_id);
    check_range(world, queue, range);
    fetch.next_offset = RJ_MAX(from, range.min);
    rj_buf bytes = {0};
    while (fetch.next_offset < range.max && !world->outcome->failure[0]) {
        fetch.queue_offset = fetch.next_offset;
        fetch.max_count = fetch.max_examined = 1 + (size_t)sim_pick(world, 200);
        fetch.max_bytes = (size_t)sim_pick(world, 20000);
        fetch.may_wait = sim_one_in(world, 2);
        rj_buf_clear(&bytes);
        rj_status rc = rj_store_fetch(world->store, &fetch, &bytes, &world->err);
        if (rc == RJ_EAGAIN && !fetch.may_wait)
            continue;
        if ((rc == RJ_ECORRUPT && sim_lost_writes(world)) || !sim_succeeded(world, rc))
            break;
        if (fetch.count == 0 || fetch.next_offset != fetch.queue_offset + (int64_t)fetch.count)
            sim_fail(world, "a queue has a gap at %" PRId64, fetch.queue_offset);
        check_records(world, queue, fetch.queue_offset, rj_buf_str(&bytes));
    }
    rj_buf_free(&bytes);
    rj_topic_release(fetch.topic);
}

/* A message whose append failed may be in the log, but only behind all that were acknowledged. */
static void adopt(struct sim_world *world, const struct rj_record *record, size_t *next_doubt)
{
    while (*next_doubt < world->doubtful.count &&
           !has_content(world, record, &world->doubtful.items[*next_doubt]))
        ++*next_doubt;
    SIM_REQUIRE(world, *next_doubt < world->doubtful.count,
                "message %" PRId64 " has come back, at log offset %" PRId64, record->born_ms,
                record->log_offset);
    struct sim_message message = world->doubtful.items[(*next_doubt)++];
    message.queue_offset = record->queue_offset;
    message.log_offset = record->log_offset;
    message.log_end = record->log_offset + record->size_bytes;
    sim_model_add(world, message);
}

static void check_log(struct sim_world *world)
{
    int64_t end = world->store->written;
    SIM_REQUIRE(world, end >= world->written,
                "the log ends at %" PRId64 ", though it was promised up to %" PRId64, end,
                world->written);
    drop_messages(world, end);
    struct rj_scan scan = {.store = world->store};
    if (world->log.count > 0)
        scan.log_offset = world->log.items[world->log.count - 1].log_end;
    scan.log_offset = RJ_MAX(scan.log_offset, world->store->log.start);
    struct rj_record record;
    rj_status rc;
    for (size_t next_doubt = 0; (rc = rj_scan_next(&scan, end, &record, &world->err)) == RJ_OK;)
        adopt(world, &record, &next_doubt);
    rj_scan_free(&scan);
    SIM_REQUIRE(world, rc == RJ_ENOTFOUND && scan.log_offset == end,
                "the log cannot be read to its end: %s", world->err.text);
    world->doubtful.count = 0;
    world->synced = world->written = end;
}

static void check_offsets(struct sim_world *world, struct rj_topic *topic, int queue_id,
                          struct sim_queue *queue)
{
    for (int group = 0; group < SIM_GROUPS; group++) {
        int64_t found = rj_store_committed_offset(world->store, sim_group(group), topic, queue_id);
        SIM_REQUIRE(world,
                    found == clamped(queue, queue->saved[group]) ||
                        (world->perhaps_saved && found == clamped(queue, queue->committed[group])),
                    "a consumer offset is %" PRId64 "; %" PRId64 " was saved, in a queue of %zu",
                    found, queue->saved[group], queue->messages.count);
        queue->saved[group] = queue->committed[group] = found;
    }
}

static void check_topic(struct sim_world *world, int index)
{
    struct sim_topic *expected = &world->topics[index];
    struct rj_topic *topic = rj_store_topic(world->store, rj_str_of(expected->name));
    if ((topic != NULL) != expected->exists ||
        (topic && topic->write_queue_count != expected->queue_count))
        sim_fail(world, "topic %d is not as it was acknowledged", index);
    for (int id = 0; topic && id < expected->queue_count; id++) {
        sim_check_queue(world, index, id, 0);
        check_offsets(world, topic, id, &expected->queues[id]);
    }
    if (topic && !world->outcome->failure[0])
        sim_check_keys(world, index);
    rj_topic_release(topic);
}

void sim_check_recovery(struct sim_world *world)
{
    world->is_indeterminate = false;
    check_log(world);
    for (int topic = 0; topic < SIM_TOPICS && !world->outcome->failure[0]; topic++)
        check_topic(world, topic);
    world->perhaps_saved = false;
}

/* All zeros where there is no file. */
static struct rj_entry stored_entry(const struct sim_world *world, const struct sim_topic *topic,
                                    int queue_id, size_t queue_offset)
{
    rj_path path;
    size_t file_bytes = (size_t)world->conf->queue_file_bytes, at = queue_offset * RJ_ENTRY_BYTES;
    rj_path_format(&path, "%s/consumequeue/%s/%d/%020zu", world->directory.text, topic->name,
                   queue_id, at - at % file_bytes);
    const struct sim_node *file = sim_disk_peek(&world->disk, path.text);
    if (!file || file->stored.size != file_bytes)
        return (struct rj_entry){0};
    return rj_entry_get(file->stored.bytes + at % file_bytes);
}

static void check_queue_files(struct sim_world *world, const struct sim_topic *topic, int queue_id)
{
    const struct sim_queue *queue = &topic->queues[queue_id];
    for (size_t at = 0; at < queue->messages.count; at++) {
        const struct sim_message *message = &world->log.items[queue->messages.items[at]];
        struct rj_entry entry = stored_entry(world, topic, queue_id, at);
        if (message->expendable && !rj_entry_is_set(entry))
            continue;
        SIM_REQUIRE(world,
                    entry.log_offset == message->log_offset &&
                        entry.log_offset + entry.size_bytes == message->log_end,
                    "the files of %s queue %d lack entry %zu", topic->name, queue_id, at);
    }
    SIM_REQUIRE(world, stored_entry(world, topic, queue_id, queue->messages.count).size_bytes == 0,
                "the files of %s queue %d go on past its end", topic->name, queue_id);
}

void sim_check_closed(struct sim_world *world)
{
    for (const struct sim_topic *topic = world->topics; topic < world->topics + SIM_TOPICS;
         topic++) {
        for (int id = 0; id < topic->queue_count; id++)
            check_queue_files(world, topic, id);
    }
}
