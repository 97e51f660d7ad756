#include "frontends/http/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "frontends/http/routes.h"

enum { BODY_MAX_BYTES = 1 << 20, HEADERS_MAX_BYTES = 32 << 10, SILENCE_MAX_SECONDS = 15 };

struct rj_http {
    struct rj_http_setup setup;
    struct MHD_Daemon *daemon;
};

struct request {
    struct rj_exchange exchange;
    const struct rj_http_route *route;
    rj_buf body;
};

static const struct {
    const char *name, *value;
} standing_headers[] = {
    {"Cache-Control", "no-store"},
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
};

static unsigned status_of(rj_refusal refusal)
{
    switch (refusal) {
    case RJ_ACCEPTED:
        return MHD_HTTP_OK;
    case RJ_REFUSED_FAULT:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    case RJ_REFUSED_UNAVAILABLE:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    case RJ_REFUSED_PERMISSION:
        return MHD_HTTP_FORBIDDEN;
    case RJ_REFUSED_NO_TOPIC:
    case RJ_REFUSED_NO_GROUP:
    case RJ_REFUSED_NO_OFFSET:
        return MHD_HTTP_NOT_FOUND;
    default:
        return MHD_HTTP_BAD_REQUEST;
    }
}

static void put_refusal(struct rj_exchange *exchange)
{
    exchange->content_type = NULL;
    rj_buf_clear(&exchange->out);
    rj_json_begin(&exchange->out);
    rj_json_put_str(&exchange->out, "error", rj_str_of(exchange->err.text));
    rj_json_close_object(&exchange->out);
}

static bool add_headers(struct MHD_Response *response, const struct rj_exchange *exchange)
{
    const char *type = exchange->content_type ? exchange->content_type : "application/json";
    bool added = MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    for (size_t i = 0; i < RJ_COUNT(standing_headers); i++)
        added &=
            MHD_add_response_header(response, standing_headers[i].name, standing_headers[i].value);
    if (exchange->allowed_method)
        added &= MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, exchange->allowed_method);
    if (exchange->status == MHD_HTTP_UNAUTHORIZED)
        added &= MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
                                         "Basic realm=\"Ramjet\", charset=\"UTF-8\"");
    return added;
}

static enum MHD_Result respond(struct rj_exchange *exchange, rj_refusal refusal)
{
    rj_buf *out = &exchange->out;
    if (!refusal && out->failed)
        refusal = rj_refuse_nomem(&exchange->err);
    if (refusal)
        put_refusal(exchange);
    if (!exchange->content_type)
        rj_buf_add_text(out, "\n");
    struct MHD_Response *response =
        out->failed ? NULL
                    : MHD_create_response_from_buffer(out->size, out->data, MHD_RESPMEM_MUST_FREE);
    if (!response)
        return MHD_NO;
    *out = (rj_buf){0};
    unsigned status = exchange->status ? exchange->status : status_of(refusal);
    bool queued = add_headers(response, exchange) &&
                  MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return queued ? MHD_YES : MHD_NO;
}

static struct rj_host peer_of(struct MHD_Connection *connection)
{
    const void *address =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    const struct sockaddr_in *v4 = address;
    const struct sockaddr_in6 *v6 = address;
    rj_str bytes = {(const char *)&v4->sin_addr, sizeof v4->sin_addr};
    if (v4->sin_family == AF_INET6) {
        size_t skipped = IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr) ? 12 : 0;
        bytes = (rj_str){(const char *)&v6->sin6_addr + skipped, sizeof v6->sin6_addr - skipped};
    }
    struct rj_host host = {.size = (uint8_t)(bytes.size + 4)};
    rj_put_32(rj_put_str(host.bytes, bytes), ntohs(v4->sin_port));
    return host;
}

static rj_refusal check_body_size(struct rj_exchange *exchange, int64_t size_bytes)
{
    if (size_bytes <= BODY_MAX_BYTES)
        return RJ_ACCEPTED;
    exchange->status = MHD_HTTP_CONTENT_TOO_LARGE;
    return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "the body is over the limit of %d bytes",
                     BODY_MAX_BYTES);
}

static rj_refusal begin(struct request *request, const char *method, const char *path)
{
    struct rj_exchange *exchange = &request->exchange;
    RJ_REQUIRE(rj_http_admit(exchange, method, path, &request->route));
    int64_t declared = 0;
    rj_str_to_int(rj_str_of(rj_exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH)),
                  &declared);
    return check_body_size(exchange, declared);
}

static rj_refusal parse_body(struct request *request)
{
    struct rj_exchange *exchange = &request->exchange;
    if (request->body.failed)
        return rj_refuse_nomem(&exchange->err);
    rj_str text = rj_str_skip_bom(rj_buf_str(&request->body));
    json_error_t fault;
    exchange->document = json_loadb(text.data ? text.data : "", text.size, JSON_ALLOW_NUL, &fault);
    if (!exchange->document)
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "the body is no JSON: line %d: %s",
                         fault.line, fault.text);
    if (!json_is_object(exchange->document))
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "the body must be a JSON object");
    return RJ_ACCEPTED;
}

static rj_refusal serve(struct request *request)
{
    if (!request->route)
        return RJ_ACCEPTED;
    if (strcmp(request->route->method, "POST") == 0)
        RJ_REQUIRE(parse_body(request));
    return request->route->handle(&request->exchange);
}

/* Called for the headers, for each piece of the body, and at its end. An answer to the first call
 * closes the connection, and none is possible in the middle of the body. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *piece, size_t *piece_size, void **state)
{
    (void)version;
    const rj_http *server = context;
    struct request *request = *state;
    if (!request) {
        if (!(request = *state = calloc(1, sizeof *request)))
            return MHD_NO;
        request->exchange = (struct rj_exchange){.setup = &server->setup,
                                                 .core = server->setup.core,
                                                 .connection = connection,
                                                 .peer = peer_of(connection)};
        rj_refusal refusal = begin(request, method, path);
        return refusal ? respond(&request->exchange, refusal) : MHD_YES;
    }
    if (*piece_size == 0)
        return respond(&request->exchange, serve(request));
    rj_buf_add(&request->body, piece, *piece_size);
    *piece_size = 0;
    return request->body.size <= BODY_MAX_BYTES ? MHD_YES : MHD_NO;
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode why)
{
    (void)context, (void)connection, (void)why;
    struct request *request = *state;
    if (!request)
        return;
    rj_caller_release(&request->exchange.caller);
    json_decref(request->exchange.document);
    rj_buf_free(&request->exchange.out);
    rj_buf_free(&request->body);
    free(request);
    *state = NULL;
}

rj_status rj_http_start(const struct rj_http_setup *setup, int listening_fd, rj_http **out,
                        rj_error *err)
{
    rj_http *server = *out = calloc(1, sizeof *server);
    if (!server)
        return rj_error_nomem(err);
    server->setup = *setup;
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listening_fd,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)setup->connections_max,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_MAX_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADERS_MAX_BYTES,
        MHD_OPTION_END);
    /* clang-format on */
    return server->daemon ? RJ_OK : rj_error_errno(err, errno, "start the HTTP server");
}

void rj_http_stop(rj_http *server)
{
    if (server && server->daemon)
        MHD_stop_daemon(server->daemon);
    free(server);
}
