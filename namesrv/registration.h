/* Reading REGISTER_BROKER: its header, and its body in JSON or in Apache's deflated form. */
#ifndef RJ_NAMESRV_REGISTRATION_H
#define RJ_NAMESRV_REGISTRATION_H

#include "common/json.h"
#include "namesrv/routes.h"
#include "remoting/command.h"

/* `registration` borrows from the rest, and from the command. */
struct rj_decoded_registration {
    struct rj_registration registration;
    json_t *json;
    rj_buf inflated, topics, removed;
};

/* Checks every name and length. Whatever it returns, `out` is to be released. */
rj_status rj_registration_decode(const struct rj_command *command,
                                 struct rj_decoded_registration *out, rj_error *err);
void rj_registration_release(struct rj_decoded_registration *decoded);

/* Parses a DataVersion that stands alone. */
rj_status rj_data_version_parse(rj_str text, struct rj_data_version *out, rj_error *err);

#endif
