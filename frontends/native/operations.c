/* The requests that only operators' tools make: how the broker is doing, who reads a topic, and
 * emptying one. */
#include <stdio.h>

#include "common/json.h"
#include "frontends/core/member.h"
#include "frontends/core/role.h"
#include "frontends/core/topics.h"
#include "frontends/core/vitals.h"
#include "frontends/native/handlers.h"
#include "storage/offsets.h"

/* Apache's table holds only strings. */
static void put_figure(rj_buf *out, const char *key, int64_t value)
{
    char text[RJ_INT_TEXT_MAX];
    rj_json_put_str(out, key, (rj_str){text, (size_t)(rj_put_int(text, value) - text)});
}

static void put_disk(rj_buf *out, const char *ratio_key, const char *free_key, struct rj_space disk)
{
    int64_t total_bytes = disk.used_bytes + disk.available_bytes;
    if (total_bytes <= 0)
        return;
    char text[16];
    snprintf(text, sizeof text, "%.4f", (double)disk.used_bytes / (double)total_bytes);
    rj_json_put_str(out, ratio_key, rj_str_of(text));
    put_figure(out, free_key, disk.available_bytes);
}

/* A figure of Apache's that we do not measure is left out. */
rj_refusal rj_handle_runtime_info(struct rj_call *call)
{
    struct rj_vitals vitals;
    rj_vitals_take(call->core, &vitals);
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_json_open_object(&body, "table");
    rj_json_put_str(&body, "brokerActive",
                    rj_str_of(rj_role_is_master(call->core) ? "true" : "false"));
    put_figure(&body, "brokerVersion", RJ_VERSION_OURS);
    rj_json_put_str(&body, "brokerVersionDesc", RJ_STR(RJ_VERSION_OURS_NAME));
    rj_json_put_str(&body, "ramjetVersion", RJ_STR(PACKAGE_VERSION));
    put_figure(&body, "commitLogMinOffset", vitals.min_log_offset);
    put_figure(&body, "commitLogMaxOffset", vitals.max_log_offset);
    if (vitals.oldest_store_ms >= 0)
        put_figure(&body, "earliestMessageTimeStamp", vitals.oldest_store_ms);
    put_figure(&body, "msgPutTotalTodayNow", vitals.appended_count);
    put_figure(&body, "storeBytes", vitals.store_bytes);
    put_disk(&body, "commitLogDiskRatio", "commitLogDiskFreeBytes", vitals.log_disk);
    put_disk(&body, "consumeQueueDiskRatio", "consumeQueueDiskFreeBytes", vitals.queue_disk);
    if (*vitals.refusal.text)
        rj_json_put_str(&body, "sendRefusal", rj_str_of(vitals.refusal.text));
    rj_json_close_object(&body);
    rj_json_close_object(&body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

struct readers {
    rj_str topic;
    json_t *groups; /* Its keys are the set. */
    bool failed;
};

static void add_reader(struct readers *readers, rj_str group)
{
    readers->failed |= json_object_setn_new(readers->groups, group.data, group.size, json_null());
}

static void note_offset(void *context, rj_str group, rj_str topic, int32_t queue_id,
                        int64_t queue_offset)
{
    (void)queue_id, (void)queue_offset;
    struct readers *readers = context;
    if (rj_str_equal(topic, readers->topic))
        add_reader(readers, group);
}

static void note_subscribers(rj_core *core, struct readers *readers)
{
    pthread_mutex_lock(&core->groups_lock);
    for (struct rj_group *group = core->groups; group; group = group->hh.next) {
        RJ_LIST_EACH (struct rj_member, member, &group->members, group_link) {
            if (rj_member_subscription(member, readers->topic))
                add_reader(readers, group->name);
        }
    }
    pthread_mutex_unlock(&core->groups_lock);
}

rj_refusal rj_handle_topic_readers(struct rj_call *call)
{
    rj_str topic = rj_need_str(&call->in, "topic");
    RJ_REQUIRE_FIELDS(call);
    struct readers readers = {.topic = topic, .groups = json_object()};
    rj_store_each_offset(call->core->store, note_offset, &readers);
    note_subscribers(call->core, &readers);
    rj_buf body = {.failed = readers.failed};
    rj_json_begin(&body);
    rj_json_open_array(&body, "groupList");
    const char *group;
    json_t *unused;
    json_object_foreach (readers.groups, group, unused)
        rj_json_put_str(&body, NULL, rj_str_of(group));
    rj_json_close_array(&body);
    rj_json_close_object(&body);
    json_decref(readers.groups);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

rj_refusal rj_handle_purge_topic(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "topic");
    RJ_REQUIRE_FIELDS(call);
    RJ_REQUIRE(rj_role_admit_change(call->core, call->err));
    struct rj_topic *topic;
    RJ_REQUIRE(rj_topics_find(call->core, name, &topic, call->err));
    rj_status rc = rj_store_purge_topic(call->core->store, topic->name.data, call->err);
    if (rc == RJ_OK)
        rj_log(&call->core->setup.logger, RJ_LOG_INFO, "purged topic %s", topic->name.data);
    rj_topic_release(topic);
    return rj_reply_unless(call, rj_refusal_of(rc));
}
