#include "remoting/gate.h"

#include "remoting/codes.h"

struct evidence {
    struct rj_signer *signer;
    const struct rj_command *request;
};

static bool is_signed_with(void *context, rj_str secret)
{
    const struct evidence *evidence = context;
    return rj_signature_holds(evidence->signer, evidence->request, secret);
}

rj_status rj_gate_identify(struct rj_gate *gate, const rj_conn *conn,
                           const struct rj_command *request, struct rj_caller *out, rj_error *err)
{
    struct rj_host peer = rj_address_host(&conn->peer);
    return rj_acl_identify(gate->acl, &peer, rj_command_field(request, RJ_ACCESS_KEY_FIELD),
                           is_signed_with, &(struct evidence){&gate->signer, request}, out, err);
}

/* An access key that is not known stays out of the log: it may be a secret in the wrong place. */
void rj_gate_deny(struct rj_gate *gate, rj_conn *conn, const struct rj_head *request,
                  const char *why)
{
    struct rj_address_text peer;
    rj_log_limited(&conn->loop->logger, &gate->complaints, RJ_LOG_WARN,
                   "request %d from %s is denied: %s", request->code,
                   rj_address_format(&conn->peer, &peer), why);
    rj_reply_plain(rj_conn_output(conn), request, RJ_REPLY_NO_PERMISSION, why);
}

void rj_gate_free(struct rj_gate *gate)
{
    rj_signer_free(&gate->signer);
}
