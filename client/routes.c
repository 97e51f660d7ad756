#include "client/routes.h"

#include <stdlib.h>

#include "client/request.h"
#include "common/hash.h"

#define SPACING_SECONDS 0.1

struct rj_route_cache {
    rj_client *client;
    ev_timer interval, spacing;
    rj_task pump;
    rj_log_limit complaints;

    pthread_mutex_t lock; /* Guards the rest, and the watches. */
    pthread_cond_t answered;
    struct watch *watches; /* Only the I/O thread removes one. */
    bool pump_posted;
};

struct watch {
    UT_hash_handle hh;
    struct rj_route_cache *cache;
    struct rj_route *route;
    bool watched, wanted;
    int waiters;
    uint64_t asks, answers;
    rj_status status; /* Of the last answer. */
    rj_error why;

    /* For the I/O thread. */
    struct rj_request request;
    double asked_at;
    bool asks_for_template;
    char topic[];
};

static rj_status read_route(const char *topic, const struct rj_command *reply, int32_t queues_max,
                            struct rj_route **out, rj_error *err)
{
    *out = NULL;
    if (reply->head.code == RJ_REPLY_TOPIC_NOT_EXIST)
        return rj_error_set(
            err, RJ_ENOTFOUND,
            "No route info for topic %s: it does not exist, or its brokers are down", topic);
    RJ_TRY(rj_reply_status(reply, NULL, err));
    return rj_route_parse(topic, reply->body, queues_max, out, err);
}

rj_status rj_client_fetch_route(rj_client *client, const char *topic, struct rj_route **out,
                                rj_error *err)
{
    *out = NULL;
    struct rj_request request = {.code = RJ_REQ_GET_ROUTEINFO_BY_TOPIC};
    rj_request_text(&request, "topic", topic);
    struct rj_command *reply;
    RJ_TRY(rj_client_call(client, &request, &reply, err));
    rj_status rc = read_route(topic, reply, INT32_MAX, out, err);
    free(reply);
    return rc;
}

rj_status rj_client_fetch_clusters(rj_client *client, struct rj_route **out, rj_error *err)
{
    *out = NULL;
    struct rj_request request = {.code = RJ_REQ_GET_BROKER_CLUSTER_INFO};
    struct rj_command *reply;
    RJ_TRY(rj_client_call_ok(client, &request, &reply, err));
    rj_status rc = rj_route_parse_clusters(reply->body, out, err);
    free(reply);
    return rc;
}

/* Under the lock. */
static void post_pump(struct rj_route_cache *cache)
{
    if (!cache->pump_posted)
        rj_mailbox_post(&cache->client->loop->mailbox, &cache->pump);
    cache->pump_posted = true;
}

static void ask(struct watch *watch, bool for_template)
{
    rj_client *client = watch->cache->client;
    watch->asks_for_template = for_template;
    rj_buf_clear(&watch->request.fields);
    rj_request_text(&watch->request, "topic",
                    for_template ? client->conf->template_topic : watch->topic);
    rj_client_submit(client, &watch->request);
}

/* Takes over `route`, which is NULL after a failure. */
static void conclude(struct watch *watch, struct rj_route *route, rj_status status,
                     const rj_error *why)
{
    struct rj_route_cache *cache = watch->cache;
    rj_client *client = cache->client;
    pthread_mutex_lock(&cache->lock);
    bool watched = watch->watched && !client->stopped, had_route = watch->route;
    bool changed = route && watch->watched && (!had_route || !rj_route_equal(route, watch->route));
    if (changed) {
        rj_route_release(watch->route);
        watch->route = rj_route_retain(route);
    }
    watch->status = status;
    if (status != RJ_OK)
        watch->why = *why;
    watch->answers = watch->asks;
    bool asks_again = watch->wanted;
    if (asks_again || !watch->watched)
        post_pump(cache);
    pthread_cond_broadcast(&cache->answered);
    pthread_mutex_unlock(&cache->lock);

    if (watched && changed) {
        rj_client_heartbeat_soon(client);
        if (client->hooks.on_route)
            client->hooks.on_route(client->owner, route);
    } else if (watched && status != RJ_OK && had_route) {
        rj_log_limited(&client->conf->logger, &cache->complaints, RJ_LOG_WARN,
                       "keeping the last route of topic %s: %s", watch->topic, why->text);
    }
    if (watched && client->hooks.on_lookup)
        client->hooks.on_lookup(client->owner, watch->topic, status, why);
    rj_route_release(route);
}

static void on_answer(struct rj_request *request, rj_status status, const struct rj_command *reply,
                      const rj_error *why)
{
    struct watch *watch = RJ_CONTAINER(request, struct watch, request);
    rj_client *client = watch->cache->client;
    if (status != RJ_OK) {
        conclude(watch, NULL, status, why);
        return;
    }
    struct rj_route *route;
    rj_error err;
    int64_t queues_max = watch->asks_for_template ? client->conf->new_topic_queues : INT32_MAX;
    status = read_route(watch->topic, reply, (int32_t)queues_max, &route, &err);
    if (status == RJ_ENOTFOUND && client->hooks.creates_topics && !watch->asks_for_template) {
        struct rj_route *known = rj_client_known_route(client, watch->topic);
        rj_route_release(known);
        if (!known) {
            ask(watch, true);
            return;
        }
    }
    conclude(watch, route, status, &err);
}

static void remove_watch(struct rj_route_cache *cache, struct watch *watch)
{
    HASH_DELETE(hh, cache->watches, watch); /* NOLINT(clang-analyzer-unix.Malloc): it relinks. */
    rj_route_release(watch->route);
    rj_buf_free(&watch->request.fields);
    free(watch);
}

/* Asks for what is wanted, and frees what is not watched. */
static void pump(struct rj_route_cache *cache, bool wants_all)
{
    struct ev_loop *ev = cache->client->loop->ev;
    pthread_mutex_lock(&cache->lock);
    RJ_HASH_EACH (struct watch, watch, cache->watches) {
        watch->wanted |= wants_all && watch->watched;
        if (watch->asks != watch->answers)
            continue;
        double age = ev_now(ev) - watch->asked_at; /* Negative if the clock was set back. */
        if (!watch->watched && watch->waiters == 0) {
            remove_watch(cache, watch);
        } else if (watch->wanted && (age >= SPACING_SECONDS || age < 0 || cache->client->stopped)) {
            watch->wanted = false;
            watch->asks++;
            watch->asked_at = ev_now(ev);
            ask(watch, false);
        } else if (watch->wanted && !ev_is_active(&cache->spacing)) {
            ev_timer_set(&cache->spacing, SPACING_SECONDS - age, 0);
            ev_timer_start(ev, &cache->spacing);
        }
    }
    pthread_mutex_unlock(&cache->lock);
}

static void run_pump(rj_task *task)
{
    struct rj_route_cache *cache = RJ_CONTAINER(task, struct rj_route_cache, pump);
    pthread_mutex_lock(&cache->lock);
    cache->pump_posted = false;
    pthread_mutex_unlock(&cache->lock);
    pump(cache, false);
}

static void on_timer(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    struct rj_route_cache *cache = timer->data;
    pump(cache, timer == &cache->interval);
}

static struct watch *find_watch(struct rj_route_cache *cache, const char *topic)
{
    rj_str key = rj_str_of(topic);
    struct watch *watch;
    RJ_HASH_FIND(cache->watches, key, watch);
    return watch;
}

/* Under the lock. NULL when memory runs out. */
static struct watch *want(struct rj_route_cache *cache, const char *topic)
{
    struct watch *watch = find_watch(cache, topic);
    if (!watch) {
        size_t size = strlen(topic);
        watch = calloc(1, sizeof *watch + size + 1);
        if (!watch)
            return NULL;
        watch->cache = cache;
        watch->request.code = RJ_REQ_GET_ROUTEINFO_BY_TOPIC;
        watch->request.done = on_answer;
        rj_str key = {memcpy(watch->topic, topic, size), size};
        if (!RJ_HASH_ADD(cache->watches, key, watch)) {
            free(watch);
            return NULL;
        }
    }
    if (!watch->wanted || !watch->watched)
        post_pump(cache);
    watch->watched = watch->wanted = true;
    return watch;
}

rj_status rj_client_refresh_route(rj_client *client, const char *topic, rj_error *err)
{
    pthread_mutex_lock(&client->routes->lock);
    bool wanted = want(client->routes, topic);
    pthread_mutex_unlock(&client->routes->lock);
    return wanted ? RJ_OK : rj_error_nomem(err);
}

static rj_status await_route(struct watch *watch, struct rj_route **out, rj_error *err)
{
    /* An answer to an earlier question may be older than the topic. */
    uint64_t ticket = watch->asks + 1;
    watch->waiters++;
    while (!watch->route && watch->answers < ticket)
        pthread_cond_wait(&watch->cache->answered, &watch->cache->lock);
    watch->waiters--;
    if (watch->route) {
        *out = rj_route_retain(watch->route);
        return RJ_OK;
    }
    if (watch->status == RJ_OK)
        return rj_error_set(err, RJ_ECLOSED, "topic %s was given up meanwhile", watch->topic);
    return rj_error_set(err, watch->status, "%s", watch->why.text);
}

rj_status rj_client_route(rj_client *client, const char *topic, struct rj_route **out,
                          rj_error *err)
{
    RJ_ASSERT(!rj_client_on_io_thread(client));
    *out = rj_client_known_route(client, topic);
    if (*out)
        return RJ_OK;
    pthread_mutex_lock(&client->routes->lock);
    struct watch *watch = want(client->routes, topic);
    rj_status rc = watch ? await_route(watch, out, err) : rj_error_nomem(err);
    pthread_mutex_unlock(&client->routes->lock);
    return rc;
}

struct rj_route *rj_client_known_route(rj_client *client, const char *topic)
{
    pthread_mutex_lock(&client->routes->lock);
    struct watch *watch = find_watch(client->routes, topic);
    struct rj_route *route = watch && watch->route ? rj_route_retain(watch->route) : NULL;
    pthread_mutex_unlock(&client->routes->lock);
    return route;
}

void rj_client_unwatch(rj_client *client, const char *topic)
{
    pthread_mutex_lock(&client->routes->lock);
    struct watch *watch = find_watch(client->routes, topic);
    if (watch) {
        watch->watched = false;
        rj_route_release(watch->route);
        watch->route = NULL;
        post_pump(client->routes);
    }
    pthread_mutex_unlock(&client->routes->lock);
}

void rj_route_cache_each(rj_client *client, void (*visit)(void *context, const struct rj_route *),
                         void *context)
{
    pthread_mutex_lock(&client->routes->lock);
    RJ_HASH_EACH (struct watch, watch, client->routes->watches) {
        if (watch->route)
            visit(context, watch->route);
    }
    pthread_mutex_unlock(&client->routes->lock);
}

rj_status rj_route_cache_new(rj_client *client, rj_error *err)
{
    struct rj_route_cache *cache = client->routes = calloc(1, sizeof *cache);
    if (!cache)
        return rj_error_nomem(err);
    cache->client = client;
    cache->pump.run = run_pump;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->answered, NULL);
    double interval = (double)client->conf->route_interval_ms / 1e3;
    ev_timer_init(&cache->interval, on_timer, interval, interval);
    ev_init(&cache->spacing, on_timer);
    cache->interval.data = cache->spacing.data = cache;
    return RJ_OK;
}

void rj_route_cache_start(rj_client *client)
{
    ev_timer_start(client->loop->ev, &client->routes->interval);
}

void rj_route_cache_stop(rj_client *client)
{
    ev_timer_stop(client->loop->ev, &client->routes->interval);
    ev_timer_stop(client->loop->ev, &client->routes->spacing);
    pump(client->routes, false); /* Whoever waits gets an answer. */
}

void rj_route_cache_free(rj_client *client)
{
    struct rj_route_cache *cache = client->routes;
    if (!cache)
        return;
    RJ_HASH_EACH (struct watch, watch, cache->watches)
        remove_watch(cache, watch);
    pthread_cond_destroy(&cache->answered);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}
