/* The metrics of what has come in and gone out. */
#include "frontends/core/checks.h"
#include "frontends/core/groups.h"
#include "frontends/core/meters.h"
#include "frontends/core/topics.h"
#include "frontends/http/metrics.h"

static const struct {
    enum rj_count count;
    const char *name, *help;
} totals[] = {
    {RJ_COUNT_MESSAGES_IN, "ramjet_received_messages_total", "Messages stored, each counted once."},
    {RJ_COUNT_BYTES_IN, "ramjet_received_bytes_total", "Their size as stored."},
    {RJ_COUNT_MESSAGES_OUT, "ramjet_pulled_messages_total", "Messages given to pulls."},
    {RJ_COUNT_BYTES_OUT, "ramjet_pulled_bytes_total", "Their size as stored."},
    {RJ_COUNT_FAILED_WRITES, "ramjet_failed_writes_total", "Messages that the store did not take."},
    {RJ_COUNT_SENDS_UNSAFE, "ramjet_unconfirmed_sends_total",
     "Sends that were stored, but that the disk or the slaves did not confirm in time."},
    {RJ_COUNT_RETRIES, "ramjet_retried_messages_total", "Messages that reached a retry topic."},
    {RJ_COUNT_DEAD_LETTERS, "ramjet_dead_letters_total", "Messages that became dead letters."},
    {RJ_COUNT_ROLLBACKS, "rocketmq_rollback_messages_total", "Half messages rolled back."},
};

static const char *const message_types[RJ_ARRIVAL_KINDS] = {[RJ_ARRIVED_AT_ONCE] = "normal",
                                                            [RJ_ARRIVED_DELAYED] = "delay",
                                                            [RJ_ARRIVED_COMMITTED] = "transaction"};

struct traffic {
    const rj_core *core;
    const struct rj_caller *caller;
    struct rj_family messages_in, bytes_in, messages_out, bytes_out, commits, dead_letters;
};

static void note_dead_letters(struct traffic *traffic, rj_str group, int64_t count)
{
    rj_family_add(&traffic->dead_letters, (double)count,
                  RJ_LABELS({"consumer_group", group},
                            rj_flag_label("is_system", rj_groups_is_built_in(group))));
}

static void note_topic(void *context, rj_str topic, const struct rj_in_out *flows,
                       const struct rj_flow arrivals[RJ_ARRIVAL_KINDS])
{
    struct traffic *traffic = context;
    if (rj_access_use_topic(traffic->caller, topic, NULL))
        return;
    bool is_system = rj_topics_is_system(traffic->core, topic);
    for (int kind = 0; kind < RJ_ARRIVAL_KINDS; kind++) {
        if (arrivals[kind].messages == 0)
            continue;
        const struct rj_label *labels =
            RJ_LABELS(rj_flag_label("is_system", is_system),
                      {"message_type", rj_str_of(message_types[kind])}, {"topic", topic});
        rj_family_add(&traffic->messages_in, (double)arrivals[kind].messages, labels);
        rj_family_add(&traffic->bytes_in, (double)arrivals[kind].bytes, labels);
    }
    int64_t commit_count = arrivals[RJ_ARRIVED_COMMITTED].messages;
    if (commit_count > 0 && !rj_str_equal(topic, RJ_STR(RJ_TOPIC_HALVES)) &&
        !rj_str_equal(topic, RJ_STR(RJ_TOPIC_GIVEN_UP)))
        rj_family_add(&traffic->commits, (double)commit_count, RJ_LABELS({"topic", topic}));
    rj_str owner = rj_str_after(topic, RJ_DEAD_LETTER_PREFIX);
    if (flows->in.total.messages > 0 && owner.data)
        note_dead_letters(traffic, owner, flows->in.total.messages);
}

static void note_group(void *context, rj_str group, rj_str topic, const struct rj_traffic *out)
{
    struct traffic *traffic = context;
    if (rj_access_subscribe(traffic->caller, topic, group, NULL))
        return;
    bool is_system = rj_topics_is_system(traffic->core, topic) || rj_groups_is_built_in(group);
    const struct rj_label *labels = RJ_LABELS(
        {"consumer_group", group}, rj_flag_label("is_system", is_system), {"topic", topic});
    rj_family_add(&traffic->messages_out, (double)out->total.messages, labels);
    rj_family_add(&traffic->bytes_out, (double)out->total.bytes, labels);
}

rj_status rj_expose_traffic(struct rj_scrape *scrape, rj_error *err)
{
    struct rj_exposition *page = &scrape->page;
    rj_core *core = scrape->core;
    for (size_t i = 0; i < RJ_COUNT(totals); i++)
        rj_expose(page, totals[i].name, (double)rj_meters_count(core, totals[i].count),
                  totals[i].help);
    rj_expose_seconds(page, "ramjet_send_latency_seconds", rj_meters_send_latency(core),
                      "The time from taking a send in to answering it.");
    struct rj_family empty = {.page = page};
    struct traffic traffic = {core, &scrape->exchange->caller, empty, empty, empty, empty, empty,
                              empty};
    rj_status rc =
        rj_meters_each(core, (struct rj_meters_visitor){note_topic, note_group}, &traffic, err);
    rj_expose_family(&traffic.messages_in, "rocketmq_messages_in_total",
                     "Messages stored in a topic.");
    rj_expose_family(&traffic.bytes_in, "rocketmq_throughput_in_total", "Their bytes as stored.");
    rj_expose_family(&traffic.messages_out, "rocketmq_messages_out_total",
                     "Messages that a group has pulled from a topic.");
    rj_expose_family(&traffic.bytes_out, "rocketmq_throughput_out_total", "Their bytes as stored.");
    rj_expose_family(&traffic.commits, "rocketmq_commit_messages_total",
                     "Half messages committed.");
    rj_expose_family(&traffic.dead_letters, "rocketmq_send_to_dlq_messages_total",
                     "Messages that became a group's dead letters.");
    return rc;
}
