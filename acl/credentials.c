#include "acl/credentials.h"

#include "common/bytes.h"
#include "common/json.h"

static bool take(const json_t *object, const char *member, char *out, size_t max_bytes)
{
    rj_str value = rj_json_str(object, member);
    if (value.size == 0 || value.size > max_bytes)
        return false;
    rj_put_str(out, value);
    return true;
}

rj_status rj_credentials_parse(const char *key, const char *text, struct rj_credentials *out,
                               rj_error *err)
{
    *out = (struct rj_credentials){0};
    if (!*text)
        return RJ_OK;
    json_t *object = json_loads(text, 0, NULL);
    bool is_sound = take(object, "accessKey", out->access_key, RJ_ACCESS_KEY_MAX_BYTES) &&
                    take(object, "secretKey", out->secret, RJ_SECRET_MAX_BYTES);
    json_decref(object);
    if (is_sound)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL,
                        "%s must be {\"accessKey\":\"KEY\",\"secretKey\":\"SECRET\"}, with at most "
                        "%d and %d bytes",
                        key, RJ_ACCESS_KEY_MAX_BYTES, RJ_SECRET_MAX_BYTES);
}
