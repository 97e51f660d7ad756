#include "client/consumer/membership.h"

#include <inttypes.h>

#include "client/consumer/claim.h"
#include "client/consumer/queue_json.h"
#include "common/clock.h"

enum { REQUEST_OFFSETS = 221, REQUEST_RUNNING_INFO = 307 };

static rj_str consume_type(const rj_consumer *consumer)
{
    return consumer->style == RJ_STYLE_POLLING ? RJ_STR("CONSUME_ACTIVELY")
                                               : RJ_STR("CONSUME_PASSIVELY");
}

static void put_setting(const rj_consumer *consumer, const char *key, const char *option,
                        rj_buf *json)
{
    rj_buf value = {0};
    rj_option_print(rj_options_find(&rj_client_options, rj_str_of(option)), consumer->conf, &value);
    rj_json_put_str(json, key, rj_buf_str(&value));
    json->failed |= value.failed;
    rj_buf_free(&value);
}

void rj_membership_describe(void *owner, rj_buf *json)
{
    rj_consumer *consumer = owner;
    pthread_mutex_lock(&consumer->lock);
    rj_json_open_array(json, "consumerDataSet");
    if (consumer->style != RJ_STYLE_NONE && !consumer->parting) {
        rj_json_open_object(json, NULL);
        put_setting(consumer, "consumeFromWhere", "consumeFromWhere", json);
        rj_json_put_str(json, "consumeType", consume_type(consumer));
        rj_json_put_str(json, "groupName", rj_str_of(consumer->group));
        put_setting(consumer, "messageModel", "messageModel", json);
        rj_subscriptions_describe(consumer, "subscriptionDataSet", json);
        rj_json_put_bool(json, "unitMode", false);
        rj_json_close_object(json);
    }
    rj_json_close_array(json);
    pthread_mutex_unlock(&consumer->lock);
}

static rj_status reset_queue(void *context, const rj_message_queue *queue, int64_t offset,
                             rj_error *err)
{
    rj_consumer *consumer = context;
    struct rj_claim *claim;
    if (rj_claim_find_held(consumer, rj_str_of(queue->topic), rj_str_of(queue->broker_name),
                           queue->queue_id, &claim, err) != RJ_OK)
        return RJ_OK; /* Every member gets the whole table. */
    rj_log(&consumer->conf->logger, RJ_LOG_INFO, "queue %d of %s on %s is reset to %" PRId64,
           queue->queue_id, queue->topic, queue->broker_name, offset);
    rj_claim_move(claim, offset);
    claim->settled = true;
    rj_offsets_commit(claim, offset); /* Apache 4.x leaves that to the members. */
    return RJ_OK;
}

static void describe_offsets(rj_consumer *consumer, rj_str topic, rj_buf *json)
{
    struct rj_subscription *subscription = rj_subscription_find(consumer, topic);
    rj_json_open_object(json, "messageQueueTable");
    RJ_HASH_EACH (struct rj_claim, claim, subscription ? subscription->claims : NULL) {
        if (claim->leaving || claim->next_offset == RJ_NO_OFFSET)
            continue;
        rj_json_put_queue(json, rj_claim_queue(claim));
        rj_json_object_is_key(json);
        rj_json_put_int(json, NULL, rj_claim_position(claim));
    }
    rj_json_close_object(json);
}

/* A ProcessQueueInfo, under its queue. */
static void describe_claim(const struct rj_claim *claim, rj_buf *json)
{
    const rj_consumer *consumer = claim->consumer;
    const struct rj_backlog *backlog = &claim->backlog;
    const struct rj_slot *last = rj_backlog_at(backlog, backlog->tail - 1);
    int64_t now_ms = rj_monotonic_ms();
    bool locked = now_ms < claim->locked_until_ms;
    int64_t lock_age_ms = now_ms - (claim->locked_until_ms - consumer->conf->lock_trust_ms);
    rj_json_put_queue(json, rj_claim_queue(claim));
    rj_json_object_is_key(json);
    rj_json_open_object(json, NULL);
    rj_json_put_int(json, "cachedMsgCount", (int64_t)backlog->open_count);
    rj_json_put_int(json, "cachedMsgMaxOffset", last ? last->queue_offset : 0);
    rj_json_put_int(json, "cachedMsgMinOffset", last ? rj_claim_position(claim) : 0);
    rj_json_put_int(json, "cachedMsgSizeInMiB", (int64_t)(backlog->open_bytes >> 20));
    rj_json_put_int(json, "commitOffset", rj_claim_position(claim));
    rj_json_put_bool(json, "droped", claim->leaving);
    rj_json_put_int(json, "lastLockTimestamp", locked ? rj_wall_ms() - lock_age_ms : 0);
    rj_json_put_bool(json, "locked", locked);
    rj_json_close_object(json);
}

static void describe_running(rj_consumer *consumer, rj_buf *json)
{
    rj_json_open_object(json, "mqTable");
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        RJ_HASH_EACH (struct rj_claim, claim, subscription->claims)
            describe_claim(claim, json);
    }
    rj_json_close_object(json);

    char born[RJ_INT_TEXT_MAX];
    size_t born_size = (size_t)(rj_put_int(born, consumer->born_ms) - born);
    rj_json_open_object(json, "properties");
    rj_json_put_str(json, "PROP_CONSUMEORDERLY",
                    consumer->style == RJ_STYLE_ORDERLY ? RJ_STR("true") : RJ_STR("false"));
    rj_json_put_str(json, "PROP_CONSUMER_START_TIMESTAMP", (rj_str){born, born_size});
    rj_json_put_str(json, "PROP_CONSUME_TYPE", consume_type(consumer));
    put_setting(consumer, "PROP_THREADPOOL_CORE_SIZE", "consumeThreadMin", json);
    rj_json_close_object(json);
    rj_subscriptions_describe(consumer, "subscriptionSet", json);
}

static bool serve(rj_consumer *consumer, rj_conn *conn, const struct rj_command *request)
{
    int code = request->head.code;
    if (code == RJ_REQ_NOTIFY_CONSUMER_IDS_CHANGED) {
        RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link)
            rj_rebalance_soon(subscription);
        return true;
    }
    if (code == RJ_REQ_RESET_CONSUMER_CLIENT_OFFSET) {
        rj_error err;
        if (rj_str_equal(rj_command_field(request, "group"), rj_str_of(consumer->group)) &&
            rj_offset_table_read(request->body, reset_queue, consumer, &err) != RJ_OK)
            rj_consumer_warn(consumer, "malformed reset of offsets: %s", err.text);
        return true;
    }
    if (code != REQUEST_OFFSETS && code != REQUEST_RUNNING_INFO)
        return false;
    rj_buf body = {0};
    rj_json_begin(&body);
    if (code == REQUEST_OFFSETS)
        describe_offsets(consumer, rj_command_field(request, "topic"), &body);
    else
        describe_running(consumer, &body);
    rj_json_close_object(&body);
    rj_reply_body(rj_conn_output(conn), &request->head, &body);
    rj_buf_free(&body);
    return true;
}

bool rj_membership_serve(void *owner, rj_conn *conn, const struct rj_command *request)
{
    rj_consumer *consumer = owner;
    pthread_mutex_lock(&consumer->lock);
    bool served = serve(consumer, conn, request);
    pthread_mutex_unlock(&consumer->lock);
    return served;
}
