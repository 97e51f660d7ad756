/* An agenda that holds few waiters still gives them all, in order. */
#include "storage/agenda.h"
#include "storage/append.h"
#include "tests/unit/store_fixture.h"

enum { HELD_MAX = 64, WAITERS = 12000, PER_BATCH = 100 };
#define EPOCH_MS INT64_C(1700000000000)
#define NOWHERE RJ_STR("\0\0\0\0\0\0\0\0")

enum spread { RANDOM, RISING, FALLING, ALL_AT_ONCE, SPREAD_COUNT };

static uint64_t random_state;
static struct rj_agenda agenda;
static rj_batch *batch;
static int64_t added, taken, settled_otherwise;
static struct rj_due last;

static void write_batch(void)
{
    EXPECT_OK(rj_store_write(store, batch, &err));
    rj_batch_clear(batch);
}

/* Later than all that have been taken. */
static void add_some(enum spread spread)
{
    for (int i = 0; i < PER_BATCH; i++, added++) {
        int64_t ahead_ms = spread == RANDOM    ? (int64_t)unit_random(&random_state, 100000)
                           : spread == RISING  ? added
                           : spread == FALLING ? WAITERS - added
                                               : 0;
        int line = RJ_LINE_TIMERS + (int)unit_random(&random_state, 3);
        rj_buf_clear(&batch->properties);
        rj_properties_add_int(&batch->properties, RJ_PROPERTY_DUE, last.due_ms + 1 + ahead_ms);
        struct rj_record record = {.topic = rj_topic_of_line(line),
                                   .queue_id = rj_queue_of_line(line),
                                   .born_host = NOWHERE,
                                   .store_host = NOWHERE};
        EXPECT_OK(rj_batch_add_addressed(batch, record, &batch->properties, &err));
    }
    write_batch();
}

static void take_some(int64_t count)
{
    while (count > 0 && taken + settled_otherwise < added) {
        for (enum rj_agenda_state state = RJ_AGENDA_BEHIND; state == RJ_AGENDA_BEHIND;)
            EXPECT_OK(rj_agenda_advance(&agenda, &state, &err));
        ck_assert_int_le(agenda.near.items.size, 2 * HELD_MAX * sizeof(struct rj_due));
        ck_assert_msg(rj_agenda_first_ms(&agenda) < INT64_MAX, "a waiter was forgotten");
        struct rj_due due = rj_agenda_take(&agenda);
        if (rj_pending_drop(batch, due.id, 1, &err) == RJ_ENOTFOUND)
            continue;
        write_batch();
        ck_assert(due.due_ms > last.due_ms || (due.due_ms == last.due_ms && due.id > last.id));
        last = due;
        taken++;
        count--;
    }
}

static void settle_one_unseen(void)
{
    int64_t place = (int64_t)unit_random(&random_state, (uint64_t)added / 3);
    settled_otherwise +=
        rj_pending_drop(batch, rj_pending_id_of(RJ_LINE_TIMERS, place), 1, &err) == RJ_OK;
    write_batch();
}

START_TEST(every_waiter_comes_once_and_in_order)
{
    random_state = unit_seed();
    last.due_ms = EPOCH_MS;
    conf->segment_bytes = 8 << 20;
    open_store();
    EXPECT_OK(rj_store_create_topic(store, RJ_TOPIC_TIMERS, 1, &err));
    EXPECT_OK(rj_store_create_topic(store, RJ_TOPIC_DELAYS, 2, &err));
    EXPECT_OK(rj_store_create_topic(store, RJ_TOPIC_SETTLED, 1, &err));
    EXPECT_OK(rj_batch_new(store, &batch, &err));
    while (added < WAITERS / 4)
        add_some(_i);
    rj_agenda_init(&agenda, store, RJ_LINE_TIMERS, RJ_LINE_COUNT, HELD_MAX);
    while (added < WAITERS) {
        add_some(_i);
        if (unit_random(&random_state, 2)) { /* So that some come in the middle of a pass. */
            EXPECT_OK(rj_agenda_advance(&agenda, &(enum rj_agenda_state){0}, &err));
            settle_one_unseen();
        } else {
            take_some((int64_t)unit_random(&random_state, PER_BATCH));
        }
    }
    take_some(WAITERS);
    ck_assert_int_eq(rj_pending_next(store, 0), RJ_PENDING_END);
    ck_assert_int_eq(figure("pending_bytes"), 0);
    rj_agenda_free(&agenda);
    rj_batch_free(batch);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, every_waiter_comes_once_and_in_order, 0, SPREAD_COUNT);
}
