/* What a caller may ask about queues, and seeking in one. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/consumer/claim.h"
#include "common/clock.h"

static const char *put_text(char **at, const char *text)
{
    char *copy = *at;
    *at = stpcpy(copy, text) + 1;
    return copy;
}

static rj_status copy_queues(const rj_message_queue *queues, size_t count, rj_message_queue **out,
                             size_t *out_count, rj_error *err)
{
    size_t size = count * sizeof *queues + 1;
    for (size_t i = 0; i < count; i++)
        size += strlen(queues[i].topic) + strlen(queues[i].broker_name) + 2;
    rj_message_queue *copies = malloc(size);
    if (!copies)
        return rj_error_nomem(err);
    char *texts = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        copies[i].topic = put_text(&texts, queues[i].topic);
        copies[i].broker_name = put_text(&texts, queues[i].broker_name);
        copies[i].queue_id = queues[i].queue_id;
    }
    *out = copies;
    *out_count = count;
    return RJ_OK;
}

static rj_status fetch_route(rj_consumer *consumer, const char *topic, struct rj_route **out,
                             rj_error *err)
{
    RJ_TRY(rj_name_check("topic", rj_str_of(topic), RJ_LONG_TOPIC_MAX_BYTES, err));
    return rj_client_fetch_route(consumer->client, topic, out, err);
}

rj_status rj_consumer_list_queues(rj_consumer *consumer, const char *topic,
                                  rj_message_queue **queues, size_t *count, rj_error *err)
{
    *queues = NULL;
    *count = 0;
    struct rj_route *route;
    RJ_TRY(fetch_route(consumer, topic, &route, err));
    rj_status rc = copy_queues(route->read_queues, route->read_queue_count, queues, count, err);
    rj_route_release(route);
    return rc;
}

rj_status rj_consumer_assignment(rj_consumer *consumer, rj_message_queue **queues, size_t *count,
                                 rj_error *err)
{
    *queues = NULL;
    *count = 0;
    rj_buf held = {0};
    pthread_mutex_lock(&consumer->lock);
    int64_t now_ms = rj_monotonic_ms();
    RJ_LIST_EACH (struct rj_subscription, subscription, &consumer->subscriptions, link) {
        RJ_HASH_EACH (struct rj_claim, claim, subscription->claims) {
            rj_message_queue queue = rj_claim_queue(claim);
            if (rj_claim_is_held(claim, now_ms))
                rj_buf_add(&held, &queue, sizeof queue);
        }
    }
    rj_status rc = held.failed
                       ? rj_error_nomem(err)
                       : copy_queues(RJ_BUF_ITEMS(&held, rj_message_queue),
                                     RJ_BUF_COUNT(&held, rj_message_queue), queues, count, err);
    pthread_mutex_unlock(&consumer->lock);
    rj_buf_free(&held);
    return rc;
}

/* The master answers, or else a slave. */
static rj_status ask_broker(rj_consumer *consumer, const struct rj_route *route,
                            const rj_message_queue *queue, int code, int64_t time_ms,
                            int64_t *offset, rj_error *err)
{
    const struct rj_route_broker *broker =
        queue->broker_name ? rj_route_broker(route, queue->broker_name) : NULL;
    if (!broker || queue->queue_id < 0 || queue->queue_id >= broker->read_queue_count)
        return rj_error_set(err, RJ_ENOTFOUND, "%s has no queue %d on %.*s", queue->topic,
                            queue->queue_id, RJ_SHOW(rj_str_of(queue->broker_name)));
    rj_status rc = RJ_ENETWORK;
    for (size_t i = 0; i < broker->node_count && (rc == RJ_ENETWORK || rc == RJ_ETIMEDOUT); i++) {
        struct rj_request request = {.code = code, .address = broker->nodes[i].address};
        rj_request_text(&request, "topic", queue->topic);
        rj_request_int(&request, "queueId", queue->queue_id);
        if (code == RJ_REQ_SEARCH_OFFSET_BY_TIMESTAMP)
            rj_request_int(&request, "timestamp", time_ms);
        struct rj_command *reply;
        rc = rj_client_call_ok(consumer->client, &request, &reply, err);
        if (rc == RJ_OK) {
            rc = rj_offsets_read_answer(&request, reply, offset, err);
            free(reply);
        }
    }
    return rc;
}

static rj_status ask(rj_consumer *consumer, const rj_message_queue *queue, int code,
                     int64_t time_ms, int64_t *offset, rj_error *err)
{
    struct rj_route *route =
        queue->topic ? rj_client_known_route(consumer->client, queue->topic) : NULL;
    if (!route)
        RJ_TRY(fetch_route(consumer, queue->topic, &route, err));
    rj_status rc = ask_broker(consumer, route, queue, code, time_ms, offset, err);
    rj_route_release(route);
    return rc;
}

rj_status rj_consumer_queue_range(rj_consumer *consumer, const rj_message_queue *queue,
                                  int64_t *first, int64_t *end, rj_error *err)
{
    RJ_TRY(ask(consumer, queue, RJ_REQ_GET_MIN_OFFSET, 0, first, err));
    return ask(consumer, queue, RJ_REQ_GET_MAX_OFFSET, 0, end, err);
}

rj_status rj_consumer_offset_at(rj_consumer *consumer, const rj_message_queue *queue,
                                int64_t time_ms, int64_t *offset, rj_error *err)
{
    return ask(consumer, queue, RJ_REQ_SEARCH_OFFSET_BY_TIMESTAMP, time_ms, offset, err);
}

rj_status rj_consumer_seek(rj_consumer *consumer, const rj_message_queue *queue, int64_t offset,
                           rj_error *err)
{
    int64_t first = 0, end = 0;
    RJ_TRY(rj_consumer_queue_range(consumer, queue, &first, &end, err));
    if (offset < first || offset > end)
        return rj_error_set(err, RJ_EINVAL,
                            "offset %" PRId64 " is outside the queue, which runs from %" PRId64
                            " to %" PRId64,
                            offset, first, end);
    struct rj_claim *claim;
    pthread_mutex_lock(&consumer->lock);
    rj_status rc = rj_claim_find_held(consumer, rj_str_of(queue->topic),
                                      rj_str_of(queue->broker_name), queue->queue_id, &claim, err);
    if (rc == RJ_OK) {
        rj_claim_move(claim, offset);
        claim->settled = true;
    }
    pthread_mutex_unlock(&consumer->lock);
    return rc;
}
