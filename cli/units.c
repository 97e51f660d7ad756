#include "cli/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

#include "common/str.h"

enum { DIGITS_MAX = 18, EPOCH_SECONDS_DIGITS = 10, EPOCH_MS_DIGITS = 13 };
#define DIGITS "0123456789"
#define AMOUNT_MAX (INT64_MAX / 4)

struct unit {
    const char *names; /* Parted by blanks. */
    int64_t factor;
};

static const struct unit time_units[] = {
    {"ms msec millis millisecond milliseconds", 1},
    {"s sec secs second seconds", RJ_SECOND_MS},
    {"m min mins minute minutes", RJ_MINUTE_MS},
    {"h hr hrs hour hours", RJ_HOUR_MS},
    {"d day days", RJ_DAY_MS},
    {"w week weeks", 7LL * RJ_DAY_MS},
    {NULL, 0},
};

static const struct unit size_units[] = {
    {" b byte bytes", 1},    {"k ki kib", 1LL << 10},
    {"m mi mib", 1LL << 20}, {"g gi gib", 1LL << 30},
    {"t ti tib", 1LL << 40}, {"kb", 1000},
    {"mb", 1000000},         {"gb", 1000000000},
    {"tb", 1000000000000},   {NULL, 0},
};

static void skip_blanks(const char **at)
{
    *at += strspn(*at, " \t");
}

static size_t letter_count(const char *at)
{
    size_t count = 0;
    while (isalpha((unsigned char)at[count]))
        count++;
    return count;
}

/* Steps past the next word if it is one of `names`, in any case. */
static bool take_word(const char **at, const char *names)
{
    size_t size = letter_count(*at);
    for (rj_str rest = rj_str_of(names), name; rj_str_split(&rest, RJ_STR(" "), &name);) {
        if (rj_str_equal_in_any_case(name, (rj_str){*at, size})) {
            *at += size;
            skip_blanks(at);
            return true;
        }
    }
    return false;
}

static bool take_char(const char **at, const char *choices)
{
    if (!**at || !strchr(choices, **at))
        return false;
    ++*at;
    return true;
}

static bool take_digits(const char **at, size_t least, size_t most, int *out)
{
    size_t count = RJ_MIN(strspn(*at, DIGITS), most);
    if (count < least)
        return false;
    for (*out = 0; count > 0; count--)
        *out = *out * 10 + *(*at)++ - '0';
    return true;
}

/* A decimal number and its unit. */
static bool take_amount(const char **at, const struct unit *units, int64_t *out)
{
    __int128 number = 0, divisor = 1;
    int digits = 0;
    for (bool in_fraction = false; digits <= DIGITS_MAX; ++*at) {
        if (**at == '.' && !in_fraction) {
            in_fraction = true;
        } else if (isdigit((unsigned char)**at)) {
            number = number * 10 + (**at - '0');
            divisor *= in_fraction ? 10 : 1;
            digits++;
        } else {
            break;
        }
    }
    skip_blanks(at);
    while (units->names && !take_word(at, units->names))
        units++;
    number = (number * units->factor + divisor / 2) / divisor;
    *out = (int64_t)number;
    return units->names && digits > 0 && digits <= DIGITS_MAX && number <= AMOUNT_MAX;
}

static bool take_duration(const char **at, int64_t *ms)
{
    *ms = 0;
    do {
        int64_t part;
        if (!take_amount(at, time_units, &part) || (*ms += part) > AMOUNT_MAX)
            return false;
    } while (isdigit((unsigned char)**at));
    return true;
}

rj_status rj_parse_duration(const char *text, int64_t *ms, rj_error *err)
{
    const char *at = strcmp(text, "0") == 0 ? "0s" : text;
    skip_blanks(&at);
    if (take_duration(&at, ms) && !*at)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL, "\"%.80s\" is no duration, such as 500ms, 30s, 1h30m or 7d",
                        text);
}

rj_status rj_parse_size(const char *text, int64_t *bytes, rj_error *err)
{
    const char *at = text;
    skip_blanks(&at);
    if (take_amount(&at, size_units, bytes) && !*at)
        return RJ_OK;
    return rj_error_set(err, RJ_EINVAL, "\"%.80s\" is no size, such as 4096, 64K, 10MB or 1.5GiB",
                        text);
}

static bool read_relative(const char *at, int direction, int64_t *shift_ms)
{
    bool ahead = take_char(&at, "+") || take_word(&at, "in"), back = !ahead && take_char(&at, "-");
    if (!take_duration(&at, shift_ms))
        return false;
    back = back || (!ahead && take_word(&at, "ago"));
    *shift_ms *= ahead ? 1 : back ? -1 : direction;
    return !*at;
}

/* Only year first: 01/02/2026 could be either of two days. */
static bool take_date(const char **text, struct tm *day)
{
    const char *at = *text;
    struct tm date = {0};
    if (!take_digits(&at, 4, 4, &date.tm_year) || !take_char(&at, "-/") ||
        !take_digits(&at, 1, 2, &date.tm_mon) || !take_char(&at, "-/") ||
        !take_digits(&at, 1, 2, &date.tm_mday))
        return false;
    date.tm_year -= 1900;
    date.tm_mon--;
    struct tm normal = date;
    timegm(&normal);
    if (normal.tm_mon != date.tm_mon || normal.tm_mday != date.tm_mday)
        return false;
    (void)take_char(&at, "Tt#"); /* The last is mqadmin's. */
    skip_blanks(&at);
    *text = at;
    *day = date;
    return true;
}

static bool take_day(const char **at, struct tm *day)
{
    int step = take_word(at, "yesterday") ? -1 : take_word(at, "tomorrow");
    day->tm_mday += step;
    return step != 0 || take_word(at, "today") || take_date(at, day);
}

static bool take_clock(const char **at, struct tm *time, int *ms)
{
    if (!take_digits(at, 1, 2, &time->tm_hour) || !take_char(at, ":") ||
        !take_digits(at, 2, 2, &time->tm_min) ||
        (take_char(at, ":") && !take_digits(at, 2, 2, &time->tm_sec)))
        return false;
    if (take_char(at, ".,:")) {
        const char *first = *at;
        if (!take_digits(at, 1, 3, ms))
            return false;
        *ms *= *at - first == 1 ? 100 : *at - first == 2 ? 10 : 1;
        *at += strspn(*at, DIGITS);
    }
    skip_blanks(at);
    return time->tm_hour < 24 && time->tm_min < 60 && time->tm_sec < 60;
}

static bool read_zone(const char *at, int *east_minutes)
{
    int sign = *at == '-' ? -1 : 1, hours = 0, minutes = 0;
    if (!take_word(&at, "z utc gmt")) {
        if (!take_char(&at, "+-") || !take_digits(&at, 2, 2, &hours))
            return false;
        if ((take_char(&at, ":") || *at) && !take_digits(&at, 2, 2, &minutes))
            return false;
    }
    *east_minutes = sign * (hours * 60 + minutes);
    return !*at && hours < 24 && minutes < 60;
}

static bool read_calendar(const char *at, int64_t now_ms, int64_t *wall_ms)
{
    struct tm time;
    localtime_r(&(time_t){now_ms / RJ_SECOND_MS}, &time);
    time.tm_hour = time.tm_min = time.tm_sec = 0;
    int ms = 0, east_minutes = 0;
    bool has_day = take_day(&at, &time);
    if ((!has_day || isdigit((unsigned char)*at)) && !take_clock(&at, &time, &ms))
        return false;
    if (*at && !read_zone(at, &east_minutes))
        return false;
    time.tm_isdst = -1;
    int64_t seconds = *at ? timegm(&time) - east_minutes * 60 : mktime(&time);
    *wall_ms = seconds * RJ_SECOND_MS + ms;
    return true;
}

static bool read_epoch(const char *at, int64_t *wall_ms)
{
    (void)take_char(&at, "@");
    size_t count = strspn(at, DIGITS);
    if (at[count] || (count != EPOCH_SECONDS_DIGITS && count != EPOCH_MS_DIGITS))
        return false;
    *wall_ms = strtoll(at, NULL, 10) * (count == EPOCH_MS_DIGITS ? 1 : RJ_SECOND_MS);
    return true;
}

rj_status rj_parse_time(const char *text, int64_t now_ms, int direction, int64_t *wall_ms,
                        rj_error *err)
{
    const char *at = text;
    skip_blanks(&at);
    int64_t shift_ms = 0;
    if (strcasecmp(at, "now") == 0 || read_relative(at, direction, &shift_ms))
        *wall_ms = now_ms + shift_ms;
    else if (!read_epoch(at, wall_ms) && !read_calendar(at, now_ms, wall_ms))
        return rj_error_set(err, RJ_EINVAL,
                            "\"%.80s\" is no time, such as \"%s\", 14:30 or \"2026-03-01 14:30\"",
                            text, direction < 0 ? "10m ago" : "in 10m");
    *wall_ms = RJ_MAX(*wall_ms, 0);
    return RJ_OK;
}
