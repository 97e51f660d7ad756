/* Apache's signature of a request: the HMAC-SHA1, in Base64, of its fields' values in the order of
 * their keys, and of its body. */
#ifndef RJ_REMOTING_SIGNATURE_H
#define RJ_REMOTING_SIGNATURE_H

#include "acl/credentials.h"
#include "remoting/frame.h"

enum { RJ_SIGNATURE_BYTES = 28 };

#define RJ_ACCESS_KEY_FIELD "AccessKey"
#define RJ_SIGNATURE_FIELD "Signature"
#define RJ_TOKEN_FIELD "SecurityToken"
/* Apache 4.9 never counts this field as signed, and 5.x does not for clients up to 4.9.3. */
#define RJ_UNIQUE_QUERY_FIELD "_UNIQUE_KEY_QUERY"

/* Saves one thread setting OpenSSL up for each request. All zeros is a fresh one. */
struct rj_signer {
    struct evp_mac_ctx_st *mac;
};

void rj_signer_free(struct rj_signer *signer);

/* Sorts `fields`, whose keys must differ. False if OpenSSL fails. */
bool rj_sign(struct rj_signer *signer, rj_str secret, struct rj_field *fields, size_t count,
             rj_str body, char out[RJ_SIGNATURE_BYTES + 1]);

/* Whether the request has the signature for `secret`, compared in constant time. */
bool rj_signature_holds(struct rj_signer *signer, const struct rj_command *request, rj_str secret);

/* rj_frame_end for a request, which is signed unless the access key is empty. A failure leaves the
 * buffer failed. */
void rj_frame_end_signed(struct rj_frame *frame, rj_str body,
                         const struct rj_credentials *credentials);

#endif
