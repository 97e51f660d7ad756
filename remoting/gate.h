/* Finding out who has sent a request, for a server with access control on. */
#ifndef RJ_REMOTING_GATE_H
#define RJ_REMOTING_GATE_H

#include "acl/acl.h"
#include "remoting/conn.h"
#include "remoting/signature.h"

/* One for each loop. All zeros, and then `acl`, make a fresh one. */
struct rj_gate {
    rj_acl *acl; /* NULL with access control off, and then the gate is not used. */
    struct rj_signer signer;
    rj_log_limit complaints;
};

/* See rj_acl_identify. */
rj_status rj_gate_identify(struct rj_gate *gate, const rj_conn *conn,
                           const struct rj_command *request, struct rj_caller *out, rj_error *err);

/* Answers NO_PERMISSION, and logs it. */
void rj_gate_deny(struct rj_gate *gate, rj_conn *conn, const struct rj_head *request,
                  const char *why);

void rj_gate_free(struct rj_gate *gate);

#endif
