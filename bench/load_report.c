/* A run's settings and results, as "name value" lines or as one JSON object with the same names. */
#include <inttypes.h>
#include <stdio.h>

#include "bench/load.h"

struct report {
    rj_buf *out;
    bool json;
};

static rj_buf *add_name(const struct report *report, const char *name)
{
    if (report->json)
        rj_buf_printf(report->out, "%s\"%s\": ", report->out->size ? ", " : "{", name);
    else
        rj_buf_printf(report->out, "%s%-20s", report->out->size ? "\n" : "", name);
    return report->out;
}

static void add_text(const struct report *report, const char *name, const char *text)
{
    rj_buf_printf(add_name(report, name), report->json ? "\"%s\"" : "%s", text);
}

static void add_int(const struct report *report, const char *name, int64_t value)
{
    rj_buf_add_int(add_name(report, name), value);
}

static void add_real(const struct report *report, const char *name, int decimals, double value)
{
    rj_buf_printf(add_name(report, name), "%.*f", decimals, value);
}

static void add_settings(const struct report *report, const struct rj_workload *workload,
                         const struct rj_load_conf *conf)
{
    struct rj_address_text server;
    add_text(report, "workload", workload->name);
    add_text(report, "server", rj_address_format(&conf->server, &server));
    add_text(report, "topic", conf->topic);
    if (conf->topics > 0)
        add_int(report, "topics", conf->topics);
    add_int(report, "queues", conf->queues);
    if (conf->batch > 0)
        add_int(report, "batch", conf->batch);
    if (workload->has_body)
        add_int(report, "body_bytes", conf->body_bytes);
    else
        add_int(report, "messages_per_pull", RJ_LOAD_PULL_MESSAGES);
    add_int(report, "in_flight", conf->in_flight);
    add_int(report, "connections", conf->connections);
    add_text(report, "writes", conf->coalesce ? "coalesced" : "one per request");
    add_int(report, "count", conf->count);
    add_int(report, "duration_ms", conf->duration_ms);
    if (conf->rate_per_s > 0)
        add_int(report, "rate_per_s", conf->rate_per_s);
    if (conf->due_ms > 0 || conf->delay_ms > 0) {
        add_int(report, conf->due_ms > 0 ? "due_ms" : "delay_ms", conf->due_ms + conf->delay_ms);
        add_int(report, "spread_ms", conf->spread_ms);
    }
}

static void add_percentiles(const struct report *report, const char *prefix,
                            const rj_histogram *values_ns)
{
    static const struct {
        const char *name;
        double percent;
    } percentiles[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p999", 99.9}, {"max", 100}};
    for (size_t i = 0; i < RJ_COUNT(percentiles); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%s_us", prefix, percentiles[i].name);
        int64_t ns = rj_histogram_percentile(values_ns, percentiles[i].percent);
        add_real(report, name, 1, (double)ns / 1e3);
    }
}

static void add_failures(const struct report *report, const struct rj_load_result *result)
{
    rj_buf *out = add_name(report, "failures");
    rj_buf_add_text(out, report->json ? "{" : result->failure_count ? "" : "none");
    for (size_t i = 0; i < result->failure_count; i++) {
        const struct rj_load_failure *failure = &result->failures[i];
        rj_buf_printf(out,
                      report->json ? "%s\"%d\": {\"count\": %" PRId64 ", \"first_remark\": "
                                   : "%scode %d: %" PRId64 ", first ",
                      i ? ", " : "", failure->code, failure->count);
        rj_buf_add_quoted(out, rj_str_of(failure->first_remark));
        rj_buf_add_text(out, report->json ? "}" : "");
    }
    rj_buf_add_text(out, report->json ? "}" : "");
}

void rj_load_report(const struct rj_load_job *job, bool json, rj_buf *out)
{
    const struct rj_load_result *result = &job->result;
    const struct report report = {out, json};
    double elapsed_s = (double)result->elapsed_ns / 1e9;

    add_settings(&report, job->workload, &job->conf);
    add_int(&report, "requests", result->requests);
    add_int(&report, "messages", result->messages);
    add_failures(&report, result);
    add_real(&report, "elapsed_s", 6, elapsed_s);
    add_real(&report, "generator_cpu_s", 6, (double)result->cpu_ns / 1e9);
    add_real(&report, "messages_per_s", 0, (double)result->messages / elapsed_s);
    add_percentiles(&report, "latency", &result->latency_ns);
    if (result->delivery_ns.count > 0)
        add_percentiles(&report, "delivery", &result->delivery_ns);
    if (result->lateness.late_ns.count > 0) {
        add_int(&report, "timers", result->lateness.late_ns.count);
        add_int(&report, "early", result->lateness.early_count);
        add_percentiles(&report, "lateness", &result->lateness.late_ns);
    }
    rj_buf_add_text(out, json ? "}\n" : "\n");
}
