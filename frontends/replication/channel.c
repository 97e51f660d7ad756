#include "frontends/replication/channel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"

enum { CONNECT_TIMEOUT_MS = 1000, SILENCE_MAX_MS = 5000, READ_BYTES = 512 << 10, STEP_MS = 100 };

rj_status rj_bell_open(struct rj_bell *bell, rj_error *err)
{
    bell->is_stopping = false;
    bell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bell->fd >= 0 ? RJ_OK : rj_error_errno(err, errno, "make an eventfd");
}

void rj_bell_close(struct rj_bell *bell)
{
    if (bell->fd > 0)
        close(bell->fd);
}

void rj_bell_ring(struct rj_bell *bell)
{
    eventfd_write(bell->fd, 1);
}

void rj_bell_stop(struct rj_bell *bell)
{
    bell->is_stopping = true;
    rj_bell_ring(bell);
}

/* Tells what has happened to `fd`. */
static int await(struct rj_bell *bell, int fd, short events, int64_t timeout_ms)
{
    struct pollfd watched[] = {{fd, events, 0}, {bell->fd, POLLIN, 0}};
    eventfd_t rings;
    if (poll(watched, RJ_COUNT(watched), bell->is_stopping ? 0 : (int)timeout_ms) > 0 &&
        watched[1].revents)
        eventfd_read(bell->fd, &rings);
    return watched[0].revents;
}

void rj_bell_wait(struct rj_bell *bell, int64_t timeout_ms)
{
    await(bell, -1, 0, timeout_ms);
}

bool rj_bell_wait_for(struct rj_bell *bell, int fd, int64_t timeout_ms)
{
    return await(bell, fd, POLLIN, timeout_ms) != 0;
}

void rj_channel_adopt(struct rj_channel *channel, int fd, struct rj_bell *bell)
{
    *channel = (struct rj_channel){
        .fd = fd, .bell = bell, .heard_ms = rj_monotonic_ms(), .silence_max_ms = SILENCE_MAX_MS};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

rj_status rj_channel_dial(struct rj_channel *channel, const char *address, struct rj_bell *bell,
                          rj_error *err)
{
    *channel = (struct rj_channel){.fd = -1};
    rj_str host;
    int port, errnum = ETIMEDOUT;
    struct rj_address peer;
    RJ_TRY(rj_address_split(rj_str_of(address), &host, &port, err));
    RJ_TRY(rj_address_resolve(host, port, &peer, err));
    int fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return rj_error_errno(err, errno, "make a socket");
    rj_channel_adopt(channel, fd, bell);
    if (connect(fd, &peer.any, rj_address_size(&peer)) != 0 && errno != EINPROGRESS)
        return rj_error_errno(err, errno, "connect");
    while (rj_monotonic_ms() - channel->heard_ms < CONNECT_TIMEOUT_MS && !bell->is_stopping) {
        if (await(bell, fd, POLLOUT, STEP_MS)) {
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
            break;
        }
    }
    return errnum == 0 ? RJ_OK : rj_error_errno(err, errnum, "connect");
}

void rj_channel_close(struct rj_channel *channel)
{
    if (channel->layer)
        channel->layer->free(channel->layer);
    channel->layer = NULL;
    if (channel->fd >= 0)
        close(channel->fd);
    channel->fd = -1;
    rj_buf_free(&channel->in);
    rj_buf_free(&channel->out);
}

static rj_status explain_failed_transfer(const struct rj_channel *channel, rj_error *err)
{
    if (channel->layer && errno == EPROTO)
        return rj_error_set(err, RJ_EIO, "%s", channel->layer->failure.text);
    return errno == EAGAIN ? RJ_OK : rj_error_errno(err, errno, "the connection is lost");
}

rj_status rj_channel_send(struct rj_channel *channel, rj_error *err)
{
    if (channel->out.failed)
        return rj_error_nomem(err);
    if (rj_channel_unsent(channel) == 0)
        return RJ_OK;
    const char *unsent = channel->out.data + channel->sent;
    ssize_t size = channel->layer
                       ? channel->layer->send(channel->layer, unsent, rj_channel_unsent(channel))
                       : send(channel->fd, unsent, rj_channel_unsent(channel), MSG_NOSIGNAL);
    if (size < 0)
        return explain_failed_transfer(channel, err);
    channel->sent += (size_t)size;
    if (channel->sent >= rj_channel_unsent(channel)) {
        rj_buf_drop(&channel->out, channel->sent);
        channel->sent = 0;
    }
    return RJ_OK;
}

static rj_status receive_some(struct rj_channel *channel, rj_error *err)
{
    if (channel->taken > 0)
        rj_buf_drop(&channel->in, channel->taken);
    channel->taken = 0;
    char *at = rj_buf_reserve(&channel->in, READ_BYTES);
    if (!at)
        return rj_error_nomem(err);
    ssize_t size = channel->layer ? channel->layer->receive(channel->layer, at, READ_BYTES)
                                  : recv(channel->fd, at, READ_BYTES, 0);
    if (size < 0)
        return explain_failed_transfer(channel, err);
    if (size == 0)
        return rj_error_set(err, RJ_EIO, "it has closed the connection");
    channel->in.size += (size_t)size;
    channel->heard_ms = rj_monotonic_ms();
    return RJ_OK;
}

static rj_status check_alive(const struct rj_channel *channel, rj_error *err)
{
    if (channel->bell->is_stopping)
        return rj_error_set(err, RJ_EAGAIN, "this end has closed the connection");
    if (rj_monotonic_ms() - channel->heard_ms > channel->silence_max_ms)
        return rj_error_set(err, RJ_EIO, "it has been silent for %d seconds",
                            (int)(channel->silence_max_ms / 1000));
    return RJ_OK;
}

rj_status rj_channel_turn(struct rj_channel *channel, int64_t timeout_ms, rj_error *err)
{
    RJ_TRY(rj_channel_send(channel, err));
    short events = rj_channel_unsent(channel) > 0 ? POLLIN | POLLOUT : POLLIN;
    if ((channel->layer && channel->layer->holds_input(channel->layer)) ||
        await(channel->bell, channel->fd, events, timeout_ms) & ~POLLOUT)
        RJ_TRY(receive_some(channel, err));
    return check_alive(channel, err);
}

/* Its bytes do not count as heard, so the limit on silence is also that of the whole handshake. */
rj_status rj_channel_secure(struct rj_channel *channel, struct rj_layer_source *tls,
                            const char *address, rj_error *err)
{
    rj_str host = RJ_NO_STR;
    if (address)
        RJ_TRY(rj_address_split(rj_str_of(address), &host, &(int){0}, err));
    if (rj_channel_input(channel).size > 0) /* They would pass for bytes that TLS has protected. */
        return rj_error_set(err, RJ_ECORRUPT, "it has sent plain text out of turn");
    RJ_TRY(tls->make(tls, channel->fd, host, &channel->layer, err));
    for (;;) {
        enum rj_handshake state = channel->layer->shake_hands(channel->layer);
        if (state == RJ_HANDSHAKE_DONE)
            return RJ_OK;
        if (state == RJ_HANDSHAKE_FAILED)
            return rj_error_set(err, RJ_EINVAL, "%s", channel->layer->failure.text);
        await(channel->bell, channel->fd, state == RJ_HANDSHAKE_READS ? POLLIN : POLLOUT, STEP_MS);
        RJ_TRY(check_alive(channel, err));
    }
}

rj_status rj_channel_await_tls(struct rj_channel *channel, bool *is_tls, rj_error *err)
{
    RJ_TRY(rj_channel_flush(channel, err));
    while (rj_channel_input(channel).size == 0 &&
           !await(channel->bell, channel->fd, POLLIN, STEP_MS))
        RJ_TRY(check_alive(channel, err));
    char first;
    *is_tls = rj_channel_input(channel).size == 0 && recv(channel->fd, &first, 1, MSG_PEEK) == 1 &&
              first == RJ_TLS_FIRST_BYTE;
    return RJ_OK;
}

rj_status rj_channel_need(struct rj_channel *channel, size_t size, rj_error *err)
{
    while (rj_channel_input(channel).size < size)
        RJ_TRY(rj_channel_turn(channel, STEP_MS, err));
    return RJ_OK;
}

rj_status rj_channel_flush(struct rj_channel *channel, rj_error *err)
{
    for (;;) {
        RJ_TRY(rj_channel_send(channel, err));
        if (rj_channel_unsent(channel) == 0)
            return RJ_OK;
        RJ_TRY(rj_channel_turn(channel, STEP_MS, err));
    }
}
