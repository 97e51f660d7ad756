#include "common/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/clock.h"

enum { LINE_MAX_BYTES = 1024, WINDOW_MS = 10000, LINES_PER_WINDOW = 10 };

RJ_PRINTF(3, 0)
static void log_line(const rj_logger *logger, rj_log_level level, const char *format, va_list args)
{
    if (!logger->write)
        return;
    char raw[LINE_MAX_BYTES];
    vsnprintf(raw, sizeof raw, format, args);
    char line[4 * LINE_MAX_BYTES];
    char *out = line;
    for (const char *at = raw; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7F)
            out += sprintf(out, "\\x%02x", (unsigned)*at);
        else
            *out++ = *at;
    }
    *out = '\0';
    logger->write(logger->context, level, line);
}

void rj_log(const rj_logger *logger, rj_log_level level, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line(logger, level, format, args);
    va_end(args);
}

void rj_log_limited(const rj_logger *logger, rj_log_limit *limit, rj_log_level level,
                    const char *format, ...)
{
    int64_t now_ms = rj_monotonic_ms();
    int64_t start_ms = limit->window_start_ms;
    if (now_ms - start_ms >= WINDOW_MS &&
        atomic_compare_exchange_strong(&limit->window_start_ms, &start_ms, now_ms)) {
        int64_t left_out = atomic_exchange(&limit->lines, 0) - LINES_PER_WINDOW;
        if (left_out > 0)
            rj_log(logger, level, "%" PRId64 " lines like the next were left out", left_out);
    }
    if (limit->lines++ >= LINES_PER_WINDOW)
        return;
    va_list args;
    va_start(args, format);
    log_line(logger, level, format, args);
    va_end(args);
}

void rj_log_to_stderr(void *context, rj_log_level level, const char *line)
{
    static const char *const names[] = {"INFO", "WARN", "ERROR"};
    (void)context;
    int64_t now_ms = rj_wall_ms();
    time_t seconds = now_ms / 1000;
    struct tm local;
    char when[32];
    strftime(when, sizeof when, "%F %T", localtime_r(&seconds, &local));
    fprintf(stderr, "%s.%03d %-5s %s\n", when, (int)(now_ms % 1000), names[level], line);
}
