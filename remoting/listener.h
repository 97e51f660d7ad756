/* A listening socket that deals its connections out to loops in turn. */
#ifndef RJ_REMOTING_LISTENER_H
#define RJ_REMOTING_LISTENER_H

#include "remoting/conn.h"

typedef struct rj_listener rj_listener;

/* Shared by all listeners of a process, since they share its descriptors. */
struct rj_admission {
    _Atomic int population;
    int limit; /* A connection beyond it is told why and closed. */
};

/* Sets the limit so that `reserved` descriptors stay free for files. Fails if too few are left. */
rj_status rj_admission_init(struct rj_admission *admission, int reserved, rj_error *err);

/* One that does not block, for a caller that accepts by itself. */
rj_status rj_listening_socket(const struct rj_address *address, int *out, rj_error *err);

/* Binds and listens, so that a taken port shows early. Peers wait until rj_listener_start. */
rj_status rj_listener_open(const struct rj_address *address, rj_listener **out, rj_error *err);

/* With the port that the system chose, if it was asked for port 0. */
const struct rj_address *rj_listener_address(const rj_listener *listener);

/* The first loop accepts. `loops` and `admission` must outlive the listener and its connections.
 * Not from a loop's thread. */
void rj_listener_start(rj_listener *listener, rj_loop *const *loops, size_t loop_count,
                       const struct rj_conn_conf *conf, struct rj_admission *admission);

/* The connections stay. Takes NULL. Not from a loop's thread. */
void rj_listener_close(rj_listener *listener);

#endif
