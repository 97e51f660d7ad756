/* The epochs' answer, against logs whose every byte says who wrote it. */
#include <stdlib.h>

#include "ha/epochs.h"
#include "tests/unit/unit.h"

enum { REPLICAS = 4, LOG_MAX = 4000, STEPS = 1500, RUNS = 40 };

struct replica {
    struct rj_epochs epochs;
    int64_t end;
    int64_t writer; /* The epoch that it has opened, while it is master. */
    int64_t log[LOG_MAX];
};

static int64_t equal_up_to(const struct replica *a, const struct replica *b)
{
    int64_t end = 0;
    while (end < a->end && end < b->end && a->log[end] == b->log[end])
        end++;
    return end;
}

static void copy_some(struct replica *slave, const struct replica *master, uint64_t *random)
{
    bool share_one;
    int64_t common =
        rj_epochs_common_end(&master->epochs, master->end, &slave->epochs, slave->end, &share_one);
    ck_assert_int_eq(common, equal_up_to(slave, master));
    slave->writer = 0;
    slave->epochs = master->epochs;
    slave->end = common + (int64_t)unit_random(random, (uint64_t)(master->end - common) + 1);
    memcpy(slave->log, master->log, (size_t)slave->end * sizeof *slave->log);
}

/* Any number may think that they are master, and each may lose the end of its log. */
START_TEST(the_common_end_is_where_the_logs_part)
{
    uint64_t random = unit_seed() + (uint64_t)_i;
    struct replica *replicas = calloc(REPLICAS, sizeof *replicas);
    for (int64_t step = 1; step <= STEPS; step++) {
        struct replica *one = &replicas[unit_random(&random, REPLICAS)];
        struct replica *other = &replicas[unit_random(&random, REPLICAS)];
        uint64_t choice = unit_random(&random, 10);
        if (choice == 0) {
            one->writer = 0;
            int64_t lost = (int64_t)unit_random(&random, 4);
            one->end -= RJ_MIN(one->end, lost);
        } else if (choice == 1) {
            one->writer = step;
            rj_epochs_open(&one->epochs,
                           (struct rj_epoch){rj_epochs_term(&one->epochs), step, one->end});
        } else if (choice < 6 && one->writer) {
            one->log[one->end++] = one->writer;
        } else if (other->writer && other != one && (!one->writer || choice == 9)) {
            copy_some(one, other, &random);
        }
    }
    free(replicas);
}
END_TEST

START_TEST(a_long_history_keeps_its_newest_epochs)
{
    static struct rj_epochs epochs;
    for (int64_t number = 0; number < RJ_EPOCHS_MAX + 5; number++) {
        rj_epochs_open(&epochs, (struct rj_epoch){number, 2 * number, number});
        rj_epochs_open(&epochs,
                       (struct rj_epoch){number, 2 * number + 1, number}); /* An idle restart. */
    }
    ck_assert_uint_eq(epochs.count, RJ_EPOCHS_MAX);
    ck_assert_int_eq(epochs.items[0].start, 5);
    ck_assert_int_eq(rj_epochs_term(&epochs), RJ_EPOCHS_MAX + 4);
    ck_assert_int_eq(rj_epochs_term_below(&epochs, 100), 99);
}
END_TEST

void unit_suite(TCase *tests)
{
    tcase_add_loop_test(tests, the_common_end_is_where_the_logs_part, 0, RUNS);
    tcase_add_test(tests, a_long_history_keeps_its_newest_epochs);
}
