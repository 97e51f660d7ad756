#include "frontends/native/dispatch.h"

#include <stdlib.h>

#include "frontends/core/relay.h"
#include "frontends/native/handlers.h"
#include "frontends/native/slave_sync.h"

enum { JOBS_PER_SESSION_MAX = 4 };
enum place { ON_LOOP, ON_WORKER, ON_WORKER_IN_TURN /* No later request overtakes it. */ };

static const struct request {
    int code;
    enum place place;
    rj_handler *handle;
    /* If `handle` refuses for this reason, `provide` runs on a worker and `handle` runs again.
     * After RJ_REFUSED_WOULD_BLOCK, `provide` answers in its place. */
    rj_refusal lack;
    rj_handler *provide;
} requests[] = {
#define ROW(code, place, handle)                        \
    {                                                   \
        RJ_REQ_##code, place, handle, RJ_ACCEPTED, NULL \
    }
#define MENDED(code, handle, lack, provide)           \
    {                                                 \
        RJ_REQ_##code, ON_LOOP, handle, lack, provide \
    }
    /* The busiest come first. */
    MENDED(SEND_MESSAGE_V2, rj_handle_send, RJ_REFUSED_NO_TOPIC, rj_provide_topic),
    MENDED(PULL_MESSAGE, rj_handle_pull, RJ_REFUSED_NO_GROUP, rj_provide_group),
    MENDED(SEND_MESSAGE, rj_handle_send, RJ_REFUSED_NO_TOPIC, rj_provide_topic),
    MENDED(SEND_BATCH_MESSAGE, rj_handle_send, RJ_REFUSED_NO_TOPIC, rj_provide_topic),
    MENDED(LITE_PULL_MESSAGE, rj_handle_pull, RJ_REFUSED_NO_GROUP, rj_provide_group),
    MENDED(UPDATE_CONSUMER_OFFSET, rj_handle_commit_offset, RJ_REFUSED_NO_GROUP, rj_provide_group),
    MENDED(SEND_REPLY_MESSAGE_V2, rj_handle_reply, RJ_REFUSED_NO_TOPIC, rj_provide_reply_topic),
    MENDED(SEND_REPLY_MESSAGE, rj_handle_reply, RJ_REFUSED_NO_TOPIC, rj_provide_reply_topic),
    MENDED(END_TRANSACTION, rj_handle_verdict, RJ_REFUSED_WOULD_BLOCK, rj_handle_verdict_slowly),
    ROW(CONSUMER_SEND_MSG_BACK, ON_WORKER, rj_handle_send_back),
    ROW(RECALL_MESSAGE, ON_WORKER, rj_handle_recall),
    ROW(QUERY_CONSUMER_OFFSET, ON_WORKER, rj_handle_query_offset),
    ROW(GET_MAX_OFFSET, ON_LOOP, rj_handle_max_offset),
    ROW(GET_MIN_OFFSET, ON_LOOP, rj_handle_min_offset),
    ROW(SEARCH_OFFSET_BY_TIMESTAMP, ON_WORKER, rj_handle_offset_by_time),
    ROW(GET_EARLIEST_MSG_STORETIME, ON_WORKER, rj_handle_earliest_time),
    ROW(INVOKE_BROKER_TO_RESET_OFFSET, ON_WORKER, rj_handle_reset),
    ROW(VIEW_MESSAGE_BY_ID, ON_WORKER, rj_handle_view_message),
    ROW(QUERY_MESSAGE, ON_WORKER, rj_handle_query_message),
    ROW(HEART_BEAT, ON_WORKER, rj_handle_heartbeat),
    ROW(UNREGISTER_CLIENT, ON_LOOP, rj_handle_unregister),
    ROW(GET_CONSUMER_LIST_BY_GROUP, ON_LOOP, rj_handle_member_ids),
    ROW(GET_CONSUMER_CONNECTION_LIST, ON_WORKER, rj_handle_connections),
    ROW(GET_PRODUCER_CONNECTION_LIST, ON_WORKER, rj_handle_producer_connections),
    ROW(GET_ALL_PRODUCER_INFO, ON_WORKER, rj_handle_all_producers),
    ROW(CHECK_CLIENT_CONFIG, ON_WORKER, rj_handle_check_filter),
    ROW(LOCK_BATCH_MQ, ON_WORKER, rj_handle_lock_queues),
    ROW(UNLOCK_BATCH_MQ, ON_WORKER_IN_TURN, rj_handle_unlock_queues),
    ROW(UPDATE_AND_CREATE_TOPIC, ON_WORKER, rj_handle_put_topic),
    ROW(DELETE_TOPIC_IN_BROKER, ON_WORKER, rj_handle_delete_topic),
    ROW(GET_TOPIC_CONFIG, ON_LOOP, rj_handle_topic),
    ROW(GET_ALL_TOPIC_CONFIG, ON_WORKER, rj_handle_all_topics),
    ROW(UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, ON_WORKER, rj_handle_put_group),
    ROW(DELETE_SUBSCRIPTIONGROUP, ON_WORKER, rj_handle_delete_group),
    ROW(GET_SUBSCRIPTIONGROUP_CONFIG, ON_WORKER, rj_handle_group),
    ROW(GET_ALL_SUBSCRIPTIONGROUP_CONFIG, ON_WORKER, rj_handle_all_groups),
    ROW(GET_BROKER_CONFIG, ON_WORKER, rj_handle_get_settings),
    ROW(UPDATE_BROKER_CONFIG, ON_WORKER, rj_handle_update_settings),
    ROW(GET_TOPIC_STATS_INFO, ON_WORKER, rj_handle_topic_stats),
    ROW(GET_CONSUME_STATS, ON_WORKER, rj_handle_consume_stats),
    ROW(GET_BROKER_RUNTIME_INFO, ON_WORKER, rj_handle_runtime_info),
    ROW(QUERY_TOPIC_CONSUME_BY_WHO, ON_WORKER, rj_handle_topic_readers),
    ROW(PURGE_TOPIC, ON_WORKER, rj_handle_purge_topic),
    ROW(GET_REPLICA_STATUS, ON_LOOP, rj_handle_replica_status),
    ROW(PROMOTE, ON_WORKER, rj_handle_promote),
    ROW(GET_ALL_CONSUMER_OFFSET, ON_WORKER, rj_handle_all_offsets),
    ROW(GET_ALL_DELAY_OFFSET, ON_WORKER, rj_handle_delay_offsets),
    ROW(GET_TIMER_CHECK_POINT, ON_WORKER, rj_handle_timer_progress),
    ROW(GET_TIMER_METRICS, ON_LOOP, rj_handle_timer_metrics),
    ROW(GET_ALL_MESSAGE_REQUEST_MODE, ON_LOOP, rj_handle_request_modes),
#undef ROW
#undef MENDED
};

struct job {
    rj_task task;
    struct rj_session *session;
    const struct request *request;
    struct rj_command *command;
    rj_buf reply;
    rj_refusal refusal;
    bool holds_conn;
};

static rj_refusal run(rj_handler *handler, struct rj_session *session,
                      const struct rj_command *command, rj_buf *out, rj_refusal mendable)
{
    rj_error err;
    struct rj_call call = {.core = session->client.lane->core,
                           .session = session,
                           .command = command,
                           .in = {.command = command, .err = &err},
                           .out = out,
                           .err = &err};
    rj_refusal refusal = handler(&call);
    if (refusal && refusal != mendable)
        rj_reply_refusal(out, &command->head, refusal, err.text);
    return refusal;
}

static bool is_mended(const struct request *request)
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
        run(job->request->handle, session, job->command, rj_conn_output(conn), RJ_ACCEPTED);
    else if (!conn->closed)
        rj_buf_add_str(rj_conn_output(conn), rj_buf_str(&job->reply));
    if (job->holds_conn)
        rj_conn_resume(conn);
    session->jobs--;
    rj_buf_free(&job->reply);
    free(job->command);
    free(job);
    rj_client_release(&session->client);
}

static void run_job(rj_task *task)
{
    struct job *job = RJ_CONTAINER(task, struct job, task);
    const struct request *request = job->request;
    job->refusal = run(request->provide ? request->provide : request->handle, job->session,
                       job->command, &job->reply, RJ_ACCEPTED);
    task->run = finish_job;
    rj_mailbox_post(job->session->client.lane->mailbox, task);
}

static void start_job(struct rj_session *session, const struct request *request,
                      const struct rj_command *command)
{
    struct job *job = malloc(sizeof *job);
    struct rj_command *copy = job ? rj_command_copy(command) : NULL;
    if (!copy) {
        /* No error reply: to a query for an offset, some clients read one as "skip to the end". */
        free(job);
        rj_conn_close(session->conn, "out of memory");
        return;
    }
    *job =
        (struct job){.task.run = run_job, .session = session, .request = request, .command = copy};
    /* Later sends must not overtake one that waits for its topic, nor a verdict an earlier one. */
    job->holds_conn = ++session->jobs >= JOBS_PER_SESSION_MAX || request->provide ||
                      request->place == ON_WORKER_IN_TURN;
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
    rj_error_format(&why, "request code %d is not supported", command->head.code);
    rj_log_limited(&server->setup.core->setup.logger, &server->complaints, RJ_LOG_WARN,
                   "%s (from %s)", why.text, rj_address_format(&session->conn->peer, &peer));
    rj_reply_plain(rj_conn_output(session->conn), &command->head,
                   RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED, why.text);
}

void rj_dispatch(struct rj_session *session, const struct rj_command *command)
{
    if (command->head.flag & RJ_FLAG_REPLY) { /* Some clients answer even oneway requests. */
        rj_relay_acknowledge(&session->client, command->head.opaque,
                             command->head.code == RJ_REPLY_SUCCESS);
        return;
    }
    const struct request *request = requests;
    while (request < requests + RJ_COUNT(requests) && request->code != command->head.code)
        request++;
    rj_buf *out = rj_conn_output(session->conn);
    if (request == requests + RJ_COUNT(requests)) {
        refuse_unknown(session, command);
    } else if (session->home->stopping) {
        /* A sender can turn to another broker at once. The others see the connection close. */
        if (request->handle == rj_handle_send)
            rj_reply_refusal(out, &command->head, RJ_REFUSED_UNAVAILABLE, "the broker is stopping");
    } else if (request->place != ON_LOOP) {
        start_job(session, request, command);
    } else {
        rj_refusal refusal = run(request->handle, session, command, out, request->lack);
        if (refusal && refusal == request->lack)
            start_job(session, request, command);
    }
}
