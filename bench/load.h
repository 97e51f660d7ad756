/* The parts of the load generator. A workload writes requests and judges their replies; the driver
 * keeps a fixed number of them in flight, on one thread; the report prints what came of it. */
#ifndef RJ_BENCH_LOAD_H
#define RJ_BENCH_LOAD_H

#include "bench/histogram.h"
#include "remoting/address.h"
#include "remoting/command.h"

#define RJ_LOAD_GROUP "load"
#define RJ_LOAD_BROKER_NAME "broker-a" /* Clients send it; a broker does not check it. */

/* A UNIQ_KEY has 32 hex digits, as from an IPv4 client: first the run's, then a serial. */
enum { RJ_LOAD_RUN_DIGITS = 20, RJ_LOAD_SERIAL_DIGITS = 12 };

/* The body of a paced send begins with this, and then its scheduled time on the monotonic clock. */
#define RJ_LOAD_SCHEDULE_MARK RJ_STR("due at: ")

enum {
    RJ_LOAD_JOBS_MAX = 4,
    RJ_LOAD_CONNECTIONS_MAX = 1024, /* Of one job. */
    RJ_LOAD_PULL_MESSAGES = 32,
    RJ_LOAD_CODES_MAX = 32,
};

struct rj_load_conf {
    struct rj_address server;
    const char *topic; /* A valid name, so it needs no escaping. */
    int64_t topics;    /* Unless 0, so many share the sends: "<topic>-0" and on. */
    int64_t queues;
    int64_t body_bytes;
    int64_t batch; /* Messages in a send; 0 for a plain one. */
    int64_t in_flight;
    int64_t connections;
    int64_t count;       /* 0 for no limit. */
    int64_t duration_ms; /* 0 for no limit. */
    int64_t rate_per_s;  /* 0 for no limit. */
    int64_t untimed;     /* So many messages at the start are left out of the latencies. */
    bool coalesce;
    bool spins;
    /* Either makes a send a timer: since the epoch, or since the send. Up to the spread is added.
     */
    int64_t due_ms, delay_ms, spread_ms;
};

struct rj_load_failure {
    int32_t code;
    int64_t count;
    char first_remark[200];
};

/* How long after their times the timed messages were read. */
struct rj_load_lateness {
    rj_histogram late_ns; /* Early ones count as 0. */
    int64_t early_count;
};

struct rj_load_result {
    int64_t requests; /* That succeeded. */
    int64_t messages; /* Acknowledged, or pulled and checked. */
    int64_t elapsed_ns;
    int64_t cpu_ns;           /* The generator's own, for all its jobs. */
    rj_histogram latency_ns;  /* Of the requests that succeeded. */
    rj_histogram delivery_ns; /* From a paced send's scheduled time until it was collected. */
    struct rj_load_lateness lateness;
    size_t failure_count;
    struct rj_load_failure failures[RJ_LOAD_CODES_MAX];
};

struct rj_load_request {
    int64_t due_ns; /* The driver sets this before the workload's `next`. */
    int32_t queue_id;
    int64_t serial;
    rj_str body; /* Lives as long as the workload. */
    bool oneway;
};

struct rj_load_verdict {
    int64_t messages; /* A request has succeeded if it moved any. */
    bool refused;
};

struct rj_workload {
    const char *name;
    bool has_body;
    /* A state for free(), or NULL when memory runs out. */
    void *(*open)(const struct rj_load_conf *conf, struct rj_load_result *result);
    /* Calls rj_load_begin, and adds the members of the next request's extFields. False, with
     * nothing added, if there is nothing to ask until another reply has come. */
    bool (*next)(void *state, rj_buf *fields, struct rj_load_request *request);
    /* An error ends the run: the server's answer was wrong, not a refusal. */
    rj_status (*judge)(void *state, const struct rj_load_request *request,
                       const struct rj_command *reply, struct rj_load_verdict *verdict,
                       rj_error *err);
};

extern const struct rj_workload rj_send_workload, rj_transact_workload;
extern const struct rj_workload rj_pull_workload, rj_collect_workload;

void rj_load_begin(rj_buf *fields, int code);

/* Reads the number that the last `digits` of an id spell. */
bool rj_load_hex_suffix(rj_str text, size_t digits, int64_t *out);

struct rj_load_job {
    const struct rj_workload *workload;
    struct rj_load_conf conf;
    struct rj_load_result result; /* Starts as zeros. */
};

/* Runs the jobs side by side, each until its workload or its time is used up and every reply has
 * come. */
rj_status rj_load_run(struct rj_load_job *jobs, size_t count, rj_error *err);

/* `out` starts empty. */
void rj_load_report(const struct rj_load_job *job, bool json, rj_buf *out);

#endif
