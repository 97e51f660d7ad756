/* The registrar's dealings with one name server. A link belongs to the registrar's loop.
 *
 * One request is in flight at a time, since Apache's name server handles them in any order. The
 * link remembers only the names of the topics that it owes, and reads their settings as it sends
 * them, so nothing stale can overtake a change. Each new connection begins with a listing of all
 * topics, in parts; announced topics are sent between the parts. */
#ifndef RJ_NATIVE_REGISTRAR_LINK_H
#define RJ_NATIVE_REGISTRAR_LINK_H

#include "frontends/native/registrar.h"
#include "remoting/loop.h"

typedef struct rj_link rj_link;

struct rj_link_progress {
    bool down;       /* The last attempt failed, and there is no connection to wait for. */
    bool registered; /* The name server has taken a whole listing. */
    uint64_t replies;
    uint64_t serial; /* Of the last announcement that it has. */
};

typedef void rj_link_observer(void *context, const struct rj_link_progress *progress);

/* `conf` and `address` are borrowed for the link's life. Connects once the loop runs. */
rj_status rj_link_new(rj_loop *loop, const struct rj_registrar_conf *conf, rj_str address,
                      rj_link_observer *observer, void *context, rj_link **out, rj_error *err);

/* `names` holds terminated names; NULL stands for all topics. Serial numbers only grow. */
void rj_link_announce(rj_link *link, const rj_buf *names, uint64_t serial);

/* Registers again, since only the reply to that names the master. */
void rj_link_seek_master(rj_link *link);

/* Unregisters, or just closes, and does no more. The link reports itself down when that is done. */
void rj_link_leave(rj_link *link, bool unregisters);

/* After rj_link_leave and rj_loop_free. Takes NULL. */
void rj_link_free(rj_link *link);

#endif
