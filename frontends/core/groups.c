#include "frontends/core/groups.h"

#include <stdlib.h>

#include "common/json.h"
#include "frontends/core/meters.h"
#include "frontends/core/role.h"
#include "storage/offsets.h"

static const char default_json[] =
    "{\"brokerId\":0,\"consumeBroadcastEnable\":true,\"consumeEnable\":true,"
    "\"consumeFromMinEnable\":true,\"notifyConsumerIdsChangedEnable\":true,\"retryMaxTimes\":16,"
    "\"retryQueueNums\":1,\"whichBrokerWhenConsumeSlowly\":1}";

bool rj_groups_is_built_in(rj_str name)
{
    return rj_str_equal(name, RJ_STR("TOOLS_CONSUMER")) ||
           rj_str_equal(name, RJ_STR("SELF_TEST_C_GROUP")) ||
           rj_str_starts_with(name, RJ_STR("CID_RMQ_SYS_"));
}

struct rj_group *rj_group_entry(const rj_core *core, rj_str name)
{
    struct rj_group *group;
    RJ_HASH_FIND(core->groups, name, group);
    return group;
}

void rj_group_prune(rj_core *core, struct rj_group *group)
{
    if (group->exists || !rj_list_empty(&group->members))
        return;
    RJ_ASSERT(core->groups);
    HASH_DEL(core->groups, group);
    free(group);
}

rj_refusal rj_groups_refuse_absent(rj_str name, rj_error *err)
{
    RJ_REQUIRE(rj_refusal_of(rj_name_check("group", name, RJ_GROUP_MAX_BYTES, err)));
    return rj_refuse(err, RJ_REFUSED_NO_GROUP, "group %.*s does not exist", RJ_SHOW(name));
}

rj_refusal rj_groups_find(rj_core *core, rj_str name, struct rj_group_conf *conf, rj_error *err)
{
    pthread_mutex_lock(&core->groups_lock);
    const struct rj_group *group = rj_group_entry(core, name);
    bool exists = group && group->exists;
    if (exists && conf)
        *conf = group->conf;
    pthread_mutex_unlock(&core->groups_lock);
    return exists ? RJ_ACCEPTED : rj_groups_refuse_absent(name, err);
}

rj_status rj_groups_each(rj_core *core, rj_name_visitor *visit, void *context, rj_error *err)
{
    rj_buf names = {0};
    pthread_mutex_lock(&core->groups_lock);
    for (const struct rj_group *group = core->groups; group; group = group->hh.next) {
        if (!group->exists)
            continue;
        rj_buf_add_str(&names, group->name);
        rj_buf_add(&names, "", 1);
    }
    pthread_mutex_unlock(&core->groups_lock);
    rj_status rc = names.failed ? rj_error_nomem(err) : RJ_OK;
    for (size_t at = 0; rc == RJ_OK && at < names.size; at += strlen(names.data + at) + 1)
        visit(context, rj_str_of(names.data + at));
    rj_buf_free(&names);
    return rc;
}

static struct rj_group_conf conf_of(const json_t *json)
{
    int64_t retry_queue_count = rj_json_int(json, "retryQueueNums", 1);
    int64_t retry_max = rj_json_int(json, "retryMaxTimes", RJ_RETRY_MAX_DEFAULT);
    return (struct rj_group_conf){
        .may_consume = rj_json_bool(json, "consumeEnable", true),
        .may_broadcast = rj_json_bool(json, "consumeBroadcastEnable", true),
        .notifies = rj_json_bool(json, "notifyConsumerIdsChangedEnable", true),
        .retry_queue_count = (int32_t)RJ_MAX(0, RJ_MIN(retry_queue_count, RJ_QUEUES_MAX)),
        .broker_id = rj_json_int(json, "brokerId", 0),
        .cold_broker_id = rj_json_int(json, "whichBrokerWhenConsumeSlowly", 1),
        .retry_max = (int32_t)RJ_MAX(0, RJ_MIN(retry_max, INT32_MAX)),
    };
}

static rj_status show_group(rj_core *core, rj_str name, const json_t *json, rj_error *err)
{
    pthread_mutex_lock(&core->groups_lock);
    struct rj_group *group = rj_group_entry(core, name);
    if (!group && (group = calloc(1, sizeof *group + name.size))) {
        group->name = (rj_str){memcpy(group + 1, name.data, name.size), name.size};
        rj_list_init(&group->members);
        rj_list_init(&group->barred);
        if (!RJ_HASH_ADD(core->groups, group->name, group)) {
            free(group);
            group = NULL;
        }
    }
    if (group) {
        group->conf = conf_of(json);
        group->exists = true;
    }
    pthread_mutex_unlock(&core->groups_lock);
    return group ? RJ_OK : rj_error_nomem(err);
}

/* Under the change lock. What `json` leaves out gets its default. */
static rj_refusal store_group(rj_core *core, rj_str name, json_t *json, rj_error *err)
{
    RJ_REQUIRE(rj_refusal_of(rj_name_check("group", name, RJ_GROUP_MAX_BYTES, err)));
    pthread_mutex_lock(&core->groups_lock);
    bool full = HASH_COUNT(core->groups) >= RJ_GROUPS_MAX && !rj_group_entry(core, name);
    pthread_mutex_unlock(&core->groups_lock);
    if (full)
        return rj_refuse(err, RJ_REFUSED_FAULT, "this broker has its limit of %d groups",
                         RJ_GROUPS_MAX);

    json_t *whole = json_loads(default_json, 0, NULL);
    char *text = NULL;
    if (json_object_set_new(whole, "groupName", json_stringn(name.data, name.size)) == 0 &&
        (!json || json_object_update(whole, json) == 0))
        text = json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS);
    rj_status rc =
        text ? rj_store_put_group(core->store, name, rj_str_of(text), err) : rj_error_nomem(err);
    if (rc == RJ_OK)
        rc = show_group(core, name, whole, err);
    if (rc == RJ_OK)
        rj_log(&core->setup.logger, RJ_LOG_INFO, "%s group %.*s", json ? "configured" : "created",
               RJ_SHOW(name));
    free(text);
    json_decref(whole);
    return rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT;
}

rj_refusal rj_groups_ensure(rj_core *core, rj_str name, struct rj_group_conf *conf, rj_error *err)
{
    rj_refusal refusal = rj_groups_find(core, name, conf, err);
    if (refusal != RJ_REFUSED_NO_GROUP)
        return refusal;
    if (!core->conf->auto_create_groups && !rj_groups_is_built_in(name))
        return rj_refuse(
            err, RJ_REFUSED_NO_GROUP,
            "group %.*s does not exist, and autoCreateSubscriptionGroup is off; create it first",
            RJ_SHOW(name));
    pthread_mutex_lock(&core->change_lock);
    refusal =
        rj_groups_find(core, name, NULL, NULL) ? store_group(core, name, NULL, err) : RJ_ACCEPTED;
    if (!refusal)
        refusal = rj_groups_find(core, name, conf, err);
    pthread_mutex_unlock(&core->change_lock);
    return refusal;
}

rj_refusal rj_groups_put(rj_core *core, rj_str text, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit_change(core, err));
    if (text.size > RJ_GROUP_JSON_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_INVALID,
                         "a group's settings of %zu bytes are over the limit of %d", text.size,
                         RJ_GROUP_JSON_MAX_BYTES);
    json_t *json;
    RJ_REQUIRE(rj_refusal_of(rj_json_parse(text, &json, err)));
    pthread_mutex_lock(&core->change_lock);
    rj_refusal refusal = store_group(core, rj_json_str(json, "groupName"), json, err);
    pthread_mutex_unlock(&core->change_lock);
    json_decref(json);
    return refusal;
}

static void hide_group(rj_core *core, rj_str name)
{
    pthread_mutex_lock(&core->groups_lock);
    struct rj_group *group = rj_group_entry(core, name);
    if (group) {
        group->exists = false;
        rj_group_prune(core, group);
    }
    pthread_mutex_unlock(&core->groups_lock);
    rj_meters_forget_group(core, name);
}

rj_refusal rj_groups_delete(rj_core *core, rj_str name, bool with_offsets, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit_change(core, err));
    pthread_mutex_lock(&core->change_lock);
    rj_status rc = rj_store_delete_group(core->store, name, with_offsets, err);
    if (rc == RJ_OK)
        hide_group(core, name);
    pthread_mutex_unlock(&core->change_lock);
    if (rc == RJ_OK)
        rj_log(&core->setup.logger, RJ_LOG_INFO, "deleted group %.*s%s", RJ_SHOW(name),
               with_offsets ? " and its offsets" : "");
    return rj_refusal_of(rc);
}

static rj_status load_group(void *core, rj_str name, rj_str text, rj_error *err)
{
    json_t *json;
    rj_status rc = rj_json_parse(text, &json, err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "the stored settings of group %.*s", RJ_SHOW(name));
    rc = show_group(core, name, json, err);
    json_decref(json);
    return rc;
}

rj_status rj_groups_load(rj_core *core, rj_error *err)
{
    return rj_store_each_group(core->store, RJ_NO_STR, load_group, core, err);
}

struct reload {
    rj_core *core;
    bool is_found;
};

static rj_status reload_group(void *context, rj_str name, rj_str text, rj_error *err)
{
    struct reload *reload = context;
    reload->is_found = true;
    return load_group(reload->core, name, text, err);
}

rj_status rj_groups_reload(rj_core *core, rj_str name, rj_error *err)
{
    struct reload reload = {core, false};
    pthread_mutex_lock(&core->change_lock);
    rj_status rc = rj_store_each_group(core->store, name, reload_group, &reload, err);
    if (rc == RJ_OK && !reload.is_found)
        hide_group(core, name);
    pthread_mutex_unlock(&core->change_lock);
    return rc;
}

void rj_groups_free(rj_core *core)
{
    struct rj_group *group = core->groups;
    HASH_CLEAR(hh, core->groups);
    for (struct rj_group *next; group; group = next) {
        next = group->hh.next;
        RJ_ASSERT(rj_list_empty(&group->members));
        free(group);
    }
}
