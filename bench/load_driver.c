/* Each reply frees a slot, and each free slot takes the next request as soon as it is due. Latency
 * runs from then until just after the reply is read. Given a rate, requests are due on a fixed
 * schedule, so a stall counts against all that it holds up; otherwise they are due when written.
 * The sockets are driven directly, since an rj_conn would merge the writes of a turn. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bench/load.h"
#include "common/bytes.h"
#include "common/clock.h"

enum {
    READ_BYTES = 256 << 10,
    COALESCE_BYTES = 64 << 10, /* The server starts on these while more are being made. */
    SILENCE_MAX_S = 30,
};

#define SILENCE_MAX_NS (SILENCE_MAX_S * INT64_C(1000000000))

/* A slot keeps to one connection, and its opaques equal its position modulo the slot count. */
struct slot {
    struct rj_load_request request;
    int32_t opaque;
    bool busy;
};

struct link {
    rj_buf input, output;
    size_t output_sent;
    bool blocked; /* The socket is full. */
};

struct driver {
    const struct rj_workload *workload;
    const struct rj_load_conf *conf;
    struct rj_load_result *result;
    void *state;
    struct slot *slots;
    int32_t *free_slots;
    int32_t free_count;
    struct link links[RJ_LOAD_CONNECTIONS_MAX];
    struct pollfd *sockets; /* Its part of the set that all jobs share. */
    int link_count;
    int64_t start_ns, started_count;
    int64_t pause_ns; /* Until the rate allows the next request; 0 if the rate is not the cause. */
};

static rj_status add_link(struct driver *d, rj_error *err)
{
    const struct rj_address *server = &d->conf->server;
    int fd = socket(server->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return rj_error_errno(err, errno, "open a socket");
    d->sockets[d->link_count++].fd = fd;
    struct rj_address_text text;
    if (connect(fd, &server->any, rj_address_size(server)) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
        return rj_error_errno(err, errno, "connect to %s", rj_address_format(server, &text));
    return RJ_OK;
}

static rj_status flush(struct driver *d, int link_id, rj_error *err)
{
    struct link *link = &d->links[link_id];
    if (link->blocked || link->output.size == 0)
        return RJ_OK;
    ssize_t sent = send(d->sockets[link_id].fd, link->output.data + link->output_sent,
                        link->output.size - link->output_sent, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN)
        return rj_error_errno(err, errno, "write to the server");
    link->output_sent += RJ_MAX(sent, 0);
    link->blocked = link->output_sent < link->output.size;
    if (link->output_sent >= link->output.size / 2) {
        rj_buf_drop(&link->output, link->output_sent);
        link->output_sent = 0;
    }
    return RJ_OK;
}

void rj_load_begin(rj_buf *fields, int code)
{
    rj_buf_add_text(fields, "{\"code\":");
    rj_buf_add_int(fields, code);
    rj_buf_add_text(fields, ",\"extFields\":{");
}

/* Writes the workload's next request, if it has one, as Java's fastjson would: keys in order. */
static bool add_request(struct driver *d, struct slot *slot, rj_buf *out)
{
    size_t start = out->size;
    rj_buf_extend(out, RJ_FRAME_PREFIX_BYTES);
    if (!d->workload->next(d->state, out, &slot->request)) {
        out->size = start;
        return false;
    }
    int64_t opaque = slot->opaque + d->conf->in_flight;
    slot->opaque = (int32_t)(opaque <= INT32_MAX ? opaque : slot - d->slots);
    rj_buf_add_text(out, slot->request.oneway ? "},\"flag\":2" : "},\"flag\":0");
    rj_buf_add_text(out, ",\"language\":\"JAVA\",\"opaque\":");
    rj_buf_add_int(out, slot->opaque);
    rj_buf_add_text(out, ",\"serializeTypeCurrentRPC\":\"JSON\",\"version\":409}");
    size_t header_size = out->size - start - RJ_FRAME_PREFIX_BYTES;
    rj_buf_add_str(out, slot->request.body);
    if (!out->failed)
        rj_put_32(rj_put_32(out->data + start, out->size - start - 4), header_size);
    return true;
}

static int64_t next_due_ns(const struct driver *d, int64_t now_ns)
{
    if (d->conf->rate_per_s == 0)
        return now_ns;
    return d->start_ns + (int64_t)((double)d->started_count / (double)d->conf->rate_per_s * 1e9);
}

static rj_status fill_slots(struct driver *d, rj_error *err)
{
    int64_t duration_ms = d->conf->duration_ms;
    int64_t deadline_ns = duration_ms ? d->start_ns + duration_ms * 1000000 : INT64_MAX;
    d->pause_ns = 0;
    while (d->free_count > 0) {
        int32_t slot_id = d->free_slots[d->free_count - 1];
        struct slot *slot = &d->slots[slot_id];
        int link_id = slot_id % d->link_count;
        rj_buf *out = &d->links[link_id].output;
        int64_t now_ns = rj_monotonic_ns();
        if (now_ns >= deadline_ns)
            break;
        slot->request = (struct rj_load_request){.due_ns = next_due_ns(d, now_ns)};
        d->pause_ns = RJ_MAX(slot->request.due_ns - now_ns, 0);
        if (d->pause_ns > 0 || !add_request(d, slot, out))
            break;
        if (out->failed)
            return rj_error_nomem(err);
        if (!slot->request.oneway) {
            slot->busy = true;
            d->free_count--;
            d->started_count++;
        }
        if (!d->conf->coalesce || out->size >= COALESCE_BYTES)
            RJ_TRY(flush(d, link_id, err));
    }
    for (int i = 0; i < d->link_count; i++)
        RJ_TRY(flush(d, i, err));
    return RJ_OK;
}

static rj_status count_failure(struct rj_load_result *result, const struct rj_command *reply,
                               rj_error *err)
{
    size_t i = 0;
    while (i < result->failure_count && result->failures[i].code != reply->head.code)
        i++;
    if (i == RJ_LOAD_CODES_MAX)
        return rj_error_set(err, RJ_ETOOBIG, "the server refused with over %zu codes", i);
    struct rj_load_failure *failure = &result->failures[i];
    if (failure->count++ == 0) {
        result->failure_count++;
        failure->code = reply->head.code;
        snprintf(failure->first_remark, sizeof failure->first_remark, "%.*s",
                 RJ_SHOW(reply->remark));
    }
    return RJ_OK;
}

static rj_status take_reply(struct driver *d, const struct rj_command *reply, int64_t now_ns,
                            rj_error *err)
{
    int32_t slot_id = (int32_t)((uint32_t)reply->head.opaque % (uint32_t)d->conf->in_flight);
    struct slot *slot = &d->slots[slot_id];
    if (!slot->busy || slot->opaque != reply->head.opaque)
        return rj_error_set(err, RJ_EINVAL, "a reply with opaque %d answers no request: %.*s",
                            reply->head.opaque, RJ_SHOW(reply->remark));
    slot->busy = false;
    d->free_slots[d->free_count++] = slot_id;

    struct rj_load_verdict verdict = {0};
    RJ_TRY(d->workload->judge(d->state, &slot->request, reply, &verdict, err));
    if (verdict.refused)
        return count_failure(d->result, reply, err);
    if (verdict.messages > 0) {
        if (d->result->messages >= d->conf->untimed)
            rj_histogram_add(&d->result->latency_ns, now_ns - slot->request.due_ns);
        d->result->messages += verdict.messages;
        d->result->requests++;
    }
    return RJ_OK;
}

static rj_status read_replies(struct driver *d, int link_id, rj_error *err)
{
    rj_buf *in = &d->links[link_id].input;
    char *room = rj_buf_reserve(in, READ_BYTES);
    if (!room)
        return rj_error_nomem(err);
    ssize_t got = recv(d->sockets[link_id].fd, room, READ_BYTES, 0);
    if (got < 0)
        return errno == EAGAIN ? RJ_OK : rj_error_errno(err, errno, "read from the server");
    if (got == 0)
        return rj_error_set(err, RJ_EIO, "the server closed the connection");
    in->size += got;

    int64_t now_ns = rj_monotonic_ns();
    size_t at = 0;
    while (in->size - at >= 4) {
        size_t size = 4 + (size_t)rj_get_u32(in->data + at);
        if (size < RJ_FRAME_PREFIX_BYTES || size > RJ_FRAME_MAX_BYTES)
            return rj_error_set(err, RJ_EINVAL, "the server sent a frame of %zu bytes", size);
        if (size > in->size - at)
            break;
        struct rj_command command;
        RJ_TRY(rj_command_decode(in->data + at, size, &command, err));
        if (command.head.flag & RJ_FLAG_REPLY)
            RJ_TRY(take_reply(d, &command, now_ns, err));
        at += size;
    }
    rj_buf_drop(in, at);
    return RJ_OK;
}

static bool is_done(const struct driver *d)
{
    for (int i = 0; i < d->link_count; i++) {
        if (d->links[i].blocked) /* No reply waits on a oneway request. */
            return false;
    }
    return d->free_count == d->conf->in_flight && d->pause_ns == 0;
}

struct team {
    struct driver drivers[RJ_LOAD_JOBS_MAX];
    size_t driver_count;
    struct pollfd sockets[RJ_LOAD_JOBS_MAX * RJ_LOAD_CONNECTIONS_MAX];
    size_t socket_count;
    bool spins;
    int64_t silent_since_ns;
};

static rj_status await_sockets(struct team *team, rj_error *err)
{
    int64_t patience_ns = SILENCE_MAX_NS;
    for (size_t i = 0; i < team->driver_count; i++) {
        struct driver *d = &team->drivers[i];
        for (int link = 0; link < d->link_count; link++)
            d->sockets[link].events = d->links[link].blocked ? POLLIN | POLLOUT : POLLIN;
        if (d->pause_ns > 0)
            patience_ns = RJ_MIN(patience_ns, d->pause_ns);
    }
    int64_t sleep_ns = team->spins ? 0 : patience_ns;
    struct timespec sleep = {sleep_ns / 1000000000, sleep_ns % 1000000000};
    int ready = ppoll(team->sockets, team->socket_count, &sleep, NULL);
    if (ready < 0)
        return rj_error_errno(err, errno, "wait for the server");
    int64_t now_ns = rj_monotonic_ns();
    if (ready > 0 || patience_ns < SILENCE_MAX_NS)
        team->silent_since_ns = now_ns;
    if (now_ns - team->silent_since_ns >= SILENCE_MAX_NS)
        return rj_error_set(err, RJ_EIO, "the server has been silent for %d s", SILENCE_MAX_S);
    return RJ_OK;
}

/* A job's time is set once it is done. */
static rj_status step(struct driver *d, rj_error *err)
{
    for (int i = 0; i < d->link_count; i++) {
        if (d->sockets[i].revents & POLLOUT)
            d->links[i].blocked = false;
        if (d->sockets[i].revents & ~POLLOUT)
            RJ_TRY(read_replies(d, i, err));
    }
    if (d->result->elapsed_ns > 0)
        return RJ_OK;
    RJ_TRY(fill_slots(d, err));
    if (is_done(d))
        d->result->elapsed_ns = RJ_MAX(rj_monotonic_ns() - d->start_ns, 1);
    return RJ_OK;
}

static rj_status drive(struct team *team, rj_error *err)
{
    int64_t start_cpu_ns = rj_process_cpu_ns();
    team->silent_since_ns = rj_monotonic_ns();
    for (size_t i = 0; i < team->driver_count; i++)
        team->drivers[i].start_ns = team->silent_since_ns;
    for (;;) {
        size_t done = 0;
        for (size_t i = 0; i < team->driver_count; i++) {
            RJ_TRY(step(&team->drivers[i], err));
            done += team->drivers[i].result->elapsed_ns > 0;
        }
        if (done == team->driver_count)
            break;
        RJ_TRY(await_sockets(team, err));
    }
    for (size_t i = 0; i < team->driver_count; i++)
        team->drivers[i].result->cpu_ns = rj_process_cpu_ns() - start_cpu_ns;
    return RJ_OK;
}

static rj_status add_driver(struct team *team, struct rj_load_job *job, rj_error *err)
{
    const struct rj_load_conf *conf = &job->conf;
    struct driver *d = &team->drivers[team->driver_count++];
    d->workload = job->workload;
    d->conf = conf;
    d->result = &job->result;
    d->state = job->workload->open(conf, &job->result);
    d->slots = calloc(conf->in_flight, sizeof *d->slots);
    d->free_slots = calloc(conf->in_flight, sizeof *d->free_slots);
    d->sockets = &team->sockets[team->socket_count];
    if (!d->state || !d->slots || !d->free_slots)
        return rj_error_nomem(err);
    for (int32_t i = (int32_t)conf->in_flight; i-- > 0;) {
        d->slots[i].opaque = i;
        d->free_slots[d->free_count++] = i;
    }
    do
        RJ_TRY(add_link(d, err));
    while (d->link_count < conf->connections);
    team->socket_count += (size_t)d->link_count;
    team->spins |= conf->spins;
    return RJ_OK;
}

static void free_driver(struct driver *d)
{
    for (int i = 0; i < d->link_count; i++) {
        close(d->sockets[i].fd);
        rj_buf_free(&d->links[i].input);
        rj_buf_free(&d->links[i].output);
    }
    free(d->free_slots);
    free(d->slots);
    free(d->state);
}

rj_status rj_load_run(struct rj_load_job *jobs, size_t count, rj_error *err)
{
    struct team *team = calloc(1, sizeof *team);
    if (!team)
        return rj_error_nomem(err);
    rj_status rc = RJ_OK;
    for (size_t i = 0; i < count && rc == RJ_OK; i++)
        rc = add_driver(team, &jobs[i], err);
    if (rc == RJ_OK)
        rc = drive(team, err);
    for (size_t i = 0; i < team->driver_count; i++)
        free_driver(&team->drivers[i]);
    free(team);
    return rc;
}
