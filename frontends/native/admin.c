/* The requests that show and change topics and groups. */
#include "common/json.h"
#include "frontends/core/groups.h"
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"
#include "storage/apache_export.h"
#include "storage/apache_files.h"
#include "storage/offsets.h"

enum { LIST_MAX = 10000 }; /* Of topics or groups in one request. */
enum { APACHE_QUEUE_COUNT = 16 };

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

/* A 5.x client asks for pages until it has the total. Its first page is the whole table. */
static rj_refusal reply_table(struct rj_call *call, rj_apache_table *table, rj_str total_key,
                              int64_t total)
{
    rj_buf body = {0};
    rj_status rc = rj_apache_table_json(call->core->store, table, &body, call->err);
    if (rc != RJ_OK || !rj_reply_fits(&body))
        return rj_reply_body_unless(call, rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT, &body);
    struct rj_frame frame = rj_frame_reply(call->out, &call->command->head, RJ_REPLY_SUCCESS, NULL);
    rj_frame_add_int(&frame, total_key, total);
    rj_frame_end(&frame, rj_buf_str(&body));
    rj_buf_free(&body);
    return RJ_ACCEPTED;
}

static void count_topic(void *count, const struct rj_topic_conf *topic)
{
    (void)topic;
    ++*(int64_t *)count;
}

rj_refusal rj_handle_all_topics(struct rj_call *call)
{
    int64_t count = 0;
    rj_store_each_topic(call->core->store, RJ_NO_STR, count_topic, &count);
    return reply_table(call, rj_apache_topics, RJ_STR("totalTopicNum"), count);
}

static rj_status count_group(void *count, rj_str name, rj_str json, rj_error *err)
{
    (void)name, (void)json, (void)err;
    ++*(int64_t *)count;
    return RJ_OK;
}

rj_refusal rj_handle_all_groups(struct rj_call *call)
{
    int64_t count = 0;
    if (rj_store_each_group(call->core->store, RJ_NO_STR, count_group, &count, call->err) != RJ_OK)
        return RJ_REFUSED_FAULT;
    return reply_table(call, rj_apache_groups, RJ_STR("totalGroupNum"), count);
}

struct built_in {
    const rj_core *core;
    rj_buf body;
};

static void put_if_built_in(void *context, const struct rj_topic_conf *topic)
{
    struct built_in *list = context;
    if (rj_topics_is_built_in(list->core, topic->name))
        rj_json_put_str(&list->body, NULL, topic->name);
}

rj_refusal rj_handle_system_topics(struct rj_call *call)
{
    struct built_in list = {.core = call->core};
    rj_json_begin(&list.body);
    rj_json_open_array(&list.body, "topicList");
    rj_store_each_topic(call->core->store, RJ_NO_STR, put_if_built_in, &list);
    rj_json_close_array(&list.body);
    rj_json_close_object(&list.body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &list.body);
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

typedef rj_refusal entry_putter(struct rj_call *call, json_t *entry, rj_buf *scratch);

/* Stops at the first entry that is refused. */
static rj_refusal put_list(struct rj_call *call, const char *key, entry_putter *put)
{
    json_t *body;
    RJ_REQUIRE(rj_refusal_of(rj_json_parse(call->command->body, &body, call->err)));
    const json_t *list = json_object_get(body, key);
    rj_refusal refusal = RJ_ACCEPTED;
    if (!json_is_array(list) || json_array_size(list) > LIST_MAX)
        refusal = rj_refuse(call->err, RJ_REFUSED_INVALID, "%s must be a list of at most %d", key,
                            LIST_MAX);
    rj_buf scratch = {0};
    for (size_t i = 0; !refusal && i < json_array_size(list); i++) {
        rj_buf_clear(&scratch);
        refusal = put(call, json_array_get(list, i), &scratch);
        if (refusal)
            rj_error_prefix(call->err, "stopped at entry %zu; those before it stand", i + 1);
    }
    rj_buf_free(&scratch);
    json_decref(body);
    return rj_reply_unless(call, refusal);
}

/* A number too large for it stays one that is refused. */
static int32_t small_number(const json_t *entry, const char *key, int32_t otherwise)
{
    int64_t value = rj_json_int(entry, key, otherwise);
    return (int32_t)RJ_MAX(INT32_MIN, RJ_MIN(value, INT32_MAX));
}

static rj_refusal put_listed_topic(struct rj_call *call, json_t *entry, rj_buf *changes)
{
    struct rj_topic_conf conf = {
        .name = rj_json_str(entry, "topicName"),
        .read_queue_count = small_number(entry, "readQueueNums", APACHE_QUEUE_COUNT),
        .write_queue_count = small_number(entry, "writeQueueNums", APACHE_QUEUE_COUNT),
        .permission = small_number(entry, "perm", RJ_PERM_READ | RJ_PERM_WRITE),
        .sys_flag = small_number(entry, "topicSysFlag", 0),
        .ordered = rj_json_bool(entry, "order", false),
        .multi_tag = rj_str_equal(rj_json_str(entry, "topicFilterType"), RJ_STR("MULTI_TAG")),
    };
    /* Here the attributes' keys carry the signs of changes. */
    json_t *attributes = json_object_get(entry, "attributes"), *value;
    const char *key;
    json_object_foreach (attributes, key, value) {
        const char *text = json_is_string(value) ? json_string_value(value) : "";
        rj_buf_printf(changes, "%s%s%s,", key, *text ? "=" : "", text);
    }
    conf.attributes = rj_buf_str(changes);
    return changes->failed ? rj_refuse_nomem(call->err)
                           : rj_topics_put(call->core, &conf, call->err);
}

static rj_refusal put_listed_group(struct rj_call *call, json_t *entry, rj_buf *text)
{
    rj_apache_json_add(text, entry);
    return text->failed ? rj_refuse_nomem(call->err)
                        : rj_groups_put(call->core, rj_buf_str(text), call->err);
}

rj_refusal rj_handle_put_topics(struct rj_call *call)
{
    return put_list(call, "topicConfigList", put_listed_topic);
}

rj_refusal rj_handle_put_groups(struct rj_call *call)
{
    return put_list(call, "groupConfigList", put_listed_group);
}
