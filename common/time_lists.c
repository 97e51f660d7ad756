#include "common/time_lists.h"

rj_status rj_hours_parse(const char *key, const char *text, uint32_t *hours, rj_error *err)
{
    *hours = 0;
    for (rj_str rest = rj_str_of(text), word; rj_str_split(&rest, RJ_STR(";"), &word);) {
        int64_t hour;
        word = rj_str_trim(word);
        if (word.size == 0)
            continue;
        if (!rj_str_to_int(word, &hour) || hour < 0 || hour > 23)
            return rj_error_set(err, RJ_EINVAL,
                                "%s has \"%.*s\"; it takes hours from 00 to 23, joined by ';'", key,
                                RJ_SHOW(word));
        *hours |= 1U << hour;
    }
    return RJ_OK;
}

rj_status rj_durations_parse(const char *key, const char *text, struct rj_durations *out,
                             rj_error *err)
{
    static const char units[] = "smhd";
    static const int64_t unit_ms[] = {1000, 60000, 3600000, RJ_DAY_MS};
    out->count = 0;
    for (rj_str rest = rj_str_of(text), word; rj_str_split(&rest, RJ_STR(" "), &word);) {
        word = rj_str_trim(word);
        if (word.size == 0)
            continue;
        const char *unit = memchr(units, word.data[word.size - 1], sizeof units - 1);
        int64_t number;
        if (!unit || !rj_str_to_int((rj_str){word.data, word.size - 1}, &number) || number < 0 ||
            number > RJ_DURATION_MAX_DAYS * RJ_DAY_MS / unit_ms[unit - units])
            return rj_error_set(
                err, RJ_EINVAL,
                "%s has \"%.*s\"; it takes times of up to %d days, such as 5s, 10m, "
                "2h or 1d, with blanks between",
                key, RJ_SHOW(word), RJ_DURATION_MAX_DAYS);
        if (out->count == RJ_DURATIONS_MAX)
            return rj_error_set(err, RJ_EINVAL, "%s has more than %d times", key, RJ_DURATIONS_MAX);
        out->ms[out->count++] = number * unit_ms[unit - units];
    }
    return out->count > 0 ? RJ_OK : rj_error_set(err, RJ_EINVAL, "%s is empty", key);
}
