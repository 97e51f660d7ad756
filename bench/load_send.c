/* The send and transact workloads: one message or batch a request, to each queue in turn. A plain
 * send has the order and spelling in which the 4.9.8 Java producer writes a message with a tag and
 * a key. */
#include <stdlib.h>

#include "bench/load.h"
#include "common/bytes.h"
#include "common/clock.h"
#include "remoting/codes.h"

enum {
    /* Bodies are cut from random bytes, and recur only far beyond the window of lz4 or zlib. */
    NOISE_BYTES = 1 << 20,
    KEY_DIGITS = 24, /* KEYS is the end of UNIQ_KEY. */
    LOG_OFFSET_DIGITS = 16,
    PART_FIXED_BYTES = 22, /* Of a message in a batch. */
    PART_PROPERTIES_MAX_BYTES = 128,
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
    char *payload; /* Room for a body that is not just noise. */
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
    size_t payload_bytes =
        RJ_MAX(conf->batch, 1) * (PART_FIXED_BYTES + conf->body_bytes + PART_PROPERTIES_MAX_BYTES);
    struct sender *sender = calloc(1, sizeof *sender + conf->in_flight * sizeof(struct half) +
                                          noise_bytes + payload_bytes);
    if (!sender)
        return NULL;
    sender->conf = conf;
    sender->noise = (char *)&sender->halves[conf->in_flight];
    sender->payload = sender->noise + noise_bytes;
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

static rj_str noise_of(const struct sender *sender, int64_t serial)
{
    size_t size = (size_t)sender->conf->body_bytes;
    return (rj_str){sender->noise + (size_t)serial * (size + 1) % NOISE_BYTES, size};
}

static rj_str body_of(struct sender *sender, const struct rj_load_request *request)
{
    rj_str body = noise_of(sender, request->serial);
    if (sender->conf->rate_per_s == 0 || body.size < RJ_LOAD_SCHEDULE_MARK.size + 8)
        return body;
    rj_put_str(sender->payload, body);
    rj_put_64(rj_put_str(sender->payload, RJ_LOAD_SCHEDULE_MARK), (uint64_t)request->due_ns);
    return (rj_str){sender->payload, body.size};
}

static rj_str key_of(const struct sender *sender)
{
    return (rj_str){sender->id + sizeof sender->id - KEY_DIGITS, KEY_DIGITS};
}

/* Each message has its size, three words of zeros, and its body and properties with their sizes. */
static rj_str batch_of(struct sender *sender, int64_t first_serial)
{
    char *at = sender->payload;
    for (int64_t serial = first_serial; serial < first_serial + sender->conf->batch; serial++) {
        set_serial(sender, serial);
        rj_str body = noise_of(sender, serial);
        char *part = at, *properties = rj_put_str(rj_put_32(part + 16, body.size), body) + 2;
        at = rj_put_str(rj_put_str(properties, RJ_STR("KEYS\1")), key_of(sender));
        at = rj_put_str(at, RJ_STR("\2UNIQ_KEY\1"));
        at = rj_put_str(at, (rj_str){sender->id, sizeof sender->id});
        at = rj_put_str(at, RJ_STR("\2WAIT\1true\2TAGS\1TagA"));
        rj_put_16(properties - 2, (uint16_t)(at - properties));
        rj_put_32(part, (uint32_t)(at - part));
    }
    return (rj_str){sender->payload, (size_t)(at - sender->payload)};
}

static void add_properties(struct sender *sender, bool is_half, int64_t now_ms, rj_buf *fields)
{
    const struct rj_load_conf *conf = sender->conf;
    rj_buf_add_text(fields, "KEYS\\u0001");
    rj_buf_add_str(fields, key_of(sender));
    rj_buf_add_text(fields, "\\u0002UNIQ_KEY\\u0001");
    rj_buf_add(fields, sender->id, sizeof sender->id);
    if (conf->due_ms > 0 || conf->delay_ms > 0)
        add_timer(sender, now_ms, fields);
    if (is_half)
        rj_buf_add_text(fields, "\\u0002TRAN_MSG\\u0001true\\u0002PGROUP\\u0001" RJ_LOAD_GROUP);
    rj_buf_add_text(fields, "\\u0002WAIT\\u0001true\\u0002TAGS\\u0001TagA");
}

static bool add_send(struct sender *sender, bool is_half, rj_buf *fields,
                     struct rj_load_request *request)
{
    const struct rj_load_conf *conf = sender->conf;
    if (conf->count > 0 && sender->sent == conf->count)
        return false;
    int64_t turn = sender->sent++, now_ms = rj_wall_ms();
    bool is_batch = conf->batch > 0;
    request->queue_id = (int32_t)(turn / RJ_MAX(conf->topics, 1) % conf->queues);
    request->serial = is_batch ? turn * conf->batch : turn;
    request->body = is_batch ? batch_of(sender, request->serial) : body_of(sender, request);
    set_serial(sender, request->serial);

    rj_load_begin(fields, is_batch ? RJ_REQ_SEND_BATCH_MESSAGE : RJ_REQ_SEND_MESSAGE_V2);
    rj_buf_add_text(fields, "\"a\":\"" RJ_LOAD_GROUP "\",\"b\":\"");
    rj_buf_add_text(fields, conf->topic);
    if (conf->topics > 0) {
        rj_buf_add_text(fields, "-");
        rj_buf_add_int(fields, turn % conf->topics);
    }
    rj_buf_add_text(fields, "\",\"c\":\"TBW102\",\"d\":\"4\",\"e\":\"");
    rj_buf_add_int(fields, request->queue_id);
    rj_buf_add_text(fields, is_half ? "\",\"f\":\"4\",\"g\":\"" : "\",\"f\":\"0\",\"g\":\"");
    rj_buf_add_int(fields, now_ms);
    rj_buf_add_text(fields, "\",\"h\":\"0\",\"i\":\"");
    if (is_batch)
        rj_buf_add_text(fields, "WAIT\\u0001true");
    else
        add_properties(sender, is_half, now_ms, fields);
    rj_buf_add_text(fields, "\",\"j\":\"0\",\"k\":\"false\",\"m\":\"");
    rj_buf_add_text(fields, is_batch ? "true" : "false");
    rj_buf_add_text(fields, "\",\"n\":\"" RJ_LOAD_BROKER_NAME "\"");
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
    const struct sender *sender = state;
    (void)request, (void)err;
    verdict->refused = reply->head.code != RJ_REPLY_SUCCESS;
    verdict->messages = verdict->refused ? 0 : RJ_MAX(sender->conf->batch, 1);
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
    request->oneway = true;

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
