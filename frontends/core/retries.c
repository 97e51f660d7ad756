#include "frontends/core/retries.h"

#include "common/bytes.h"
#include "frontends/core/courier.h"
#include "frontends/core/groups.h"
#include "frontends/core/topics.h"
#include "frontends/core/waiting.h"
#include "storage/fetch.h"
#include "storage/offsets.h"

enum { FIRST_RETRY_LEVEL = 3 };

static rj_str group_of(rj_str retry_topic)
{
    return (rj_str){retry_topic.data + RJ_RETRY_PREFIX.size,
                    RJ_MIN(retry_topic.size - RJ_RETRY_PREFIX.size, RJ_GROUP_MAX_BYTES)};
}

rj_str rj_group_topic(rj_str prefix, rj_str group, struct rj_topic_name *name)
{
    group.size = RJ_MIN(group.size, RJ_GROUP_MAX_BYTES);
    rj_put_str(rj_put_str(name->text, prefix), group);
    return (rj_str){name->text, prefix.size + group.size};
}

rj_str rj_dead_letter_topic(rj_str retry_topic, struct rj_topic_name *name)
{
    return rj_group_topic(RJ_DEAD_LETTER_PREFIX, group_of(retry_topic), name);
}

int32_t rj_retries_limit(rj_core *core, rj_str retry_topic, int32_t reconsume_max)
{
    struct rj_group_conf conf = {.retry_max = RJ_RETRY_MAX_DEFAULT};
    if (reconsume_max >= 0)
        return reconsume_max;
    (void)rj_groups_find(core, group_of(retry_topic), &conf, NULL);
    return conf.retry_max;
}

/* The copy keeps what once made it wait, as in Apache, but nothing acts on that again. */
static void build_properties(const struct rj_record *failed, struct rj_wait wait, rj_buf *out)
{
    static const char *const skipped[] = {"DELAY", "REAL_TOPIC", "REAL_QID", NULL};
    rj_pending_inherit(out, failed, skipped);
    if (!rj_properties_find(failed->properties, RJ_STR("RETRY_TOPIC")).data)
        rj_properties_add(out, RJ_STR("RETRY_TOPIC"), failed->topic);
    if (!rj_properties_find(failed->properties, RJ_STR("ORIGIN_MESSAGE_ID")).data) {
        char id[RJ_OFFSET_ID_MAX_BYTES];
        char *end = rj_put_offset_id(id, failed->store_host, failed->log_offset);
        rj_properties_add(out, RJ_STR("ORIGIN_MESSAGE_ID"), (rj_str){id, (size_t)(end - id)});
    }
    if (wait.line != RJ_NO_WAIT)
        rj_properties_add_int(out, RJ_PROPERTY_DELAY, rj_queue_of_line(wait.line) + 1);
}

static rj_refusal store_copy(rj_core *core, const struct rj_record *failed, rj_str topic,
                             int32_t queue_count, struct rj_wait wait, rj_error *err)
{
    struct rj_record copy = *failed;
    copy.topic = topic;
    copy.queue_id = (int32_t)(failed->queue_offset % queue_count);
    copy.sys_flag &= ~RJ_SYS_TRANSACTION_MASK;
    copy.prepared_log_offset = 0;
    copy.reconsume_times += copy.reconsume_times < INT32_MAX;
    copy.store_host = rj_host_str(&core->setup.store_host);
    rj_buf properties = {0};
    build_properties(failed, wait, &properties);
    rj_wait_divert(wait, &copy, &properties);
    rj_batch *batch;
    rj_status rc = rj_batch_new(core->store, &batch, err);
    if (rc == RJ_OK)
        rc = rj_batch_add_addressed(batch, copy, &properties, err);
    rj_refusal refusal = rc == RJ_OK ? rj_couriers_append(core, batch, err) : RJ_REFUSED_FAULT;
    rj_batch_free(batch);
    rj_buf_free(&properties);
    return refusal;
}

static rj_refusal send_back(rj_core *core, const struct rj_send_back *request,
                            const struct rj_group_conf *conf, const struct rj_record *failed,
                            rj_error *err)
{
    RJ_REQUIRE(rj_access_subscribe(request->caller, failed->topic, request->group, err));
    if (rj_first_line_of(failed->topic) >= 0)
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "that message has not been delivered");
    struct rj_topic_name name;
    int32_t limit = request->reconsume_max >= 0 ? request->reconsume_max : conf->retry_max;
    if (request->delay_level < 0 || failed->reconsume_times >= limit) {
        rj_str topic = rj_group_topic(RJ_DEAD_LETTER_PREFIX, request->group, &name);
        RJ_REQUIRE(rj_topics_ensure_dead_letters(core, topic, err));
        return store_copy(core, failed, topic, 1, (struct rj_wait){RJ_NO_WAIT, 0}, err);
    }
    RJ_REQUIRE(rj_topics_ensure_retry(core, request->group, conf->retry_queue_count, err));
    int64_t level = request->delay_level > 0
                        ? request->delay_level
                        : FIRST_RETRY_LEVEL + (int64_t)RJ_MAX(failed->reconsume_times, 0);
    return store_copy(core, failed, rj_group_topic(RJ_RETRY_PREFIX, request->group, &name),
                      conf->retry_queue_count, rj_wait_of_level(core, level), err);
}

rj_refusal rj_retries_send_back(rj_core *core, const struct rj_send_back *request, rj_error *err)
{
    if (!(core->conf->permission & RJ_PERM_WRITE))
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "brokerPermission forbids writing");
    struct rj_group_conf conf;
    RJ_REQUIRE(rj_groups_ensure(core, request->group, &conf, err));
    if (conf.retry_queue_count == 0) /* The group has asked for no retries. */
        return RJ_ACCEPTED;
    rj_buf bytes = {0};
    struct rj_record failed;
    rj_refusal refusal = RJ_REFUSED_FAULT;
    if (rj_store_fetch_at(core->store, request->log_offset, &bytes, &failed, err) == RJ_OK)
        refusal = send_back(core, request, &conf, &failed, err);
    rj_buf_free(&bytes);
    return refusal;
}
