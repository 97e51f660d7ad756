#include "client/producer.h"

#include <stdlib.h>

#include "client/routes.h"
#include "client/transactions.h"
#include "common/json.h"

enum { GROUP_MAX_BYTES = 255, BATCH_GUESS_MAX_BYTES = 1 << 20 };

static void describe(void *owner, rj_buf *json)
{
    rj_producer *producer = owner;
    rj_json_open_array(json, "producerDataSet");
    rj_json_open_object(json, NULL);
    rj_json_put_str(json, "groupName", rj_str_of(producer->client->conf->producer_group));
    rj_json_close_object(json);
    rj_json_close_array(json);
}

static bool on_request(void *owner, rj_conn *conn, const struct rj_command *request)
{
    if (request->head.code != RJ_REQ_CHECK_TRANSACTION_STATE)
        return false;
    rj_transactions_check(owner, conn, request);
    return true;
}

static void on_route(void *owner, struct rj_route *route)
{
    rj_sender_on_route(&((rj_producer *)owner)->sender, route);
}

static void on_lookup(void *owner, const char *topic, rj_status status, const rj_error *why)
{
    rj_sender_on_lookup(&((rj_producer *)owner)->sender, topic, status, why);
}

static void end_turn(void *owner)
{
    rj_sender_end_turn(&((rj_producer *)owner)->sender);
}

static const struct rj_client_hooks hooks = {.describe = describe,
                                             .on_request = on_request,
                                             .on_route = on_route,
                                             .on_lookup = on_lookup,
                                             .end_turn = end_turn,
                                             .creates_topics = true};

static rj_status start(rj_producer *producer, const rj_client_conf *conf, rj_error *err)
{
    RJ_TRY(rj_message_ids_init(&producer->ids, err));
    RJ_TRY(rj_client_new(conf, &hooks, producer, &producer->client, err));
    conf = producer->client->conf;
    RJ_TRY(rj_name_check("producerGroup", rj_str_of(conf->producer_group), GROUP_MAX_BYTES, err));
    RJ_TRY(
        rj_name_check("createTopicKey", rj_str_of(conf->template_topic), RJ_TOPIC_MAX_BYTES, err));
    RJ_TRY(rj_send_queue_new(conf, &producer->queue, err));
    producer->sender.client = producer->client;
    producer->sender.queue = producer->queue;
    if (conf->lines_max > 0 && !conf->use_tls)
        RJ_TRY(rj_lines_new(conf, &producer->sender.lines, err));
    return rj_transactions_start(producer, err);
}

static void destroy(rj_producer *producer)
{
    if (producer->client)
        rj_client_stop(producer->client);
    rj_send_queue_free(producer->queue);
    rj_client_free(producer->client);
    rj_sender_destroy(&producer->sender);
    free(producer);
}

rj_status rj_producer_new(const rj_client_conf *conf, rj_producer **out, rj_error *err)
{
    *out = NULL;
    rj_producer *producer = calloc(1, sizeof *producer);
    if (!producer)
        return rj_error_nomem(err);
    rj_sender_init(&producer->sender);
    rj_status rc = start(producer, conf, err);
    if (rc == RJ_OK)
        *out = producer;
    else
        destroy(producer);
    return rc;
}

void rj_producer_close(rj_producer *producer)
{
    if (!producer)
        return;
    producer->closing = true;
    rj_send_queue_refuse_more(producer->queue);
    rj_transactions_stop(producer);
    (void)rj_producer_flush(producer, -1, NULL);
    /* Its answer also shows that the oneway requests before it have arrived. */
    rj_client_unregister(producer->client, "producerGroup", producer->client->conf->producer_group);
    destroy(producer);
}

/* A selector, or a log callback, may run there. */
static rj_status check_thread(const rj_producer *producer, rj_error *err)
{
    if (rj_client_on_io_thread(producer->client))
        return rj_error_set(err, RJ_EINVAL, "a selector or a logger must not call its producer");
    return RJ_OK;
}

static rj_status send_and_wait(rj_producer *producer, struct rj_send *send, rj_error *err)
{
    RJ_TRY(check_thread(producer, err));
    sem_t done;
    sem_init(&done, 0, 0);
    send->waiter = &done;
    rj_sender_send(&producer->sender, send);
    while (sem_wait(&done) != 0)
        continue;
    sem_destroy(&done);
    send->waiter = NULL;
    if (send->status != RJ_OK && err)
        *err = send->why;
    return send->status;
}

static void hand_over_receipt(struct rj_send *send, rj_outgoing *message)
{
    rj_outgoing_forget_receipt(message); /* A batch may hold a message twice. */
    message->receipt = send->receipt;
    message->receipt.id = message->id;
    send->receipt.route = NULL;
}

rj_status rj_producer_send_as(rj_producer *producer, rj_outgoing *message, enum rj_send_form form,
                              rj_error *err)
{
    struct rj_send *send;
    RJ_TRY(rj_send_new(producer->client->conf, &producer->ids, message, form, &send, err));
    rj_status rc = send_and_wait(producer, send, err);
    hand_over_receipt(send, message);
    rj_send_free(send);
    return rc;
}

rj_status rj_producer_send(rj_producer *producer, rj_outgoing *message, rj_error *err)
{
    return rj_producer_send_as(producer, message, RJ_SEND_ALONE, err);
}

/* The first message makes the batch. */
static rj_status add_to_batch(rj_producer *producer, rj_outgoing *message, struct rj_send **batch,
                              rj_error *err)
{
    const rj_client_conf *conf = producer->client->conf;
    struct rj_send *send;
    RJ_TRY(rj_send_new(conf, &producer->ids, message, RJ_SEND_IN_BATCH, &send, err));
    if (!*batch)
        *batch = rj_send_new_batch(send);
    if (!*batch) {
        rj_send_free(send);
        return rj_error_nomem(err);
    }
    rj_send_join(*batch, send);
    if (strcmp(send->topic, (*batch)->topic) != 0)
        return rj_error_set(err, RJ_EINVAL, "its topic is %s, but the first one's is %s",
                            send->topic, (*batch)->topic);
    if ((*batch)->entries.size > (size_t)conf->message_max_bytes)
        return rj_error_set(err, RJ_ETOOBIG, "it takes the batch over maxMessageSize, %lld",
                            (long long)conf->message_max_bytes);
    return RJ_OK;
}

rj_status rj_producer_send_batch(rj_producer *producer, rj_outgoing *const *messages, size_t count,
                                 rj_error *err)
{
    if (count == 0)
        return rj_error_set(err, RJ_EINVAL, "the batch is empty");
    for (size_t i = 0; i < count; i++)
        rj_outgoing_forget_receipt(messages[i]);
    struct rj_send *batch = NULL;
    rj_status rc = RJ_OK;
    for (size_t i = 0; i < count && rc == RJ_OK; i++) {
        rc = add_to_batch(producer, messages[i], &batch, err);
        if (rc != RJ_OK)
            rj_error_prefix(err, "message %zu of the batch", i + 1);
        else if (i == 0) /* The others are likely to be of its size. */
            (void)rj_buf_reserve(&batch->entries,
                                 RJ_MIN(batch->entries.size * count, BATCH_GUESS_MAX_BYTES));
    }
    if (!batch)
        return rc;
    if (rc == RJ_OK)
        rc = send_and_wait(producer, batch, err);
    RJ_LIST_EACH (struct rj_send, member, &batch->members, task.link) {
        hand_over_receipt(member, *messages++);
        rj_send_free(member);
    }
    rj_send_free(batch);
    return rc;
}

/* Takes over the send. */
static rj_status enqueue(rj_producer *producer, struct rj_send *send, rj_error *err)
{
    rj_status rc = check_thread(producer, err);
    if (rc == RJ_OK)
        rc = rj_send_queue_admit(producer->queue, send, 0, err);
    if (rc == RJ_EAGAIN) { /* Batches cannot fill any further. */
        rj_sender_hurry(&producer->sender);
        rc = rj_send_queue_admit(producer->queue, send, send->timeout_ms, err);
        rj_sender_relax(&producer->sender);
    }
    if (rc == RJ_OK)
        rj_sender_send(&producer->sender, send);
    else
        rj_send_free(send);
    return rc;
}

rj_status rj_producer_send_async(rj_producer *producer, rj_outgoing *message, rj_sent_fn *sent,
                                 void *context, rj_error *err)
{
    struct rj_send *send;
    RJ_TRY(
        rj_send_new(producer->client->conf, &producer->ids, message, RJ_SEND_QUEUED, &send, err));
    send->sent = sent;
    send->context = context;
    return enqueue(producer, send, err);
}

rj_status rj_producer_send_oneway(rj_producer *producer, rj_outgoing *message, rj_error *err)
{
    struct rj_send *send;
    RJ_TRY(
        rj_send_new(producer->client->conf, &producer->ids, message, RJ_SEND_QUEUED, &send, err));
    send->request.oneway = true;
    return enqueue(producer, send, err);
}

rj_status rj_producer_flush(rj_producer *producer, int32_t timeout_ms, rj_error *err)
{
    RJ_TRY(check_thread(producer, err));
    rj_sender_hurry(&producer->sender);
    rj_status rc = rj_send_queue_await_empty(producer->queue, timeout_ms, err);
    rj_sender_relax(&producer->sender);
    return rc;
}

rj_status rj_producer_connect(rj_producer *producer, const char *topic, rj_error *err)
{
    RJ_TRY(check_thread(producer, err));
    RJ_TRY(rj_name_check("topic", rj_str_of(topic), RJ_LONG_TOPIC_MAX_BYTES, err));
    struct rj_route *route;
    RJ_TRY(rj_client_route(producer->client, topic, &route, err));
    rj_route_release(route);
    return rj_client_heartbeat(producer->client, err);
}
