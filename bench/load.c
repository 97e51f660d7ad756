/* The remoting load generator's command line. */
#include "bench/load.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

static const char usage[] =
    "Usage: load WORKLOAD HOST:PORT [OPTION]... [+ WORKLOAD HOST:PORT [OPTION]...]...\n"
    "\n"
    "Drives a RocketMQ broker with the requests of the Java client. Only successes count.\n"
    "Up to 4 jobs, joined by +, run side by side on one thread, and each has its own report.\n"
    "\n"
    "  send      sends messages with unique keys and random bodies to each queue in turn\n"
    "  transact  sends them as half messages, and commits each once it is acknowledged\n"
    "  pull      reads each queue, 32 messages a pull, and checks the records\n"
    "  collect   waits for the messages of one such run, in a topic that has no others; checks\n"
    "            that each comes once, and measures how late the timed or paced ones are\n"
    "\n"
    "  --topic=NAME       the topic (load)\n"
    "  --topics=N         send to NAME-0 up to NAME-(N-1) in turn\n"
    "  --queues=N         how many of its queues to use (4)\n"
    "  --body-bytes=N     the size of each body sent (1024)\n"
    "  --batch=N          send batches of N messages\n"
    "  --in-flight=N      requests awaiting a reply, over all connections (256);\n"
    "                     pull has at most one for each queue\n"
    "  --connections=N    (1)\n"
    "  --count=N          stop after N sends, or once N messages are pulled\n"
    "  --duration-ms=N    stop after this long\n"
    "  --rate=N           schedule N requests a second; latency then runs from the scheduled time\n"
    "  --untimed=N        leave the first N messages out of the latencies\n"
    "  --spin             never sleep, so that the generator's own wake-ups are in no latency\n"
    "  --due-ms=N         time each message for N since the epoch\n"
    "  --delay-ms=N       time each message for N after its sending\n"
    "  --spread-ms=N      add a random time below N to either\n"
    "  --coalesce         write all the requests that are due at once, not each by itself\n"
    "  --json             print one JSON object for each job\n"
    "\n"
    "send needs a count or a duration. Without one, pull reads each queue once; with one, over\n"
    "and over. transact and collect need a count, and take no duration. The exit status is 1 if\n"
    "any request failed, and 2 for a bad command line.\n";

enum { BODY_MAX_BYTES = 15 << 20 };

struct arguments {
    struct rj_load_job jobs[RJ_LOAD_JOBS_MAX];
    size_t job_count;
    bool json;
    bool help;
};

static rj_status parse_number(const char *name, int64_t max, int64_t *out, rj_error *err)
{
    if (rj_str_to_int(rj_str_of(optarg), out) && *out >= 1 && *out <= max)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL, "--%s takes a number from 1 to %" PRId64 ", not \"%s\"",
                        name, max, optarg);
}

static rj_status parse_option(const struct option *option, struct arguments *args, rj_error *err)
{
    struct rj_load_conf *conf = &args->jobs[args->job_count].conf;
    switch (option->val) {
    case 'T':
        return parse_number(option->name, 1 << 20, &conf->topics, err);
    case 'B':
        return parse_number(option->name, 1 << 12, &conf->batch, err);
    case 'U':
        return parse_number(option->name, INT64_C(1) << 36, &conf->untimed, err);
    case 'S':
        conf->spins = true;
        return RJ_OK;
    case 'q':
        return parse_number(option->name, 1 << 20, &conf->queues, err);
    case 'b':
        return parse_number(option->name, BODY_MAX_BYTES, &conf->body_bytes, err);
    case 'f':
        return parse_number(option->name, 1 << 16, &conf->in_flight, err);
    case 'c':
        return parse_number(option->name, RJ_LOAD_CONNECTIONS_MAX, &conf->connections, err);
    case 'n':
        return parse_number(option->name, INT64_C(1) << 36, &conf->count, err);
    case 'd':
        return parse_number(option->name, INT32_MAX, &conf->duration_ms, err);
    case 'r':
        return parse_number(option->name, INT32_MAX, &conf->rate_per_s, err);
    case 'u':
        return parse_number(option->name, INT64_C(1) << 43, &conf->due_ms, err);
    case 'l':
        return parse_number(option->name, INT64_C(1) << 40, &conf->delay_ms, err);
    case 's':
        return parse_number(option->name, INT64_C(1) << 40, &conf->spread_ms, err);
    case 't':
        conf->topic = optarg;
        return rj_name_check("topic", rj_str_of(optarg), RJ_TOPIC_MAX_BYTES, err);
    case 'm':
        conf->coalesce = true;
        return RJ_OK;
    case 'j':
        args->json = true;
        return RJ_OK;
    default:
        args->help = true;
        return RJ_OK;
    }
}

static rj_status parse_operands(const char *name, const char *server, struct rj_load_job *job,
                                rj_error *err)
{
    static const struct rj_workload *const workloads[] = {
        &rj_send_workload, &rj_transact_workload, &rj_pull_workload, &rj_collect_workload, NULL};
    for (const struct rj_workload *const *each = workloads; *each; each++) {
        if (strcmp(name, (*each)->name) == 0)
            job->workload = *each;
    }
    if (!job->workload)
        return rj_error_set(err, RJ_EINVAL, "there is no workload \"%s\"", name);

    struct rj_load_conf *conf = &job->conf;
    if (job->workload == &rj_send_workload && conf->count == 0 && conf->duration_ms == 0)
        return rj_error_set(err, RJ_EINVAL, "send needs --count or --duration-ms");
    bool is_counted =
        job->workload == &rj_transact_workload || job->workload == &rj_collect_workload;
    if (is_counted && (conf->count == 0 || conf->duration_ms > 0))
        return rj_error_set(err, RJ_EINVAL, "%s needs --count, and takes no --duration-ms", name);
    if ((conf->batch > 0 || conf->topics > 0) && job->workload != &rj_send_workload)
        return rj_error_set(err, RJ_EINVAL, "--batch and --topics are only for send");
    if (conf->batch * conf->body_bytes > BODY_MAX_BYTES)
        return rj_error_set(err, RJ_EINVAL, "a batch's bodies are over %d bytes", BODY_MAX_BYTES);
    if (conf->due_ms > 0 && conf->delay_ms > 0)
        return rj_error_set(err, RJ_EINVAL, "--due-ms and --delay-ms exclude each other");
    if (!job->workload->has_body)
        conf->in_flight = RJ_MIN(conf->in_flight, conf->queues);
    if (conf->connections > conf->in_flight)
        return rj_error_set(err, RJ_EINVAL, "there are more connections than requests in flight");

    rj_str host;
    int port;
    RJ_TRY(rj_address_split(rj_str_of(server), &host, &port, err));
    return rj_address_resolve(host, port, &conf->server, err);
}

/* argv[0] is not looked at. */
static rj_status parse_job(int argc, char **argv, struct arguments *args, rj_error *err)
{
    static const struct option options[] = {
        {"topic", required_argument, NULL, 't'},
        {"topics", required_argument, NULL, 'T'},
        {"batch", required_argument, NULL, 'B'},
        {"untimed", required_argument, NULL, 'U'},
        {"spin", no_argument, NULL, 'S'},
        {"queues", required_argument, NULL, 'q'},
        {"body-bytes", required_argument, NULL, 'b'},
        {"in-flight", required_argument, NULL, 'f'},
        {"connections", required_argument, NULL, 'c'},
        {"count", required_argument, NULL, 'n'},
        {"duration-ms", required_argument, NULL, 'd'},
        {"rate", required_argument, NULL, 'r'},
        {"due-ms", required_argument, NULL, 'u'},
        {"delay-ms", required_argument, NULL, 'l'},
        {"spread-ms", required_argument, NULL, 's'},
        {"coalesce", no_argument, NULL, 'm'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct rj_load_job *job = &args->jobs[args->job_count];
    job->conf = (struct rj_load_conf){
        .topic = "load", .queues = 4, .body_bytes = 1024, .in_flight = 256, .connections = 1};
    optind = 0;
    for (int found, which; (found = getopt_long(argc, argv, "", options, &which)) != -1;) {
        if (found == '?')
            return rj_error_set(err, RJ_EINVAL, "bad option");
        RJ_TRY(parse_option(&options[which], args, err));
    }
    if (args->help)
        return RJ_OK;
    if (argc - optind != 2)
        return rj_error_set(err, RJ_EINVAL, "a workload and a server are expected");
    return parse_operands(argv[optind], argv[optind + 1], job, err);
}

static rj_status parse_arguments(int argc, char **argv, struct arguments *args, rj_error *err)
{
    for (int first = 0, end; first < argc; first = end, args->job_count++) {
        for (end = first + 1; end < argc && strcmp(argv[end], "+") != 0;)
            end++;
        if (args->job_count == RJ_LOAD_JOBS_MAX)
            return rj_error_set(err, RJ_EINVAL, "there are over %d jobs", RJ_LOAD_JOBS_MAX);
        argv[first] = argv[0];
        RJ_TRY(parse_job(end - first, argv + first, args, err));
    }
    return RJ_OK;
}

static bool print_report(const struct rj_load_job *job, bool json)
{
    rj_buf out = {0};
    rj_load_report(job, json, &out);
    bool printed = !out.failed && fwrite(out.data, out.size, 1, stdout) == 1 && fflush(stdout) == 0;
    rj_buf_free(&out);
    if (!printed)
        perror("load: print the report");
    return printed;
}

int main(int argc, char **argv)
{
    struct arguments args = {0};
    rj_error err;
    if (parse_arguments(argc, argv, &args, &err) != RJ_OK) {
        fprintf(stderr, "load: %s; see --help\n", err.text);
        return 2;
    }
    if (args.help)
        return fputs(usage, stdout) == EOF;

    if (rj_load_run(args.jobs, args.job_count, &err) != RJ_OK) {
        fprintf(stderr, "load: %s\n", err.text);
        return 1;
    }
    bool failed = false;
    for (size_t i = 0; i < args.job_count; i++)
        failed |= !print_report(&args.jobs[i], args.json) || args.jobs[i].result.failure_count > 0;
    return failed;
}
