#include "remoting/signature.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

/* Fields that some clients sign and others do not. */
enum { SKIPS_TOKEN = 1, SKIPS_UNIQUE_QUERY = 2 };

void rj_signer_free(struct rj_signer *signer)
{
    EVP_MAC_CTX_free(signer->mac);
    signer->mac = NULL;
}

static bool set_up(struct rj_signer *signer)
{
    char digest[] = "SHA1";
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                               OSSL_PARAM_END};
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    signer->mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    if (signer->mac && !EVP_MAC_CTX_set_params(signer->mac, parameters))
        rj_signer_free(signer);
    return signer->mac;
}

static int by_key(const void *a, const void *b)
{
    rj_str left = ((const struct rj_field *)a)->key, right = ((const struct rj_field *)b)->key;
    int order = memcmp(left.data, right.data, RJ_MIN(left.size, right.size));
    return order != 0 ? order : (int)left.size - (int)right.size;
}

static bool add(struct rj_signer *signer, rj_str text)
{
    return text.size == 0 ||
           EVP_MAC_update(signer->mac, (const unsigned char *)text.data, text.size);
}

bool rj_sign(struct rj_signer *signer, rj_str secret, struct rj_field *fields, size_t count,
             rj_str body, char out[RJ_SIGNATURE_BYTES + 1])
{
    qsort(fields, count, sizeof *fields, by_key);
    bool is_sound =
        (signer->mac || set_up(signer)) &&
        EVP_MAC_init(signer->mac, (const unsigned char *)secret.data, secret.size, NULL);
    for (size_t i = 0; is_sound && i < count; i++)
        is_sound = add(signer, fields[i].value);
    unsigned char digest[SHA_DIGEST_LENGTH];
    size_t size;
    if (!is_sound || !add(signer, body) ||
        !EVP_MAC_final(signer->mac, digest, &size, sizeof digest))
        return false;
    EVP_EncodeBlock((unsigned char *)out, digest, sizeof digest);
    return true;
}

/* Java's binary header may have a field twice. The last counts, here as for the handlers. */
static bool is_overridden(const struct rj_command *request, size_t index)
{
    for (size_t later = index + 1; later < request->field_count; later++) {
        if (rj_str_equal(request->fields[later].key, request->fields[index].key))
            return true;
    }
    return false;
}

static int skip_of(rj_str key)
{
    return rj_str_equal(key, RJ_STR(RJ_TOKEN_FIELD))          ? SKIPS_TOKEN
           : rj_str_equal(key, RJ_STR(RJ_UNIQUE_QUERY_FIELD)) ? SKIPS_UNIQUE_QUERY
                                                              : 0;
}

/* False too if the request lacks a field that is to be skipped: that has been tried. */
static bool sign_request(struct rj_signer *signer, const struct rj_command *request, int skips,
                         rj_str secret, char out[RJ_SIGNATURE_BYTES + 1])
{
    struct rj_field fields[RJ_FIELDS_MAX];
    size_t count = 0;
    int skipped = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        struct rj_field field = request->fields[i];
        int skip = skips & skip_of(field.key);
        skipped |= skip;
        if (!skip && !rj_str_equal(field.key, RJ_STR(RJ_SIGNATURE_FIELD)) &&
            !is_overridden(request, i))
            fields[count++] = field;
    }
    return skipped == skips && rj_sign(signer, secret, fields, count, request->body, out);
}

bool rj_signature_holds(struct rj_signer *signer, const struct rj_command *request, rj_str secret)
{
    rj_str given = rj_command_field(request, RJ_SIGNATURE_FIELD);
    if (given.size != RJ_SIGNATURE_BYTES)
        return false;
    for (int skips = 0; skips <= (SKIPS_TOKEN | SKIPS_UNIQUE_QUERY); skips++) {
        char right[RJ_SIGNATURE_BYTES + 1];
        if (sign_request(signer, request, skips, secret, right) &&
            CRYPTO_memcmp(right, given.data, RJ_SIGNATURE_BYTES) == 0)
            return true;
    }
    return false;
}

/* The fields are read back from a finished copy of the header, as the peer will read them. */
static bool sign_frame(const struct rj_frame *frame, rj_str body, rj_str secret,
                       char out[RJ_SIGNATURE_BYTES + 1])
{
    rj_buf header = {0};
    struct rj_frame copy = {
        .out = &header, .fields_at = frame->fields_at - frame->start, .form = frame->form};
    rj_buf_add(&header, frame->out->data + frame->start, frame->out->size - frame->start);
    rj_frame_end(&copy, RJ_NO_STR);
    struct rj_command request;
    struct rj_signer signer = {0};
    bool is_signed = !header.failed &&
                     rj_command_decode(header.data, header.size, &request, NULL) == RJ_OK &&
                     rj_sign(&signer, secret, request.fields, request.field_count, body, out);
    rj_signer_free(&signer);
    rj_buf_free(&header);
    return is_signed;
}

void rj_frame_end_signed(struct rj_frame *frame, rj_str body,
                         const struct rj_credentials *credentials)
{
    if (*credentials->access_key) {
        char signature[RJ_SIGNATURE_BYTES + 1];
        rj_frame_str(frame, RJ_ACCESS_KEY_FIELD, rj_str_of(credentials->access_key));
        if (!frame->out->failed &&
            sign_frame(frame, body, rj_str_of(credentials->secret), signature))
            rj_frame_str(frame, RJ_SIGNATURE_FIELD, rj_str_of(signature));
        else
            frame->out->failed = true;
    }
    rj_frame_end(frame, body);
}
