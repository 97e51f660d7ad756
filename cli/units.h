/* Durations, sizes and times as people type them. An error says what would have been understood. */
#ifndef RJ_CLI_UNITS_H
#define RJ_CLI_UNITS_H

#include <stdint.h>

#include "common/error.h"

enum { RJ_SECOND_MS = 1000, RJ_MINUTE_MS = 60000, RJ_HOUR_MS = 3600000, RJ_DAY_MS = 86400000 };

/* 500ms, 30s, 1h30m, 1.5h, "2 days". Only 0 may lack a unit. */
rj_status rj_parse_duration(const char *text, int64_t *ms, rj_error *err);

/* 4096, 64K, 1.5GiB, "10 MB". As in GNU's tools, K and KiB are 1024 and KB is 1000. */
rj_status rj_parse_size(const char *text, int64_t *bytes, rj_error *err);

/* now; "10m ago" or -10m; "in 2h" or +2h; a date, today, yesterday or tomorrow, or a time of day,
 * or both, local unless it ends in Z or an offset; seconds or milliseconds since 1970. A bare
 * duration counts in the `direction` given: -1 for back from now, 1 for ahead. */
rj_status rj_parse_time(const char *text, int64_t now_ms, int direction, int64_t *wall_ms,
                        rj_error *err);

#endif
