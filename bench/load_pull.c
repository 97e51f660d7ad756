/* The pull workload: reads each queue from its start and checks every record. Given a count or a
 * duration, it starts a queue again at its end. As in a real consumer, a queue has at most one pull
 * in flight. The fields are those of the 4.9.8 Java pull consumer, which needs no heartbeat. */
#include <inttypes.h>
#include <stdlib.h>

#include "bench/load.h"
#include "remoting/codes.h"

struct queue {
    struct queue *next_ready;
    int64_t queue_offset;
};

struct puller {
    const struct rj_load_conf *conf;
    int64_t pulled;
    struct queue *first_ready, *last_ready;
    struct queue queues[];
};

static void make_ready(struct puller *puller, struct queue *queue, int64_t queue_offset)
{
    *queue = (struct queue){.queue_offset = queue_offset};
    *(puller->first_ready ? &puller->last_ready->next_ready : &puller->first_ready) = queue;
    puller->last_ready = queue;
}

static void *pull_open(const struct rj_load_conf *conf)
{
    struct puller *puller = calloc(1, sizeof *puller + conf->queues * sizeof(struct queue));
    if (!puller)
        return NULL;
    puller->conf = conf;
    for (int64_t i = 0; i < conf->queues; i++)
        make_ready(puller, &puller->queues[i], 0);
    return puller;
}

static bool pull_next(void *state, rj_buf *fields, struct rj_load_request *request)
{
    struct puller *puller = state;
    struct queue *queue = puller->first_ready;
    if (!queue || (puller->conf->count > 0 && puller->pulled >= puller->conf->count))
        return false;
    puller->first_ready = queue->next_ready;
    *request = (struct rj_load_request){.queue_id = (int32_t)(queue - puller->queues)};

    rj_buf_add_text(fields, "\"queueId\":\"");
    rj_buf_add_int(fields, request->queue_id);
    rj_buf_add_text(fields, "\",\"maxMsgNums\":\"");
    rj_buf_add_int(fields, RJ_LOAD_PULL_MESSAGES);
    rj_buf_add_text(fields, "\",\"sysFlag\":\"4\",\"commitOffset\":\"0\",\"subscription\":\"*\","
                            "\"ReqT\":\"0\",\"suspendTimeoutMillis\":\"20000\","
                            "\"bname\":\"" RJ_LOAD_BROKER_NAME "\",\"topic\":\"");
    rj_buf_add_text(fields, puller->conf->topic);
    rj_buf_add_text(fields, "\",\"queueOffset\":\"");
    rj_buf_add_int(fields, queue->queue_offset);
    rj_buf_add_text(fields, "\",\"expressionType\":\"TAG\","
                            "\"subVersion\":\"0\",\"consumerGroup\":\"" RJ_LOAD_GROUP "\"");
    return true;
}

/* The records must be whole, of this queue, and exactly those from `first` up to `end`. */
static rj_status check_records(rj_str records, rj_str topic, int32_t queue_id, int64_t first,
                               int64_t end, rj_error *err)
{
    int64_t expected = first;
    for (; records.size > 0; expected++) {
        struct rj_record record;
        RJ_TRY(rj_record_decode(records, &record, err));
        RJ_TRY(rj_record_verify(records.data, &record, false, err));
        if (!rj_str_equal(record.topic, topic) || record.queue_id != queue_id ||
            record.queue_offset != expected)
            return rj_error_set(err, RJ_ECORRUPT,
                                "got offset %" PRId64 " of queue %d of \"%.*s\" out of place",
                                record.queue_offset, record.queue_id, RJ_SHOW(record.topic));
        records = (rj_str){records.data + record.size_bytes, records.size - record.size_bytes};
    }
    if (expected == first || expected != end)
        return rj_error_set(err, RJ_ECORRUPT,
                            "got %" PRId64 " records, and nextBeginOffset %" PRId64,
                            expected - first, end);
    return RJ_OK;
}

/* A queue that is not made ready again has dropped out of the run. */
static rj_status pull_judge(void *state, const struct rj_load_request *request,
                            const struct rj_command *reply, struct rj_load_verdict *verdict,
                            rj_error *err)
{
    struct puller *puller = state;
    const struct rj_load_conf *conf = puller->conf;
    struct queue *queue = &puller->queues[request->queue_id];
    int32_t code = reply->head.code;
    if (code != RJ_REPLY_SUCCESS && code != RJ_REPLY_PULL_OFFSET_MOVED) {
        verdict->refused = code != RJ_REPLY_PULL_NOT_FOUND;
        return RJ_OK;
    }

    struct rj_reader in = {.command = reply, .err = err};
    int64_t next = rj_need_i64(&in, "nextBeginOffset");
    int64_t min = rj_need_i64(&in, "minOffset");
    int64_t max = rj_need_i64(&in, "maxOffset");
    rj_status rc = in.failed ? RJ_EINVAL : RJ_OK;
    if (rc == RJ_OK && code == RJ_REPLY_SUCCESS)
        rc = check_records(reply->body, rj_str_of(conf->topic), request->queue_id,
                           queue->queue_offset, next, err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "pull of queue %d at offset %" PRId64, request->queue_id,
                             queue->queue_offset);

    if (code == RJ_REPLY_PULL_OFFSET_MOVED) { /* Forwards, it only means that old messages went. */
        verdict->refused = next <= queue->queue_offset;
        if (!verdict->refused)
            make_ready(puller, queue, next);
        return RJ_OK;
    }
    verdict->messages = next - queue->queue_offset;
    puller->pulled += verdict->messages;
    if (next < max)
        make_ready(puller, queue, next);
    else if (conf->count > 0 || conf->duration_ms > 0)
        make_ready(puller, queue, min);
    return RJ_OK;
}

const struct rj_workload rj_pull_workload = {.name = "pull",
                                             .code = RJ_REQ_PULL_MESSAGE,
                                             .open = pull_open,
                                             .next = pull_next,
                                             .judge = pull_judge};
