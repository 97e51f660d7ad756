#include "client/lines.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/signing.h"
#include "common/bytes.h"
#include "common/clock.h"

enum {
    DOUBTED_AFTER_MS = 2,   /* Of idleness. The peer may have closed it, unnoticed. */
    STALE_AFTER_MS = 30000, /* So may a firewall. It is not used again. */
    READ_BYTES = 4096,
    KEPT_BYTES = 256 << 10,
    READ_WAIT_MS = 100, /* The socket's own timeout, which spares a poll before each read. */
};

struct rj_line {
    /* Under the lock. */
    bool taken;
    int64_t used_ms;
    struct rj_address_text name; /* Empty if it leads nowhere. */

    const rj_client_conf *conf;
    struct rj_address peer;
    int fd; /* Or -1. */
    int32_t opaque;
    rj_buf buffer;
};

struct rj_lines {
    pthread_mutex_t lock;
    size_t count;
    struct rj_line all[];
};

rj_status rj_lines_new(const rj_client_conf *conf, rj_lines **out, rj_error *err)
{
    size_t count = (size_t)conf->lines_max;
    rj_lines *lines = *out = calloc(1, sizeof *lines + count * sizeof(rj_line));
    if (!lines)
        return rj_error_nomem(err);
    pthread_mutex_init(&lines->lock, NULL);
    for (lines->count = 0; lines->count < count; lines->count++)
        lines->all[lines->count] = (rj_line){.conf = conf, .fd = -1};
    return RJ_OK;
}

static void hang_up(rj_line *line)
{
    if (line->fd >= 0)
        close(line->fd);
    line->fd = -1;
}

void rj_lines_free(rj_lines *lines)
{
    if (!lines)
        return;
    for (size_t i = 0; i < lines->count; i++) {
        hang_up(&lines->all[i]);
        rj_buf_free(&lines->all[i].buffer);
    }
    pthread_mutex_destroy(&lines->lock);
    free(lines);
}

static bool lead_to(rj_line *line, const char *address)
{
    struct rj_address_text host;
    struct in6_addr literal;
    rj_str named;
    int port;
    if (strlen(address) >= sizeof host.text ||
        rj_address_split(rj_str_of(address), &named, &port, NULL) != RJ_OK)
        return false;
    *rj_put_str(host.text, named) = '\0';
    if ((!inet_pton(AF_INET, host.text, &literal) && !inet_pton(AF_INET6, host.text, &literal)) ||
        rj_address_resolve(named, port, &line->peer, NULL) != RJ_OK)
        return false;
    hang_up(line);
    memcpy(line->name.text, address, strlen(address) + 1);
    return true;
}

rj_line *rj_lines_take(rj_lines *lines, const char *address, int64_t now_ms)
{
    rj_line *line = NULL, *spare = NULL;
    pthread_mutex_lock(&lines->lock);
    for (rj_line *each = lines->all; each < lines->all + lines->count && !line; each++) {
        if (each->taken)
            continue;
        if (each->fd < 0 || now_ms - each->used_ms > STALE_AFTER_MS)
            spare = each;
        else if (strcmp(each->name.text, address) == 0)
            line = each;
    }
    if (!line && spare && lead_to(spare, address))
        line = spare;
    if (line)
        line->taken = true;
    pthread_mutex_unlock(&lines->lock);

    char byte;
    if (line && line->fd >= 0 && now_ms - line->used_ms >= DOUBTED_AFTER_MS &&
        (recv(line->fd, &byte, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN))
        hang_up(line);
    return line;
}

void rj_lines_give_back(rj_lines *lines, rj_line *line)
{
    if (line->buffer.capacity > KEPT_BYTES)
        rj_buf_free(&line->buffer);
    line->used_ms = rj_monotonic_ms();
    pthread_mutex_lock(&lines->lock);
    line->taken = false;
    pthread_mutex_unlock(&lines->lock);
}

static rj_status broken(int errnum, rj_error *err)
{
    return rj_error_set(err, RJ_ENETWORK, "%s",
                        errnum ? strerrordesc_np(errnum) : "it closed the connection");
}

static rj_status await(rj_line *line, short event, int64_t deadline_ms, rj_error *err)
{
    struct pollfd wanted = {.fd = line->fd, .events = event};
    for (int64_t left_ms; (left_ms = deadline_ms - rj_monotonic_ms()) > 0;) {
        int ready = poll(&wanted, 1, (int)left_ms);
        if (ready > 0)
            return RJ_OK;
        if (ready < 0 && errno != EINTR)
            return broken(errno, err);
    }
    return RJ_ETIMEDOUT;
}

static rj_status dial(rj_line *line, int64_t deadline_ms, rj_error *err)
{
    line->fd = socket(line->peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (line->fd < 0 || (connect(line->fd, &line->peer.any, rj_address_size(&line->peer)) != 0 &&
                         errno != EINPROGRESS))
        return broken(errno, err);
    int64_t given_up_ms = rj_monotonic_ms() + line->conf->connect_timeout_ms;
    rj_status rc = await(line, POLLOUT, RJ_MIN(deadline_ms, given_up_ms), err);
    if (rc == RJ_ETIMEDOUT && given_up_ms < deadline_ms)
        return rj_error_set(err, RJ_ENETWORK, "no connection within connectTimeoutMillis");
    RJ_TRY(rc);
    int errnum = 0, on = 1, off = 0;
    socklen_t size = sizeof errnum;
    struct timeval wait = {.tv_usec = READ_WAIT_MS * 1000};
    if (getsockopt(line->fd, SOL_SOCKET, SO_ERROR, &errnum, &size) != 0 ||
        setsockopt(line->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        setsockopt(line->fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait) != 0 ||
        ioctl(line->fd, FIONBIO, &off) != 0)
        errnum = errnum ? errnum : errno;
    return errnum ? broken(errnum, err) : RJ_OK;
}

static rj_status write_all(rj_line *line, rj_str body, int64_t deadline_ms, rj_error *err)
{
    struct iovec parts[] = {{line->buffer.data, line->buffer.size}, {(char *)body.data, body.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = RJ_COUNT(parts)};
    while (parts[0].iov_len + parts[1].iov_len > 0) {
        ssize_t sent = sendmsg(line->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno != EAGAIN)
            return broken(errno, err);
        if (sent < 0)
            RJ_TRY(await(line, POLLOUT, deadline_ms, err));
        for (struct iovec *part = parts; sent > 0; part++) {
            size_t step = RJ_MIN((size_t)sent, part->iov_len);
            *part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
            sent -= (ssize_t)step;
        }
    }
    return RJ_OK;
}

static rj_status read_more(rj_line *line, int64_t deadline_ms, rj_error *err)
{
    size_t room = RJ_MAX(line->buffer.size, READ_BYTES);
    char *into = rj_buf_reserve(&line->buffer, room);
    if (!into)
        return rj_error_nomem(err);
    if (deadline_ms - rj_monotonic_ms() < 2 * READ_WAIT_MS)
        RJ_TRY(await(line, POLLIN, deadline_ms, err));
    ssize_t got = recv(line->fd, into, room, 0);
    if (got > 0)
        line->buffer.size += (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        return broken(got == 0 ? 0 : errno, err);
    return RJ_OK;
}

/* No heartbeat has named this connection, so a broker has nothing else to say on it. */
static rj_status read_reply(rj_line *line, int64_t deadline_ms, struct rj_command *reply,
                            rj_error *err)
{
    rj_buf *input = &line->buffer;
    rj_buf_clear(input);
    while (input->size < 4)
        RJ_TRY(read_more(line, deadline_ms, err));
    size_t size = (size_t)rj_get_u32(input->data) + 4;
    if (size > RJ_FRAME_MAX_BYTES)
        return rj_error_set(err, RJ_EPROTO, "a frame of %zu bytes is over the limit", size);
    while (input->size < size)
        RJ_TRY(read_more(line, deadline_ms, err));
    if (rj_command_decode(input->data, size, reply, err) != RJ_OK)
        return RJ_EPROTO;
    if (!(reply->head.flag & RJ_FLAG_REPLY) || reply->head.opaque != line->opaque)
        return rj_error_set(err, RJ_EPROTO, "it sent something else in place of the answer");
    if (input->size > size)
        hang_up(line);
    return RJ_OK;
}

rj_status rj_line_call(rj_line *line, struct rj_request *request, struct rj_command *reply,
                       rj_error *err)
{
    int64_t deadline_ms = rj_monotonic_ms() + request->timeout_ms;
    request->opaque = line->opaque = line->opaque % INT32_MAX + 1;
    rj_buf_clear(&line->buffer);
    RJ_TRY(rj_request_encode(request, line->conf, &line->buffer, err));
    rj_status rc = line->fd < 0 ? dial(line, deadline_ms, err) : RJ_OK;
    if (rc == RJ_OK)
        rc = write_all(line, request->body, deadline_ms, err);
    if (rc == RJ_OK)
        rc = read_reply(line, deadline_ms, reply, err);
    if (rc == RJ_OK)
        return RJ_OK;
    hang_up(line);
    if (rc == RJ_ETIMEDOUT)
        rj_error_format(err, "no answer within %lld ms", (long long)request->timeout_ms);
    return rj_error_wrap(err, rc, "%s", request->address);
}
