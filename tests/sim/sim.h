/* The crash simulator: random steps on a store whose disk fails, fills and loses power, checked
 * against a model. A run follows from its plan alone. */
#ifndef RJ_TESTS_SIM_SIM_H
#define RJ_TESTS_SIM_SIM_H

#include "tests/sim/disk.h"

struct sim_plan {
    uint64_t seed;
    const char *directory; /* A real one, for LMDB; best in memory. */
    size_t step_count;     /* Random steps; 0 takes each kind of step once, in order. */
    bool random_faults;    /* Failed calls, a full disk, and deaths in the middle of a step. */
    bool wide;             /* Always has more queues than a checkpoint syncs one by one. */
    int64_t fail_call;     /* Unless 0, this call of the seam gives `fail_errno`. */
    int fail_errno;
    int64_t fail_allocation; /* Unless 0, this allocation fails. */
    enum sim_sync ignored_sync;
    bool trace; /* Prints each step. */
};

struct sim_outcome {
    char failure[1024]; /* The first promise that was broken; empty if none. */
    int64_t power_cuts, kills;
    int64_t messages; /* Acknowledged. */
    int64_t segments_deleted, segments_compressed, keys_found;
    int64_t failed_steps; /* That reported an error. */
    int64_t calls, allocations;
};

struct sim_outcome sim_run(const struct sim_plan *plan);

#endif
