/* Which peers get a loop's turns spaced. */
#include <sys/socket.h>
#include <unistd.h>

#include "remoting/pace.h"
#include "tests/unit/unit.h"

enum { TURNS = 10000 };

static struct rj_pace pace;
static struct ev_loop *ev;
static int with_input[2];

static void set_up(void)
{
    ev = ev_loop_new(0);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, with_input), 0);
    ck_assert_int_eq(write(with_input[1], "x", 1), 1);
}

static void tear_down(void)
{
    ev_loop_destroy(ev);
}

/* Tells whether the next turn is paced. */
static bool turn(size_t commands, bool more_arrived)
{
    rj_pace_note_read(&pace, with_input[!more_arrived], commands);
    rj_pace_adjust(&pace, ev);
    return pace.credit > 0;
}

START_TEST(a_peer_that_waits_for_its_replies_is_never_paced)
{
    for (int i = 0; i < TURNS; i++)
        ck_assert(!turn(1, true) && !turn(16, false));
}
END_TEST

START_TEST(a_peer_whose_window_runs_out_under_pacing_is_rarely_paced)
{
    int paced_turns = 0;
    for (int i = 0, paced = false; i < TURNS; i++)
        paced_turns += paced = turn(2, !paced);
    ck_assert_int_lt(paced_turns, TURNS / 100);
}
END_TEST

START_TEST(a_stream_is_paced_through_hiccups_until_it_ends)
{
    for (int i = 0; i < TURNS; i++)
        ck_assert(turn(30, i % 20 != 19));
    turn(0, false);
    ck_assert(!turn(0, false));
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_peer_that_waits_for_its_replies_is_never_paced);
    tcase_add_test(tests, a_peer_whose_window_runs_out_under_pacing_is_rarely_paced);
    tcase_add_test(tests, a_stream_is_paced_through_hiccups_until_it_ends);
}
