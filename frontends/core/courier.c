#include "frontends/core/courier.h"

#include <stdlib.h>

#include "common/worker.h"
#include "frontends/core/checks.h"
#include "frontends/core/meters.h"
#include "frontends/core/role.h"
#include "frontends/core/waiting.h"
#include "ha/acks.h"
#include "storage/agenda.h"
#include "storage/apache_pending.h"
#include "storage/append.h"
#include "storage/carry.h"
#include "storage/meta.h"

enum {
    HELD_MAX = 128 << 10, /* Of 16 bytes each, and up to three times over. */
    ROUND_MESSAGES = 256,
    ROUND_BYTES = 256 << 10,
    SLEEP_MAX_MS = 250, /* The wall clock may be set meanwhile. */
    RETRY_MS = 200,
    UNADMITTED_MS = 20,
};

struct rj_courier {
    rj_core *core;
    rj_worker worker;
    _Atomic int64_t wake_ms; /* By the wall clock; INT64_MAX while it is awake. */
    struct rj_agenda agenda;
    _Atomic int64_t first_ms, timers_seen; /* The agenda's after the last round, for others. */

    /* Of one round. */
    rj_batch *batch;
    rj_buf bytes, properties;
    struct rj_due taken[ROUND_MESSAGES];
    size_t taken_count;
    struct rj_checks checks;
    bool holds_moves;
};

static void hold_moves(struct rj_courier *courier)
{
    if (!courier->holds_moves)
        rj_pending_lock_moves(courier->core->store);
    courier->holds_moves = true;
}

static rj_status deliver(struct rj_courier *courier, rj_pending_id id, struct rj_record record,
                         rj_error *err)
{
    rj_core *core = courier->core;
    rj_status rc = rj_wait_restore(core, courier->batch, &record, err);
    if (rc == RJ_ENOTFOUND) {
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                       "dropping a message that is due: %s", err->text);
        return rj_pending_drop(courier->batch, id, record.size_bytes, err);
    }
    RJ_TRY(rc);
    rj_pending_name(&courier->properties, id, record.size_bytes);
    rj_pending_inherit(&courier->properties, &record, (const char *[]){NULL});
    return rj_batch_add_addressed(courier->batch, record, &courier->properties, err);
}

/* Gives one of Apache's an entry that has its time. */
static rj_status reschedule(struct rj_courier *courier, rj_pending_id id,
                            const struct rj_record *record, int64_t due_ms, rj_error *err)
{
    rj_buf_clear(&courier->properties);
    rj_properties_add_int(&courier->properties, RJ_PROPERTY_DUE, due_ms);
    if (courier->properties.failed)
        return rj_error_nomem(err);
    hold_moves(courier);
    return rj_pending_move(courier->batch, id, record, rj_buf_str(&courier->properties), err);
}

/* An entry that was rebuilt for one of Apache's records has a guess: by the default delay levels,
 * or from a property that Apache has copied from an earlier wait. */
static bool has_true_time(rj_store *store, struct rj_due due, const struct rj_record *record)
{
    return rj_tag_code_is_time(due.due_ms) &&
           (rj_stamps_cover(store, record->log_offset) ||
            (due.due_ms != rj_apache_due_ms(record) &&
             due.due_ms != rj_properties_int(record->properties, RJ_PROPERTY_DUE, 0)));
}

static rj_status act_on(struct rj_courier *courier, struct rj_due due, int64_t now_ms,
                        rj_error *err)
{
    rj_core *core = courier->core;
    if (rj_pending_next(core->store, due.id) != due.id)
        return RJ_ENOTFOUND;
    struct rj_record record;
    RJ_TRY(rj_pending_read(core->store, due.id, true, &courier->bytes, &record, err));
    int line = rj_line_of(due.id);
    int64_t due_ms =
        has_true_time(core->store, due, &record) ? due.due_ms : rj_wait_due_ms(core, line, &record);
    if (due_ms > now_ms)
        return reschedule(courier, due.id, &record, due_ms, err);
    if (line != RJ_LINE_HALVES || record.sys_flag & RJ_SYS_VOID)
        return deliver(courier, due.id, record, err);
    hold_moves(courier);
    rj_status rc =
        rj_checks_add(core, &courier->checks, courier->batch, due.id, record, &due.due_ms, err);
    if (rc == RJ_EAGAIN)
        rj_agenda_put_off(&courier->agenda, due);
    return rc;
}

/* RJ_EBUSY says that the next one is in other hands for a moment. */
static rj_status fill_batch(struct rj_courier *courier, int64_t now_ms, rj_error *err)
{
    rj_core *core = courier->core;
    for (int looked = 0; looked < ROUND_MESSAGES && courier->batch->bytes.size < ROUND_BYTES &&
                         rj_agenda_first_ms(&courier->agenda) <= now_ms;
         looked++) {
        struct rj_due due = rj_agenda_take(&courier->agenda);
        rj_status rc = act_on(courier, due, now_ms, err);
        if (rc == RJ_OK) {
            courier->taken[courier->taken_count++] = due;
        } else if (rc == RJ_ECORRUPT || rc == RJ_ETOOBIG) { /* It must not hold up the others. */
            rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_ERROR,
                           "passing over a waiting message: %s", err->text);
        } else if (rc != RJ_ENOTFOUND && rc != RJ_EAGAIN) {
            rj_agenda_put_back(&courier->agenda, due);
            return rc;
        } else if (rj_line_of(due.id) >= RJ_LINE_FIRST_DELAY) {
            break; /* It has moved, and its copy must come before the rest of its level. */
        }
    }
    return RJ_OK;
}

static rj_status act_on_due(struct rj_courier *courier, int64_t now_ms, rj_error *err)
{
    rj_core *core = courier->core;
    rj_status rc = fill_batch(courier, now_ms, err);
    if (courier->taken_count > 0) {
        rj_error why;
        rj_status written = rj_store_write(core->store, courier->batch, &why);
        rj_meters_note_written(core, courier->batch);
        if (written != RJ_OK)
            rc = rj_error_set(err, written, "%s", why.text);
    }
    if (courier->holds_moves)
        rj_pending_unlock_moves(core->store);
    courier->holds_moves = false;
    for (size_t i = 0; i < courier->taken_count; i++) {
        if (rj_batch_items(courier->batch)[i].status != RJ_OK)
            rj_agenda_put_back(&courier->agenda, courier->taken[i]);
    }
    courier->taken_count = 0;
    rj_checks_send(core, &courier->checks, courier->batch);
    rj_batch_clear(courier->batch);
    return rc;
}

/* Returns the milliseconds until the next round. */
static int64_t make_round(struct rj_courier *courier)
{
    rj_core *core = courier->core;
    rj_error why;
    if (rj_role_admit(core, NULL))
        return UNADMITTED_MS;
    enum rj_agenda_state state;
    rj_status rc = rj_agenda_advance(&courier->agenda, &state, &why);
    int64_t now_ms = rj_store_now_ms(core->store), first_ms = rj_agenda_first_ms(&courier->agenda);
    if (rc == RJ_OK && first_ms <= now_ms)
        rc = act_on_due(courier, now_ms, &why);
    if (rc == RJ_EBUSY)
        return 1;
    if (rc != RJ_OK) {
        rj_log_limited(&core->setup.logger, &core->complaints, RJ_LOG_WARN,
                       "waiting messages will be late: %s", why.text);
        return RETRY_MS;
    }
    if (state == RJ_AGENDA_BEHIND || first_ms <= now_ms)
        return 0;
    return state == RJ_AGENDA_UNCONFIRMED ? 1 : RJ_MIN(first_ms - now_ms, SLEEP_MAX_MS);
}

static void show_agenda(struct rj_courier *courier)
{
    courier->first_ms = rj_agenda_first_ms(&courier->agenda);
    courier->timers_seen = courier->agenda.seen[RJ_LINE_TIMERS];
}

struct rj_lateness rj_couriers_lateness(rj_core *core)
{
    if (!rj_role_is_master(core))
        return (struct rj_lateness){0};
    const struct rj_courier *courier = core->couriers[1];
    int64_t now_ms = rj_store_now_ms(core->store), first_ms = courier->first_ms;
    return (struct rj_lateness){
        first_ms < now_ms && rj_tag_code_is_time(first_ms) ? now_ms - first_ms : 0,
        rj_pending_count_from(core->store, rj_pending_id_of(RJ_LINE_TIMERS, courier->timers_seen))};
}

static void step(void *context)
{
    struct rj_courier *courier = context;
    courier->wake_ms = INT64_MAX;
    int64_t began_ms = rj_store_now_ms(courier->core->store);
    courier->worker.interval_ms = make_round(courier);
    show_agenda(courier);
    courier->wake_ms = began_ms + courier->worker.interval_ms;
    if (courier->worker.interval_ms == SLEEP_MAX_MS) {
        rj_buf_free(&courier->bytes);
        rj_buf_free(&courier->batch->bytes);
    }
}

bool rj_couriers_step(rj_core *core)
{
    int64_t checks_ms = make_round(core->couriers[0]),
            deliveries_ms = make_round(core->couriers[1]);
    return checks_ms == 0 || deliveries_ms == 0;
}

void rj_couriers_notice(rj_core *core, const rj_batch *batch)
{
    for (size_t i = 0; i < rj_batch_count(batch); i++) {
        const struct rj_digest *digest = &rj_batch_items(batch)[i].digest;
        if (!digest->waits)
            continue;
        struct rj_courier *courier =
            core->couriers[rj_line_of(digest->waiting_id) != RJ_LINE_HALVES];
        if (digest->entry.tag_code < courier->wake_ms)
            rj_worker_kick(&courier->worker);
    }
}

static int64_t end_of(const rj_batch *batch)
{
    struct rj_entry last = rj_batch_items(batch)[rj_batch_count(batch) - 1].digest.entry;
    return last.log_offset + last.size_bytes;
}

rj_refusal rj_couriers_append(rj_core *core, rj_batch *batch, rj_error *err)
{
    RJ_REQUIRE(rj_role_admit(core, err));
    rj_status rc = rj_store_append(core->store, batch, err);
    rj_meters_note_written(core, batch);
    rj_couriers_notice(core, batch);
    if (rc == RJ_OK && core->setup.ha)
        rc = rj_acks_await(core->setup.ha, end_of(batch), err);
    return rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_UNAVAILABLE;
}

static rj_status start(rj_core *core, struct rj_courier **out, const char *name, int first_line,
                       int end_line, rj_error *err)
{
    struct rj_courier *courier = *out = calloc(1, sizeof *courier);
    if (!courier)
        return rj_error_nomem(err);
    courier->core = core;
    rj_agenda_init(&courier->agenda, core->store, first_line, end_line, HELD_MAX);
    show_agenda(courier);
    courier->checks.started_ms = rj_store_now_ms(core->store);
    RJ_TRY(rj_batch_new(core->store, &courier->batch, err));
    courier->batch->ignores_watermarks = true; /* Only settling them lets their segments go. */
    if (core->setup.store_conf->no_threads)
        return RJ_OK;
    return rj_worker_start(&courier->worker, name, 0, step, courier, err);
}

rj_status rj_couriers_start(rj_core *core, rj_error *err)
{
    rj_store_allow_carrying(core->store);
    RJ_TRY(start(core, &core->couriers[0], "rj-check", RJ_LINE_HALVES, RJ_LINE_TIMERS, err));
    return start(core, &core->couriers[1], "rj-deliver", RJ_LINE_TIMERS, RJ_LINE_COUNT, err);
}

void rj_couriers_stop(rj_core *core)
{
    for (size_t i = 0; i < RJ_COUNT(core->couriers); i++) {
        struct rj_courier *courier = core->couriers[i];
        if (!courier)
            continue;
        rj_worker_stop(&courier->worker);
        rj_agenda_free(&courier->agenda);
        rj_batch_free(courier->batch);
        rj_checks_free(&courier->checks);
        rj_buf_free(&courier->bytes);
        rj_buf_free(&courier->properties);
        free(courier);
    }
}
