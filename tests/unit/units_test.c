/* Durations, sizes and times as people type them. */
#include <stdlib.h>
#include <time.h>

#include "cli/output.h"
#include "cli/units.h"
#include "tests/unit/unit.h"

#define NOW_MS INT64_C(1774778400000) /* 2026-03-29T10:00Z, the day that summer time begins. */

static void set_up(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
}

struct amount {
    const char *text;
    int64_t value; /* -1 if it is refused. */
};

static void expect_amounts(rj_status (*parse)(const char *, int64_t *, rj_error *),
                           const struct amount *amounts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t value;
        if (parse(amounts[i].text, &value, NULL) != RJ_OK)
            value = -1;
        ck_assert_msg(value == amounts[i].value, "\"%s\" gives %lld", amounts[i].text,
                      (long long)value);
    }
}

START_TEST(durations)
{
    static const struct amount amounts[] = {
        {"0", 0},
        {"500ms", 500},
        {"30s", 30000},
        {"1h30m", 5400000},
        {"1h 30m", 5400000},
        {"1.5h", 5400000},
        {".5s", 500},
        {" 2 Days ", 172800000},
        {"1w", 604800000},
        {"90 min", 5400000},
        {"", -1},
        {"5", -1},
        {"s", -1},
        {"-5s", -1},
        {"1h30", -1},
        {"1,5h", -1},
        {"1.2.3s", -1},
        {"1 month", -1},
        {"1e3s", -1},
        {"999999999999999999w", -1},
        {"99999999999999999999999ms", -1},
    };
    expect_amounts(rj_parse_duration, amounts, RJ_COUNT(amounts));
}
END_TEST

START_TEST(sizes)
{
    static const struct amount amounts[] = {
        {"4096", 4096},    {"12 B", 12},       {"64K", 65536},
        {"64kb", 64000},   {"64KiB", 65536},   {"1.5 GiB", 3LL << 29},
        {"2T", 2LL << 40}, {"10MB", 10000000}, {"", -1},
        {"G", -1},         {"-1", -1},         {"1,000", -1},
        {"1G1M", -1},      {"5 bits", -1},     {"99999999T", -1},
    };
    expect_amounts(rj_parse_size, amounts, RJ_COUNT(amounts));
}
END_TEST

START_TEST(times)
{
    static const char *const pairs[][2] = {
        {"now", "2026-03-29T10:00:00.000Z"},
        {"10m", "2026-03-29T09:50:00.000Z"},
        {"-10m", "2026-03-29T09:50:00.000Z"},
        {"1 hour ago", "2026-03-29T09:00:00.000Z"},
        {"in 2h", "2026-03-29T12:00:00.000Z"},
        {"+2h", "2026-03-29T12:00:00.000Z"},
        {"9:05", "2026-03-29T07:05:00.000Z"},
        {"9:05Z", "2026-03-29T09:05:00.000Z"},
        {"today", "2026-03-28T23:00:00.000Z"},
        {"Yesterday 12:00", "2026-03-28T11:00:00.000Z"},
        {"tomorrow", "2026-03-29T22:00:00.000Z"},
        {"2024-02-29", "2024-02-28T23:00:00.000Z"},
        {"2026/7/1 14:30:05", "2026-07-01T12:30:05.000Z"},
        {"2026-07-01 UTC", "2026-07-01T00:00:00.000Z"},
        {"2026-07-01T14:30:05.5+08:00", "2026-07-01T06:30:05.500Z"},
        {"2026-07-01 14:30:05,123456 -0330", "2026-07-01T18:00:05.123Z"},
        {"2026-03-01#12:00:00:250", "2026-03-01T11:00:00.250Z"},
        {"1774778400", "2026-03-29T10:00:00.000Z"},
        {"@1774778400123", "2026-03-29T10:00:00.123Z"},
    };
    rj_error err;
    int64_t ms;
    for (size_t i = 0; i < RJ_COUNT(pairs); i++) {
        EXPECT_OK(rj_parse_time(pairs[i][0], NOW_MS, -1, &ms, &err));
        ck_assert_msg(strcmp(rj_time_text(ms).text, pairs[i][1]) == 0, "\"%s\" gives %s",
                      pairs[i][0], rj_time_text(ms).text);
    }
    EXPECT_OK(rj_parse_time("10m", NOW_MS, 1, &ms, &err));
    ck_assert_int_eq(ms, NOW_MS + 600000);
    static const char *const refused[] = {
        "",    "5",       "20260329", "01/02/2026",    "2026-02-30", "2026-13-01",    "24:00",
        "9:5", "9:05 pm", "9:05+8",   "2026-03-01 14", "in 5m ago",  "today tomorrow"};
    for (size_t i = 0; i < RJ_COUNT(refused); i++)
        EXPECT_ERROR(rj_parse_time(refused[i], NOW_MS, -1, &ms, &err), RJ_EINVAL, "is no time");
}
END_TEST

START_TEST(what_is_printed_reads_back)
{
    uint64_t state = unit_seed();
    rj_error err;
    for (int i = 0; i < 10000; i++) {
        int64_t ms = (int64_t)unit_random(&state, 2 * NOW_MS), read;
        EXPECT_OK(rj_parse_duration(rj_duration_text(ms).text, &read, &err));
        ck_assert_int_eq(read, ms);
        EXPECT_OK(rj_parse_time(rj_time_text(ms).text, NOW_MS, -1, &read, &err));
        ck_assert_int_eq(read, ms);
        /* Local times are compared as text, since one hour a year comes twice. */
        EXPECT_OK(rj_parse_time(rj_local_time_text(ms).text, NOW_MS, -1, &read, &err));
        struct rj_text before = rj_local_time_text(ms), after = rj_local_time_text(read);
        ck_assert_str_eq(after.text, before.text);
    }
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, durations);
    tcase_add_test(tests, sizes);
    tcase_add_test(tests, times);
    tcase_add_test(tests, what_is_printed_reads_back);
}
