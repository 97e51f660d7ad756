/* Pulls. One is answered at once from memory if it can be. Otherwise it goes to a reader thread,
 * if it needs the disk; or is parked until a message that it wants arrives, if it may wait. */
#ifndef RJ_CORE_PULL_H
#define RJ_CORE_PULL_H

#include "frontends/core/fences.h"
#include "frontends/core/progress.h"
#include "storage/fetch.h"

enum {
    RJ_PULLS_PER_CLIENT_MAX = 131072,
    /* Once a lane has this many waiting, each of its clients may have only a few. */
    RJ_PULLS_PER_LANE_MAX = 2 * RJ_PULLS_PER_CLIENT_MAX,
    RJ_PULLS_PER_CLIENT_MIN = 256,
    RJ_PULL_HOLD_MAX_MS = 600000,
};

struct rj_pull_request {
    struct rj_place place;
    int64_t queue_offset;
    int32_t max_count;
    int64_t max_bytes;
    int64_t hold_ms;       /* How long it may wait for a message. */
    int64_t commit_offset; /* Committed first, unless negative. */
    /* The filter is either given here, or is that of the client's heartbeats. */
    bool has_expression;
    rj_str expression_type, expression;
    int64_t subscription_version;
    bool type_is_unreliable; /* This client says TAG though it subscribes by SQL92. */
};

enum rj_pull_outcome {
    RJ_PULL_FOUND,
    RJ_PULL_NO_MATCH,  /* Messages were passed over; go on at once from the next offset. */
    RJ_PULL_AT_END,    /* Nothing new. */
    RJ_PULL_TOO_EARLY, /* The offset has expired. */
    RJ_PULL_TOO_LATE,  /* The queue has not reached the offset. */
    RJ_PULL_RESET,     /* The group has been moved to the next offset. */
};

struct rj_pulled {
    rj_refusal refusal;
    const char *why;
    enum rj_pull_outcome outcome;
    struct rj_range range;
    int64_t next_offset;
    int64_t next_broker_id;
    rj_str records;
};

/* Unless it refuses, on_pulled follows, possibly from inside this call.
 * RJ_REFUSED_NO_GROUP may be mended by rj_groups_ensure. */
rj_refusal rj_pull(rj_client *client, const struct rj_pull_request *request, rj_ticket ticket,
                   rj_error *err);

/* The client is no longer congested. */
void rj_pulls_resume(rj_client *client);

/* Has the client's waiting pulls of that course look again. */
void rj_pulls_wake(rj_client *client, struct rj_course course);

/* For the lane. */
void rj_pulls_expire(rj_lane *lane, int64_t now_ms);
void rj_pulls_cancel(rj_client *client);

#endif
