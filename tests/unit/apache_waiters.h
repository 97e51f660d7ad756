/* Delayed, timed and half messages in the fixture's store, as Apache and as Ramjet leave them. */
#ifndef RJ_TESTS_APACHE_WAITERS_H
#define RJ_TESTS_APACHE_WAITERS_H

#include "storage/apache_pending.h"
#include "tests/unit/apache_double.h"

enum { HALVES = RJ_LINE_HALVES, TIMERS = RJ_LINE_TIMERS, DELAYS = RJ_LINE_FIRST_DELAY };
#define PAIRS(...) ((const char *[]){__VA_ARGS__, NULL})
#define LATER "4000000000000" /* A slot that is far off. */
#define ROLLED "TIMER_ROLL_TIMES", "1"
#define CHECKED "TRANSACTION_CHECK_TIMES", "1"

/* A message's body is its key, and one letter. */
void apache_waiter(int line, int64_t place, const char *key, const char *const *more);
void apache_op(int64_t place, const char *body);
void apache_has_fired(int64_t queue_offset, int64_t slot_ms);
void open_as_broker(void);
rj_batch *new_batch(void);
void write_and_free(rj_batch *batch);
void add_waiters(int line, const char *keys);
void settle(int line, int64_t place);
/* The bodies of a line's records from `place` on; those that do not wait are in capitals. */
const char *line_from(int line, int64_t place);
int64_t saved_delay_offset(void);
/* Where Apache would go on, by what the last stop wrote. */
int64_t handed_back(int line);
void leave_timers(void);
void leave_halves(void);
void leave_all_kinds(void);
void expect_all_kinds(void);
#define EXPECT_LINE(line, letters) ck_assert_str_eq(line_from(line, 0), letters)

#endif
