/* Libraries report through a logger that their user supplies; the daemons supply stderr. */
#ifndef RJ_COMMON_LOG_H
#define RJ_COMMON_LOG_H

#include <stdatomic.h>
#include <stdint.h>

#include "common/error.h"

typedef struct rj_logger {
    rj_log_fn *write; /* NULL discards. */
    void *context;
} rj_logger;

/* Control characters are escaped, so that a peer's text cannot forge a line. */
void rj_log(const rj_logger *logger, rj_log_level level, const char *format, ...) RJ_PRINTF(3, 4);

/* Keeps a fault that repeats from flooding the log. All zeros is a fresh one. Any thread. */
typedef struct rj_log_limit {
    _Atomic int64_t window_start_ms;
    _Atomic int64_t lines;
} rj_log_limit;

/* Logs at most ten lines in ten seconds; the next line that passes counts those left out. */
void rj_log_limited(const rj_logger *logger, rj_log_limit *limit, rj_log_level level,
                    const char *format, ...) RJ_PRINTF(4, 5);

/* An rj_log_fn that writes the time, the level and the line to stderr. */
void rj_log_to_stderr(void *context, rj_log_level level, const char *line);

#endif
