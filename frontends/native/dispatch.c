#include "frontends/native/dispatch.h"

#include <stdlib.h>

#include "frontends/core/errands.h"
#include "frontends/native/handlers.h"
#include "frontends/native/requests.h"

enum { JOBS_PER_SESSION_MAX = 4 };

struct job {
    rj_task task;
    struct rj_session *session;
    const struct rj_request_row *request;
    struct rj_command *command;
    struct rj_caller caller;
    rj_buf reply;
    rj_refusal refusal;
    bool holds_conn;
};

static rj_refusal run(rj_handler *handler, struct rj_session *session,
                      const struct rj_command *command, const struct rj_caller *caller, rj_buf *out,
                      rj_refusal mendable)
{
    rj_error err;
    struct rj_call call = {.core = session->client.lane->core,
                           .session = session,
                           .command = command,
                           .caller = caller,
                           .in = {.command = command, .err = &err},
                           .out = out,
                           .err = &err};
    rj_refusal refusal = handler(&call);
    if (refusal && refusal != mendable)
        rj_reply_refusal(out, &command->head, refusal, err.text);
    return refusal;
}

static bool is_mended(const struct rj_request_row *request)
{
    return request->provide && request->lack != RJ_REFUSED_WOULD_BLOCK;
}

/* Back on the loop. */
static void finish_job(rj_task *task)
{
    struct job *job = RJ_CONTAINER(task, struct job, task);
    struct rj_session *session = job->session;
    rj_conn *conn = session->conn;
    if (job->reply.failed)
        rj_conn_close(conn, "out of memory");
    if (!conn->closed && is_mended(job->request) && !job->refusal)
        run(job->request->handle, session, job->command, &job->caller, rj_conn_output(conn),
            RJ_ACCEPTED);
    else if (!conn->closed)
        rj_buf_add_str(rj_conn_output(conn), rj_buf_str(&job->reply));
    if (job->holds_conn)
        rj_conn_resume(conn);
    session->jobs--;
    rj_buf_free(&job->reply);
    rj_caller_release(&job->caller);
    free(job->command);
    free(job);
    rj_client_release(&session->client);
}

static void run_job(rj_task *task)
{
    struct job *job = RJ_CONTAINER(task, struct job, task);
    const struct rj_request_row *request = job->request;
    job->refusal = run(request->provide ? request->provide : request->handle, job->session,
                       job->command, &job->caller, &job->reply, RJ_ACCEPTED);
    task->run = finish_job;
    rj_mailbox_post(job->session->client.lane->mailbox, task);
}

static void start_job(struct rj_session *session, const struct rj_request_row *request,
                      const struct rj_command *command, const struct rj_caller *caller)
{
    struct job *job = malloc(sizeof *job);
    struct rj_command *copy = job ? rj_command_copy(command) : NULL;
    if (!copy) {
        /* No error reply: to a query for an offset, some clients read one as "skip to the end". */
        free(job);
        rj_conn_close(session->conn, "out of memory");
        return;
    }
    *job = (struct job){.task.run = run_job,
                        .session = session,
                        .request = request,
                        .command = copy,
                        .caller = rj_caller_copy(caller)};
    /* Later sends must not overtake one that waits for its topic, nor a verdict an earlier one. */
    job->holds_conn = ++session->jobs >= JOBS_PER_SESSION_MAX || request->provide ||
                      request->venue == RJ_ON_WORKER_IN_TURN;
    if (job->holds_conn)
        rj_conn_hold(session->conn);
    rj_client_retain(&session->client);
    const struct rj_native *server = session->home->server;
    rj_pool_post(request->provide == rj_provide_topic ? server->provider : server->workers,
                 &job->task);
}

static void refuse_unknown(struct rj_session *session, const struct rj_command *command)
{
    struct rj_native *server = session->home->server;
    rj_error why;
    struct rj_address_text peer;
    rj_error_format(&why, "request code %d (%s) is not supported", command->head.code,
                    rj_request_name(command->head.code));
    rj_log_limited(&server->setup.core->setup.logger, &server->complaints, RJ_LOG_WARN,
                   "%s (from %s)", why.text, rj_address_format(&session->conn->peer, &peer));
    rj_reply_plain(rj_conn_output(session->conn), &command->head,
                   RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED, why.text);
}

static void serve(struct rj_session *session, const struct rj_request_row *request,
                  const struct rj_command *command, const struct rj_caller *caller)
{
    rj_buf *out = rj_conn_output(session->conn);
    if (!request) {
        refuse_unknown(session, command);
    } else if (session->home->stopping) {
        /* A sender can turn to another broker at once. The others see the connection close. */
        if (request->handle == rj_handle_send)
            rj_reply_refusal(out, &command->head, RJ_REFUSED_UNAVAILABLE, "the broker is stopping");
    } else if (request->venue != RJ_ON_LOOP) {
        start_job(session, request, command, caller);
    } else {
        rj_refusal refusal = run(request->handle, session, command, caller, out, request->lack);
        if (refusal && refusal == request->lack)
            start_job(session, request, command, caller);
    }
}

static void serve_if_granted(struct rj_session *session, const struct rj_request_row *request,
                             const struct rj_command *command)
{
    struct rj_gate *gate = &session->home->gate;
    struct rj_caller caller;
    rj_error why;
    if (rj_gate_identify(gate, session->conn, command, &caller, &why) != RJ_OK ||
        (request &&
         rj_grant_admit(&request->grant, session->client.lane->core, command, &caller, &why)))
        rj_gate_deny(gate, session->conn, &command->head, why.text);
    else
        serve(session, request, command, &caller);
    rj_caller_release(&caller);
}

void rj_dispatch(struct rj_session *session, const struct rj_command *command)
{
    if (command->head.flag & RJ_FLAG_REPLY) { /* Some clients answer even oneway requests. */
        bool succeeded = command->head.code == RJ_REPLY_SUCCESS;
        rj_errand_answer(&session->client, command->head.opaque, succeeded,
                         succeeded ? command->body : RJ_NO_STR, command->remark);
        return;
    }
    const struct rj_request_row *request = rj_request_row(command->head.code);
    if (session->home->gate.acl)
        serve_if_granted(session, request, command);
    else
        serve(session, request, command, &rj_unrestricted_caller);
}
