#include "client/transactions.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/links.h"
#include "client/received.h"

/* How a broker finds a half message. */
struct half {
    const char *address, *broker_name, *topic, *id;
    int64_t queue_offset, log_offset;
};

struct check {
    rj_task task;
    rj_producer *producer;
    struct rj_command *request;
    char address[RJ_BROKER_TEXT_MAX_BYTES + 1];
};

static rj_status send_verdict(rj_producer *producer, const struct half *half,
                              rj_transaction_state state, bool was_asked, rj_error *err)
{
    if (state != RJ_TRANSACTION_COMMIT && state != RJ_TRANSACTION_ROLLBACK)
        return RJ_OK;
    struct rj_request request = {
        .code = RJ_REQ_END_TRANSACTION, .address = half->address, .oneway = true};
    rj_request_text(&request, "producerGroup", producer->client->conf->producer_group);
    rj_request_text(&request, "topic", half->topic);
    rj_request_text(&request, "bname", half->broker_name);
    rj_request_int(&request, "tranStateTableOffset", half->queue_offset);
    rj_request_int(&request, "commitLogOffset", half->log_offset);
    rj_request_int(&request, "commitOrRollback",
                   state == RJ_TRANSACTION_COMMIT ? RJ_SYS_TRANSACTION_COMMIT
                                                  : RJ_SYS_TRANSACTION_ROLLBACK);
    rj_request_bool(&request, "fromTransactionCheck", was_asked);
    rj_request_text(&request, "msgId", half->id);
    rj_request_text(&request, "transactionId", half->id);
    return rj_client_call(producer->client, &request, NULL, err);
}

rj_status rj_producer_end_transaction(rj_producer *producer, rj_outgoing *message,
                                      rj_transaction_state state, rj_error *err)
{
    if (!message->in_transaction)
        return rj_error_set(err, RJ_EINVAL, "the message has no open transaction");
    if ((unsigned)state > RJ_TRANSACTION_ROLLBACK)
        return rj_error_set(err, RJ_EINVAL, "%d is not a state of a transaction", (int)state);
    const struct rj_receipt *receipt = &message->receipt;
    struct half half = {.address = rj_route_broker(receipt->route, receipt->broker_name)->master,
                        .broker_name = receipt->broker_name,
                        .topic = message->topic,
                        .id = message->id,
                        .queue_offset = receipt->queue_offset};
    /* An offset id ends in the log offset. */
    half.log_offset = (int64_t)strtoull(strchr(receipt->offset_id, '\0') - 16, NULL, 16);
    RJ_TRY(send_verdict(producer, &half, state, false, err));
    /* Apache would deliver a message again for a second commit. */
    message->in_transaction = state == RJ_TRANSACTION_UNKNOWN;
    return RJ_OK;
}

rj_status rj_producer_begin_transaction(rj_producer *producer, rj_outgoing *message, rj_error *err)
{
    if (!producer->client->conf->check_transaction)
        return rj_error_set(err, RJ_EINVAL, "a transaction needs a check callback in the settings");
    RJ_TRY(rj_producer_send_as(producer, message, RJ_SEND_HALF, err));
    message->in_transaction = true;
    if (message->receipt.status == RJ_SEND_OK)
        return RJ_OK;
    (void)rj_producer_end_transaction(producer, message, RJ_TRANSACTION_ROLLBACK, NULL);
    rj_outgoing_forget_receipt(message);
    return rj_error_set(
        err, RJ_EREFUSED,
        "the broker could not flush or replicate the message, which is rolled back");
}

static rj_status answer_about(struct check *check, const rj_received *message, rj_error *err)
{
    const rj_client_conf *conf = check->producer->client->conf;
    struct rj_reader in = {.command = check->request, .err = err};
    struct half half = {.address = check->address,
                        .broker_name = message->broker_name,
                        .topic = message->topic,
                        .id = rj_received_id(message)};
    half.queue_offset = rj_need_i64(&in, "tranStateTableOffset");
    half.log_offset = rj_need_i64(&in, "commitLogOffset");
    if (in.failed)
        return RJ_EPROTO;
    const char *group = rj_received_property(message, "PGROUP");
    if (!group || strcmp(group, conf->producer_group) != 0)
        return rj_error_set(err, RJ_EPROTO, "the message is not of this producerGroup");
    rj_transaction_state state = conf->check_transaction(conf->check_context, message);
    return send_verdict(check->producer, &half, state, true, err);
}

static rj_status answer(struct check *check, rj_error *err)
{
    char broker_name[RJ_BROKER_TEXT_MAX_BYTES + 1];
    rj_str named = rj_command_field(check->request, "bname");
    snprintf(broker_name, sizeof broker_name, "%.*s", RJ_SHOW(named));
    struct rj_received_list list;
    RJ_TRY(rj_received_decode(check->request->body, broker_name,
                              (size_t)check->producer->client->conf->expanded_max_bytes, &list,
                              err));
    rj_status rc = list.count == 1 ? answer_about(check, &list.items[0], err)
                                   : rj_error_set(err, RJ_EPROTO, "it does not hold one message");
    rj_received_list_release(&list);
    return rc;
}

static void run_check(rj_task *task)
{
    struct check *check = RJ_CONTAINER(task, struct check, task);
    rj_producer *producer = check->producer;
    rj_error why;
    if (!producer->closing && answer(check, &why) != RJ_OK)
        rj_log_limited(&producer->client->conf->logger, &producer->client->loop->complaints,
                       RJ_LOG_WARN, "cannot answer a transaction check from %s: %s", check->address,
                       why.text);
    producer->checks--;
    free(check->request);
    free(check);
}

void rj_transactions_check(rj_producer *producer, rj_conn *conn, const struct rj_command *request)
{
    if (!producer->checkers || producer->checks >= producer->client->conf->checks_max)
        return;
    struct check *check = malloc(sizeof *check);
    struct rj_command *copy = check ? rj_command_copy(request) : NULL;
    if (!copy) {
        free(check);
        return;
    }
    *check = (struct check){.task.run = run_check, .producer = producer, .request = copy};
    snprintf(check->address, sizeof check->address, "%s", rj_links_address_of(conn));
    producer->checks++;
    rj_pool_post(producer->checkers, &check->task);
}

rj_status rj_transactions_start(rj_producer *producer, rj_error *err)
{
    const rj_client_conf *conf = producer->client->conf;
    if (!conf->check_transaction)
        return RJ_OK;
    if (strcmp(conf->producer_group, "DEFAULT_PRODUCER") == 0)
        return rj_error_set(err, RJ_EINVAL,
                            "transactions need a producerGroup of their own, or other "
                            "applications would be asked about them");
    return rj_pool_start("rj-check", (int)conf->check_threads, &producer->checkers, err);
}

static void refuse_checks(void *context)
{
    ((rj_producer *)context)->checkers = NULL;
}

void rj_transactions_stop(rj_producer *producer)
{
    rj_pool *checkers = producer->checkers;
    rj_loop_call(producer->client->loop, refuse_checks, producer);
    rj_pool_stop(checkers);
}
