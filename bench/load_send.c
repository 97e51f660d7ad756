/* The send workload: one message a request, to each queue in turn. Fields and properties have the
 * order and spelling in which the 4.9.8 Java producer writes a message with a tag and a key. */
#include <stdlib.h>

#include "bench/load.h"
#include "common/clock.h"
#include "remoting/codes.h"

enum {
    /* Bodies are cut from random bytes, and recur only far beyond the window of lz4 or zlib. */
    NOISE_BYTES = 1 << 20,
    /* A UNIQ_KEY has 32 hex digits, as from an IPv4 client: first the run's, then a serial. */
    RUN_DIGITS = 20,
    SERIAL_DIGITS = 12,
    KEY_DIGITS = 24, /* KEYS is the end of it. */
};

struct sender {
    const struct rj_load_conf *conf;
    int64_t sent;
    char id[RUN_DIGITS + SERIAL_DIGITS];
    char noise[];
};

static void put_hex(char *out, int digits, uint64_t value)
{
    for (; digits-- > 0; value >>= 4)
        out[digits] = "0123456789ABCDEF"[value & 15];
}

static void *send_open(const struct rj_load_conf *conf)
{
    size_t noise_bytes = NOISE_BYTES + conf->body_bytes;
    struct sender *sender = calloc(1, sizeof *sender + noise_bytes);
    if (!sender)
        return NULL;
    sender->conf = conf;
    arc4random_buf(sender->noise, noise_bytes);
    for (int i = 0; i < RUN_DIGITS; i++)
        put_hex(&sender->id[i], 1, arc4random());
    return sender;
}

static bool send_next(void *state, rj_buf *fields, struct rj_load_request *request)
{
    struct sender *sender = state;
    const struct rj_load_conf *conf = sender->conf;
    if (conf->count > 0 && sender->sent == conf->count)
        return false;
    int64_t serial = sender->sent++;
    put_hex(sender->id + RUN_DIGITS, SERIAL_DIGITS, serial);
    request->queue_id = (int32_t)(serial % conf->queues);
    request->body =
        (rj_str){sender->noise + serial * (conf->body_bytes + 1) % NOISE_BYTES, conf->body_bytes};

    rj_buf_add_text(fields, "\"a\":\"" RJ_LOAD_GROUP "\",\"b\":\"");
    rj_buf_add_text(fields, conf->topic);
    rj_buf_add_text(fields, "\",\"c\":\"TBW102\",\"d\":\"4\",\"e\":\"");
    rj_buf_add_int(fields, request->queue_id);
    rj_buf_add_text(fields, "\",\"f\":\"0\",\"g\":\"");
    rj_buf_add_int(fields, rj_wall_ms());
    rj_buf_add_text(fields, "\",\"h\":\"0\",\"i\":\"KEYS\\u0001");
    rj_buf_add(fields, sender->id + sizeof sender->id - KEY_DIGITS, KEY_DIGITS);
    rj_buf_add_text(fields, "\\u0002UNIQ_KEY\\u0001");
    rj_buf_add(fields, sender->id, sizeof sender->id);
    rj_buf_add_text(fields, "\\u0002WAIT\\u0001true\\u0002TAGS\\u0001TagA\",\"j\":\"0\","
                            "\"k\":\"false\",\"m\":\"false\",\"n\":\"" RJ_LOAD_BROKER_NAME "\"");
    return true;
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

const struct rj_workload rj_send_workload = {.name = "send",
                                             .code = RJ_REQ_SEND_MESSAGE_V2,
                                             .has_body = true,
                                             .open = send_open,
                                             .next = send_next,
                                             .judge = send_judge};
