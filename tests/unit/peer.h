/* The far end of a remoting connection on loopback, with blocking calls that assert success. */
#ifndef RJ_TESTS_PEER_H
#define RJ_TESTS_PEER_H

#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "remoting/address.h"
#include "remoting/frame.h"
#include "tests/unit/unit.h"

enum { PEER_DEADLINE_MS = 120000 };

#define EVENTUALLY(condition)                                                                     \
    for (int64_t deadline_ms_ = rj_monotonic_ms() + PEER_DEADLINE_MS; !(condition); usleep(2000)) \
    ck_assert_msg(rj_monotonic_ms() < deadline_ms_, "%s never came true", #condition)

/* 127.0.0.1 with port 0. */
struct rj_address peer_any_port(void);
/* Listens on a free port, which it writes to `address`. */
int peer_listen(struct rj_address *address);
int peer_connect(const struct rj_address *address);
void peer_write(int fd, rj_str bytes);
/* Decodes the next frame, which stays in `frame`. False if the connection has ended. */
bool peer_read(int fd, rj_buf *frame, struct rj_command *command);

/* A logger that keeps its lines, and how many of them contain `words`. */
rj_logger peer_logger(void);
int peer_log_count(const char *words);

#endif
