/* The store's tools, run on the store of store_fixture.h. */
#ifndef RJ_TESTS_TOOLS_FIXTURE_H
#define RJ_TESTS_TOOLS_FIXTURE_H

#include "storage/check.h"
#include "tests/unit/store_fixture.h"

struct rj_tool the_tool(void);

/* These keep their findings, one to a line, until the next call. */
struct rj_check run_check(void);
struct rj_check run_repair(bool act);
rj_status try_repair(bool act, struct rj_check *check);
const char *findings(void);
#define EXPECT_NO_FAULT() ck_assert_msg(run_check().fault_count == 0, "%.2000s", findings())
#define EXPECT_FINDING(words) ck_assert_msg(strstr(findings(), words), "%.2000s", findings())

/* The name of the segment that holds a log offset, good until the next call. */
const char *segment_name(int64_t log_offset, const char *suffix);
void flip_bit(const char *name, int64_t bit);
int64_t file_size(const char *name);
/* Has the open store compress all segments that it can. */
void compress_segments(void);

#endif
