/* The send and transact workloads: one message a request, to each queue in turn. A plain send has
 * the order and spelling in which the 4.9.8 Java producer writes a message with a tag and a key. */
#include <stdlib.h>

#include "bench/load.h"
#include "common/clock.h"
#include "remoting/codes.h"

enum {
    /* Bodies are cut from random bytes, and recur only far beyond the window of lz4 or zlib. */
    NOISE_BYTES = 1 << 20,
    KEY_DIGITS = 24, /* KEYS is the end of UNIQ_KEY. */
    LOG_OFFSET_DIGITS = 16,
};

struct half {
    int64_t serial, log_offset, queue_offset;
};

struct sender {
    const struct rj_load_conf *conf;
    int64_t sent;
    char id[RJ_LOAD_RUN_DIGITS + RJ_LOAD_SERIAL_DIGITS];
    unsigned short random[3];
    char *noise;
    int64_t acknowledged, committed;
    struct half halves[]; /* A ring of those between the two, with a place for each in flight. */
};

static void put_hex(char *out, int digits, uint64_t value)
{
    for (; digits-- > 0; value >>= 4)
        out[digits] = "0123456789ABCDEF"[value & 15];
}

bool rj_load_hex_suffix(rj_str text, size_t digits, int64_t *out)
{
    if (text.size < digits)
        return false;
    uint64_t value = 0;
    for (size_t i = text.size - digits; i < text.size; i++) {
        char digit = text.data[i];
        if ((digit < '0' || digit > '9') && (digit < 'A' || digit > 'F'))
            return false;
        value = value << 4 | (unsigned)(digit <= '9' ? digit - '0' : digit - 'A' + 10);
    }
    *out = (int64_t)value;
    return true;
}

static void *send_open(const struct rj_load_conf *conf, struct rj_load_result *result)
{
    (void)result;
    size_t noise_bytes = NOISE_BYTES + conf->body_bytes;
    struct sender *sender =
        calloc(1, sizeof *sender + conf->in_flight * sizeof(struct half) + noise_bytes);
    if (!sender)
        return NULL;
    sender->conf = conf;
    sender->noise = (char *)&sender->halves[conf->in_flight];
    arc4random_buf(sender->noise, noise_bytes);
    arc4random_buf(sender->random, sizeof sender->random);
    for (int i = 0; i < RJ_LOAD_RUN_DIGITS; i++)
        put_hex(&sender->id[i], 1, arc4random());
    return sender;
}

static void set_serial(struct sender *sender, int64_t serial)
{
    put_hex(sender->id + RJ_LOAD_RUN_DIGITS, RJ_LOAD_SERIAL_DIGITS, serial);
}

static void add_timer(struct sender *sender, int64_t now_ms, rj_buf *fields)
{
    const struct rj_load_conf *conf = sender->conf;
    int64_t due_ms = conf->due_ms > 0 ? conf->due_ms : now_ms + conf->delay_ms;
    rj_buf_add_text(fields, "\\u0002TIMER_DELIVER_MS\\u0001");
    rj_buf_add_int(fields, due_ms + (int64_t)(erand48(sender->random) * (double)conf->spread_ms));
}

static bool add_send(struct sender *sender, bool is_half, rj_buf *fields,
                     struct rj_load_request *request)
{
    const struct rj_load_conf *conf = sender->conf;
    if (conf->count > 0 && sender->sent == conf->count)
        return false;
    int64_t serial = sender->sent++, now_ms = rj_wall_ms();
    set_serial(sender, serial);
    *request = (struct rj_load_request){
        .queue_id = (int32_t)(serial % conf->queues),
        .serial = serial,
        .body = {sender->noise + serial * (conf->body_bytes + 1) % NOISE_BYTES, conf->body_bytes}};

    rj_load_begin(fields, RJ_REQ_SEND_MESSAGE_V2);
    rj_buf_add_text(fields, "\"a\":\"" RJ_LOAD_GROUP "\",\"b\":\"");
    rj_buf_add_text(fields, conf->topic);
    rj_buf_add_text(fields, "\",\"c\":\"TBW102\",\"d\":\"4\",\"e\":\"");
    rj_buf_add_int(fields, request->queue_id);
    rj_buf_add_text(fields, is_half ? "\",\"f\":\"4\",\"g\":\"" : "\",\"f\":\"0\",\"g\":\"");
    rj_buf_add_int(fields, now_ms);
    rj_buf_add_text(fields, "\",\"h\":\"0\",\"i\":\"KEYS\\u0001");
    rj_buf_add(fields, sender->id + sizeof sender->id - KEY_DIGITS, KEY_DIGITS);
    rj_buf_add_text(fields, "\\u0002UNIQ_KEY\\u0001");
    rj_buf_add(fields, sender->id, sizeof sender->id);
    if (conf->due_ms > 0 || conf->delay_ms > 0)
        add_timer(sender, now_ms, fields);
    if (is_half)
        rj_buf_add_text(fields, "\\u0002TRAN_MSG\\u0001true\\u0002PGROUP\\u0001" RJ_LOAD_GROUP);
    rj_buf_add_text(fields, "\\u0002WAIT\\u0001true\\u0002TAGS\\u0001TagA\",\"j\":\"0\","
                            "\"k\":\"false\",\"m\":\"false\",\"n\":\"" RJ_LOAD_BROKER_NAME "\"");
    return true;
}

static bool send_next(void *state, rj_buf *fields, struct rj_load_request *request)
{
    return add_send(state, false, fields, request);
}

static rj_status send_judge(void *state, const struct rj_load_request *request,
                            const struct rj_command *reply, struct rj_load_verdict *verdict,
                            rj_error *err)
{
    (void)state, (void)request, (void)err;
    verdict->refused = reply->head.code != RJ_REPLY_SUCCESS;
    verdict->messages = !verdict->refused;
    return RJ_OK;
}

/* As in the Java client, a commit follows its half's acknowledgement and gets no reply. */
static bool transact_next(void *state, rj_buf *fields, struct rj_load_request *request)
{
    struct sender *sender = state;
    if (sender->committed == sender->acknowledged)
        return add_send(sender, true, fields, request);
    const struct half *half = &sender->halves[sender->committed++ % sender->conf->in_flight];
    set_serial(sender, half->serial);
    *request = (struct rj_load_request){.oneway = true};

    rj_load_begin(fields, RJ_REQ_END_TRANSACTION);
    rj_buf_add_text(fields, "\"producerGroup\":\"" RJ_LOAD_GROUP "\",\"commitLogOffset\":\"");
    rj_buf_add_int(fields, half->log_offset);
    rj_buf_add_text(fields, "\",\"bname\":\"" RJ_LOAD_BROKER_NAME "\",\"msgId\":\"");
    rj_buf_add(fields, sender->id, sizeof sender->id);
    rj_buf_add_text(fields, "\",\"tranStateTableOffset\":\"");
    rj_buf_add_int(fields, half->queue_offset);
    rj_buf_add_text(fields, "\",\"commitOrRollback\":\"8\",\"fromTransactionCheck\":\"false\"");
    return true;
}

static rj_status transact_judge(void *state, const struct rj_load_request *request,
                                const struct rj_command *reply, struct rj_load_verdict *verdict,
                                rj_error *err)
{
    struct sender *sender = state;
    RJ_TRY(send_judge(state, request, reply, verdict, err));
    if (verdict->refused)
        return RJ_OK;
    struct rj_reader in = {.command = reply, .err = err};
    struct half half = {.serial = request->serial, .queue_offset = rj_need_i64(&in, "queueOffset")};
    rj_str id = rj_need_str(&in, "msgId");
    if (in.failed)
        return RJ_EINVAL;
    if (!rj_load_hex_suffix(id, LOG_OFFSET_DIGITS, &half.log_offset))
        return rj_error_set(err, RJ_EINVAL, "\"%.*s\" is no offset id", RJ_SHOW(id));
    sender->halves[sender->acknowledged++ % sender->conf->in_flight] = half;
    return RJ_OK;
}

const struct rj_workload rj_transact_workload = {.name = "transact",
                                                 .has_body = true,
                                                 .open = send_open,
                                                 .next = transact_next,
                                                 .judge = transact_judge};

const struct rj_workload rj_send_workload = {
    .name = "send", .has_body = true, .open = send_open, .next = send_next, .judge = send_judge};
