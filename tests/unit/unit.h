/* What the unit tests share. Each test file defines unit_suite(); main() is here. */
#ifndef RJ_TESTS_UNIT_H
#define RJ_TESTS_UNIT_H

#include <check.h>

#include "common/error.h"
#include "common/str.h"

/* Adds the file's tests to `tests`, which has a generous timeout. */
void unit_suite(TCase *tests);

/* A directory of the running test's own, removed when the program ends. */
const char *unit_directory(void);

/* The seed of random tests: RAMJET_SEED, or a fixed one. main() prints it. */
uint64_t unit_seed(void);
/* The next number, below `bound`, of the sequence in `*state`. */
uint64_t unit_random(uint64_t *state, uint64_t bound);

/* Both need an `rj_error err` in scope, which `call` fills in. */
#define EXPECT_OK(call) ck_assert_msg((call) == RJ_OK, "%s: %s", #call, err.text)
#define EXPECT_ERROR(call, status, words)                                               \
    do {                                                                                \
        ck_assert_int_eq(call, status);                                                 \
        ck_assert_msg(strstr(err.text, words), "\"%s\" lacks \"%s\"", err.text, words); \
    } while (0)

#define EXPECT_STR(actual, text) unit_expect_str(actual, text, __FILE__, __LINE__)
void unit_expect_str(rj_str actual, const char *expected, const char *file, int line);

#endif
