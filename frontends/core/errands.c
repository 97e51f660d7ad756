#include "frontends/core/errands.h"

#include "common/clock.h"

static void come_home(rj_task *task)
{
    struct rj_errand *errand = RJ_CONTAINER(task, struct rj_errand, letter.task);
    errand->kind->come_home(errand);
}

static void settle(struct rj_errand *errand, enum rj_errand_end end)
{
    rj_client *client = errand->letter.to;
    rj_core *core = client->lane->core;
    rj_list_remove(&errand->lane_link);
    rj_list_remove(&errand->client_link);
    pthread_mutex_lock(&core->groups_lock);
    client->errand_bytes -= errand->letter.bytes;
    core->errand_bytes -= errand->letter.bytes;
    pthread_mutex_unlock(&core->groups_lock);
    errand->end = end;
    errand->letter.task.run = come_home;
    rj_mailbox_post(errand->home->mailbox, &errand->letter.task);
}

void rj_errands_resume(rj_client *client)
{
    RJ_LIST_EACH (struct rj_errand, errand, &client->stalled_errands, client_link) {
        if (client->lane->handler->is_congested(client))
            break;
        errand->number = errand->kind->push(errand, client);
        rj_list_move(&client->pushed_errands, &errand->client_link);
    }
}

/* Timeouts differ, but most errands belong at the end. */
static void insert_by_deadline(rj_lane *lane, struct rj_errand *errand)
{
    rj_list *later = &lane->errands;
    while (later->prev != &lane->errands &&
           RJ_CONTAINER(later->prev, struct rj_errand, lane_link)->deadline_ms >
               errand->deadline_ms)
        later = later->prev;
    rj_list_append(later, &errand->lane_link);
}

static void arrive(struct rj_letter *letter)
{
    struct rj_errand *errand = RJ_CONTAINER(letter, struct rj_errand, letter);
    rj_client *client = letter->to;
    if (client->closed || client->lane->errands_ended) {
        settle(errand, client->closed ? RJ_ERRAND_CLIENT_GONE : RJ_ERRAND_STOPPED);
        return;
    }
    errand->deadline_ms = rj_monotonic_ms() + errand->timeout_ms;
    insert_by_deadline(client->lane, errand);
    rj_list_append(&client->stalled_errands, &errand->client_link);
    rj_errands_resume(client);
}

rj_refusal rj_errand_post(struct rj_errand *errand, size_t bytes, rj_client *to, rj_error *err)
{
    rj_core *core = to->lane->core;
    if (to->errand_bytes >= RJ_ERRANDS_PER_CLIENT_MAX_BYTES)
        return rj_refuse(
            err, RJ_REFUSED_FAULT,
            "the requests that wait for that client have reached the limit of %d bytes",
            RJ_ERRANDS_PER_CLIENT_MAX_BYTES);
    if (core->errand_bytes >= RJ_ERRANDS_MAX_BYTES)
        return rj_refuse(err, RJ_REFUSED_FAULT,
                         "the requests that wait for clients have reached the limit of %d bytes",
                         RJ_ERRANDS_MAX_BYTES);
    rj_list_init(&errand->lane_link);
    rj_list_init(&errand->client_link);
    errand->letter.arrive = arrive;
    errand->letter.bytes = RJ_MAX(bytes, (size_t)RJ_ERRAND_MIN_BYTES);
    to->errand_bytes += errand->letter.bytes;
    core->errand_bytes += errand->letter.bytes;
    rj_letter_post(&errand->letter, to);
    return RJ_ACCEPTED;
}

void rj_errand_answer(rj_client *client, int32_t number, bool succeeded, rj_str answer,
                      rj_str remark)
{
    RJ_LIST_EACH (struct rj_errand, errand, &client->pushed_errands, client_link) {
        if (errand->number != number)
            continue;
        if (errand->kind->hear)
            errand->kind->hear(errand, answer, remark);
        settle(errand, succeeded ? RJ_ERRAND_ANSWERED : RJ_ERRAND_DECLINED);
        return;
    }
}

void rj_errands_expire(rj_lane *lane, int64_t now_ms)
{
    RJ_LIST_EACH (struct rj_errand, errand, &lane->errands, lane_link) {
        if (errand->deadline_ms > now_ms)
            break;
        settle(errand, RJ_ERRAND_TIMED_OUT);
    }
}

void rj_errands_cancel(rj_client *client)
{
    rj_list_take_all(&client->pushed_errands, &client->stalled_errands);
    RJ_LIST_EACH (struct rj_errand, errand, &client->pushed_errands, client_link)
        settle(errand, RJ_ERRAND_CLIENT_GONE);
}

void rj_errands_end(rj_lane *lane)
{
    lane->errands_ended = true;
    RJ_LIST_EACH (struct rj_errand, errand, &lane->errands, lane_link)
        settle(errand, RJ_ERRAND_STOPPED);
}
