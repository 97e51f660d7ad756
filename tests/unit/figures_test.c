/* The arithmetic under the broker's figures, and Prometheus's text format. */
#include "frontends/core/tally.h"
#include "frontends/http/exposition.h"
#include "index/pending_set.h"
#include "tests/unit/unit.h"

START_TEST(a_tally_knows_its_last_minute_hour_and_day)
{
    enum { DAYS = 3, SECONDS = DAYS * 86400 };
    static const uint32_t lengths_s[RJ_SPAN_COUNT] = {60, 3600, 86400};
    static int64_t before[SECONDS + 1]; /* The total as each second began. */
    struct rj_tally tally = {0};
    uint64_t state = unit_seed();
    for (uint32_t now_s = 0; now_s < SECONDS; now_s++) {
        bool rests = now_s / 5000 % 3 == 1;
        int64_t count = rests ? 0 : (int64_t)unit_random(&state, 3);
        if (count > 0)
            rj_tally_add(&tally, (struct rj_flow){count, 10 * count}, now_s);
        int64_t total = before[now_s + 1] = before[now_s] + count;
        if (now_s % 97 != 0)
            continue;
        struct rj_traffic traffic = rj_tally_read(&tally, now_s);
        for (int span = 0; span < RJ_SPAN_COUNT; span++) {
            struct rj_flow flow = traffic.last[span].flow;
            uint32_t least_s = lengths_s[span], most_s = least_s + least_s / 6;
            ck_assert_int_ge(flow.messages, total - before[now_s - RJ_MIN(now_s, least_s)]);
            ck_assert_int_le(flow.messages, total - before[now_s - RJ_MIN(now_s, most_s)]);
            ck_assert_int_eq(flow.bytes, 10 * flow.messages);
        }
        ck_assert_int_le(tally.mark_count, 50);
    }
    rj_tally_free(&tally);
}
END_TEST

START_TEST(a_steady_flow_has_its_rate_until_it_has_rested)
{
    struct rj_tally tally = {0};
    for (uint32_t now_s = 0; now_s < 5005; now_s++)
        rj_tally_add(&tally, (struct rj_flow){7, 70}, now_s);
    struct rj_traffic traffic = rj_tally_read(&tally, 5005);
    for (int span = 0; span < RJ_SPAN_COUNT; span++) {
        ck_assert_double_eq_tol(traffic.last[span].messages_per_second, 7, 1e-9);
        ck_assert_double_eq_tol(traffic.last[span].bytes_per_second, 70, 1e-9);
    }
    ck_assert_int_eq(rj_tally_read(&tally, 5080).last[RJ_SPAN_MINUTE].flow.messages, 0);
    rj_tally_free(&tally);
}
END_TEST

START_TEST(a_quantile_is_of_what_came_between_two_readings)
{
    struct rj_latencies histogram = {0};
    rj_latencies_add(&histogram, 3000000000, 1000);
    struct rj_durations_seen before = rj_latencies_read(&histogram);
    ck_assert_double_eq(rj_latencies_quantile_ms(&before, &before, 0.5), -1);
    rj_latencies_add(&histogram, 2000000, 90); /* A bound belongs to its own bucket. */
    rj_latencies_add(&histogram, 60000000000, 10);
    struct rj_durations_seen after = rj_latencies_read(&histogram);
    ck_assert_double_eq_tol(rj_latencies_quantile_ms(&before, &after, 0.45), 1.5, 1e-9);
    ck_assert_double_eq(rj_latencies_quantile_ms(&before, &after, 0.99), 10000);
}
END_TEST

START_TEST(waiters_are_counted_from_any_place_in_their_line)
{
    struct rj_pending_set set = {0};
    for (int line = RJ_LINE_HALVES; line <= RJ_LINE_FIRST_DELAY; line++) {
        for (int64_t place = 0; place < 10000; place += 10) {
            ck_assert_ptr_nonnull(rj_pending_page_get(&set, rj_pending_id_of(line, place)));
            rj_pending_set_put(&set, rj_pending_id_of(line, place), true, 0);
        }
    }
    for (int64_t place = 0; place < 10010; place += 64)
        ck_assert_int_eq(rj_pending_set_count_from(&set, rj_pending_id_of(RJ_LINE_TIMERS, place)),
                         (10000 - place) / 10);
    rj_pending_set_free(&set);
}
END_TEST

START_TEST(any_bytes_make_a_valid_label)
{
    rj_buf out = {0};
    struct rj_exposition page = {&out, RJ_LABELS({"a", RJ_STR("\"\\\n\0\xFF\xC3\xA9")}), 1, 0};
    rj_expose(&page, "x_total", 123456789012345, "Help.");
    EXPECT_STR(rj_buf_str(&out), "# HELP x_total Help.\n# TYPE x_total counter\n"
                                 "x_total{a=\"\\\"\\\\\\n\uFFFD\uFFFD\u00E9\"} 123456789012345\n");
    rj_buf_free(&out);
}
END_TEST

START_TEST(equal_labels_are_added_up_before_the_greatest_are_chosen)
{
    rj_buf out = {0};
    struct rj_exposition page = {&out, RJ_LABELS({"a", RJ_STR("b")}), 2, 0};
    struct rj_family family = {.page = &page};
    rj_family_add(&family, 2, RJ_LABELS({"k", RJ_STR("small")}));
    for (int i = 0; i < 10; i++)
        rj_family_add(&family, 1, RJ_LABELS({"k", RJ_STR("often")}));
    rj_family_add(&family, 3.5, RJ_LABELS({"k", RJ_STR("late")}));
    rj_expose_family(&family, "x_y", "Help.");
    EXPECT_STR(rj_buf_str(&out), "# HELP x_y Help.\n# TYPE x_y gauge\n"
                                 "x_y{a=\"b\",k=\"often\"} 10\nx_y{a=\"b\",k=\"late\"} 3.5\n");
    ck_assert_int_eq(page.omitted_count, 1);
    rj_buf_free(&out);
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_test(tests, a_tally_knows_its_last_minute_hour_and_day);
    tcase_add_test(tests, a_steady_flow_has_its_rate_until_it_has_rested);
    tcase_add_test(tests, a_quantile_is_of_what_came_between_two_readings);
    tcase_add_test(tests, waiters_are_counted_from_any_place_in_their_line);
    tcase_add_test(tests, any_bytes_make_a_valid_label);
    tcase_add_test(tests, equal_labels_are_added_up_before_the_greatest_are_chosen);
}
