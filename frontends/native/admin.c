/* The requests that show and change topics, groups and settings. */
#include "common/json.h"
#include "frontends/core/groups.h"
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"
#include "storage/apache_export.h"
#include "storage/offsets.h"

rj_refusal rj_handle_put_topic(struct rj_call *call)
{
    struct rj_reader *in = &call->in;
    struct rj_topic_conf conf = {
        .name = rj_need_str(in, "topic"),
        .read_queue_count = rj_need_i32(in, "readQueueNums"),
        .write_queue_count = rj_need_i32(in, "writeQueueNums"),
        .permission = rj_need_i32(in, "perm"),
        .sys_flag = rj_optional_i32(in, "topicSysFlag", 0),
        .ordered = rj_optional_bool(in, "order", false),
        .multi_tag =
            rj_str_equal(rj_command_field(call->command, "topicFilterType"), RJ_STR("MULTI_TAG")),
        .attributes = rj_command_field(call->command, "attributes"),
    };
    RJ_REQUIRE_FIELDS(call);
    return rj_reply_unless(call, rj_topics_put(call->core, &conf, call->err));
}

rj_refusal rj_handle_delete_topic(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "topic");
    RJ_REQUIRE_FIELDS(call);
    return rj_reply_unless(call, rj_topics_delete(call->core, name, call->err));
}

static void put_topic(void *out, const struct rj_topic_conf *topic)
{
    rj_json_begin(out);
    rj_topic_conf_put_members(out, topic);
    rj_json_close_object(out);
}

rj_refusal rj_handle_topic(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "topic");
    RJ_REQUIRE_FIELDS(call);
    rj_buf body = {0};
    rj_store_each_topic(call->core->store, name, put_topic, &body);
    bool found = body.size > 0 || body.failed;
    return rj_reply_body_unless(
        call, found ? RJ_ACCEPTED : rj_topics_refuse_absent(name, call->err), &body);
}

static rj_refusal reply_table(struct rj_call *call, rj_apache_table *table)
{
    rj_buf body = {0};
    rj_status rc = rj_apache_table_json(call->core->store, table, &body, call->err);
    return rj_reply_body_unless(call, rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT, &body);
}

rj_refusal rj_handle_all_topics(struct rj_call *call)
{
    return reply_table(call, rj_apache_topics);
}

rj_refusal rj_handle_all_groups(struct rj_call *call)
{
    return reply_table(call, rj_apache_groups);
}

rj_refusal rj_handle_put_group(struct rj_call *call)
{
    return rj_reply_unless(call, rj_groups_put(call->core, call->command->body, call->err));
}

rj_refusal rj_handle_delete_group(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "groupName");
    bool with_offsets = rj_optional_bool(&call->in, "cleanOffset", false) ||
                        rj_optional_bool(&call->in, "removeOffset", false);
    RJ_REQUIRE_FIELDS(call);
    return rj_reply_unless(call, rj_groups_delete(call->core, name, with_offsets, call->err));
}

static rj_status put_group(void *out, rj_str name, rj_str json, rj_error *err)
{
    (void)name, (void)err;
    rj_buf_add_str(out, json);
    return RJ_OK;
}

rj_refusal rj_handle_group(struct rj_call *call)
{
    rj_str name = rj_need_str(&call->in, "group");
    RJ_REQUIRE_FIELDS(call);
    RJ_REQUIRE(rj_groups_find(call->core, name, NULL, call->err));
    rj_buf body = {0};
    rj_status rc = rj_store_each_group(call->core->store, name, put_group, &body, call->err);
    return rj_reply_body_unless(call, rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT, &body);
}

rj_refusal rj_handle_get_settings(struct rj_call *call)
{
    rj_buf body = {0};
    rj_broker_settings_print(call->session->home->server->setup.settings, &body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

rj_refusal rj_handle_update_settings(struct rj_call *call)
{
    int64_t permission = call->core->conf->permission;
    struct rj_broker_settings *settings = call->session->home->server->setup.settings;
    rj_status rc = rj_broker_settings_update(settings, call->command->body, call->err);
    if (call->core->conf->permission != permission)
        rj_topics_announce_all(call->core);
    return rj_reply_unless(call, rc == RJ_ENOTFOUND ? RJ_REFUSED_PERMISSION : rj_refusal_of(rc));
}
