#include "client/consumer/errand.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/json.h"

static void on_done(struct rj_request *request, rj_status status, const struct rj_command *reply,
                    const rj_error *why)
{
    struct rj_errand *errand = RJ_CONTAINER(request, struct rj_errand, request);
    struct rj_fault fault;
    fault.status = status;
    if (status != RJ_OK)
        fault.error = *why;
    pthread_mutex_lock(&errand->consumer->lock);
    if (errand->owner)
        errand->handle(errand, status == RJ_OK ? reply : NULL, &fault);
    pthread_mutex_unlock(&errand->consumer->lock);
    rj_buf_free(&request->fields);
    rj_buf_free(&errand->body);
    free(errand);
}

struct rj_errand *rj_errand_new(rj_consumer *consumer, int code, const struct rj_route_node *node,
                                rj_errand_fn *handle, void *owner)
{
    size_t address_size = strlen(node->address) + 1;
    struct rj_errand *errand = malloc(sizeof *errand + address_size);
    if (!errand)
        return NULL;
    *errand = (struct rj_errand){
        .request = {.code = code, .address = errand->address, .done = on_done},
        .consumer = consumer,
        .handle = handle,
        .owner = owner,
        .to_slave = node->id != 0,
    };
    memcpy(errand->address, node->address, address_size);
    return errand;
}

void rj_errand_send(struct rj_errand *errand)
{
    errand->sent_ms = rj_monotonic_ms();
    errand->request.body = rj_buf_str(&errand->body);
    errand->request.fields.failed |= errand->body.failed; /* It then ends with RJ_ENOMEM. */
    rj_client_submit(errand->consumer->client, &errand->request);
}

void rj_errand_abandon(struct rj_errand **errand)
{
    if (*errand)
        (*errand)->owner = NULL;
    *errand = NULL;
}

bool rj_errand_succeeded(const struct rj_errand *errand, const struct rj_command *reply,
                         struct rj_fault *fault)
{
    if (reply)
        fault->status = rj_reply_status(reply, errand->address, &fault->error);
    return reply && fault->status == RJ_OK;
}

json_t *rj_errand_read_list(const struct rj_errand *errand, const struct rj_command *reply,
                            const char *key, struct rj_fault *fault)
{
    if (!rj_errand_succeeded(errand, reply, fault))
        return NULL;
    json_t *body, *list = NULL;
    if (rj_json_parse(reply->body, &body, &fault->error) == RJ_OK) {
        if (json_is_array(json_object_get(body, key)))
            list = json_incref(json_object_get(body, key));
        else
            rj_error_format(&fault->error, "it has no %s", key);
        json_decref(body);
    }
    if (!list)
        fault->status =
            rj_error_wrap(&fault->error, RJ_EPROTO, "malformed reply from %s", errand->address);
    return list;
}

rj_status rj_reply_offset(const struct rj_command *reply, const char *address, const char *key,
                          int64_t *offset, rj_error *err)
{
    struct rj_reader in = {.command = reply, .err = err};
    *offset = rj_read_number(&in, key, rj_command_field(reply, key), 0, INT64_MAX - 1);
    return in.failed ? rj_error_wrap(err, RJ_EPROTO, "malformed reply from %s", address) : RJ_OK;
}
