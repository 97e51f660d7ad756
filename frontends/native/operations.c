/* The requests that only operators' tools make: who reads a topic, and emptying one. */
#include "common/json.h"
#include "frontends/core/member.h"
#include "frontends/core/role.h"
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"
#include "storage/offsets.h"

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
