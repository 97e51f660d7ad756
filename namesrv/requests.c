#include "namesrv/requests.h"

#include <stdlib.h>

#include "common/clock.h"
#include "namesrv/registration.h"
#include "remoting/codes.h"

#define ORDER_NAMESPACE RJ_STR("ORDER_TOPIC_CONFIG")

/* A handler either replies and returns RJ_OK, or fails and leaves the remark in `err`. */
struct request {
    rj_namesrv *server;
    rj_conn *conn;
    const struct rj_command *command;
    struct rj_reader in;
    rj_buf body; /* For the reply. */
    rj_error *err;
};

static struct rj_frame begin_reply(struct request *request)
{
    return rj_frame_reply(rj_conn_output(request->conn), &request->command->head, RJ_REPLY_SUCCESS,
                          NULL);
}

static rj_status reply(struct request *request)
{
    rj_reply_body(rj_conn_output(request->conn), &request->command->head, &request->body);
    return RJ_OK;
}

/* Finding nothing is an answer, not a fault to log. */
static rj_status reply_not_found(struct request *request, int code)
{
    rj_reply_plain(rj_conn_output(request->conn), &request->command->head, code,
                   request->err->text);
    return RJ_OK;
}

static rj_status register_decoded(struct request *request, struct rj_registration *registration)
{
    rj_namesrv *server = request->server;
    int64_t now_ms = rj_monotonic_ms();
    registration->channel = request->conn;
    request->conn->user = server; /* Marks a connection whose closing concerns the table. */
    RJ_TRY(rj_routes_register(server->routes, registration, now_ms, request->err));
    struct rj_broker_state state;
    RJ_ASSERT(rj_routes_hear_from(server->routes, registration->address, now_ms, &state));
    rj_kv_config_put_table(server->kv, ORDER_NAMESPACE, &request->body);
    if (request->body.failed)
        return rj_error_nomem(request->err);
    struct rj_frame frame = begin_reply(request);
    if (state.master_address.data) {
        rj_frame_str(&frame, "masterAddr", state.master_address);
        rj_frame_str(&frame, "haServerAddr", state.master_ha_address);
    }
    rj_frame_end(&frame, rj_buf_str(&request->body));
    return RJ_OK;
}

static rj_status register_broker(struct request *request)
{
    struct rj_decoded_registration decoded;
    rj_status rc = rj_registration_decode(request->command, &decoded, request->err);
    if (rc == RJ_OK)
        rc = register_decoded(request, &decoded.registration);
    rj_registration_release(&decoded);
    return rc;
}

static rj_status unregister_broker(struct request *request)
{
    rj_str name = rj_need_str(&request->in, "brokerName");
    rj_str address = rj_need_str(&request->in, "brokerAddr");
    if (request->in.failed)
        return RJ_EINVAL;
    rj_routes_unregister(request->server->routes, name, address);
    return reply(request);
}

static rj_status broker_heartbeat(struct request *request)
{
    rj_str address = rj_need_str(&request->in, "brokerAddr");
    if (request->in.failed)
        return RJ_EINVAL;
    struct rj_broker_state state;
    rj_routes_hear_from(request->server->routes, address, rj_monotonic_ms(), &state);
    return reply(request);
}

static rj_status query_data_version(struct request *request)
{
    rj_str address = rj_need_str(&request->in, "brokerAddr");
    if (request->in.failed)
        return RJ_EINVAL;
    struct rj_data_version version;
    RJ_TRY(rj_data_version_parse(request->command->body, &version, request->err));
    struct rj_broker_state state = {.intact = false};
    bool known = rj_routes_hear_from(request->server->routes, address, rj_monotonic_ms(), &state);
    if (known) {
        rj_json_begin(&request->body);
        rj_json_put_int(&request->body, "counter", state.version.counter);
        rj_json_put_int(&request->body, "stateVersion", state.version.state_version);
        rj_json_put_int(&request->body, "timestamp", state.version.timestamp);
        rj_json_close_object(&request->body);
    }
    if (request->body.failed)
        return rj_error_nomem(request->err);
    bool changed = !known || memcmp(&version, &state.version, sizeof version) != 0;
    struct rj_frame frame = begin_reply(request);
    rj_frame_str(&frame, "changed", changed ? RJ_STR("true") : RJ_STR("false"));
    if (state.intact)
        rj_frame_str(&frame, "intact", RJ_STR("true"));
    rj_frame_end(&frame, rj_buf_str(&request->body));
    return RJ_OK;
}

static rj_status get_route(struct request *request)
{
    rj_namesrv *server = request->server;
    rj_str topic = rj_need_str(&request->in, "topic");
    if (request->in.failed)
        return RJ_EINVAL;
    /* An old Go client reads a quoted id as 0, and would take a slave for the master. */
    bool quoted_ids = request->command->head.version >= RJ_VERSION_4_9_4 ||
                      rj_optional_bool(&request->in, "acceptStandardJsonOnly", false);
    rj_buf order = {0};
    if (server->order_message_enable && *server->order_message_enable)
        rj_kv_config_get(server->kv, ORDER_NAMESPACE, topic, &order);
    bool found =
        rj_routes_put_route(server->routes, topic, quoted_ids, rj_buf_str(&order), &request->body);
    request->body.failed |= order.failed;
    rj_buf_free(&order);
    if (found)
        return reply(request);
    rj_error_format(request->err, "no broker has registered the topic %.*s", RJ_SHOW(topic));
    return reply_not_found(request, RJ_REPLY_TOPIC_NOT_EXIST);
}

static rj_status get_clusters(struct request *request)
{
    rj_routes_put_clusters(request->server->routes, &request->body);
    return reply(request);
}

static rj_status get_all_topics(struct request *request)
{
    rj_routes_put_topics(request->server->routes, RJ_NO_STR, &request->body);
    return reply(request);
}

static rj_status get_cluster_topics(struct request *request)
{
    rj_str cluster = rj_need_str(&request->in, "cluster");
    if (request->in.failed)
        return RJ_EINVAL;
    rj_routes_put_topics(request->server->routes, cluster, &request->body);
    return reply(request);
}

static rj_status get_system_topics(struct request *request)
{
    rj_routes_put_system_topics(request->server->routes, &request->body);
    return reply(request);
}

static rj_status delete_topic(struct request *request)
{
    rj_str topic = rj_need_str(&request->in, "topic");
    if (request->in.failed)
        return RJ_EINVAL;
    rj_routes_delete_topic(request->server->routes, topic,
                           rj_command_field(request->command, "clusterName"));
    return reply(request);
}

static rj_status change_write_permission(struct request *request)
{
    rj_str name = rj_need_str(&request->in, "brokerName");
    if (request->in.failed)
        return RJ_EINVAL;
    bool allowed = request->command->head.code == RJ_REQ_ADD_WRITE_PERM_OF_BROKER;
    size_t count = rj_routes_allow_writes(request->server->routes, name, allowed);
    struct rj_frame frame = begin_reply(request);
    rj_frame_add_int(&frame, allowed ? RJ_STR("addTopicCount") : RJ_STR("wipeTopicCount"),
                     (int64_t)count);
    rj_frame_end(&frame, RJ_NO_STR);
    return RJ_OK;
}

static rj_status get_kv(struct request *request)
{
    rj_str space = rj_need_str(&request->in, "namespace");
    rj_str key = rj_need_str(&request->in, "key");
    if (request->in.failed)
        return RJ_EINVAL;
    if (!rj_kv_config_get(request->server->kv, space, key, &request->body)) {
        rj_error_format(request->err, "the namespace %.*s has no key %.*s", RJ_SHOW(space),
                        RJ_SHOW(key));
        return reply_not_found(request, RJ_REPLY_QUERY_NOT_FOUND);
    }
    if (request->body.failed)
        return rj_error_nomem(request->err);
    struct rj_frame frame = begin_reply(request);
    rj_frame_str(&frame, "value", rj_buf_str(&request->body));
    rj_frame_end(&frame, RJ_NO_STR);
    return RJ_OK;
}

static rj_status list_kv(struct request *request)
{
    rj_str space = rj_need_str(&request->in, "namespace");
    if (request->in.failed)
        return RJ_EINVAL;
    if (rj_kv_config_put_table(request->server->kv, space, &request->body))
        return reply(request);
    rj_error_format(request->err, "there is no namespace %.*s", RJ_SHOW(space));
    return reply_not_found(request, RJ_REPLY_QUERY_NOT_FOUND);
}

static void reply_failure(rj_conn *conn, const struct rj_head *head, int code, const rj_error *why)
{
    rj_namesrv *server = conn->conf.owner;
    struct rj_address_text peer;
    rj_log_limited(&conn->loop->logger, &server->complaints, RJ_LOG_WARN,
                   "request %d from %s failed: %s", head->code,
                   rj_address_format(&conn->peer, &peer), why->text);
    rj_reply_plain(rj_conn_output(conn), head, code, why->text);
}

/* A request that may wait for the disk. It goes to the saver and comes back. Its connection is held
 * meanwhile, so each has at most one. */
struct job {
    rj_task task;
    rj_namesrv *server;
    rj_conn *conn;
    struct rj_command *command;
    rj_status (*run)(struct job *job);
    rj_buf body; /* For the reply. */
    rj_status status;
    rj_error err;
};

static void finish_job(rj_task *task)
{
    struct job *job = RJ_CONTAINER(task, struct job, task);
    const struct rj_head *head = &job->command->head;
    if (job->status == RJ_OK)
        rj_reply_body(rj_conn_output(job->conn), head, &job->body);
    else if (job->status == RJ_ENOTFOUND && head->code == RJ_REQ_UPDATE_NAMESRV_CONFIG)
        reply_failure(job->conn, head, RJ_REPLY_NO_PERMISSION, &job->err);
    else
        reply_failure(job->conn, head, RJ_REPLY_SYSTEM_ERROR, &job->err);
    rj_conn_resume(job->conn);
    rj_conn_release(job->conn);
    rj_buf_free(&job->body);
    free(job->command);
    free(job);
}

static void run_job(rj_task *task)
{
    struct job *job = RJ_CONTAINER(task, struct job, task);
    job->status = job->run(job);
    task->run = finish_job;
    rj_mailbox_post(&job->server->loop->mailbox, task);
}

static rj_status start_job(struct request *request, rj_status (*run)(struct job *job))
{
    if (request->server->stopping)
        return rj_error_set(request->err, RJ_EAGAIN, "the name server is stopping");
    struct job *job = malloc(sizeof *job);
    struct rj_command *copy = job ? rj_command_copy(request->command) : NULL;
    if (!copy) {
        free(job);
        return rj_error_nomem(request->err);
    }
    *job = (struct job){.task.run = run_job,
                        .server = request->server,
                        .conn = request->conn,
                        .command = copy,
                        .run = run};
    rj_conn_retain(request->conn);
    rj_conn_hold(request->conn);
    rj_pool_post(request->server->saver, &job->task);
    return RJ_OK;
}

static rj_status save_kv(struct job *job)
{
    struct rj_reader in = {.command = job->command, .err = &job->err};
    rj_str space = rj_need_str(&in, "namespace"), key = rj_need_str(&in, "key");
    rj_str value = RJ_NO_STR;
    if (job->command->head.code == RJ_REQ_PUT_KV_CONFIG) {
        value = rj_command_field(job->command, "value");
        if (!value.data) /* An empty value is a value. */
            rj_read_required(&in, "value", value);
    }
    if (in.failed)
        return RJ_EINVAL;
    RJ_TRY(rj_kv_config_check(space, key, value, &job->err));
    return rj_kv_config_set(job->server->kv, space, key, value, &job->err);
}

static rj_status write_kv(struct request *request)
{
    return start_job(request, save_kv);
}

static rj_status print_settings(struct job *job)
{
    rj_settings_print(job->server->settings, &job->body);
    return RJ_OK;
}

static rj_status get_settings(struct request *request)
{
    if (request->server->settings)
        return start_job(request, print_settings);
    struct rj_address_text text;
    const char *address = rj_address_format(rj_namesrv_address(request->server), &text);
    rj_buf_printf(&request->body, "listenPort=%s\norderMessageEnable=false\n",
                  strrchr(address, ':') + 1);
    return reply(request);
}

static rj_status save_settings(struct job *job)
{
    if (!job->server->settings)
        return rj_error_set(
            &job->err, RJ_EINVAL,
            "a name server inside a broker has no settings to change; run ramjet-namesrv");
    return rj_settings_update(job->server->settings, job->command->body, &job->err);
}

static rj_status update_settings(struct request *request)
{
    return start_job(request, save_settings);
}

/* Whom a request is open to while access control is on. */
enum grant { TO_ADMIN = 0, TO_ANY_ACCOUNT, TO_ANYONE };

static const struct {
    int code;
    enum grant grant;
    rj_status (*handle)(struct request *request);
} handlers[] = {
    {RJ_REQ_GET_ROUTEINFO_BY_TOPIC, TO_ANYONE, get_route},
    {RJ_REQ_GET_BROKER_CLUSTER_INFO, TO_ANYONE, get_clusters},
    {RJ_REQ_GET_ALL_TOPIC_LIST_FROM_NAMESERVER, TO_ANY_ACCOUNT, get_all_topics},
    {RJ_REQ_GET_TOPICS_BY_CLUSTER, TO_ANY_ACCOUNT, get_cluster_topics},
    {RJ_REQ_GET_SYSTEM_TOPIC_LIST_FROM_NS, TO_ANY_ACCOUNT, get_system_topics},
    {RJ_REQ_REGISTER_BROKER, TO_ADMIN, register_broker},
    {RJ_REQ_UNREGISTER_BROKER, TO_ADMIN, unregister_broker},
    {RJ_REQ_QUERY_DATA_VERSION, TO_ADMIN, query_data_version},
    {RJ_REQ_BROKER_HEARTBEAT, TO_ADMIN, broker_heartbeat},
    {RJ_REQ_DELETE_TOPIC_IN_NAMESRV, TO_ADMIN, delete_topic},
    {RJ_REQ_WIPE_WRITE_PERM_OF_BROKER, TO_ADMIN, change_write_permission},
    {RJ_REQ_ADD_WRITE_PERM_OF_BROKER, TO_ADMIN, change_write_permission},
    {RJ_REQ_PUT_KV_CONFIG, TO_ADMIN, write_kv},
    {RJ_REQ_DELETE_KV_CONFIG, TO_ADMIN, write_kv},
    {RJ_REQ_GET_KV_CONFIG, TO_ANY_ACCOUNT, get_kv},
    {RJ_REQ_GET_KVLIST_BY_NAMESPACE, TO_ANY_ACCOUNT, list_kv},
    {RJ_REQ_GET_NAMESRV_CONFIG, TO_ADMIN, get_settings},
    {RJ_REQ_UPDATE_NAMESRV_CONFIG, TO_ADMIN, update_settings},
};

/* Answers the request if it is not. */
static bool is_granted(rj_conn *conn, const struct rj_command *command, enum grant grant)
{
    struct rj_gate *gate = &((rj_namesrv *)conn->conf.owner)->gate;
    if (!gate->acl || grant == TO_ANYONE)
        return true;
    struct rj_caller caller;
    rj_error why;
    rj_status rc = rj_gate_identify(gate, conn, command, &caller, &why);
    if (rc == RJ_OK && grant == TO_ADMIN)
        rc = rj_caller_need_admin(&caller, &why);
    rj_caller_release(&caller);
    if (rc != RJ_OK)
        rj_gate_deny(gate, conn, &command->head, why.text);
    return rc == RJ_OK;
}

static void on_command(rj_conn *conn, const struct rj_command *command)
{
    if (command->head.flag & RJ_FLAG_REPLY)
        return;
    rj_error err;
    for (size_t i = 0; i < RJ_COUNT(handlers); i++) {
        if (handlers[i].code != command->head.code)
            continue;
        if (!is_granted(conn, command, handlers[i].grant))
            return;
        struct request request = {.server = conn->conf.owner,
                                  .conn = conn,
                                  .command = command,
                                  .in = {.command = command, .err = &err},
                                  .err = &err};
        if (handlers[i].handle(&request) != RJ_OK)
            reply_failure(conn, &command->head, RJ_REPLY_SYSTEM_ERROR, &err);
        rj_buf_free(&request.body);
        return;
    }
    rj_error_format(&err, "the name server does not support request code %d (%s)",
                    command->head.code, rj_request_name(command->head.code));
    reply_failure(conn, &command->head, RJ_REPLY_REQUEST_CODE_NOT_SUPPORTED, &err);
}

static void on_close(rj_conn *conn)
{
    rj_namesrv *server = conn->conf.owner;
    if (conn->user && !server->stopping)
        rj_routes_drop_channel(server->routes, conn);
}

const struct rj_conn_handler rj_namesrv_handler = {.on_command = on_command, .on_close = on_close};
