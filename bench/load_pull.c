/* The pull workload: reads each queue from its start and checks every record. Given a count or a
 * duration, it starts a queue again at its end. As in a real consumer, a queue has at most one pull
 * in flight. The fields are those of the 4.9.8 Java pull consumer, which needs no heartbeat.
 *
 * The collect workload waits, with long polls, for the messages of one run of send or transact.
 * Each must come once, and to the queue that it was sent to. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "bench/load.h"
#include "common/bytes.h"
#include "common/clock.h"
#include "remoting/codes.h"

struct queue {
    struct queue *next_ready;
    int64_t queue_offset;
};

struct puller {
    const struct rj_load_conf *conf;
    int64_t pulled;
    struct queue *first_ready, *last_ready;
    /* Only for collecting. */
    uint8_t *seen; /* A bit for each serial. */
    struct rj_load_result *result;
    struct queue queues[];
};

static void make_ready(struct puller *puller, struct queue *queue, int64_t queue_offset)
{
    *queue = (struct queue){.queue_offset = queue_offset};
    *(puller->first_ready ? &puller->last_ready->next_ready : &puller->first_ready) = queue;
    puller->last_ready = queue;
}

static struct puller *new_puller(const struct rj_load_conf *conf, int64_t ready_count,
                                 size_t spare_bytes)
{
    struct puller *puller =
        calloc(1, sizeof *puller + conf->queues * sizeof(struct queue) + spare_bytes);
    if (!puller)
        return NULL;
    puller->conf = conf;
    for (int64_t i = 0; i < ready_count; i++)
        make_ready(puller, &puller->queues[i], 0);
    return puller;
}

static void *pull_open(const struct rj_load_conf *conf, struct rj_load_result *result)
{
    (void)result;
    return new_puller(conf, conf->queues, 0);
}

static void *collect_open(const struct rj_load_conf *conf, struct rj_load_result *result)
{
    struct puller *puller =
        new_puller(conf, RJ_MIN(conf->queues, conf->count), conf->count / 8 + 1);
    if (!puller)
        return NULL;
    puller->seen = (uint8_t *)&puller->queues[conf->queues];
    puller->result = result;
    return puller;
}

static bool pull_next(void *state, rj_buf *fields, struct rj_load_request *request)
{
    struct puller *puller = state;
    struct queue *queue = puller->first_ready;
    if (!queue || (puller->conf->count > 0 && puller->pulled >= puller->conf->count))
        return false;
    puller->first_ready = queue->next_ready;
    request->queue_id = (int32_t)(queue - puller->queues);

    rj_load_begin(fields, RJ_REQ_PULL_MESSAGE);
    rj_buf_add_text(fields, "\"queueId\":\"");
    rj_buf_add_int(fields, request->queue_id);
    rj_buf_add_text(fields, "\",\"maxMsgNums\":\"");
    rj_buf_add_int(fields, RJ_LOAD_PULL_MESSAGES);
    rj_buf_add_text(fields, puller->seen ? "\",\"sysFlag\":\"6" : "\",\"sysFlag\":\"4");
    rj_buf_add_text(fields, "\",\"commitOffset\":\"0\",\"subscription\":\"*\","
                            "\"ReqT\":\"0\",\"suspendTimeoutMillis\":\"20000\","
                            "\"bname\":\"" RJ_LOAD_BROKER_NAME "\",\"topic\":\"");
    rj_buf_add_text(fields, puller->conf->topic);
    rj_buf_add_text(fields, "\",\"queueOffset\":\"");
    rj_buf_add_int(fields, queue->queue_offset);
    rj_buf_add_text(fields, "\",\"expressionType\":\"TAG\","
                            "\"subVersion\":\"0\",\"consumerGroup\":\"" RJ_LOAD_GROUP "\"");
    return true;
}

static int64_t wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void note_delivery(struct puller *puller, rj_str body)
{
    if (body.size < RJ_LOAD_SCHEDULE_MARK.size + 8 ||
        !rj_str_starts_with(body, RJ_LOAD_SCHEDULE_MARK))
        return;
    int64_t due_ns = rj_get_i64(body.data + RJ_LOAD_SCHEDULE_MARK.size), now_ns = rj_monotonic_ns();
    if (due_ns >= 0 && due_ns <= now_ns) /* Or it was sent on another machine. */
        rj_histogram_add(&puller->result->delivery_ns, now_ns - due_ns);
}

static rj_status collect_record(struct puller *puller, const struct rj_record *record,
                                rj_error *err)
{
    rj_str key = rj_properties_find(record->properties, RJ_STR("UNIQ_KEY"));
    int64_t serial;
    if (!rj_load_hex_suffix(key, RJ_LOAD_SERIAL_DIGITS, &serial) || serial >= puller->conf->count ||
        serial % puller->conf->queues != record->queue_id)
        return rj_error_set(err, RJ_ECORRUPT, "message \"%.*s\" was not sent here", RJ_SHOW(key));
    if (puller->seen[serial / 8] & 1U << serial % 8)
        return rj_error_set(err, RJ_ECORRUPT, "message %.*s came twice", RJ_SHOW(key));
    puller->seen[serial / 8] |= 1U << serial % 8;

    int64_t due_ms = rj_properties_int(record->properties, RJ_STR("TIMER_DELIVER_MS"), 0);
    if (due_ms > 0 && due_ms < INT64_MAX / 1000000) {
        int64_t late_ns = wall_ns() - due_ms * 1000000;
        puller->result->lateness.early_count += late_ns < 0;
        rj_histogram_add(&puller->result->lateness.late_ns, RJ_MAX(late_ns, 0));
    } else if (serial >= puller->conf->untimed) {
        note_delivery(puller, record->body);
    }
    return RJ_OK;
}

/* The records must be whole, of this queue, and exactly those from `first` up to `end`. */
static rj_status check_records(struct puller *puller, rj_str records, int32_t queue_id,
                               int64_t first, int64_t end, rj_error *err)
{
    rj_str topic = rj_str_of(puller->conf->topic);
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
        if (puller->seen)
            RJ_TRY(collect_record(puller, &record, err));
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
        /* A long poll that ends empty has waited in vain for a message that is owed. */
        verdict->refused = code != RJ_REPLY_PULL_NOT_FOUND || puller->seen;
        return RJ_OK;
    }

    struct rj_reader in = {.command = reply, .err = err};
    int64_t next = rj_need_i64(&in, "nextBeginOffset");
    int64_t min = rj_need_i64(&in, "minOffset");
    int64_t max = rj_need_i64(&in, "maxOffset");
    rj_status rc = in.failed ? RJ_EINVAL : RJ_OK;
    if (rc == RJ_OK && code == RJ_REPLY_SUCCESS)
        rc = check_records(puller, reply->body, request->queue_id, queue->queue_offset, next, err);
    if (rc != RJ_OK)
        return rj_error_wrap(err, rc, "pull of queue %d at offset %" PRId64, request->queue_id,
                             queue->queue_offset);

    if (code == RJ_REPLY_PULL_OFFSET_MOVED) { /* Forwards, it only means that old messages went. */
        verdict->refused = next <= queue->queue_offset || puller->seen;
        if (!verdict->refused)
            make_ready(puller, queue, next);
        return RJ_OK;
    }
    verdict->messages = next - queue->queue_offset;
    puller->pulled += verdict->messages;
    bool owes_more = next * conf->queues + request->queue_id < conf->count;
    if (puller->seen ? owes_more : next < max)
        make_ready(puller, queue, next);
    else if (!puller->seen && (conf->count > 0 || conf->duration_ms > 0))
        make_ready(puller, queue, min);
    return RJ_OK;
}

const struct rj_workload rj_collect_workload = {
    .name = "collect", .open = collect_open, .next = pull_next, .judge = pull_judge};

const struct rj_workload rj_pull_workload = {
    .name = "pull", .open = pull_open, .next = pull_next, .judge = pull_judge};
