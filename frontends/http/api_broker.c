/* The routes that describe the broker as a whole. */
#include "frontends/core/dead_letters.h"
#include "frontends/core/history.h"
#include "frontends/core/lag.h"
#include "frontends/core/members.h"
#include "frontends/core/topics.h"
#include "frontends/http/routes.h"
#include "ha/status.h"
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/replica.h"
#include "storage/space.h"

rj_refusal rj_api_session(struct rj_exchange *exchange)
{
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_put_str(out, "brokerName", rj_str_of(exchange->core->conf->broker_name));
    rj_json_put_str(out, "cluster", rj_str_of(exchange->core->conf->cluster_name));
    rj_json_put_str(out, "version", RJ_STR(PACKAGE_VERSION));
    rj_json_put_bool(out, "acl", rj_access_is_on(exchange->core));
    rj_json_put_given(out, "account", rj_caller_name(&exchange->caller));
    rj_json_put_bool(out, "admin", !rj_access_admin(&exchange->caller, NULL));
    rj_json_close_object(out);
    return RJ_ACCEPTED;
}

/* Of what users have made. */
struct census {
    rj_core *core;
    const struct rj_caller *caller;
    int64_t topics, groups, consumers, dead_letters;
};

static void count_topic(void *context, const struct rj_topic_conf *topic)
{
    struct census *census = context;
    census->topics += !rj_topics_is_system(census->core, topic->name);
}

static void count_member(void *count, const struct rj_member *member)
{
    (void)member;
    ++*(int64_t *)count;
}

static void count_group(void *context, rj_str name)
{
    struct census *census = context;
    census->groups += !rj_groups_is_built_in(name);
    /* They call for action, so only those count that the caller can act on. */
    if (!rj_access_subscribe(census->caller, RJ_NO_STR, name, NULL))
        census->dead_letters += rj_dead_letters_count(census->core, name).waiting;
    (void)rj_members_each(census->core, name, count_member, &census->consumers, NULL);
}

static void put_store(rj_store *store, rj_buf *out)
{
    rj_error problem;
    if (rj_store_health(store, &problem) != RJ_OK || rj_space_admit(store, &problem) != RJ_OK)
        rj_json_put_str(out, "problem", rj_str_of(problem.text));
    int64_t oldest_ms;
    if (rj_store_oldest_ms(store, &oldest_ms, NULL) == RJ_OK)
        rj_json_put_int(out, "oldestMs", oldest_ms);
    struct rj_log_state log = rj_store_log_state(store);
    rj_json_put_int(out, "logBytes", log.written - log.start);
    rj_json_put_int(out, "storeBytes", rj_space_store_bytes(store));
    struct rj_disk_use disk = rj_space_disk_use(store);
    rj_json_open_object(out, "disk");
    rj_json_put_int(out, "usedBytes", disk.used_bytes);
    rj_json_put_int(out, "totalBytes", disk.total_bytes);
    rj_json_put_real(out, "cleanPercent", disk.clean_percent);
    rj_json_put_real(out, "forcePercent", disk.force_percent);
    rj_json_put_real(out, "refusePercent", disk.refuse_percent);
    rj_json_close_object(out);
}

rj_refusal rj_api_overview(struct rj_exchange *exchange)
{
    rj_core *core = exchange->core;
    struct census census = {.core = core, .caller = &exchange->caller};
    rj_store_each_topic(core->store, RJ_NO_STR, count_topic, &census);
    RJ_REQUIRE(rj_refusal_of(rj_groups_each(core, count_group, &census, &exchange->err)));
    pthread_mutex_lock(&core->groups_lock);
    size_t producer_count = core->producer_count;
    pthread_mutex_unlock(&core->groups_lock);
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_put_str(out, "address", rj_str_of(exchange->setup->address));
    rj_json_put_str(out, "role", rj_str_of(rj_role_name(core->setup.ha->role)));
    rj_json_put_int(out, "topics", census.topics);
    rj_json_put_int(out, "groups", census.groups);
    rj_json_put_int(out, "consumers", census.consumers);
    rj_json_put_int(out, "producers", (int64_t)producer_count);
    rj_json_put_int(out, "lag", rj_lag_sum(core, RJ_NO_STR, RJ_NO_STR));
    rj_json_put_int(out, "deadLetters", census.dead_letters);
    put_store(core->store, out);
    rj_json_close_object(out);
    return RJ_ACCEPTED;
}

static void put_known(rj_buf *out, const char *key, double value)
{
    if (value >= 0)
        rj_json_put_real(out, key, value);
}

static void put_sample(const struct rj_sample *sample, rj_buf *out)
{
    rj_json_open_object(out, NULL);
    rj_json_put_int(out, "timeMs", sample->wall_ms);
    put_known(out, "messagesIn", sample->messages_in);
    put_known(out, "messagesOut", sample->messages_out);
    put_known(out, "bytesIn", sample->bytes_in);
    put_known(out, "bytesOut", sample->bytes_out);
    put_known(out, "sendP50Ms", sample->send_p50_ms);
    put_known(out, "sendP99Ms", sample->send_p99_ms);
    put_known(out, "flushMs", sample->flush_p50_ms);
    put_known(out, "diskPercent", 100.0 * sample->disk_ratio);
    if (sample->lag >= 0)
        rj_json_put_int(out, "lag", sample->lag);
    rj_json_close_object(out);
}

rj_refusal rj_api_history(struct rj_exchange *exchange)
{
    int64_t since_ms = rj_optional_number(exchange, "since", 0, 0, INT64_MAX);
    RJ_REQUIRE_PARAMETERS(exchange);
    struct rj_sample samples[RJ_SAMPLES_MAX];
    size_t count = rj_history_read(exchange->core, samples);
    rj_buf *out = &exchange->out;
    rj_json_begin(out);
    rj_json_open_array(out, "samples");
    for (size_t i = 0; i < count; i++) {
        if (samples[i].wall_ms > since_ms)
            put_sample(&samples[i], out);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
    return RJ_ACCEPTED;
}

rj_refusal rj_api_replicas(struct rj_exchange *exchange)
{
    rj_ha_describe(exchange->core->setup.ha, rj_json_put_offset, &exchange->out);
    return RJ_ACCEPTED;
}
