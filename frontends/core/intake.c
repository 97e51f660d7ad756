#include "frontends/core/intake.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/properties.h"
#include "frontends/core/topics.h"
#include "storage/append.h"
#include "storage/flush.h"

enum {
    PARCEL_BYTES = 384 << 10, /* A fuller one is written at once, while it is still in cache. */
    UNCONFIRMED_MAX_BYTES = 32 << 20,
    BATCH_SLACK_BYTES = 64 << 10,
};

/* A send that has not been answered. */
struct debt {
    rj_client *client; /* NULL once answered. */
    rj_ticket ticket;
    uint32_t first_item, item_count;
    uint32_t key_at, key_size;
    bool waits;
};

struct rj_parcel {
    rj_batch *batch;
    rj_buf debts;
    rj_buf keys;
    int64_t end_log_offset;
    int64_t deadline_ms;
    size_t held_bytes;
    rj_list link;
};

static void parcel_free(struct rj_parcel *parcel)
{
    if (!parcel)
        return;
    rj_batch_free(parcel->batch);
    rj_buf_free(&parcel->debts);
    rj_buf_free(&parcel->keys);
    free(parcel);
}

static struct rj_parcel *parcel_to_fill(rj_lane *lane)
{
    if (!lane->filling) {
        lane->filling = lane->spare;
        lane->spare = NULL;
    }
    if (!lane->filling && (lane->filling = calloc(1, sizeof *lane->filling)) &&
        rj_batch_new(lane->core->store, &lane->filling->batch, NULL) != RJ_OK) {
        free(lane->filling);
        lane->filling = NULL;
    }
    return lane->filling;
}

static void recycle(rj_lane *lane, struct rj_parcel *parcel)
{
    rj_batch_clear(parcel->batch);
    rj_buf_clear(&parcel->debts);
    rj_buf_clear(&parcel->keys);
    parcel_free(lane->spare);
    lane->spare = parcel;
}

static void answer(const struct rj_parcel *parcel, struct debt *debt, struct rj_receipt receipt)
{
    rj_client *client = debt->client;
    debt->client = NULL;
    receipt.items = rj_batch_items(parcel->batch) + debt->first_item;
    receipt.item_count = debt->item_count;
    receipt.unique_key = (rj_str){parcel->keys.data + debt->key_at, debt->key_size};
    if (!client->closed)
        client->lane->handler->on_stored(client, debt->ticket, &receipt);
    rj_client_release(client);
}

static void settle(rj_lane *lane, struct rj_parcel *parcel, struct rj_receipt receipt)
{
    struct debt *debts = RJ_BUF_ITEMS(&parcel->debts, struct debt);
    for (size_t i = 0; i < RJ_BUF_COUNT(&parcel->debts, struct debt); i++) {
        if (debts[i].client)
            answer(parcel, &debts[i], receipt);
    }
    rj_list_remove(&parcel->link);
    lane->unconfirmed_bytes -= parcel->held_bytes;
    recycle(lane, parcel);
}

static void await_confirmation(rj_lane *lane)
{
    const struct rj_parcel *oldest = RJ_LIST_FIRST(struct rj_parcel, &lane->unconfirmed, link);
    if (!oldest || lane->awaits_confirmation)
        return;
    lane->awaits_confirmation = true;
    rj_store_watch_log(lane->core->store, oldest->end_log_offset, &lane->confirmation);
}

static void on_confirmation(rj_task *task)
{
    rj_lane *lane = RJ_CONTAINER(task, rj_lane, confirmation.task);
    rj_store *store = lane->core->store;
    lane->awaits_confirmation = false;
    rj_error why;
    bool failed = rj_store_health(store, &why) != RJ_OK;
    RJ_LIST_EACH (struct rj_parcel, parcel, &lane->unconfirmed, link) {
        if (parcel->end_log_offset <= rj_store_confirmed(store))
            settle(lane, parcel, (struct rj_receipt){0});
        else if (failed)
            settle(lane, parcel,
                   (struct rj_receipt){.refusal = RJ_REFUSED_UNAVAILABLE, .why = why.text});
        else
            break;
    }
    await_confirmation(lane);
}

void rj_intake_expire(rj_lane *lane, int64_t now_ms)
{
    int64_t confirmed = rj_store_confirmed(lane->core->store);
    RJ_LIST_EACH (struct rj_parcel, parcel, &lane->unconfirmed, link) {
        if (parcel->deadline_ms > now_ms)
            break;
        settle(lane, parcel,
               (struct rj_receipt){.flush_timed_out = parcel->end_log_offset > confirmed});
    }
}

static struct rj_receipt failure_of(rj_status status, const rj_error *why)
{
    if (status == RJ_ENOTFOUND)
        return (struct rj_receipt){.refusal = RJ_REFUSED_NO_TOPIC,
                                   .why = "the topic has been deleted"};
    return (struct rj_receipt){.refusal = RJ_REFUSED_UNAVAILABLE, .why = why->text};
}

/* Answers the sends that need not wait, and tells where the others end, or 0. */
static int64_t answer_ready(rj_lane *lane, struct rj_parcel *parcel, const rj_error *why)
{
    int64_t confirmed = rj_store_confirmed(lane->core->store), awaited = 0;
    struct debt *debts = RJ_BUF_ITEMS(&parcel->debts, struct debt);
    for (size_t i = 0; i < RJ_BUF_COUNT(&parcel->debts, struct debt); i++) {
        const struct rj_batch_item *last =
            &rj_batch_items(parcel->batch)[debts[i].first_item + debts[i].item_count - 1];
        int64_t end = last->digest.entry.log_offset + last->digest.entry.size_bytes;
        if (last->status != RJ_OK)
            answer(parcel, &debts[i], failure_of(last->status, why));
        else if (end <= confirmed || !debts[i].waits)
            answer(parcel, &debts[i], (struct rj_receipt){0});
        else
            awaited = end;
    }
    return awaited;
}

void rj_intake_commit(rj_lane *lane)
{
    struct rj_parcel *parcel = lane->filling;
    rj_core *core = lane->core;
    if (!parcel)
        return;
    lane->filling = NULL;
    rj_error why;
    if (parcel->debts.size > 0 && rj_store_write(core->store, parcel->batch, &why) != RJ_OK)
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_ERROR, "refusing sends: %s",
                       why.text);
    parcel->end_log_offset = answer_ready(lane, parcel, &why);
    if (parcel->end_log_offset == 0) {
        recycle(lane, parcel);
        return;
    }
    parcel->deadline_ms = rj_monotonic_ms() + core->conf->sync_timeout_ms;
    parcel->held_bytes =
        sizeof *parcel + parcel->batch->bytes.capacity + parcel->batch->items.capacity;
    lane->unconfirmed_bytes += parcel->held_bytes;
    rj_list_append(&lane->unconfirmed, &parcel->link);
    await_confirmation(lane);
}

bool rj_intake_is_full(const rj_lane *lane)
{
    return lane->unconfirmed_bytes > UNCONFIRMED_MAX_BYTES;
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

static rj_refusal find_topic(rj_lane *lane, rj_batch *batch, rj_str name, struct rj_topic **topic,
                             rj_error *err)
{
    if (rj_topics_is_closed(name))
        return rj_refuse(err, RJ_REFUSED_PERMISSION, "only the broker writes to %.*s",
                         RJ_SHOW(name));
    rj_status rc = rj_batch_topic(batch, name, topic, err);
    if (rc != RJ_OK)
        return rc == RJ_ENOTFOUND ? rj_topics_refuse_absent(name, err) : RJ_REFUSED_FAULT;
    return rj_topics_permit(lane->core, *topic, RJ_PERM_WRITE, err);
}

struct made_key {
    char text[33];
};

/* Leaves the properties to store in the lane's buffer. */
static rj_refusal build_properties(rj_lane *lane, const struct rj_send *send, rj_str own,
                                   struct rj_property_facts *facts, struct made_key *made,
                                   rj_error *err)
{
    rj_buf *out = &lane->properties;
    rj_buf_clear(out);
    if (own.size > RJ_PROPERTIES_MAX_BYTES ||
        send->shared_properties.size > RJ_PROPERTIES_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "the properties are over the limit of %d bytes",
                         RJ_PROPERTIES_MAX_BYTES);
    *facts = (struct rj_property_facts){.waits = true};
    RJ_REQUIRE(rj_properties_admit(send->shared_properties, out, facts, err));
    RJ_REQUIRE(rj_properties_admit(own, out, facts, err));
    if (!facts->unique_key.data) {
        snprintf(made->text, sizeof made->text, "%016" PRIX64 "%016" PRIX64, lane->key_prefix,
                 lane->key_counter++);
        facts->unique_key = (rj_str){made->text, sizeof made->text - 1};
        rj_properties_add(out, RJ_PROPERTY_UNIQUE_KEY, facts->unique_key);
    }
    rj_buf_add_str(out, rj_buf_str(&lane->core->added_properties));
    return out->failed ? rj_refuse_nomem(err) : RJ_ACCEPTED;
}

static rj_refusal add_parts(rj_client *client, const struct rj_send *send, struct rj_parcel *parcel,
                            struct debt *debt, rj_error *err)
{
    rj_lane *lane = client->lane;
    struct rj_topic *topic;
    struct rj_record record = {
        .queue_id = send->queue_id,
        .sys_flag =
            send->sys_flag & ~(RJ_SYS_TRANSACTION_MASK | RJ_SYS_INNER_BATCH_MASK | RJ_SYS_VOID),
        .reconsume_times = send->reconsume_times,
        .born_ms = send->born_ms,
        .born_host = rj_host_str(&client->host),
        .store_host = rj_host_str(&lane->core->setup.store_host),
        .topic = send->topic,
    };
    RJ_REQUIRE(find_topic(lane, parcel->batch, send->topic, &topic, err));
    RJ_REQUIRE(choose_queue(lane, topic, &record.queue_id, err));
    /* Each message of a batch gains a header and the shared properties. */
    size_t stored_max =
        2 * (size_t)lane->core->setup.store_conf->body_max_bytes + BATCH_SLACK_BYTES;
    for (size_t i = 0; i < send->part_count; i++) {
        struct rj_property_facts facts;
        struct made_key made;
        RJ_REQUIRE(build_properties(lane, send, send->parts[i].properties, &facts, &made, err));
        record.flag = send->parts[i].flag;
        record.body = send->parts[i].body;
        record.properties = rj_buf_str(&lane->properties);
        rj_status rc = rj_batch_add_record(parcel->batch, topic, &record, i > 0, err);
        if (rc != RJ_OK)
            return rc == RJ_ETOOBIG ? RJ_REFUSED_MESSAGE : RJ_REFUSED_FAULT;
        if (parcel->batch->joined_bytes > stored_max)
            return rj_refuse(
                err, RJ_REFUSED_MESSAGE,
                "the batch would take over %zu bytes to store; send fewer messages at a time",
                stored_max);
        debt->waits |= facts.waits;
        if (i == 0) {
            debt->key_size = (uint32_t)facts.unique_key.size;
            rj_buf_add_str(&parcel->keys, facts.unique_key);
        }
    }
    return RJ_ACCEPTED;
}

static rj_refusal check_send(const rj_core *core, const struct rj_send *send, rj_error *err)
{
    int64_t max_bytes = core->setup.store_conf->body_max_bytes;
    if (send->payload_bytes > (size_t)max_bytes)
        return rj_refuse(err, RJ_REFUSED_MESSAGE,
                         "%zu bytes are over maxMessageSize, which is %" PRId64,
                         send->payload_bytes, max_bytes);
    if (send->part_count == 0)
        return rj_refuse(err, RJ_REFUSED_MESSAGE, "the batch holds no message");
    if ((send->sys_flag & RJ_SYS_TRANSACTION_MASK) == RJ_SYS_TRANSACTION_PREPARED)
        return rj_refuse(err, RJ_REFUSED_MESSAGE,
                         "this broker does not support transactional messages");
    return RJ_ACCEPTED;
}

rj_refusal rj_intake_add(rj_client *client, const struct rj_send *send, rj_ticket ticket,
                         rj_error *err)
{
    rj_lane *lane = client->lane;
    RJ_REQUIRE(check_send(lane->core, send, err));
    if (lane->filling && lane->filling->batch->bytes.size >= PARCEL_BYTES)
        rj_intake_commit(lane);
    struct rj_parcel *parcel = parcel_to_fill(lane);
    if (!parcel)
        return rj_refuse_nomem(err);
    struct debt debt = {.client = client,
                        .ticket = ticket,
                        .first_item = (uint32_t)rj_batch_count(parcel->batch),
                        .item_count = (uint32_t)send->part_count,
                        .key_at = (uint32_t)parcel->keys.size};
    rj_refusal refusal = add_parts(client, send, parcel, &debt, err);
    struct debt *slot =
        refusal || parcel->keys.failed ? NULL : RJ_BUF_PUSH(&parcel->debts, struct debt);
    if (!slot) {
        rj_batch_keep(parcel->batch, debt.first_item);
        parcel->keys.size = debt.key_at;
        parcel->keys.failed = parcel->debts.failed = false;
        return refusal ? refusal : rj_refuse_nomem(err);
    }
    *slot = debt;
    rj_client_retain(client);
    return RJ_ACCEPTED;
}

void rj_intake_init(rj_lane *lane)
{
    rj_list_init(&lane->unconfirmed);
    rj_watch_init(&lane->confirmation, lane->mailbox, on_confirmation);
    arc4random_buf(&lane->key_prefix, sizeof lane->key_prefix);
}

void rj_intake_shed_buffers(rj_lane *lane)
{
    parcel_free(lane->spare);
    lane->spare = NULL;
    rj_buf_free(&lane->properties);
}

bool rj_intake_wind_up(rj_lane *lane)
{
    rj_intake_commit(lane);
    rj_intake_expire(lane, INT64_MAX);
    if (lane->awaits_confirmation && rj_store_unwatch(lane->core->store, &lane->confirmation))
        lane->awaits_confirmation = false;
    return !lane->awaits_confirmation;
}
