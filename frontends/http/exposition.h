/* Writes Prometheus's text format, version 0.0.4. A lack of memory shows in the output's `failed`.
 */
#ifndef RJ_HTTP_EXPOSITION_H
#define RJ_HTTP_EXPOSITION_H

#include "common/buf.h"
#include "common/latencies.h"

#define RJ_EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct rj_label {
    const char *name;
    rj_str value; /* Any bytes. */
};
#define RJ_LABELS(...) ((const struct rj_label[]){__VA_ARGS__, {.name = NULL}})

/* Set the first fields, and zero the rest. */
struct rj_exposition {
    rj_buf *out;
    const struct rj_label *labels; /* Of every series; at least one. */
    size_t series_max;             /* Of one family. */
    int64_t omitted_count;
};

/* The series of one metric, which may be gathered in any order. Those with the same labels are
 * added up, and of too many the greatest stay: a limit must not hide the queue that lags. */
struct rj_family {
    struct rj_exposition *page;
    rj_buf series, scratch;
};

void rj_family_add(struct rj_family *family, double value, const struct rj_label *labels);

/* A name that ends in "_total" is a counter's, and any other a gauge's. `help` needs no escaping.
 * The first call frees the family. */
void rj_expose_family(struct rj_family *family, const char *name, const char *help);
void rj_expose(struct rj_exposition *page, const char *name, double value, const char *help);
void rj_expose_seconds(struct rj_exposition *page, const char *name, struct rj_durations_seen seen,
                       const char *help);

#endif
