#include "client/links.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "client/heartbeats.h"
#include "client/name_servers.h"
#include "client/signing.h"
#include "common/hash.h"
#include "remoting/tls.h"

enum { OPAQUE_BUCKETS = 1024, LOOKUP_THREADS = 2 };

/* A server that has said nothing for this long, while a request timed out, is taken for gone. */
#define SILENCE_SECONDS 1.5

struct rj_links {
    struct rj_link *by_address;
    rj_list by_opaque[OPAQUE_BUCKETS]; /* The requests that have been written. */
    uint32_t last_opaque;
    rj_buf name_servers; /* Of char *. */
    size_t name_server;  /* The one to ask first. */
    rj_tls *tls;
    rj_pool *lookups; /* Started by the first host name. */
};

struct rj_link {
    UT_hash_handle hh;
    rj_client *client;
    rj_conn *conn;
    rj_list waiting, written; /* Requests, oldest first. */
    ev_timer connect_timer;
    double heard_at;
    double ignored_at; /* When the first request that has timed out since then was written. */
    bool open, is_broker;
    atomic_bool ended;
    rj_status status; /* Why it ends, once that is known. */
    rj_error why;

    /* A lookup thread has these to itself while `looking_up`. */
    bool looking_up;
    rj_task lookup;
    rj_status lookup_status;
    rj_error lookup_why;
    struct rj_address peer;
    int port;
    char *host;
    char address[];
};

const char *rj_client_name_server(const rj_client *client, size_t index)
{
    const rj_buf *names = &client->links->name_servers;
    return index < RJ_BUF_COUNT(names, char *) ? RJ_BUF_ITEMS(names, char *)[index] : NULL;
}

static size_t name_server_count(const rj_client *client)
{
    return RJ_BUF_COUNT(&client->links->name_servers, char *);
}

static bool has_successor(const struct rj_request *request)
{
    return !request->address &&
           request->name_servers_tried + 1 < name_server_count(request->client);
}

static void detach(struct rj_request *request)
{
    rj_list_remove(&request->task.link);
    rj_list_remove(&request->opaque_member);
    ev_timer_stop(request->client->loop->ev, &request->timer);
    request->link = NULL;
}

static void enqueue(struct rj_request *request);

static void fail(struct rj_request *request, rj_status status, const rj_error *why)
{
    rj_client *client = request->client;
    detach(request);
    if (!client->stopped && has_successor(request)) {
        request->name_servers_tried++;
        request->name_server = (request->name_server + 1) % name_server_count(client);
        enqueue(request);
        return;
    }
    rj_error told = *why;
    if (!request->address && status != RJ_ECLOSED)
        rj_error_prefix(&told, "no name server answers");
    request->done(request, status, NULL, &told);
}

static void free_link(struct rj_link *link)
{
    free(link->host);
    free(link);
}

static void note_cause(struct rj_link *link, rj_status status, const char *cause)
{
    if (link->status == RJ_OK)
        link->status = rj_error_set(&link->why, status, "%s: %s", link->address, cause);
}

/* Fails the link's requests. It is freed when neither a connection nor a lookup needs it. */
static void end_link(struct rj_link *link, rj_status status, const char *cause)
{
    rj_client *client = link->client;
    if (!link->ended) {
        note_cause(link, status, cause);
        link->ended = true;
        HASH_DELETE(hh, client->links->by_address, link);
        ev_timer_stop(client->loop->ev, &link->connect_timer);
        if (link->open && link->is_broker)
            rj_heartbeats_note_loss(client);
        link->open = false;
        rj_list_take_all(&link->written, &link->waiting);
        RJ_LIST_EACH (struct rj_request, request, &link->written, task.link)
            fail(request, link->status, &link->why);
    }
    if (link->conn)
        rj_conn_close(link->conn, NULL);
    else if (!link->looking_up)
        free_link(link);
}

/* Requests stay here while the socket is behind, so one that times out meanwhile is never sent. */
static void write_waiting(struct rj_link *link)
{
    rj_client *client = link->client;
    struct rj_request *request;
    while (link->open && !link->conn->closed && !rj_conn_congested(link->conn) &&
           (request = RJ_LIST_FIRST(struct rj_request, &link->waiting, task.link))) {
        request->opaque = (int32_t)(++client->links->last_opaque & INT32_MAX);
        rj_error why;
        rj_status rc = rj_request_encode(request, client->conf, rj_conn_output(link->conn), &why);
        if (rc == RJ_OK)
            rj_buf_add_str(rj_conn_output(link->conn), request->body);
        if (rc != RJ_OK || request->oneway) {
            detach(request);
            request->done(request, rc, NULL, &why);
            continue;
        }
        request->written_at = ev_now(client->loop->ev);
        rj_list_move(&link->written, &request->task.link);
        rj_list_append(&client->links->by_opaque[request->opaque % OPAQUE_BUCKETS],
                       &request->opaque_member);
    }
}

static void on_drain(rj_conn *conn)
{
    write_waiting(conn->user);
}

static void on_open(rj_conn *conn)
{
    struct rj_link *link = conn->user;
    link->open = true;
    link->heard_at = ev_now(conn->loop->ev);
    ev_timer_stop(conn->loop->ev, &link->connect_timer);
    write_waiting(link);
}

static void take_reply(struct rj_link *link, const struct rj_command *reply)
{
    struct rj_links *links = link->client->links;
    rj_list *bucket = &links->by_opaque[(uint32_t)reply->head.opaque % OPAQUE_BUCKETS];
    RJ_LIST_EACH (struct rj_request, request, bucket, opaque_member) {
        if (request->opaque == reply->head.opaque && request->link == link) {
            if (!request->address)
                links->name_server = request->name_server;
            detach(request);
            request->done(request, RJ_OK, reply, NULL);
            return;
        }
    }
}

static void on_command(rj_conn *conn, const struct rj_command *command)
{
    struct rj_link *link = conn->user;
    rj_client *client = link->client;
    link->heard_at = ev_now(conn->loop->ev);
    if (command->head.flag & RJ_FLAG_REPLY)
        take_reply(link, command);
    else if (conn->output.size - conn->output_sent > 2 * RJ_FRAME_MAX_BYTES)
        end_link(link, RJ_EPROTO, "it makes requests, and does not read the replies");
    else if (!client->hooks.on_request || !client->hooks.on_request(client->owner, conn, command))
        rj_reply_plain(rj_conn_output(conn), &command->head, RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED,
                       "this client does not handle the request");
}

static void on_fault(rj_conn *conn, rj_status status, const char *reason)
{
    note_cause(conn->user, status, reason);
}

static void on_close(rj_conn *conn)
{
    struct rj_link *link = conn->user;
    link->conn = NULL;
    end_link(link, RJ_ENETWORK,
             conn->errnum ? strerrordesc_np(conn->errnum) : "it closed the connection");
}

static const struct rj_conn_handler handler = {.on_open = on_open,
                                               .on_command = on_command,
                                               .on_drain = on_drain,
                                               .on_fault = on_fault,
                                               .on_close = on_close};

static void dial(struct rj_link *link)
{
    rj_client *client = link->client;
    struct rj_conn_conf conf = {
        .handler = &handler, .frame_max_bytes = RJ_FRAME_MAX_BYTES, .reads_while_congested = true};
    rj_error why;
    rj_status rc = rj_conn_dial(client->loop, &link->peer, &conf, &link->conn, &why);
    if (rc == RJ_OK)
        link->conn->user = link;
    if (rc == RJ_OK && client->links->tls) {
        const char *name = client->conf->tls_server_name;
        rc = rj_tls_connect(client->links->tls, link->conn, *name ? name : link->host, &why);
    }
    if (rc != RJ_OK)
        end_link(link, RJ_ENETWORK, why.text);
}

static void after_lookup(rj_task *task)
{
    struct rj_link *link = RJ_CONTAINER(task, struct rj_link, lookup);
    link->looking_up = false;
    if (link->ended || link->lookup_status != RJ_OK)
        end_link(link, RJ_ENETWORK, link->lookup_why.text);
    else
        dial(link);
}

static void resolve(struct rj_link *link)
{
    link->lookup_status =
        rj_address_resolve(rj_str_of(link->host), link->port, &link->peer, &link->lookup_why);
}

static void look_up(rj_task *task)
{
    struct rj_link *link = RJ_CONTAINER(task, struct rj_link, lookup);
    if (!link->ended) /* While DNS hangs, lookups that nobody wants any more queue up. */
        resolve(link);
    task->run = after_lookup;
    rj_mailbox_post(&link->client->loop->mailbox, task);
}

static void on_connect_timeout(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)events;
    struct rj_link *link = RJ_CONTAINER(timer, struct rj_link, connect_timer);
    end_link(link, RJ_ENETWORK,
             link->looking_up ? "its name was not resolved within connectTimeoutMillis"
                              : "no connection within connectTimeoutMillis");
}

static void connect_link(struct rj_link *link)
{
    rj_client *client = link->client;
    ev_timer_start(client->loop->ev, &link->connect_timer);
    struct in6_addr literal;
    if (inet_pton(AF_INET, link->host, &literal) || inet_pton(AF_INET6, link->host, &literal)) {
        resolve(link);
        after_lookup(&link->lookup);
        return;
    }
    rj_pool **lookups = &client->links->lookups;
    rj_error why;
    if (!*lookups && rj_pool_start("rj-lookup", LOOKUP_THREADS, lookups, &why) != RJ_OK) {
        end_link(link, RJ_ENETWORK, why.text);
        return;
    }
    link->looking_up = true;
    link->lookup.run = look_up;
    rj_pool_post(*lookups, &link->lookup);
}

static rj_status add_link(rj_client *client, rj_str address, struct rj_link **out, rj_error *err)
{
    rj_str host;
    int port;
    if (rj_address_split(address, &host, &port, err) != RJ_OK)
        return RJ_ENETWORK;
    if (host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (rj_str){host.data + 1, host.size - 2};
    struct rj_link *link = calloc(1, sizeof *link + address.size + 1);
    if (!link)
        return rj_error_nomem(err);
    link->client = client;
    link->host = rj_str_copy(host);
    link->port = port;
    rj_list_init(&link->waiting);
    rj_list_init(&link->written);
    ev_timer_init(&link->connect_timer, on_connect_timeout,
                  (double)client->conf->connect_timeout_ms / 1e3, 0);
    ev_set_priority(&link->connect_timer, EV_MINPRI);
    rj_str key = {memcpy(link->address, address.data, address.size), address.size};
    if (!link->host || !RJ_HASH_ADD(client->links->by_address, key, link)) {
        free_link(link);
        return rj_error_nomem(err);
    }
    *out = link;
    return RJ_OK;
}

static int64_t timeout_ms_of(const struct rj_request *request)
{
    int64_t timeout_ms =
        request->timeout_ms > 0 ? request->timeout_ms : request->client->conf->request_timeout_ms;
    return has_successor(request) ? (timeout_ms + 1) / 2 : timeout_ms;
}

static void on_request_timeout(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)events;
    struct rj_request *request = RJ_CONTAINER(timer, struct rj_request, timer);
    struct rj_link *link = request->link;
    bool written = !rj_list_empty(&request->opaque_member);
    rj_error why;
    rj_error_format(&why, "%s: no %s within %lld ms", link->address,
                    link->open ? "answer" : "connection", (long long)timeout_ms_of(request));
    if (written && link->ignored_at < link->heard_at)
        link->ignored_at = RJ_MAX(request->written_at, link->heard_at);
    /* TCP would take many minutes to give up on a machine that has vanished. */
    if (written && ev_now(ev) - link->ignored_at >= SILENCE_SECONDS) {
        detach(request);
        end_link(link, RJ_ETIMEDOUT, "it has stopped answering");
    }
    fail(request, RJ_ETIMEDOUT, &why);
}

static void enqueue(struct rj_request *request)
{
    rj_client *client = request->client;
    rj_error why;
    if (client->stopped) {
        fail(request, rj_error_set(&why, RJ_ECLOSED, "the client is closing"), &why);
        return;
    }
    rj_str address = rj_str_of(
        request->address ? request->address : rj_client_name_server(client, request->name_server));
    RJ_ASSERT(address.data);
    struct rj_link *link;
    RJ_HASH_FIND(client->links->by_address, address, link);
    bool is_new = !link;
    rj_status rc = is_new ? add_link(client, address, &link, &why) : RJ_OK;
    if (rc != RJ_OK) {
        fail(request, rc, &why);
        return;
    }
    link->is_broker |= request->address != NULL;
    /* A broker knows its clients by connection. */
    if (is_new && link->is_broker && request->code != RJ_REQ_HEART_BEAT)
        rj_heartbeats_greet(client, link->address);
    request->link = link;
    rj_list_append(&link->waiting, &request->task.link);
    ev_timer_set(&request->timer, (double)timeout_ms_of(request) / 1e3, 0);
    ev_timer_start(client->loop->ev, &request->timer);
    if (is_new)
        connect_link(link);
    else
        write_waiting(link);
}

void rj_links_dispatch(rj_client *client, struct rj_request *request)
{
    request->client = client;
    request->name_server = client->links->name_server;
    request->name_servers_tried = 0;
    rj_list_init(&request->task.link);
    rj_list_init(&request->opaque_member);
    ev_init(&request->timer, on_request_timeout);
    ev_set_priority(&request->timer, EV_MINPRI); /* A reply that has come is read first. */
    enqueue(request);
}

static void run_submitted(rj_task *task)
{
    struct rj_request *request = RJ_CONTAINER(task, struct rj_request, task);
    rj_links_dispatch(request->client, request);
}

void rj_client_submit(rj_client *client, struct rj_request *request)
{
    request->client = client;
    request->task.run = run_submitted;
    rj_mailbox_post(&client->loop->mailbox, &request->task);
}

void rj_links_each_broker(rj_client *client, void (*visit)(void *context, const char *address),
                          void *context)
{
    RJ_HASH_EACH (struct rj_link, link, client->links->by_address) {
        if (link->open && link->is_broker)
            visit(context, link->address);
    }
}

const char *rj_links_address_of(const rj_conn *conn)
{
    return ((const struct rj_link *)conn->user)->address;
}

rj_status rj_links_new(rj_client *client, rj_error *err)
{
    const rj_client_conf *conf = client->conf;
    struct rj_links *links = client->links = calloc(1, sizeof *links);
    if (!links)
        return rj_error_nomem(err);
    for (size_t i = 0; i < OPAQUE_BUCKETS; i++)
        rj_list_init(&links->by_opaque[i]);
    RJ_TRY(rj_name_servers_parse(conf->name_servers, &links->name_servers, err));
    struct rj_tls_conf tls = {.verifies = conf->tls_verify,
                              .authority_path = conf->tls_ca_path,
                              .certificate_path = conf->tls_certificate_path,
                              .key_path = conf->tls_key_path};
    return conf->use_tls ? rj_tls_new(&tls, &links->tls, err) : RJ_OK;
}

void rj_links_stop(rj_client *client)
{
    RJ_HASH_EACH (struct rj_link, link, client->links->by_address)
        end_link(link, RJ_ECLOSED, "the client is closing");
}

void rj_links_join(rj_client *client)
{
    rj_pool_stop(client->links->lookups);
    client->links->lookups = NULL;
}

void rj_links_free(rj_client *client)
{
    struct rj_links *links = client->links;
    if (!links)
        return;
    rj_name_servers_free(&links->name_servers);
    rj_tls_free(links->tls);
    free(links);
}
