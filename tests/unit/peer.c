#include "tests/unit/peer.h"

#include <errno.h>
#include <sys/time.h>

#include "common/bytes.h"
#include "common/fs.h"

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static rj_buf log_lines;

struct rj_address peer_any_port(void)
{
    struct rj_address address;
    rj_error err;
    EXPECT_OK(rj_address_resolve(RJ_STR("127.0.0.1"), 0, &address, &err));
    return address;
}

static int new_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval timeout = {.tv_sec = PEER_DEADLINE_MS / 1000};
    ck_assert_int_eq(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout), 0);
    ck_assert_int_eq(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout), 0);
    return fd;
}

int peer_listen(struct rj_address *address)
{
    *address = peer_any_port();
    socklen_t size = rj_address_size(address);
    int fd = new_socket();
    ck_assert(bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
              getsockname(fd, &address->any, &size) == 0);
    return fd;
}

int peer_connect(const struct rj_address *address)
{
    int fd = new_socket();
    ck_assert_int_eq(connect(fd, &address->any, rj_address_size(address)), 0);
    return fd;
}

void peer_write(int fd, rj_str bytes)
{
    ck_assert_int_eq(send(fd, bytes.data, bytes.size, MSG_NOSIGNAL), bytes.size);
}

static bool read_more(int fd, rj_buf *frame, size_t size)
{
    ssize_t got = recv(fd, rj_buf_extend(frame, size), size, MSG_WAITALL);
    ck_assert_msg(got >= 0 || errno == ECONNRESET, "recv: %s", strerror(errno));
    return got == (ssize_t)size;
}

bool peer_read(int fd, rj_buf *frame, struct rj_command *command)
{
    rj_buf_clear(frame);
    if (!read_more(fd, frame, 4) || !read_more(fd, frame, rj_get_u32(frame->data)))
        return false;
    rj_error err;
    EXPECT_OK(rj_command_decode(frame->data, frame->size, command, &err));
    return true;
}

static void keep_line(void *context, rj_log_level level, const char *line)
{
    (void)context, (void)level;
    pthread_mutex_lock(&log_lock);
    rj_buf_add(&log_lines, line, strlen(line) + 1);
    pthread_mutex_unlock(&log_lock);
}

rj_logger peer_logger(void)
{
    return (rj_logger){.write = keep_line};
}

int peer_log_count(const char *words)
{
    int count = 0;
    pthread_mutex_lock(&log_lock);
    RJ_NAMES_EACH (line, &log_lines)
        count += strstr(line, words) != NULL;
    pthread_mutex_unlock(&log_lock);
    return count;
}
