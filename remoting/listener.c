#include "remoting/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "remoting/codes.h"

enum { ACCEPTS_PER_TURN = 64, CONNECTIONS_MIN = 16, DESCRIPTORS_MAX = 1 << 20 };
#define RETRY_SECONDS 0.1

struct rj_listener {
    int fd;
    struct rj_address address;
    rj_loop *const *loops;
    size_t loop_count;
    size_t next_loop;
    struct rj_conn_conf conf;
    struct rj_admission *admission;
    ev_io acceptable;
    ev_timer retry;
    rj_log_limit complaints;
};

/* An accepted socket on its way to its loop. */
struct arrival {
    rj_task task;
    rj_loop *loop;
    int fd;
    struct rj_address peer;
    struct rj_conn_conf conf;
};

rj_status rj_admission_init(struct rj_admission *admission, int reserved, rj_error *err)
{
    struct rlimit limit;
    RJ_ASSERT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    int descriptors = (int)RJ_MIN(limit.rlim_cur, DESCRIPTORS_MAX);
    admission->population = 0;
    admission->limit = descriptors - reserved;
    if (admission->limit < CONNECTIONS_MIN)
        return rj_error_set(err, RJ_EINVAL,
                            "the limit on open files is %d, but must be at least %d; raise it "
                            "(ulimit -n, LimitNOFILE)",
                            descriptors, reserved + CONNECTIONS_MIN);
    return RJ_OK;
}

static void adopt(rj_task *task)
{
    struct arrival *arrival = RJ_CONTAINER(task, struct arrival, task);
    if (rj_conn_adopt(arrival->loop, arrival->fd, &arrival->peer, &arrival->conf, NULL) != RJ_OK)
        --*arrival->conf.population;
    free(arrival);
}

static void turn_away(rj_listener *listener, int fd)
{
    rj_error why;
    rj_error_format(&why,
                    "too many connections: the limit on open files allows %d; raise it "
                    "(ulimit -n, LimitNOFILE)",
                    listener->admission->limit);
    rj_log_limited(&listener->loops[0]->logger, &listener->complaints, RJ_LOG_WARN, "%s", why.text);
    rj_buf reply = {0};
    rj_reply_plain(&reply, &(struct rj_head){0}, RJ_REPLY_SYSTEM_ERROR, why.text);
    if (!reply.failed)
        (void)send(fd, reply.data, reply.size, MSG_NOSIGNAL);
    rj_buf_free(&reply);
    close(fd);
}

static void admit(rj_listener *listener, int fd, const struct rj_address *peer)
{
    if (listener->admission->population >= listener->admission->limit) {
        turn_away(listener, fd);
        return;
    }
    struct arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        close(fd);
        return;
    }
    listener->admission->population++;
    rj_loop *loop = listener->loops[listener->next_loop++ % listener->loop_count];
    *arrival = (struct arrival){
        .task.run = adopt, .loop = loop, .fd = fd, .peer = *peer, .conf = listener->conf};
    rj_mailbox_post(&loop->mailbox, &arrival->task);
}

static void on_acceptable(struct ev_loop *ev, ev_io *watcher, int events)
{
    (void)events;
    rj_listener *listener = RJ_CONTAINER(watcher, rj_listener, acceptable);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct rj_address peer;
        socklen_t size = sizeof peer;
        int fd = accept4(listener->fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(listener, fd, &peer);
            continue;
        }
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
            /* The socket stays ready, so trying again at once would spin. */
            rj_error why;
            rj_error_format_errno(&why, errno, "cannot accept connections for now");
            rj_log_limited(&listener->loops[0]->logger, &listener->complaints, RJ_LOG_WARN, "%s",
                           why.text);
            ev_io_stop(ev, watcher);
            ev_timer_set(&listener->retry, RETRY_SECONDS, 0.);
            ev_timer_start(ev, &listener->retry);
        }
        return;
    }
}

static void on_retry(struct ev_loop *ev, ev_timer *watcher, int events)
{
    (void)events;
    ev_io_start(ev, &RJ_CONTAINER(watcher, rj_listener, retry)->acceptable);
}

rj_status rj_listening_socket(const struct rj_address *address, int *out, rj_error *err)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &address->any, rj_address_size(address)) != 0 || listen(fd, SOMAXCONN) != 0) {
        int errnum = errno;
        struct rj_address_text text;
        if (fd >= 0)
            close(fd);
        return rj_error_errno(err, errnum, "listen on %s", rj_address_format(address, &text));
    }
    *out = fd;
    return RJ_OK;
}

rj_status rj_listener_open(const struct rj_address *address, rj_listener **out, rj_error *err)
{
    *out = NULL;
    int fd;
    RJ_TRY(rj_listening_socket(address, &fd, err));
    rj_listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        close(fd);
        return rj_error_nomem(err);
    }
    RJ_ASSERT(getsockname(fd, &listener->address.any, &(socklen_t){sizeof listener->address}) == 0);
    listener->fd = fd;
    ev_io_init(&listener->acceptable, on_acceptable, fd, EV_READ);
    ev_init(&listener->retry, on_retry);
    *out = listener;
    return RJ_OK;
}

const struct rj_address *rj_listener_address(const rj_listener *listener)
{
    return &listener->address;
}

static void start_accepting(void *context)
{
    rj_listener *listener = context;
    ev_io_start(listener->loops[0]->ev, &listener->acceptable);
}

static void stop_accepting(void *context)
{
    rj_listener *listener = context;
    ev_io_stop(listener->loops[0]->ev, &listener->acceptable);
    ev_timer_stop(listener->loops[0]->ev, &listener->retry);
}

void rj_listener_start(rj_listener *listener, rj_loop *const *loops, size_t loop_count,
                       const struct rj_conn_conf *conf, struct rj_admission *admission)
{
    listener->loops = loops;
    listener->loop_count = loop_count;
    listener->conf = *conf;
    listener->conf.population = &admission->population;
    listener->admission = admission;
    rj_loop_call(loops[0], start_accepting, listener);
}

void rj_listener_close(rj_listener *listener)
{
    if (!listener)
        return;
    if (listener->loops)
        rj_loop_call(listener->loops[0], stop_accepting, listener);
    close(listener->fd);
    free(listener);
}
