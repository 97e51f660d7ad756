/* The requests that the broker serves: where each one's handler runs, and who may ask. */
#ifndef RJ_NATIVE_REQUESTS_H
#define RJ_NATIVE_REQUESTS_H

#include "frontends/native/grants.h"
#include "frontends/native/session.h"

enum rj_venue {
    RJ_ON_LOOP,
    RJ_ON_WORKER,
    RJ_ON_WORKER_IN_TURN, /* No later request overtakes it. */
};

struct rj_request_row {
    int code;
    enum rj_venue venue;
    rj_handler *handle;
    struct rj_grant grant;
    /* If `handle` refuses for this reason, `provide` runs on a worker and `handle` runs again.
     * After RJ_REFUSED_WOULD_BLOCK, `provide` answers in its place. */
    rj_refusal lack;
    rj_handler *provide;
};

/* NULL for a code that is not served. */
const struct rj_request_row *rj_request_row(int code);

#endif
