/* A request becomes a frame, with RocketMQ's ACL signature if there are credentials. */
#ifndef RJ_CLIENT_SIGNING_H
#define RJ_CLIENT_SIGNING_H

#include "client/request.h"

/* Adds all of the frame but its body, or nothing. Errors: RJ_ETOOBIG, RJ_ENOMEM, RJ_EIO. */
rj_status rj_request_encode(const struct rj_request *request, const rj_client_conf *conf,
                            rj_buf *out, rj_error *err);

#endif
