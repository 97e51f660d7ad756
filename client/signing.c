#include "client/signing.h"

#include "common/bytes.h"
#include "remoting/signature.h"

enum { VERSION_4_9_3 = 399 };

static bool take_field(rj_str *rest, struct rj_field *field)
{
    if (rest->size == 0)
        return false;
    field->key = (rj_str){rest->data + 2, rj_get_u16(rest->data)};
    const char *at = field->key.data + field->key.size;
    field->value = (rj_str){at + 4, rj_get_u32(at)};
    size_t size = 6 + field->key.size + field->value.size;
    *rest = (rj_str){rest->data + size, rest->size - size};
    return true;
}

static rj_status sign(const struct rj_request *request, const rj_client_conf *conf,
                      struct rj_head *head, char signature[RJ_SIGNATURE_BYTES + 1], rj_error *err)
{
    struct rj_field fields[RJ_FIELDS_MAX] = {
        {RJ_STR(RJ_ACCESS_KEY_FIELD), rj_str_of(conf->access_key)},
        {RJ_STR(RJ_TOKEN_FIELD), rj_str_of(conf->security_token)},
    };
    size_t count = 2;
    for (rj_str rest = rj_buf_str(&request->fields); take_field(&rest, &fields[count]);) {
        if (rj_str_equal(fields[count].key, RJ_STR(RJ_UNIQUE_QUERY_FIELD)))
            head->version = VERSION_4_9_3;
        else
            count++;
        RJ_ASSERT(count < RJ_FIELDS_MAX);
    }
    struct rj_signer signer = {0};
    bool made =
        rj_sign(&signer, rj_str_of(conf->secret_key), fields, count, request->body, signature);
    rj_signer_free(&signer);
    return made ? RJ_OK : rj_error_set(err, RJ_EIO, "cannot compute the request's HMAC-SHA1");
}

rj_status rj_request_encode(const struct rj_request *request, const rj_client_conf *conf,
                            rj_buf *out, rj_error *err)
{
    if (request->fields.failed)
        return rj_error_nomem(err);
    struct rj_head head = {.code = request->code,
                           .opaque = request->opaque,
                           .version = RJ_VERSION_OURS,
                           .flag = request->oneway ? RJ_FLAG_ONEWAY : 0,
                           .language = RJ_LANGUAGE_OTHER,
                           .form = RJ_FORM_BINARY};
    char signature[RJ_SIGNATURE_BYTES + 1];
    bool signs = *conf->access_key;
    if (signs)
        RJ_TRY(sign(request, conf, &head, signature, err));

    struct rj_frame frame = rj_frame_begin(out, &head, NULL);
    rj_buf_add_str(out, rj_buf_str(&request->fields));
    if (signs) {
        rj_frame_str(&frame, RJ_ACCESS_KEY_FIELD, rj_str_of(conf->access_key));
        if (*conf->security_token)
            rj_frame_str(&frame, RJ_TOKEN_FIELD, rj_str_of(conf->security_token));
        rj_frame_str(&frame, RJ_SIGNATURE_FIELD, rj_str_of(signature));
    }
    size_t size = out->size - frame.start + request->body.size;
    if (size > RJ_FRAME_MAX_BYTES) {
        out->size = frame.start;
        return rj_error_set(err, RJ_ETOOBIG, "a request of %zu bytes is over a frame's 16 MiB",
                            size);
    }
    rj_frame_end(&frame, RJ_NO_STR);
    if (out->failed)
        return rj_error_nomem(err);
    rj_put_32(out->data + frame.start, size - 4);
    return RJ_OK;
}
