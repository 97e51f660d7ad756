/* What a broker signs its own requests with. */
#ifndef RJ_ACL_CREDENTIALS_H
#define RJ_ACL_CREDENTIALS_H

#include "common/error.h"

enum { RJ_ACCESS_KEY_MAX_BYTES = 128, RJ_SECRET_MAX_BYTES = 256 };

/* With an empty access key, nothing is signed. */
struct rj_credentials {
    char access_key[RJ_ACCESS_KEY_MAX_BYTES + 1];
    char secret[RJ_SECRET_MAX_BYTES + 1];
};

/* Reads Apache's {"accessKey":"...","secretKey":"..."}, or an empty text. `key` is the setting's
 * name, for the error, which quotes none of the text. */
rj_status rj_credentials_parse(const char *key, const char *text, struct rj_credentials *out,
                               rj_error *err);

#endif
