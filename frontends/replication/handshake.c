#include "frontends/replication/handshake.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "common/json.h"

/* An introduction is the version, the slave's nonce, the proof, and then JSON. */
enum { VERSION_BYTES = 4, PROOF_BYTES = 32, AT_PROOF = VERSION_BYTES + RJ_NONCE_BYTES };
enum { AT_JSON = AT_PROOF + PROOF_BYTES, JSON_VALUES_MAX = 4 * RJ_EPOCHS_MAX };

#define LOG_OFFSET_MAX (INT64_C(1) << 56)

void rj_greeting_put(rj_buf *out, struct rj_nonces *nonces)
{
    arc4random_buf(nonces->master, RJ_NONCE_BYTES);
    char *at = rj_buf_extend(out, RJ_GREETING_BYTES);
    if (at)
        memcpy(rj_put_32(rj_put_str(at, RJ_GREETING_MAGIC), RJ_PROTOCOL_VERSION), nonces->master,
               RJ_NONCE_BYTES);
}

/* It has the master's highest version, and any master speaks the first too. */
rj_status rj_greeting_take(rj_str greeting, struct rj_nonces *nonces, rj_error *err)
{
    if (greeting.size < RJ_GREETING_BYTES || !rj_str_starts_with(greeting, RJ_GREETING_MAGIC))
        return rj_error_set(err, RJ_ECORRUPT, "it is no master's haListenPort");
    memcpy(nonces->master, greeting.data + RJ_GREETING_BYTES - RJ_NONCE_BYTES, RJ_NONCE_BYTES);
    arc4random_buf(nonces->slave, RJ_NONCE_BYTES);
    return RJ_OK;
}

/* The side is part of it, so that neither can hand the other's proof back. */
static bool prove(const char *secret, bool as_slave, const struct rj_nonces *nonces, rj_str json,
                  unsigned char proof[PROOF_BYTES])
{
    rj_buf text = {0};
    rj_buf_add_text(&text, as_slave ? "S" : "M");
    rj_buf_add(&text, nonces, sizeof *nonces);
    rj_buf_add_str(&text, json);
    bool is_made = !text.failed && HMAC(EVP_sha256(), secret, (int)strlen(secret),
                                        (unsigned char *)text.data, text.size, proof, NULL);
    rj_buf_free(&text);
    return is_made;
}

void rj_introduction_put(rj_buf *out, const struct rj_introduction *own, const char *secret,
                         const struct rj_nonces *nonces)
{
    size_t start = out->size;
    rj_buf_extend(out, AT_JSON);
    rj_json_begin(out);
    rj_json_put_str(out, "group", rj_str_of(own->group));
    rj_json_put_str(out, "address", rj_str_of(own->member.address));
    rj_json_put_int(out, "token", own->member.token);
    rj_json_put_str(out, "role", rj_str_of(rj_role_name(own->role)));
    rj_json_put_bool(out, "compress", own->compresses);
    rj_json_put_int(out, "segmentBytes", own->segment_bytes);
    rj_json_put_int(out, "start", own->start);
    rj_json_put_int(out, "end", own->end);
    rj_json_put_int(out, "digestFrom", own->digest_from);
    rj_json_put_int(out, "commonEnd", own->common_end);
    rj_json_open_array(out, "epochs");
    for (size_t i = 0; i < own->epochs.count; i++) {
        rj_json_put_int(out, NULL, own->epochs.items[i].term);
        rj_json_put_int(out, NULL, own->epochs.items[i].id);
        rj_json_put_int(out, NULL, own->epochs.items[i].start);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
    if (out->failed)
        return;
    char *at = out->data + start;
    memcpy(rj_put_32(at, RJ_PROTOCOL_VERSION), nonces->slave, RJ_NONCE_BYTES);
    out->failed =
        !prove(secret, own->role == RJ_SLAVE, nonces,
               (rj_str){at + AT_JSON, out->size - start - AT_JSON}, (unsigned char *)at + AT_PROOF);
}

static bool get_text(const json_t *json, const char *key, char *out, size_t room)
{
    rj_str text = rj_json_str(json, key);
    if (text.size == 0 || text.size >= room)
        return false;
    *rj_put_str(out, text) = '\0';
    return true;
}

static bool get_epochs(const json_t *list, struct rj_epochs *epochs)
{
    rj_buf numbers = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        rj_buf_add(&numbers, &(int64_t){json_integer_value(json_array_get(list, i))},
                   sizeof(int64_t));
    bool is_sound = !numbers.failed && rj_epochs_set(epochs, RJ_BUF_ITEMS(&numbers, int64_t),
                                                     RJ_BUF_COUNT(&numbers, int64_t));
    rj_buf_free(&numbers);
    return is_sound;
}

static bool get_introduction(const json_t *json, struct rj_introduction *out)
{
    const char *const roles[] = {rj_role_name(RJ_ASYNC_MASTER), rj_role_name(RJ_SYNC_MASTER),
                                 rj_role_name(RJ_SLAVE)};
    out->member.token = rj_json_int(json, "token", 0);
    out->role = rj_json_enum(json, "role", roles, RJ_COUNT(roles), RJ_SLAVE);
    out->compresses = rj_json_bool(json, "compress", false);
    out->segment_bytes = rj_json_int(json, "segmentBytes", 0);
    out->start = rj_json_int(json, "start", -1);
    out->end = rj_json_int(json, "end", -1);
    out->digest_from = rj_json_int(json, "digestFrom", 0);
    out->common_end = rj_json_int(json, "commonEnd", 0);
    return get_text(json, "group", out->group, sizeof out->group) &&
           get_text(json, "address", out->member.address, sizeof out->member.address) &&
           get_epochs(json_object_get(json, "epochs"), &out->epochs) && 0 <= out->start &&
           out->start <= out->end && out->end <= LOG_OFFSET_MAX && 0 <= out->digest_from &&
           out->digest_from <= out->common_end && out->common_end <= out->end;
}

static rj_status check_match(const struct rj_introduction *master,
                             const struct rj_introduction *slave, rj_error *err)
{
    if (master->role == RJ_SLAVE || slave->role != RJ_SLAVE)
        return rj_error_set(err, RJ_EINVAL, "they are not master and slave");
    if (strcmp(master->group, slave->group) != 0)
        return rj_error_set(err, RJ_EINVAL,
                            "the master is %s and the slave %s; give both the same "
                            "brokerClusterName and brokerName",
                            master->group, slave->group);
    if (strcmp(master->member.address, slave->member.address) == 0)
        return rj_error_set(err, RJ_EINVAL, "both call themselves %s; set brokerIP1",
                            slave->member.address);
    if (slave->member.token != 0 && rj_replica_equal(&master->member, &slave->member))
        return rj_error_set(
            err, RJ_EINVAL,
            "one's store is a copy of the other's; give the slave a brokerId of its own");
    if (master->segment_bytes != slave->segment_bytes)
        return rj_error_set(err, RJ_EINVAL,
                            "the master's segments have %" PRId64 " bytes and the slave's %" PRId64
                            "; empty the slave's store, and set its mappedFileSizeCommitLog",
                            master->segment_bytes, slave->segment_bytes);
    return RJ_OK;
}

rj_status rj_introduction_take(rj_str payload, const struct rj_introduction *own,
                               const char *secret, struct rj_nonces *nonces,
                               struct rj_introduction *out, rj_error *err)
{
    bool is_from_slave = own->role != RJ_SLAVE;
    if (payload.size <= AT_JSON || rj_get_u32(payload.data) != RJ_PROTOCOL_VERSION)
        return rj_error_set(err, RJ_EINVAL, "only version %d of the protocol is spoken here",
                            RJ_PROTOCOL_VERSION);
    if (is_from_slave)
        memcpy(nonces->slave, payload.data + VERSION_BYTES, RJ_NONCE_BYTES);
    rj_str text = {payload.data + AT_JSON, payload.size - AT_JSON};
    unsigned char proof[PROOF_BYTES];
    if (!prove(secret, is_from_slave, nonces, text, proof))
        return rj_error_nomem(err);
    if (CRYPTO_memcmp(proof, payload.data + AT_PROOF, PROOF_BYTES) != 0)
        return rj_error_set(err, RJ_EINVAL, "master and slave differ in haSecret");
    json_t *json;
    RJ_TRY(rj_json_parse_within(text, JSON_VALUES_MAX, &json, err));
    bool is_sound = get_introduction(json, out);
    json_decref(json);
    if (!is_sound)
        return rj_error_set(err, RJ_ECORRUPT, "the introduction is malformed");
    return is_from_slave ? check_match(own, out, err) : check_match(out, own, err);
}
