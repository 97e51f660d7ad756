#include "frontends/core/admission.h"

#include <stdio.h>

#include "frontends/core/attributes.h"
#include "frontends/core/idempotence.h"
#include "frontends/core/retries.h"
#include "frontends/core/topics.h"
#include "frontends/core/waiting.h"
#include "frontends/core/window_load.h"

enum {
    BATCH_SLACK_BYTES = 64 << 10,
    PROPERTIES_MAX_BYTES = RJ_PROPERTIES_MAX_BYTES - RJ_PENDING_ROOM_BYTES,
};

static rj_refusal check_send(const rj_core *core, const struct rj_send *send, rj_error *err)
{
    int64_t max_bytes = core->setup.store_conf->body_max_bytes;
    if (send->payload_bytes > (size_t)max_bytes)
        return rj_refuse(err, RJ_REFUSED_MESSAGE,
                         "%zu bytes are over maxMessageSize, which is %" PRId64,
                         send->payload_bytes, max_bytes);
    if (send->part_count == 0)
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "the batch holds no message");
    if (rj_topics_is_closed(send->topic))
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "only the broker writes to %.*s",
                         RJ_SHOW(send->topic));
    return RJ_ACCEPTED;
}

static rj_refusal find_topic(rj_core *core, rj_batch *batch, rj_str name, struct rj_topic **topic,
                             rj_error *err)
{
    rj_status rc = rj_batch_topic(batch, name, topic, err);
    if (rc != RJ_OK)
        return rc == RJ_ENOTFOUND ? rj_topics_refuse_absent(name, err) : RJ_REFUSED_FAULT;
    return rj_topics_permit(core, *topic, RJ_PERM_WRITE, err);
}

static rj_refusal choose_queue(rj_lane *lane, const struct rj_topic *topic, int32_t *queue_id,
                               rj_error *err)
{
    int32_t write_count = topic->write_queue_count, read_count = topic->read_queue_count;
    if (*queue_id < 0 && write_count > 0)
        *queue_id = (int32_t)(lane->queue_turn++ % (uint32_t)write_count);
    /* Senders with an old route may go on for as long as consumers still read that queue. */
    if (*queue_id < 0 || *queue_id >= RJ_MAX(write_count, read_count))
        return rj_refuse(err, RJ_REFUSED_INVALID, "topic %s has no queue %d; it has %d to write to",
                         topic->name.data, *queue_id, write_count);
    return RJ_ACCEPTED;
}

/* Leaves the properties to store in the lane's buffer. */
static rj_refusal build_properties(rj_lane *lane, const struct rj_send *send, rj_str own,
                                   struct rj_property_facts *facts, char made_key[33],
                                   rj_error *err)
{
    rj_buf *out = &lane->properties;
    rj_buf_clear(out);
    *facts = (struct rj_property_facts){.waits = true};
    bool may_fit = own.size <= RJ_PROPERTIES_MAX_BYTES &&
                   send->shared_properties.size <= RJ_PROPERTIES_MAX_BYTES;
    if (may_fit) {
        RJ_REQUIRE(rj_properties_admit(send->shared_properties, out, facts, err));
        RJ_REQUIRE(rj_properties_admit(own, out, facts, err));
    }
    if (!facts->unique_key.data) {
        snprintf(made_key, 33, "%016" PRIX64 "%016" PRIX64, lane->key_prefix, lane->key_counter++);
        facts->unique_key = (rj_str){made_key, 32};
        rj_properties_add(out, RJ_PROPERTY_UNIQUE_KEY, facts->unique_key);
    }
    rj_buf_add_str(out, rj_buf_str(&lane->core->added_properties));
    if (!may_fit || out->size > PROPERTIES_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "the properties are over the limit of %d bytes",
                         PROPERTIES_MAX_BYTES);
    return out->failed ? rj_refuse_nomem(err) : RJ_ACCEPTED;
}

static bool is_dead_letter(rj_core *core, const struct rj_send *send, bool is_retry)
{
    if (!rj_str_starts_with(send->topic, RJ_RETRY_PREFIX) ||
        !(is_retry || send->reconsume_times > 0))
        return false;
    return (int64_t)send->reconsume_times + send->counts_short >
           rj_retries_limit(core, send->topic, send->reconsume_max);
}

static rj_refusal check_type(rj_core *core, struct rj_topic *topic,
                             const struct rj_property_facts *facts, rj_error *err)
{
    enum rj_message_type declared = rj_attributes_of(core->store, topic).message_type;
    enum rj_message_type type = facts->is_half                              ? RJ_TYPE_TRANSACTION
                                : facts->delay_level > 0 || facts->is_timed ? RJ_TYPE_DELAY
                                : facts->is_sharded                         ? RJ_TYPE_FIFO
                                                                            : RJ_TYPE_NORMAL;
    /* A producer that picks its queue itself keeps order with plain messages. */
    if (declared == RJ_TYPE_ANY || declared == type ||
        (declared == RJ_TYPE_FIFO && type == RJ_TYPE_NORMAL))
        return RJ_ACCEPTED;
    return rj_refuse(err, RJ_REFUSED_MESSAGE,
                     "topic %s has message.type=%s, but this message is %s", topic->name.data,
                     rj_message_type_name(declared), rj_message_type_name(type));
}

/* Readdresses the record, if it is not to go straight to the queue that it names. */
static rj_refusal route(rj_lane *lane, const struct rj_send *send, struct rj_property_facts facts,
                        rj_batch *batch, struct rj_topic **topic, struct rj_record *record,
                        struct rj_admitted *out, rj_error *err)
{
    rj_core *core = lane->core;
    bool is_retry_topic = rj_str_starts_with(send->topic, RJ_RETRY_PREFIX);
    /* A consumer that sends a failed message back leaves its old properties on it. */
    if (is_retry_topic || (send->reconsume_times > 0 && facts.delay_level > 0))
        facts.is_half = false;
    else if (!facts.is_half &&
             (send->sys_flag & RJ_SYS_TRANSACTION_MASK) == RJ_SYS_TRANSACTION_PREPARED)
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "a half message must have TRAN_MSG=true");
    RJ_REQUIRE(check_type(core, *topic, &facts, err));
    if (is_retry_topic && is_dead_letter(core, send, facts.is_retry)) {
        struct rj_topic_name name;
        RJ_REQUIRE(find_topic(core, batch, rj_dead_letter_topic(send->topic, &name), topic, err));
        record->topic = (*topic)->name;
        out->queue_id = record->queue_id = 0;
        return RJ_ACCEPTED;
    }
    if (facts.delay_level <= 0 && !facts.is_timed && !facts.is_half)
        return RJ_ACCEPTED;
    if (send->part_count > 1)
        return rj_refuse(err, RJ_REFUSED_MESSAGE,
                         "a batch cannot hold delayed, timed or transactional messages");
    struct rj_wait wait;
    RJ_REQUIRE(rj_wait_decide(core, &facts, rj_buf_str(&lane->properties), &wait, err));
    if (wait.line == RJ_NO_WAIT)
        return RJ_ACCEPTED;
    if (!is_retry_topic && rj_pending_admit(core->store, err) != RJ_OK)
        return RJ_REFUSED_UNAVAILABLE;
    rj_wait_divert(wait, record, &lane->properties);
    out->timer_ms = wait.line == RJ_LINE_TIMERS ? wait.due_ms : 0;
    return lane->properties.failed                                     ? rj_refuse_nomem(err)
           : rj_batch_topic(batch, record->topic, topic, err) != RJ_OK ? RJ_REFUSED_FAULT
                                                                       : RJ_ACCEPTED;
}

rj_refusal rj_admit(rj_client *client, const struct rj_send *send, rj_batch *batch,
                    rj_buf *suspects, struct rj_admitted *out, rj_error *err)
{
    rj_lane *lane = client->lane;
    rj_core *core = lane->core;
    struct rj_topic *named;
    struct rj_record shared = {
        .queue_id = send->queue_id,
        .sys_flag =
            send->sys_flag & ~(RJ_SYS_TRANSACTION_MASK | RJ_SYS_INNER_BATCH_MASK | RJ_SYS_VOID),
        .reconsume_times = send->reconsume_times,
        .born_ms = send->born_ms,
        .born_host = rj_host_str(&client->host),
        .store_host = rj_host_str(&core->setup.store_host),
        .topic = send->topic,
    };
    RJ_REQUIRE(check_send(core, send, err));
    RJ_REQUIRE(find_topic(core, batch, send->topic, &named, err));
    bool is_idempotent;
    RJ_REQUIRE(rj_idempotence_applies(core, named, &is_idempotent, err));
    RJ_REQUIRE(choose_queue(lane, named, &shared.queue_id, err));
    out->queue_id = shared.queue_id;
    out->waits = false;
    out->timer_ms = 0;
    /* Each message of a batch gains a header and the shared properties. */
    size_t stored_max = 2 * (size_t)core->setup.store_conf->body_max_bytes + BATCH_SLACK_BYTES;
    for (size_t i = 0; i < send->part_count; i++) {
        struct rj_property_facts facts;
        char made_key[sizeof out->made_key];
        struct rj_topic *topic = named;
        struct rj_record record = shared;
        RJ_REQUIRE(build_properties(lane, send, send->parts[i].properties, &facts,
                                    i == 0 ? out->made_key : made_key, err));
        RJ_REQUIRE(route(lane, send, facts, batch, &topic, &record, out, err));
        record.flag = send->parts[i].flag;
        record.body = send->parts[i].body;
        record.properties = rj_buf_str(&lane->properties);
        rj_status rc = rj_batch_add_record(batch, topic, &record, i > 0, err);
        if (rc != RJ_OK)
            return rc == RJ_ETOOBIG ? RJ_REFUSED_MESSAGE : RJ_REFUSED_FAULT;
        if (batch->joined_bytes > stored_max)
            return rj_refuse(
                err, RJ_REFUSED_MESSAGE,
                "the batch would take over %zu bytes to store; send fewer messages at a time",
                stored_max);
        if (is_idempotent) {
            uint32_t item = (uint32_t)rj_batch_count(batch) - 1;
            struct rj_suspect suspect = {.topic = named,
                                         .item = item,
                                         .send_item = item - (uint32_t)i,
                                         .queue_id = out->queue_id,
                                         .timer_ms = out->timer_ms};
            RJ_REQUIRE(rj_suspects_add(suspects, suspect, facts.unique_key, record.body, err));
        }
        out->waits |= facts.waits;
        if (i == 0)
            out->unique_key = facts.unique_key;
    }
    return RJ_ACCEPTED;
}

rj_refusal rj_admit_topic(rj_core *core, const struct rj_send *send, rj_str template_name,
                          int32_t queue_count, rj_error *err)
{
    struct rj_topic *topic = rj_store_topic(core->store, send->topic);
    bool has_group = rj_str_starts_with(send->topic, RJ_RETRY_PREFIX);
    rj_refusal refusal =
        topic && !has_group
            ? rj_window_load(core, topic, err)
            : rj_topics_auto_create(core, send->topic, template_name, queue_count, err);
    rj_topic_release(topic);
    RJ_REQUIRE(refusal);
    struct rj_topic_name name;
    if (!is_dead_letter(core, send, true))
        return RJ_ACCEPTED;
    return rj_topics_ensure_dead_letters(core, rj_dead_letter_topic(send->topic, &name), err);
}
