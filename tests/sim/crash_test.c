/* RAMJET_SEED is the first run's seed, RAMJET_CUTS the number of power cuts to go through, and
 * RAMJET_TRACE, if set, prints each step. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/sim.h"
#include "tests/unit/unit.h"

enum { DEFAULT_CUTS = 2000, RUN_STEPS = 80, RUNS_TO_TURN_RED = 500 };

/* ThreadSanitizer makes each opening of LMDB slow, and has only one thread to watch here, so under
 * it the sweeps take a sample. */
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define SWEEP_STRIDE 7
#endif
#endif
#ifndef SWEEP_STRIDE
#define SWEEP_STRIDE 1
#endif

/* LMDB syncs every commit, which costs nothing here. */
static char directory[] = "/dev/shm/ramjet-sim-XXXXXX";

static void make_directory(void)
{
    ck_assert_ptr_nonnull(mkdtemp(directory));
}

static void remove_directory(void)
{
    (void)rj_fs_remove_tree(&(rj_fs){&rj_posix_fs_ops}, directory, NULL);
}

static struct sim_plan random_plan(uint64_t seed)
{
    return (struct sim_plan){.seed = seed,
                             .directory = directory,
                             .step_count = seed % 7 ? RUN_STEPS : 5 * RUN_STEPS,
                             .random_faults = true,
                             .trace = getenv("RAMJET_TRACE") != NULL};
}

START_TEST(promises_hold_through_power_cuts)
{
    const char *text = getenv("RAMJET_CUTS");
    int64_t cuts = text ? strtoll(text, NULL, 10) : DEFAULT_CUTS;
    struct sim_outcome total = {0};
    for (uint64_t seed = unit_seed(); total.power_cuts < cuts; seed++) {
        struct sim_plan plan = random_plan(seed);
        struct sim_outcome outcome = sim_run(&plan);
        ck_assert_msg(!outcome.failure[0],
                      "%s; replay with RAMJET_SEED=%" PRIu64 " RAMJET_CUTS=1 RAMJET_TRACE=1",
                      outcome.failure, seed);
        total.power_cuts += outcome.power_cuts;
        total.kills += outcome.kills;
        total.messages += outcome.messages;
        total.failed_steps += outcome.failed_steps;
        total.segments_deleted += outcome.segments_deleted;
        total.segments_compressed += outcome.segments_compressed;
        total.keys_found += outcome.keys_found;
    }
    printf("%" PRId64 " power cuts, %" PRId64 " kills, %" PRId64 " failed steps, %" PRId64
           " messages\n",
           total.power_cuts, total.kills, total.failed_steps, total.messages);
    printf("%" PRId64 " segments deleted, %" PRId64 " compressed, %" PRId64 " keys found\n",
           total.segments_deleted, total.segments_compressed, total.keys_found);
    if (cuts >= DEFAULT_CUTS)
        ck_assert(total.segments_deleted && total.segments_compressed && total.keys_found);
}
END_TEST

START_TEST(a_disk_that_ignores_one_kind_of_sync_is_caught)
{
    for (uint64_t seed = 1; seed <= RUNS_TO_TURN_RED; seed++) {
        struct sim_plan plan = random_plan(seed);
        plan.wide = _i == SIM_SYNC_FILE_SYSTEM;
        plan.ignored_sync = _i;
        struct sim_outcome outcome = sim_run(&plan);
        if (!outcome.failure[0])
            continue;
        printf("ignoring sync kind %d, seed %" PRIu64 ": %s\n", _i, seed, outcome.failure);
        plan.ignored_sync = SIM_SYNC_NONE;
        ck_assert_str_eq(sim_run(&plan).failure, "");
        return;
    }
    ck_abort_msg("ignoring sync kind %d went unnoticed", _i);
}
END_TEST

/* A master under SYNC_FLUSH, and a replica under ASYNC_FLUSH. */
static const uint64_t sweep_seeds[] = {1, 4};

static struct sim_plan sweep_plan(int index)
{
    struct sim_plan plan = random_plan(sweep_seeds[index]);
    plan.step_count = 0;
    plan.random_faults = false;
    return plan;
}

/* Runs the plan once for each value of `*nth` up to `count`. Few faults may pass in silence: those
 * in work that is only tried, such as preparing ahead. */
static void sweep(struct sim_plan *plan, int64_t *nth, int64_t count, const char *what)
{
    int64_t runs = 0, reported = 0;
    for (*nth = 1; *nth <= count; *nth += SWEEP_STRIDE, runs++) {
        plan->fail_errno = *nth % 2 ? EIO : ENOSPC;
        struct sim_outcome outcome = sim_run(plan);
        ck_assert_msg(!outcome.failure[0], "seed %" PRIu64 ", failing %s %" PRId64 ": %s",
                      plan->seed, what, *nth, outcome.failure);
        reported += outcome.failed_steps > 0;
    }
    printf("seed %" PRIu64 ": failed %" PRId64 " %ss in turn; %" PRId64 " gave an error\n",
           plan->seed, runs, what, reported);
    ck_assert_int_gt(reported, runs / 2);
}

START_TEST(any_one_call_may_fail)
{
    struct sim_plan plan = sweep_plan(_i);
    sweep(&plan, &plan.fail_call, sim_run(&plan).calls, "call");
}
END_TEST

START_TEST(any_one_allocation_may_fail)
{
    struct sim_plan plan = sweep_plan(_i);
    sweep(&plan, &plan.fail_allocation, sim_run(&plan).allocations, "allocation");
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_unchecked_fixture(tests, make_directory, remove_directory);
    tcase_add_test(tests, promises_hold_through_power_cuts);
    if (getenv("RAMJET_CUTS")) {
        tcase_set_timeout(tests, 0);
        return;
    }
    tcase_add_loop_test(tests, a_disk_that_ignores_one_kind_of_sync_is_caught, SIM_SYNC_LOG,
                        SIM_SYNC_KIND_COUNT);
    tcase_add_loop_test(tests, any_one_call_may_fail, 0, RJ_COUNT(sweep_seeds));
    tcase_add_loop_test(tests, any_one_allocation_may_fail, 0, RJ_COUNT(sweep_seeds));
}
