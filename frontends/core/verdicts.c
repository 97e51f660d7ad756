#include "frontends/core/verdicts.h"

#include <stdlib.h>
#include <unistd.h>

#include "frontends/core/courier.h"
#include "frontends/core/idempotence.h"
#include "frontends/core/intake.h"
#include "frontends/core/role.h"
#include "frontends/core/topics.h"
#include "frontends/core/waiting.h"
#include "frontends/core/windows.h"
#include "storage/append.h"
#include "storage/fetch.h"
#include "storage/keys.h"
#include "storage/meta.h"
#include "storage/space.h"

/* Of the copies that have one key, the newest come first. */
enum { COPIES_MAX = 1024, COPIES_MAX_BYTES = 32 << 20 };
enum { CLAIM_PATIENCE_MS = 1000 };

static rj_status add_commit(rj_core *core, rj_batch *batch, struct rj_record half,
                            rj_buf *properties, rj_error *err)
{
    rj_pending_id id = rj_pending_id_of(RJ_LINE_HALVES, half.queue_offset);
    struct rj_record record = half;
    rj_status rc = rj_wait_restore(core, batch, &record, err);
    if (rc == RJ_ENOTFOUND) {
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                       "dropping a committed message: %s", err->text);
        return rj_pending_drop(batch, id, half.size_bytes, err);
    }
    RJ_TRY(rc);
    rj_pending_name(properties, id, half.size_bytes);
    rj_pending_inherit(properties, &half, (const char *[]){NULL});
    record.sys_flag |= RJ_SYS_TRANSACTION_COMMIT;
    record.prepared_log_offset = half.log_offset;

    rj_wait_divert(rj_wait_after_commit(core, half.properties), &record, properties);
    return rj_batch_add_addressed(batch, record, properties, err);
}

static rj_status add_verdict(rj_core *core, rj_batch *batch, const struct rj_verdict *verdict,
                             const struct rj_record *half, rj_buf *properties, rj_error *err)
{
    /* After a power cut, another half message may have the offsets of one that was lost. */
    if (verdict->unique_key.size > 0 &&
        !rj_str_equal(rj_properties_find(half->properties, RJ_PROPERTY_UNIQUE_KEY),
                      verdict->unique_key))
        return RJ_ENOTFOUND;
    if (!rj_str_equal(rj_properties_find(half->properties, RJ_PROPERTY_PRODUCER_GROUP),
                      verdict->group))
        return rj_error_set(err, RJ_EINVAL, "that transaction is not one of group %.*s",
                            RJ_SHOW(verdict->group));
    if (!rj_caller_is_admin(verdict->caller) &&
        rj_access_publish(verdict->caller,
                          rj_properties_find(half->properties, RJ_PROPERTY_REAL_TOPIC), err))
        return RJ_EDENIED;
    if (verdict->commits)
        return add_commit(core, batch, *half, properties, err);
    return rj_pending_drop(batch, rj_pending_id_of(RJ_LINE_HALVES, half->queue_offset),
                           half->size_bytes, err);
}

static rj_status read_named(rj_core *core, const struct rj_verdict *verdict, bool may_wait,
                            rj_buf *bytes, struct rj_record *half, rj_error *err)
{
    if (verdict->queue_offset < 0 || verdict->queue_offset >= RJ_LINE_LENGTH)
        return RJ_ENOTFOUND;
    RJ_TRY(rj_pending_read(core->store, rj_pending_id_of(RJ_LINE_HALVES, verdict->queue_offset),
                           may_wait, bytes, half, err));
    return half->log_offset == verdict->log_offset ? RJ_OK : RJ_ENOTFOUND;
}

static rj_refusal fill_from_memory(rj_client *client, const void *context, rj_batch *batch,
                                   rj_error *err)
{
    rj_lane *lane = client->lane;
    struct rj_record half;
    rj_status rc = rj_space_admit(lane->core->store, err);
    if (rc == RJ_OK)
        rc = read_named(lane->core, context, false, &lane->records, &half, err);
    if (rc == RJ_OK)
        rc = add_verdict(lane->core, batch, context, &half, &lane->properties, err);
    return rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_WOULD_BLOCK;
}

rj_refusal rj_verdict_add(rj_client *client, const struct rj_verdict *verdict, rj_ticket ticket,
                          rj_error *err)
{
    return rj_intake_add_records(client, fill_from_memory, verdict, ticket, err);
}

/* Looking for waiters that may have moved, to settle them. */
struct search {
    rj_core *core;
    int line;
    rj_str unique_key;
    /* Adds to the batch, if the record is one that is wanted. */
    rj_status (*settle)(struct search *search, const struct rj_record *record, rj_error *err);
    bool (*may_match)(const struct search *search, int64_t tag_code);
    const struct rj_verdict *verdict;
    int64_t origin, born_ms;
    rj_str topic;
    int64_t slot_ms;
    struct rj_memento *recalled; /* The newest, whose origin is `origin`. */
    bool takes_earlier; /* The offset may be that of a copy between the first and the last. */
    bool met_claim;
    rj_batch *batch;
    rj_buf bytes, properties;
};

static rj_status consider(struct search *search, const struct rj_record *record, rj_error *err)
{
    rj_status rc = search->settle(search, record, err);
    search->met_claim |= rc == RJ_EBUSY;
    return rc == RJ_ENOTFOUND || rc == RJ_EBUSY ? RJ_OK : rc;
}

static rj_status search_whole_line(struct search *search, rj_error *err)
{
    rj_store *store = search->core->store;
    struct rj_waiter waiters[RJ_WAITERS_PER_LIST];
    size_t count;
    rj_pending_id from = rj_pending_id_of(search->line, 0);
    do {
        RJ_TRY(rj_pending_list(store, &from, waiters, &count, err));
        for (size_t i = 0; i < count; i++) {
            struct rj_record record;
            if ((!search->may_match || search->may_match(search, waiters[i].entry.tag_code)) &&
                rj_pending_read(store, waiters[i].id, true, &search->bytes, &record, err) == RJ_OK)
                RJ_TRY(consider(search, &record, err));
        }
    } while (count > 0);
    return RJ_OK;
}

static rj_status search_by_key(struct search *search, rj_error *err)
{
    struct rj_key_query query = {.topic = rj_topic_of_line(search->line),
                                 .key = search->unique_key,
                                 .unique_only = true,
                                 .end_ms = INT64_MAX,
                                 .max_count = COPIES_MAX,
                                 .max_bytes = COPIES_MAX_BYTES};
    rj_buf_clear(&search->bytes);
    RJ_TRY(rj_store_query_keys(search->core->store, &query, &search->bytes, err));
    struct rj_record record;
    for (rj_str rest = rj_buf_str(&search->bytes); rest.size > 0;
         rest = (rj_str){rest.data + record.size_bytes, rest.size - record.size_bytes}) {
        RJ_TRY(rj_record_decode(rest, &record, err));
        RJ_TRY(consider(search, &record, err));
    }
    bool may_be_cut = query.count == COPIES_MAX || search->bytes.size > COPIES_MAX_BYTES / 2;
    return may_be_cut ? search_whole_line(search, err) : RJ_OK;
}

static rj_status search_once(struct search *search, rj_error *err)
{
    rj_store *store = search->core->store;
    const rj_store_conf *conf = search->core->setup.store_conf;
    rj_pending_lock_moves(store);
    rj_status rc = rj_role_confirm(search->core, err); /* Or a new copy would be missed. */
    if (rc == RJ_OK)
        rc = (conf->index_enabled && search->unique_key.size > 0 ? search_by_key
                                                                 : search_whole_line)(search, err);
    rj_pending_unlock_moves(store);
    return rc;
}

/* Another writer's claim is no answer yet: its write may fail. */
static rj_status search_line(struct search *search, rj_error *err)
{
    for (int waited_ms = 0; waited_ms < CLAIM_PATIENCE_MS; waited_ms++) {
        search->met_claim = false;
        RJ_TRY(search_once(search, err));
        if (!search->met_claim || rj_batch_count(search->batch) > 0)
            return RJ_OK;
        usleep(1000);
    }
    return rj_error_set(err, RJ_EBUSY, "the message is being settled by another request");
}

/* RJ_REFUSED_IMPOSSIBLE if the search has found nothing to settle. */
static rj_refusal conclude(struct search *search, rj_status rc, rj_error *err)
{
    rj_refusal refusal = rc == RJ_EINVAL                      ? RJ_REFUSED_INVALID
                         : rc == RJ_EDENIED                   ? RJ_REFUSED_PERMISSION
                         : rc != RJ_OK                        ? RJ_REFUSED_FAULT
                         : rj_batch_count(search->batch) == 0 ? RJ_REFUSED_IMPOSSIBLE
                                                              : RJ_ACCEPTED;
    if (!refusal) {
        search->batch->ignores_watermarks = true; /* Settling is what makes room. */
        refusal = rj_couriers_append(search->core, search->batch, err);
    }
    rj_batch_free(search->batch);
    rj_buf_free(&search->bytes);
    rj_buf_free(&search->properties);
    return refusal;
}

/* Apache's copies do not name their origin, but they keep its key and the time of its birth. */
static bool is_apaches_copy(const struct search *search, const struct rj_record *record)
{
    rj_str key = rj_properties_find(record->properties, RJ_PROPERTY_UNIQUE_KEY);
    return key.size > 0 && rj_str_equal(key, search->unique_key) &&
           record->born_ms == search->born_ms && rj_batch_count(search->batch) == 0 &&
           !rj_stamps_cover(search->core->store, rj_pending_origin(record));
}

static rj_status settle_half(struct search *search, const struct rj_record *record, rj_error *err)
{
    int64_t origin = rj_pending_origin(record);
    if (origin != search->origin && !is_apaches_copy(search, record) &&
        !(search->takes_earlier && origin < search->origin && search->origin < record->log_offset &&
          rj_batch_count(search->batch) == 0))
        return RJ_OK;
    return add_verdict(search->core, search->batch, search->verdict, record, &search->properties,
                       err);
}

rj_refusal rj_verdict_apply(rj_core *core, const struct rj_verdict *verdict, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit(core, err));
    struct search search = {.core = core,
                            .line = RJ_LINE_HALVES,
                            .unique_key = verdict->unique_key,
                            .settle = settle_half,
                            .verdict = verdict,
                            .origin = verdict->log_offset,
                            .born_ms = -1,
                            .takes_earlier =
                                verdict->answers_check && verdict->unique_key.size > 0};
    rj_buf named_bytes = {0};
    struct rj_record named;
    rj_status rc = rj_batch_new(core->store, &search.batch, err);
    if (rc == RJ_OK)
        rc = rj_role_confirm(core, err);
    if (rc == RJ_OK && read_named(core, verdict, true, &named_bytes, &named, err) == RJ_OK) {
        search.origin = rj_pending_origin(&named);
        search.born_ms = named.born_ms;
        search.takes_earlier = false;
        search.unique_key = rj_properties_find(named.properties, RJ_PROPERTY_UNIQUE_KEY);
        rc = consider(&search, &named, err);
    }
    if (rc == RJ_OK && rj_batch_count(search.batch) == 0)
        rc = search_line(&search, err);
    rj_buf_free(&named_bytes);
    rj_refusal refusal = conclude(&search, rc, err);
    if (refusal != RJ_REFUSED_IMPOSSIBLE)
        return refusal;
    return rj_refuse(err, refusal,
                     "no half message from log offset %" PRId64 " waits; its first verdict stands",
                     verdict->log_offset);
}

static bool may_be_in_slot(const struct search *search, int64_t tag_code)
{
    return !rj_tag_code_is_time(tag_code) || rj_timer_slot_ms(tag_code) == search->slot_ms;
}

static rj_status settle_timer(struct search *search, const struct rj_record *record, rj_error *err)
{
    rj_str properties = record->properties;
    if (rj_properties_int(properties, RJ_PROPERTY_TIMER_SLOT, -1) != search->slot_ms ||
        !rj_str_equal(rj_properties_find(properties, RJ_PROPERTY_REAL_TOPIC), search->topic) ||
        !rj_str_equal(rj_properties_find(properties, RJ_PROPERTY_UNIQUE_KEY), search->unique_key))
        return RJ_OK;
    RJ_TRY(rj_pending_drop(search->batch, rj_pending_id_of(RJ_LINE_TIMERS, record->queue_offset),
                           record->size_bytes, err));
    if (search->recalled && rj_pending_origin(record) < search->origin)
        return RJ_OK;
    free(search->recalled);
    search->origin = rj_pending_origin(record);
    search->recalled = rj_memento_new(search->unique_key, record->body);
    return search->recalled ? RJ_OK : rj_error_nomem(err);
}

rj_refusal rj_timer_recall(rj_core *core, rj_str topic, rj_str unique_key, int64_t slot_ms,
                           rj_error *err)
{
    RJ_REQUIRE(rj_role_admit(core, err));
    if (!core->conf->allows_recall)
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "recallMessageEnable is off");
    struct rj_topic *found;
    RJ_REQUIRE(rj_topics_find(core, topic, &found, err));
    struct search search = {.core = core,
                            .line = RJ_LINE_TIMERS,
                            .unique_key = unique_key,
                            .settle = settle_timer,
                            .may_match = may_be_in_slot,
                            .topic = topic,
                            .slot_ms = slot_ms};
    rj_status rc = rj_batch_new(core->store, &search.batch, err);
    if (rc == RJ_OK)
        rc = search_line(&search, err);
    rj_refusal refusal = conclude(&search, rc, err);
    if (!refusal)
        rj_idempotence_withdraw(core, found, search.recalled, search.origin);
    free(search.recalled);
    rj_topic_release(found);
    if (refusal != RJ_REFUSED_IMPOSSIBLE)
        return refusal;
    if (rj_store_now_ms(core->store) <= slot_ms)
        return RJ_ACCEPTED;
    return rj_refuse(err, refusal, "the message's time has come; it cannot be recalled");
}
