#include "storage/apache_pending.h"

#include "storage/apache_files.h"
#include "storage/offsets.h"

#define HALF_TOPIC RJ_STR("RMQ_SYS_TRANS_HALF_TOPIC")
#define HALF_GROUP RJ_STR("CID_RMQ_SYS_TRANS")
#define TIMER_TOPIC RJ_STR("rmq_sys_wheel_timer")

int64_t rj_apache_due_ms(const struct rj_record *record)
{
    static const int64_t level_seconds[] = {1,   5,   10,  30,  60,  120,  180,  240,  300,
                                            360, 420, 480, 540, 600, 1200, 1800, 3600, 7200};
    size_t level = RJ_MIN((size_t)record->queue_id, RJ_COUNT(level_seconds) - 1);
    return RJ_MIN(record->store_ms, INT64_MAX / 2) + 1000 * level_seconds[level];
}

static int64_t count_from(const struct rj_queue *queue, int64_t queue_offset)
{
    return queue ? RJ_MAX(0, queue->entries.next - RJ_MAX(queue_offset, queue->entries.floor)) : 0;
}

static int64_t count_delayed(rj_store *store)
{
    const struct rj_topic *topic = rj_topic_find(store, RJ_SCHEDULE_TOPIC);
    if (!topic)
        return 0;
    struct rj_apache_json delivered; /* Without it, all count. */
    (void)rj_apache_json_load(store, RJ_APACHE_DELAYS, &(rj_logger){0}, &delivered, NULL);
    int64_t count = 0;
    RJ_QUEUES_EACH (queue, topic) {
        char level[RJ_INT_TEXT_MAX + 1];
        *rj_put_int(level, queue->id + 1) = '\0';
        count += count_from(queue, rj_json_int(delivered.table, level, 0));
    }
    json_decref(delivered.root);
    return count;
}

static int64_t count_halves(rj_store *store)
{
    struct rj_topic *topic = rj_topic_find(store, HALF_TOPIC);
    if (!topic)
        return 0;
    return count_from(rj_queue_find(topic, 0),
                      rj_store_committed_offset(store, HALF_GROUP, topic, 0));
}

static int64_t count_all(const struct rj_topic *topic)
{
    int64_t count = 0;
    RJ_QUEUES_EACH (queue, topic)
        count += count_from(queue, 0);
    return count;
}

static void warn_of(rj_store *store, int64_t count, const char *kind)
{
    if (count > 0)
        rj_log(store->logger, RJ_LOG_WARN,
               "up to %" PRId64 " %s messages are pending; Ramjet keeps them until they expire, "
               "but only Apache's broker delivers them",
               count, kind);
}

void rj_apache_warn_of_pending(rj_store *store)
{
    const struct rj_topic *timers = rj_topic_find(store, TIMER_TOPIC);
    warn_of(store, count_delayed(store), "delayed");
    warn_of(store, count_halves(store), "transactional");
    warn_of(store, timers ? count_all(timers) : 0, "timed");
    if (store->conf->apache_compatibility != RJ_APACHE_4_9)
        return;
    RJ_HASH_EACH (struct rj_topic, topic, store->topics) {
        if ((topic == timers || topic->name.size > RJ_TOPIC_MAX_BYTES) && count_all(topic) > 0)
            rj_log_limited(store->logger, &store->complaints, RJ_LOG_WARN,
                           "despite apacheCompatibility, Apache 4.9 cannot %s the messages that "
                           "are already in %s",
                           topic == timers ? "deliver" : "read", topic->name.data);
    }
}
