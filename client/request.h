/* Requests to a broker or to the name servers. Connections are made on demand, and requests are
 * signed if there are credentials.
 *
 *     struct rj_request request = {.code = RJ_REQ_GET_MAX_OFFSET, .address = broker->master};
 *     rj_request_str(&request, "topic", topic);
 *     rj_request_int(&request, "queueId", queue_id);
 *     struct rj_command *reply;
 *     RJ_TRY(rj_client_call_ok(client, &request, &reply, err));
 *     ...
 *     free(reply);
 */
#ifndef RJ_CLIENT_REQUEST_H
#define RJ_CLIENT_REQUEST_H

#include "client/client.h"
#include "remoting/codes.h"

struct rj_request;

/* Runs once, on the I/O thread, and never inside rj_client_submit. On RJ_OK there is a `reply` of
 * any code, unless the request was oneway; otherwise `why` names the server and the cause, with
 * RJ_ETIMEDOUT, RJ_ENETWORK, RJ_EPROTO, RJ_ETOOBIG, RJ_ENOMEM or RJ_ECLOSED. Both die when this
 * returns. It may free the request, or submit it again. */
typedef void rj_request_done_fn(struct rj_request *request, rj_status status,
                                const struct rj_command *reply, const rj_error *why);

/* Starts as all zeros, and is meant to be embedded. What it points to must last until it is done.
 */
struct rj_request {
    int code;
    const char *address; /* "host:port"; or NULL for the name servers, which are tried in turn. */
    int64_t timeout_ms;  /* 0 for mqClientApiTimeout. Half, for a name server with a successor. */
    bool oneway;         /* Done once it is written. */
    rj_buf fields;       /* Filled by the calls below. The submitter clears or frees it. */
    rj_str body;
    rj_request_done_fn *done;

    /* The rest belongs to client/links.c. */
    rj_client *client;
    struct rj_link *link;
    rj_task task; /* Its list member also serves while the request waits on a link. */
    rj_list opaque_member;
    ev_timer timer;
    double written_at;
    int32_t opaque;
    size_t name_server, name_servers_tried;
};

/* An empty value is left out, as Java reads it as absent. */
void rj_request_add_str(struct rj_request *request, rj_str key, rj_str value);
void rj_request_add_int(struct rj_request *request, rj_str key, int64_t value);
#define rj_request_str(request, key, value) rj_request_add_str(request, RJ_STR(key), value)
#define rj_request_text(request, key, text) rj_request_str(request, key, rj_str_of(text))
#define rj_request_int(request, key, value) rj_request_add_int(request, RJ_STR(key), value)
#define rj_request_bool(request, key, value) \
    rj_request_str(request, key, (value) ? RJ_STR("true") : RJ_STR("false"))

/* Any thread. One thread's requests to one address are written in order. */
void rj_client_submit(rj_client *client, struct rj_request *request);

/* Submits, waits, and frees the request's fields. Not from the I/O thread. On RJ_OK, `*reply` has
 * any code and is the caller's to free(); otherwise, and for a oneway request, it is NULL. `reply`
 * may be NULL. */
rj_status rj_client_call(rj_client *client, struct rj_request *request, struct rj_command **reply,
                         rj_error *err);
/* The same, but a reply other than success becomes rj_reply_status's error. */
rj_status rj_client_call_ok(rj_client *client, struct rj_request *request,
                            struct rj_command **reply, rj_error *err);

/* RJ_OK for success. Otherwise RJ_ENOTFOUND (no such topic, group, offset or member), RJ_EDENIED or
 * RJ_EREFUSED, with the code and the remark. `address` may be NULL, for a name server. */
rj_status rj_reply_status(const struct rj_command *reply, const char *address, rj_error *err);

/* The configured name servers: one for each index, then NULL. */
const char *rj_client_name_server(const rj_client *client, size_t index);

#endif
