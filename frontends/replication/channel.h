/* A connection between replicas, for the one thread that it belongs to. Unlike an event loop, that
 * thread may wait for the disk in between, which a copy of the log must. */
#ifndef RJ_REPLICATION_CHANNEL_H
#define RJ_REPLICATION_CHANNEL_H

#include <stdatomic.h>

#include "common/buf.h"
#include "remoting/address.h"
#include "remoting/layer.h"

/* By which other threads end a channel's wait. */
struct rj_bell {
    int fd;
    atomic_bool is_stopping; /* While it is set, each wait fails. */
};

rj_status rj_bell_open(struct rj_bell *bell, rj_error *err);
void rj_bell_close(struct rj_bell *bell); /* Also if it did not open. */
void rj_bell_ring(struct rj_bell *bell);
void rj_bell_stop(struct rj_bell *bell);
/* Sleeps until it rings, or the time is up. */
void rj_bell_wait(struct rj_bell *bell, int64_t timeout_ms);
/* Or until `fd` can be read, and tells whether it can. A negative time is for ever. */
bool rj_bell_wait_for(struct rj_bell *bell, int fd, int64_t timeout_ms);

struct rj_channel {
    int fd;
    struct rj_bell *bell;
    rj_buf out;       /* Add to it; a turn sends it. */
    int64_t heard_ms; /* When a byte last came; monotonic. */
    int64_t silence_max_ms;

    struct rj_layer *layer; /* Once TLS has begun. */
    size_t sent, taken;
    rj_buf in;
};

/* Whatever these return, close the channel. `address` is host:port. */
void rj_channel_adopt(struct rj_channel *channel, int fd, struct rj_bell *bell);
rj_status rj_channel_dial(struct rj_channel *channel, const char *address, struct rj_bell *bell,
                          rj_error *err);
void rj_channel_close(struct rj_channel *channel);

/* Goes on in TLS. `address` is the one that was dialled, or NULL. No bytes may be under way. */
rj_status rj_channel_secure(struct rj_channel *channel, struct rj_layer_source *tls,
                            const char *address, rj_error *err);
/* Sends all output, and waits to see whether the peer's next bytes open a TLS handshake. */
rj_status rj_channel_await_tls(struct rj_channel *channel, bool *is_tls, rj_error *err);

/* Sends what the socket takes. */
rj_status rj_channel_send(struct rj_channel *channel, rj_error *err);

/* Does that, and waits until bytes come, more can be sent, the bell rings or the
 * time is up. It fails once the peer has closed, or has been silent for `silence_max_ms`. The input
 * moves. */
rj_status rj_channel_turn(struct rj_channel *channel, int64_t timeout_ms, rj_error *err);

/* Takes turns until the input has `size` bytes; or until all output has gone. */
rj_status rj_channel_need(struct rj_channel *channel, size_t size, rj_error *err);
rj_status rj_channel_flush(struct rj_channel *channel, rj_error *err);

static inline rj_str rj_channel_input(const struct rj_channel *channel)
{
    if (!channel->in.data)
        return RJ_STR("");
    return (rj_str){channel->in.data + channel->taken, channel->in.size - channel->taken};
}

static inline void rj_channel_consume(struct rj_channel *channel, size_t size)
{
    channel->taken += size;
}

static inline size_t rj_channel_unsent(const struct rj_channel *channel)
{
    return channel->out.size - channel->sent;
}

#endif
