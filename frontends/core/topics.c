#include "frontends/core/topics.h"

#include <stdio.h>

#include "frontends/core/attributes.h"
#include "frontends/core/checks.h"
#include "frontends/core/groups.h"
#include "frontends/core/role.h"
#include "frontends/core/windows.h"

enum { READ_WRITE = RJ_PERM_READ | RJ_PERM_WRITE, ALL_PERMISSIONS = READ_WRITE | RJ_PERM_INHERIT };

/* Apache's system topics, which no request may create, change or delete. */
static const struct {
    rj_str name;
    bool closed;
} system_topics[] = {
#define NAME(text)             \
    {                          \
        text, sizeof(text) - 1 \
    }
    {NAME(RJ_TEMPLATE_TOPIC), false},     {NAME("BenchmarkTest"), false},
    {NAME("RMQ_SYS_TRACE_TOPIC"), false}, {NAME(RJ_TOPIC_DELAYS), true},
    {NAME(RJ_TOPIC_HALVES), true},        {NAME("RMQ_SYS_TRANS_OP_HALF_TOPIC"), true},
    {NAME(RJ_TOPIC_GIVEN_UP), true},      {NAME("SELF_TEST_TOPIC"), true},
    {NAME("OFFSET_MOVED_EVENT"), true},   {NAME(RJ_TOPIC_TIMERS), true},
    {NAME(RJ_TOPIC_SETTLED), true},
#undef NAME
};

bool rj_topics_is_closed(rj_str name)
{
    for (size_t i = 0; i < RJ_COUNT(system_topics); i++) {
        if (rj_str_equal(name, system_topics[i].name))
            return system_topics[i].closed;
    }
    return false;
}

static rj_refusal check_name(rj_str name, rj_error *err)
{
    bool has_group = rj_str_starts_with(name, RJ_RETRY_PREFIX) ||
                     rj_str_starts_with(name, RJ_DEAD_LETTER_PREFIX);
    size_t max_bytes = has_group ? RJ_LONG_TOPIC_MAX_BYTES : RJ_TOPIC_MAX_BYTES;
    return rj_refusal_of(rj_name_check("topic", name, max_bytes, err));
}

static bool is_reserved(rj_str name)
{
    bool reserved = rj_str_starts_with(name, RJ_STR("rmq_sys_"));
    for (size_t i = 0; i < RJ_COUNT(system_topics); i++)
        reserved |= rj_str_equal(name, system_topics[i].name);
    return reserved;
}

bool rj_topics_is_for_replies(const rj_core *core, rj_str name)
{
    rj_str cluster = rj_str_of(core->conf->cluster_name);
    return rj_str_starts_with(name, cluster) &&
           rj_str_equal((rj_str){name.data + cluster.size, name.size - cluster.size},
                        RJ_STR(RJ_REPLIES_SUFFIX));
}

bool rj_topics_is_built_in(const rj_core *core, rj_str name)
{
    const struct rj_core_conf *conf = core->conf;
    return is_reserved(name) || rj_topics_is_for_replies(core, name) ||
           rj_str_equal(name, rj_str_of(conf->cluster_name)) ||
           rj_str_equal(name, rj_str_of(conf->broker_name)) ||
           rj_str_equal(name, rj_str_of(conf->trace_topic));
}

bool rj_topics_is_system(const rj_core *core, rj_str name)
{
    return rj_topics_is_built_in(core, name) || rj_str_starts_with(name, RJ_RETRY_PREFIX) ||
           rj_str_starts_with(name, RJ_DEAD_LETTER_PREFIX);
}

static rj_refusal check_changeable(rj_str name, rj_error *err)
{
    RJ_REQUIRE(check_name(name, err));
    if (is_reserved(name))
        return rj_refuse(err, RJ_REFUSED_INVALID, "%.*s is a system topic", RJ_SHOW(name));
    return RJ_ACCEPTED;
}

rj_refusal rj_topics_refuse_absent(rj_str name, rj_error *err)
{
    RJ_REQUIRE(check_name(name, err));
    return rj_refuse(err, RJ_REFUSED_NO_TOPIC, "topic %.*s does not exist", RJ_SHOW(name));
}

rj_refusal rj_topics_find(rj_core *core, rj_str name, struct rj_topic **out, rj_error *err)
{
    *out = rj_store_topic(core->store, name);
    return *out ? RJ_ACCEPTED : rj_topics_refuse_absent(name, err);
}

rj_refusal rj_topics_permit(const rj_core *core, const struct rj_topic *topic, int permission,
                            rj_error *err)
{
    const char *verb = permission == RJ_PERM_READ ? "reading" : "writing";
    if (!(core->conf->permission & permission))
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "broker %s forbids %s (brokerPermission=%d)",
                         core->conf->broker_name, verb, (int)core->conf->permission);
    if (!(topic->permission & permission))
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "topic %s forbids %s (perm=%d)",
                         topic->name.data, verb, topic->permission);
    return RJ_ACCEPTED;
}

struct route_visit {
    const rj_core *core;
    rj_topic_visitor *visit;
    void *context;
};

static void visit_route(void *context, const struct rj_topic_conf *topic)
{
    const struct route_visit *route = context;
    const struct rj_core_conf *conf = route->core->conf;
    /* A client that finds the template's route takes it for leave to create topics here. */
    if (!conf->auto_create_topics && rj_str_equal(topic->name, RJ_STR(RJ_TEMPLATE_TOPIC)))
        return;
    struct rj_topic_conf shown = *topic;
    shown.permission &= (int32_t)conf->permission | ~READ_WRITE;
    route->visit(route->context, &shown);
}

void rj_topics_each_route(void *context, rj_str only, rj_topic_visitor *visit, void *visit_context)
{
    const rj_core *core = context;
    rj_store_each_topic(core->store, only, visit_route,
                        &(struct route_visit){core, visit, visit_context});
}

static void announce(rj_core *core, rj_str name)
{
    if (core->setup.announce)
        core->setup.announce(core->setup.announce_context, name);
}

static bool exists(rj_core *core, rj_str name)
{
    struct rj_topic *topic = rj_store_topic(core->store, name);
    rj_topic_release(topic);
    return topic != NULL;
}

static struct rj_topic_conf plain_topic(rj_str name, int64_t queue_count, int32_t permission)
{
    return (struct rj_topic_conf){.name = name,
                                  .read_queue_count = (int32_t)queue_count,
                                  .write_queue_count = (int32_t)queue_count,
                                  .permission = permission};
}

rj_status rj_topics_make_built_in(rj_core *core, rj_error *err)
{
    const struct rj_core_conf *conf = core->conf;
    char reply_topic[RJ_TOPIC_MAX_BYTES + 2]; /* A name that is cut short is too long as well. */
    snprintf(reply_topic, sizeof reply_topic, "%s" RJ_REPLIES_SUFFIX, conf->cluster_name);
    rj_str trace_topic = conf->has_trace_topic ? rj_str_of(conf->trace_topic) : RJ_STR("");
    if (conf->has_trace_topic)
        RJ_TRY(rj_name_check("msgTraceTopicName", trace_topic, RJ_TOPIC_MAX_BYTES, err));
    const struct rj_topic_conf wanted[] = {
        plain_topic(RJ_STR(RJ_TEMPLATE_TOPIC), conf->default_queue_count, ALL_PERMISSIONS),
        plain_topic(RJ_STR("BenchmarkTest"), 1024, READ_WRITE),
        plain_topic(RJ_STR("SELF_TEST_TOPIC"), 1, READ_WRITE),
        plain_topic(RJ_STR("OFFSET_MOVED_EVENT"), 1, READ_WRITE),
        plain_topic(RJ_STR(RJ_TOPIC_DELAYS), core->delay_levels.count, READ_WRITE),
        plain_topic(RJ_STR(RJ_TOPIC_TIMERS), 1, READ_WRITE),
        plain_topic(RJ_STR(RJ_TOPIC_HALVES), 1, READ_WRITE),
        plain_topic(RJ_STR(RJ_TOPIC_GIVEN_UP), 1, READ_WRITE),
        plain_topic(RJ_STR(RJ_TOPIC_SETTLED), 1, READ_WRITE),
        plain_topic(rj_str_of(conf->cluster_name), 16, ALL_PERMISSIONS),
        plain_topic(rj_str_of(conf->broker_name), 1, ALL_PERMISSIONS),
        plain_topic(rj_str_of(reply_topic), 1, READ_WRITE),
        plain_topic(trace_topic, 1, READ_WRITE),
    };
    struct rj_topic_conf missing[RJ_COUNT(wanted)];
    size_t count = 0;
    for (size_t i = 0; i < RJ_COUNT(wanted); i++) {
        /* The template follows the settings at each start. A host name may be no topic name. */
        bool needed = i == 0 ? conf->auto_create_topics : !exists(core, wanted[i].name);
        for (size_t j = 0; j < i; j++)
            needed &= !rj_str_equal(wanted[j].name, wanted[i].name);
        if (needed && check_name(wanted[i].name, NULL) == RJ_ACCEPTED)
            missing[count++] = wanted[i];
    }
    return count > 0 ? rj_store_put_topics(core->store, missing, count, err) : RJ_OK;
}

rj_refusal rj_topics_follow_settings(rj_core *core, rj_error *err)
{
    pthread_mutex_lock(&core->change_lock);
    rj_status rc = rj_role_is_master(core) ? rj_topics_make_built_in(core, err) : RJ_OK;
    pthread_mutex_unlock(&core->change_lock);
    announce(core, RJ_NO_STR);
    if (rc != RJ_OK)
        rj_error_prefix(err, "the settings are changed, but " RJ_TEMPLATE_TOPIC " is not");
    return rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT;
}

/* Under the change lock. */
static rj_refusal store_topic(rj_core *core, const struct rj_topic_conf *conf, rj_error *err)
{
    bool fresh = !exists(core, conf->name);
    if (fresh && rj_store_topic_count(core->store) >= RJ_TOPICS_MAX)
        return rj_refuse(err, RJ_REFUSED_FAULT, "this broker has its limit of %d topics",
                         RJ_TOPICS_MAX);
    rj_status rc = rj_store_put_topics(core->store, conf, 1, err);
    if (rc != RJ_OK)
        return rc == RJ_EINVAL ? RJ_REFUSED_INVALID : RJ_REFUSED_FAULT;
    rj_log(&core->setup.logger, RJ_LOG_INFO, "%s topic %.*s: %d read and %d write queues, perm %d",
           fresh ? "created" : "changed", RJ_SHOW(conf->name), conf->read_queue_count,
           conf->write_queue_count, conf->permission);
    return RJ_ACCEPTED;
}

static void copy_attributes(void *out, const struct rj_topic_conf *topic)
{
    rj_buf_add_str(out, topic->attributes);
}

rj_refusal rj_topics_put(rj_core *core, const struct rj_topic_conf *conf, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit_change(core, err));
    RJ_REQUIRE(check_changeable(conf->name, err));
    if (conf->permission < 0 || conf->permission > ALL_PERMISSIONS)
        return rj_refuse(err, RJ_REFUSED_INVALID, "perm is %d, but must be from 0 to 7",
                         conf->permission);
    rj_buf before = {0}, after = {0};
    pthread_mutex_lock(&core->change_lock);
    rj_store_each_topic(core->store, conf->name, copy_attributes, &before);
    rj_refusal refusal =
        before.failed ? rj_refuse_nomem(err)
                      : rj_attributes_change(rj_buf_str(&before), conf->attributes, &after, err);
    struct rj_topic_conf changed = *conf;
    changed.attributes = rj_buf_str(&after);
    if (!refusal)
        refusal = store_topic(core, &changed, err);
    rj_windows_review(core, conf->name);
    pthread_mutex_unlock(&core->change_lock);
    rj_buf_free(&before);
    rj_buf_free(&after);
    if (!refusal)
        announce(core, conf->name);
    return refusal;
}

rj_refusal rj_topics_delete(rj_core *core, rj_str name, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit_change(core, err));
    RJ_REQUIRE(check_changeable(name, err));
    pthread_mutex_lock(&core->change_lock);
    bool existed = exists(core, name);
    rj_status rc = rj_store_delete_topic(core->store, name, err);
    pthread_mutex_unlock(&core->change_lock);
    if (rc != RJ_OK)
        return RJ_REFUSED_FAULT;
    if (existed) {
        rj_log(&core->setup.logger, RJ_LOG_INFO, "deleted topic %.*s", RJ_SHOW(name));
        announce(core, name);
    }
    return RJ_ACCEPTED;
}

static bool is_unlisted(void *context, const struct rj_topic *topic)
{
    (void)context;
    return topic->permission == RJ_PERM_UNLISTED;
}

rj_refusal rj_topics_delete_unlisted(rj_core *core, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit_change(core, err));
    rj_buf topics = {0};
    pthread_mutex_lock(&core->change_lock);
    rj_status rc = rj_store_pick_topics(core->store, is_unlisted, NULL, &topics, err);
    for (size_t i = 0; rc == RJ_OK && i < RJ_BUF_COUNT(&topics, struct rj_topic *); i++) {
        rj_str name = RJ_BUF_ITEMS(&topics, struct rj_topic *)[i]->name;
        if (is_reserved(name)) /* Apache keeps those without listing them. */
            continue;
        rc = rj_store_delete_topic(core->store, name, err);
        if (rc == RJ_OK)
            rj_log(&core->setup.logger, RJ_LOG_INFO, "deleted the queues of unused topic %s",
                   name.data);
    }
    pthread_mutex_unlock(&core->change_lock);
    rj_topic_list_release(&topics);
    return rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT;
}

static rj_refusal create_unless_present(rj_core *core, const struct rj_topic_conf *conf,
                                        rj_error *err)
{
    if (exists(core, conf->name))
        return RJ_ACCEPTED;
    RJ_REQUIRE(rj_role_admit_change(core, err));
    RJ_REQUIRE(check_changeable(conf->name, err));
    pthread_mutex_lock(&core->change_lock);
    rj_refusal refusal = exists(core, conf->name) ? RJ_ACCEPTED : store_topic(core, conf, err);
    pthread_mutex_unlock(&core->change_lock);
    if (!refusal)
        announce(core, conf->name);
    return refusal;
}

rj_refusal rj_topics_ensure_retry(rj_core *core, rj_str group, int32_t queue_count, rj_error *err)
{
    if (!rj_role_is_master(core)) /* The master's will come. */
        return RJ_ACCEPTED;
    rj_buf name = {0};
    rj_buf_add_str(&name, RJ_RETRY_PREFIX);
    rj_buf_add_str(&name, group);
    struct rj_topic_conf conf = plain_topic(rj_buf_str(&name), queue_count, READ_WRITE);
    rj_refusal refusal =
        name.failed ? rj_refuse_nomem(err) : create_unless_present(core, &conf, err);
    rj_buf_free(&name);
    return refusal;
}

rj_refusal rj_topics_ensure_dead_letters(rj_core *core, rj_str name, rj_error *err)
{
    struct rj_topic_conf conf = plain_topic(name, 1, READ_WRITE);
    return create_unless_present(core, &conf, err);
}

rj_refusal rj_topics_auto_create(rj_core *core, rj_str name, rj_str template_name,
                                 int32_t queue_count, rj_error *err)
{
    if (!(core->conf->permission & RJ_PERM_WRITE))
        return rj_refuse(err, RJ_REFUSED_NO_TOPIC,
                         "topic %.*s does not exist, and brokerPermission forbids writing",
                         RJ_SHOW(name));
    rj_str group = rj_str_after(name, RJ_RETRY_PREFIX);
    if (group.data) {
        struct rj_group_conf group_conf;
        RJ_REQUIRE(rj_groups_ensure(core, group, &group_conf, err));
        return rj_topics_ensure_retry(core, group, RJ_MAX(group_conf.retry_queue_count, 1), err);
    }
    if (!core->conf->auto_create_topics)
        return rj_refuse(
            err, RJ_REFUSED_NO_TOPIC,
            "topic %.*s does not exist, and autoCreateTopicEnable is off; create it first",
            RJ_SHOW(name));
    struct rj_topic *template = rj_store_topic(core->store, template_name);
    int32_t permission = template ? template->permission : 0;
    queue_count = template ? RJ_MIN(queue_count, template->write_queue_count) : 0;
    rj_topic_release(template);
    if (!(permission & RJ_PERM_INHERIT) || queue_count < 1)
        return rj_refuse(err, RJ_REFUSED_NO_TOPIC,
                         "topic %.*s does not exist, and \"%.*s\" is no template to give it queues",
                         RJ_SHOW(name), RJ_SHOW(template_name));
    struct rj_topic_conf conf = plain_topic(name, queue_count, permission & ~RJ_PERM_INHERIT);
    return create_unless_present(core, &conf, err);
}
