/* The floor: the least that a server can do for a send and still keep it. Each turn reads the ready
 * connections, appends their whole frames to one file in one call, and acknowledges each frame. It
 * parses nothing but the opaque, checks nothing, indexes nothing, and copies no body.
 *
 * It is a yardstick for trusted clients on loopback: one that does not read its replies stalls it,
 * and any failure of the file ends it. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/buf.h"
#include "common/bytes.h"
#include "common/worker.h"
#include "remoting/command.h"

enum {
    READ_BYTES = 512 << 10,
    RESERVE_BYTES = 64 << 20,
    TURN_PEERS_MAX = 256,
    SYNC_INTERVAL_MS = 500,
};

#define OPAQUE_KEY RJ_STR("\"opaque\":")
#define ACK_START RJ_STR("{\"code\":0,\"flag\":1,\"language\":\"OTHER\",\"version\":0,\"opaque\":")

struct peer {
    int fd;
    rj_buf input, acks;
    size_t whole_bytes; /* Of `input`: the frames that `acks` answers. */
};

struct floor {
    int listener, epoll, file;
    bool sync_each_turn;
    off_t written_bytes, reserved_bytes;
};

/* The opaque's digits. Clients put it near the end of the header, where a 'q' is rare. */
static rj_str find_opaque(const char *header, size_t size)
{
    const char *end = header + size;
    for (const char *q = end; (q = memrchr(header, 'q', q - header));) {
        if (q - header < 4 || !rj_str_starts_with((rj_str){q - 4, end - q + 4}, OPAQUE_KEY))
            continue;
        const char *digits = q - 4 + OPAQUE_KEY.size, *at = digits;
        while (at < end && *at != ',' && *at != '}')
            at++;
        return (rj_str){digits, at - digits};
    }
    return RJ_NO_STR;
}

static bool add_ack(rj_buf *acks, rj_str opaque)
{
    size_t header_size = ACK_START.size + opaque.size + 1;
    char *at = rj_buf_extend(acks, RJ_FRAME_PREFIX_BYTES + header_size);
    if (!at)
        return false;
    at = rj_put_32(rj_put_32(at, 4 + header_size), header_size);
    *rj_put_str(rj_put_str(at, ACK_START), opaque) = '}';
    return true;
}

/* Reads once and prepares the acknowledgements. False if the connection is over. */
static bool receive(struct peer *peer)
{
    rj_buf *in = &peer->input;
    char *room = rj_buf_reserve(in, READ_BYTES);
    ssize_t got = room ? recv(peer->fd, room, READ_BYTES, 0) : -1;
    if (got <= 0)
        return false;
    in->size += got;

    while (in->size - peer->whole_bytes >= RJ_FRAME_PREFIX_BYTES) {
        const char *frame = in->data + peer->whole_bytes;
        size_t size = 4 + (size_t)rj_get_u32(frame);
        size_t header_size = rj_get_u32(frame + 4); /* Any form but JSON makes it too large. */
        bool fits = size <= RJ_FRAME_MAX_BYTES && RJ_FRAME_PREFIX_BYTES + header_size <= size;
        if (fits && size > in->size - peer->whole_bytes)
            break;
        rj_str opaque = fits ? find_opaque(frame + RJ_FRAME_PREFIX_BYTES, header_size) : RJ_NO_STR;
        if (opaque.size == 0) {
            warnx("closing a connection: a frame needs a JSON header with an opaque");
            return false;
        }
        if (!add_ack(&peer->acks, opaque))
            return false;
        peer->whole_bytes += size;
    }
    return true;
}

/* A failure shows at the next read. */
static void acknowledge(struct peer *peer)
{
    (void)send(peer->fd, peer->acks.data, peer->acks.size, MSG_NOSIGNAL);
    rj_buf_clear(&peer->acks);
    rj_buf_drop(&peer->input, peer->whole_bytes);
    peer->whole_bytes = 0;
}

static void sync_file(void *context)
{
    const struct floor *floor = context;
    if (fdatasync(floor->file) != 0)
        err(1, "sync the file");
}

/* Writing into reserved space spares the file system an update of the size on every call. The file
 * so ends in zeros. */
static void append(struct floor *floor, const struct iovec *pieces, int count, ssize_t size)
{
    while (floor->written_bytes + size > floor->reserved_bytes) {
        if (fallocate(floor->file, 0, floor->reserved_bytes, RESERVE_BYTES) != 0)
            err(1, "extend the file");
        floor->reserved_bytes += RESERVE_BYTES;
    }
    if (pwritev(floor->file, pieces, count, floor->written_bytes) != size)
        err(1, "write the file");
    floor->written_bytes += size;
}

static void watch(const struct floor *floor, int fd, struct peer *peer)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = peer};
    if (epoll_ctl(floor->epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        err(1, "watch a socket");
}

static void admit(const struct floor *floor)
{
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer || (peer->fd = accept(floor->listener, NULL, NULL)) < 0)
        err(1, "accept a connection");
    watch(floor, peer->fd, peer);
} /* NOLINT(clang-analyzer-unix.Malloc): the epoll set holds the peer. */

static void dismiss(struct peer *peer)
{
    close(peer->fd);
    rj_buf_free(&peer->input);
    rj_buf_free(&peer->acks);
    free(peer);
}

static void turn(struct floor *floor)
{
    struct epoll_event events[TURN_PEERS_MAX];
    int ready = epoll_wait(floor->epoll, events, TURN_PEERS_MAX, -1);
    if (ready < 0 && errno != EINTR)
        err(1, "wait for sockets");

    struct peer *senders[TURN_PEERS_MAX];
    struct iovec pieces[TURN_PEERS_MAX];
    int count = 0;
    size_t size = 0;
    for (int i = 0; i < ready; i++) {
        struct peer *peer = events[i].data.ptr;
        if (!peer) {
            admit(floor);
        } else if (!receive(peer)) {
            dismiss(peer);
        } else if (peer->whole_bytes > 0) {
            pieces[count] = (struct iovec){peer->input.data, peer->whole_bytes};
            senders[count++] = peer;
            size += peer->whole_bytes;
        }
    }
    if (count == 0)
        return;
    append(floor, pieces, count, (ssize_t)size);
    if (floor->sync_each_turn) /* What arrives meanwhile is the next group. */
        sync_file(floor);
    for (int i = 0; i < count; i++)
        acknowledge(senders[i]);
}

/* Accepted sockets inherit TCP_NODELAY. */
static int listen_on_loopback(int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0)
        err(1, "listen on 127.0.0.1:%d", port);
    return fd;
}

int main(int argc, char **argv)
{
    struct floor floor = {.sync_each_turn = argc > 1 && strcmp(argv[1], "--sync") == 0};
    int64_t port;
    if (argc != 3 + floor.sync_each_turn || !rj_str_to_int(rj_str_of(argv[argc - 2]), &port) ||
        port < 1 || port > UINT16_MAX) {
        fputs(
            "Usage: floor [--sync] PORT FILE\n\n"
            "Appends the frames that come to 127.0.0.1:PORT to FILE, which must be new, and\n"
            "acknowledges each. It syncs twice a second, or with --sync before it acknowledges.\n",
            stderr);
        return 2;
    }
    floor.listener = listen_on_loopback((int)port);
    floor.file = open(argv[argc - 1], O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (floor.file < 0)
        err(1, "create %s", argv[argc - 1]);
    floor.epoll = epoll_create1(0);
    if (floor.epoll < 0)
        err(1, "create an epoll set");
    watch(&floor, floor.listener, NULL);

    rj_worker syncer = {0};
    rj_error failure;
    if (!floor.sync_each_turn &&
        rj_worker_start(&syncer, "sync", SYNC_INTERVAL_MS, sync_file, &floor, &failure) != RJ_OK)
        errx(1, "%s", failure.text);
    for (;;)
        turn(&floor);
}
