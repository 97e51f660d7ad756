#include "client/heartbeats.h"

#include <semaphore.h>
#include <stdlib.h>

#include "client/links.h"
#include "client/routes.h"
#include "common/hash.h"
#include "common/json.h"

/* Heartbeats are also what redials a broker that the client has nothing to ask. */
#define AFTER_LOSS_SECONDS 1.
#define AFTER_FAILURE_SECONDS 3.

struct rj_heartbeats {
    rj_client *client;
    ev_timer timer;
    bool running;
    rj_task soon;
    atomic_bool soon_posted;
    rj_log_limit complaints;
};

/* One request, made of several brokers. */
struct round {
    rj_client *client;
    struct rj_request model;
    rj_buf body;
    struct beat *beats; /* By address. */
    size_t unanswered, accepted;
    rj_status status; /* Of the last failure. */
    rj_error why;
    sem_t *waiter; /* Without one, the round frees itself. */
};

struct beat {
    UT_hash_handle hh;
    struct rj_request request;
    struct round *round;
    char address[];
};

static void hasten(struct rj_heartbeats *heartbeats, double seconds)
{
    struct ev_loop *ev = heartbeats->client->loop->ev;
    ev_timer *timer = &heartbeats->timer;
    if (!heartbeats->running || ev_timer_remaining(ev, timer) <= seconds)
        return;
    ev_timer_stop(ev, timer);
    ev_timer_set(timer, seconds, timer->repeat);
    ev_timer_start(ev, timer);
}

static void count_answer(struct round *round)
{
    if (--round->unanswered > 0)
        return;
    struct beat *beats = round->beats;
    HASH_CLEAR(hh, round->beats);
    RJ_HASH_EACH (struct beat, beat, beats)
        free(beat);
    rj_buf_free(&round->model.fields);
    rj_buf_free(&round->body);
    if (round->waiter)
        sem_post(round->waiter);
    else
        free(round);
}

static void on_answer(struct rj_request *request, rj_status status, const struct rj_command *reply,
                      const rj_error *why)
{
    struct round *round = RJ_CONTAINER(request, struct beat, request)->round;
    struct rj_heartbeats *heartbeats = round->client->heartbeats;
    if (status == RJ_OK)
        status = rj_reply_status(reply, request->address, &round->why);
    else
        round->why = *why;
    if (status == RJ_OK)
        round->accepted++;
    else
        round->status = status;
    if (status != RJ_OK && heartbeats->running) {
        rj_log_limited(&round->client->conf->logger, &heartbeats->complaints, RJ_LOG_WARN,
                       "a heartbeat failed: %s", round->why.text);
        if (!reply)
            hasten(heartbeats, AFTER_FAILURE_SECONDS);
    }
    count_answer(round);
}

static void add_broker(void *context, const char *address)
{
    struct round *round = context;
    rj_str key = rj_str_of(address);
    struct beat *beat;
    RJ_HASH_FIND(round->beats, key, beat);
    if (beat)
        return;
    beat = calloc(1, sizeof *beat + key.size + 1);
    if (beat)
        key.data = memcpy(beat->address, address, key.size);
    if (!beat || !RJ_HASH_ADD(round->beats, key, beat)) {
        free(beat);
        round->status = rj_error_nomem(&round->why);
    }
}

static void add_brokers_of(void *context, const struct rj_route *route)
{
    struct round *round = context;
    for (size_t i = 0; i < route->broker_count; i++) {
        const struct rj_route_broker *broker = &route->brokers[i];
        for (size_t n = 0; n < broker->node_count; n++) {
            if (broker->nodes[n].id == 0 || round->client->hooks.consumes)
                add_broker(round, broker->nodes[n].address);
        }
    }
}

static void launch(struct round *round)
{
    round->unanswered = 1;
    round->model.body = rj_buf_str(&round->body);
    round->model.fields.failed |= round->body.failed;
    round->model.done = on_answer;
    RJ_HASH_EACH (struct beat, beat, round->beats) {
        beat->round = round;
        beat->request = round->model;
        beat->request.address = beat->address;
        round->unanswered++;
        rj_links_dispatch(round->client, &beat->request);
    }
    count_answer(round);
}

/* To one broker, or if `address` is NULL to all. */
static void launch_heartbeats(struct round *round, const char *address)
{
    rj_client *client = round->client;
    if (client->heartbeats->running && address)
        add_broker(round, address);
    else if (client->heartbeats->running)
        rj_route_cache_each(client, add_brokers_of, round);
    if (round->beats) {
        round->model.code = RJ_REQ_HEART_BEAT;
        rj_json_begin(&round->body);
        rj_json_put_str(&round->body, "clientID", rj_str_of(client->id));
        client->hooks.describe(client->owner, &round->body);
        rj_json_close_object(&round->body);
    }
    launch(round);
}

void rj_heartbeats_greet(rj_client *client, const char *address)
{
    struct round *round = calloc(1, sizeof *round);
    if (!round)
        return; /* The next interval brings another. */
    round->client = client;
    launch_heartbeats(round, address);
}

void rj_heartbeats_note_loss(rj_client *client)
{
    hasten(client->heartbeats, AFTER_LOSS_SECONDS);
}

static void on_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    rj_heartbeats_greet(RJ_CONTAINER(timer, struct rj_heartbeats, timer)->client, NULL);
}

static void run_soon(rj_task *task)
{
    struct rj_heartbeats *heartbeats = RJ_CONTAINER(task, struct rj_heartbeats, soon);
    heartbeats->soon_posted = false;
    rj_heartbeats_greet(heartbeats->client, NULL);
}

void rj_client_heartbeat_soon(rj_client *client)
{
    if (!atomic_exchange(&client->heartbeats->soon_posted, true))
        rj_mailbox_post(&client->loop->mailbox, &client->heartbeats->soon);
}

static void await(struct round *round, void (*begin)(void *round))
{
    sem_t done;
    sem_init(&done, 0, 0);
    round->waiter = &done;
    rj_loop_call(round->client->loop, begin, round);
    while (sem_wait(&done) != 0)
        continue;
    sem_destroy(&done);
    round->waiter = NULL;
}

static void begin_heartbeats(void *round)
{
    launch_heartbeats(round, NULL);
}

rj_status rj_client_heartbeat(rj_client *client, rj_error *err)
{
    struct round round = {.client = client};
    await(&round, begin_heartbeats);
    if (round.accepted > 0 || round.status == RJ_OK)
        return RJ_OK;
    return rj_error_set(err, round.status, "%s", round.why.text);
}

static void begin_farewells(void *context)
{
    struct round *round = context;
    rj_heartbeats_stop(round->client);
    rj_links_each_broker(round->client, add_broker, round);
    launch(round);
}

void rj_client_unregister(rj_client *client, const char *field, const char *group)
{
    struct round round = {.client = client, .model.code = RJ_REQ_UNREGISTER_CLIENT};
    rj_request_text(&round.model, "clientID", client->id);
    rj_request_add_str(&round.model, rj_str_of(field), rj_str_of(group));
    await(&round, begin_farewells);
}

rj_status rj_heartbeats_new(rj_client *client, rj_error *err)
{
    struct rj_heartbeats *heartbeats = client->heartbeats = calloc(1, sizeof *heartbeats);
    if (!heartbeats)
        return rj_error_nomem(err);
    heartbeats->client = client;
    heartbeats->soon.run = run_soon;
    double interval = (double)client->conf->heartbeat_interval_ms / 1e3;
    ev_timer_init(&heartbeats->timer, on_timer, interval, interval);
    return RJ_OK;
}

void rj_heartbeats_start(rj_client *client)
{
    client->heartbeats->running = client->hooks.describe != NULL;
    if (client->heartbeats->running)
        ev_timer_start(client->loop->ev, &client->heartbeats->timer);
}

void rj_heartbeats_stop(rj_client *client)
{
    client->heartbeats->running = false;
    ev_timer_stop(client->loop->ev, &client->heartbeats->timer);
}

void rj_heartbeats_free(rj_client *client)
{
    free(client->heartbeats);
}
