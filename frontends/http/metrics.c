/* The route for Prometheus, and the metrics of the broker as a whole. */
#include "frontends/http/metrics.h"

#include "frontends/core/courier.h"
#include "frontends/core/health.h"
#include "frontends/core/meters.h"
#include "frontends/core/vitals.h"
#include "frontends/http/routes.h"
#include "ha/status.h"
#include "storage/replica.h"
#include "storage/space.h"

static void expose_state(struct rj_scrape *scrape)
{
    struct rj_exposition *page = &scrape->page;
    rj_core *core = scrape->core;
    struct rj_family build = {.page = page};
    rj_family_add(&build, 1, RJ_LABELS({"version", RJ_STR(PACKAGE_VERSION)}));
    rj_expose_family(&build, "ramjet_build_info", "The release, in a label.");
    rj_expose(page, "ramjet_start_time_seconds", (double)rj_meters_started_ms(core) / 1000,
              "When the counters began, since 1970.");
    rj_expose(page, "ramjet_alive", !rj_health_check_alive(core, NULL), "1 while /healthz passes.");
    rj_expose(page, "ramjet_ready", !rj_check_serving(scrape->exchange->setup, NULL),
              "1 while /readyz passes.");
    rj_expose(page, "rocketmq_broker_permission", (double)core->conf->permission,
              "The setting brokerPermission.");
    rj_expose(page, "rocketmq_topic_number", (double)rj_store_topic_count(core->store),
              "Topics, the broker's own among them.");
}

static void expose_apache_storage(struct rj_scrape *scrape, const struct rj_vitals *vitals)
{
    rj_core *core = scrape->core;
    const struct rj_label *node = scrape->page.labels;
    struct rj_exposition page = scrape->page;
    page.labels = RJ_LABELS(node[0], node[1], node[2], {"storage_medium", RJ_STR("disk")},
                            {"storage_type", RJ_STR("local")});
    rj_expose(&page, "rocketmq_storage_size_bytes", (double)vitals->log_disk.used_bytes,
              "What is used of the log's disk, by anyone.");
    rj_expose(&page, "rocketmq_storage_flush_behind_bytes", (double)vitals->unsynced_bytes,
              "Log that is written, but not yet synced.");
    int64_t age_ms = rj_store_now_ms(core->store) - vitals->oldest_store_ms;
    rj_expose(&page, "rocketmq_storage_message_reserve_time",
              vitals->oldest_store_ms < 0 ? 0 : (double)RJ_MAX(age_ms, 0),
              "The age of the oldest message, in milliseconds.");
    rj_expose(&page, "rocketmq_timing_messages", (double)vitals->timers,
              "Timed messages that wait.");
    rj_expose(&page, "rocketmq_timer_enqueue_total",
              (double)rj_meters_count(core, RJ_COUNT_TIMERS_SET), "Timed messages taken in.");
    rj_expose(&page, "rocketmq_timer_dequeue_total",
              (double)rj_meters_count(core, RJ_COUNT_TIMERS_DELIVERED),
              "Timed messages delivered.");
    struct rj_lateness lateness = rj_couriers_lateness(core);
    rj_expose(&page, "rocketmq_timer_enqueue_lag", (double)lateness.unread_timers,
              "Timed messages whose time is yet to be read.");
    rj_expose(&page, "rocketmq_timer_dequeue_latency", (double)lateness.overdue_ms,
              "How late the delivery of timed and delayed messages is, in milliseconds.");
}

static void expose_store(struct rj_scrape *scrape, const struct rj_vitals *vitals)
{
    struct rj_exposition *page = &scrape->page;
    rj_core *core = scrape->core;
    rj_expose(page, "rocketmq_half_messages", (double)vitals->halves,
              "Half messages that wait for a verdict.");
    rj_expose(page, "ramjet_delayed_messages", (double)vitals->delays,
              "Messages that wait at a delay level, retries among them.");
    rj_expose(page, "ramjet_store_bytes", (double)vitals->store_bytes,
              "The store's size, which storeMaxBytes limits.");
    rj_expose(page, "ramjet_unconsumed_deleted_messages_total", (double)vitals->lost_count,
              "Messages that retention has deleted before a group had consumed them.");
    rj_expose(page, "ramjet_log_damaged", rj_store_log_state(core->store).is_damaged,
              "1 once a read has met a bad record.");
    rj_expose_seconds(page, "ramjet_flush_latency_seconds", rj_meters_flush_latency(core),
                      "The time that each sync of the log took.");
    rj_expose(page, "ramjet_disk_stall_seconds", (double)rj_vitals_stall_ms(core) / 1000,
              "How long the log's write or sync that is under way has taken.");
}

static void expose_disks(struct rj_scrape *scrape, const struct rj_vitals *vitals)
{
    struct rj_exposition *page = &scrape->page;
    struct rj_disk_use use = rj_space_disk_use(scrape->core->store);
    rj_expose(page, "ramjet_disk_used_ratio", use.used_percent / 100,
              "How full the log's disk is, from 0 to 1.");
    struct rj_family marks = {.page = page}, room = {.page = page};
    rj_family_add(&marks, use.clean_percent / 100, RJ_LABELS({"action", RJ_STR("clean")}));
    rj_family_add(&marks, use.force_percent / 100, RJ_LABELS({"action", RJ_STR("force")}));
    rj_family_add(&marks, use.refuse_percent / 100, RJ_LABELS({"action", RJ_STR("refuse")}));
    rj_expose_family(
        &marks, "ramjet_disk_watermark_ratio",
        "Past these, expired messages go at once, the oldest go, and sends are refused.");
    rj_family_add(&room, (double)vitals->log_disk.available_bytes,
                  RJ_LABELS({"disk", RJ_STR("log")}));
    rj_family_add(&room, (double)vitals->queue_disk.available_bytes,
                  RJ_LABELS({"disk", RJ_STR("queues")}));
    rj_expose_family(&room, "ramjet_disk_free_bytes", "Free space on the store's disks.");
}

struct slaves {
    struct rj_family lags;
    int in_sync_count;
};

static void note_slave(void *context, const char *address, int64_t lag_bytes, bool is_in_sync)
{
    struct slaves *slaves = context;
    rj_family_add(&slaves->lags, (double)lag_bytes, RJ_LABELS({"slave", rj_str_of(address)}));
    slaves->in_sync_count += is_in_sync;
}

static void expose_replication(struct rj_scrape *scrape)
{
    struct rj_exposition *page = &scrape->page;
    rj_ha *ha = scrape->core->setup.ha;
    bool is_master = rj_ha_is_master(ha);
    rj_expose(page, "ramjet_master", is_master, "1 on a master, 0 on a slave.");
    rj_expose(page, "ramjet_epoch", (double)ha->term, "Rises with each change of master.");
    struct slaves slaves = {.lags.page = page};
    rj_ha_each_slave(ha, note_slave, &slaves);
    rj_expose_family(&slaves.lags, "ramjet_replication_lag_bytes",
                     "On a master, the log that each connected slave lacks.");
    rj_expose(page, "ramjet_slaves_in_sync", slaves.in_sync_count,
              "On a master, the slaves that keep up.");
    rj_expose(page, "ramjet_slaves_lacking", ha->role == RJ_SYNC_MASTER && !ha->has_quorum,
              "1 on a master with fewer slaves in sync than its sends wait for.");
    rj_expose(page, "ramjet_master_connected", !is_master && rj_ha_upstream(ha).is_connected,
              "1 on a slave that is connected to its master.");
}

rj_refusal rj_serve_metrics(struct rj_exchange *exchange)
{
    rj_core *core = exchange->core;
    struct rj_scrape scrape = {
        .page = {.out = &exchange->out,
                 .labels = RJ_LABELS({"cluster", rj_str_of(core->conf->cluster_name)},
                                     {"node_id", rj_str_of(core->conf->broker_name)},
                                     {"node_type", RJ_STR("broker")}),
                 .series_max = (size_t)exchange->setup->conf->series_max},
        .exchange = exchange,
        .core = core};
    struct rj_vitals vitals;
    rj_vitals_take(core, &vitals);
    expose_state(&scrape);
    expose_apache_storage(&scrape, &vitals);
    expose_store(&scrape, &vitals);
    expose_disks(&scrape, &vitals);
    expose_replication(&scrape);
    RJ_REQUIRE(rj_refusal_of(rj_expose_traffic(&scrape, &exchange->err)));
    RJ_REQUIRE(rj_refusal_of(rj_expose_clients(&scrape, &exchange->err)));
    RJ_REQUIRE(rj_refusal_of(rj_expose_lag(&scrape, &exchange->err)));
    rj_expose(&scrape.page, "ramjet_omitted_series", (double)scrape.page.omitted_count,
              "Series that a limit has kept out of this answer.");
    exchange->content_type = RJ_EXPOSITION_TYPE;
    return RJ_ACCEPTED;
}
