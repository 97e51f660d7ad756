/* Settings that list times. An error begins with `key`. */
#ifndef RJ_COMMON_TIME_LISTS_H
#define RJ_COMMON_TIME_LISTS_H

#include "common/error.h"
#include "common/str.h"

/* "04;16" gives a bit for each hour of the day. */
rj_status rj_hours_parse(const char *key, const char *text, uint32_t *hours, rj_error *err);

enum { RJ_DURATIONS_MAX = 254, RJ_DURATION_MAX_DAYS = 366 };
#define RJ_DAY_MS INT64_C(86400000)

struct rj_durations {
    int count;
    int64_t ms[RJ_DURATIONS_MAX];
};

/* "1s 5m 2h 1d", with at least one. */
rj_status rj_durations_parse(const char *key, const char *text, struct rj_durations *out,
                             rj_error *err);

#endif
