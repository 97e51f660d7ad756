#include "frontends/core/dead_letters.h"

#include "common/clock.h"
#include "common/codec.h"
#include "common/revival.h"
#include "frontends/core/groups.h"
#include "frontends/core/own_sends.h"
#include "frontends/core/retries.h"
#include "frontends/core/topics.h"
#include "storage/fetch.h"
#include "storage/offsets.h"

#define MARKER RJ_STR(RJ_TOOLS_GROUP)

static struct rj_topic *topic_of(rj_core *core, rj_str group)
{
    struct rj_topic_name name;
    return rj_store_topic(core->store, rj_group_topic(RJ_DEAD_LETTER_PREFIX, group, &name));
}

/* The offsets that wait. */
static struct rj_range unmarked(rj_core *core, struct rj_topic *topic, int32_t queue_id)
{
    struct rj_range range = rj_store_range(core->store, topic, queue_id);
    int64_t mark = rj_store_committed_offset(core->store, MARKER, topic, queue_id);
    return (struct rj_range){RJ_MIN(RJ_MAX(mark, range.min), range.max), range.max};
}

struct rj_dead_letter_count rj_dead_letters_count(rj_core *core, rj_str group)
{
    struct rj_dead_letter_count count = {0};
    struct rj_topic *topic = topic_of(core, group);
    for (int32_t id = 0; topic && id < rj_store_queue_count(core->store, topic); id++) {
        int64_t first = rj_store_range(core->store, topic, id).min;
        struct rj_range waiting = unmarked(core, topic, id);
        count.waiting += waiting.max - waiting.min;
        count.resent += waiting.min - first;
    }
    rj_topic_release(topic);
    return count;
}

bool rj_dead_letter_is_resent(rj_core *core, const struct rj_record *letter)
{
    struct rj_topic *topic = rj_store_topic(core->store, letter->topic);
    bool is_resent = topic && letter->queue_offset < unmarked(core, topic, letter->queue_id).min;
    rj_topic_release(topic);
    return is_resent;
}

rj_refusal rj_dead_letters_permit_resend(const struct rj_caller *caller, rj_str group,
                                         rj_error *err)
{
    struct rj_topic_name name;
    RJ_REQUIRE(rj_access_subscribe(caller, rj_group_topic(RJ_DEAD_LETTER_PREFIX, group, &name),
                                   group, err));
    return rj_access_publish(caller, rj_group_topic(RJ_RETRY_PREFIX, group, &name), err);
}

rj_refusal rj_dead_letter_resend(rj_core *core, struct rj_host sender, rj_str group,
                                 const struct rj_record *letter, rj_error *err)
{
    struct rj_topic_name name;
    if (!rj_str_equal(letter->topic, rj_group_topic(RJ_DEAD_LETTER_PREFIX, group, &name)))
        return rj_refuse(err, RJ_REFUSED_INVALID, "that message is no dead letter of group %.*s",
                         RJ_SHOW(group));
    rj_buf properties = {0};
    rj_properties_revive(letter->properties, false, &properties);
    struct rj_send_part part = {letter->flag, letter->body, rj_buf_str(&properties)};
    struct rj_send send = {.topic = rj_group_topic(RJ_RETRY_PREFIX, group, &name),
                           .queue_id = -1,
                           .sys_flag = letter->sys_flag & (RJ_SYS_COMPRESSED | RJ_SYS_CODEC_MASK),
                           .reconsume_max = RJ_RETRY_MAX_DEFAULT,
                           .born_ms = letter->born_ms,
                           .parts = &part,
                           .part_count = 1,
                           .payload_bytes = letter->body.size};
    rj_refusal refusal = properties.failed
                             ? rj_refuse_nomem(err)
                             : rj_own_send(core, sender, &send, &(struct rj_own_receipt){0}, err);
    rj_buf_free(&properties);
    return refusal;
}

/* Each is marked only once its copy is stored, so a crash may repeat some and loses none. */
static rj_refusal resend_next(rj_core *core, struct rj_host sender, rj_str group,
                              struct rj_fetch fetch, int64_t *count, rj_error *err)
{
    rj_buf bytes = {0};
    struct rj_record letter;
    rj_refusal refusal = rj_refusal_of(rj_store_fetch(core->store, &fetch, &bytes, err));
    if (!refusal && fetch.count > 0) {
        refusal = rj_record_decode(rj_buf_str(&bytes), &letter, err) == RJ_OK
                      ? rj_dead_letter_resend(core, sender, group, &letter, err)
                      : RJ_REFUSED_FAULT;
        *count += !refusal;
    }
    rj_buf_free(&bytes);
    RJ_REQUIRE(refusal);
    return rj_refusal_of(rj_store_commit_offset(core->store, MARKER, fetch.topic, fetch.queue_id,
                                                fetch.queue_offset + 1, err));
}

rj_refusal rj_dead_letters_resend_waiting(rj_core *core, struct rj_host sender, rj_str group,
                                          int64_t max_count, int64_t *count, rj_error *err)
{
    *count = 0;
    RJ_REQUIRE(rj_role_admit_change(core, err));
    RJ_REQUIRE(rj_groups_ensure(core, MARKER, NULL, err));
    struct rj_fetch fetch = {
        .topic = topic_of(core, group), .max_count = 1, .max_examined = 1, .may_wait = true};
    rj_refusal refusal = RJ_ACCEPTED;
    pthread_mutex_lock(&core->resend_lock);
    int64_t deadline_ms = rj_monotonic_ms() + RJ_RESEND_ROUND_MAX_MS;
    for (; fetch.topic && fetch.queue_id < rj_store_queue_count(core->store, fetch.topic);
         fetch.queue_id++) {
        struct rj_range waiting = unmarked(core, fetch.topic, fetch.queue_id);
        for (fetch.queue_offset = waiting.min;
             !refusal && fetch.queue_offset < waiting.max && *count < max_count &&
             rj_monotonic_ms() < deadline_ms;
             fetch.queue_offset++)
            refusal = resend_next(core, sender, group, fetch, count, err);
    }
    pthread_mutex_unlock(&core->resend_lock);
    rj_topic_release(fetch.topic);
    if (*count > 0)
        rj_log(&core->setup.logger, RJ_LOG_INFO, "resent %" PRId64 " dead letters of group %.*s",
               *count, RJ_SHOW(group));
    return refusal ? refusal : rj_refusal_of(rj_store_save_offsets(core->store, err));
}
