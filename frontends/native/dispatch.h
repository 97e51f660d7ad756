/* Takes each request to its handler: on the connection's loop, or on a worker thread if it may
 * block. A connection with many requests at the workers is not read until some return. */
#ifndef RJ_NATIVE_DISPATCH_H
#define RJ_NATIVE_DISPATCH_H

#include "frontends/native/session.h"

void rj_dispatch(struct rj_session *session, const struct rj_command *command);

#endif
