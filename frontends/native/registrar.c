/* The side of the registrar that other threads call. It passes their announcements to the loop,
 * where a link for each name server does the work, and lets them wait for the links. */
#include "frontends/native/registrar.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "frontends/native/registrar_link.h"

enum {
    NAME_SERVERS_MAX = 64,
    PATIENCE_MS = 1000,
    /* Name servers drop a broker after two minutes of silence. */
    INTERVAL_MAX_MS = 60000,
    DEFAULT_INTERVAL_MS = 30000,
};

struct name_server {
    rj_registrar *registrar;
    rj_link *link;
    /* Under the lock. */
    struct rj_link_progress progress;
    bool late; /* It has kept someone waiting in vain, and has not answered since. */
};

struct rj_registrar {
    struct rj_registrar_conf conf;
    rj_loop *loop;
    size_t server_count;
    struct name_server servers[NAME_SERVERS_MAX];

    pthread_mutex_t lock;
    pthread_cond_t changed;
    rj_task hand_over;
    bool handing_over;
    rj_buf announced; /* Terminated names that the loop has not taken yet. */
    bool announced_all, seeks_master, is_abandoned;
    uint64_t serial; /* Counts the announcements. */
    char text[];     /* The strings of `conf`. */
};

static void on_progress(void *context, const struct rj_link_progress *progress)
{
    struct name_server *server = context;
    pthread_mutex_lock(&server->registrar->lock);
    if (progress->replies != server->progress.replies)
        server->late = false;
    server->progress = *progress;
    pthread_cond_broadcast(&server->registrar->changed);
    pthread_mutex_unlock(&server->registrar->lock);
}

static void hand_over(rj_task *task)
{
    rj_registrar *registrar = RJ_CONTAINER(task, rj_registrar, hand_over);
    pthread_mutex_lock(&registrar->lock);
    rj_buf names = registrar->announced;
    bool all = registrar->announced_all || names.failed;
    bool seeks_master = registrar->seeks_master;
    uint64_t serial = registrar->serial;
    registrar->announced = (rj_buf){0};
    registrar->announced_all = registrar->seeks_master = registrar->handing_over = false;
    pthread_mutex_unlock(&registrar->lock);
    for (size_t i = 0; i < registrar->server_count; i++) {
        rj_link_announce(registrar->servers[i].link, all ? NULL : &names, serial);
        if (seeks_master)
            rj_link_seek_master(registrar->servers[i].link);
    }
    rj_buf_free(&names);
}

static bool is_behind(const struct name_server *server, uint64_t serial)
{
    const struct rj_link_progress *progress = &server->progress;
    return !progress->down && !server->late && (!progress->registered || progress->serial < serial);
}

/* With the lock held: waits for the name servers that are up to have the announcement `serial`. */
static void wait_for_serial(rj_registrar *registrar, uint64_t serial, int64_t deadline_ms)
{
    for (size_t i = 0; i < registrar->server_count; i++) {
        struct name_server *server = &registrar->servers[i];
        while (is_behind(server, serial)) {
            if (!rj_cond_wait_until(&registrar->changed, &registrar->lock, deadline_ms))
                server->late = is_behind(server, serial) || server->late;
        }
    }
}

/* With the lock held, as is the next. */
static void post_hand_over(rj_registrar *registrar)
{
    if (!registrar->handing_over)
        rj_mailbox_post(&registrar->loop->mailbox, &registrar->hand_over);
    registrar->handing_over = true;
}

static void note_topic(rj_registrar *registrar, rj_str topic)
{
    char *at = topic.size > 0 ? rj_buf_extend(&registrar->announced, topic.size + 1) : NULL;
    if (at)
        *rj_put_str(at, topic) = '\0';
    else
        registrar->announced_all = true;
    registrar->serial++;
    post_hand_over(registrar);
}

void rj_registrar_announce(rj_registrar *registrar, rj_str topic)
{
    pthread_mutex_lock(&registrar->lock);
    note_topic(registrar, topic);
    wait_for_serial(registrar, registrar->serial, rj_monotonic_ms() + PATIENCE_MS);
    pthread_mutex_unlock(&registrar->lock);
}

void rj_registrar_announce_soon(rj_registrar *registrar, rj_str topic)
{
    pthread_mutex_lock(&registrar->lock);
    note_topic(registrar, topic);
    pthread_mutex_unlock(&registrar->lock);
}

void rj_registrar_seek_master(rj_registrar *registrar)
{
    pthread_mutex_lock(&registrar->lock);
    registrar->seeks_master = true;
    post_hand_over(registrar);
    pthread_mutex_unlock(&registrar->lock);
}

static bool is_routable(const rj_registrar *registrar)
{
    for (size_t i = 0; i < registrar->server_count; i++) {
        if (registrar->servers[i].progress.registered)
            return true;
    }
    return false;
}

bool rj_registrar_wait_routable(rj_registrar *registrar, int64_t timeout_ms)
{
    int64_t deadline_ms = rj_monotonic_ms() + timeout_ms;
    pthread_mutex_lock(&registrar->lock);
    while (!is_routable(registrar) &&
           rj_cond_wait_until(&registrar->changed, &registrar->lock, deadline_ms))
        continue;
    bool routable = is_routable(registrar);
    if (routable)
        wait_for_serial(registrar, 0, rj_monotonic_ms() + PATIENCE_MS);
    pthread_mutex_unlock(&registrar->lock);
    return routable;
}

static rj_status start(rj_registrar *registrar, rj_error *err)
{
    RJ_TRY(rj_loop_new(registrar->conf.logger, &registrar->loop, err));
    rj_str rest = rj_str_of(registrar->conf.name_servers), address;
    rj_str seen[NAME_SERVERS_MAX] = {0};
    while (rj_str_split(&rest, RJ_STR(";"), &address)) {
        address = rj_str_trim(address);
        bool wanted = address.size > 0;
        for (size_t i = 0; i < registrar->server_count; i++)
            wanted &= !rj_str_equal(seen[i], address);
        if (!wanted)
            continue;
        if (registrar->server_count == NAME_SERVERS_MAX)
            return rj_error_set(err, RJ_ETOOBIG, "more than %d name servers", NAME_SERVERS_MAX);
        for (size_t i = 0; i < address.size; i++) {
            if (address.data[i] == ',' || address.data[i] == ' ')
                return rj_error_set(err, RJ_EINVAL, "\"%.*s\": name servers are separated by ';'",
                                    RJ_SHOW(address));
        }
        struct name_server *server = &registrar->servers[registrar->server_count];
        server->registrar = registrar;
        RJ_TRY(rj_link_new(registrar->loop, &registrar->conf, address, on_progress, server,
                           &server->link, err));
        seen[registrar->server_count++] = address;
    }
    if (registrar->server_count == 0)
        return rj_error_set(err, RJ_EINVAL, "the list of name servers is empty");
    return rj_loop_start(registrar->loop, "registrar", err);
}

rj_status rj_registrar_start(const struct rj_registrar_conf *conf, rj_registrar **out,
                             rj_error *err)
{
    *out = NULL;
    struct rj_registrar_conf own = *conf;
    own.ha_address = own.ha_address ? own.ha_address : "";
    const char **strings[] = {&own.name_servers, &own.cluster_name, &own.broker_name,
                              &own.broker_address, &own.ha_address};
    size_t text_size = 0;
    for (size_t i = 0; i < RJ_COUNT(strings); i++)
        text_size += strlen(*strings[i]) + 1;
    rj_registrar *registrar = calloc(1, sizeof *registrar + text_size);
    if (!registrar)
        return rj_error_nomem(err);
    char *at = registrar->text;
    for (size_t i = 0; i < RJ_COUNT(strings); i++) {
        const char *original = *strings[i];
        *strings[i] = at;
        at = stpcpy(at, original) + 1;
    }
    own.interval_ms =
        own.interval_ms > 0 ? RJ_MIN(own.interval_ms, INTERVAL_MAX_MS) : DEFAULT_INTERVAL_MS;
    registrar->conf = own;
    registrar->hand_over.run = hand_over;
    pthread_mutex_init(&registrar->lock, NULL);
    rj_cond_init(&registrar->changed);
    rj_status rc = start(registrar, err);
    if (rc != RJ_OK) {
        rj_registrar_stop(registrar);
        return rc;
    }
    *out = registrar;
    return RJ_OK;
}

static void leave(void *context)
{
    rj_registrar *registrar = context;
    for (size_t i = 0; i < registrar->server_count; i++)
        rj_link_leave(registrar->servers[i].link, !registrar->is_abandoned);
}

void rj_registrar_stop(rj_registrar *registrar)
{
    if (!registrar)
        return;
    if (registrar->loop)
        rj_loop_call(registrar->loop, leave, registrar);
    pthread_mutex_lock(&registrar->lock);
    /* No link gets that far, so this waits until each is down. */
    wait_for_serial(registrar, UINT64_MAX, rj_monotonic_ms() + PATIENCE_MS);
    pthread_mutex_unlock(&registrar->lock);
    rj_loop_free(registrar->loop);
    for (size_t i = 0; i < registrar->server_count; i++)
        rj_link_free(registrar->servers[i].link);
    pthread_cond_destroy(&registrar->changed);
    pthread_mutex_destroy(&registrar->lock);
    free(registrar);
}

void rj_registrar_abandon(rj_registrar *registrar)
{
    if (registrar)
        registrar->is_abandoned = true;
    rj_registrar_stop(registrar);
}
