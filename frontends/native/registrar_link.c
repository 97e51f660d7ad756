#include "frontends/native/registrar_link.h"

#include <stdlib.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/json.h"
#include "frontends/native/registrar_lookup.h"
#include "remoting/codes.h"
#include "remoting/conn.h"
#include "remoting/signature.h"

enum {
    PART_MAX_TOPICS = 2000,
    PART_FULL_BYTES = 1 << 20, /* No topic is added to a body of this size. */
    OWED_MAX_BYTES = 4 << 20,  /* With more announced names than this, all topics are listed. */
    RECONNECT_MS = 250,
    CONNECT_TIMEOUT_MS = 2000,
    REPLY_TIMEOUT_MS = 10000,
    AFTER_REFUSAL_MS = 2000,
};

enum state {
    STATE_DOWN, /* The timer starts a lookup. */
    STATE_RESOLVING,
    STATE_CONNECTING, /* The timer gives up. */
    STATE_IDLE,
    STATE_REGISTERING, /* The timer gives up, here and in the next. */
    STATE_QUERYING,
    STATE_REFUSED, /* The timer starts again, on the same connection. */
    STATE_LEAVING,
};

enum listing {
    LISTING_NONE,
    /* Under the version that the name server has, so it only adds what it lacks. A permission
     * that an admin has wiped there stays wiped. */
    LISTING_REFILL,
    LISTING_FULL, /* Each part has a new version, or Apache 4.9 would skip it. */
};

/* Terminated names, taken from the front. */
struct names {
    rj_buf text;
    size_t taken;
};

struct rj_link {
    rj_loop *loop;
    const struct rj_registrar_conf *conf;
    rj_str address, host;
    int port;
    rj_link_observer *observer;
    void *context;

    enum state state;
    rj_lookup *lookup;
    rj_conn *conn;
    ev_timer timer, refresh;
    int32_t opaque;
    bool complained; /* A fault has been logged, and its end has not. */
    struct rj_link_progress progress;

    /* Name servers compare versions only for equality. The time sets this run apart from others. */
    int64_t version_timestamp, version_counter;
    struct names announced, unlisted;
    enum listing listing;          /* Under way. */
    struct rj_registrar_role role; /* As of the last listing. */
    bool listing_due, query_due, seek_due;
    bool sent_listing; /* The last request was a part of the listing. */
    uint64_t serial;   /* Of the last announcement. */
    uint64_t settles;  /* The serial that a reply to the last request makes good. */
};

static bool names_empty(const struct names *names)
{
    return names->taken == names->text.size;
}

static rj_str names_take(struct names *names)
{
    rj_str name = rj_str_of(names->text.data + names->taken);
    names->taken += name.size + 1;
    return name;
}

static void names_clear(struct names *names)
{
    rj_buf_free(&names->text);
    names->taken = 0;
}

static void enter(rj_link *link, enum state state, int64_t timer_ms)
{
    link->state = state;
    ev_now_update(link->loop->ev);
    link->timer.repeat = (double)timer_ms / 1000;
    ev_timer_again(link->loop->ev, &link->timer); /* 0 stops it. */
}

static void publish(rj_link *link)
{
    link->observer(link->context, &link->progress);
}

/* Forgets what was owed, since the next attempt lists everything. */
static void fail(rj_link *link, enum state state, int64_t retry_ms, const char *why)
{
    if (!link->complained && link->state != STATE_LEAVING)
        rj_log(&link->conf->logger, RJ_LOG_WARN, "name server %.*s: %s; will keep trying",
               RJ_SHOW(link->address), why);
    link->complained = true;
    names_clear(&link->announced);
    names_clear(&link->unlisted);
    link->listing = LISTING_NONE;
    link->listing_due = true;
    link->progress.down = true;
    link->progress.registered = false;
    enter(link, link->state == STATE_LEAVING ? STATE_LEAVING : state,
          link->state == STATE_LEAVING ? 0 : retry_ms);
    publish(link);
}

static void disconnect(rj_link *link, const char *why)
{
    if (link->conn)
        rj_conn_close(link->conn, NULL);
    link->conn = NULL;
    fail(link, STATE_DOWN, RECONNECT_MS, why);
}

static struct rj_frame begin_request(rj_link *link, int code)
{
    link->opaque = (link->opaque + 1) % INT32_MAX;
    struct rj_frame frame = rj_frame_request(rj_conn_output(link->conn), code, link->opaque, false);
    rj_frame_str(&frame, "clusterName", rj_str_of(link->conf->cluster_name));
    rj_frame_str(&frame, "brokerName", rj_str_of(link->conf->broker_name));
    rj_frame_str(&frame, "brokerAddr", rj_str_of(link->conf->broker_address));
    rj_frame_int(&frame, "brokerId", link->role.broker_id);
    return frame;
}

static void end_request(rj_link *link, struct rj_frame *frame, rj_buf *body, enum state state)
{
    rj_frame_end_signed(frame, rj_buf_str(body), &link->conf->credentials);
    frame->out->failed |= body->failed; /* Which closes the connection unsent. */
    rj_buf_free(body);
    enter(link, state, REPLY_TIMEOUT_MS);
}

static void put_version(const rj_link *link, rj_buf *out, const char *key)
{
    rj_json_open_object(out, key);
    rj_json_put_int(out, "counter", link->version_counter);
    rj_json_put_int(out, "stateVersion", link->role.term);
    rj_json_put_int(out, "timestamp", link->version_timestamp);
    rj_json_close_object(out);
}

/* Takes up to `count` of `names`. Those that are no topic any more go into removedTopics, which
 * Apache's name server passes over. */
static void put_registration(rj_link *link, struct names *names, size_t count, rj_buf *body)
{
    rj_buf removed = {0};
    rj_json_open_array(&removed, NULL);
    rj_json_begin(body);
    rj_json_put_raw(body, "filterServerList", RJ_STR("[]"));
    rj_json_open_object(body, "topicConfigSerializeWrapper");
    put_version(link, body, "dataVersion");
    rj_json_open_object(body, "topicConfigTable");
    for (; count > 0 && !names_empty(names) && body->size < PART_FULL_BYTES; count--) {
        rj_str name = names_take(names);
        size_t size_before = body->size;
        link->conf->each_topic(link->conf->context, name, rj_topic_conf_put_entry, body);
        if (body->size == size_before)
            rj_json_put_str(&removed, NULL, name);
    }
    rj_json_close_object(body);
    rj_json_close_object(body);
    rj_json_close_array(&removed);
    rj_json_put_raw(body, "removedTopics", rj_buf_str(&removed));
    rj_json_close_object(body);
    body->failed |= removed.failed || names->text.failed;
    rj_buf_free(&removed);
    if (names_empty(names))
        names_clear(names);
}

static void send_topics(rj_link *link, struct names *names, size_t count, bool first_part)
{
    link->seek_due = false;
    link->sent_listing = names == &link->unlisted;
    if (!link->sent_listing || link->listing == LISTING_FULL)
        link->version_counter++;
    rj_buf body = {0};
    put_registration(link, names, count, &body);
    bool owes_listing = link->listing == LISTING_FULL && !names_empty(&link->unlisted);
    if (names_empty(&link->announced) && !owes_listing)
        link->settles = link->serial;

    struct rj_frame frame = begin_request(link, RJ_REQ_REGISTER_BROKER);
    rj_frame_str(&frame, "haServerAddr", rj_str_of(link->conf->ha_address));
    rj_frame_str(&frame, "compressed", RJ_STR("false"));
    rj_frame_int(&frame, "bodyCrc32", rj_crc31(body.data, body.size));
    if (first_part)
        rj_frame_str(&frame, "firstPart", RJ_STR("true"));
    if (link->sent_listing && names_empty(names))
        rj_frame_str(&frame, "lastPart", RJ_STR("true"));
    end_request(link, &frame, &body, STATE_REGISTERING);
}

static void add_name(void *context, const struct rj_topic_conf *topic)
{
    char *at = rj_buf_extend(context, topic->name.size + 1);
    if (at)
        *rj_put_str(at, topic->name) = '\0';
}

static void begin_listing(rj_link *link, enum listing listing)
{
    if (link->conf->role)
        link->role = link->conf->role(link->conf->context);
    link->listing = listing;
    link->listing_due = link->query_due = false;
    names_clear(&link->unlisted);
    rj_buf *names = &link->unlisted.text;
    link->conf->each_topic(link->conf->context, RJ_NO_STR, add_name, names);
    /* Apache 5 refuses a first registration of exactly one topic, but takes one of none. */
    bool lone = names->size > 0 && strlen(names->data) + 1 == names->size;
    send_topics(link, &link->unlisted, lone ? 0 : PART_MAX_TOPICS, true);
}

static void send_query(rj_link *link)
{
    link->query_due = false;
    rj_buf body = {0};
    put_version(link, &body, NULL);
    struct rj_frame frame = begin_request(link, RJ_REQ_QUERY_DATA_VERSION);
    end_request(link, &frame, &body, STATE_QUERYING);
}

static void proceed(rj_link *link)
{
    if (link->state != STATE_IDLE)
        return;
    bool listing = link->listing != LISTING_NONE;
    if (link->listing_due)
        begin_listing(link, LISTING_FULL);
    else if (!names_empty(&link->announced) && (link->sent_listing || !listing))
        send_topics(link, &link->announced, PART_MAX_TOPICS, false);
    else if (listing)
        send_topics(link, &link->unlisted, PART_MAX_TOPICS, false);
    else if (link->seek_due)
        send_topics(link, &link->announced, 0, false);
    else if (link->query_due)
        send_query(link);
}

static void on_registered(rj_link *link, const struct rj_command *reply)
{
    if (link->conf->on_master)
        link->conf->on_master(link->conf->context, rj_command_field(reply, "masterAddr"),
                              rj_command_field(reply, "haServerAddr"));
    link->progress.serial = link->settles;
    if (!link->sent_listing || !names_empty(&link->unlisted))
        return;
    link->listing = LISTING_NONE;
    if (!link->progress.registered)
        rj_log(&link->conf->logger, RJ_LOG_INFO, "registered with name server %.*s",
               RJ_SHOW(link->address));
    link->progress.registered = true;
    link->complained = false;
}

/* Only Ramjet's name server can tell that no route has been deleted behind the broker's back. */
static void on_version(rj_link *link, const struct rj_command *reply)
{
    if (link->listing_due || !rj_str_equal(rj_command_field(reply, "changed"), RJ_STR("false")))
        link->listing_due = true;
    else if (!rj_value_is_true(rj_command_field(reply, "intact")))
        begin_listing(link, LISTING_REFILL);
}

static void on_command(rj_conn *conn, const struct rj_command *reply)
{
    rj_link *link = conn->conf.owner;
    enum state state = link->state;
    if (!(reply->head.flag & RJ_FLAG_REPLY) || reply->head.opaque != link->opaque)
        return;
    if (state == STATE_LEAVING) {
        rj_conn_close(conn, NULL);
        return;
    }
    if (state != STATE_REGISTERING && state != STATE_QUERYING)
        return;
    link->progress.replies++;
    if (reply->head.code != RJ_REPLY_SUCCESS) {
        /* Closing would take away the routes that it has. */
        rj_error why;
        rj_error_format(&why, "refused with code %d: %.*s%s", reply->head.code,
                        RJ_SHOW(reply->remark),
                        reply->head.code == RJ_REPLY_NO_PERMISSION
                            ? "; see innerClientAuthenticationCredentials"
                            : "");
        fail(link, STATE_REFUSED, AFTER_REFUSAL_MS, why.text);
        return;
    }
    enter(link, STATE_IDLE, 0);
    if (state == STATE_REGISTERING)
        on_registered(link, reply);
    else
        on_version(link, reply);
    publish(link);
    proceed(link);
}

static void start_over(rj_link *link)
{
    link->progress.down = false;
    publish(link);
    enter(link, STATE_IDLE, 0);
    proceed(link);
}

static void on_open(rj_conn *conn)
{
    start_over(conn->conf.owner);
}

static void on_close(rj_conn *conn)
{
    rj_link *link = conn->conf.owner;
    if (link->conn != conn)
        return;
    char words[128];
    disconnect(link, conn->errnum ? strerror_r(conn->errnum, words, sizeof words)
                                  : "the connection was closed");
}

static void on_fault(rj_conn *conn, rj_status status, const char *reason)
{
    (void)status;
    rj_link *link = conn->conf.owner;
    if (link->conn == conn)
        disconnect(link, reason);
}

static rj_status add_tls(rj_link *link, rj_error *err)
{
    struct rj_layer_source *tls = link->conf->tls;
    struct rj_layer *layer;
    if (!tls)
        return RJ_OK;
    RJ_TRY(tls->make(tls, link->conn->readable.fd, link->host, &layer, err));
    rj_conn_wrap(link->conn, layer);
    return RJ_OK;
}

static void on_resolved(void *context, const struct rj_address *address, const rj_error *why)
{
    static const struct rj_conn_handler handler = {
        .on_open = on_open, .on_command = on_command, .on_fault = on_fault, .on_close = on_close};
    rj_link *link = context;
    link->lookup = NULL;
    struct rj_conn_conf conf = {
        .handler = &handler, .owner = link, .frame_max_bytes = RJ_FRAME_MAX_BYTES};
    rj_error err;
    if (!address)
        disconnect(link, why->text);
    else if (rj_conn_dial(link->loop, address, &conf, &link->conn, &err) != RJ_OK ||
             add_tls(link, &err) != RJ_OK)
        disconnect(link, err.text);
    else
        enter(link, STATE_CONNECTING, CONNECT_TIMEOUT_MS);
}

static void on_timer(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)ev, (void)events;
    rj_link *link = RJ_CONTAINER(watcher, rj_link, timer);
    rj_error err;
    if (link->state == STATE_REFUSED)
        start_over(link);
    else if (link->state != STATE_DOWN)
        disconnect(link, "it does not answer");
    else if (rj_lookup_start(link->loop, link->host, link->port, on_resolved, link, &link->lookup,
                             &err) != RJ_OK)
        disconnect(link, err.text);
    else
        enter(link, STATE_RESOLVING, 0);
}

static void on_refresh(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)ev, (void)events;
    rj_link *link = RJ_CONTAINER(watcher, rj_link, refresh);
    link->query_due = true;
    proceed(link);
}

void rj_link_announce(rj_link *link, const rj_buf *names, uint64_t serial)
{
    link->serial = serial;
    if (link->progress.down || link->state == STATE_LEAVING)
        return;
    rj_buf *owed = &link->announced.text;
    if (names)
        rj_buf_add_str(owed, rj_buf_str(names));
    link->listing_due |= !names;
    if (owed->failed || owed->size > OWED_MAX_BYTES) {
        names_clear(&link->announced);
        link->listing_due = true;
    }
    proceed(link);
}

void rj_link_seek_master(rj_link *link)
{
    link->seek_due = true;
    proceed(link);
}

void rj_link_leave(rj_link *link, bool unregisters)
{
    bool connected = unregisters && link->conn && link->state != STATE_CONNECTING;
    rj_lookup_abandon(link->lookup);
    ev_timer_stop(link->loop->ev, &link->refresh);
    enter(link, STATE_LEAVING, 0);
    if (connected) {
        struct rj_frame frame = begin_request(link, RJ_REQ_UNREGISTER_BROKER);
        rj_frame_end_signed(&frame, RJ_NO_STR, &link->conf->credentials);
    } else {
        disconnect(link, NULL);
    }
}

rj_status rj_link_new(rj_loop *loop, const struct rj_registrar_conf *conf, rj_str address,
                      rj_link_observer *observer, void *context, rj_link **out, rj_error *err)
{
    *out = NULL;
    rj_str host;
    int port;
    RJ_TRY(rj_address_split(address, &host, &port, err));
    rj_link *link = malloc(sizeof *link);
    if (!link)
        return rj_error_nomem(err);
    *link = (rj_link){.loop = loop,
                      .conf = conf,
                      .address = address,
                      .host = host,
                      .port = port,
                      .observer = observer,
                      .context = context,
                      .version_timestamp = rj_wall_ms(),
                      .listing_due = true};
    double interval_seconds = (double)conf->interval_ms / 1000;
    ev_timer_init(&link->timer, on_timer, 0., 0.);
    ev_timer_start(loop->ev, &link->timer);
    ev_timer_init(&link->refresh, on_refresh, interval_seconds, interval_seconds);
    ev_timer_start(loop->ev, &link->refresh);
    *out = link;
    return RJ_OK;
}

void rj_link_free(rj_link *link)
{
    if (!link)
        return;
    names_clear(&link->announced);
    names_clear(&link->unlisted);
    free(link);
}
