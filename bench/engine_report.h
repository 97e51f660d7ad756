/* A workload's settings and rows of results, and their two forms: Markdown and JSON.
 *
 * They have a fixed size and point only to literals, so a child process can fill them in for its
 * parent. All zeros is empty. */
#ifndef RJ_BENCH_ENGINE_REPORT_H
#define RJ_BENCH_ENGINE_REPORT_H

#include "bench/histogram.h"
#include "common/buf.h"

enum { RJ_ROW_CELLS_MAX = 16, RJ_RESULT_ROWS_MAX = 16 };

struct rj_cell {
    const char *name; /* A literal. */
    char text[80];
    bool is_number;
};

struct rj_row {
    size_t count;
    struct rj_cell cells[RJ_ROW_CELLS_MAX];
};

struct rj_results {
    struct rj_row settings;
    size_t row_count;
    struct rj_row rows[RJ_RESULT_ROWS_MAX]; /* All with the same names. */
};

struct rj_row *rj_results_add_row(struct rj_results *results);

void rj_row_text(struct rj_row *row, const char *name, const char *text);
void rj_row_int(struct rj_row *row, const char *name, int64_t value);
void rj_row_real(struct rj_row *row, const char *name, double value);
void rj_row_rate(struct rj_row *row, const char *name, double amount, int64_t elapsed_ns);
void rj_row_percentile_us(struct rj_row *row, const char *name, const rj_histogram *latency_ns,
                          double percent);

#define RJ_ROW_LATENCY(row, prefix, latency_ns)                      \
    (rj_row_percentile_us(row, prefix "_p50_us", latency_ns, 50),    \
     rj_row_percentile_us(row, prefix "_p99_us", latency_ns, 99),    \
     rj_row_percentile_us(row, prefix "_p999_us", latency_ns, 99.9), \
     rj_row_percentile_us(row, prefix "_max_us", latency_ns, 100))

/* One line of name=value. */
void rj_row_to_markdown(const struct rj_row *row, rj_buf *out);
void rj_results_to_markdown(const struct rj_results *results, rj_buf *out);

/* Each adds members to the object that is open. */
void rj_row_to_json(const struct rj_row *row, rj_buf *out);
void rj_results_to_json(const struct rj_results *results, rj_buf *out);

#endif
