/* How the broker is doing, as Apache's tools ask for it. A figure of Apache's that we do not
 * measure is left out. */
#include "common/clock.h"
#include "common/json.h"
#include "frontends/core/courier.h"
#include "frontends/core/history.h"
#include "frontends/core/meters.h"
#include "frontends/core/role.h"
#include "frontends/core/vitals.h"
#include "frontends/native/handlers.h"

/* Apache's table holds only strings. These need no escaping. */
#define PUT_TEXT(out, key, format, ...) \
    (rj_json_key(out, rj_str_of(key)), rj_buf_printf(out, "\"" format "\"", __VA_ARGS__))

static void put_figure(rj_buf *out, const char *key, int64_t value)
{
    PUT_TEXT(out, key, "%" PRId64, value);
}

static void put_identity(rj_buf *out, const rj_core *core)
{
    rj_json_put_str(out, "brokerActive", rj_str_of(rj_role_is_master(core) ? "true" : "false"));
    put_figure(out, "brokerVersion", RJ_VERSION_OURS);
    rj_json_put_str(out, "brokerVersionDesc", RJ_STR(RJ_VERSION_OURS_NAME));
    rj_json_put_str(out, "ramjetVersion", RJ_STR(PACKAGE_VERSION));
    put_figure(out, "bootTimestamp", rj_meters_started_ms(core));
    int seconds = (int)(RJ_MAX(rj_wall_ms() - rj_meters_started_ms(core), 0) / 1000);
    PUT_TEXT(out, "runtime", "[ %d days, %d hours, %d minutes, %d seconds ]", seconds / 86400,
             seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

static void put_disk(rj_buf *out, const char *ratio_key, const char *free_key, struct rj_space disk)
{
    int64_t total_bytes = disk.used_bytes + disk.available_bytes;
    if (total_bytes <= 0)
        return;
    PUT_TEXT(out, ratio_key, "%.4f", (double)disk.used_bytes / (double)total_bytes);
    put_figure(out, free_key, disk.available_bytes);
}

static void put_store(rj_buf *out, const struct rj_vitals *vitals)
{
    put_figure(out, "commitLogMinOffset", vitals->min_log_offset);
    put_figure(out, "commitLogMaxOffset", vitals->max_log_offset);
    if (vitals->oldest_store_ms >= 0)
        put_figure(out, "earliestMessageTimeStamp", vitals->oldest_store_ms);
    put_figure(out, "storeBytes", vitals->store_bytes);
    put_figure(out, "pageCacheLockTimeMills", vitals->writing_ms);
    put_disk(out, "commitLogDiskRatio", "commitLogDiskFreeBytes", vitals->log_disk);
    put_disk(out, "consumeQueueDiskRatio", "consumeQueueDiskFreeBytes", vitals->queue_disk);
    if (*vitals->refusal.text)
        rj_json_put_str(out, "sendRefusal", rj_str_of(vitals->refusal.text));
}

static void put_rates(rj_buf *out, rj_core *core)
{
    struct rj_throughput brief = rj_history_rates(core, 10), middle = rj_history_rates(core, 60),
                         longest = rj_history_rates(core, 600);
#define PUT_RATES(key, field) \
    PUT_TEXT(out, key, "%.2f %.2f %.2f", brief.field, middle.field, longest.field)
    PUT_RATES("putTps", appended);
    PUT_RATES("getFoundTps", pulls_found);
    PUT_RATES("getMissTps", pulls_empty);
    PUT_RATES("getTransferredTps", messages_out);
    PUT_RATES("getTransferedTps", messages_out); /* As 4.9 spells it. */
#undef PUT_RATES
    PUT_TEXT(out, "getTotalTps", "%.2f %.2f %.2f", brief.pulls_found + brief.pulls_empty,
             middle.pulls_found + middle.pulls_empty, longest.pulls_found + longest.pulls_empty);
    PUT_TEXT(out, "timerEnqueueTps", "%.2f", brief.timers_set);
    PUT_TEXT(out, "timerDequeueTps", "%.2f", brief.timers_delivered);
}

static void put_totals(rj_buf *out, rj_core *core, const struct rj_vitals *vitals)
{
    struct rj_mornings mornings = rj_history_mornings(core);
    put_figure(out, "msgPutTotalYesterdayMorning", (int64_t)mornings.yesterday.appended);
    put_figure(out, "msgPutTotalTodayMorning", (int64_t)mornings.today.appended);
    put_figure(out, "msgPutTotalTodayNow", vitals->appended_count);
    put_figure(out, "msgGetTotalYesterdayMorning", (int64_t)mornings.yesterday.messages_out);
    put_figure(out, "msgGetTotalTodayMorning", (int64_t)mornings.today.messages_out);
    put_figure(out, "msgGetTotalTodayNow", rj_meters_count(core, RJ_COUNT_MESSAGES_OUT));
}

static void put_sends(rj_buf *out, const rj_core *core)
{
    int64_t count = rj_meters_count(core, RJ_COUNT_MESSAGES_IN),
            bytes = rj_meters_count(core, RJ_COUNT_BYTES_IN);
    put_figure(out, "putMessageTimesTotal", count);
    put_figure(out, "putMessageSizeTotal", bytes);
    PUT_TEXT(out, "putMessageAverageSize", "%.1f", (double)bytes / (double)RJ_MAX(count, 1));
    put_figure(out, "putMessageFailedTimes", rj_meters_count(core, RJ_COUNT_FAILED_WRITES));
    struct rj_durations_seen none = {0}, sends = rj_meters_send_latency(core);
    if (sends.count == 0)
        return;
    PUT_TEXT(out, "putLatency99", "%.2f", rj_latencies_quantile_ms(&none, &sends, 0.99));
    PUT_TEXT(out, "putLatency999", "%.2f", rj_latencies_quantile_ms(&none, &sends, 0.999));
}

static void put_backlogs(rj_buf *out, const struct rj_native *server, int64_t timer_count)
{
    rj_core *core = server->setup.core;
    struct rj_pool_backlog sends = rj_pool_backlog(server->provider),
                           pulls = rj_pool_backlog(core->readers);
    put_figure(out, "sendThreadPoolQueueSize", sends.count);
    put_figure(out, "sendThreadPoolQueueHeadWaitTimeMills", sends.wait_ms);
    put_figure(out, "pullThreadPoolQueueSize", pulls.count);
    put_figure(out, "pullThreadPoolQueueHeadWaitTimeMills", pulls.wait_ms);
    struct rj_lateness lateness = rj_couriers_lateness(core);
    put_figure(out, "timerCongestNum", timer_count);
    put_figure(out, "timerOffsetBehind", lateness.unread_timers);
    put_figure(out, "timerReadBehind", lateness.overdue_ms / 1000);
}

rj_refusal rj_handle_runtime_info(struct rj_call *call)
{
    struct rj_vitals vitals;
    rj_vitals_take(call->core, &vitals);
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_object(&body, "table");
    put_identity(&body, call->core);
    put_store(&body, &vitals);
    put_rates(&body, call->core);
    put_totals(&body, call->core, &vitals);
    put_sends(&body, call->core);
    put_backlogs(&body, call->session->home->server, vitals.timers);
    rj_json_close_object(&body);
    rj_json_close_object(&body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

static struct rj_traffic into_topic(rj_core *core, rj_str topic)
{
    return rj_meters_of_topic(core, topic).in;
}

/* The key is TOPIC@GROUP. */
static struct rj_traffic out_to_group(rj_core *core, rj_str key)
{
    rj_str topic = RJ_NO_STR;
    rj_str_split(&key, RJ_STR("@"), &topic);
    return rj_meters_of_group(core, key, topic);
}

static struct rj_in_out of_cluster(rj_core *core, rj_str name)
{
    return rj_str_equal(name, rj_str_of(core->conf->cluster_name)) ? rj_meters_of_broker(core)
                                                                   : (struct rj_in_out){0};
}

static struct rj_traffic into_broker(rj_core *core, rj_str cluster)
{
    return of_cluster(core, cluster).in;
}

static struct rj_traffic out_of_broker(rj_core *core, rj_str cluster)
{
    return of_cluster(core, cluster).out;
}

static const struct statistic {
    const char *name;
    struct rj_traffic (*read)(rj_core *core, rj_str key);
    bool in_bytes;
} statistics[] = {
    {"TOPIC_PUT_NUMS", into_topic, false},   {"TOPIC_PUT_SIZE", into_topic, true},
    {"GROUP_GET_NUMS", out_to_group, false}, {"GROUP_GET_SIZE", out_to_group, true},
    {"BROKER_PUT_NUMS", into_broker, false}, {"BROKER_GET_NUMS", out_of_broker, false},
};

static void put_span(rj_buf *out, const char *key, struct rj_recent recent, bool in_bytes)
{
    rj_json_open_object(out, key);
    rj_json_put_int(out, "sum", in_bytes ? recent.flow.bytes : recent.flow.messages);
    rj_json_key(out, RJ_STR("tps"));
    rj_buf_printf(out, "%.4f", in_bytes ? recent.bytes_per_second : recent.messages_per_second);
    rj_json_close_object(out);
}

rj_refusal rj_handle_traffic(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "statsName"), key = rj_need_str(&call->in, "statsKey");
    RJ_REQUIRE_FIELDS(call);
    const struct statistic *found = statistics, *end = statistics + RJ_COUNT(statistics);
    while (found < end && !rj_str_equal(rj_str_of(found->name), name))
        found++;
    if (found == end)
        return rj_refuse(call->err, RJ_REFUSED_FAULT, "this broker keeps no statistic \"%.*s\"",
                         RJ_SHOW(name));
    struct rj_traffic traffic = found->read(call->core, key);
    rj_buf body = {0};
    rj_json_begin(&body);
    put_span(&body, "statsDay", traffic.last[RJ_SPAN_DAY], found->in_bytes);
    put_span(&body, "statsHour", traffic.last[RJ_SPAN_HOUR], found->in_bytes);
    put_span(&body, "statsMinute", traffic.last[RJ_SPAN_MINUTE], found->in_bytes);
    rj_json_close_object(&body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}
