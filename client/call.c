/* The requests of client/request.h that wait for their reply. */
#include <semaphore.h>
#include <stdlib.h>

#include "client/request.h"

struct call {
    struct rj_request request;
    struct rj_command *reply;
    rj_status status;
    rj_error *err;
    sem_t done;
};

static void end_call(struct rj_request *request, rj_status status, const struct rj_command *reply,
                     const rj_error *why)
{
    struct call *call = RJ_CONTAINER(request, struct call, request);
    call->status = status;
    if (status != RJ_OK && call->err)
        *call->err = *why;
    if (reply)
        call->reply = rj_command_copy(reply);
    if (reply && !call->reply)
        call->status = rj_error_nomem(call->err);
    sem_post(&call->done);
}

rj_status rj_client_call(rj_client *client, struct rj_request *request, struct rj_command **reply,
                         rj_error *err)
{
    RJ_ASSERT(!rj_client_on_io_thread(client));
    struct call call = {.request = *request, .err = err};
    call.request.done = end_call;
    sem_init(&call.done, 0, 0);
    rj_client_submit(client, &call.request);
    while (sem_wait(&call.done) != 0)
        continue;
    sem_destroy(&call.done);
    rj_buf_free(&request->fields);
    if (reply)
        *reply = call.reply;
    else
        free(call.reply);
    return call.status;
}

rj_status rj_client_call_ok(rj_client *client, struct rj_request *request,
                            struct rj_command **reply, rj_error *err)
{
    struct rj_command *answer;
    rj_status rc = rj_client_call(client, request, &answer, err);
    if (answer)
        rc = rj_reply_status(answer, request->address, err);
    if (rc != RJ_OK || !reply) {
        free(answer);
        answer = NULL;
    }
    if (reply)
        *reply = answer;
    return rc;
}
