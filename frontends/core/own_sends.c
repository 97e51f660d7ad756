#include "frontends/core/own_sends.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "frontends/core/admission.h"
#include "frontends/core/topics.h"

enum { CLIENTS_QUEUE_COUNT = 4 }; /* What the official clients ask a new topic to have. */

struct sending {
    rj_mailbox mailbox;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    bool has_mail;
    rj_lane lane;
    rj_client client;

    bool is_answered;
    rj_refusal refusal;
    struct rj_own_receipt *receipt;
    rj_error *err;
};

static void wake(rj_mailbox *mailbox)
{
    struct sending *sending = RJ_CONTAINER(mailbox, struct sending, mailbox);
    pthread_mutex_lock(&sending->lock);
    sending->has_mail = true;
    pthread_cond_signal(&sending->woken);
    pthread_mutex_unlock(&sending->lock);
}

static void take_turn(struct sending *sending)
{
    int64_t deadline_ms = rj_monotonic_ms() + RJ_LANE_TICK_MS;
    pthread_mutex_lock(&sending->lock);
    while (!sending->has_mail && rj_cond_wait_until(&sending->woken, &sending->lock, deadline_ms))
        continue;
    sending->has_mail = false;
    pthread_mutex_unlock(&sending->lock);
    rj_mailbox_run(&sending->mailbox);
    rj_intake_expire(&sending->lane, rj_monotonic_ms());
}

static void on_stored(rj_client *client, rj_ticket ticket, const struct rj_receipt *receipt)
{
    (void)ticket;
    struct sending *sending = RJ_CONTAINER(client, struct sending, client);
    sending->is_answered = true;
    if (receipt->refusal) {
        sending->refusal = rj_refuse(sending->err, receipt->refusal, "%s", receipt->why);
        return;
    }
    struct rj_own_receipt *out = sending->receipt;
    *out = (struct rj_own_receipt){.shortfall = receipt->shortfall,
                                   .queue_id = receipt->queue_id,
                                   .queue_offset = receipt->items[0].queue_offset,
                                   .log_offset = receipt->items[0].digest.entry.log_offset,
                                   .waits_for_timer = receipt->timer_ms > 0};
    snprintf(out->unique_key, sizeof out->unique_key, "%.*s", RJ_SHOW(receipt->unique_key));
}

static void free_client(rj_client *client)
{
    (void)client; /* It is on the caller's stack. */
}

static rj_refusal send_and_wait(struct sending *sending, const struct rj_send *send, rj_error *err)
{
    rj_refusal refusal = rj_intake_add(&sending->client, send, (rj_ticket){{0}}, err);
    if (refusal == RJ_REFUSED_NO_TOPIC) {
        RJ_REQUIRE(rj_admit_topic(sending->lane.core, send, RJ_STR(RJ_TEMPLATE_TOPIC),
                                  CLIENTS_QUEUE_COUNT, err));
        refusal = rj_intake_add(&sending->client, send, (rj_ticket){{0}}, err);
    }
    RJ_REQUIRE(refusal);
    rj_intake_commit(&sending->lane);
    while (!sending->is_answered)
        take_turn(sending);
    return sending->refusal;
}

rj_refusal rj_own_send(rj_core *core, struct rj_host sender, const struct rj_send *send,
                       struct rj_own_receipt *out, rj_error *err)
{
    static const struct rj_lane_handler handler = {.on_stored = on_stored,
                                                   .free_client = free_client};
    struct sending sending = {.lock = PTHREAD_MUTEX_INITIALIZER, .receipt = out, .err = err};
    rj_cond_init(&sending.woken);
    rj_mailbox_init(&sending.mailbox, wake);
    rj_lane_init(&sending.lane, core, &sending.mailbox, &handler);
    sending.lane.queue_turn = arc4random();
    rj_client_init(&sending.client, &sending.lane, sender);
    rj_refusal refusal = send_and_wait(&sending, send, err);
    rj_client_release(&sending.client);
    while (!rj_lane_wind_up(&sending.lane))
        take_turn(&sending);
    rj_lane_free(&sending.lane);
    rj_mailbox_destroy(&sending.mailbox);
    pthread_cond_destroy(&sending.woken);
    return refusal;
}
