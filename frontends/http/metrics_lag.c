/* The metrics of how far groups are behind. */
#include "common/clock.h"
#include "frontends/core/groups.h"
#include "frontends/core/lag.h"
#include "frontends/core/topics.h"
#include "frontends/http/metrics.h"
#include "storage/fetch.h"

/* A lag's age takes a read for each queue, perhaps from the disk, and a scrape has a timeout. */
enum { READING_MAX_NS = 1000000000 };

struct lags {
    struct rj_scrape *scrape;
    struct rj_family of_queues, of_topics, ages;
    int64_t reading_ns;

    /* Of the group and topic under way. */
    int64_t sum, age_ms;
    bool is_age_unknown;
};

static void note_age(struct lags *lags, const struct rj_lag *lag)
{
    if (lags->reading_ns > READING_MAX_NS) {
        lags->is_age_unknown = true;
        return;
    }
    rj_store *store = lags->scrape->core->store;
    int64_t began_ns = rj_monotonic_ns(), store_ms;
    struct rj_topic *topic = rj_store_topic(store, lag->topic);
    if (topic && rj_store_time_at(store, topic, lag->queue_id, lag->max_offset - lag->lag,
                                  &store_ms, NULL) == RJ_OK)
        lags->age_ms = RJ_MAX(lags->age_ms, rj_store_now_ms(store) - store_ms);
    else
        lags->is_age_unknown = true;
    rj_topic_release(topic);
    lags->reading_ns += rj_monotonic_ns() - began_ns;
}

static void end_topic(struct lags *lags, rj_str group, rj_str topic)
{
    bool is_system = rj_topics_is_system(lags->scrape->core, topic) || rj_groups_is_built_in(group);
    const struct rj_label *labels =
        RJ_LABELS({"consumer_group", group},
                  rj_flag_label("is_retry", rj_str_starts_with(topic, RJ_RETRY_PREFIX)),
                  rj_flag_label("is_system", is_system), {"topic", topic});
    rj_family_add(&lags->of_topics, (double)lags->sum, labels);
    if (lags->is_age_unknown)
        lags->scrape->page.omitted_count++;
    else
        rj_family_add(&lags->ages, (double)lags->age_ms, labels);
    lags->sum = lags->age_ms = 0;
    lags->is_age_unknown = false;
}

static void note_queue(void *context, const struct rj_lag *lag)
{
    struct lags *lags = context;
    if (rj_access_subscribe(&lags->scrape->exchange->caller, lag->topic, lag->group, NULL))
        return;
    char digits[RJ_INT_TEXT_MAX];
    rj_str queue_id = {digits, (size_t)(rj_put_int(digits, lag->queue_id) - digits)};
    rj_family_add(
        &lags->of_queues, (double)lag->lag,
        RJ_LABELS({"consumer_group", lag->group}, {"topic", lag->topic}, {"queue_id", queue_id}));
    lags->sum += lag->lag;
    if (lag->lag > 0)
        note_age(lags, lag);
    if (lag->is_last)
        end_topic(lags, lag->group, lag->topic);
}

rj_status rj_expose_lag(struct rj_scrape *scrape, rj_error *err)
{
    struct rj_family empty = {.page = &scrape->page};
    struct lags lags = {.scrape = scrape, .of_queues = empty, .of_topics = empty, .ages = empty};
    rj_status rc = rj_lag_each(scrape->core, RJ_NO_STR, RJ_NO_STR, note_queue, &lags, err);
    rj_expose_family(&lags.of_topics, "rocketmq_consumer_lag_messages",
                     "Messages of a topic past a group's committed offsets.");
    rj_expose_family(&lags.ages, "rocketmq_consumer_lag_latency",
                     "The age of the oldest of them, in milliseconds.");
    rj_expose_family(&lags.of_queues, "ramjet_queue_lag_messages",
                     "Messages of a queue past a group's committed offset.");
    return rc;
}
