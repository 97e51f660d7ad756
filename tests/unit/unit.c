#include "tests/unit/unit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/fs.h"

enum { TIMEOUT_SECONDS = 300 };

static rj_fs real_fs = {&rj_posix_fs_ops};
static rj_path scratch;

const char *unit_directory(void)
{
    /* Each test is a process of its own, so this starts out empty for each. */
    static rj_path path;
    if (!path.text[0]) {
        rj_path_format(&path, "%s/XXXXXX", scratch.text);
        ck_assert_ptr_nonnull(mkdtemp(path.text));
    }
    return path.text;
}

uint64_t unit_seed(void)
{
    const char *text = getenv("RAMJET_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

uint64_t unit_random(uint64_t *state, uint64_t bound)
{
    uint64_t mixed = *state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return (mixed ^ (mixed >> 31)) % bound;
}

void unit_expect_str(rj_str actual, const char *expected, const char *file, int line)
{
    ck_assert_msg(rj_str_equal(actual, rj_str_of(expected)), "%s:%d: \"%.*s\" is not \"%.160s\"",
                  file, line, RJ_SHOW(actual), expected);
}

int main(void)
{
    const char *temporary = getenv("TMPDIR");
    rj_path_format(&scratch, "%s/ramjet-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(scratch.text)) {
        perror(scratch.text);
        return EXIT_FAILURE;
    }
    printf("RAMJET_SEED=%" PRIu64 "\n", unit_seed());

    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    unit_suite(tests);
    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_failed(runner) == 0 && srunner_ntests_run(runner) > 0;
    srunner_free(runner);
    (void)rj_fs_remove_tree(&real_fs, scratch.text, NULL);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
