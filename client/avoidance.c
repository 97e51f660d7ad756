#include "client/avoidance.h"

#include <stdio.h>

struct avoided {
    int64_t until_ms;
    char name[RJ_BROKER_TEXT_MAX_BYTES + 1];
};

int64_t rj_avoidance_for_latency(int64_t latency_ms)
{
    static const struct {
        int64_t latency_ms, avoid_ms;
    } steps[] = {{15000, 30000}, {5000, 10000}, {3000, 6000}, {1800, 5000}, {550, 2000}};
    for (size_t i = 0; i < RJ_COUNT(steps); i++) {
        if (latency_ms >= steps[i].latency_ms)
            return steps[i].avoid_ms;
    }
    return 0;
}

static struct avoided *find(struct rj_avoidance *avoidance, const char *name)
{
    struct avoided *all = RJ_BUF_ITEMS(&avoidance->brokers, struct avoided);
    for (size_t i = 0; i < RJ_BUF_COUNT(&avoidance->brokers, struct avoided); i++) {
        if (strcmp(all[i].name, name) == 0)
            return &all[i];
    }
    return NULL;
}

void rj_avoid(struct rj_avoidance *avoidance, const char *broker_name, int64_t until_ms)
{
    struct avoided *broker = find(avoidance, broker_name);
    if (broker) {
        broker->until_ms = RJ_MAX(broker->until_ms, until_ms);
        return;
    }
    broker = RJ_BUF_PUSH(&avoidance->brokers, struct avoided);
    avoidance->brokers.failed = false;
    if (broker) {
        broker->until_ms = until_ms;
        snprintf(broker->name, sizeof broker->name, "%s", broker_name);
    }
}

static void forgive(struct rj_avoidance *avoidance, int64_t now_ms)
{
    struct avoided *all = RJ_BUF_ITEMS(&avoidance->brokers, struct avoided);
    size_t count = RJ_BUF_COUNT(&avoidance->brokers, struct avoided);
    for (size_t i = count; i-- > 0;) {
        if (all[i].until_ms <= now_ms)
            all[i] = all[--count];
    }
    avoidance->brokers.size = count * sizeof *all;
}

const rj_message_queue *rj_next_queue(struct rj_avoidance *avoidance, const struct rj_route *route,
                                      size_t *turn, const char *failed_broker, int64_t now_ms)
{
    forgive(avoidance, now_ms);
    size_t count = route->write_queue_count, best = 0;
    RJ_ASSERT(count > 0);
    int64_t best_until_ms = INT64_MAX;
    const char *judged = NULL;
    for (size_t step = 0; step < count && best_until_ms > 0; step++) {
        const char *name = route->write_queues[(*turn + step) % count].broker_name;
        if (name == judged)
            continue;
        judged = name;
        const struct avoided *avoided = find(avoidance, name);
        int64_t until_ms = avoided ? avoided->until_ms : 0;
        if (until_ms < best_until_ms && !(failed_broker && strcmp(name, failed_broker) == 0)) {
            best = step;
            best_until_ms = until_ms;
        }
    }
    *turn += best + 1;
    return &route->write_queues[(*turn - 1) % count];
}

void rj_avoidance_free(struct rj_avoidance *avoidance)
{
    rj_buf_free(&avoidance->brokers);
}
