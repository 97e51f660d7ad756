#include "frontends/core/intake.h"

#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/admission.h"
#include "frontends/core/courier.h"
#include "frontends/core/idempotence.h"
#include "frontends/core/meters.h"
#include "storage/append.h"
#include "storage/flush.h"

enum {
    PARCEL_BYTES = 384 << 10, /* A fuller one is written at once, while it is still in cache. */
    UNCONFIRMED_MAX_BYTES = 32 << 20,
};

/* A send that has not been answered. */
struct debt {
    rj_client *client; /* NULL once answered. */
    rj_ticket ticket;
    uint32_t first_item, item_count;
    uint32_t text_at, key_size, topic_size;
    int32_t queue_id;
    int64_t timer_ms;
    bool waits;
    int64_t end_log_offset;
};

struct rj_parcel {
    rj_batch *batch;
    rj_buf debts;
    rj_buf texts; /* For each debt, its unique key and, for what may be a timer, its topic. */
    rj_buf suspects;
    int64_t end_log_offset;
    int64_t begun_ns, written_ms;
    size_t waiting_count; /* Of the debts that were not answered at once. */
    bool had_quorum;      /* When it was written. */
    size_t held_bytes;
    rj_list link;
};

static void parcel_free(struct rj_parcel *parcel)
{
    if (!parcel)
        return;
    rj_batch_free(parcel->batch);
    rj_buf_free(&parcel->debts);
    rj_buf_free(&parcel->texts);
    rj_buf_free(&parcel->suspects);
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
    rj_buf_clear(&parcel->texts);
    parcel_free(lane->spare);
    lane->spare = parcel;
}

static void answer(const struct rj_parcel *parcel, struct debt *debt, struct rj_receipt receipt)
{
    rj_client *client = debt->client;
    debt->client = NULL;
    receipt.items = rj_batch_items(parcel->batch) + debt->first_item;
    receipt.item_count = debt->item_count;
    receipt.queue_id = debt->queue_id;
    receipt.timer_ms = debt->timer_ms;
    if (debt->key_size > 0) {
        receipt.unique_key = (rj_str){parcel->texts.data + debt->text_at, debt->key_size};
        receipt.topic = (rj_str){receipt.unique_key.data + debt->key_size, debt->topic_size};
    }
    if (receipt.shortfall)
        rj_meters_add(client->lane->core, RJ_COUNT_SENDS_UNSAFE, 1);
    if (!client->closed)
        client->lane->handler->on_stored(client, debt->ticket, &receipt);
    rj_client_release(client);
}

/* For a send that is stored, and waits no longer. */
static struct rj_receipt receipt_of(const rj_core *core, const struct rj_parcel *parcel,
                                    const struct debt *debt)
{
    const rj_ha *ha = core->setup.ha;
    bool is_confirmed = debt->end_log_offset <= rj_store_confirmed(core->store);
    if (!debt->waits)
        return (struct rj_receipt){0};
    /* Clients count the other answers as stored, and a successor may never have this message. */
    if (!is_confirmed && ha && ha->fails_over)
        return (struct rj_receipt){.refusal = RJ_REFUSED_UNAVAILABLE,
                                   .why = "the in-sync replicas have not confirmed it in time",
                                   .shortfall = RJ_SLAVE_TIMED_OUT};
    if (ha && debt->end_log_offset > ha->acked)
        return (struct rj_receipt){.shortfall =
                                       parcel->had_quorum ? RJ_SLAVE_TIMED_OUT : RJ_NO_SLAVE};
    bool is_kept = debt->end_log_offset <= rj_store_kept(core->store);
    return (struct rj_receipt){.shortfall = is_kept ? RJ_NO_SHORTFALL : RJ_DISK_TIMED_OUT};
}

/* With `failure`, all that are left are refused. */
static void settle(rj_lane *lane, struct rj_parcel *parcel, const char *failure)
{
    struct debt *debts = RJ_BUF_ITEMS(&parcel->debts, struct debt);
    for (size_t i = 0; i < RJ_BUF_COUNT(&parcel->debts, struct debt); i++) {
        if (debts[i].client)
            answer(parcel, &debts[i],
                   failure ? (struct rj_receipt){.refusal = RJ_REFUSED_UNAVAILABLE, .why = failure}
                           : receipt_of(lane->core, parcel, &debts[i]));
    }
    rj_meters_note_answered(lane->core, parcel->begun_ns, parcel->waiting_count);
    rj_list_remove(&parcel->link);
    lane->unconfirmed_bytes -= parcel->held_bytes;
    recycle(lane, parcel);
}

static void await_confirmation(rj_lane *lane)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a settled parcel has left the list. */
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
            settle(lane, parcel, NULL);
        else if (failed)
            settle(lane, parcel, why.text);
        else
            break;
    }
    await_confirmation(lane);
}

void rj_intake_expire(rj_lane *lane, int64_t now_ms)
{
    const rj_core *core = lane->core;
    RJ_LIST_EACH (struct rj_parcel, parcel, &lane->unconfirmed, link) {
        bool awaits_slaves = core->setup.ha && parcel->end_log_offset <= rj_store_kept(core->store);
        int64_t patience_ms =
            awaits_slaves ? core->setup.ha->conf->slave_timeout_ms : core->conf->sync_timeout_ms;
        if (parcel->written_ms + patience_ms > now_ms)
            break;
        settle(lane, parcel, NULL);
    }
}

static struct rj_receipt failure_of(rj_status status, const rj_error *why)
{
    if (status == RJ_ENOTFOUND)
        return (struct rj_receipt){.refusal = RJ_REFUSED_NO_TOPIC,
                                   .why = "the topic has been deleted"};
    return (struct rj_receipt){.refusal = RJ_REFUSED_UNAVAILABLE, .why = why->text};
}

/* Also tells how far the log must be confirmed for the debt. */
static rj_status outcome_of(const struct rj_parcel *parcel, const struct debt *debt, int64_t *end)
{
    const struct rj_batch_item *items = rj_batch_items(parcel->batch) + debt->first_item;
    *end = 0;
    for (uint32_t i = 0; i < debt->item_count; i++) {
        RJ_TRY(items[i].status);
        /* A resend's size is not the first's, but the log is confirmed in whole records. */
        const struct rj_entry *entry = &items[i].digest.entry;
        *end = RJ_MAX(*end, entry->log_offset + (items[i].omitted ? 1 : entry->size_bytes));
    }
    return RJ_OK;
}

/* Answers the sends that need not wait, and tells where the others end, or 0. */
static int64_t answer_ready(rj_lane *lane, struct rj_parcel *parcel, const rj_error *why)
{
    int64_t confirmed = rj_store_confirmed(lane->core->store), awaited = 0;
    parcel->waiting_count = 0;
    struct debt *debts = RJ_BUF_ITEMS(&parcel->debts, struct debt);
    for (size_t i = 0; i < RJ_BUF_COUNT(&parcel->debts, struct debt); i++) {
        rj_status status = outcome_of(parcel, &debts[i], &debts[i].end_log_offset);
        int64_t end = debts[i].end_log_offset;
        if (status != RJ_OK) {
            answer(parcel, &debts[i], failure_of(status, why));
        } else if (end <= confirmed || !debts[i].waits) {
            answer(parcel, &debts[i], receipt_of(lane->core, parcel, &debts[i]));
        } else {
            awaited = RJ_MAX(awaited, end);
            parcel->waiting_count++;
        }
    }
    rj_meters_note_answered(lane->core, parcel->begun_ns,
                            RJ_BUF_COUNT(&parcel->debts, struct debt) - parcel->waiting_count);
    return awaited;
}

static rj_status write_with_suspects(rj_core *core, struct rj_parcel *parcel, rj_error *err)
{
    rj_status rc = rj_idempotence_write(core, parcel->batch, &parcel->suspects, err);
    /* A resend is told the queue and the time of the first. */
    struct debt *debt = RJ_BUF_ITEMS(&parcel->debts, struct debt);
    for (size_t i = 0; i < RJ_BUF_COUNT(&parcel->suspects, struct rj_suspect); i++) {
        const struct rj_suspect *suspect = &RJ_BUF_ITEMS(&parcel->suspects, struct rj_suspect)[i];
        while (debt->first_item < suspect->send_item)
            debt++;
        if (debt->first_item == suspect->item) {
            debt->queue_id = suspect->queue_id;
            debt->timer_ms = suspect->timer_ms;
        }
    }
    rj_suspects_keep(&parcel->suspects, 0);
    return rc;
}

void rj_intake_commit(rj_lane *lane)
{
    struct rj_parcel *parcel = lane->filling;
    rj_core *core = lane->core;
    if (!parcel)
        return;
    lane->filling = NULL;
    parcel->had_quorum = core->setup.ha && core->setup.ha->has_quorum;
    rj_error why;
    rj_status rc = parcel->suspects.size > 0 ? write_with_suspects(core, parcel, &why)
                   : parcel->debts.size > 0  ? rj_store_write(core->store, parcel->batch, &why)
                                             : RJ_OK;
    if (rc != RJ_OK)
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_ERROR, "refusing sends: %s",
                       why.text);
    rj_meters_note_written(core, parcel->batch);
    rj_couriers_notice(core, parcel->batch);
    parcel->end_log_offset = answer_ready(lane, parcel, &why);
    if (parcel->end_log_offset == 0) {
        recycle(lane, parcel);
        return;
    }
    parcel->written_ms = rj_monotonic_ms();
    parcel->held_bytes = sizeof *parcel + parcel->batch->bytes.capacity +
                         parcel->batch->items.capacity + parcel->suspects.capacity;
    lane->unconfirmed_bytes += parcel->held_bytes;
    rj_list_append(&lane->unconfirmed, &parcel->link);
    await_confirmation(lane);
}

bool rj_intake_is_full(const rj_lane *lane)
{
    return lane->unconfirmed_bytes > UNCONFIRMED_MAX_BYTES || rj_store_is_behind(lane->core->store);
}

static struct rj_parcel *parcel_with_room(rj_lane *lane)
{
    if (lane->filling && lane->filling->batch->bytes.size >= PARCEL_BYTES)
        rj_intake_commit(lane);
    struct rj_parcel *parcel = parcel_to_fill(lane);
    if (parcel && parcel->debts.size == 0)
        parcel->begun_ns = rj_monotonic_ns();
    return parcel;
}

static struct debt begin_debt(rj_client *client, rj_ticket ticket, const struct rj_parcel *parcel)
{
    return (struct debt){.client = client,
                         .ticket = ticket,
                         .first_item = (uint32_t)rj_batch_count(parcel->batch),
                         .text_at = (uint32_t)parcel->texts.size,
                         .waits = true};
}

/* Takes on the debt, or takes back what was added for it. */
static rj_refusal end_debt(struct rj_parcel *parcel, struct debt *debt, rj_refusal refusal,
                           rj_error *err)
{
    struct debt *slot =
        refusal || parcel->texts.failed ? NULL : RJ_BUF_PUSH(&parcel->debts, struct debt);
    if (!slot) {
        rj_batch_keep(parcel->batch, debt->first_item);
        rj_suspects_keep(&parcel->suspects, debt->first_item);
        parcel->texts.size = debt->text_at;
        parcel->texts.failed = parcel->debts.failed = false;
        return refusal ? refusal : rj_refuse_nomem(err);
    }
    debt->item_count = (uint32_t)rj_batch_count(parcel->batch) - debt->first_item;
    *slot = *debt;
    rj_client_retain(debt->client);
    return RJ_ACCEPTED;
}

rj_refusal rj_intake_add(rj_client *client, const struct rj_send *send, rj_ticket ticket,
                         rj_error *err)
{
    RJ_REQUIRE(rj_role_admit(client->lane->core, err));
    struct rj_parcel *parcel = parcel_with_room(client->lane);
    if (!parcel)
        return rj_refuse_nomem(err);
    struct debt debt = begin_debt(client, ticket, parcel);
    struct rj_admitted admitted;
    rj_refusal refusal = rj_admit(client, send, parcel->batch, &parcel->suspects, &admitted, err);
    if (!refusal) {
        debt.waits = admitted.waits;
        debt.queue_id = admitted.queue_id;
        debt.timer_ms = admitted.timer_ms;
        debt.key_size = (uint32_t)admitted.unique_key.size;
        rj_buf_add_str(&parcel->texts, admitted.unique_key);
        if (admitted.timer_ms > 0 || parcel->suspects.size > 0) {
            debt.topic_size = (uint32_t)send->topic.size;
            rj_buf_add_str(&parcel->texts, send->topic);
        }
    }
    return end_debt(parcel, &debt, refusal, err);
}

rj_refusal rj_intake_add_records(rj_client *client, rj_filler *fill, const void *context,
                                 rj_ticket ticket, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit(client->lane->core, err));
    struct rj_parcel *parcel = parcel_with_room(client->lane);
    if (!parcel)
        return rj_refuse_nomem(err);
    struct debt debt = begin_debt(client, ticket, parcel);
    return end_debt(parcel, &debt, fill(client, context, parcel->batch, err), err);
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
